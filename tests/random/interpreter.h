/* Traces a program through the public API, eagerly or not. */
#ifndef GYRE_TESTS_RANDOM_INTERPRETER_H
#define GYRE_TESTS_RANDOM_INTERPRETER_H

#include "random/program.h"

typedef struct interpreter {
    const program *p;
    gy_trace *t;
    bool eager;
    bool skips_assignments; /* which would make the rows of a vmap take turns */
    uint64_t path;          /* a hash of an eager trace's decisions */
    gy_value values[MAX_VALUES];
    int64_t sizes[MAX_SYMBOLS];
    gy_var *variables[MAX_SOURCES];
} interpreter;

/* The `user` of a loop's or a branch's callbacks. */
typedef struct closure {
    interpreter *in;
    const statement *s;
} closure;

void define(interpreter *in, int id, gy_value x);

/* Takes the block's parameters from `arguments`, and gives the tuple of its results. */
gy_value trace_block(interpreter *in, const block *b, const gy_value *arguments);

/* Once the inputs are defined: the tuple (loss, results, gradients), with a gradient or None for
   each source. The loss is a weighted sum of the real results. */
gy_value trace_as_written(interpreter *in, bool with_gradient);

/* That, under the program's transform. */
gy_value trace_program(interpreter *in, bool with_gradient);

/* Tuples with an item for each source: what gradients are taken by, and those of `loss`. */
gy_value sources_of(interpreter *in);
gy_value gradients_of(interpreter *in, gy_value loss);

/* Notes integers or bools on which a path, or the side of a kink, depends. Returns them. */
gy_value decided(interpreter *in, gy_value x);

/* Copies a tuple's items, and returns their number. */
int unpack(gy_value tuple, gy_value *items);

int64_t size_now(const interpreter *in, dim d);
gy_shape shape_now(const interpreter *in, form f);
gy_dtype dtype_of(const program *p, kind k);

/* The shape of a statement's first result, all of whose symbols must be bound already. */
gy_shape result_shape(const interpreter *in, const statement *s);

/* Fixed numbers in [-1, 1], which differ from place to place. */
gy_value pattern(interpreter *in, gy_shape shape, double phase);

/* The sum of x, weighted by a pattern. */
gy_value weighted_sum(interpreter *in, gy_value x, double phase);

#endif
