/* A backward loop reads what its forward loop stacked, and such stacks soon outgrow the cache.
   Where one holds only a sum or product of things that the backward loop has anyway, that loop
   computes it again; pruning then drops the stack. */
#include "passes/batch.h"

/* Smaller values stay in the cache. */
enum { LEAST_BYTES = 512, MAX_CHAIN = 4 };

typedef struct note {
    ir_value *scan; /* of a stacked value: the parameter that has it in the reading loop */
    int chain;      /* of such a parameter: 0, or the ops that it takes to compute it again */
} note;

typedef struct recomputer {
    note *notes; /* by value id */
    const int *uses;
} recomputer;

/* What the forward loop stacked for a scan; NULL if it is no such scan. */
static ir_value *stacked_for(const ir_port *port) {
    const ir_port *source = port->kind == PORT_SCAN ? port->init->port : NULL;
    return source && source->kind == PORT_STACK ? source->yields[0] : NULL;
}

/* -1 if the reading loop does not have it. */
static int chain_to(const recomputer *c, const ir_control *reader, const ir_value *y, ir_value *x) {
    if (x->region == y->region && ir_is(x, &op_broadcast)) x = ir_operand(x, 0);
    if (x->region != y->region) return 0;
    const ir_value *scan = c->notes[x->id].scan;
    bool same_loop =
        scan && scan->node == reader->node && scan->port->init->node == y->region->owner;
    return same_loop ? c->notes[scan->id].chain : -1;
}

static void choose(const recomputer *c, const ir_control *reader, const ir_value *y) {
    const ir_value *scan = c->notes[y->id].scan;
    bool is_cheap =
        ir_is(y, &op_add) || ir_is(y, &op_sub) || ir_is(y, &op_mul) || op_is_fused(y->node->op);
    if (!is_cheap || !scan || scan->node != reader->node || c->uses[scan->port->init->id] != 1 ||
        rough_bytes(&y->type) < LEAST_BYTES)
        return;
    int chain = 1;
    for (int i = 0; i < y->node->operand_count; i++) {
        int own = chain_to(c, reader, y, ir_operand(y, i));
        if (own < 0) return;
        chain += own;
    }
    if (chain <= MAX_CHAIN) c->notes[scan->id].chain = chain;
}

static ir_value *operand_in(rewriter *r, const ir_value *y, ir_value *x) {
    const recomputer *c = r->user;
    if (x->region == y->region && ir_is(x, &op_broadcast)) x = ir_operand(x, 0);
    return rewritten(r, x->region == y->region ? c->notes[x->id].scan : x);
}

/* The values of the reading loop's scans, in the order in which they were first computed. */
static void begin_body(rewriter *r, const ir_control *reader, const ir_region *forward) {
    const recomputer *c = r->user;
    FOR_EACH (ir_port *, port, reader->ports) {
        const ir_value *y = stacked_for(*port);
        if (y && (*port)->init->node == forward->owner) c->notes[y->id].scan = (*port)->param;
    }
    FOR_EACH_NODE (node, forward) {
        if (node->result_count != 1) continue;
        const ir_value *y = node->results, *scan = c->notes[y->id].scan;
        choose(c, reader, y);
        if (!scan || scan->node != reader->node || !c->notes[scan->id].chain) continue;
        ir_type type = rewritten_type(r, &y->type);
        ir_value *in[3];
        for (int i = 0; i < node->operand_count; i++)
            in[i] = ir_broadcast(r->g, operand_in(r, y, node->operands[i]), type);
        rewrite_as(r, scan, ir_emit(r->g, node->op, NULL, &type, in, node->operand_count));
    }
}

static bool replace(rewriter *r, const ir_node *node) {
    const ir_node *owner = node->region->owner;
    if (!owner || owner->op != &op_loop || node != node->region->nodes.at[0]) return false;
    FOR_EACH (ir_port *, port, owner->control->ports) {
        if (!stacked_for(*port)) continue;
        begin_body(r, owner->control, (*port)->init->node->control->regions);
        break;
    }
    return false;
}

void pass_recompute(ir_graph *g, const ir_graph *old, arena *scratch) {
    recomputer c = {ARENA_NEW(scratch, note, old->value_count), ir_count_uses(old, scratch)};
    rewrite_region(&(rewriter){g, scratch, .replace = replace, .user = &c}, &old->top);
}
