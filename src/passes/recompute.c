/* A backward loop reads what its forward loop stacked, and such stacks soon outgrow the cache.
   Where one holds only a sum or product of things that the backward loop has anyway, that loop
   computes it again; pruning then drops the stack. Nor are a convolution's windows saved, or the
   rows that a loop takes from a small table. */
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
    if (x->region == y->region && op_repeats(x->node->op)) x = ir_operand(x, 0);
    if (x->region != y->region) return 0;
    const ir_value *scan = c->notes[x->id].scan;
    bool same_loop =
        scan && scan->node == reader->node && scan->port->init->node == y->region->owner;
    return same_loop ? c->notes[scan->id].chain : -1;
}

static void choose(const recomputer *c, const ir_control *reader, const ir_value *y) {
    const ir_value *scan = c->notes[y->id].scan;
    bool is_cheap = op_is_elementwise(y->node->op) && y->node->op->cost == CHEAP &&
                    !(y->node->op->flags & (OP_SELECT | OP_PREDICATE));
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
    if (x->region == y->region && op_repeats(x->node->op)) x = ir_operand(x, 0);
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

/* ---- Gathers */

/* A copy of x for this reader alone, if x shows a gather that repeats its table several times, as
   the windows of a convolution do; else NULL. Its positions have been checked. */
static ir_value *gathered_again(rewriter *r, const ir_value *x, int depth) {
    const ir_node *node = x->node;
    ir_type type = rewritten_type(r, &x->type);
    if (node->op->kind == KIND_GATHER && node->attrs.axis > 0 &&
        x->type.rank > node->operands[0]->type.rank) {
        ir_attrs attrs = node->attrs;
        attrs.flag = true;
        return IR_EMIT(r->g, node->op, &attrs, &type, rewritten(r, node->operands[0]),
                       rewritten(r, node->operands[1]));
    }
    bool is_plain_view = op_is_view(node->op) && node->operand_count == 1 && depth < MAX_CHAIN;
    ir_value *shown = is_plain_view && node->operands[0]->region == x->region
                          ? gathered_again(r, node->operands[0], depth + 1)
                          : NULL;
    return shown ? IR_EMIT(r->g, node->op, &node->attrs, &type, shown) : NULL;
}

/* A product reads its rows transposed for the gradient of its weights, long after it first did. */
static bool replace_transpose(rewriter *r, const ir_node *node) {
    const ir_value *x = node->operands[0];
    ir_value *again =
        ((const recomputer *)r->user)->uses[x->id] > 1 ? gathered_again(r, node->results, 0) : NULL;
    if (again) rewrite_as(r, node->results, again);
    return again != NULL;
}

/* The gather that the loop scans, perhaps turned, if its rows are many times those of the table and
   nothing else reads them; else NULL. */
static const ir_node *lookup_for(const recomputer *c, const ir_port *port) {
    enum { LEAST_TIMES = 3 };
    const ir_value *x = port->kind == PORT_SCAN ? port->init : NULL;
    if (!x || c->uses[x->id] != 1 || rough_bytes(&port->param->type) < LEAST_BYTES) return NULL;
    int last = x->type.rank - 1;
    if (ir_is(x, &op_transpose) && x->node->attrs.order[last] == last) x = ir_operand(x, 0);
    if (x->node->op->kind != KIND_GATHER || x->node->attrs.axis || c->uses[x->id] != 1) return NULL;
    const ir_type *table = &ir_operand(x, 0)->type;
    bool repeats = table->rank == 2 && type_is_static(table) &&
                   rough_bytes(&x->type) / LEAST_TIMES >= type_bytes(table);
    return repeats ? x->node : NULL;
}

/* Each trip then looks up its own rows, in a table that stays in the cache. */
static void scan_positions(rewriter *r, const ir_port *port, const ir_node *lookup) {
    ir_graph *g = r->g;
    ir_region *body = g->region;
    ir_origin origin = g->origin;
    ir_value *table = rewritten(r, lookup->operands[0]),
             *positions = rewritten(r, lookup->operands[1]);
    g->origin = lookup->origin;
    g->region = body->outer;
    if (op_can_fail(lookup))
        positions = ir_checked_positions(g, positions, table->type.dims[0], lookup->attrs.n);
    if (port->init->node != lookup)
        positions = ir_transpose(g, positions, port->init->node->attrs.order);
    g->region = body;
    rewrite_as(r, port->param, ir_take(g, table, 0, loop_scan(g, body->owner->control, positions)));
    g->origin = origin;
}

static bool replace(rewriter *r, const ir_node *node) {
    if (node->op == &op_transpose && replace_transpose(r, node)) return true;
    const ir_node *owner = node->region->owner;
    if (!owner || !ir_is_loop(owner) || node != node->region->nodes.at[0]) return false;
    FOR_EACH (ir_port *, port, owner->control->ports) {
        const ir_node *lookup = lookup_for(r->user, *port);
        if (lookup) scan_positions(r, *port, lookup);
    }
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
