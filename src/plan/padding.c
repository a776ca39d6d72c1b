/* Finds who needs the padding of a ragged batch. A loop that skips its finished rows leaves them
   unwritten in its stacks if it can, and the products that were lifted or sunk out of it skip the
   same rows. Such a product sees a stack of [trips, rows, n] as a matrix of trips * rows by n. */
#include "plan/planner.h"

/* The stack of a loop that skips rows, if x is that as a matrix; else NULL. The reader must
   stand beside the loop, for inside another one it may itself have only a share of its rows. */
static const ir_value *stack_behind(const planner *p, const ir_node *reader, const ir_value *x) {
    const ir_value *stack = ir_is(x, &op_reshape) ? ir_operand(x, 0) : NULL;
    if (!stack || stack->region != reader->region || !stack->port ||
        stack->port->kind != PORT_STACK || stack->type.rank != 3)
        return NULL;
    bool keeps_columns = dim_same(stack->type.dims[2], x->type.dims[1]);
    return keeps_columns && skips_rows(p, stack->node->control) ? stack : NULL;
}

static const ir_value *lengths_of(const ir_value *stack) {
    return stack ? stack->node->control->lengths : NULL;
}

/* One use of x reads none of its padding; and if no use does, neither does the view that x is. */
static void spare(planner *p, const ir_value *x) {
    if (++fact_of(p, x)->sparing_uses == p->uses[x->id] && op_is_view(x->node->op))
        spare(p, ir_operand(x, 0));
}

/* Whether rows can be gathered a block at a time, and are long enough to repay it. */
static bool can_gather(ir_dim other, ir_dim n, gy_dtype dtype) {
    return dtype_is_float(dtype) && !other.of && !n.of &&
           gathering_pays(other.n, n.n, (int)gy_dtype_size(dtype));
}

static void survey_product(planner *p, const ir_node *node) {
    const ir_value *a = node->operands[0], *b = node->operands[1], *y = node->results;
    fact *f = fact_of(p, y);
    if (y->type.rank != 2) return;
    if (stack_behind(p, node, a) && can_gather(a->type.dims[1], y->type.dims[1], y->type.dtype)) {
        f->padding = PADDING_IN_A;
        f->lengths = lengths_of(stack_behind(p, node, a));
        spare(p, a);
    } else if (stack_behind(p, node, b) &&
               can_gather(y->type.dims[0], y->type.dims[1], y->type.dtype)) {
        f->padding = PADDING_IN_B;
        f->lengths = lengths_of(stack_behind(p, node, b));
        spare(p, b);
        if (ir_is(a, &op_transpose) && a->node->attrs.order[0] == 1 &&
            lengths_of(stack_behind(p, node, ir_operand(a, 0))) == f->lengths)
            spare(p, a);
    }
}

/* A product that only this scan reads, and that by the batch's rows. It must come after the
 * lengths. */
static void survey_lifted(planner *p, const ir_control *loop, const ir_port *scan) {
    const ir_value *xs = scan->init, *y = ir_is(xs, &op_reshape) ? ir_operand(xs, 0) : NULL;
    if (!y || !ir_is(y, &op_matmul) || p->uses[xs->id] != 1 || p->uses[y->id] != 1 ||
        xs->type.rank != 3 || y->type.rank != 2 || !dim_same(xs->type.dims[2], y->type.dims[1]))
        return;
    fact *f = fact_of(p, y);
    if (f->padding || y->region != loop->node->region || loop->lengths->id > y->id ||
        !can_gather(ir_operand(y, 0)->type.dims[1], y->type.dims[1], y->type.dtype) ||
        !fact_of(p, scan->param)->split)
        return;
    f->padding = PADDING_IN_C;
    f->lengths = loop->lengths;
}

static void survey_scans(planner *p, const ir_control *loop) {
    FOR_EACH (ir_port *, entry, loop->ports) {
        const ir_port *port = *entry;
        if (port->kind != PORT_SCAN) continue;
        const ir_control *source = port->init->node->control;
        if (source && source->lengths && source->family == loop->family)
            spare(p, port->init);
        else
            survey_lifted(p, loop, port);
    }
}

void survey_padding(planner *p, const ir_region *region) {
    FOR_EACH_NODE (node, region) {
        const ir_control *c = node->control;
        for (int i = 0; c && i < c->region_count; i++) survey_padding(p, &c->regions[i]);
        if (c && skips_rows(p, c)) survey_scans(p, c);
        if (node->op == &op_matmul) survey_product(p, node);
    }
}
