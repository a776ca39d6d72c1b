/* How much memory the gradient of a loop's trip can take, counted as the loop runs. */
#ifndef GYRE_GRAD_FOOTPRINT_H
#define GYRE_GRAD_FOOTPRINT_H

#include "ops/ops.h"

/* The parts of a budget, as divisors. Passes may keep as many cotangents as saved values, so those
   take two thirds between them. */
enum { FOR_VALUES = 3, FOR_CHECKPOINTS = 8, FOR_INNER_LOOPS = 6 };

typedef struct footprint {
    ir_dim bytes;
    int64_t least; /* if every run-time size is 1 */
    bool steady;   /* the same on every trip */
} footprint;

/* Each of these builds its result at the end of the loop's body. */

/* Of one checkpoint: a copy of each carry among the first `port_count` ports. */
footprint checkpoint_footprint(ir_graph *g, const ir_control *loop, int port_count);

/* Of one trip, if every value of its first `node_count` nodes were saved. An inner loop that may be
   long is given a part of the budget, so that a trip saves only that loop's checkpoints. */
footprint trip_footprint(ir_graph *g, const ir_control *loop, int port_count, int node_count);

/* At least 1. */
ir_value *how_many_fit(ir_graph *g, int64_t bytes, ir_value *each);

#endif
