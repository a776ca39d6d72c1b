/* Brings forward values to the backward pass, on demand, so that only what a rule reads is saved.

   A gradient rule reads forward values only through `primal`. That recomputes views and loop
   invariants, and makes the forward pass save anything else. */
#include "grad/reverse.h"

/* A longer chain of recomputation is cut by saving a value. */
enum { MAX_RECURSION = 48 };

/* What `recomputable` maps a loop's values to. */
static const char invariant = 0, cheap = 1;

static const char *cost_of(const frame *f, const ir_value *x) {
    return ir_is_local(x, f->forward) ? map_get(&f->recomputable, (uint64_t)x->id) : &invariant;
}

static const char *worse(const char *a, const char *b) {
    return !a || !b ? NULL : a == &cheap ? a : b;
}

/* A value is invariant if all that it needs is. It is cheap if it is a view of, or a comparison or
   integer sum of, such values and the trip's position. */
static void find_recomputable(frame *f, const ir_control *loop) {
    map_put(&f->recomputable, f->scratch, (uint64_t)loop->index->id, (char *)&cheap);
    FOR_EACH_NODE (node, f->forward) {
        if (node->result_count != 1 || node->op->flags & OP_EFFECT || node->op->dispose) continue;
        const ir_type *type = &node->results->type;
        const char *cost = &invariant;
        for (int i = 0; i < node->operand_count; i++)
            cost = worse(cost, cost_of(f, node->operands[i]));
        for (int i = 0; i < type->rank; i++)
            if (type->dims[i].of) cost = worse(cost, cost_of(f, type->dims[i].of));
        bool trivial =
            op_is_free(node->op) || (op_is_elementwise(node->op) && !dtype_is_float(type->dtype));
        if (cost == &invariant || (cost && trivial))
            map_put(&f->recomputable, f->scratch, (uint64_t)node->results->id, (char *)cost);
    }
}

frame frame_inside(frame *outer, ir_region *forward) {
    frame f = {.outer = outer,
               .g = outer->g,
               .scratch = outer->scratch,
               .activity = outer->activity,
               .forward = forward,
               .backward = outer->g->region};
    if (forward && control_is_loop(forward->owner->control))
        find_recomputable(&f, forward->owner->control);
    return f;
}

ir_type primal_type(frame *f, const ir_type *type) {
    ir_type seen = *type;
    for (int i = 0; i < type->rank; i++)
        if (type->dims[i].of) seen.dims[i] = ir_dim_of(primal(f, type->dims[i].of));
    return seen;
}

static ir_value *recompute(frame *f, const ir_value *x) {
    const ir_node *node = x->node;
    if (node->op == &op_entry) return primal(f, node->operands[0]);
    ir_value **operands = ARENA_NEW(f->scratch, ir_value *, node->operand_count);
    if (!operands) return &f->g->poison;
    for (int i = 0; i < node->operand_count; i++) operands[i] = primal(f, node->operands[i]);
    ir_type type = primal_type(f, &x->type);
    return ir_emit(f->g, node->op, &node->attrs, &type, operands, node->operand_count);
}

static bool is_passed_along(const ir_value *x) {
    if (!x->port || x->port->kind != PORT_CARRY || x != x->port->param) return false;
    const ir_value *next = x->port->yields[0];
    while (ir_is(next, &op_entry) || ir_is(next, &op_identity)) next = ir_operand(next, 0);
    return next == x;
}

/* If x is what an inner loop has stacked, and is small even at that loop's limit: its type there.
   Padding it to that costs less than a list's bookkeeping. */
static bool has_small_bound(const ir_value *x, ir_type *padded) {
    enum { MOST_BYTES = 512 };
    const ir_control *inner = x->port && x->port->kind == PORT_STACK ? x->node->control : NULL;
    if (!inner || x->type.depth || !inner->limit || !inner->limit->data) return false;
    *padded = type_with(x->type, 0, dim_fixed(size_max(*(const int64_t *)inner->limit->data, 0)));
    return padded->rank < GY_MAX_RANK && type_is_static(padded) && type_bytes(padded) <= MOST_BYTES;
}

static ir_value *save_padded(frame *f, ir_control *loop, ir_control *back, ir_value *x,
                             ir_type padded) {
    ir_graph *g = f->g;
    g->region = f->forward;
    ir_value *row = ir_update_slice(g, ir_zeros(g, padded), 0, ir_int(g, 0), x, false);
    g->region = f->backward;
    row = loop_scan(g, back, primal(f, loop_stack(g, loop, row)));
    return ir_slice(g, row, 0, ir_int(g, 0), primal_type(f, &x->type).dims[0]);
}

/* Values of one shape go in a stack, and others in a list. */
static ir_value *save_in_loop(frame *f, ir_control *loop, ir_control *back, ir_value *x) {
    ir_graph *g = f->g;
    if (x == loop->index) return back->index;
    if (is_passed_along(x)) return primal(f, x->port->init);
    if (x->port && x->port->kind == PORT_SCAN) return loop_scan(g, back, primal(f, x->port->init));
    x = with_padding_noted(f, x);
    if (loop_can_stack(loop, x)) return loop_scan(g, back, primal(f, loop_stack(g, loop, x)));
    ir_type padded;
    if (has_small_bound(x, &padded)) return save_padded(f, loop, back, x, padded);

    ir_type list_type = type_list_of(&x->type);
    g->region = f->forward;
    ir_value *saved = loop_carry(g, loop, ir_zeros(g, list_type), 0);
    saved = loop_yield(g, saved, ir_list_set(g, saved, loop->index, x, false));
    g->region = f->backward;
    return ir_list_get(g, primal(f, saved), back->index, primal_type(f, &x->type));
}

/* The other branches give a stand-in that nothing reads. */
static ir_value *save_in_case(frame *f, ir_control *c, ir_value *x) {
    ir_graph *g = f->g;
    ir_type type = x->type;
    x = with_padding_noted(f, x);
    for (int i = 0; i < type.rank; i++)
        if (type.dims[i].of && ir_is_local(type.dims[i].of, f->forward))
            type.dims[i] = dim_fixed(0);
    ir_value **yields = ARENA_NEW(f->scratch, ir_value *, c->region_count);
    if (!yields) return &g->poison;
    for (int b = 0; b < c->region_count; b++) {
        case_enter(g, c, b);
        yields[b] = g->region == f->forward ? x : ir_zeros(g, type);
    }
    g->region = f->backward;
    return primal(f, case_merge(g, c, yields));
}

/* The frame whose forward region defines x, or NULL if the gradient sees x itself. */
static frame *frame_of(frame *f, const ir_value *x) {
    while (f && !(f->forward && f->forward == x->region)) f = f->outer;
    return f;
}

/* A view is taken again from its operand, which other views may share. But a window that moves
   over a tensor is small beside it, and is saved if the tensor would have to be. */
static bool is_viewed_again(frame *f, const ir_node *node) {
    if (node->op != &op_slice || node->operands[1]->data)
        return op_is_free(node->op) && !node->op->dispose;
    const frame *source = frame_of(f, node->operands[0]);
    return !source || cost_of(source, node->operands[0]);
}

static ir_value *bring(frame *f, ir_value *x) {
    ir_control *c = f->forward->owner->control;
    bool again = !x->node->control && (is_viewed_again(f, x->node) || cost_of(f, x));
    if (again && f->recursion < MAX_RECURSION) return recompute(f, x);
    ir_value *saved = control_is_loop(c) ? save_in_loop(f, c, f->backward->owner->control, x)
                                         : save_in_case(f, c, x);
    return ir_refine(f->g, saved, primal_type(f, &x->type));
}

ir_value *primal(frame *f, ir_value *x) {
    f = frame_of(f, x);
    if (!f) return x;
    ir_graph *g = f->g;
    ir_value *seen = map_get(&f->primals, (uint64_t)x->id);
    if (seen || ir_failed(g)) return seen ? seen : &g->poison;

    ir_region *region = g->region;
    g->region = f->backward;
    f->recursion++;
    seen = bring(f, x);
    f->recursion--;
    g->region = region;
    map_put(&f->primals, f->scratch, (uint64_t)x->id, seen);
    return seen;
}
