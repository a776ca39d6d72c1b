/* Traces a loop into one node. The body may show that the state was described too narrowly: a
   literal turns out to have a type, or a run-time size to change. Then it is traced again. */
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

typedef struct recording {
    loop_spec *l;
    ir_control *loop;
    object_vec first;  /* the state's leaves before the loop */
    object_vec params; /* and in the body */
    bool again;        /* this tracing of the body must be thrown away and done again */
} recording;

static object *carry_leaf(const recording *r, int leaf) {
    object param = *r->first.at[leaf];
    for (int i = 0; i < PARTS && param.parts[i]; i++) {
        unsigned varying = r->l->varying[leaf] & (i == 0                      ? ~0U
                                                  : param.parts[i]->type.rank ? 1U
                                                                              : 0U);
        param.parts[i] = loop_carry(r->l->t->g, r->loop, param.parts[i], varying);
    }
    param.element.written = true;
    return object_leaf(r->l->t, param);
}

/* Whether the body has checked that two sizes are equal. */
static bool checked_equal(const ir_region *body, ir_dim a, ir_dim b) {
    FOR_EACH_NODE (node, body) {
        if (node->op != &op_refine) continue;
        const ir_type *from = &node->operands[0]->type, *to = &node->results->type;
        for (int i = 0; i < from->rank; i++)
            if (dim_same(from->dims[i], a) && dim_same(to->dims[i], b)) return true;
    }
    return false;
}

/* Fits a leaf's next value to its parameter, or finds that the parameter must change. */
static object *fit_leaf(recording *r, int leaf, object *next) {
    gy_trace *t = r->l->t;
    object *param = r->params.at[leaf], *settled = param;
    if (!loop_settle(r->l, leaf, &settled, &next)) return next;
    if (settled != param) {
        t->g->region = r->loop->node->region;
        object *typed = adapt(t, r->first.at[leaf], settled);
        t->g->region = r->loop->regions;
        object_release(t, r->first.at[leaf]);
        r->first.at[leaf] = object_retain(typed);
        r->again = true;
    }
    object fitted = *next;
    for (int part = 0; part < PARTS && fitted.parts[part]; part++) {
        ir_type type = param->parts[part]->type;
        for (int i = 0; i < type.rank; i++) {
            ir_dim before = type.dims[i], after = fitted.parts[part]->type.dims[i];
            bool varies = r->l->varying[leaf] >> i & 1;
            if (!varies && before.of && !dim_same(before, after) &&
                !checked_equal(r->loop->regions, before, after)) {
                r->l->varying[leaf] |= 1U << i;
                r->again = true;
            }
            if (varies) type.dims[i] = after;
        }
        if (!r->again) fitted.parts[part] = ir_refine(t->g, fitted.parts[part], type);
    }
    return object_leaf(t, fitted);
}

static object *final_leaf(const recording *r, int leaf, const object *next) {
    object final = *r->params.at[leaf];
    bool keeps_size =
        final.kind == GY_KIND_ARRAY && final.parts[ARRAY_SIZE] == next->parts[ARRAY_SIZE];
    for (int i = 0; i < PARTS && final.parts[i]; i++)
        final.parts[i] = loop_yield(r->l->t->g, final.parts[i], next->parts[i]);
    if (keeps_size) final.parts[ARRAY_SIZE] = r->first.at[leaf]->parts[ARRAY_SIZE];
    final.element = element_merge(r->first.at[leaf]->element, next->element, r->loop->regions);
    return object_leaf(r->l->t, final);
}

static object *scanned(const recording *r) {
    gy_trace *t = r->l->t;
    object_vec leaves = tree_leaves(t, r->l->xs);
    FOR_EACH (object *, x, leaves)
        if ((*x)->parts[TENSOR])
            *x = object_tensor(t, loop_scan(t->g, r->loop, (*x)->parts[TENSOR]), (*x)->weak);
    return tree_fill(t, r->l->xs, leaves.at);
}

static object *stacked(const recording *r, object *y) {
    gy_trace *t = r->l->t;
    object_vec leaves = tree_leaves(t, y);
    for (int i = 0; i < leaves.count; i++) {
        if (leaves.at[i]->kind == GY_KIND_NONE) continue;
        ir_value *x = as_tensor(t, leaves.at[i]);
        if (!loop_can_stack(r->loop, x))
            ir_fail(t->g, "y has %s at path \"%s\", which cannot be stacked: %s",
                    type_name(&x->type).text, tree_path(t, y, i),
                    x->type.rank == GY_MAX_RANK
                        ? "it has too many axes"
                        : "its size may differ between trips; use ensure_shape, or an array");
        leaves.at[i] = object_tensor(t, loop_stack(t->g, r->loop, x), leaves.at[i]->weak);
    }
    return tree_fill(t, y, leaves.at);
}

static void ask_again(const recording *r, object *next) {
    gy_trace *t = r->l->t;
    r->loop->again = loop_ask(r->l, next, ir_add(t->g, r->loop->index, ir_int(t->g, 1)));
    FOR_EACH (binding *, b, t->scope->bindings)
        if (r->l->first_step && (*b)->assigned)
            ir_fail(t->g, "the condition assigns \"%s\"", (*b)->var->name);
}

/* Traces the body in the current scope, and gives (state, ys). */
static object *record_body(recording *r) {
    loop_spec *l = r->l;
    gy_trace *t = l->t;
    r->params = (object_vec){0};
    for (int i = 0; i < r->first.count; i++) {
        object *param = carry_leaf(r, i);
        VEC_PUSH(trace_temporary(t), r->params, param);
    }
    object *state = tree_fill(t, l->state, r->params.at);
    trip_result trip = loop_trip(l, state, scanned(r));
    for (int i = 0; i < r->params.count && !trace_failed(t); i++)
        trip.state.at[i] = fit_leaf(r, i, trip.state.at[i]);
    if (r->again || trace_failed(t)) return &t->poison;
    if (l->first_step) step_commit(t);
    if (l->condition) ask_again(r, tree_fill(t, l->state, trip.state.at));
    for (int i = 0; i < r->params.count; i++) trip.state.at[i] = final_leaf(r, i, trip.state.at[i]);
    state = tree_fill(t, l->state, trip.state.at);
    return OBJECT_TUPLE(t, state, stacked(r, trip.y));
}

static ir_value *sum_over_trips(ir_graph *g, ir_control *loop, ir_value *count) {
    ir_value *sum = loop_carry(g, loop, ir_int(g, 0), 0);
    return loop_yield(g, sum, ir_add(g, sum, count));
}

static object *record_once(recording *r, ir_value *enter) {
    const loop_spec *l = r->l;
    gy_trace *t = l->t;
    r->again = false;
    r->loop = loop_open(t->g, l->limit, enter, l->reverse);
    if (!r->loop) return &t->poison;
    r->loop->first_step = l->first_step;
    r->loop->gradient_memory = l->gradient_memory;

    scope s;
    scope_begin(t, &s);
    s.trip = r->loop->index;
    s.row = l->is_vmap ? s.trip : NULL;
    s.is_step = l->first_step != NULL;
    s.in_loop = !s.is_step;
    object *result = object_retain(record_body(r));
    ir_value *draws = bindings_take_draws(t);
    if (draws) draws = sum_over_trips(t->g, r->loop, draws);
    binding_vec assigned = bindings_assigned(t);
    scope_end(t);
    t->g->region = r->loop->node->region;
    if (r->again || trace_failed(t)) return object_adopt(t, result);

    if (r->loop->lengths) loop_check_lengths(t, r->loop, &assigned);
    FOR_EACH (binding *, b, assigned) {
        loop_adopt(t->g, r->loop, (*b)->entry);
        binding_assign(t, (*b)->var, loop_yield(t->g, (*b)->entry, (*b)->current));
    }
    if (l->is_vmap && !assigned.count) r->loop->mapping = MAP_OF_ROWS;
    control_close(t->g, r->loop);
    if (draws) bindings_add_draws(t, draws);
    return object_adopt(t, result);
}

static ir_value *ask_first(const loop_spec *l) {
    gy_trace *t = l->t;
    scope s;
    scope_begin(t, &s);
    ir_value *enter = loop_ask(l, l->state, ir_int(t->g, 0));
    bindings_pass_out(t);
    scope_end(t);
    return enter;
}

object *loop_record(loop_spec *l) {
    gy_trace *t = l->t;
    ir_value *enter = l->condition ? ask_first(l) : NULL;
    recording r = {.l = l, .first = tree_leaves(t, l->state)};
    FOR_EACH (object *, leaf, r.first) object_retain(*leaf);
    object *result = record_once(&r, enter);
    while (r.again && !trace_failed(t)) result = record_once(&r, enter);
    FOR_EACH (object *, leaf, r.first) object_release(t, *leaf);
    return result;
}
