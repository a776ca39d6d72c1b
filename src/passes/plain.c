/* Undoes what suits only the library's own kernels, for code that is to run on any processor. */
#include "passes/passes.h"

static ir_value *unfused(rewriter *r, const ir_node *node) {
    ir_graph *g = r->g;
    ir_value *a = rewritten(r, node->operands[0]), *b = rewritten(r, node->operands[1]);
    ir_value *product = ir_mul(g, a, b), *c = rewritten(r, node->operands[2]);
    return node->op == &op_fma   ? ir_add(g, product, c)
           : node->op == &op_fms ? ir_sub(g, product, c)
                                 : ir_sub(g, c, product);
}

static bool replace(rewriter *r, const ir_node *node) {
    if (node->op == &op_pack)
        rewrite_as(r, node->results, rewritten(r, node->operands[0]));
    else if (op_is_fused(node->op))
        rewrite_as(r, node->results, unfused(r, node));
    return node->op == &op_pack || op_is_fused(node->op);
}

void pass_plain(ir_graph *g, const ir_graph *old, arena *scratch) {
    rewrite_region(&(rewriter){g, scratch, .replace = replace}, &old->top);
}
