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

/* Whether all rows have the same positions and the same sizes, so that one check serves them all.
 */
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

/* What is done at the positions: a gather, or with `updates` a scatter or a put. */
typedef struct moves {
    const op_def *op;
    int axis, span;
    ir_value *positions, *updates;
} moves;

/* Clamped positions need no check, unless the axis may be empty. */
static ir_value *move_entries(ir_graph *g, ir_value *table, moves m) {
    if (ir_failed(g)) return &g->poison;
    ir_type type = type_remove(table->type, m.axis);
    for (int i = m.span; i < m.positions->type.rank; i++)
        type = type_insert(type, m.axis + i - m.span, m.positions->type.dims[i]);
    ir_attrs attrs = {
        .axis = m.axis, .span = (int16_t)m.span, .flag = table->type.dims[m.axis].n > 0};
    if (!m.updates) return IR_EMIT(g, m.op, &attrs, &type, table, m.positions);
    return IR_EMIT(g, m.op, &attrs, &table->type, table, m.positions,
                   ir_reshape(g, m.updates, type));
}

/* With the axis and all that follow it as one, each element has a position of its own. */
static ir_value *move_in_lanes(batcher *b, ir_value *table, moves m, ir_type type) {
    ir_graph *g = b->r.g;
    if (ir_failed(g)) return &g->poison;
    int axis = m.axis, last = table->type.rank - 1;
    ir_dim entry = dim_product(g, &table->type, axis + 1, last + 1);
    ir_type within = {GY_I64, 2, .dims = {dim_product(g, &table->type, axis + 1, last), b->rows}};
    ir_value *starts = ir_mul(g, m.positions, ir_dim_value(g, entry));
    m.positions = ir_add(g, ir_expand(g, starts, starts->type.rank - 1),
                         ir_reshape(g, ir_iota(g, entry), within));
    ir_type flat = type_with(table->type, axis, dim_mul(g, table->type.dims[axis], entry));
    while (flat.rank > axis + 1) flat = type_remove(flat, axis + 1);
    return ir_reshape(g, move_entries(g, ir_reshape(g, table, flat), m), type);
}

static ir_value *move_in_rows(batcher *b, ir_value *table, moves m, ir_type type) {
    if (b->in_lanes) return move_in_lanes(b, table, m, type);
    m.axis++, m.span++;
    return move_entries(b->r.g, table, m);
}

/* One table for all rows needs only more positions. */
static ir_value *gather_shared(batcher *b, ir_value *table, moves m) {
    ir_graph *g = b->r.g;
    ir_value *y = move_entries(g, table, m);
    if (!b->in_lanes) return ir_move_axis(g, y, m.axis, 0);
    int rows = m.axis + m.positions->type.rank - 1;
    return rows == y->type.rank - 1 ? y : rows_from_front(b, ir_move_axis(g, y, rows, 0));
}

/* Writes each row's update into x from its own start on, as far as it fits. On a short axis, it is
   faster to ask each entry whether it is the one. */
static ir_value *replace_range(batcher *b, ir_value *x, int axis, ir_value *starts, ir_value *old) {
    enum { SHORT = 32 };
    ir_graph *g = b->r.g;
    ir_dim count = old->type.dims[axis], size = x->type.dims[inner_axis(b, axis)];
    starts = across(b, starts, -1, 1);
    if (dim_is(count, 1) && !size.of && size.n <= SHORT) {
        ir_value *is_new = ir_equal(g, places(b, size), starts);
        return ir_where(g, across(b, is_new, axis, old->type.rank), each(b, old), x);
    }
    ir_value *own = places(b, new_dim(b, count)), *at = ir_add(g, own, starts);
    ir_value *writes = ir_minimum(g, ir_less(g, own, across(b, sizes_of(b, count), -1, 1)),
                                  ir_equal(g, at, clamped(g, at, size)));
    writes = ir_minimum(g, writes, ir_less(g, at, ir_dim_value(g, size)));
    at = ir_where(g, writes, at, ir_int(g, -1));
    return move_in_rows(b, x, (moves){&op_put, axis, 0, at, each(b, old)}, x->type);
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

/* If all the positions are padding, the table may be empty. It then gets one entry for them to go
 * to. */
static ir_value *batch_by_positions(batcher *b, const ir_node *node) {
    ir_graph *g = b->r.g;
    bool writes = node->op->kind == KIND_SCATTER;
    moves m = {writes ? &op_scatter_add : &op_gather, node->attrs.axis,
               is_range(node) ? 0 : node->attrs.span, written_positions(b, node),
               writes ? written_values(b, node) : NULL};
    bool is_shared = !writes && !m.span && !varies(b->survey, node->operands[0]);
    ir_value *table = copy_of(b, node->operands[0], !is_shared);
    int axis = is_shared ? m.axis : inner_axis(b, m.axis);
    if (is_padded(b->survey, &op_box(node)->type) && !ir_failed(g) && !table->type.dims[axis].n) {
        ir_value *room = ir_maximum(g, ir_dim_value(g, table->type.dims[axis]), ir_int(g, 1));
        table = fit_to(g, table, type_with(table->type, axis, ir_dim_of(room)));
    }
    if (is_shared) return gather_shared(b, table, m);
    ir_type type = copy_type(b, node->results);
    return fit_to(g, move_in_rows(b, table, m, writes ? table->type : type), type);
}

static ir_value *batch_with_own_positions(batcher *b, const ir_node *node) {
    ir_graph *g = b->r.g;
    ir_value *table = node->operands[0];
    int axis = node->attrs.axis;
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
    return batch_by_positions(b, node);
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
        /* cppcheck-suppress returnDanglingLifetime ; the type is only read */
        return node->op->batch(b->r.g, node, &type, in);
    }
    bool shifts_span = !is_range(node) && node->attrs.span && !b->in_lanes;
    if (!is_alike(b, node) || shifts_span) return batch_with_own_positions(b, node);
    bool writes = node->op->kind == KIND_SCATTER;
    ir_value *in[] = {each(b, node->operands[0]), rewritten(&b->r, node->operands[1]),
                      each(b, node->operands[writes ? 2 : 0])};
    if (writes && writers(b, node)) {
        int axis = inner_axis(b, node->attrs.axis);
        bool replaces = node->op == &op_update_slice && !node->attrs.flag;
        ir_value *idle = replaces ? ir_slice(b->r.g, in[0], axis, in[1], in[2]->type.dims[axis])
                                  : ir_like(b->r.g, in[2], 0);
        in[2] = select_rows(b, writers(b, node), in[2], idle);
    }
    return emit_with_rows(b, node, in);
}
