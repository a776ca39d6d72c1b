/* An RNN's state, kept from one run to the next in frozen variables: "NAME/state/PATH" for each
   tensor, and the bool "NAME/started", which is false until a run has stored them. */
#ifndef GYRE_NN_KEPT_STATE_H
#define GYRE_NN_KEPT_STATE_H

#include "gyre/trace.h"

/* The name that a cell's state goes by. That is the user's, unless a cell with other weights has
   taken it; then the name of the cell's first weight is added. `rehearse` must trace the cell
   without running it. */
const char *kept_state_name(gy_trace *t, const char *op, const char *name, gy_fn rehearse,
                            gy_value argument, void *user);

/* The kept state, but `initial` at first and where `reset` is true. That may be None, one bool,
   or one for each of the `rows`. */
gy_value kept_state_load(gy_trace *t, const char *op, const char *name, gy_value initial,
                         gy_value reset, int64_t rows);

/* No gradient passes from one run into the one before it. */
void kept_state_store(gy_trace *t, const char *op, const char *name, gy_value state);

#endif
