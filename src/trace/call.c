/* Every public op begins by turning its handles into IR values, and ends by turning its result into
   a handle. This file has those steps, and the checks of arguments that ops share. */
#include "trace/call.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "ops/ops.h"
#include "trace/handle.h"
#include "trace/keeper.h"
#include "trace/literals.h"
#include "trace/object.h"
#include "trace/tracer.h"
#include "trace/tree.h"

const char *located(gy_trace *t, const char *text) {
    if (!t->place || !text) return text;
    char whole[384];
    (void)snprintf(whole, sizeof whole, "%.256s: %s", t->place, text);
    return keeper_string(t->keeper, whole, strlen(whole));
}

bool call_on(call *c, const char *name, gy_trace *t) {
    *c = (call){.t = t, .g = t ? t->g : NULL};
    if (!trace_failed(t)) t->g->origin.subject = located(t, name);
    if (trace_failed(t)) c->failure = handle_new(t, NULL);
    return !trace_failed(t);
}

static bool still_fine(call *c) {
    if (trace_failed(c->t)) c->failure = handle_new(c->t, NULL);
    return !trace_failed(c->t);
}

bool call_objects(call *c, const char *name, const gy_value *xs, int count) {
    gy_value failure;
    gy_trace *t = handle_trace(xs, count, &failure);
    if (!call_on(c, name, t)) {
        if (!t) c->failure = failure;
        return false;
    }
    for (int i = 0; i < count; i++) c->objects[i] = handle_object(t, xs[i]);
    return still_fine(c);
}

bool call_tensors(call *c, const char *name, const gy_value *xs, int count) {
    if (!call_objects(c, name, xs, count)) return false;
    for (int i = 0; i < count; i++) c->in[i] = as_tensor(c->t, c->objects[i]);
    c->weak = c->objects[0]->weak;
    return still_fine(c);
}

static bool holds(const object *o, const ir_value *y) {
    for (int i = 0; o && i < o->count; i++)
        if (holds(o->items[i].value, y)) return true;
    return o && o->parts[0] == y;
}

gy_value call_result(const call *c, ir_value *y) {
    object *result = object_tensor(c->t, y, c->weak);
    for (size_t i = 0; i < sizeof c->objects / sizeof c->objects[0]; i++)
        if (holds(c->objects[i], y)) return handle_apart(c->t, result);
    return handle_new(c->t, result);
}

gy_value handle_apart(gy_trace *t, object *nest) {
    return handle_new(t, trace_failed(t) ? NULL : tree_alias(t, nest, &op_identity));
}

bool call_options(const call *c, void *out, size_t size, const void *options) {
    error e;
    error_clear(&e);
    if (!options_read(out, size, options, &e)) ir_fail_with(c->g, e.status, "%s", e.message);
    return !ir_failed(c->g);
}

bool call_switch(const call *c, gy_switch value, const char *name) {
    error e;
    error_clear(&e);
    if (!switch_check(value, name, &e)) ir_fail(c->g, "%s", e.message);
    return !ir_failed(c->g);
}

void call_meet(call *c, int first, int count) {
    object **leaves = c->objects + first;
    adapt_all(c->t, leaves, count);
    c->weak = true;
    for (int i = 0; i < count; i++) {
        if (leaves[i]->kind == GY_KIND_TENSOR) c->in[first + i] = leaves[i]->parts[TENSOR];
        c->weak = c->weak && leaves[i]->weak;
    }
}

void call_float(call *c, int operand) {
    ir_value **x = &c->in[operand];
    if (c->objects[operand]->weak) *x = ir_cast(c->g, *x, GY_F64);
    if (!dtype_is_float((*x)->type.dtype))
        ir_fail(c->g, "it takes floats, not %s; convert with cast", type_name(&(*x)->type).text);
}

/* ---- Arguments */

bool is_kind(gy_trace *t, const object *o, gy_kind kind) {
    static const char *const names[] = {
        [GY_KIND_TENSOR] = "a tensor", [GY_KIND_TUPLE] = "a tuple",
        [GY_KIND_DICT] = "a dict",     [GY_KIND_ARRAY] = "an array",
        [GY_KIND_SLICES] = "slices",   [GY_KIND_VARIABLE] = "a variable's reference"};
    if (o->kind != kind) ir_fail(t->g, "it needs %s, not %s", names[kind], object_name(o).text);
    return !trace_failed(t);
}

ir_value *as_tensor(gy_trace *t, const object *o) {
    ir_graph *g = t->g;
    if (o->kind != GY_KIND_SLICES)
        return is_kind(t, o, GY_KIND_TENSOR) ? o->parts[TENSOR] : &g->poison;
    ir_value *values = o->parts[SLICES_VALUES], *rows = o->parts[SLICES_ROWS];
    if (!rows) return ir_fail(g, "slices without their number of rows have no dense form");
    ir_value *zeros = ir_zeros(g, type_with(values->type, 0, ir_dim_of(rows)));
    return ir_scatter_add(g, zeros, 0, 0, ir_cast(g, o->parts[SLICES_INDICES], GY_I64), values);
}

ir_value *as_indices(gy_trace *t, const object *o, const char *what) {
    if (o->kind != GY_KIND_TENSOR || !dtype_is_integer(o->parts[TENSOR]->type.dtype))
        return ir_fail(t->g, "%s must be of an integer type, not %s", what, object_name(o).text);
    return ir_cast(t->g, o->parts[TENSOR], GY_I64);
}

ir_value *as_integer(gy_trace *t, const object *o, const char *what) {
    ir_value *x = as_indices(t, o, what);
    return x->type.rank ? ir_fail(t->g, "%s must be a scalar, not %s", what, object_name(o).text)
                        : x;
}

ir_value *as_predicate(gy_trace *t, const object *o, const char *what) {
    ir_type one = {.rank = o->kind == GY_KIND_TENSOR ? o->parts[TENSOR]->type.rank : 0};
    for (int i = 0; i < one.rank; i++) one.dims[i] = dim_fixed(1);
    if (o->kind != GY_KIND_TENSOR || o->parts[TENSOR]->type.dtype != GY_BOOL ||
        types_conflict(&one, &o->parts[TENSOR]->type))
        return ir_fail(t->g, "%s must be one bool scalar, not %s", what, object_name(o).text);
    return ir_reshape(t->g, o->parts[TENSOR], type_scalar(GY_BOOL));
}

int as_axis(gy_trace *t, int64_t axis, int rank) {
    if (axis >= -rank && axis < rank) return (int)(axis < 0 ? axis + rank : axis);
    ir_fail(t->g, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    return 0;
}

gy_dtype as_dtype(gy_trace *t, gy_dtype dtype) {
    if (gy_dtype_size(dtype)) return dtype;
    ir_fail(t->g, "%d is not a type", (int)dtype);
    return GY_F32;
}
