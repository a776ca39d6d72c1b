/* Lets the replicas start the marking of a step, read the marks and set their own. The rules by
   which marks pass from operands to results are in marks.c. */
#include "trace/spread.h"

#include "gyre/binding.h"
#include "trace/bindings.h"
#include "trace/call.h"
#include "trace/handle.h"
#include "trace/marker.h"
#include "trace/marks.h"
#include "trace/object.h"
#include "trace/steps.h"
#include "trace/tracer.h"
#include "trace/tree.h"
#include "variables/variable.h"

void spread_begin_step(gy_value tensors, spread_company company) {
    call c;
    marker *m = call_objects(&c, "batch", &tensors, 1) ? start_marking(c.g) : NULL;
    if (!m) return;
    *m = (marker){c.g, true, company, dim_fixed(0), .step = c.t->scope};
    c.t->scope->numbers = 0;
    object_vec leaves = tree_leaves(c.t, c.objects[0]);
    FOR_EACH (object *, leaf, leaves) {
        ir_value *x = (*leaf)->parts[TENSOR];
        if (!x) continue;
        x->mark = x->type.rank ? (ir_mark){SPREAD_ROWS, 0} : (ir_mark){SPREAD_OWN};
        if (x->type.rank && dim_is(m->rows, 0)) m->rows = x->type.dims[0];
        for (int axis = 0; axis < x->type.rank; axis++)
            if (x->type.dims[axis].of)
                x->type.dims[axis].of->mark = (ir_mark){axis ? SPREAD_OWN : SPREAD_COUNT};
    }
}

bool spread_knows_batch(const gy_trace *t) {
    const marker *m = t ? t->g->observer : NULL;
    return m && m->knows_batch;
}

bool spread_can_be_made_whole(const gy_trace *t) {
    return !t->scope->in_loop && t->g->region == &t->g->top;
}

spread spread_of(gy_value tensor) {
    const object *o = handle_peek(tensor);
    return o && o->parts[TENSOR] ? (spread)mark_of(o->parts[TENSOR]).spread : SPREAD_SAME;
}

static gy_value remarked(gy_value tensor, ir_mark mark) {
    call c;
    if (!call_tensors(&c, "replicas", &tensor, 1)) return c.failure;
    start_marking(c.g);
    return call_result(&c, marked(c.g, c.in[0], mark));
}

gy_value spread_mark(gy_value tensor, spread mark) { return remarked(tensor, (ir_mark){mark}); }

gy_value spread_mark_whole(gy_value tensor, bool is_total) {
    return remarked(tensor, (ir_mark){SPREAD_SAME, FROM_WHOLE | (is_total ? FROM_TOTAL : 0)});
}

gy_value spread_mark_combined(gy_value tensor) {
    return remarked(tensor, (ir_mark){SPREAD_SAME, FROM_USER});
}

void spread_note_report(gy_value tensor) {
    const object *o = handle_peek(tensor);
    marker *m = o && o->parts[TENSOR] ? gy_trace_of(tensor)->g->observer : NULL;
    if (!m) return;
    ir_mark mark = mark_of(o->parts[TENSOR]);
    m->has_doubts |= is_partial(mark) || is_from(mark, FROM_SCALING);
}

bool spread_wants_survey(const gy_trace *t) {
    const marker *m = t->g->observer;
    return m && m->has_doubts && lacks_survey(m);
}

bool gy_trace_is_trial(const gy_trace *t) {
    const marker *m = t ? t->g->observer : NULL;
    return m && m->company.survey && m->company.survey->trial;
}

gy_value spread_doubtful_weights(gy_trace *t, gy_var ***variables) {
    int most = t->scope->bindings.count, count = 0;
    gy_value *values = trace_scratch(t, most, sizeof *values);
    *variables = trace_scratch(t, most, sizeof(gy_var *));
    FOR_EACH (binding *, entry, t->scope->bindings) {
        const binding *b = *entry;
        if (trace_failed(t) || !b->assigned || !variable_is_trainable(b->var)) continue;
        if (!t->g->eager && mark_of(b->current).spread == SPREAD_SAME) continue;
        (*variables)[count] = b->var;
        values[count++] = handle_new(t, object_tensor(t, b->current, false));
    }
    return gy_tuple(t, values, count);
}
