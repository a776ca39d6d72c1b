/* Begins the call of an op that takes tensors and one axis of the first. */
#ifndef GYRE_TRACE_AXIS_CALL_H
#define GYRE_TRACE_AXIS_CALL_H

#include "trace/call.h"

/* Like `call_tensors`, and leaves the axis counted from the start. */
static inline bool begin_axis(call *c, const char *name, const gy_value *xs, int count,
                              int64_t *axis) {
    if (!call_tensors(c, name, xs, count)) return false;
    *axis = as_axis(c->t, *axis, c->in[0]->type.rank);
    return true;
}

#endif
