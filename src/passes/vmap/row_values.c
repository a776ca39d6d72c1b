/* Keeps the copies of a map's values, and has the small steps that the rules for ops and control
   share. These are all that needs to know whether the rows are on the first axis or on the last. */
#include "passes/vmap/batcher.h"

/* ---- Copies */

/* A product of sizes stays one, so that reshapes are still known to fit. */
static ir_value *room_for(batcher *b, ir_value *size) {
    ir_graph *g = b->r.g;
    if (ir_is(size, &op_size_mul) &&
        !(varies(b->survey, ir_operand(size, 0)) && varies(b->survey, ir_operand(size, 1))))
        return ir_dim_value(g, dim_mul(g, ir_dim_of(rewritten(&b->r, ir_operand(size, 0))),
                                       ir_dim_of(rewritten(&b->r, ir_operand(size, 1)))));
    row_frame *now = b->frame;
    ir_region *region = g->region;
    while (b->frame->old != size->region && b->frame->outer) b->frame = b->frame->outer;
    g->region = b->frame->region;
    ir_value *room = largest(b, each(b, size));
    g->region = region;
    b->frame = now;
    return room;
}

static ir_value *capture(rewriter *r, ir_value *x) {
    batcher *b = r->user;
    if (!varies(b->survey, x)) return rewritten(b->outside, x);
    ir_value *room = room_for(b, x);
    rewrite_as(r, x, room);
    return room;
}

void batcher_init(batcher *b, rewriter *outside, const map_survey *survey, ir_dim rows,
                  bool in_lanes) {
    rewriter r = {outside->g, outside->scratch, .capture = capture, .user = b};
    *b = (batcher){r, outside, survey, .rows = rows, .in_lanes = in_lanes};
}

ir_type with_rows(const batcher *b, ir_type type) {
    return type.depth ? type : type_insert(type, b->in_lanes ? type.rank : 0, b->rows);
}

ir_type copy_type(batcher *b, const ir_value *old) {
    ir_type type = rewritten_type(&b->r, &old->type);
    return varies(b->survey, old) ? with_rows(b, type) : type;
}

ir_value *repeated(batcher *b, ir_value *x) {
    ir_graph *g = b->r.g;
    if (x->type.depth) return x; /* it is empty */
    bool needs_axis = b->in_lanes && x->type.rank;
    return ir_broadcast(g, needs_axis ? ir_expand(g, x, x->type.rank) : x, with_rows(b, x->type));
}

ir_value *each(batcher *b, ir_value *old) {
    if (!varies(b->survey, old)) return repeated(b, rewritten(&b->r, old));
    ir_value *x = map_get(&b->with_rows, (uint64_t)old->id);
    return x ? x : ir_fail(b->r.g, "internal error: a row's value is used before its definition");
}

void set_each(batcher *b, const ir_value *old, ir_value *x) {
    map_put(&b->with_rows, b->r.scratch, (uint64_t)old->id, x);
}

ir_value *copy_of(batcher *b, ir_value *old, bool has_rows) {
    return has_rows ? each(b, old) : rewritten(&b->r, old);
}

void set_copy(batcher *b, const ir_value *old, ir_value *x) {
    if (varies(b->survey, old))
        set_each(b, old, x);
    else
        rewrite_as(&b->r, old, x);
}

/* ---- Axes */

/* An axis that passes only sizes of 1 needs no more than a reshape, which keeps a tensor dense. */
static ir_value *move_rows(ir_graph *g, ir_value *x, int from, int to) {
    if (ir_failed(g)) return x;
    ir_type others = type_remove(x->type, from);
    if (!type_is_static(&others) || type_count(&others) != 1) return ir_move_axis(g, x, from, to);
    return ir_reshape(g, x, type_insert(others, to, x->type.dims[from]));
}

ir_value *rows_to_front(batcher *b, ir_value *x) {
    return b->in_lanes ? move_rows(b->r.g, x, x->type.rank - 1, 0) : x;
}

/* A join of one part is a copy. A mere view would have each later op gather its lanes. */
ir_value *rows_from_front(batcher *b, ir_value *x) {
    if (!b->in_lanes) return x;
    x = move_rows(b->r.g, x, 0, x->type.rank - 1);
    return ir_is(x, &op_transpose) ? IR_EMIT(b->r.g, &op_concat, NULL, &x->type, x) : x;
}

ir_value *across(batcher *b, ir_value *x, int axis, int rank) {
    ir_type type = {.rank = rank};
    for (int i = 0; i < rank; i++)
        type.dims[i] = i == axis ? x->type.dims[inner_axis(b, 0)] : dim_fixed(1);
    return b->in_lanes && axis < 0 ? x : ir_reshape(b->r.g, x, with_rows(b, type));
}

ir_value *places(batcher *b, ir_dim count) { return repeated(b, ir_iota(b->r.g, count)); }

/* ---- Active rows */

ir_value *select_rows(batcher *b, ir_value *chosen, ir_value *x, ir_value *other) {
    ir_graph *g = b->r.g;
    if (x == other || ir_failed(g)) return x;
    if (x->type.depth) return ir_list_select(g, chosen, !b->in_lanes, x, other);
    return ir_where(g, across(b, chosen, -1, x->type.rank - 1), x, other);
}

ir_value *fold_bools(ir_graph *g, ir_value *flags, bool wants_all, unsigned axes) {
    ir_value *count =
        ir_reduce(g, &op_sum, ir_cast(g, wants_all ? ir_not(g, flags) : flags, GY_F32), axes);
    ir_value *zero = ir_like(g, count, 0);
    return wants_all ? ir_equal(g, count, zero) : ir_less(g, zero, count);
}

ir_value *any_row(ir_graph *g, ir_value *flags) {
    return ir_reshape(g, fold_bools(g, flags, false, 1), type_scalar(GY_BOOL));
}

ir_value *while_active(batcher *b, ir_value *flags) {
    return b->frame->active ? ir_minimum(b->r.g, b->frame->active, flags) : flags;
}

ir_value *largest(batcher *b, ir_value *sizes) {
    ir_graph *g = b->r.g;
    if (b->frame->active) sizes = ir_where(g, b->frame->active, sizes, ir_int(g, 0));
    return ir_maximum(g, ir_reduce_all(g, &op_reduce_max, sizes), ir_int(g, 0));
}

/* ---- Padding */

ir_value *sizes_of(batcher *b, ir_dim old) {
    return old.of ? each(b, old.of) : repeated(b, ir_int(b->r.g, old.n));
}

ir_value *fit_to(ir_graph *g, ir_value *x, ir_type type) {
    for (int axis = 0; axis < type.rank && !ir_failed(g); axis++) {
        ir_dim has = x->type.dims[axis], wants = type.dims[axis];
        if (dim_same(has, wants)) continue;
        ir_value *zero = ir_int(g, 0);
        ir_dim kept = ir_dim_of(ir_minimum(g, ir_dim_value(g, has), ir_dim_value(g, wants)));
        ir_dim rest = ir_dim_of(ir_sub(g, ir_dim_value(g, wants), ir_dim_value(g, kept)));
        ir_type fitted = type_with(x->type, axis, wants);
        x = IR_EMIT(g, &op_concat, ATTRS(.axis = axis), &fitted, ir_part(g, x, axis, zero, kept),
                    ir_zeros(g, type_with(fitted, axis, rest)));
    }
    return x;
}

ir_value *fill_padding(batcher *b, const ir_type *old, ir_value *x, unsigned axes, ir_value *fill) {
    ir_graph *g = b->r.g;
    for (int axis = 0; axis < old->rank && !ir_failed(g); axis++) {
        if (!(axes >> axis & 1) || !varies(b->survey, old->dims[axis].of)) continue;
        ir_value *is_own = ir_less(g, places(b, x->type.dims[inner_axis(b, axis)]),
                                   across(b, sizes_of(b, old->dims[axis]), -1, 1));
        x = ir_where(g, across(b, is_own, axis, old->rank), x, fill);
    }
    return x;
}
