/* a b + c becomes one fused multiply-add, where nothing else needs a b. A product that has other
   readers stays, or they would not agree on its value: x s - max(x s) must still reach 0. */
#include "passes/passes.h"

/* How late its operands come. The latest product is the likeliest to be waited for. */
static int64_t lateness(const int *uses, const ir_value *x) {
    if (!ir_is(x, &op_mul) || uses[x->id] != 1) return -1;
    int64_t latest = 0;
    for (int i = 0; i < 2; i++)
        if (ir_operand(x, i)->region == x->region) latest = size_max(latest, ir_operand(x, i)->id);
    return latest;
}

static bool is_square(const ir_value *x) {
    return ir_is(x, &op_mul) && ir_operand(x, 0) == ir_operand(x, 1);
}

/* A variance, a discriminant or x x - y y is usually bound for a square root. With one side rounded
   and the other not, equal sides would differ, and half of those roots would be NaN. A constant
   side, as in 1 - y y, is not rounded either way. */
static bool must_cancel(const ir_node *node) {
    ir_value *a = node->operands[0], *b = node->operands[1];
    return node->op == &op_sub && (is_square(a) || is_square(b)) && !ir_unbroadcast(a)->data &&
           !ir_unbroadcast(b)->data;
}

static bool replace(rewriter *r, const ir_node *node) {
    if ((node->op != &op_add && node->op != &op_sub) || !dtype_is_float(node->results->type.dtype))
        return false;
    int64_t first = lateness(r->user, node->operands[0]),
            second = lateness(r->user, node->operands[1]);
    if ((first < 0 && second < 0) || must_cancel(node)) return false;
    const ir_value *product = node->operands[second >= first];
    bool is_negative = node->op == &op_sub && second >= first;
    bool subtracts = node->op == &op_sub && second < first;
    ir_value *in[] = {ir_operand(product, 0), ir_operand(product, 1),
                      node->operands[second < first]};
    for (int i = 0; i < 2 && !subtracts; i++) {
        if (!ir_is(in[i], &op_neg)) continue;
        in[i] = ir_operand(in[i], 0);
        is_negative = !is_negative;
    }
    for (int i = 0; i < 3; i++) in[i] = rewritten(r, in[i]);
    ir_type type = rewritten_type(r, &node->results->type);
    const op_def *op = subtracts ? &op_fms : is_negative ? &op_fnma : &op_fma;
    rewrite_as(r, node->results, ir_emit(r->g, op, NULL, &type, in, 3));
    return true;
}

void pass_contract(ir_graph *g, const ir_graph *old, arena *scratch) {
    int *uses = ir_count_uses(old, scratch);
    rewrite_region(&(rewriter){g, scratch, .replace = replace, .user = uses}, &old->top);
}
