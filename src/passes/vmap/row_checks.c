/* Makes a node's check for all the active rows at once. If a row fails it, the node itself is run
   on that row's numbers, so that the message is the one that the loop would have given. */
#include "passes/vmap/batcher.h"

static ir_value *both(ir_graph *g, ir_value *a, ir_value *b) { return ir_minimum(g, a, b); }

static ir_value *between(ir_graph *g, ir_value *x, ir_value *high) {
    return both(g, ir_less_equal(g, ir_int(g, 0), x), ir_less_equal(g, x, high));
}

/* Whether all of a row's bools are true, given that they stand for the elements of `old`. */
static ir_value *all_of_row(batcher *b, const ir_value *old, ir_value *flags) {
    ir_graph *g = b->r.g;
    flags = fill_padding(b, &old->type, flags, ~0U, ir_like(g, flags, 1));
    unsigned axes = ((1U << old->type.rank) - 1) << inner_axis(b, 0);
    return ir_reshape(g, axes ? fold_bools(g, flags, true, axes) : flags,
                      with_rows(b, type_scalar(GY_BOOL)));
}

static ir_value *count_in_rows(batcher *b, const ir_type *type) {
    ir_value *count = sizes_of(b, dim_fixed(1));
    for (int i = 0; i < type->rank; i++)
        count = ir_binary(b->r.g, &op_size_mul, count, sizes_of(b, type->dims[i]));
    return count;
}

static ir_value *positions_pass(batcher *b, const ir_node *node) {
    ir_graph *g = b->r.g;
    ir_value *at = node->operands[1];
    int axis = node->attrs.axis;
    ir_value *size = sizes_of(b, node->operands[0]->type.dims[axis]);
    bool is_range = node->op == &op_slice || node->op == &op_update_slice;
    ir_dim count = is_range ? op_box(node)->type.dims[axis] : dim_fixed(1);
    ir_value *last = across(b, ir_sub(g, size, sizes_of(b, count)), -1, at->type.rank);
    return all_of_row(b, at, between(g, each(b, at), last));
}

/* NULL for any other check, which the op's copy makes by itself. */
static ir_value *rows_that_pass(batcher *b, const ir_node *node) {
    ir_graph *g = b->r.g;
    const op_def *op = node->op;
    ir_value *x = node->operands[0], *passes = NULL;
    if (op->flags & OP_INDEXES) return positions_pass(b, node);
    if (op == &op_check) return each(b, x);
    if (op == &op_as_size) return between(g, each(b, x), ir_int(g, node->attrs.n));
    if (op == &op_reshape)
        return ir_equal(g, count_in_rows(b, &x->type), count_in_rows(b, &node->results->type));
    for (int i = 0; op == &op_refine && i < x->type.rank; i++) {
        ir_value *same =
            ir_equal(g, sizes_of(b, x->type.dims[i]), sizes_of(b, node->results->type.dims[i]));
        passes = passes ? both(g, passes, same) : same;
    }
    return passes;
}

typedef struct culprit {
    batcher *b;
    const ir_node *node;
    ir_value *row;
} culprit;

/* No check reads the elements of a table, or of what is written to it. */
static ir_value *value_in_row(rewriter *r, ir_value *x) {
    const culprit *c = r->user;
    ir_graph *g = r->g;
    bool is_read = !x->type.rank || (c->node->operand_count > 1 && x == c->node->operands[1]);
    ir_type type = rewritten_type(r, &x->type);
    if (!is_read) return ir_zeros(g, type);
    if (!varies(c->b->survey, x)) return fit_to(g, rewritten(&c->b->r, x), type);
    return fit_to(g, ir_entry_at(g, rows_to_front(c->b, each(c->b, x)), c->row), type);
}

/* The node stands in a loop that counts down from the row's number. It fails in the first trip, and
   so its message ends with that number. */
static void fail_as_row(batcher *b, const ir_node *node, ir_value *failing) {
    ir_graph *g = b->r.g;
    culprit c = {b, node, ir_squeeze(g, ir_argmax(g, failing, 0), 0)};
    ir_value *number = ir_entry_at(g, b->numbers, c.row);
    ir_control *naming = loop_open(g, ir_add(g, number, ir_int(g, 1)), NULL, true);
    rewriter r = {g, b->r.scratch, .capture = value_in_row, .user = &c};
    rewrite_node(&r, node);
    if (node->result_count) IR_EMIT(g, &op_demand, NULL, NULL, rewritten(&r, node->results));
    control_close(g, naming);
}

void check_rows(batcher *b, const ir_node *node) {
    ir_graph *g = b->r.g;
    ir_value *passes = op_can_fail(node) ? rows_that_pass(b, node) : NULL;
    if (!passes || ir_is_filled(passes, 1)) return;
    ir_value *failing = while_active(b, ir_not(g, passes));
    ir_control *c = case_open(g, any_row(g, failing), 2);
    case_enter(g, c, 0);
    if (c) fail_as_row(b, node, failing);
    control_close(g, c);
}
