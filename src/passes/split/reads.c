/* Follows the rows backwards, from a node's results to what it reads. */
#include "passes/split/splitter.h"

int source_axis(const ir_node *node, int operand, int axis) {
    for (int i = 0; i < node->operands[operand]->type.rank; i++) {
        axis_use use = op_axis(node, operand, i);
        if (axis_passes(use) && use.axis == axis) return i;
    }
    return WHOLE;
}

bool can_take_part(const ir_node *node, int axis) {
    const op_def *op = node->op;
    if (op->flags & OP_COUNTS) return axis == 0;
    if (op->kind == KIND_SCATTER && axis == node->attrs.axis) return false;
    if (op_can_fail(node)) {
        /* A message must not tell of a part's shape, nor count trips from the start of one. */
        if (!(op->flags & OP_INDEXES) || axis < node->attrs.n) return false;
    }
    for (int i = 0; i < node->operand_count; i++)
        if (source_axis(node, i, axis) != WHOLE) return true;
    return op_repeats(op);
}

int axis_read(const splitter *s, const ir_node *node, int operand) {
    if (node->result_count != 1) return WHOLE;
    if (is_partial(s, node) && node->op->kind == KIND_PRODUCT)
        return operand < 2 ? 1 - operand : WHOLE;
    if (is_partial(s, node)) return axis_of(s, node->results);
    int axis = axis_of(s, node->results);
    return axis == WHOLE || !can_take_part(node, axis) ? WHOLE : source_axis(node, operand, axis);
}

int axis_passed(const splitter *s, const ir_port *port, bool is_yield) {
    int axis = axis_of(s, port->param ? port->param : port->result);
    if (axis == WHOLE) return WHOLE;
    return axis + (!is_yield && port->kind == PORT_SCAN) - (port->kind == PORT_STACK);
}

void each_read(const splitter *s, const ir_node *node, read_fn fn, void *user) {
    for (int i = 0; i < node->operand_count; i++)
        fn(user, node->operands[i], axis_read(s, node, i));
    const ir_control *c = node->control;
    for (int i = 0; c && i < c->region_count; i++) {
        FOR_EACH_NODE (inner, &c->regions[i]) each_read(s, inner, fn, user);
        FOR_EACH (ir_port *, entry, c->ports) {
            const ir_port *port = *entry;
            if (port->init) fn(user, port->init, axis_passed(s, port, false));
            if (port->result) fn(user, port->yields[i], axis_passed(s, port, true));
        }
    }
}
