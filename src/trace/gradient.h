/* `gy_grad` and custom gradients both take cotangents from the user, and check them alike. */
#ifndef GYRE_TRACE_GRADIENT_H
#define GYRE_TRACE_GRADIENT_H

#include "trace/match.h"
#include "trace/object.h"

static inline bool has_floats(const object *o) {
    return o->parts[0] && dtype_is_float(o->parts[0]->type.dtype);
}

/* The cotangent `given`, as a tensor of the type of `like`. A scalar stands for all elements. */
ir_value *fit_cotangent(const match *m, int leaf, object *like, object *given);

#endif
