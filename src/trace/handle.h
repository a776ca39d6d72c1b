/* A handle, or `gy_value`, is the user's name for an object. It lasts until its scope ends, and
   using it after that is an error and never a crash. */
#ifndef GYRE_TRACE_HANDLE_H
#define GYRE_TRACE_HANDLE_H

#include "trace/object.h"

/* A new handle to the object, or poison if the trace has failed. */
gy_value handle_new(gy_trace *t, object *o);

/* The same for results that may be older values, as those of a loop without trips are. Their floats
   become values of their own, so that a gradient by one counts no use of the other. */
gy_value handle_apart(gy_trace *t, object *nest);

/* The object behind a handle, or `&t->poison` after failing the trace. */
object *handle_object(gy_trace *t, gy_value x);

/* The same, for a call that will run the user's code, which may discard the handle. */
object *handle_hold(gy_trace *t, gy_value x);

/* The object behind a handle, or NULL if the handle has ended. This fails nothing. */
object *handle_peek(gy_value x);

/* The trace that an op on these belongs to; or NULL, and then `*failure` is its result. */
gy_trace *handle_trace(const gy_value *xs, int count, gy_value *failure);

void handles_truncate(gy_trace *t, uint32_t count);
bool handles_attach(gy_trace *t, error *e);
void handles_detach(gy_trace *t);

#endif
