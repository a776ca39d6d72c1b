/* Implements the public ops that rearrange, cut and join tensors. */
#include <inttypes.h>

#include "ops/ops.h"
#include "trace/axis_call.h"
#include "trace/call.h"
#include "trace/handle.h"
#include "trace/literals.h"
#include "trace/marker.h"
#include "trace/marks.h"
#include "trace/object.h"
#include "trace/sizes.h"
#include "trace/tracer.h"

gy_value gy_reshape(gy_value x, gy_shape shape) {
    call c;
    if (!call_tensors(&c, "reshape", &x, 1)) return c.failure;
    unsigned open;
    ir_type type = as_type(c.t, GY_F32, shape, &open);
    if (open & (open - 1))
        ir_fail(c.g, "only one size of %s can be left open", shape_name(shape).text);
    for (int i = 0; i < type.rank; i++) {
        if (!(open >> i & 1)) continue;
        ir_type rest = type_remove(type, i);
        if (dim_is(dim_product(c.g, &rest, 0, rest.rank), 0))
            ir_fail(c.g, "any size would do for the open one of %s", shape_name(shape).text);
        type.dims[i] = dim_quotient(c.g, &c.in[0]->type, &rest);
    }
    return call_result(&c, ir_reshape(c.g, c.in[0], type));
}

gy_value gy_broadcast(gy_value x, gy_shape shape) {
    call c;
    if (!call_tensors(&c, "broadcast", &x, 1)) return c.failure;
    ir_value *y = ir_broadcast(c.g, c.in[0], as_type(c.t, GY_F32, shape, NULL));
    return call_result(&c, mark_sizes(c.t, y));
}

gy_value gy_ensure_shape(gy_value x, gy_shape shape) {
    call c;
    if (!call_tensors(&c, "ensure_shape", &x, 1)) return c.failure;
    unsigned open;
    ir_type type = as_type(c.t, GY_F32, shape, &open);
    for (int i = 0; i < type.rank; i++)
        if (open >> i & 1) type.dims[i] = c.in[0]->type.dims[i];
    return call_result(&c, ir_refine(c.g, c.in[0], type));
}

gy_value gy_expand_dims(gy_value x, int64_t axis) {
    call c;
    if (!call_tensors(&c, "expand_dims", &x, 1)) return c.failure;
    return call_result(&c, ir_expand(c.g, c.in[0], as_axis(c.t, axis, c.in[0]->type.rank + 1)));
}

gy_value gy_squeeze(gy_value x, int64_t axis) {
    call c;
    if (!begin_axis(&c, "squeeze", &x, 1, &axis)) return c.failure;
    return call_result(&c, ir_squeeze(c.g, c.in[0], (int)axis));
}

gy_value gy_transpose(gy_value x, const gy_axes *order) {
    call c;
    if (!call_tensors(&c, "transpose", &x, 1)) return c.failure;
    int rank = c.in[0]->type.rank;
    if (!order && rank < 2)
        ir_fail(c.g, "%s has no two axes to swap", type_name(&c.in[0]->type).text);
    if (!order) return call_result(&c, ir_swap_last(c.g, c.in[0]));
    uint8_t axes[GY_MAX_RANK] = {0};
    unsigned seen = 0;
    for (int i = 0; i < rank && order->count == rank; i++) {
        axes[i] = (uint8_t)as_axis(c.t, order->axes[i], rank);
        seen |= 1U << axes[i];
    }
    if (order->count != rank || seen != (1U << rank) - 1)
        ir_fail(c.g, "the order must name each axis of %s once", type_name(&c.in[0]->type).text);
    return call_result(&c, ir_transpose(c.g, c.in[0], axes));
}

gy_value gy_moveaxis(gy_value x, int64_t source, int64_t destination) {
    call c;
    if (!begin_axis(&c, "moveaxis", &x, 1, &source)) return c.failure;
    int to = as_axis(c.t, destination, c.in[0]->type.rank);
    return call_result(&c, ir_move_axis(c.g, c.in[0], (int)source, to));
}

gy_value gy_reverse(gy_value x, int64_t axis) {
    call c;
    if (!begin_axis(&c, "reverse", &x, 1, &axis)) return c.failure;
    return call_result(&c, ir_reverse(c.g, c.in[0], (int)axis));
}

/* A known shift swaps two slices. Any other is a gather, so that no size depends on the shift. */
gy_value gy_roll(gy_value x, int64_t axis, gy_value shift) {
    call c;
    if (!begin_axis(&c, "roll", VALUES(x, shift), &axis)) return c.failure;
    ir_graph *g = c.g;
    ir_value *whole = c.in[0], *y;
    ir_dim size = whole->type.dims[axis];
    ir_value *n = ir_dim_value(g, size), *zero = ir_int(g, 0);
    ir_value *moved = ir_mod(g, as_integer(c.t, c.objects[1], "the shift"), n);
    if (moved->data) {
        ir_value *rest = ir_sub(g, n, moved);
        ir_value *tail = ir_slice(g, whole, (int)axis, rest, ir_dim_of(moved));
        ir_value *head = ir_slice(g, whole, (int)axis, zero, ir_dim_of(rest));
        y = ir_concat(g, (ir_value *[]){tail, head}, 2, (int)axis);
    } else {
        ir_value *at = ir_sub(g, ir_iota(g, size), moved);
        y = ir_take(g, whole, (int)axis, ir_where(g, ir_less(g, at, zero), ir_add(g, at, n), at));
    }
    return call_result(&c, mark_mixing(g, y, whole, 1U << axis));
}

gy_value gy_slice(gy_value x, int64_t axis, int64_t start, int64_t count) {
    call c;
    if (!begin_axis(&c, "slice", &x, 1, &axis)) return c.failure;
    ir_dim size = c.in[0]->type.dims[axis], first = as_size(c.t, start);
    ir_value *offset = ir_dim_value(c.g, first);
    if (count != GY_ANY) {
        size = as_size(c.t, count);
    } else if (!dim_is(first, 0)) { /* a start past the end is for the slice to refuse */
        ir_value *rest = ir_sub(c.g, ir_dim_value(c.g, size), offset);
        size = ir_dim_of(ir_maximum(c.g, rest, ir_int(c.g, 0)));
    }
    return call_result(&c, ir_slice(c.g, c.in[0], (int)axis, offset, size));
}

gy_value gy_update_slice(gy_value x, int64_t axis, int64_t start, gy_value update) {
    call c;
    if (!begin_axis(&c, "update_slice", VALUES(x, update), &axis)) return c.failure;
    call_meet(&c, 0, 2);
    ir_value *offset = ir_dim_value(c.g, as_size(c.t, start));
    return call_result(&c, ir_update_slice(c.g, c.in[0], (int)axis, offset, c.in[1], false));
}

static gy_value join(const char *name, gy_value tuple, int64_t axis, bool new_axis) {
    call c;
    if (!call_objects(&c, name, &tuple, 1)) return c.failure;
    const object *o = c.objects[0];
    if (is_kind(c.t, o, GY_KIND_TUPLE) && !o->count) ir_fail(c.g, "the tuple is empty");
    object **items = ARENA_NEW(trace_temporary(c.t), object *, o->count);
    ir_value **parts = ARENA_NEW(trace_temporary(c.t), ir_value *, o->count);
    if (ir_failed(c.g)) return handle_new(c.t, NULL);
    for (int i = 0; i < o->count; i++) items[i] = o->items[i].value;
    adapt_all(c.t, items, o->count);
    int along = 0;
    for (int i = 0; i < o->count; i++) {
        parts[i] = as_tensor(c.t, items[i]);
        if (i == 0) along = as_axis(c.t, axis, parts[0]->type.rank + new_axis);
        if (new_axis)
            parts[i] = ir_expand(c.g, parts[i], (int)size_min(along, parts[i]->type.rank));
    }
    c.weak = items[0]->weak;
    return call_result(&c, ir_concat(c.g, parts, o->count, along));
}

gy_value gy_concat(gy_value tuple, int64_t axis) { return join("concat", tuple, axis, false); }
gy_value gy_stack(gy_value tuple, int64_t axis) { return join("stack", tuple, axis, true); }

gy_value gy_split(gy_value x, int64_t axis, int64_t parts) {
    call c;
    if (!begin_axis(&c, "split", &x, 1, &axis)) return c.failure;
    ir_value *whole = c.in[0];
    ir_dim size = whole->type.dims[axis];
    if (parts < 1 || parts > 1 << 24 || size.n % parts) {
        ir_fail(c.g, "axis %d of %s cannot be cut into %" PRId64 " equal parts", (int)axis,
                type_name(&whole->type).text, parts);
        return handle_new(c.t, NULL);
    }
    ir_dim each = ir_dim_of(ir_floor_div(c.g, ir_dim_value(c.g, size), ir_int(c.g, parts)));
    whole = ir_refine(c.g, whole,
                      type_with(whole->type, (int)axis, dim_mul(c.g, each, dim_fixed(parts))));
    object **items = ARENA_NEW(trace_temporary(c.t), object *, parts);
    for (int64_t i = 0; items && i < parts; i++) {
        ir_value *start = ir_dim_value(c.g, dim_mul(c.g, each, dim_fixed(i)));
        items[i] = object_tensor(c.t, ir_slice(c.g, whole, (int)axis, start, each), c.weak);
    }
    return handle_apart(c.t, object_tuple(c.t, items, (int)parts));
}

/* Where a position lies on an axis of size n. */
static ir_value *place_of(const call *c, int64_t position, ir_value *n) {
    ir_graph *g = c->g;
    if (position < 0 && !size_is_token(position))
        return ir_maximum(g, ir_add(g, n, ir_int(g, position)), ir_int(g, 0));
    return ir_minimum(g, ir_dim_value(g, as_size(c->t, position)), n);
}

gy_value gy_split_at(gy_value x, int64_t axis, const int64_t *positions, int64_t count) {
    call c;
    if (!begin_axis(&c, "split_at", &x, 1, &axis)) return c.failure;
    ir_graph *g = c.g;
    if (count < 0 || count > 1 << 24) ir_fail(g, "there cannot be %" PRId64 " positions", count);
    if (count && !positions) return call_result(&c, ir_fail(g, "the positions are NULL"));
    object **items = ir_failed(g) ? NULL : ARENA_NEW(trace_temporary(c.t), object *, count + 1);
    if (!items) return handle_new(c.t, NULL);
    ir_value *n = ir_dim_value(g, c.in[0]->type.dims[axis]), *zero = ir_int(g, 0), *start = zero;
    for (int64_t i = 0; i <= count; i++) {
        ir_value *end = i < count ? place_of(&c, positions[i], n) : n;
        ir_dim size = ir_dim_of(ir_maximum(g, ir_sub(g, end, start), zero));
        items[i] = object_tensor(c.t, ir_slice(g, c.in[0], (int)axis, start, size), c.weak);
        start = end;
    }
    return handle_apart(c.t, object_tuple(c.t, items, (int)count + 1));
}

gy_value gy_pad(gy_value x, int64_t axis, int64_t before, int64_t after, gy_value fill) {
    call c;
    int count = gy_kind_of(fill) == GY_KIND_NONE ? 1 : 2;
    if (!begin_axis(&c, "pad", (gy_value[]){x, fill}, count, &axis)) return c.failure;
    call_meet(&c, 0, count);
    ir_value *filler = count == 2 ? c.in[1] : ir_like(c.g, c.in[0], 0), *parts[3];
    if (filler->type.rank)
        ir_fail(c.g, "the fill must be a scalar, not %s", type_name(&filler->type).text);
    ir_type type = c.in[0]->type;
    count = 0;
    if (before)
        parts[count++] =
            ir_broadcast(c.g, filler, type_with(type, (int)axis, as_size(c.t, before)));
    parts[count++] = c.in[0];
    if (after)
        parts[count++] = ir_broadcast(c.g, filler, type_with(type, (int)axis, as_size(c.t, after)));
    return call_result(&c, ir_concat(c.g, parts, count, (int)axis));
}

gy_value gy_tile(gy_value x, int64_t axis, int64_t times) {
    call c;
    if (!begin_axis(&c, "tile", &x, 1, &axis)) return c.failure;
    ir_type type = c.in[0]->type;
    ir_dim copies = as_size(c.t, times);
    ir_type flat = {.rank = 3,
                    .dims = {dim_product(c.g, &type, 0, (int)axis), dim_fixed(1),
                             dim_product(c.g, &type, (int)axis, type.rank)}};
    ir_value *tiled = ir_broadcast(c.g, ir_reshape(c.g, c.in[0], flat), type_with(flat, 1, copies));
    type.dims[axis] = dim_mul(c.g, copies, type.dims[axis]);
    return call_result(&c, ir_reshape(c.g, tiled, type));
}
