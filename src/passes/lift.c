/* Lifts work that needs no carry out of a counted loop, into one large op in front of it: products,
   lookups, and arithmetic on scalars, which then runs in vectors. Larger elementwise work stays, as
   its operands are in the cache while the loop has them. */
#include "passes/batch.h"

typedef struct lifter {
    const ir_control *loop; /* the one whose lifted work is being built */
    ir_dim trips;
    bool *possible, *wanted; /* by value id */
    ir_value **all_trips;
} lifter;

static bool can_lift(const lifter *l, const ir_control *loop, const ir_node *node) {
    for (int i = 0; i < node->operand_count; i++) {
        const ir_value *x = node->operands[i];
        if (x->region == loop->regions && !is_loop_input(loop, x) && !l->possible[x->id])
            return false;
    }
    return can_batch(loop, node);
}

static bool gains(const ir_node *node) {
    return node->op->kind == KIND_PRODUCT || node->op->kind == KIND_GATHER ||
           (op_is_elementwise(node->op) && is_tiny(node->results));
}

static verdict choose(lifter *l, const ir_control *loop) {
    if (loop->enter) return (verdict){0, "it may stop early"};
    const ir_region *body = loop->regions;
    FOR_EACH_NODE (node, body)
        if (can_lift(l, loop, node)) l->possible[node->results->id] = true;
    balance b = {0};
    for (int at = body->nodes.count - 1; at >= 0; at--) {
        const ir_node *node = body->nodes.at[at];
        if (node->result_count != 1 || !l->possible[node->results->id]) continue;
        if (!l->wanted[node->results->id] && !gains(node)) continue;
        if (!l->wanted[node->results->id])
            b.paid = size_add(b.paid, rough_count(&node->results->type));
        l->wanted[node->results->id] = true;
        for (int i = 0; i < node->operand_count; i++)
            if (node->operands[i]->region == body) l->wanted[node->operands[i]->id] = true;
        if (op_is_view(node->op)) continue;
        b.bytes = size_add(b.bytes, rough_bytes(&node->results->type));
        balance_add(&b, node);
    }
    return judge(loop, b);
}

static ir_value *all_trips_of(rewriter *r, ir_value *x) {
    const lifter *l = r->user;
    return l->all_trips[x->id] ? l->all_trips[x->id] : batch_input(r, l->loop, x, l->trips);
}

static void lift(rewriter *r, const ir_control *loop) {
    lifter *l = r->user;
    verdict v = choose(l, loop);
    l->loop = loop;
    if (v.count) l->trips = ir_dim_of(rewritten(r, loop->limit));
    FOR_EACH_NODE (node, loop->regions)
        if (v.count && node->result_count == 1 && l->wanted[node->results->id])
            l->all_trips[node->results->id] = batch_node(r, loop, node, l->trips, all_trips_of);
    r->g->origin = loop->node->origin;
    ir_control *copy = rewrite_loop(r, loop);
    if (copy) copy->lifted = v;
}

/* What was lifted is scanned instead; pruning drops the scans that nothing reads. */
static bool replace(rewriter *r, const ir_node *node) {
    const lifter *l = r->user;
    if (ir_is_loop(node)) lift(r, node->control);
    ir_value *lifted = node->result_count == 1 ? l->all_trips[node->results->id] : NULL;
    if (lifted) rewrite_as(r, node->results, loop_scan(r->g, r->g->region->owner->control, lifted));
    return lifted || ir_is_loop(node);
}

void pass_lift(ir_graph *g, const ir_graph *old, arena *scratch) {
    lifter l = {.possible = ARENA_NEW(scratch, bool, old->value_count),
                .wanted = ARENA_NEW(scratch, bool, old->value_count),
                .all_trips = ARENA_NEW(scratch, ir_value *, old->value_count)};
    rewrite_region(&(rewriter){g, scratch, .replace = replace, .user = &l}, &old->top);
}
