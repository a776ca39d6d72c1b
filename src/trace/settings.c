/* Notes the settings that a trace looks at, which are those of variables and dials, and checks
   later whether they still hold. */
#include "trace/settings.h"

#include "trace/call.h"
#include "trace/steps.h"
#include "trace/tracer.h"
#include "variables/dial.h"

static void take_present(assumption *a) {
    a->frozen = a->var->frozen;
    a->bounds = a->var->bounds.digest;
}

void trace_assume(gy_trace *t, const gy_var *var, setting about) {
    if (trace_failed(t) || t->g->eager) return;
    uintptr_t key = (uintptr_t)var + about;
    assumption *a = map_get(&t->assumption_by_key, key);
    if (!a) {
        a = ARENA_NEW(&t->g->arena, assumption, 1);
        if (!a || !map_put(&t->assumption_by_key, &t->g->arena, key, a)) return;
        VEC_PUSH(&t->g->arena, t->assumptions, a);
    }
    *a = (assumption){var, about, .changed_in_trace = var->last_change > t->changes_before};
    take_present(a);
}

/* A step may freeze a variable for one of its updates and then thaw it again. Its program would be
   out of date from the start, so such a setting is taken as the step left it. */
assumption_vec trace_assumptions(gy_trace *t) {
    assumption_vec all = {0};
    FOR_EACH (assumption *, noted, t->assumptions) {
        assumption a = **noted;
        if (a.changed_in_trace) take_present(&a);
        VEC_PUSH(&t->keeper->arena, all, a);
    }
    return all;
}

/* What has happened to the variable since, or NULL. */
static const char *change_since(const assumption *a) {
    if (a->about == SETTING_BOUNDS)
        return a->bounds == a->var->bounds.digest ? NULL : "given other bounds";
    return a->frozen == a->var->frozen ? NULL : a->frozen ? "thawed" : "frozen";
}

bool assumptions_hold(const assumption_vec *assumptions, error *e) {
    FOR_EACH (const assumption, a, *assumptions)
        if (change_since(a))
            return error_set(e, GY_OUT_OF_DATE,
                             "\"%s\" was %s after the step was traced; trace and compile it again",
                             a->var->name, change_since(a));
    return true;
}

bool gy_is_frozen(gy_trace *t, gy_var *var) {
    call c;
    if (!call_on(&c, "is_frozen", t)) return false;
    if (!var || var->context != t->context) {
        ir_fail(c.g, "the variable is NULL, or belongs to another context");
        return false;
    }
    trace_keep_variable(t, var);
    trace_assume(t, var, SETTING_FROZEN);
    return var->frozen;
}

gy_value trace_read_dial(gy_trace *t, dial *d) {
    if (!trace_failed(t) && !map_get(&t->used, (uintptr_t)d->var))
        trace_keep(t, dial_retain(d), dial_release);
    return gy_read(t, d->var);
}
