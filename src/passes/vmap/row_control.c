/* Copies loops and cases for many rows. A loop goes on while any of its rows does, and a row that
   has finished keeps its carries. A branch runs if any row chose it, and a select picks each row's
   results. */
#include "passes/vmap/batcher.h"

void begin_frame(batcher *b, row_frame *f, const ir_region *old, ir_value *active) {
    *f = (row_frame){b->frame, old, b->r.g->region, active};
    b->frame = f;
}

/* ---- Loops */

typedef struct row_loop {
    batcher *b;
    const ir_control *old;
    ir_control *copy;
    bool has_own_trips;
    ir_value *limits;   /* of each row, if they differ */
    ir_value *active;   /* in the trip at hand */
    ir_value **carries; /* by port: the parameter that has each row's latest value */
} row_loop;

/* Whether each row has a trip with that position to make. */
static ir_value *below_limit(const row_loop *l, ir_value *flags, ir_value *position) {
    ir_graph *g = l->b->r.g;
    if (!l->limits) return flags;
    ir_value *is_below = ir_less(g, position, l->limits);
    return flags ? ir_minimum(g, flags, is_below) : is_below;
}

static void open_loop(row_loop *l) {
    batcher *b = l->b;
    ir_graph *g = b->r.g;
    const ir_control *old = l->old;
    l->active = b->frame->active;
    l->limits = varies(b->survey, old->limit) ? each(b, old->limit) : NULL;
    bool has_same_rows = l->limits && old->limit->region == b->frame->old;
    ir_value *limit =
        l->limits && !has_same_rows ? largest(b, l->limits) : rewritten(&b->r, old->limit);
    ir_value *enter = old->enter ? copy_of(b, old->enter, l->has_own_trips) : NULL;
    bool carries_flags = enter && l->has_own_trips;
    if (carries_flags) enter = below_limit(l, while_active(b, enter), ir_int(g, 0));
    if (limit) limit = ir_dim_value(g, ir_dim_of(limit));
    l->copy = loop_open(g, limit, carries_flags ? any_row(g, enter) : enter, old->reverse);
    if (!l->copy) return;
    l->copy->family = old->family;
    l->copy->lifted = old->lifted;
    l->copy->sunk = old->sunk;
    l->copy->mapped = old->mapped;
    l->active = carries_flags ? loop_carry(g, l->copy, enter, 0)
                              : below_limit(l, l->active, l->copy->index);
    rewrite_as(&b->r, old->index, l->copy->index);
    if (old->enter) rewrite_as(&b->r, old->count, l->copy->count);
}

/* With the rows in front, a stack's trips have to pass them. */
static ir_value *swap_trips(batcher *b, const ir_value *old, ir_value *x) {
    return varies(b->survey, old) && !b->in_lanes ? ir_move_axis(b->r.g, x, 0, 1) : x;
}

/* A carry that is only written into needs no select, which would pass over all of it on every trip.
   The writes are masked instead. */
static bool is_only_written(const ir_port *port) {
    const ir_value *x = port->yields[0];
    while (x->region == port->param->region && x->node->op->kind == KIND_SCATTER)
        x = ir_operand(x, 0);
    return x == port->param;
}

static void spare_finished_rows(batcher *b, const ir_port *port) {
    for (const ir_value *x = port->yields[0]; x != port->param; x = ir_operand(x, 0))
        map_put(&b->sparing, b->r.scratch, (uint64_t)x->id, b);
}

static void start_port(row_loop *l, int i) {
    batcher *b = l->b;
    ir_graph *g = b->r.g;
    const ir_port *port = l->old->ports.at[i];
    bool has_rows = varies(b->survey, port->param);
    g->region = l->copy->node->region;
    ir_value *first = copy_of(b, port->init, has_rows), *param;
    if (port->kind == PORT_SCAN) {
        param = loop_scan(g, l->copy, swap_trips(b, port->init, first));
    } else {
        ir_type type = copy_type(b, port->param);
        param = l->carries[i] = loop_carry_as(g, l->copy, first, &type);
        if (has_rows && l->has_own_trips && is_only_written(port)) spare_finished_rows(b, port);
        if (!has_rows && l->has_own_trips)
            l->carries[i] = loop_carry(g, l->copy, each(b, port->init), 0);
    }
    g->region = l->copy->regions;
    set_copy(b, port->param, param);
}

static ir_value *finish_port(row_loop *l, int i) {
    batcher *b = l->b;
    ir_graph *g = b->r.g;
    const ir_port *port = l->old->ports.at[i];
    ir_value *next = port->yields[0];
    if (port->kind == PORT_STACK)
        return loop_stack(g, l->copy, copy_of(b, next, varies(b->survey, next)));
    bool has_rows = varies(b->survey, port->param);
    if (!l->has_own_trips || (has_rows && is_only_written(port)))
        return loop_yield(g, l->carries[i], copy_of(b, next, has_rows));
    if (!has_rows) loop_yield(g, rewritten(&b->r, port->param), rewritten(&b->r, next));
    return loop_yield(g, l->carries[i], select_rows(b, l->active, each(b, next), l->carries[i]));
}

/* Sets whether the loop goes on, and gives each row's number of trips. */
static ir_value *ask_again(row_loop *l) {
    batcher *b = l->b;
    ir_graph *g = b->r.g;
    ir_value *made = ir_add(g, l->copy->index, ir_int(g, 1));
    ir_value *next = below_limit(l, ir_minimum(g, l->active, each(b, l->old->again)), made);
    loop_yield(g, l->active, next);
    l->copy->again = any_row(g, next);
    g->region = l->copy->node->region;
    ir_value *count = loop_carry(g, l->copy, sizes_of(b, dim_fixed(0)), 0);
    g->region = l->copy->regions;
    return loop_yield(g, count, ir_add(g, count, ir_cast(g, l->active, GY_I64)));
}

static void batch_loop(batcher *b, const ir_control *old) {
    ir_graph *g = b->r.g;
    int count = old->ports.count;
    row_loop l = {b, old, .has_own_trips = has_own_trips(b->survey, old),
                  .carries = ARENA_NEW(b->r.scratch, ir_value *, count)};
    open_loop(&l);
    for (int i = 0; i < count && !ir_failed(g); i++)
        if (old->ports.at[i]->param) start_port(&l, i);
    if (ir_failed(g)) return;
    row_frame body;
    begin_frame(b, &body, old->regions, l.active);
    batch_region(b, old->regions);
    g->origin = old->node->origin;
    for (int i = 0; i < count && !ir_failed(g); i++)
        if (old->ports.at[i]->result) l.carries[i] = finish_port(&l, i);
    if (old->enter && l.has_own_trips) set_each(b, old->count, ask_again(&l));
    if (old->enter && !l.has_own_trips) l.copy->again = rewritten(&b->r, old->again);
    b->frame = body.outer;
    control_close(g, l.copy);
    for (int i = 0; i < count && !ir_failed(g); i++) {
        const ir_port *port = old->ports.at[i];
        ir_value *y = l.carries[i];
        if (port->kind == PORT_STACK)
            y = fit_to(g, swap_trips(b, port->result, y), copy_type(b, port->result));
        if (port->result) set_copy(b, port->result, y);
    }
}

/* ---- Cases */

/* Copies a branch to where the graph is building, and gives what it yields. */
static ir_value **batch_branch(batcher *b, const ir_control *c, int branch, ir_value *active) {
    ir_value **yields = ARENA_NEW(b->r.scratch, ir_value *, c->ports.count);
    row_frame f;
    begin_frame(b, &f, &c->regions[branch], active);
    batch_region(b, &c->regions[branch]);
    for (int i = 0; i < c->ports.count && !ir_failed(b->r.g); i++)
        yields[i] =
            copy_of(b, c->ports.at[i]->yields[branch], varies(b->survey, c->ports.at[i]->result));
    b->frame = f.outer;
    return yields;
}

static void batch_shared_case(batcher *b, const ir_control *c, ir_value ***yields) {
    ir_graph *g = b->r.g;
    ir_control *copy = case_open(g, rewritten(&b->r, c->selector), c->region_count);
    for (int k = 0; k < c->region_count; k++) {
        case_enter(g, copy, k);
        yields[k] = batch_branch(b, c, k, b->frame->active);
    }
    control_close(g, copy);
    ir_value **column = ARENA_NEW(b->r.scratch, ir_value *, c->region_count);
    for (int i = 0; i < c->ports.count && !ir_failed(g); i++) {
        const ir_value *result = c->ports.at[i]->result;
        for (int k = 0; k < c->region_count; k++) column[k] = yields[k][i];
        set_copy(b, result, fit_to(g, case_merge(g, copy, column), copy_type(b, result)));
    }
}

static ir_value *rows_that_choose(batcher *b, const ir_control *c, int branch) {
    ir_graph *g = b->r.g;
    ir_value *selector = each(b, c->selector);
    if (selector->type.dtype == GY_BOOL) return branch ? ir_not(g, selector) : selector;
    ir_value *number = ir_int(g, branch);
    if (branch < c->region_count - 1) return ir_equal(g, selector, number);
    return ir_maximum(g, ir_less(g, selector, ir_int(g, 0)), ir_less_equal(g, number, selector));
}

/* If no row chose the branch, stand-ins that nothing reads take the place of its results. */
static ir_value **batch_if_chosen(batcher *b, const ir_control *c, int branch, ir_value *chosen) {
    ir_graph *g = b->r.g;
    ir_value *active = while_active(b, chosen);
    if (!c->regions[branch].nodes.count) return batch_branch(b, c, branch, active);
    ir_control *guard = case_open(g, any_row(g, active), 2);
    case_enter(g, guard, 0);
    ir_value **yields = batch_branch(b, c, branch, active);
    case_enter(g, guard, 1);
    for (int i = 0; i < c->ports.count && !ir_failed(g); i++) {
        ir_type type = yields[i]->type;
        for (int axis = 0; axis < type.rank; axis++)
            if (type.dims[axis].of && ir_is_local(type.dims[axis].of, guard->regions))
                type.dims[axis] = dim_fixed(0);
        ir_value *other = ir_is_local(yields[i], guard->regions) ? ir_zeros(g, type) : yields[i];
        yields[i] = case_merge(g, guard, (ir_value *[]){yields[i], other});
    }
    control_close(g, guard);
    return yields;
}

static void batch_case(batcher *b, const ir_control *c) {
    ir_graph *g = b->r.g;
    ir_value ***yields = ARENA_NEW(b->r.scratch, ir_value **, c->region_count);
    if (!yields) return;
    if (!varies(b->survey, c->selector)) {
        batch_shared_case(b, c, yields);
        return;
    }
    for (int k = 0; k < c->region_count; k++)
        yields[k] = batch_if_chosen(b, c, k, rows_that_choose(b, c, k));
    for (int i = 0; i < c->ports.count && !ir_failed(g); i++) {
        ir_type type = copy_type(b, c->ports.at[i]->result);
        ir_value *y = fit_to(g, yields[c->region_count - 1][i], type);
        for (int k = c->region_count - 2; k >= 0; k--)
            y = select_rows(b, rows_that_choose(b, c, k), fit_to(g, yields[k][i], type), y);
        set_each(b, c->ports.at[i]->result, y);
    }
}

void batch_region(batcher *b, const ir_region *old) {
    FOR_EACH_NODE (node, old) {
        b->r.g->origin = node->origin;
        if (ir_failed(b->r.g) || (node->result_count && b->survey->totals[node->results->id]))
            continue;
        if (ir_is_loop(node))
            batch_loop(b, node->control);
        else if (node->control)
            batch_case(b, node->control);
        else
            batch_op(b, node);
    }
}
