/* Gives literals the type of the values that they meet. */
#ifndef GYRE_TRACE_LITERALS_H
#define GYRE_TRACE_LITERALS_H

#include "trace/call.h"

/* A literal as the type of `other`, if it can be; anything else as it is. */
object *adapt(gy_trace *t, object *o, const object *other);

/* Gives all the leaves one type, where literals are all that differs. */
void adapt_all(gy_trace *t, object **leaves, int count);

/* `adapt_all` for the operands of arithmetic, where bools and integers give way as gyre/ops.h says.
   The second is `call_meet` with that rule. */
void promote_all(gy_trace *t, object **leaves, int count);
void call_promote(call *c, int first, int count);

/* The type in which numbers of this type are divided. */
static inline gy_dtype quotient_dtype(gy_dtype dtype) {
    return dtype == GY_F32 || dtype == GY_U8 ? GY_F32 : GY_F64;
}

#endif
