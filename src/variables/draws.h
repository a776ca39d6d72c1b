/* Gives each step a position in the context's random stream, even if steps run on several threads
   at once.

   A step reads the position when it begins and stores it when it ends, so two at once would draw
   the same numbers. One of them gets the context's counter, and any other a counter of its own, far
   along the same stream. Nobody waits. */
#ifndef GYRE_VARIABLES_DRAWS_H
#define GYRE_VARIABLES_DRAWS_H

#include "gyre/context.h"

/* Starts zeroed. */
typedef struct draw_lease {
    bool keeps_apart; /* it never takes the context's counter, so as not to disturb a learner */
    bool holds_counter;
    uint64_t spare;
} draw_lease;

/* The i64 counter that is the caller's until `draw_lease_end`. */
void *draw_lease_begin(draw_lease *lease, gy_context *context);
void draw_lease_end(draw_lease *lease, gy_context *context);

#endif
