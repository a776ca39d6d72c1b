/* A loop's gradient within a memory budget.

   The trips are cut into blocks whose saved values fit. The forward loop keeps only its carries, at
   the start of every `stride`-th block; when it has as many of these checkpoints as fit, it drops
   every other one and doubles the stride, so it need not know how long it will run. The backward
   loop takes the blocks last first: it advances from the nearest checkpoint, runs the block again,
   and differentiates that run as an ordinary loop. */
#include "grad/reverse.h"
#include "ir/rewrite.h"

/* What a list spends on an element besides its data. */
enum { CHECKPOINT_OVERHEAD = 512 };

typedef struct plan {
    frame *f;
    ir_control *loop;
    int port_count, node_count; /* from before the checkpoints were added */
    ir_value **checkpoints;     /* for each carry, a list by block */
    ir_value *stride;
} plan;

/* ---- Estimates, in sizes as `seen_from` sees them, or as the loop does if that is NULL */

/* A size that differs between trips counts as its first value if that is known, and else as 1. */
static ir_dim known_size(const plan *p, frame *seen_from, ir_dim dim) {
    if (dim.of && dim.of->port && dim.of == dim.of->port->param && dim.of->port->kind == PORT_CARRY)
        dim = ir_dim_of(dim.of->port->init);
    if (!dim.of) return dim;
    if (ir_is_local(dim.of, p->loop->regions)) return dim_fixed(1);
    return seen_from ? ir_dim_of(primal(seen_from, dim.of)) : dim;
}

static ir_dim bytes_of(const plan *p, frame *seen_from, const ir_type *type) {
    ir_dim bytes = dim_fixed(type->depth ? CHECKPOINT_OVERHEAD : gy_dtype_size(type->dtype));
    for (int i = 0; i < type->rank; i++)
        bytes = dim_mul(p->f->g, bytes, known_size(p, seen_from, type->dims[i]));
    return bytes;
}

/* As if every value were saved. */
static ir_dim region_bytes(const plan *p, frame *seen_from, const ir_region *region,
                           int node_count) {
    ir_graph *g = p->f->g;
    ir_dim total = dim_fixed(0);
    for (int i = 0; i < node_count; i++) {
        const ir_node *node = region->nodes.at[i];
        const ir_control *c = node->control;
        if (node->result_count && !op_is_free(node->op))
            total = dim_add(g, total, bytes_of(p, seen_from, &node->results->type));
        for (int b = 0; c && b < c->region_count; b++) {
            ir_dim inner = region_bytes(p, seen_from, &c->regions[b], c->regions[b].nodes.count);
            if (c->limit) inner = dim_mul(g, inner, known_size(p, seen_from, ir_dim_of(c->limit)));
            total = dim_add(g, total, inner);
        }
    }
    return total;
}

static ir_dim state_bytes(const plan *p, frame *seen_from, int64_t overhead) {
    ir_dim total = dim_fixed(1);
    for (int i = 0; i < p->port_count; i++) {
        const ir_port *port = p->loop->ports.at[i];
        if (port->kind != PORT_CARRY) continue;
        total = dim_add(p->f->g, total, bytes_of(p, seen_from, &port->param->type));
        total = dim_add(p->f->g, total, dim_fixed(overhead));
    }
    return total;
}

static ir_value *how_many_fit(ir_graph *g, int64_t bytes, ir_dim each) {
    return ir_maximum(g, ir_floor_div(g, ir_int(g, bytes), ir_dim_value(g, each)), ir_int(g, 1));
}

/* A third of the budget, because passes may keep as many cotangents as values, and checkpoints
   need the rest. */
static ir_value *block_trips(const plan *p, frame *seen_from) {
    ir_dim trip = dim_add(p->f->g, state_bytes(p, seen_from, 0),
                          region_bytes(p, seen_from, p->loop->regions, p->node_count));
    return how_many_fit(p->f->g, p->loop->gradient_memory / 3, trip);
}

/* ---- Forward */

static ir_value *drop_odd(ir_graph *g, ir_value *index, ir_value *checkpoints, void *stride) {
    ir_value *odd = ir_add(g, ir_add(g, index, index), ir_int(g, 1));
    return ir_list_clear(g, checkpoints, ir_mul(g, odd, stride));
}

static ir_value *merge_two(ir_graph *g, ir_control *c, ir_value *param, ir_value *changed) {
    return loop_yield(g, param, case_merge(g, c, (ir_value *[]){changed, param}));
}

static void add_checkpoints(plan *p) {
    ir_graph *g = p->f->g;
    ir_control *loop = p->loop;
    g->region = loop->regions;
    ir_value *length = block_trips(p, NULL), *trip = loop->index;
    ir_value *pairs =
        how_many_fit(g, loop->gradient_memory / 16, state_bytes(p, NULL, CHECKPOINT_OVERHEAD));
    if (loop->limit) pairs = ir_minimum(g, pairs, loop->limit); /* for `gy_run_reserve` */
    if (loop->reverse) trip = ir_sub(g, ir_sub(g, loop->count, ir_int(g, 1)), trip);
    ir_value *stride = loop_carry(g, loop, ir_int(g, 1), 0);
    ir_value *due = ir_equal(g, ir_mod(g, trip, ir_mul(g, length, stride)), ir_int(g, 0));

    ir_control *c = case_open(g, due, 2);
    case_enter(g, c, 0);
    ir_value *block = ir_floor_div(g, trip, length), *doubled = ir_add(g, stride, stride);
    ir_value *full = ir_less_equal(g, ir_mul(g, pairs, doubled), block);
    ir_dim drops = ir_dim_of(ir_where(g, full, pairs, ir_int(g, 0)));
    for (int i = 0; i < p->port_count; i++) {
        const ir_port *port = loop->ports.at[i];
        if (port->kind != PORT_CARRY) continue;
        ir_value *kept = loop_carry(g, loop, ir_zeros(g, type_list_of(&port->param->type)), 0);
        ir_value *fewer = ir_repeat(g, drops, kept, drop_odd, stride);
        p->checkpoints[i] = merge_two(g, c, kept, ir_list_set(g, fewer, block, port->param, false));
    }
    p->stride = merge_two(g, c, stride, ir_where(g, full, doubled, stride));
    control_close(g, c);
    g->region = p->f->backward;
}

/* ---- Running trips again */

typedef struct replay {
    const plan *plan;
    ir_region *region;
    grad_request *request; /* NULL if these trips are not to be differentiated */
    value_vec originals;   /* of request->wrt; NULL for the carries' first values */
} replay;

static ir_value *new_leaf(replay *rp, ir_value *original, ir_value *x) {
    frame *f = rp->plan->f;
    ir_region *region = f->g->region;
    f->g->region = rp->region;
    x = ir_alias(f->g, &op_identity, x);
    f->g->region = region;
    if (VEC_PUSH(f->scratch, rp->originals, original)) VEC_PUSH(f->scratch, rp->request->wrt, x);
    return x;
}

static ir_value *capture(rewriter *r, ir_value *x) {
    replay *rp = r->user;
    frame *f = rp->plan->f;
    ir_value *seen = primal(f, x);
    if (rp->request && is_active(f->activity, x)) seen = new_leaf(rp, x, seen);
    rewrite_as(r, x, seen);
    return seen;
}

/* Effects have happened once already, and a copied entry would pass for one of this callback. */
static bool leave_out(rewriter *r, const ir_node *node) {
    if (node->op == &op_entry) rewrite_as(r, node->results, rewritten(r, node->operands[0]));
    return node->op == &op_entry || node->op->flags & OP_EFFECT;
}

/* The position of the first entry that some trips scan. */
static ir_value *first_position(const plan *p, ir_value *first, ir_value *count) {
    ir_graph *g = p->f->g;
    return p->loop->reverse ? ir_sub(g, ir_sub(g, primal(p->f, p->loop->count), first), count)
                            : first;
}

/* Runs `count` trips from trip `first` on. `state` has a value for each carry; it gets the results
   of the carries and of the stacks. */
static void run_again(replay *rp, ir_value *first, ir_value *count, ir_value **state) {
    const plan *p = rp->plan;
    const ir_control *loop = p->loop;
    ir_graph *g = p->f->g;
    rewriter r = {
        .g = g, .scratch = p->f->scratch, .replace = leave_out, .capture = capture, .user = rp};
    ir_value *start = first_position(p, first, count);
    for (int i = 0; i < p->port_count; i++)
        if (loop->ports.at[i]->kind == PORT_SCAN)
            state[i] =
                ir_slice(g, rewritten(&r, loop->ports.at[i]->init), 0, start, ir_dim_of(count));

    ir_control *copy = loop_open(g, count, NULL, loop->reverse);
    if (!copy) return;
    copy->lean = !rp->request;
    rewrite_as(&r, loop->index, ir_add(g, copy->index, start));
    for (int i = 0; i < p->port_count; i++) {
        const ir_port *port = loop->ports.at[i];
        if (!port->param) continue;
        ir_type type = rewritten_type(&r, &port->param->type);
        state[i] = port->kind == PORT_SCAN ? loop_scan(g, copy, state[i])
                                           : loop_carry_as(g, copy, state[i], &type);
        rewrite_as(&r, port->param, state[i]);
    }
    ir_region body = *loop->regions;
    body.nodes.count = p->node_count;
    rewrite_region(&r, &body);
    for (int i = 0; i < p->port_count; i++) {
        const ir_port *port = loop->ports.at[i];
        ir_value *y = rewritten(&r, port->yields[0]);
        if (port->kind == PORT_CARRY) state[i] = loop_yield(g, state[i], y);
        if (port->kind == PORT_STACK) state[i] = loop_stack(g, copy, y);
    }
    control_close(g, copy);
}

/* The carries at the start of a block. */
static void restore(const plan *p, ir_value *block, ir_value *length, ir_value **state) {
    frame *f = p->f;
    ir_graph *g = f->g;
    ir_value *behind = ir_mod(g, block, primal(f, p->stride)), *nearest = ir_sub(g, block, behind);
    for (int i = 0; i < p->port_count; i++) {
        const ir_port *port = p->loop->ports.at[i];
        if (port->kind != PORT_CARRY) continue;
        ir_type type = primal_type(f, &port->init->type);
        for (int axis = 0; axis < type.rank; axis++)
            for (int j = 0; j < i; j++)
                if (port->param->type.dims[axis].of &&
                    port->param->type.dims[axis].of == p->loop->ports.at[j]->param)
                    type.dims[axis] = ir_dim_of(state[j]);
        state[i] = ir_list_get(g, primal(f, p->checkpoints[i]), nearest, type);
    }
    replay advance = {.plan = p};
    run_again(&advance, ir_mul(g, nearest, length), ir_mul(g, behind, length), state);
}

/* ---- Backward */

/* Takes `ends`, the cotangents of the carries, from the end of a block to its start, and credits
   the block's captures to `body`. */
static void reverse_block(const plan *p, frame *body, ir_value *block, ir_value *length,
                          ir_value **ends, ir_value *const *stack_cotangents) {
    frame *f = p->f, inner;
    ir_graph *g = f->g;
    ir_value **state = ARENA_NEW(f->scratch, ir_value *, 2 * p->port_count);
    if (!state) return;
    ir_value **leaves = state + p->port_count, *first = ir_mul(g, block, length);
    ir_value *count = ir_minimum(g, length, ir_sub(g, primal(f, p->loop->count), first));
    count = ir_dim_value(g, dim_from(g, count, INT64_MAX));
    restore(p, block, length, state);

    grad_request request = {0};
    replay rp = {.plan = p, .region = g->region, .request = &request};
    for (int i = 0; i < p->port_count; i++)
        if (ends[i]) state[i] = leaves[i] = new_leaf(&rp, NULL, state[i]);
    run_again(&rp, first, count, state);
    for (int i = 0; i < p->port_count && !ir_failed(g); i++) {
        ir_value *seed = ends[i];
        if (stack_cotangents[i])
            seed = ir_slice(g, stack_cotangents[i], 0, first_position(p, first, count),
                            ir_dim_of(count));
        if (!seed) continue;
        seed = ir_refine(g, seed, state[i]->type);
        VEC_PUSH(f->scratch, request.outputs, state[i]);
        VEC_PUSH(f->scratch, request.seeds, seed);
    }
    if (!reverse_request(&inner, g, &request, f->scratch)) return;
    for (int i = 0; i < p->port_count; i++)
        if (ends[i]) ends[i] = loop_yield(g, ends[i], dense_cotangent(&inner, leaves[i]));
    for (int i = 0; i < rp.originals.count; i++)
        if (rp.originals.at[i])
            credit_all(body, rp.originals.at[i], cotangent_of(&inner, request.wrt.at[i]));
}

void reverse_loop_within_budget(frame *f, ir_control *loop) {
    ir_graph *g = f->g;
    plan p = {f, loop, loop->ports.count, loop->regions->nodes.count, NULL, NULL};
    p.checkpoints = ARENA_NEW(f->scratch, ir_value *, p.port_count);
    ir_value **stack_cotangents = ARENA_NEW(f->scratch, ir_value *, p.port_count);
    if (ir_failed(g)) return;
    loop->lean = true;
    add_checkpoints(&p);
    for (int i = 0; i < p.port_count; i++) {
        const ir_port *port = loop->ports.at[i];
        if (port->kind == PORT_STACK && cotangent_of(f, port->result))
            stack_cotangents[i] = dense_cotangent(f, port->result);
    }

    ir_value *length = block_trips(&p, f);
    ir_value *padded = ir_add(g, primal(f, loop->count), ir_sub(g, length, ir_int(g, 1)));
    ir_control *back = loop_open(g, ir_floor_div(g, padded, length), NULL, true);
    ir_value **ends = back ? carry_cotangents(f, loop, p.port_count, back) : NULL;
    if (!ends) return;
    back->lean = true;
    frame body = frame_inside(f, NULL);
    reverse_block(&p, &body, back->index, length, ends, stack_cotangents);
    close_backward_loop(&body, loop, back);
    for (int i = 0; i < p.port_count; i++) {
        ir_value *init = loop->ports.at[i]->init;
        if (ends[i]) credit(f, init, ir_refine(g, ends[i], primal_type(f, &init->type)));
    }
}
