/* Copies slices, gathers and their writing counterparts for many rows. A slice whose start or
   length differs between the rows becomes a gather. Positions are clamped, since those of a row
   that is not active, or in its padding, may be anything. */
#include "passes/vmap/batcher.h"

static bool is_range(const ir_node *node) {
    return node->op == &op_slice || node->op == &op_update_slice;
}

static ir_dim old_size(const ir_node *node) {
    return node->operands[0]->type.dims[node->attrs.axis];
}

static ir_dim new_dim(batcher *b, ir_dim old) {
    return old.of ? ir_dim_of(rewritten(&b->r, old.of)) : old;
}

/* Whether all rows have the same positions, and the same verdict on them. */
static bool is_alike(const batcher *b, const ir_node *node) {
    const ir_value *at = node->operands[1];
    return !varies(b->survey, at) && !is_padded(b->survey, &at->type) &&
           !varies(b->survey, old_size(node).of) &&
           !(is_range(node) && varies(b->survey, op_box(node)->type.dims[node->attrs.axis].of));
}

static ir_value *clamped(ir_graph *g, ir_value *positions, ir_dim size) {
    ir_value *last = ir_sub(g, ir_dim_value(g, size), ir_int(g, 1));
    return ir_maximum(g, ir_minimum(g, positions, last), ir_int(g, 0));
}

ir_value *written_positions(batcher *b, const ir_node *node) {
    ir_graph *g = b->r.g;
    ir_value *at = each(b, node->operands[1]);
    if (is_range(node)) {
        ir_dim count = new_dim(b, op_box(node)->type.dims[node->attrs.axis]);
        at = ir_add(g, places(b, count), across(b, at, -1, 1));
    }
    return clamped(g, at, new_dim(b, old_size(node)));
}

/* The rows that the node may write in; NULL for all. */
static ir_value *writers(const batcher *b, const ir_node *node) {
    return map_get(&b->sparing, (uint64_t)node->results->id) ? b->frame->active : NULL;
}

ir_value *written_values(batcher *b, const ir_node *node) {
    ir_value *old = node->operands[2], *zero = ir_like(b->r.g, old, 0);
    ir_value *values = fill_padding(b, &old->type, each(b, old), ~0U, zero);
    return writers(b, node) ? select_rows(b, writers(b, node), values, zero) : values;
}

/* ---- Each row with positions of its own */

/* A gather from `table`, or if there are `updates` a scatter into it. Clamped positions need no
   check, unless the axis may be empty. */
static ir_value *index(ir_graph *g, ir_value *table, int axis, int span, ir_value *positions,
                       ir_value *updates) {
    if (ir_failed(g)) return &g->poison;
    ir_type type = type_remove(table->type, axis);
    for (int i = span; i < positions->type.rank; i++)
        type = type_insert(type, axis + i - span, positions->type.dims[i]);
    ir_attrs attrs = {.axis = axis, .span = (int16_t)span, .flag = table->type.dims[axis].n > 0};
    if (!updates) return IR_EMIT(g, &op_gather, &attrs, &type, table, positions);
    return IR_EMIT(g, &op_scatter_add, &attrs, &table->type, table, positions,
                   ir_reshape(g, updates, type));
}

/* With the axis and all that follow it as one, each element has a position of its own. */
static ir_value *index_in_lanes(batcher *b, ir_value *table, int axis, int span,
                                ir_value *positions, ir_value *updates, ir_type type) {
    ir_graph *g = b->r.g;
    if (ir_failed(g)) return &g->poison;
    int last = table->type.rank - 1;
    ir_dim entry = dim_product(g, &table->type, axis + 1, last + 1);
    ir_type within = {GY_I64, 2, .dims = {dim_product(g, &table->type, axis + 1, last), b->rows}};
    ir_value *starts = ir_mul(g, positions, ir_dim_value(g, entry));
    positions = ir_add(g, ir_expand(g, starts, starts->type.rank - 1),
                       ir_reshape(g, ir_iota(g, entry), within));
    ir_type flat = type_with(table->type, axis, dim_mul(g, table->type.dims[axis], entry));
    while (flat.rank > axis + 1) flat = type_remove(flat, axis + 1);
    return ir_reshape(g, index(g, ir_reshape(g, table, flat), axis, span, positions, updates),
                      type);
}

static ir_value *index_rows(batcher *b, ir_value *table, int axis, int span, ir_value *positions,
                            ir_value *updates, ir_type type) {
    return b->in_lanes ? index_in_lanes(b, table, axis, span, positions, updates, type)
                       : index(b->r.g, table, axis + 1, span + 1, positions, updates);
}

/* One table for all rows needs only more positions. */
static ir_value *gather_shared(batcher *b, ir_value *table, int axis, ir_value *positions) {
    ir_graph *g = b->r.g;
    ir_value *y = index(g, table, axis, 0, positions, NULL);
    if (!b->in_lanes) return ir_move_axis(g, y, axis, 0);
    int rows = axis + positions->type.rank - 1;
    return rows == y->type.rank - 1 ? y : rows_from_front(b, ir_move_axis(g, y, rows, 0));
}

/* There is no scatter that replaces, so each entry looks for its own place in the update. */
static ir_value *replace_range(batcher *b, ir_value *x, int axis, ir_value *starts, ir_value *old) {
    ir_graph *g = b->r.g;
    ir_value *update = each(b, old);
    ir_dim count = old->type.dims[axis];
    ir_value *at =
        ir_sub(g, places(b, x->type.dims[inner_axis(b, axis)]), across(b, starts, -1, 1));
    ir_value *is_new = ir_minimum(g, ir_less_equal(g, ir_int(g, 0), at),
                                  ir_less(g, at, across(b, sizes_of(b, count), -1, 1)));
    if (!dim_is(count, 1)) {
        ir_dim room = ir_dim_of(ir_maximum(g, ir_dim_value(g, new_dim(b, count)), ir_int(g, 1)));
        update = fit_to(g, update, type_with(update->type, inner_axis(b, axis), room));
        update = index_rows(b, update, axis, 0, clamped(g, at, room), NULL, x->type);
    }
    return ir_where(g, across(b, is_new, axis, old->type.rank), update, x);
}

ir_value *join_padded(batcher *b, const ir_node *node) {
    ir_graph *g = b->r.g;
    int axis = node->attrs.axis;
    ir_value *first = node->operands[0], *starts = sizes_of(b, first->type.dims[axis]);
    ir_value *y = fill_padding(b, &first->type, each(b, first), 1U << axis, ir_like(g, first, 0));
    y = fit_to(g, y, copy_type(b, node->results));
    for (int i = 1; i < node->operand_count; i++) {
        ir_value *part = node->operands[i];
        if (!ir_is_filled(part, 0)) y = replace_range(b, y, axis, starts, part);
        starts = ir_add(g, starts, sizes_of(b, part->type.dims[axis]));
    }
    return y;
}

static ir_value *batch_with_own_positions(batcher *b, const ir_node *node) {
    ir_graph *g = b->r.g;
    ir_value *table = node->operands[0];
    int axis = node->attrs.axis, span = is_range(node) ? 0 : node->attrs.span;
    ir_type type = copy_type(b, node->results);
    check_rows(b, node);
    if (node->op == &op_slice && ir_is_filled(node->operands[1], 0))
        return fit_to(g, each(b, table), type);
    if (node->op == &op_update_slice && !node->attrs.flag) {
        ir_value *starts = each(b, node->operands[1]);
        ir_value *beyond = ir_dim_value(g, type.dims[inner_axis(b, axis)]);
        if (writers(b, node)) starts = ir_where(g, writers(b, node), starts, beyond);
        return replace_range(b, each(b, table), axis, starts, node->operands[2]);
    }
    ir_value *positions = written_positions(b, node);
    if (node->op->kind == KIND_SCATTER)
        return index_rows(b, each(b, table), axis, span, positions, written_values(b, node), type);
    if (!varies(b->survey, table) && !span)
        return gather_shared(b, rewritten(&b->r, table), axis, positions);
    return index_rows(b, each(b, table), axis, span, positions, NULL, type);
}

/* Where no position is to be ignored, a gather's own check will do, and names the row. */
static bool needs_no_care(const batcher *b, const ir_node *node) {
    bool is_lookup = node->op->kind == KIND_GATHER &&
                     (!node->attrs.axis || varies(b->survey, node->operands[0]));
    return is_lookup && b->is_whole && !b->in_lanes && !b->frame->active &&
           !is_padded(b->survey, &node->operands[0]->type) &&
           !is_padded(b->survey, &node->results->type);
}

ir_value *batch_indexing(batcher *b, const ir_node *node) {
    if (needs_no_care(b, node) && !is_alike(b, node)) {
        ir_value *in[] = {copy_of(b, node->operands[0], varies(b->survey, node->operands[0])),
                          each(b, node->operands[1])};
        ir_type type = copy_type(b, node->results);
        return node->op->batch(b->r.g, node, &type, in);
    }
    bool shifts_span = !is_range(node) && node->attrs.span && !b->in_lanes;
    if (!is_alike(b, node) || shifts_span) return batch_with_own_positions(b, node);
    ir_value *in[3];
    for (int i = 0; i < node->operand_count; i++) in[i] = copy_of(b, node->operands[i], i != 1);
    if (node->op->kind == KIND_SCATTER && writers(b, node)) {
        int axis = inner_axis(b, node->attrs.axis);
        bool replaces = node->op == &op_update_slice && !node->attrs.flag;
        ir_value *idle = replaces ? ir_slice(b->r.g, in[0], axis, in[1], in[2]->type.dims[axis])
                                  : ir_like(b->r.g, in[2], 0);
        in[2] = select_rows(b, writers(b, node), in[2], idle);
    }
    return emit_with_rows(b, node, in);
}
