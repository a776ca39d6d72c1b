/* Keeps only what an effect needs: nodes, and also carries, scans, stacks and merges. Aliases have
   served their purpose once the gradients are built, and go too. */
#include "passes/passes.h"

typedef struct pruner {
    arena *scratch;
    bool *values, *nodes; /* whether each is needed, by id */
    VEC(const ir_value *) queue;
} pruner;

static void need(void *user, const ir_value *x) {
    pruner *p = user;
    if (!x || x->data || p->values[x->id]) return;
    p->values[x->id] = true;
    VEC_PUSH(p->scratch, p->queue, x);
}

static void need_node(pruner *p, const ir_node *node) {
    for (; node && !p->nodes[node->id]; node = node->region->owner) {
        p->nodes[node->id] = true;
        if (!(node->op->flags & OP_ALIAS)) ir_each_operand(node, need, p);
    }
}

static void need_sources(pruner *p, const ir_value *x) {
    need_node(p, x->node);
    for (int i = 0; i < x->type.rank; i++) need(p, x->type.dims[i].of);
    if (x->node->op->flags & OP_ALIAS) need(p, ir_operand(x, (int)(x - x->node->results)));
    if (!x->port) return;
    need(p, x->port->param);
    need(p, x->port->init);
    need(p, x->port->start);
    for (int i = 0; i < x->node->control->region_count; i++) need(p, x->port->yields[i]);
}

static void need_effects(pruner *p, const ir_region *region) {
    FOR_EACH_NODE (node, region) {
        bool idle = node->op->flags & OP_LOOKS || (node->op->check && !op_can_fail(node));
        bool acts = node->op->flags & OP_EFFECT || (node->op == &op_refine && node->attrs.flag);
        if (acts && !idle) need_node(p, node);
        for (int i = 0; node->control && i < node->control->region_count; i++)
            need_effects(p, &node->control->regions[i]);
    }
}

static bool drop(rewriter *r, const ir_node *node) {
    const pruner *p = r->user;
    if (!(node->op->flags & OP_ALIAS)) return !p->nodes[node->id];
    for (int i = 0; i < node->result_count; i++)
        if (p->values[node->results[i].id])
            rewrite_as(r, &node->results[i], rewritten(r, node->operands[i]));
    return true;
}

static bool keeps(rewriter *r, const ir_port *port) {
    const pruner *p = r->user;
    return p->values[(port->param ? port->param : port->result)->id];
}

void pass_prune(ir_graph *g, const ir_graph *old, arena *scratch) {
    pruner p = {scratch,
                ARENA_NEW(scratch, bool, old->value_count),
                ARENA_NEW(scratch, bool, old->node_count),
                {0}};
    if (ir_failed(g)) return;
    need_effects(&p, &old->top);
    while (p.queue.count) need_sources(&p, p.queue.at[--p.queue.count]);
    rewrite_region(&(rewriter){g, scratch, .replace = drop, .keeps = keeps, .user = &p}, &old->top);
}
