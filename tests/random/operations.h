/* What a statement can do. An operation is defined in one place: how to add it to a program at
   random, and how to trace it. */
#ifndef GYRE_TESTS_RANDOM_OPERATIONS_H
#define GYRE_TESTS_RANDOM_OPERATIONS_H

#include "random/generator.h"
#include "random/interpreter.h"

struct operation {
    const char *name;
    /* Gives the statement's one result, or else a tuple of them. */
    gy_value (*trace)(interpreter *in, const statement *s, const gy_value *x);
    gy_value (*unary)(gy_value x);
    gy_value (*binary)(gy_value a, gy_value b);
    gy_value (*reduce)(gy_value x, const gy_axes *axes);
};

/* Opens an operation's `trace`, which need not use all of `in`, `s` and its operands `x`. */
#define TRACE(name)                                                                                \
    static gy_value name(interpreter *in __attribute__((unused)),                                  \
                         const statement *s __attribute__((unused)),                               \
                         const gy_value *x __attribute__((unused)))

/* One way to extend the current block. It may find that it does not apply, and add nothing. */
typedef struct move {
    void (*make)(generator *g);
    int weight;
    bool keeps_rows;
} move;

/* Each list ends with an empty move. */
extern const move math_moves[], shape_moves[], index_moves[], array_moves[], state_moves[],
    gradient_moves[], loop_moves[], branch_moves[];

/* ---- The statements that other files build on. Each returns its result. */

/* math.c */
int emit_constant(generator *g, form f);
int emit_add(generator *g, int a, int b);
int emit_scale(generator *g, int x, double factor);
int emit_function(generator *g, int x);
int emit_where(generator *g, int condition, int a, int b);
int emit_sum(generator *g, int x, int axis, bool keep);
int emit_matmul(generator *g, int a, int b);

/* a and b, of one form, under some binary operation. */
int emit_mix(generator *g, int a, int b);

/* x, squashed if it is above TAME. */
int tamed(generator *g, int x);

/* shapes.c */
int emit_reverse(generator *g, int x, int axis);
int emit_swap(generator *g, int x, int a, int b);
int emit_slice(generator *g, int x, int axis, int start, int count);
int emit_concat(generator *g, int a, int b, int axis, dim joined);

/* Something of that form which depends on x. */
int fitted(generator *g, int x, form f);

/* indices.c */
int new_index(generator *g, form f);
int new_truth(generator *g, form f);
int emit_integer(generator *g, int n);
int emit_trip(generator *g);
int emit_successor(generator *g, int index);
int emit_remainder(generator *g, int index, dim whole);
int emit_less(generator *g, int a, int b);
int emit_and(generator *g, int a, int b);
int emit_gather(generator *g, int x, int axis, int indices);

/* Indices below `limit + extra`, which must be positive. */
int index_below(generator *g, form f, dim limit, int extra);

/* arrays.c */
int new_array(generator *g, form f);
int obtain_array(generator *g);
int emit_write(generator *g, int array);
void stack_array(generator *g, int array);

/* state.c */
int emit_read(generator *g, int variable);
void emit_assign(generator *g, int variable, int x);

/* A matrix that keeps the size of what it multiplies, and does not differ by row. */
int new_weights(generator *g, dim inputs, dim outputs);

/* loops.c */
void add_recurrence(generator *g);

/* Some value that a loop or a branch could take or give. */
int pick_portable(generator *g);

/* Appends a loop or a branch, and then stacks most of the arrays among its results. */
void append_control(generator *g, statement s);

#endif
