/* Drawing batches inside a trace, beyond the public API. */
#ifndef GYRE_DATA_DRAW_H
#define GYRE_DATA_DRAW_H

#include "gyre/iterator.h"

/* `gy_iterator_draw` for the batch with which a step begins. When there is none left, the call of
   the step loop ends, and does not fail. */
gy_value draw_step_batch(gy_trace *t, gy_iterator *iterator);

#endif
