/* Copies one op for many rows. With the rows in front, the op's own `batch` rule does that. With
   the rows in lanes, most ops need no rule, since they leave a further last axis alone. An op that
   nothing fits runs in a loop over the rows. */
#include <math.h>

#include "passes/vmap/batcher.h"

static bool is_list_op(const ir_node *node) {
    return node->operand_count && node->operands[0]->type.depth;
}

static bool is_indexing(const ir_node *node) { return node->op->flags & OP_INDEXES; }

/* ---- Padding */

static unsigned padded_axes(const map_survey *v, const ir_type *type) {
    unsigned axes = 0;
    for (int i = 0; i < type->rank; i++) axes |= (unsigned)varies(v, type->dims[i].of) << i;
    return axes;
}

/* Whether each row's entries still come first after a reshape. They do if the padded axis is only
   joined with, or parted from, fixed axes behind it. */
static bool regroups_padding(const map_survey *v, const ir_node *node) {
    const ir_type *from = &node->operands[0]->type;
    unsigned before = padded_axes(v, from), after = 0;
    for (int axis = 0; axis < from->rank; axis++) {
        axis_use use = op_axis(node, 0, axis);
        if (!(before >> axis & 1)) continue;
        if (!axis_passes(use) || (use.way == AXIS_REGROUPED && before != 1U << axis)) return false;
        after |= 1U << use.axis;
    }
    return !op_can_fail(node) && after == padded_axes(v, &node->results->type);
}

bool handles_padding(const map_survey *v, const ir_node *node) {
    const op_def *op = node->op;
    if (op == &op_reshape) return regroups_padding(v, node);
    if (is_list_op(node) || is_indexing(node) || op->kind == KIND_JOIN || op == &op_iota ||
        op->flags & OP_EFFECT)
        return true;
    for (int i = 0; i < node->operand_count; i++) {
        const ir_type *type = &node->operands[i]->type;
        for (int axis = 0; axis < type->rank; axis++) {
            enum axis_way way = op_axis(node, i, axis).way;
            bool folds = way == AXIS_FOLDED && (op->combines || op->kind == KIND_PRODUCT);
            if (varies(v, type->dims[axis].of) && way != AXIS_KEPT && !folds) return false;
        }
    }
    return op->axis && !(op->kind == KIND_OPAQUE && op_can_fail(node));
}

/* What a fold makes of nothing. A conversion from infinity gives an integer type's far end. */
static ir_value *neutral(ir_graph *g, const ir_node *node, gy_dtype dtype) {
    const op_def *combines = node->op->combines;
    if (combines != &op_maximum && combines != &op_minimum) return ir_number(g, dtype, 0);
    if (dtype == GY_BOOL) return ir_number(g, dtype, combines == &op_minimum);
    return ir_cast(g, ir_number(g, GY_F64, combines == &op_minimum ? INFINITY : -INFINITY), dtype);
}

/* The operand with rows, and with nothing in its padding that would count in a fold. */
static ir_value *operand_for(batcher *b, const ir_node *node, int operand) {
    ir_value *old = node->operands[operand];
    unsigned folded = 0;
    for (int axis = 0; axis < old->type.rank; axis++)
        folded |= (unsigned)(op_axis(node, operand, axis).way == AXIS_FOLDED) << axis;
    if (!(folded & padded_axes(b->survey, &old->type))) return each(b, old);
    return fill_padding(b, &old->type, each(b, old), folded,
                        neutral(b->r.g, node, old->type.dtype));
}

/* ---- Products */

/* The sum over k of a's column k times b's row k. */
static ir_value *multiply_by_maps(batcher *b, ir_value *left, ir_value *right) {
    enum { MOST_SPELLED = 8 };
    ir_graph *g = b->r.g;
    int rows = inner_axis(b, left->type.rank - 3), columns = rows + 1;
    ir_dim inner = left->type.dims[columns], one = dim_fixed(1);
    if (inner.of || inner.n > MOST_SPELLED || !inner.n) {
        ir_value *terms = ir_mul(g, ir_expand(g, left, columns + 1), ir_expand(g, right, rows));
        return ir_squeeze(g, ir_reduce(g, &op_sum, terms, 1U << columns), columns);
    }
    ir_value *sum = NULL;
    for (int k = 0; k < inner.n; k++) {
        ir_value *term = ir_mul(g, ir_slice(g, left, columns, ir_int(g, k), one),
                                ir_slice(g, right, rows, ir_int(g, k), one));
        sum = sum ? ir_add(g, sum, term) : term;
    }
    return sum;
}

/* One matrix that all rows share meets all of theirs in one product. */
static ir_value *multiply_shared(batcher *b, const ir_node *node) {
    ir_graph *g = b->r.g;
    bool is_left = !varies(b->survey, node->operands[0]);
    ir_value *shared = rewritten(&b->r, node->operands[!is_left]),
             *x = each(b, node->operands[is_left]);
    ir_type type = copy_type(b, node->results);
    if (!b->in_lanes && !is_left) return ir_matmul(g, x, shared);
    if (!b->in_lanes)
        return ir_swap_last(g, ir_matmul(g, ir_swap_last(g, x), ir_swap_last(g, shared)));
    int last = x->type.rank - 1;
    if (is_left) {
        ir_dim columns = dim_product(g, &x->type, last - 1, last + 1);
        x = ir_reshape(g, x, type_with(type_remove(x->type, last), last - 1, columns));
        return ir_reshape(g, ir_matmul(g, shared, x), type);
    }
    shared = ir_swap_last(g, shared);
    if (!dim_is(x->type.dims[last - 2], 1)) return ir_matmul(g, ir_expand(g, shared, last - 2), x);
    return ir_reshape(g, ir_matmul(g, shared, ir_squeeze(g, x, last - 2)), type);
}

static ir_value *batch_product(batcher *b, const ir_node *node) {
    enum { SMALL = 64, LARGE = 4096 }; /* multiply-adds for each row */
    const ir_type *type = &node->results->type;
    ir_dim inner = node->operands[0]->type.dims[type->rank - 1];
    int64_t work = inner.of || !type_is_static(type) ? LARGE : size_mul(type_count(type), inner.n);
    bool is_shared = !varies(b->survey, node->operands[0]) || !varies(b->survey, node->operands[1]);
    bool by_maps = dim_is(inner, 1) || (b->in_lanes && work <= (is_shared ? SMALL : LARGE));
    if (is_shared && !by_maps && !varies(b->survey, inner.of)) return multiply_shared(b, node);
    ir_value *left = operand_for(b, node, 0), *right = operand_for(b, node, 1);
    if (by_maps) return multiply_by_maps(b, left, right);
    return rows_from_front(b, ir_matmul(b->r.g, rows_to_front(b, left), rows_to_front(b, right)));
}

/* ---- Lists, whose tensors have the rows. All rows use the same slot. */

/* A padded element has the room that there was when it was written, so this asks for its size. An
   outer map may answer with more room than the row had, and the flag tells it that this does no
   harm. The last operand only bounds the answer, for `gy_run_reserve`. */
static ir_value *read_element(batcher *b, const ir_node *node, ir_value *elements, ir_value *slot) {
    ir_graph *g = b->r.g;
    ir_type type = copy_type(b, node->results), stored = type;
    for (int i = 0; i < node->results->type.rank; i++)
        if (varies(b->survey, node->results->type.dims[i].of))
            stored.dims[inner_axis(b, i)] = ir_dim_of(
                IR_EMIT(g, &op_list_size, ATTRS(.axis = inner_axis(b, i), .flag = true),
                        &slot->type, elements, slot, ir_dim_value(g, type.dims[inner_axis(b, i)])));
    return fit_to(g, ir_list_get(g, elements, slot, stored), type);
}

static ir_value *batch_list_op(batcher *b, const ir_node *node) {
    ir_graph *g = b->r.g;
    const op_def *op = node->op;
    ir_value *in[3] = {0};
    ir_attrs attrs = node->attrs;
    for (int i = 0; i < node->operand_count; i++)
        in[i] =
            copy_of(b, node->operands[i], i != 1 || op == &op_list_select || op == &op_list_sum);
    if (op == &op_list_get) return read_element(b, node, in[0], in[1]);
    if (op == &op_list_select || (op == &op_list_size && attrs.axis >= 0))
        attrs.axis = inner_axis(b, attrs.axis);
    if (op == &op_list_set && is_padded(b->survey, &node->operands[2]->type)) attrs.flag = false;
    ir_value *y = ir_emit(g, op, &attrs, &node->results->type, in, node->operand_count);
    return op == &op_list_size ? repeated(b, y) : y;
}

/* ---- Any other op */

typedef struct row_by_row {
    batcher *b;
    const ir_node *node;
    ir_value **in; /* with their rows in front */
} row_by_row;

static ir_value *one_row(ir_graph *g, ir_value *row, ir_value *state, void *user) {
    (void)state;
    const row_by_row *l = user;
    const ir_node *node = l->node;
    for (int i = 0; i < node->operand_count; i++)
        l->in[i] = ir_squeeze(g, ir_part(g, l->in[i], 0, row, dim_fixed(1)), 0);
    ir_type type = rewritten_type(&l->b->r, &node->results->type);
    return ir_emit(g, node->op, &node->attrs, &type, l->in, node->operand_count);
}

static ir_value *batch_in_front(batcher *b, const ir_node *node, ir_value **in) {
    ir_graph *g = b->r.g;
    ir_type type = rewritten_type(&b->r, &node->results->type);
    for (int i = 0; i < node->operand_count; i++) in[i] = rows_to_front(b, in[i]);
    if (ir_failed(g)) return &g->poison;
    ir_type all = type_insert(type, 0, b->rows);
    if (node->op == &op_random)
        return rows_from_front(b, IR_EMIT(g, &op_random_rows, &node->attrs, &all, in[0]));
    return rows_from_front(
        b, node->op->batch ? node->op->batch(g, node, &all, in)
                           : ir_tabulate(g, b->rows, type, one_row, &(row_by_row){b, node, in}));
}

/* Whether the op treats each column of operand 0 apart, and all rows share its other operands, as
   in a solve with one matrix. */
static bool takes_more_columns(const batcher *b, const ir_node *node) {
    const ir_value *x = node->operands[0];
    int last = x->type.rank - 1;
    bool fits = node->op->kind == KIND_OPAQUE && node->operand_count > 1 &&
                node->operand_count <= 3 && last >= 0 && !op_can_fail(node) &&
                type_same(&x->type, &node->results->type) && !is_padded(b->survey, &x->type) &&
                op_axis(node, 0, last).way == AXIS_KEPT;
    for (int i = 1; fits && i < node->operand_count; i++)
        fits = !varies(b->survey, node->operands[i]) &&
               node->operands[i]->type.rank == x->type.rank &&
               op_axis(node, i, last).way == AXIS_MIXED;
    return fits;
}

static ir_value *batch_as_columns(batcher *b, const ir_node *node) {
    ir_graph *g = b->r.g;
    int last = node->results->type.rank;
    ir_value *x = each(b, node->operands[0]), *in[3];
    if (!b->in_lanes) x = ir_move_axis(g, x, 0, last);
    ir_type type = type_with(type_remove(x->type, last), last - 1,
                             dim_product(g, &x->type, last - 1, last + 1));
    for (int i = 0; i < node->operand_count; i++)
        in[i] = i ? rewritten(&b->r, node->operands[i]) : ir_reshape(g, x, type);
    x = ir_reshape(g, ir_emit(g, node->op, &node->attrs, &type, in, node->operand_count), x->type);
    return b->in_lanes ? x : ir_move_axis(g, x, last, 0);
}

/* For an op that checks its own operands: each row that sits out gets those of one that does not.
 */
static ir_value *like_active_rows(batcher *b, ir_value *x) {
    ir_graph *g = b->r.g;
    ir_value *active = b->frame->active;
    return select_rows(b, active, x,
                       ir_take(g, x, b->in_lanes ? x->type.rank - 1 : 0, ir_argmax(g, active, 0)));
}

ir_value *emit_with_rows(batcher *b, const ir_node *node, ir_value **in) {
    ir_attrs attrs = node->attrs;
    ir_type type = copy_type(b, node->results);
    if (node->op == &op_transpose) attrs.order[type.rank - 1] = (uint8_t)(type.rank - 1);
    if (is_indexing(node)) attrs.axis = inner_axis(b, attrs.axis);
    return ir_emit(b->r.g, node->op, &attrs, &type, in, node->operand_count);
}

static ir_value *batch_value(batcher *b, const ir_node *node) {
    ir_graph *g = b->r.g;
    const op_def *op = node->op;
    if (is_list_op(node)) return batch_list_op(b, node);
    if (is_indexing(node)) return batch_indexing(b, node);
    if (op->kind == KIND_PRODUCT) return batch_product(b, node);
    for (int i = 0; op->kind == KIND_JOIN && i < node->operand_count; i++)
        if (varies(b->survey, node->operands[i]->type.dims[node->attrs.axis].of))
            return join_padded(b, node);
    if (takes_more_columns(b, node)) return batch_as_columns(b, node);
    check_rows(b, node);
    ir_value **in = ARENA_NEW(b->r.scratch, ir_value *, node->operand_count);
    for (int i = 0; in && i < node->operand_count; i++) in[i] = operand_for(b, node, i);
    if (ir_failed(g)) return &g->poison;
    if (op == &op_partition) return in[0];
    if (op->kind == KIND_OPAQUE && op != &op_as_size && op_can_fail(node) && b->frame->active)
        for (int i = 0; i < node->operand_count; i++) in[i] = like_active_rows(b, in[i]);
    if (op == &op_as_size) return ir_minimum(g, in[0], ir_int(g, node->attrs.n));
    if (op == &op_refine && (is_padded(b->survey, &node->operands[0]->type) ||
                             is_padded(b->survey, &node->results->type)))
        return fit_to(g, in[0], copy_type(b, node->results));
    if (op->combines && in[0]->type.dtype == GY_BOOL)
        return fold_bools(g, in[0], op->combines == &op_minimum,
                          ((1U << node->attrs.span) - 1) << inner_axis(b, node->attrs.axis));
    bool keeps_last_axis = op->kind != KIND_OPAQUE || op == &op_cumsum;
    return b->in_lanes && keeps_last_axis ? emit_with_rows(b, node, in)
                                          : batch_in_front(b, node, in);
}

void batch_op(batcher *b, const ir_node *node) {
    bool has_rows = node->result_count && varies(b->survey, node->results);
    for (int i = 0; !node->result_count && i < node->operand_count; i++)
        has_rows = has_rows || varies(b->survey, node->operands[i]) ||
                   is_padded(b->survey, &node->operands[i]->type);
    if (!has_rows)
        rewrite_node(&b->r, node);
    else if (node->op == &op_check)
        check_rows(b, node);
    else if (node->result_count) /* an inner map's `demand` is met by `check_rows` */
        set_each(b, node->results, batch_value(b, node));
}
