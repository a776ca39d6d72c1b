/* A loop's gradient within a memory budget.

   The forward loop keeps only its carries, at every so many trips. When it has as many of these
   checkpoints as fit, it drops every other one and doubles the distance, so it need not know how
   long it will run. It also notes the most that any trip would have to save. The backward loop cuts
   the trips into blocks that fit even so, and takes them last first: it advances from the nearest
   checkpoint, runs the block again, and differentiates that run as an ordinary loop. */
#include "grad/footprint.h"
#include "grad/replay.h"

typedef struct plan {
    frame *f;
    ir_control *loop;
    int port_count, node_count; /* from before the checkpoints were added */

    /* Results of the forward loop. Checkpoint i is of trip i * unit, for each multiple i of stride.
     */
    ir_value **checkpoints; /* a list for each carry */
    ir_value *unit, *stride;
    ir_value *trip_bytes; /* the most of any trip */
} plan;

/* ---- Forward */

static ir_value *drop_odd(ir_graph *g, ir_value *index, ir_value *checkpoints, void *stride) {
    ir_value *odd = ir_add(g, ir_add(g, index, index), ir_int(g, 1));
    return ir_list_overwrite(g, checkpoints, ir_mul(g, odd, stride), NULL, 2, 2);
}

static ir_value *merge_two(ir_graph *g, ir_control *c, ir_value *param, ir_value *changed) {
    return loop_yield(g, param, case_merge(g, c, (ir_value *[]){changed, param}));
}

/* The largest x so far, and in `*at_end` the largest of all; at least `least`. */
static ir_value *running_maximum(ir_graph *g, ir_control *loop, ir_value *x, int64_t least,
                                 ir_value **at_end) {
    ir_value *before = loop_carry(g, loop, ir_int(g, least), 0), *now = ir_maximum(g, before, x);
    *at_end = loop_yield(g, before, now);
    return now;
}

/* If all trips are alike, a checkpoint for each block is enough from the start. */
static ir_value *measure_trips(plan *p) {
    ir_graph *g = p->f->g;
    footprint trip = trip_footprint(g, p->loop, p->port_count, p->node_count);
    ir_value *bytes = ir_maximum(g, ir_dim_value(g, trip.bytes), ir_int(g, trip.least));
    ir_value *unit =
        trip.steady ? how_many_fit(g, p->loop->gradient_memory / FOR_VALUES, bytes) : ir_int(g, 1);
    running_maximum(g, p->loop, bytes, trip.least, &p->trip_bytes);
    running_maximum(g, p->loop, unit, 1, &p->unit);
    return unit;
}

static void add_checkpoints(plan *p) {
    ir_graph *g = p->f->g;
    ir_control *loop = p->loop;
    ir_value *unit = measure_trips(p), *trip = loop->index, *one = ir_int(g, 1), *unused;
    footprint state = checkpoint_footprint(g, loop, p->port_count);
    int64_t half = loop->gradient_memory / FOR_CHECKPOINTS / 2;
    int64_t most_kept = 2 * size_max(half / state.least, 1) + 2;
    ir_value *widest = running_maximum(g, loop, ir_dim_value(g, state.bytes), state.least, &unused);
    if (loop->reverse)
        trip = ir_maximum(g, ir_sub(g, ir_sub(g, loop->count, one), trip), ir_int(g, 0));
    ir_value *stride = loop_carry(g, loop, one, 0);
    ir_value *due = ir_equal(g, ir_mod(g, trip, ir_mul(g, unit, stride)), ir_int(g, 0));

    ir_control *c = case_open(g, due, 2);
    case_enter(g, c, 0);
    ir_value *number = ir_floor_div(g, trip, unit), *doubled = ir_add(g, stride, stride);
    ir_value *full = ir_less_equal(g, ir_mul(g, how_many_fit(g, half, widest), doubled), number);
    ir_value *odd = ir_floor_div(g, ir_add(g, number, stride), doubled);
    ir_dim drops = ir_dim_of(ir_where(g, full, odd, ir_int(g, 0)));
    for (int i = 0; i < p->port_count; i++) {
        const ir_port *port = loop->ports.at[i];
        if (port->kind != PORT_CARRY) continue;
        ir_value *kept = loop_carry(g, loop, ir_zeros(g, type_list_of(&port->param->type)), 0);
        ir_value *more = ir_list_overwrite(g, kept, number, port->param, most_kept, 1);
        p->checkpoints[i] = merge_two(g, c, kept, ir_repeat(g, drops, more, drop_odd, stride));
    }
    p->stride = merge_two(g, c, stride, ir_where(g, full, doubled, stride));
    control_close(g, c);
    g->region = p->f->backward;
}

/* ---- Running trips again */

static const char runs_again[] = "a loop with a gradient_memory runs its trips again";

/* The position of the first entry that some trips scan. */
static ir_value *first_position(const plan *p, ir_value *first, ir_value *count) {
    ir_graph *g = p->f->g;
    return p->loop->reverse ? ir_sub(g, ir_sub(g, primal(p->f, p->loop->count), first), count)
                            : first;
}

/* Runs `count` trips from trip `first` on. `state` has a value for each carry; it gets the results
   of the carries and of the stacks. */
static void run_again(const plan *p, replay *rp, ir_value *first, ir_value *count,
                      ir_value **state) {
    const ir_control *loop = p->loop;
    ir_graph *g = p->f->g;
    rewriter *r = &rp->r;
    ir_value *start = first_position(p, first, count);
    for (int i = 0; i < p->port_count; i++)
        if (loop->ports.at[i]->kind == PORT_SCAN)
            state[i] =
                ir_slice(g, rewritten(r, loop->ports.at[i]->init), 0, start, ir_dim_of(count));

    ir_control *copy = loop_open(g, count, NULL, loop->reverse);
    if (!copy) return;
    copy->lean = !rp->region;
    rewrite_as(r, loop->index, ir_add(g, copy->index, start));
    for (int i = 0; i < p->port_count; i++) {
        const ir_port *port = loop->ports.at[i];
        if (!port->param) continue;
        ir_type type = rewritten_type(r, &port->param->type);
        state[i] = port->kind == PORT_SCAN ? loop_scan(g, copy, state[i])
                                           : loop_carry_as(g, copy, state[i], &type);
        rewrite_as(r, port->param, state[i]);
    }
    ir_region body = *loop->regions;
    body.nodes.count = p->node_count;
    rewrite_region(r, &body);
    for (int i = 0; i < p->port_count; i++) {
        const ir_port *port = loop->ports.at[i];
        ir_value *y = rewritten(r, port->yields[0]);
        if (port->kind == PORT_CARRY) state[i] = loop_yield(g, state[i], y);
        if (port->kind == PORT_STACK) state[i] = loop_stack(g, copy, y);
    }
    control_close(g, copy);
}

static ir_value *checkpoint_distance(const plan *p) {
    return ir_mul(p->f->g, primal(p->f, p->unit), primal(p->f, p->stride));
}

/* The carries at the start of that trip. */
static void restore(const plan *p, ir_value *trip, ir_value **state) {
    frame *f = p->f;
    ir_graph *g = f->g;
    ir_value *behind =
        ir_minimum(g, ir_mod(g, trip, checkpoint_distance(p)), primal(f, p->loop->count));
    ir_value *first = ir_sub(g, trip, behind),
             *nearest = ir_floor_div(g, first, primal(f, p->unit));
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
    replay advance;
    replay_begin(&advance, f, runs_again, false);
    run_again(p, &advance, first, behind, state);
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
    restore(p, first, state);

    replay rp;
    replay_begin(&rp, f, runs_again, true);
    for (int i = 0; i < p->port_count; i++)
        if (ends[i]) state[i] = leaves[i] = replay_leaf(&rp, NULL, state[i]);
    run_again(p, &rp, first, count, state);
    for (int i = 0; i < p->port_count && !ir_failed(g); i++) {
        ir_value *seed = ends[i];
        if (stack_cotangents[i])
            seed = ir_slice(g, stack_cotangents[i], 0, first_position(p, first, count),
                            ir_dim_of(count));
        if (seed) replay_seed(&rp, state[i], seed);
    }
    if (!replay_reverse(&rp, &inner, body)) return;
    for (int i = 0; i < p->port_count; i++)
        if (ends[i]) ends[i] = loop_yield(g, ends[i], dense_cotangent(&inner, leaves[i]));
}

/* A block that starts at a checkpoint needs no trips to get there. */
static ir_value *block_trips(const plan *p) {
    ir_graph *g = p->f->g;
    ir_value *most =
        how_many_fit(g, p->loop->gradient_memory / FOR_VALUES, primal(p->f, p->trip_bytes));
    ir_value *whole = ir_sub(g, most, ir_mod(g, most, checkpoint_distance(p)));
    whole = ir_where(g, ir_less(g, ir_int(g, 0), whole), whole, most);
    return ir_maximum(g, ir_minimum(g, whole, most), ir_int(g, 1)); /* for `gy_run_reserve` */
}

void reverse_loop_within_budget(frame *f, ir_control *loop) {
    ir_graph *g = f->g;
    plan p = {f, loop, loop->ports.count, loop->regions->nodes.count};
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

    ir_value *length = block_trips(&p);
    ir_value *trips = primal(f, loop->count);
    ir_value *blocks = ir_floor_div(g, ir_add(g, trips, ir_sub(g, length, ir_int(g, 1))), length);
    ir_control *back = loop_open(g, ir_minimum(g, blocks, trips), NULL, true);
    ir_value **ends = back ? carry_cotangents(f, loop, p.port_count, back) : NULL;
    if (!ends) return;
    back->lean = true;
    back->gradient_memory = loop->gradient_memory; /* for a second derivative */
    frame body = frame_inside(f, NULL);
    reverse_block(&p, &body, back->index, length, ends, stack_cotangents);
    close_backward_loop(&body, loop, back);
    credit_first_values(f, loop, p.port_count, ends);
}
