/* Runs a loop of an eager trace, calling its body once a trip. */
#include "ops/ops.h"
#include "trace/bindings.h"
#include "trace/call.h"
#include "trace/effects.h"
#include "trace/literals.h"
#include "trace/loop.h"
#include "trace/match.h"
#include "trace/object.h"
#include "trace/scope.h"
#include "trace/tracer.h"
#include "trace/tree.h"

typedef struct performance {
    loop_spec *l;
    object *state; /* these two are retained */
    object_vec ys;
    int64_t trips;
    uint64_t draws; /* that the rows of a vmap have made */
} performance;

static bool goes_on(const performance *p) {
    const loop_spec *l = p->l;
    gy_trace *t = l->t;
    bool wanted = !l->condition;
    if (l->condition && !t->g->rehearsing) { /* on made-up data, the loop might never end */
        scope s;
        scope_begin(t, &s);
        s.is_step = l->first_step != NULL;
        const ir_value *answer = loop_ask(l, p->state, ir_int(t->g, p->trips));
        wanted = !trace_failed(t) && *(const bool *)answer->data;
        bindings_pass_out(t);
        scope_end(t);
    }
    return wanted && (!l->limit || p->trips < *(const int64_t *)l->limit->data) &&
           trace_may_go_on(t);
}

/* The entries of xs at that index, or zeros of their types if the index is NULL. */
static object *entries_at(const loop_spec *l, ir_value *index) {
    gy_trace *t = l->t;
    object_vec leaves = tree_leaves(t, l->xs);
    FOR_EACH (object *, leaf, leaves) {
        ir_value *xs = (*leaf)->parts[TENSOR];
        if (!xs) continue;
        ir_value *x =
            index ? ir_entry_at(t->g, xs, index) : ir_zeros(t->g, type_remove(xs->type, 0));
        *leaf = object_tensor(t, x, (*leaf)->weak);
    }
    return tree_fill(t, l->xs, leaves.at);
}

/* Runs one trip. A loop that makes no trips still needs the types of its outputs, and so rehearses
   one on zeros. A rehearsal leaves nothing behind but the types of the state and of y. */
static void run_trip(performance *p, bool rehearse) {
    const loop_spec *l = p->l;
    gy_trace *t = l->t;
    ir_graph *g = t->g;
    int64_t position =
        l->reverse && !rehearse ? *(const int64_t *)l->limit->data - 1 - p->trips : p->trips;
    ir_trip place = {g->trip, position, l->first_step != NULL};
    if (place.is_step) place.number += *(const int64_t *)l->first_step->data;
    bool was_rehearsing = g->rehearsing;
    g->rehearsing = was_rehearsing || rehearse;
    g->trip = &place;

    scope s;
    scope_begin(t, &s);
    s.trip = ir_int(g, position);
    s.row = l->is_vmap ? s.trip : NULL;
    s.is_step = place.is_step;
    s.in_loop = !s.is_step;
    trip_result trip = loop_trip(l, p->state, entries_at(l, rehearse ? NULL : s.trip));
    object_vec now = tree_leaves(t, p->state);
    for (int i = 0; i < now.count && !trace_failed(t); i++)
        loop_settle(l, i, &now.at[i], &trip.state.at[i]);
    object *next = tree_fill(t, l->state, rehearse ? now.at : trip.state.at);
    if (s.is_step) next = tree_alias(t, next, &op_stop_gradient);
    object_retain(next);
    object_release(t, p->state);
    p->state = next;
    if (l->gives_y && VEC_PUSH(&s.outer->temporary, p->ys, trip.y)) object_retain(trip.y);
    const ir_value *draws = bindings_take_draws(t);
    if (draws && draws->data && !rehearse) p->draws += *(const uint64_t *)draws->data;
    if (s.is_step)
        step_commit(t);
    else if (!rehearse)
        bindings_pass_out(t);
    scope_end(t);

    g->trip = place.outer;
    g->rehearsing = was_rehearsing;
}

static object *stack_leaf(const performance *p, const match *m, const object_vec *trips, int leaf) {
    gy_trace *t = p->l->t;
    int count = p->ys.count;
    object **column = ARENA_NEW(trace_temporary(t), object *, count);
    ir_value **rows = ARENA_NEW(trace_temporary(t), ir_value *, count);
    if (trace_failed(t)) return &t->poison;
    for (int i = 0; i < count; i++) column[i] = trips[i].at[leaf];
    adapt_all(t, column, count);
    for (int i = 0; i < count && match_leaves(m, leaf, &column[0], &column[i], true); i++) {
        if (column[i]->kind == GY_KIND_NONE) continue;
        ir_value *row = ir_expand(t->g, as_tensor(t, column[i]), 0);
        rows[p->l->reverse ? count - 1 - i : i] = row;
        if (types_conflict(&row->type, &rows[p->l->reverse ? count - 1 : 0]->type))
            match_fail(m, leaf, column[0], column[i], "the shapes differ");
    }
    if (trace_failed(t) || column[0]->kind == GY_KIND_NONE) return &t->none;
    ir_value *stack = p->trips ? ir_concat(t->g, rows, count, 0)
                               : ir_zeros(t->g, type_with(rows[0]->type, 0, dim_fixed(0)));
    return object_tensor(t, stack, column[0]->weak);
}

static object *stack_ys(const performance *p) {
    gy_trace *t = p->l->t;
    if (!p->ys.count) return &t->none;
    object *like = p->ys.at[0];
    match m = {t, like, "the first y", "a later one"};
    object_vec *trips = ARENA_NEW(trace_temporary(t), object_vec, p->ys.count);
    for (int i = 0; i < p->ys.count && match_structure(&m, like, p->ys.at[i], true); i++)
        trips[i] = tree_leaves(t, p->ys.at[i]);
    object_vec leaves = tree_leaves(t, like);
    for (int i = 0; i < leaves.count; i++) leaves.at[i] = stack_leaf(p, &m, trips, i);
    return tree_fill(t, like, leaves.at);
}

object *loop_perform(loop_spec *l) {
    gy_trace *t = l->t;
    performance p = {.l = l, .state = object_retain(l->state)};
    for (; goes_on(&p); p.trips++) run_trip(&p, false);
    if (!p.trips && l->gives_y && !trace_failed(t)) run_trip(&p, true);
    if (p.draws) bindings_add_draws(t, ir_int(t->g, (int64_t)p.draws));
    if (l->first_step && trace_failed(t)) step_abandon(t);
    object *result = OBJECT_TUPLE(t, p.state, stack_ys(&p));
    FOR_EACH (object *, y, p.ys) object_release(t, *y);
    object_release(t, p.state);
    return result;
}
