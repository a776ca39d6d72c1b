/* Builds ONNX's Loop and If. Both pass the checks of their inner graphs on to the outer one, so
   that a tool which drops unused nodes keeps those checks. */
#ifndef GYRE_ONNX_EXPORT_SUBGRAPHS_H
#define GYRE_ONNX_EXPORT_SUBGRAPHS_H

#include "export/formulas.h"

/* A value that leaves a loop's body, and what it is called after the loop. */
typedef struct ox_exit {
    ox_tensor *inner, *result;
    const gy_shape *shape; /* of `inner`, or NULL */
} ox_exit;

typedef struct ox_loop {
    ox_draft *draft;
    ox_graph *body;
    ox_tensor *trip, *condition; /* the body's first two inputs */
    ox_tensors inputs;           /* of the node */
    LIST(ox_exit) carried, stacked;
} ox_loop;

/* Nodes go into the body until the loop is closed. One of `limit` and `enter` may be NULL. */
ox_loop ox_loop_open(ox_draft *d, ox_tensor *limit, ox_tensor *enter);

/* Returns the body's parameter for a new carry. */
ox_tensor *ox_loop_carry(ox_loop *l, ox_tensor *first);

/* Each carry needs this once, in the same order. Returns its value after the loop. If a `shape` is
   given, it must last until the loop is closed. */
ox_tensor *ox_loop_yield(ox_loop *l, ox_tensor *next, const gy_shape *shape);

/* Returns all the trips' values along a new first axis. After no trips the other sizes are lost, so
   the result needs a reshape. */
ox_tensor *ox_loop_stack(ox_loop *l, ox_tensor *x, const gy_shape *shape);

/* `again` is NULL if `enter` was. */
void ox_loop_close(ox_loop *l, ox_tensor *again);

/* x, in a form that a runtime's optimiser does not take for a constant. */
ox_tensor *ox_hidden(ox_tensor *x);

/* Builds one side of an If, and gives its values with `ox_output`. */
typedef void (*ox_side_fn)(void *user, bool is_then);

/* Returns the values of the side that ran. */
ox_tensors ox_if(ox_tensor *condition, ox_side_fn build, void *user);

#endif
