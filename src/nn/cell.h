/* These functions let drivers and wrappers use any cell, whether the library's or the user's. */
#ifndef GYRE_NN_CELL_H
#define GYRE_NN_CELL_H

#include "gyre/rnn.h"

typedef struct cell_result {
    gy_value output, state;
} cell_result;

/* False if the trace has failed, as it does if the cell has no step. */
bool cell_check(gy_trace *t, const char *op, gy_cell cell);

/* What a cell's maker returns after failing the trace. It is safe to step. */
gy_cell cell_failed(void);

/* Both run one step of the cell. The first is for drivers, and the second for wrappers, whose state
   holds that of the cell. */
cell_result cell_step(gy_trace *t, const char *op, gy_cell cell, gy_value input, gy_value state);
cell_result cell_step_inner(gy_trace *t, const char *op, gy_cell cell, gy_value input,
                            gy_value state);

/* The cell's zero state for this input, or None if it has none. */
gy_value cell_zero_state(gy_trace *t, gy_cell cell, gy_value input);

/* The `zero_state` of a wrapper whose user data begins with the cell that it wraps. */
gy_value cell_inner_zero_state(gy_trace *t, gy_value input, void *user);

/* `now` in the rows where the vector `active` is true, and `before` in the others. Scalars and
   arrays have no rows, and are those of `now`. */
gy_value cell_select_state(gy_trace *t, const char *op, gy_value active, gy_value now,
                           gy_value before);

/* The nest with zeros in the rows where `active` is false. */
gy_value cell_zero_rows(gy_trace *t, const char *op, const char *what, gy_value active,
                        gy_value nest);

#endif
