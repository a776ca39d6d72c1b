/* Keeps an RNN's state from one run to the next, in frozen variables. There is a "NAME/state/PATH"
   for each tensor, and the bool "NAME/started", which is false until a run has stored them. */
#ifndef GYRE_NN_KEPT_STATE_H
#define GYRE_NN_KEPT_STATE_H

#include "gyre/trace.h"

/* The name that a cell's state goes by. That is the user's, unless a cell with other weights has
   taken it; then the name of the cell's first weight is added. `rehearse` must trace the cell
   without running it. */
const char *kept_state_name(gy_trace *t, const char *op, const char *name, gy_fn rehearse,
                            gy_value argument, void *user);

/* Returns the kept state, or `initial` on the first run and where `reset` is true. `reset` may be
   None, one bool, or one for each of the `rows`. */
gy_value kept_state_load(gy_trace *t, const char *op, const char *name, gy_value initial,
                         gy_value reset, int64_t rows);

/* Stores the state for the next run. No gradient passes from that run back into this one. */
void kept_state_store(gy_trace *t, const char *op, const char *name, gy_value state);

#endif
