/* Adds all the rows into a carry of the map, such as the gradient of a weight that they share. The
   sum is taken as early as it can be, so that a product for each row becomes one product. */
#include "passes/vmap/batcher.h"

/* x with its rows in front, and with zeros in those that do not count. */
static ir_value *counted(batcher *b, ir_value *x, ir_value *counts) {
    return rows_to_front(b, counts ? select_rows(b, counts, x, ir_like(b->r.g, x, 0)) : x);
}

/* [rows, k, n] as [rows * k, n]. */
static ir_value *terms_of(batcher *b, ir_value *old, bool is_left, ir_value *counts) {
    ir_graph *g = b->r.g;
    ir_value *x = fill_padding(b, &old->type, each(b, old), ~0U, ir_like(g, old, 0));
    x = counted(b, x, counts);
    if (is_left) x = ir_swap_last(g, x);
    return ir_reshape(
        g, x, (ir_type){.rank = 2, .dims = {dim_product(g, &x->type, 0, 2), x->type.dims[2]}});
}

static ir_value *sum_of_rows(batcher *b, ir_value *old, ir_value *counts, int depth) {
    enum { MOST_DEPTH = 8 };
    ir_graph *g = b->r.g;
    const ir_node *node = old->node;
    const op_def *op = node->op;
    bool is_open = varies(b->survey, old) && depth < MOST_DEPTH && !op_can_fail(node);
    if (is_open && op->kind == KIND_PRODUCT && old->type.rank == 2)
        return ir_matmul(g, ir_swap_last(g, terms_of(b, node->operands[0], true, counts)),
                         terms_of(b, node->operands[1], false, counts));
    bool commutes = op->flags & OP_PERMUTES || op == &op_add || op == &op_sub || op == &op_neg;
    if (!is_open || !commutes)
        return ir_squeeze(g, ir_reduce(g, &op_sum, counted(b, each(b, old), counts), 1), 0);
    ir_value *in[2];
    for (int i = 0; i < node->operand_count; i++)
        in[i] = sum_of_rows(b, node->operands[i], counts, depth + 1);
    ir_type type = rewritten_type(&b->r, &old->type);
    return ir_emit(g, op, &node->attrs, &type, in, node->operand_count);
}

void add_to_total(batcher *b, const ir_node *node, ir_value *counts) {
    ir_graph *g = b->r.g;
    ir_value *in[3];
    g->origin = node->origin;
    if (node->op->kind == KIND_SCATTER) {
        check_rows(b, node);
        ir_value *positions = rows_to_front(b, written_positions(b, node));
        ir_value *values =
            ir_move_axis(g, counted(b, written_values(b, node), counts), 0, node->attrs.axis);
        ir_value *total = rewritten(&b->r, node->operands[0]);
        rewrite_as(&b->r, node->results,
                   ir_scatter_add(g, total, node->attrs.axis, 0, positions, values));
        return;
    }
    for (int i = 0; i < 2; i++) {
        ir_value *x = node->operands[i];
        in[i] = b->survey->totals[x->id] ? rewritten(&b->r, x) : sum_of_rows(b, x, counts, 0);
    }
    rewrite_as(&b->r, node->results, ir_binary(g, node->op, in[0], in[1]));
}
