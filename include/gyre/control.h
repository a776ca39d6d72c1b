/* Loops and branches. They nest to any depth, carry any nest, and all have gradients.

   A compiled trace traces every body and branch, even one that will not run, and checks their
   results against each other. An eager trace calls only what runs, except that a scan or map of
   no trips calls its body once on zeros, without effects, to learn the types of its outputs. */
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
    gy_value maximum_iterations; /* an integer scalar; reaching it is no error */
    /* Without an invariant, a run-time size may change from trip to trip and a fixed size may
       not. */
    const gy_invariant *invariants;
    int64_t invariant_count;
    /* The most bytes that the loop's gradient may keep, met by running parts of the loop again.
       Default: no limit. */
    int64_t gradient_memory;
} gy_while_options;

/* while (condition(state)) state = body(state). The condition gives one bool. The body's result
   must nest like `state` and have its types; it comes back with the keys of `state`. */
GY_API gy_value gy_while(gy_trace *t, gy_fn condition, gy_fn body, gy_value state, void *user,
                         const gy_while_options *options);

typedef struct gy_scan_options {
    size_t size;
    bool reverse;    /* go from the last entry to the first; outputs stay beside their inputs */
    gy_value length; /* an integer scalar: scan only the first entries, or count trips without xs */
    gy_fn condition; /* of the carry: stop early once it is false; not with `reverse` */
    int64_t gradient_memory; /* as for `gy_while` */
} gy_scan_options;

/* For each entry x along the first axis of the nest `xs`: (carry, y) = body((carry, x)). Returns
   (carry, ys), where ys stacks one y for each trip. Any of the three nests may be None. */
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

/* Runs one of the branches on `operand`. Their results must agree in structure and types; sizes
   that differ become run-time sizes. */
GY_API gy_value gy_cond(gy_trace *t, gy_value predicate, gy_fn if_true, gy_fn if_false,
                        gy_value operand, void *user);

/* Runs branches[index]. Any other index runs `fallback`, or if that is NULL the last branch. */
GY_API gy_value gy_switch_case(gy_trace *t, gy_value index, const gy_fn *branches, int64_t count,
                               gy_fn fallback, gy_value operand, void *user);

/* A cond for each row: `predicate` is [B], and the tensors of `rows` and of both results are [B,
   ...]. Each branch gets all B rows, but those that chose the other branch are replaced by copies
   of one that chose this one. A branch that no row chose does not run. So a row gives no value, NaN
   gradient or index error on the side that it did not choose. Pass all that differs by row in
   `rows`: captures are not protected. */
GY_API gy_value gy_cond_rows(gy_trace *t, gy_value predicate, gy_fn if_true, gy_fn if_false,
                             gy_value rows, void *user);

#endif
