/* Through these functions an RNN driver tells the tracer about the finished rows of a batch. */
#ifndef GYRE_TRACE_RAGGED_H
#define GYRE_TRACE_RAGGED_H

#include "gyre/trace.h"

/* The tensor x, with a promise: the caller will use only those of its rows for which the bool
   vector `active` is true. However the other rows were computed, they then reach no gradient. */
gy_value trace_padded(gy_value x, gy_value active);

/* For the body of a forward scan to call, with an i64 vector from outside the loop. It promises
   that axis 0 of each tensor in the state, the input and y is the batch; that from position
   lengths[b] on, row b of the state stays as it is and that of y is zero; and that the rest goes
   through `trace_padded`. If the body keeps its rows apart, the compiler may then skip the finished
   ones. */
void trace_promise_lengths(gy_trace *t, gy_value lengths);

#endif
