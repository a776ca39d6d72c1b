/* Visits and counts the values that nodes read. A run-time size in a result's type counts as a
   use. */
#include "ir/uses.h"

static void each(const ir_value *x, use_fn fn, void *user) {
    if (x) fn(user, x);
}

void ir_each_operand(const ir_node *node, use_fn fn, void *user) {
    for (int i = 0; i < node->operand_count; i++) fn(user, node->operands[i]);
    for (int i = 0; node->result_count == 1 && i < node->results->type.rank; i++)
        each(node->results->type.dims[i].of, fn, user);
    const ir_control *c = node->control;
    if (!c) return;
    const ir_value *own[] = {c->selector,   c->limit,   c->enter,       c->again,
                             c->first_step, c->lengths, c->parts.count, c->parts.work};
    for (size_t i = 0; i < sizeof own / sizeof own[0]; i++) each(own[i], fn, user);
}

void ir_each_use(const ir_node *node, use_fn fn, void *user) {
    ir_each_operand(node, fn, user);
    const ir_control *c = node->control;
    if (!c) return;
    FOR_EACH (ir_port *, port, c->ports) {
        each((*port)->init, fn, user);
        each((*port)->start, fn, user);
    }
    for (int i = 0; i < c->region_count; i++) {
        FOR_EACH_NODE (inner, &c->regions[i]) ir_each_use(inner, fn, user);
        FOR_EACH (ir_port *, port, c->ports) each((*port)->yields[i], fn, user);
    }
}

static void count(void *counts, const ir_value *x) { ((int *)counts)[x->id]++; }

int *ir_count_uses(const ir_graph *g, arena *a) {
    int *counts = ARENA_NEW(a, int, g->value_count);
    if (counts)
        FOR_EACH_NODE (node, &g->top) ir_each_use(node, count, counts);
    return counts;
}
