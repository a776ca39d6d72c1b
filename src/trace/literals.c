/* A literal is a number that has no type of its own yet. It is kept as an f64 or an i64 whose
   object is marked `weak`, and takes the type of the first typed value that it meets. */
#include "trace/literals.h"

#include <inttypes.h>

#include "ops/ops.h"
#include "trace/call.h"
#include "trace/handle.h"
#include "trace/marks.h"
#include "trace/object.h"
#include "trace/tracer.h"

static gy_value literal(gy_trace *t, gy_dtype dtype, const void *data) {
    call c;
    if (!call_on(&c, "literal", t)) return c.failure;
    c.weak = true;
    return call_result(&c, mark_constant(t, ir_constant(c.g, &(ir_type){.dtype = dtype}, data)));
}

gy_value gy_scalar(gy_trace *t, double value) { return literal(t, GY_F64, &value); }
gy_value gy_int(gy_trace *t, int64_t value) { return literal(t, GY_I64, &value); }
gy_value gy_bool(gy_trace *t, bool value) { return literal(t, GY_BOOL, &value); }

bool gy_is_literal(gy_value x) { return handle_peek(x) && handle_peek(x)->weak; }

gy_value gy_literal(gy_value x) {
    call c;
    if (!call_tensors(&c, "literal", &x, 1)) return c.failure;
    c.weak = true;
    return call_result(&c, c.in[0]);
}

/* ---- Taking a type */

/* A loop's counter is taken to fit in i32, as a check would keep the loop on one thread. */
static void refuse_overflow(ir_graph *g, ir_value *x, gy_dtype dtype) {
    bool is_counter = x->node->control && !x->port;
    if ((dtype != GY_U8 && (dtype != GY_I32 || is_counter)) || g->rehearsing) return;
    if (!x->data || x->type.rank) {
        ir_check(g, ir_equal(g, ir_cast(g, ir_cast(g, x, dtype), GY_I64), x), GY_INVALID,
                 dtype == GY_U8 ? "a literal does not fit in u8" : "a literal does not fit in i32");
        return;
    }
    int64_t n = *(const int64_t *)x->data;
    if (dtype == GY_U8 ? n < 0 || n > UINT8_MAX : n < INT32_MIN || n > INT32_MAX)
        ir_fail(g, "the literal %" PRId64 " does not fit in %s", n, gy_dtype_name(dtype));
}

object *adapt(gy_trace *t, object *o, const object *other) {
    if (!o->weak || !other->parts[0] || other->kind == GY_KIND_ARRAY) return o;
    gy_dtype own = o->parts[TENSOR]->type.dtype, dtype = other->parts[0]->type.dtype;
    bool fits = dtype_is_float(dtype) || (own == GY_I64 && dtype != GY_BOOL);
    if (!fits || (other->weak && own == dtype)) return o;
    refuse_overflow(t->g, o->parts[TENSOR], dtype);
    return object_tensor(t, ir_cast(t->g, o->parts[TENSOR], dtype), other->weak);
}

void adapt_all(gy_trace *t, object **leaves, int count) {
    const object *model = count ? leaves[0] : NULL;
    for (int i = 1; i < count && model->weak; i++)
        if (!leaves[i]->weak || dtype_is_float(leaves[i]->parts[TENSOR]->type.dtype))
            model = leaves[i];
    for (int i = 0; i < count; i++) leaves[i] = adapt(t, leaves[i], model);
}

/* ---- Giving way in arithmetic */

static gy_dtype dtype_of(const object *o) { return o->parts[0]->type.dtype; }

/* The operand whose type the others take: a typed number, else a float literal, else any number. */
static int precedence(const object *o) {
    if (dtype_of(o) == GY_BOOL) return 0;
    return o->weak ? 1 + dtype_is_float(dtype_of(o)) : 3;
}

void promote_all(gy_trace *t, object **leaves, int count) {
    if (trace_failed(t)) return;
    const object *model = leaves[0];
    bool has_float_literal = false;
    for (int i = 0; i < count; i++) {
        if (precedence(leaves[i]) > precedence(model)) model = leaves[i];
        has_float_literal |= leaves[i]->weak && dtype_is_float(dtype_of(leaves[i]));
    }
    gy_dtype from = dtype_of(model), to = has_float_literal ? quotient_dtype(from) : from;
    for (int i = 0; i < count && !trace_failed(t); i++) {
        gy_dtype own = dtype_of(leaves[i]);
        if (own != to && (own == GY_BOOL || (own == from && !model->weak)))
            leaves[i] = object_tensor(t, ir_cast(t->g, as_tensor(t, leaves[i]), to), model->weak);
    }
    if (!trace_failed(t)) adapt_all(t, leaves, count);
}

void call_promote(call *c, int first, int count) {
    promote_all(c->t, c->objects + first, count);
    if (!trace_failed(c->t)) call_meet(c, first, count);
}
