/* Implements the public loops. Each is described as a `loop_spec`, and then recorded or performed.
   The rules that both of those follow are here too. */
#include "trace/loop.h"

#include <inttypes.h>
#include <string.h>

#include "ops/ops.h"
#include "trace/bindings.h"
#include "trace/call.h"
#include "trace/handle.h"
#include "trace/marks.h"
#include "trace/match.h"
#include "trace/object.h"
#include "trace/scope.h"
#include "trace/sizes.h"
#include "trace/steps.h"
#include "trace/tracer.h"
#include "trace/tree.h"

ir_value *loop_ask(const loop_spec *l, object *state, ir_value *trip) {
    ir_value *outer_trip = l->t->scope->trip;
    l->t->scope->trip = trip;
    object *answer = scope_call(l->t, l->condition, state, l->user);
    l->t->scope->trip = outer_trip;
    return as_predicate(l->t, answer, "the condition's result");
}

static match state_match(const loop_spec *l) {
    return (match){l->t, l->state, "the state", "the body's result"};
}

/* A lone value counts as a tuple of one. */
static object *like_state(gy_trace *t, const object *state, object *next) {
    if (!object_is_nest(state) && next->count == 1 && !object_is_nest(next->items->value))
        return next->items->value;
    return state->count == 1 && !object_is_nest(next) ? OBJECT_TUPLE(t, next) : next;
}

trip_result loop_trip(const loop_spec *l, object *state, object *x) {
    gy_trace *t = l->t;
    mark_trip(t, l->xs, x);
    object *argument = l->takes_state && l->takes_x ? OBJECT_TUPLE(t, state, x)
                       : l->takes_x                 ? x
                                                    : state;
    object *next = scope_call(t, l->body, argument, l->user);
    trip_result result = {.y = &t->none};
    if (l->gives_y && !l->takes_state) {
        result.y = next;
        next = &t->none;
    } else if (l->gives_y && next->kind == GY_KIND_TUPLE && next->count == 2) {
        result.y = next->items[1].value;
        next = next->items[0].value;
    } else if (l->gives_y) {
        ir_fail(t->g, "the body must give a tuple (carry, y), not %s", object_name(next).text);
    }
    match m = state_match(l);
    next = like_state(t, l->state, next);
    if (match_structure(&m, l->state, next, false)) result.state = tree_leaves(t, next);
    return result;
}

bool loop_settle(const loop_spec *l, int leaf, object **now, object **next) {
    match m = state_match(l);
    if (!match_leaves(&m, leaf, now, next, false)) return false;
    const ir_value *before = (*now)->parts[0], *after = (*next)->parts[0];
    for (int i = 0; before && i < before->type.rank; i++)
        if (!(l->varying[leaf] >> i & 1) &&
            dims_conflict(before->type.dims[i], after->type.dims[i]))
            return match_fail(&m, leaf, *now, *next,
                              "a fixed size can change only under a shape invariant");
    return true;
}

static bool loop_begin(loop_spec *l, const char *name, gy_value state) {
    call c;
    if (!call_on(&c, name, l->t)) return false;
    if (!l->body) ir_fail(c.g, "the body is NULL");
    l->state = handle_hold(l->t, state);
    l->xs = &l->t->none;
    l->varying = ARENA_NEW(trace_temporary(l->t), unsigned, l->state->leaf_count);
    return !ir_failed(c.g);
}

/* Records or performs the loop. Returns the pair (state, ys), or the one of the two that this kind
   of loop has. */
static gy_value loop_end(loop_spec *l) {
    gy_trace *t = l->t;
    if (!trace_failed(t) && l->gradient_memory < 0)
        ir_fail(t->g, "gradient_memory cannot be negative");
    if (trace_failed(t)) return handle_new(t, NULL);
    object *pair = t->g->eager ? loop_perform(l) : loop_record(l);
    if (!trace_failed(t)) mark_loop(t, l->xs, l->state, pair->items[0].value, pair->items[1].value);
    if (trace_failed(t) || (l->takes_state && l->gives_y)) return handle_apart(t, pair);
    return handle_apart(t, pair->items[l->gives_y].value);
}

/* ---- while */

static void set_maximum(loop_spec *l, gy_value maximum) {
    if (gy_kind_of(maximum) == GY_KIND_NONE) return;
    ir_value *most = as_integer(l->t, handle_hold(l->t, maximum), "maximum_iterations");
    l->limit = ir_maximum(l->t->g, most, ir_int(l->t->g, 0));
}

static void set_invariant(loop_spec *l, object_vec *leaves, const gy_invariant *invariant) {
    gy_trace *t = l->t;
    const char *path = invariant->path ? invariant->path : "";
    for (int i = 0; i < leaves->count; i++) {
        ir_value *x = leaves->at[i]->parts[0];
        if (strcmp(tree_path(t, l->state, i), path) != 0 || !x || x->type.depth) continue;
        ir_type type = as_type(t, x->type.dtype, invariant->shape, &l->varying[i]);
        for (int axis = 0; axis < type.rank; axis++)
            if (l->varying[i] >> axis & 1) type.dims[axis] = x->type.dims[axis];
        if (types_conflict(&type, &x->type))
            ir_fail(t->g, "the invariant %s does not cover %s, at path \"%s\"",
                    shape_name(invariant->shape).text, type_name(&x->type).text, path);
        object covered = *leaves->at[i];
        covered.parts[0] = ir_refine(t->g, x, type);
        leaves->at[i] = object_leaf(t, covered);
        return;
    }
    ir_fail(t->g, "the state has no tensor at the invariant's path \"%s\"", path);
}

gy_value gy_while(gy_trace *t, gy_fn condition, gy_fn body, gy_value state, void *user,
                  const gy_while_options *options) {
    loop_spec l = {t, condition, body, user, .takes_state = true};
    gy_while_options o;
    if (!loop_begin(&l, "while", state) || !call_options(&(call){.g = t->g}, &o, sizeof o, options))
        return handle_new(t, NULL);
    if (!condition) ir_fail(t->g, "the condition is NULL");
    if (o.invariant_count && !o.invariants) ir_fail(t->g, "the invariants are NULL");
    if (o.invariant_count < 0 || o.invariant_count > l.state->leaf_count)
        ir_fail(t->g, "the state cannot have %" PRId64 " invariants", o.invariant_count);
    set_maximum(&l, o.maximum_iterations);
    object_vec leaves = tree_leaves(t, l.state);
    for (int64_t i = 0; o.invariants && i < o.invariant_count && !trace_failed(t); i++)
        set_invariant(&l, &leaves, &o.invariants[i]);
    l.state = tree_fill(t, l.state, leaves.at);
    l.gradient_memory = o.gradient_memory;
    return loop_end(&l);
}

gy_value trace_steps(gy_trace *t, gy_fn condition, gy_fn step, gy_value state, gy_value limit,
                     gy_value first, void *user) {
    loop_spec l = {t, condition, step, user, .takes_state = true};
    if (!loop_begin(&l, "steps", state)) return handle_new(t, NULL);
    if (t->scope->outer) ir_fail(t->g, "the step loop cannot stand in a loop or a branch");
    FOR_EACH (binding *, b, t->scope->bindings)
        if ((*b)->assigned)
            ir_fail(t->g, "\"%s\" is assigned before the step loop", (*b)->var->name);
    set_maximum(&l, limit);
    if (!l.limit && !condition) ir_fail(t->g, "it needs a limit or a condition");
    l.first_step = as_integer(t, handle_hold(t, first), "the first step");
    gy_value result = loop_end(&l);
    bindings_clear(t, t->scope);
    return gy_stop_gradient(result);
}

/* ---- scan, map and fold */

/* Gives every tensor of xs the same first size, cut to `length`, and makes that the limit. */
static void set_inputs(loop_spec *l, object *nest, gy_value length) {
    gy_trace *t = l->t;
    object_vec leaves = tree_leaves(t, nest);
    const ir_value *first = NULL;
    ir_dim count = dim_fixed(0);
    for (int i = 0; i < leaves.count; i++) {
        if (leaves.at[i]->kind == GY_KIND_NONE) continue;
        ir_value *x = as_tensor(t, leaves.at[i]);
        if (!x->type.rank) ir_fail(t->g, "xs has a scalar at path \"%s\"", tree_path(t, nest, i));
        if (first && dims_conflict(count, x->type.dims[0]))
            ir_fail(t->g, "xs has %s at path \"%s\", whose first size differs from that of %s",
                    type_name(&x->type).text, tree_path(t, nest, i), type_name(&first->type).text);
        count = first ? dim_preferred(count, x->type.dims[0]) : x->type.dims[0];
        first = first ? first : x;
        leaves.at[i] = object_tensor(t, x, leaves.at[i]->weak);
    }
    bool has_length = gy_kind_of(length) != GY_KIND_NONE;
    ir_dim trips =
        has_length ? dim_from(t->g, as_integer(t, handle_hold(t, length), "the length"), INT64_MAX)
                   : count;
    FOR_EACH (object *, leaf, leaves) {
        ir_value *x = (*leaf)->parts[TENSOR];
        if (x) x = ir_refine(t->g, x, type_with(x->type, 0, count));
        if (x)
            *leaf = object_tensor(t, ir_slice(t->g, x, 0, ir_int(t->g, 0), trips), (*leaf)->weak);
    }
    if (first && has_length && !dim_same(trips, count)) /* even if the body never reads them */
        ir_check(t->g, ir_less_equal(t->g, ir_dim_value(t->g, trips), ir_dim_value(t->g, count)),
                 GY_OUT_OF_RANGE, located(t, "scan: the length is above the number of entries"));
    l->xs = tree_fill(t, nest, leaves.at);
    if (first || has_length)
        l->limit = ir_dim_value(t->g, trips);
    else if (!l->condition)
        ir_fail(t->g, "it needs xs, a length or a condition");
}

static gy_value scan(loop_spec l, const char *name, gy_value carry, gy_value xs,
                     const gy_scan_options *options) {
    gy_scan_options o;
    if (!loop_begin(&l, name, carry) || !call_options(&(call){.g = l.t->g}, &o, sizeof o, options))
        return handle_new(l.t, NULL);
    if (o.reverse && o.condition) ir_fail(l.t->g, "it cannot both reverse and stop on a condition");
    l.takes_x = true;
    l.condition = o.condition;
    l.reverse = o.reverse;
    l.gradient_memory = o.gradient_memory;
    set_inputs(&l, handle_hold(l.t, xs), o.length);
    return loop_end(&l);
}

gy_value gy_scan(gy_trace *t, gy_fn body, gy_value carry, gy_value xs, void *user,
                 const gy_scan_options *options) {
    return scan((loop_spec){t, NULL, body, user, .takes_state = true, .gives_y = true}, "scan",
                carry, xs, options);
}

gy_value gy_map(gy_trace *t, gy_fn body, gy_value xs, void *user, const gy_scan_options *options) {
    return scan((loop_spec){t, NULL, body, user, .gives_y = true}, "map", GY_NONE, xs, options);
}

gy_value gy_fold(gy_trace *t, gy_fn body, gy_value carry, gy_value xs, void *user,
                 const gy_scan_options *options) {
    return scan((loop_spec){t, NULL, body, user, .takes_state = true}, "fold", carry, xs, options);
}

object *loop_over_rows(gy_trace *t, gy_fn body, object *xs, void *user) {
    loop_spec l = {t,
                   NULL,
                   body,
                   user,
                   .takes_x = true,
                   .gives_y = true,
                   .is_vmap = true,
                   .state = &t->none,
                   .varying = &(unsigned){0}};
    if (!trace_failed(t)) set_inputs(&l, xs, GY_NONE);
    return handle_object(t, loop_end(&l));
}

gy_value gy_trip(gy_trace *t) {
    call c;
    if (!call_on(&c, "trip", t)) return c.failure;
    c.weak = true;
    return call_result(&c, t->scope->trip ? t->scope->trip : ir_fail(c.g, "there is no loop here"));
}
