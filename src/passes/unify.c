/* Each input has open sizes of its own, though a batch's tensors mostly have the same. Where the
   program is sure to check that two are equal, that check moves up to the inputs, and one size then
   stands for both. The other passes can thus see that the rows of two inputs are the same rows. */
#include "passes/passes.h"

typedef struct unifier {
    rewriter *r;
    const ir_node *first; /* of the region's nodes that have to do with the sizes of its inputs */
    ir_value **leaders;   /* by the id of a size: the one that stands for it, or NULL */
} unifier;

static bool is_arrival(const ir_node *node) {
    return node->op->flags & OP_ARRIVES && !node->operand_count;
}

static void find_open(void *user, const ir_value *x) {
    *(bool *)user |=
        x && (!type_is_static(&x->type) || (!x->type.rank && x->node && is_arrival(x->node)));
}

static const ir_node *first_reader(const ir_region *region) {
    FOR_EACH_NODE (node, region) {
        bool reads = node->control != NULL;
        if (!reads && !is_arrival(node)) ir_each_operand(node, find_open, &reads);
        if (reads) return node;
    }
    return NULL;
}

static bool has_arrived(const unifier *u, const ir_type *type) {
    for (int i = 0; i < type->rank; i++) {
        const ir_value *size = type->dims[i].of;
        if (size && (size->region != u->first->region || !is_arrival(size->node) ||
                     size->node->id > u->first->id))
            return false;
    }
    return true;
}

/* Halves the path as it goes. */
static ir_value *leader_of(const unifier *u, ir_value *size) {
    for (ir_value *next; (next = u->leaders[size->id]) != NULL; size = next)
        if (u->leaders[next->id]) u->leaders[size->id] = u->leaders[next->id];
    return size;
}

/* The early check is of a tensor of the same shape, and so has the same message. */
static void unify(const unifier *u, const ir_node *check) {
    const ir_type *from = &check->operands[0]->type, *to = &check->results->type;
    if (!has_arrived(u, from) || !has_arrived(u, to)) return;
    bool joins = false;
    for (int i = 0; i < to->rank; i++) {
        if (!from->dims[i].of || !to->dims[i].of) continue;
        ir_value *a = leader_of(u, from->dims[i].of), *b = leader_of(u, to->dims[i].of);
        if (a == b) continue;
        ir_value *kept = dim_preferred(ir_dim_of(a), ir_dim_of(b)).of;
        u->leaders[(kept == a ? b : a)->id] = kept;
        joins = true;
    }
    if (!joins) return;
    ir_graph *g = u->r->g;
    g->origin = check->origin;
    ir_value *like = ir_broadcast(g, ir_number(g, GY_BOOL, 0), rewritten_type(u->r, from));
    ir_type type = rewritten_type(u->r, to);
    type.dtype = GY_BOOL;
    IR_EMIT(g, &op_refine, ATTRS(.flag = true), &type, like);
}

static bool needs_only_sizes(const ir_value *x, int depth) {
    enum { MOST_DEPTH = 6 };
    if (x->data || x->type.rank) return x->data != NULL;
    bool does = depth < MOST_DEPTH && (op_is_elementwise(x->node->op) || is_arrival(x->node));
    for (int i = 0; does && i < x->node->operand_count; i++)
        does = needs_only_sizes(ir_operand(x, i), depth + 1);
    return does;
}

/* A user's own check of sizes has a message of its own, so no later check may pass it. False if
   there is one. */
static bool unify_in(const unifier *u, const ir_region *region, bool is_sure) {
    FOR_EACH_NODE (node, region) {
        const ir_control *c = node->control;
        for (int i = 0; c && i < c->region_count; i++)
            if (!unify_in(u, &c->regions[i], is_sure && ir_is_loop(node) && loop_always_runs(c)))
                return false;
        if (node->op == &op_check && node->attrs.n == GY_CHECK_FAILED &&
            needs_only_sizes(node->operands[0], 0))
            return false;
        if (node->op == &op_refine && is_sure) unify(u, node);
    }
    return true;
}

static void rename_sizes(const unifier *u, const ir_node *arrival) {
    rewriter *r = u->r;
    r->g->origin = arrival->origin;
    for (ir_value *x = arrival->results; x < arrival->results + arrival->result_count; x++)
        rewrite_as(r, x,
                   x->type.rank ? ir_refine(r->g, rewritten(r, x), rewritten_type(r, &x->type))
                                : rewritten(r, leader_of(u, x)));
}

static bool replace(rewriter *r, const ir_node *node) {
    unifier *u = r->user;
    const ir_region *region = node->region;
    if (node == region->nodes.at[0]) u->first = first_reader(region);
    if (node != u->first) return false;
    if (!region->owner || region->owner->control->first_step) unify_in(u, region, true);
    for (int i = 0; region->nodes.at[i] != node; i++)
        if (is_arrival(region->nodes.at[i])) rename_sizes(u, region->nodes.at[i]);
    return false;
}

void pass_unify(ir_graph *g, const ir_graph *old, arena *scratch) {
    rewriter r = {g, scratch, .replace = replace};
    r.user = &(unifier){&r, .leaders = ARENA_NEW(scratch, ir_value *, old->value_count)};
    rewrite_region(&r, &old->top);
}
