/* Reverse and forward mode, from IR to IR: a derivative is more nodes, appended where the graph is
 * building. */
#ifndef GYRE_GRAD_GRAD_H
#define GYRE_GRAD_GRAD_H

#include "ops/ops.h"

typedef VEC(ir_value *) value_vec;

typedef struct grad_request {
    value_vec outputs,
        seeds; /* each seed has the type of its output, or in forward mode of its `wrt` */
    value_vec wrt;

    /* The stamps of the callbacks in progress, innermost first. Gradients stop at their entries,
       and go through nothing older than the first. */
    VEC(int64_t) stamps;
    value_vec outer_wrt; /* what `wrt` stands for outside, which no capture may depend on */

    /* Without stamps, the search for a path stops at `wrt`, and at any value older than this. */
    int64_t first_id;
    const ir_region *home; /* of the outputs; NULL for the region that is being built */
} grad_request;

/* `values` is NULL if there is no path, and `indices` is NULL unless the gradient is sparse. */
typedef struct gradient {
    ir_value *values, *indices;
} gradient;

/* One gradient for each of `wrt`, in `scratch`; NULL on failure. */
gradient *ir_gradients(ir_graph *g, const grad_request *request, arena *scratch);

/* The same as whole tensors, which are zeros where there is no path. */
ir_value **ir_dense_gradients(ir_graph *g, const grad_request *request, arena *scratch);

/* Forward mode: one tangent for each output, or NULL for one that holds no floats. Each output is
   replaced by an equal value, which shares work with the tangents. */
ir_value **ir_tangents(ir_graph *g, grad_request *request, arena *scratch);

/* Whether a path from `wrt` to an output leads through a custom gradient. */
bool ir_meets_custom_rule(ir_graph *g, const grad_request *request, arena *scratch);

/* Whether a gradient of y could reach any of the request's `wrt`. Unless it is 0, `key` stands for
   those, and no node is searched twice in a row under the same key. */
bool ir_depends_on(ir_value *y, const grad_request *request, uint64_t key, arena *scratch);

#endif
