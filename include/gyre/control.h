/* Loops and branches. They nest up to 200 deep, counting gradient rules too. They carry any nest,
   and all have gradients.

   A compiled trace traces every body and branch, even one that will not run, and checks their
   results against each other. An eager trace calls only what runs, except that a scan or map of no
   trips calls its body once on zeros, without effects, to learn the types of its outputs.

   Reading a variable inside a body sees the assignments of earlier trips, while a value that was
   read before the loop does not change. If several trips of a compiled loop would fail, the message
   may name any of them. */
#ifndef GYRE_CONTROL_H
#define GYRE_CONTROL_H

#include "gyre/trace.h"

/* Lets the tensor at `path` in a loop's state change size on the axes where `shape` has GY_ANY.
   For slices it describes their values. */
typedef struct gy_invariant {
    const char *path;
    gy_shape shape;
} gy_invariant;

typedef struct gy_while_options {
    size_t size;
    /* An integer scalar. Reaching it is no error, and 0 or less gives no trips. The condition is
       still evaluated at the limit. */
    gy_value maximum_iterations;
    /* Without an invariant, a run-time size may change from trip to trip and a fixed size may
       not. */
    const gy_invariant *invariants;
    int64_t invariant_count;
    /* The most bytes that the loop's gradient may keep. The loop then keeps its state at
       checkpoints, and runs the trips between them again in the backward pass, without repeating
       assignments or host calls. Default: no limit. An eager trace ignores it.

       The budget holds even if the state grows. An inner loop that may be long gets a sixth of it,
       and a second derivative gets as much again. However small it is, the gradient keeps one
       trip's values, two checkpoints, and the loop's inputs and outputs. Checkpoints share an
       array's elements with the loop, so elements that are overwritten later are not counted. */
    int64_t gradient_memory;
} gy_while_options;

/* while (condition(state)) state = body(state). The condition gives one bool; any axes of size 1
   are dropped. With no trips, the state comes back as it went in.

   The body's result must have the structure, types and ranks of `state`, with None wherever that
   has None. A tuple may stand for a dict, whose keys are kept, and a lone value for a tuple of one.
   A literal in `state`, such as `gy_scalar(t, 0)`, takes the type that the body gives it. */
GY_API gy_value gy_while(gy_trace *t, gy_fn condition, gy_fn body, gy_value state, void *user,
                         const gy_while_options *options);

typedef struct gy_scan_options {
    size_t size;
    bool reverse;    /* go from the last entry to the first; outputs stay beside their inputs */
    gy_value length; /* an integer scalar: scan only the first entries, or count trips without xs */
    /* A function of the carry. The scan stops once it is false, and ys is that much shorter. It
       cannot be combined with `reverse`. */
    gy_fn condition;
    int64_t gradient_memory; /* as for `gy_while` */
} gy_scan_options;

/* For each entry x along the first axis of the nest `xs`: (carry, y) = body((carry, x)). Returns
   (carry, ys), where ys stacks one y for each trip. Any of the three nests may be None. The carry
   follows the rules for the state of `gy_while`, and y must have one shape on every trip. */
GY_API gy_value gy_scan(gy_trace *t, gy_fn body, gy_value carry, gy_value xs, void *user,
                        const gy_scan_options *options);

/* A scan without a carry: y = body(x). Returns ys. */
GY_API gy_value gy_map(gy_trace *t, gy_fn body, gy_value xs, void *user,
                       const gy_scan_options *options);

/* A scan without outputs: carry = body((carry, x)). Returns the carry. */
GY_API gy_value gy_fold(gy_trace *t, gy_fn body, gy_value carry, gy_value xs, void *user,
                        const gy_scan_options *options);

/* The innermost loop's counter, an integer literal: the trips made so far, or in a scan the
   position of the current entry. */
GY_API gy_value gy_trip(gy_trace *t);

/* Runs one of the branches on `operand`. Their results must agree in structure, types and ranks;
   sizes that differ become run-time sizes. Here a tuple cannot stand for a dict, nor None for a
   value, nor slices for a tensor. Slices with different index types get i64 indices. */
GY_API gy_value gy_cond(gy_trace *t, gy_value predicate, gy_fn if_true, gy_fn if_false,
                        gy_value operand, void *user);

/* Runs branches[index]. Any other index runs `fallback`, or if that is NULL the last branch. */
GY_API gy_value gy_switch_case(gy_trace *t, gy_value index, const gy_fn *branches, int64_t count,
                               gy_fn fallback, gy_value operand, void *user);

/* A cond for each row: `predicate` is [B], and the tensors of `rows` and of both results have B
   rows. A scalar result applies to every row.

   Each branch gets all B rows, but those that chose the other branch are replaced by copies of one
   that chose this one. A branch that no row chose does not run. So a row gives no value, NaN
   gradient or index error on the side that it did not choose. Pass all that differs by row in
   `rows`: captures are not protected. */
GY_API gy_value gy_cond_rows(gy_trace *t, gy_value predicate, gy_fn if_true, gy_fn if_false,
                             gy_value rows, void *user);

#endif
