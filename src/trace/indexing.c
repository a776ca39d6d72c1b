/* Implements the public ops that read and write tensors at the positions that other tensors give.
 */
#include "gyre/ops.h"
#include "ops/ops.h"
#include "trace/axis_call.h"

gy_value gy_gather(gy_value x, int64_t axis, gy_value indices) {
    call c;
    if (!begin_axis(&c, "gather", VALUES(x, indices), &axis)) return c.failure;
    return call_result(
        &c, ir_gather(c.g, c.in[0], (int)axis, 0, as_indices(c.t, c.objects[1], "the indices")));
}

gy_value gy_gather_along(gy_value x, int64_t axis, gy_value indices) {
    call c;
    if (!begin_axis(&c, "gather_along", VALUES(x, indices), &axis)) return c.failure;
    ir_value *from = c.in[0], *at = as_indices(c.t, c.objects[1], "the indices");
    ir_type expected = type_with(from->type, (int)axis, at->type.dims[axis]);
    if (types_conflict(&expected, &at->type))
        ir_fail(c.g, "%s and its indices %s must agree on all but axis %d",
                type_name(&from->type).text, type_name(&at->type).text, (int)axis);
    int last = from->type.rank - 1;
    from = ir_move_axis(c.g, from, (int)axis, last);
    at = ir_move_axis(c.g, at, (int)axis, last);
    return call_result(&c,
                       ir_move_axis(c.g, ir_gather(c.g, from, last, last, at), last, (int)axis));
}

gy_value gy_scatter_add(gy_value x, int64_t axis, gy_value indices, gy_value updates) {
    call c;
    if (!begin_axis(&c, "scatter_add", VALUES(x, updates, indices), &axis)) return c.failure;
    call_meet(&c, 0, 2);
    ir_value *at = as_indices(c.t, c.objects[2], "the indices");
    return call_result(&c, ir_scatter_add(c.g, c.in[0], (int)axis, 0, at, c.in[1]));
}

/* For each of n entries, where it comes from when the updates for the vector `at` stand behind
   those entries. A stable sort puts the last of equal indices at the end of their run. */
static ir_value *origins(ir_graph *g, ir_dim n, ir_value *at) {
    ir_dim count = at->type.dims[0];
    ir_value *order = ir_argsort(g, at, 0, false), *sorted = ir_take(g, at, 0, order);
    ir_value *end = ir_expand(g, ir_int(g, -1), 0);
    ir_value *next =
        ir_slice(g, ir_concat(g, (ir_value *[]){sorted, end}, 2, 0), 0, ir_int(g, 1), count);
    ir_value *leap = ir_sub(g, ir_add(g, order, ir_dim_value(g, n)), sorted);
    leap = ir_where(g, ir_equal(g, sorted, next), ir_int(g, 0), leap);
    return ir_scatter_add(g, ir_iota(g, n), 0, 0, sorted, leap);
}

gy_value gy_scatter(gy_value x, int64_t axis, gy_value indices, gy_value updates) {
    call c;
    if (!begin_axis(&c, "scatter", VALUES(x, updates, indices), &axis)) return c.failure;
    call_meet(&c, 0, 2);
    ir_graph *g = c.g;
    int along = (int)axis;
    ir_value *old = c.in[0], *at = as_indices(c.t, c.objects[2], "the indices");
    if (c.in[1]->type.dtype == GY_BOOL) c.in[1] = ir_cast(g, c.in[1], old->type.dtype);
    if (old->type.dtype != c.in[1]->type.dtype)
        ir_fail(g, "%s cannot be written into %s", type_name(&c.in[1]->type).text,
                type_name(&old->type).text);
    if (old->type.rank + at->type.rank - 1 > GY_MAX_RANK)
        ir_fail(g, "the updates would have more than %d axes", GY_MAX_RANK);
    if (ir_failed(g)) return call_result(&c, &g->poison);

    ir_type picked = type_remove(old->type, along);
    for (int i = 0; i < at->type.rank; i++)
        picked = type_insert(picked, along + i, at->type.dims[i]);
    ir_dim count = dim_product(g, &at->type, 0, at->type.rank);
    ir_value *fresh =
        ir_reshape(g, ir_broadcast(g, c.in[1], picked), type_with(old->type, along, count));

    /* One entry is written as a slice, which a loop can do in place. */
    if (dim_is(count, 1)) {
        ir_value *start = ir_reshape(g, at, type_scalar(GY_I64));
        return call_result(&c, ir_update_slice(g, old, along, start, fresh, false));
    }
    at = ir_reshape(g, at, (ir_type){.rank = 1, .dims = {count}});
    ir_value *both = ir_concat(g, (ir_value *[]){old, fresh}, 2, along);
    return call_result(&c, ir_take(g, both, along, origins(g, old->type.dims[along], at)));
}
