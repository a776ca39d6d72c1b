/* In a loop, an op that can spell itself out in scalars does so, and costs no call in each trip. */
#include "passes/passes.h"

static bool is_in_a_loop(const ir_region *region) {
    for (; region->owner; region = region->outer)
        if (ir_is_loop(region->owner) && !region->owner->control->first_step) return true;
    return false;
}

static bool replace(rewriter *r, const ir_node *node) {
    if (!node->op->expand || !is_in_a_loop(node->region)) return false;
    ir_value *in[3];
    for (int i = 0; i < node->operand_count; i++) in[i] = rewritten(r, node->operands[i]);
    ir_value *y = ir_failed(r->g) ? NULL : node->op->expand(r->g, node, in);
    if (y) rewrite_as(r, node->results, y);
    return y != NULL;
}

void pass_unroll(ir_graph *g, const ir_graph *old, arena *scratch) {
    rewrite_region(&(rewriter){g, scratch, .replace = replace}, &old->top);
}
