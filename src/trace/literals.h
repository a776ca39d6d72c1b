/* Gives literals the type of the values that they meet. */
#ifndef GYRE_TRACE_LITERALS_H
#define GYRE_TRACE_LITERALS_H

#include "trace/object.h"

/* A literal as the type of `other`, if it can be; anything else as it is. */
object *adapt(gy_trace *t, object *o, const object *other);

/* Gives all the leaves one type, where literals are all that differs. */
void adapt_all(gy_trace *t, object **leaves, int count);

#endif
