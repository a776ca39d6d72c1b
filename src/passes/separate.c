/* In a loop, concat([x, h]) W becomes x W1 + h W2 where x needs no carry, so that its product can
   be lifted. */
#include "passes/passes.h"

/* Whether x needs nothing of the loop but its inputs. `ready` says so of results, by id. */
static bool is_ready(const bool *ready, const ir_value *x, const ir_region *body) {
    return x->region != body || ready[x->id] ||
           (x->port ? x->port->kind == PORT_SCAN : x == body->owner->control->index);
}

/* A narrow part costs less where it is than a sum of its own would. */
static bool gains(const bool *ready, const ir_node *product) {
    enum { NARROW = 8 };
    const ir_node *join = product->operands[0]->node;
    const ir_region *body = product->region;
    if (join->op->kind != KIND_JOIN || join->region != body || join->attrs.axis != 1 ||
        product->results->type.rank != 2 || product->operands[1]->region == body ||
        join->results->type.dims[1].of)
        return false;
    for (int i = 0; i < join->operand_count; i++)
        if (is_ready(ready, join->operands[i], body) && join->operands[i]->type.dims[1].n >= NARROW)
            return true;
    return false;
}

/* Neighbours that are alike in that stay together. */
static ir_value *sum_of_products(rewriter *r, const ir_node *product) {
    ir_graph *g = r->g;
    const ir_node *join = product->operands[0]->node;
    ir_value **parts = ARENA_NEW(r->scratch, ir_value *, join->operand_count), *sum = NULL;
    int64_t start = 0;
    for (int first = 0, end; !ir_failed(g) && first < join->operand_count; first = end) {
        bool ready = is_ready(r->user, join->operands[first], join->region);
        for (end = first; end < join->operand_count &&
                          is_ready(r->user, join->operands[end], join->region) == ready;
             end++)
            parts[end] = rewritten(r, join->operands[end]);
        ir_value *rows = ir_concat(g, parts + first, end - first, 1);
        ir_value *weights = ir_slice(g, rewritten(r, product->operands[1]), 0, ir_int(g, start),
                                     rows->type.dims[1]);
        sum = sum ? ir_add(g, sum, ir_matmul(g, rows, weights)) : ir_matmul(g, rows, weights);
        start += rows->type.dims[1].n;
    }
    return sum ? sum : &g->poison;
}

static bool replace(rewriter *r, const ir_node *node) {
    bool *ready = r->user;
    const ir_control *loop = node->region->owner ? node->region->owner->control : NULL;
    if (!loop || !control_is_loop(loop) || loop->enter || loop->first_step || loop->lean ||
        node->result_count != 1)
        return false;
    bool all = node->op->batch != NULL;
    for (int i = 0; i < node->operand_count; i++)
        all = all && is_ready(ready, node->operands[i], node->region);
    ready[node->results->id] = all;
    if (all || node->op->kind != KIND_PRODUCT || !gains(ready, node)) return false;
    rewrite_as(r, node->results, sum_of_products(r, node));
    return true;
}

void pass_separate(ir_graph *g, const ir_graph *old, arena *scratch) {
    bool *ready = ARENA_NEW(scratch, bool, old->value_count);
    rewrite_region(&(rewriter){g, scratch, .replace = replace, .user = ready}, &old->top);
}
