/* Makes and frees sets of weights, and keeps track of the threads' visits to them. */
#include "variables/weights.h"

#include <string.h>

#include "base/context.h"
#include "variables/captured.h"
#include "variables/naming.h"

void weight_sets_init(gy_context *context) {
    context->sets->loose = (gy_weights){context, WEIGHTS_LOOSE, .references = 1};
    context->sets->starts = (gy_weights){context, WEIGHTS_STARTS, .references = 1};
}

static void destroy(gy_weights *w) {
    gy_context *context = w->context;
    for (gy_weights **link = &context->sets->newest; *link; link = &(*link)->older) {
        if (*link != w) continue;
        *link = w->older;
        break;
    }
    roster_clear(context, w);
    roster_release(context, w->optimizer);
    memory_free(&context->allocator, w);
}

void weights_drop_outlasting(gy_context *context) {
    gy_weights *w = context->sets->newest;
    if (w && w->references == 0) destroy(w);
}

void weight_sets_free(gy_context *context) {
    weights_drop_outlasting(context);
    roster_free(context);
}

static gy_weights *allocate(gy_context *context, weights_kind kind, error *e) {
    gy_weights *w = memory_new(&context->allocator, sizeof *w, e);
    if (w) *w = (gy_weights){context_retain(context), kind, .references = 1};
    return w;
}

gy_status gy_weights_new(gy_context *context, gy_weights **out) {
    error e = {0};
    if (!out) return context_fail(context, GY_INVALID, "weights: there is no place for them");
    gy_weights *w = *out = context_check(context, &e) ? allocate(context, WEIGHTS_MODEL, &e) : NULL;
    if (!w) return context_report(context, &e);
    pthread_mutex_lock(&context->lock);
    weights_drop_outlasting(context);
    w->made = w->used = ++context->sets->clock;
    w->older = context->sets->newest;
    context->sets->newest = w;
    pthread_mutex_unlock(&context->lock);
    return GY_OK;
}

gy_weights *gy_weights_retain(gy_weights *weights) {
    if (!weights) return NULL;
    pthread_mutex_lock(&context_retain(weights->context)->lock);
    weights->references++;
    pthread_mutex_unlock(&weights->context->lock);
    return weights;
}

/* A program with one model may free it and then save or use its layers by name. So the newest
   model's weights stay, unless a living model has the same names. */
static bool outlasts(gy_weights *w) {
    if (w != w->context->sets->newest) return false;
    naming_rank_models(w->context, NULL);
    return !w->is_hidden;
}

void gy_weights_free(gy_weights *weights) {
    if (!weights) return;
    gy_context *context = weights->context;
    pthread_mutex_lock(&context->lock);
    if (--weights->references == 0) {
        context->roster->is_shown = false;
        if (!outlasts(weights)) destroy(weights);
    }
    pthread_mutex_unlock(&context->lock);
    gy_context_free(context);
}

gy_weights *weights_awaited(const gy_context *context) {
    gy_weights *w = context->sets->newest;
    return w && w->references && !w->has_run && w->used == context->sets->clock ? w : NULL;
}

/* ---- Visits */

static bool is_here(const weights_visit *v) { return pthread_equal(v->thread, pthread_self()); }

static weights_visit *innermost(const gy_context *context) {
    weights_visit *v = context->sets->visits;
    while (v && !is_here(v)) v = v->next;
    return v;
}

weights_visit visit_here(const gy_context *context) {
    const weights_visit *v = innermost(context);
    return v ? *v : (weights_visit){0};
}

void visit_begin(weights_visit *v) {
    gy_context *context = v->weights->context;
    v->thread = pthread_self();
    pthread_mutex_lock(&context->lock);
    v->next = context->sets->visits;
    context->sets->visits = v;
    pthread_mutex_unlock(&context->lock);
}

void visit_end(weights_visit *v) {
    gy_context *context = v->weights->context;
    pthread_mutex_lock(&context->lock);
    weights_visit **link = &context->sets->visits;
    while (*link != v) link = &(*link)->next;
    *link = v->next;
    pthread_mutex_unlock(&context->lock);
}

gy_status gy_weights_enter(gy_weights *weights) {
    if (!weights) return GY_INVALID;
    error e = {0};
    weights_visit *v = memory_new(&weights->context->allocator, sizeof *v, &e);
    if (!v) return context_report(weights->context, &e);
    *v = (weights_visit){gy_weights_retain(weights), .is_strict = true};
    visit_begin(v);
    return GY_OK;
}

gy_status gy_weights_leave(gy_weights *weights) {
    if (!weights) return GY_INVALID;
    gy_context *context = weights->context;
    pthread_mutex_lock(&context->lock);
    weights_visit *v = innermost(context);
    pthread_mutex_unlock(&context->lock);
    if (!v || v->weights != weights || v->runs)
        return context_fail(context, GY_INVALID,
                            "weights_leave: these are not the last that this thread entered");
    visit_end(v);
    memory_free(&context->allocator, v);
    gy_weights_free(weights);
    return GY_OK;
}

gy_weights *weights_for_stepper(gy_context *context, error *e) {
    pthread_mutex_lock(&context->lock);
    weights_visit v = visit_here(context);
    pthread_mutex_unlock(&context->lock);
    return v.is_strict ? gy_weights_retain(v.weights) : allocate(context, WEIGHTS_PINS, e);
}

bool weights_note_use(gy_var *var, error *e) {
    gy_context *context = var->context;
    bool noted = true;
    pthread_mutex_lock(&context->lock);
    bool may_join = var->owner && var->role != ROLE_STATE;
    for (const weights_visit *v = context->sets->visits; may_join && noted && v; v = v->next)
        if (is_here(v)) noted = captured_note_use(v, var, e);
    pthread_mutex_unlock(&context->lock);
    return noted;
}

/* ---- A model's calls */

/* A restore that names no model goes to the newest if that has not run, on the guess that it has
   those layers. If an older model with those layers runs first, the guess may have been wrong. */
static bool check_guesses(gy_weights *w, error *e) {
    FOR_EACH_NAME (group, w->context->roster) {
        const roster_entry *own = namesake_in(group, w);
        if (!own || own->is_guest || own->var->role != ROLE_WEIGHT) continue;
        FOR_EACH_NAMESAKE (other, group) {
            if (!other->var->is_guess) continue;
            if (!variable_holds(own->var, variable_value(other->var, e), e))
                return error_set(
                    e, GY_INVALID,
                    "\"%s\" was restored for a newer model, which has not used it, and "
                    "not for this one; " HOW_TO_CHOOSE,
                    own->var->name);
            other->var->is_guess = false;
        }
    }
    return true;
}

bool weights_begin_run(gy_weights *w, weights_visit *v, error *e) {
    gy_context *context = w->context;
    pthread_mutex_lock(&context->lock);
    bool is_sure = check_guesses(w, e);
    if (is_sure) {
        w->used = ++context->sets->clock;
        w->is_overwritten = context->roster->is_shown = false;
    }
    pthread_mutex_unlock(&context->lock);
    *v = (weights_visit){w, .runs = true};
    if (is_sure) visit_begin(v);
    return is_sure;
}

void weights_end_run(weights_visit *v, bool succeeded) {
    gy_weights *w = v->weights;
    visit_end(v);
    pthread_mutex_lock(&w->context->lock);
    w->has_run |= succeeded;
    w->is_complete &= !succeeded;
    pthread_mutex_unlock(&w->context->lock);
}

void weights_train_with(gy_weights *w, gy_var *step) {
    gy_context *context = w->context;
    pthread_mutex_lock(&context->lock);
    gy_var *previous = w->optimizer;
    w->optimizer = step;
    step->references++;
    FOR_EACH_NAME (group, context->roster) {
        roster_entry *own = namesake_in(group, w);
        if (!own || own->var->role != ROLE_STATE) continue;
        if (previous && is_state_of(previous, own->var->name)) own->is_resting = true;
        if (is_state_of(step, own->var->name)) own->is_resting = false;
    }
    roster_release(context, previous);
    pthread_mutex_unlock(&context->lock);
}
