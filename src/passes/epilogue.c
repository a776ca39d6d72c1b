/* a b + c becomes one product that starts from c, where nothing else needs a b. That covers a bias,
   the sum of two products, and adding to a gradient in place. */
#include "passes/passes.h"

static bool absorbs(const int *uses, const ir_node *add, const ir_value *x) {
    return x->node->op->kind == KIND_PRODUCT && x->node->operand_count == 2 && uses[x->id] == 1 &&
           x->region == add->region && dtype_is_float(x->type.dtype);
}

/* A product of more than two axes is a reshaped one of two, to which a bias can still be added. */
static ir_value *with_addend(rewriter *r, const ir_node *add, const ir_value *x, ir_value *addend) {
    const int *uses = r->user;
    const ir_value *product = x;
    if (ir_is(x, &op_reshape) && uses[x->id] == 1 && !op_can_fail(x->node)) {
        product = ir_operand(x, 0);
        addend = ir_unbroadcast(addend);
        bool is_bias = addend->type.rank == 1 && product->type.rank == 2 && x->type.rank &&
                       dim_same(addend->type.dims[0], product->type.dims[1]) &&
                       dim_same(addend->type.dims[0], x->type.dims[x->type.rank - 1]);
        if (!is_bias) return NULL;
    }
    if (!absorbs(uses, add, product)) return NULL;
    ir_type type = rewritten_type(r, &product->type);
    ir_value *a = rewritten(r, ir_operand(product, 0)), *b = rewritten(r, ir_operand(product, 1));
    ir_value *sum = IR_EMIT(r->g, &op_matmul, NULL, &type, a, b,
                            ir_broadcast(r->g, rewritten(r, addend), type));
    return ir_reshape(r->g, sum, rewritten_type(r, &x->type));
}

static bool replace(rewriter *r, const ir_node *node) {
    for (int i = 1; i >= 0 && node->op == &op_add; i--) {
        ir_value *sum = with_addend(r, node, node->operands[i], node->operands[1 - i]);
        if (sum) rewrite_as(r, node->results, sum);
        if (sum) return true;
    }
    return false;
}

void pass_epilogue(ir_graph *g, const ir_graph *old, arena *scratch) {
    int *uses = ir_count_uses(old, scratch);
    rewrite_region(&(rewriter){g, scratch, .replace = replace, .user = uses}, &old->top);
}
