/* A case whose branches are a few small, pure ops computes them all and selects. That is cheaper
   than a jump that the processor cannot foresee, and leaves the loop around it one straight line.
   Gradients have been taken by now, so a NaN on the side that is not chosen goes nowhere. */
#include "passes/passes.h"

/* In additions of a vector. */
enum { MOST_WORK = 24, MOST_ELEMENTS = 32, ELEMENTS_PER_VECTOR = 4 };

/* More than MOST_WORK if it is no small tensor. */
static int64_t vectors_in(const ir_type *type) {
    if (type->depth || !type_is_static(type) || type_count(type) > MOST_ELEMENTS)
        return MOST_WORK + 1;
    return size_pieces(type_count(type), ELEMENTS_PER_VECTOR);
}

static int64_t work_of_region(const ir_region *region);

static int64_t work_of_case(const ir_control *c) {
    int64_t work = 0;
    for (int i = 0; i < c->region_count; i++) work += work_of_region(&c->regions[i]);
    FOR_EACH (ir_port *, port, c->ports)
        work += (c->region_count - 1) * vectors_in(&(*port)->result->type);
    return work;
}

static int64_t work_of_region(const ir_region *region) {
    int64_t work = 0;
    FOR_EACH_NODE (node, region) {
        const op_def *op = node->op;
        if (op == &op_case)
            work += work_of_case(node->control);
        else if (op_can_fail(node) ||
                 !(op_is_elementwise(op) || op_is_view(op) || op->kind == KIND_JOIN))
            return MOST_WORK + 1;
        else
            work += op->cost * vectors_in(&node->results->type);
        if (work > MOST_WORK) break;
    }
    return work;
}

static bool replace(rewriter *r, const ir_node *node) {
    const ir_control *c = node->control;
    if (node->op != &op_case || !node->region->owner || work_of_case(c) > MOST_WORK) return false;
    ir_graph *g = r->g;
    for (int i = 0; i < c->region_count; i++) rewrite_region(r, &c->regions[i]);
    ir_value *selector = rewritten(r, c->selector);
    FOR_EACH (ir_port *, port, c->ports) {
        ir_value *chosen = rewritten(r, (*port)->yields[c->region_count - 1]);
        for (int i = c->region_count - 2; i >= 0; i--) {
            bool is_bool = c->selector->type.dtype == GY_BOOL;
            ir_value *runs = is_bool ? selector : ir_equal(g, selector, ir_int(g, i));
            chosen = ir_where(g, runs, rewritten(r, (*port)->yields[i]), chosen);
        }
        rewrite_as(r, (*port)->result, chosen);
    }
    return true;
}

void pass_select(ir_graph *g, const ir_graph *old, arena *scratch) {
    rewrite_region(&(rewriter){g, scratch, .replace = replace}, &old->top);
}
