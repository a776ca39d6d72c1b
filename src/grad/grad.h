/* Reverse mode, from IR to IR: the gradient is more nodes, appended where the graph is building. */
#ifndef GYRE_GRAD_GRAD_H
#define GYRE_GRAD_GRAD_H

#include "ops/ops.h"

typedef VEC(ir_value *) value_vec;

typedef struct grad_request {
    value_vec outputs, seeds; /* each seed has its output's type */
    value_vec wrt;

    /* The stamps of the callbacks in progress, innermost first. Gradients stop at their entries,
       and go through nothing older than the first. */
    VEC(int64_t) stamps;
    value_vec outer_wrt; /* what `wrt` stands for outside, which no capture may depend on */
} grad_request;

/* `values` is NULL if there is no path, and `indices` is NULL unless the gradient is sparse. */
typedef struct gradient {
    ir_value *values, *indices;
} gradient;

/* One gradient for each of `wrt`, in `scratch`; NULL on failure. */
gradient *ir_gradients(ir_graph *g, const grad_request *request, arena *scratch);

/* Whether a gradient of y could reach any of the request's `wrt`. Unless it is 0, `key` stands for
   those, and no node is searched twice in a row under the same key. */
bool ir_depends_on(ir_value *y, const grad_request *request, uint64_t key, arena *scratch);

#endif
