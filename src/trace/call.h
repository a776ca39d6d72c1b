/* Takes a public function from its arguments to IR values, and from its result to a handle. */
#ifndef GYRE_TRACE_CALL_H
#define GYRE_TRACE_CALL_H

#include "trace/object.h"

typedef struct call {
    gy_trace *t;
    ir_graph *g;
    gy_value failure;
    object *objects[4];
    ir_value *in[4]; /* the objects as dense tensors */
    bool weak;       /* the result is a literal */
} call;

/* A short static text for a message, after the user's place if there is one. */
const char *located(gy_trace *t, const char *text);

/* Each begins a call, and is false if its result is `c->failure`. The first resolves no handles;
   the second fills in `objects`; the third `in` too, and takes `weak` from the first. */
bool call_on(call *c, const char *name, gy_trace *t);
bool call_objects(call *c, const char *name, const gy_value *xs, int count);
bool call_tensors(call *c, const char *name, const gy_value *xs, int count);

#define VALUES(...) (gy_value[]){__VA_ARGS__}, (int)GY_COUNT(gy_value, __VA_ARGS__)

gy_value call_result(const call *c, ir_value *y);

/* Gives `count` operands from `first` on one type, where literals are all that differs. */
void call_meet(call *c, int first, int count);

/* Makes a literal integer a float; refuses any other operand that is not one. */
void call_float(call *c, int operand);

/* These give harmless values after failing the trace. */
ir_value *as_tensor(gy_trace *t, const object *o);
ir_value *as_indices(gy_trace *t, const object *o, const char *what);   /* i64 */
ir_value *as_integer(gy_trace *t, const object *o, const char *what);   /* an i64 scalar */
ir_value *as_predicate(gy_trace *t, const object *o, const char *what); /* a bool scalar */
int as_axis(gy_trace *t, int64_t axis, int rank);
gy_dtype as_dtype(gy_trace *t, gy_dtype dtype);
bool is_kind(gy_trace *t, const object *o, gy_kind kind);

/* Reports a fault in the options as the call's own. */
bool call_options(const call *c, void *out, size_t size, const void *options);
bool call_switch(const call *c, gy_switch value, const char *name);

#endif
