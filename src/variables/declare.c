/* Declares a variable: finds the one that its name means, or else makes it in the right set of
   weights. gyre/weights.h gives the rules. All the static functions run under the context's
   lock. */
#include "base/context.h"
#include "variables/naming.h"

static gy_var *own_in(gy_context *context, const gy_weights *w, const char *name) {
    const roster_entry *entry = namesake_in(roster_search(context->roster, name), w);
    return entry && !entry->is_guest ? entry->var : NULL;
}

/* Hands a new variable over from its maker to the roster. */
static bool place(gy_var *var, gy_weights *w, error *e) {
    if (!var) return false;
    var->owner = w;
    bool placed = roster_put(w->context, (roster_entry){var, w}, e);
    roster_release(w->context, var);
    return placed;
}

static gy_var *copy_into(gy_weights *w, const gy_var *source, const void *data, error *e) {
    gy_var *var = variable_new(w->context, source->name, source->tensor,
                               GY_OPTIONS(gy_var_options, .data = data), e);
    if (var && !variable_copy_settings(var, source, e)) {
        variable_free(var);
        return NULL;
    }
    return place(var, w, e) ? var : NULL;
}

/* A restore that makes variables is also how a model is loaded before it exists. If such a restore
   changed an older model that has not run since, the user may have meant it for this new model
   alone, and so this refuses to guess. */
static bool check_not_overwritten(gy_context *context, const char *name, error *e) {
    namesakes group = roster_search(context->roster, name);
    FOR_EACH_NAMESAKE (entry, group)
        if (entry->in->is_overwritten && entry->in->references && !entry->is_guest)
            return error_set(e, GY_INVALID,
                             "\"%s\" was just loaded into an older model, and not into this one; "
                             "make a model before you load it, or " HOW_TO_CHOOSE,
                             name);
    return true;
}

static gy_var *make(gy_weights *w, const declaration *d, error *e) {
    gy_context *context = w->context;
    if (d->role == ROLE_WEIGHT) {
        if (w->is_complete && !d->options->frozen)
            error_set(e, GY_INVALID, "\"%s\" was not in the checkpoint that the model was given",
                      d->name);
        if (e->status != GY_OK || !check_not_overwritten(context, d->name, e)) return NULL;
        const gy_var *start = own_in(context, &context->sets->starts, d->name);
        if (start && variable_check_type(start, d->type, &(error){0}))
            return copy_into(w, start, variable_value(start, e).data, e);
    }
    gy_var *var = variable_new(context, d->name, d->type, d->options, e);
    return place(var, w, e) ? var : NULL;
}

static bool is_pinned(const gy_var *var) {
    namesakes group = roster_search(var->context->roster, var->name);
    FOR_EACH_NAMESAKE (entry, group)
        if (entry->var == var && entry->in->kind == WEIGHTS_PINS) return true;
    return false;
}

static bool suits(const gy_var *var, const declaration *d) {
    return var && (!var->serves || var->serves == d->serves);
}

/* Moves a loose variable into a model, so that handles and programs that have it see it train. */
static bool take(gy_weights *w, gy_var *var, const declaration *d, error *e) {
    gy_context *context = w->context;
    if (d->role == ROLE_WEIGHT &&
        !copy_into(&context->sets->starts, var, variable_value(var, e).data, e))
        return false;
    if (!roster_put(context, (roster_entry){var, w}, e)) return false;
    var->owner = w;
    roster_remove(context, var, &context->sets->loose);
    return true;
}

static gy_var *declare_in_model(gy_weights *w, const declaration *d, error *e) {
    gy_context *context = w->context;
    gy_var *var = own_in(context, w, d->name);
    if (var) return var;
    var = own_in(context, &context->sets->loose, d->name);
    /* A loose counter that a trainer has pinned stays with that trainer, and the model gets its
       own. */
    bool is_free = suits(var, d) && !(d->role == ROLE_STATE && !d->serves && is_pinned(var));
    if (!is_free) return make(w, d, e);
    return variable_check_type(var, d->type, e) && take(w, var, d, e) ? var : NULL;
}

/* An optimizer's slot goes into the set of the weight that it serves, whichever model the names
   mean at the moment. */
static gy_var *declare_slot(gy_weights *w, const declaration *d, error *e) {
    gy_var *var = own_in(w->context, w, d->name);
    if (var) return var;
    var = declare_in_model(w, d, e);
    if (var) namesake_in(roster_search(w->context->roster, d->name), w)->is_resting = true;
    return var;
}

static gy_var *declare_outside(gy_context *context, weights_visit v, const declaration *d,
                               error *e) {
    gy_weights *home = d->serves ? d->serves->owner : NULL;
    if (home && home->kind == WEIGHTS_MODEL) return declare_slot(home, d, e);
    gy_var *var = naming_find(context, v, d->name, d->role == ROLE_WEIGHT ? e : NULL);
    if (!var && !d->serves && d->optimizer && d->optimizer->owner) var = d->optimizer;
    if (!suits(var, d) && e->status == GY_OK) var = make(&context->sets->loose, d, e);
    bool pins = var && v.weights && v.weights->kind == WEIGHTS_PINS;
    return !pins || roster_put(context, (roster_entry){var, v.weights}, e) ? var : NULL;
}

/* Makes a variable whose name must be new. A name that only an earlier model has counts as new for
   the next model. */
static gy_var *create(gy_context *context, weights_visit v, const declaration *d, error *e) {
    const gy_var *old = naming_find(context, v, d->name, NULL);
    gy_weights *w = v.weights && v.is_strict ? v.weights : &context->sets->loose;
    gy_weights *holder = old ? old->owner : NULL, *awaited = weights_awaited(context);
    if (holder && holder->references == 0) {
        weights_drop_outlasting(context);
    } else if (holder && holder->kind == WEIGHTS_MODEL && !v.weights && awaited &&
               holder != awaited) {
        w = awaited;
    } else if (old && (!v.is_strict || holder == w)) {
        error_set(e, GY_INVALID, "variable \"%s\" exists already", d->name);
        return NULL;
    }
    return make(w, d, e);
}

static bool claim(gy_var *var, weights_visit v, const declaration *d, error *e) {
    if (!variable_check_type(var, d->type, e)) return false;
    if (d->role == ROLE_UNKNOWN) return true;
    variable_redeclare(var, d->options->frozen);
    var->is_guess = false;
    if (var->role == ROLE_UNKNOWN) {
        var->role = d->role;
        var->serves = d->serves;
        if (d->optimizer && d->optimizer != var && d->optimizer->is_temporary)
            var->optimizer = d->optimizer;
    }
    if (v.is_strict) {
        namesake_in(roster_search(var->context->roster, var->name), v.weights)->is_resting = false;
        v.weights->has_run |= d->role == ROLE_WEIGHT;
        var->context->roster->is_shown = false;
    }
    return true;
}

gy_var *variable_declare(gy_context *context, declaration d, error *e) {
    gy_var_options chosen;
    if (!context_check(context, e) || e->status != GY_OK ||
        !variable_check_declaration(d.name, d.type, e) ||
        !options_read(&chosen, sizeof chosen, d.options, e))
        return NULL;
    d.options = &chosen;
    pthread_mutex_lock(&context->lock);
    weights_visit v = visit_here(context);
    gy_var *var = !d.reuse      ? create(context, v, &d, e)
                  : v.is_strict ? declare_in_model(v.weights, &d, e)
                                : declare_outside(context, v, &d, e);
    if (var && !claim(var, v, &d, e)) var = NULL;
    pthread_mutex_unlock(&context->lock);
    return var;
}

gy_status gy_var_create(gy_context *context, const char *name, gy_dtype dtype, gy_shape shape,
                        const gy_var_options *options, gy_var **out) {
    error e = {0};
    gy_var *var = variable_declare(context, (declaration){name, {dtype, shape}, options}, &e);
    if (out) *out = var;
    return context_report(context, &e);
}

bool variable_offer_start(gy_var *var, gy_tensor x, error *e) {
    gy_context *context = var->context;
    pthread_mutex_lock(&context->lock);
    gy_weights *w = var->owner;
    if (w && w->kind == WEIGHTS_MODEL && var->role == ROLE_WEIGHT && !visit_here(context).weights &&
        copy_into(&context->sets->starts, var, x.data, e))
        w->is_overwritten |= !variable_holds(var, x, e);
    pthread_mutex_unlock(&context->lock);
    return e->status == GY_OK;
}
