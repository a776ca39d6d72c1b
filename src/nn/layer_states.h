/* Finds the h of each layer in a cell's state, for state dropout.

   The structure cannot tell: (h, c) of an LSTM looks like the state of two stacked GRUs. Nor can
   the cell, which may be the user's own callback around the library's cells. So the layers report
   their h as they step, to the search that is in progress in their trace. */
#ifndef GYRE_NN_LAYER_STATES_H
#define GYRE_NN_LAYER_STATES_H

#include "nn/cell.h"

/* Steps the cell, and sets `*is_h` to a flag for each leaf of its new state. The first leaf always
   counts. The flags are NULL only if the trace has failed. */
cell_result cell_step_finding_layers(gy_trace *t, const char *op, gy_cell cell, gy_value input,
                                     gy_value state, const bool **is_h);

/* Reports a layer's state before and after its step. Its h is the first leaf. */
void report_layer(gy_trace *t, gy_value before, gy_value after);

/* Passes on what a search has found to the one around it, if there is one. */
void report_layers(gy_trace *t, gy_value before, gy_value after, const bool *is_h);

/* Reports that there are several layers, so that finding only one of them is a failure. */
void report_stack(gy_trace *t);

#endif
