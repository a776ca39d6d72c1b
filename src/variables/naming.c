/* Finds and lists variables by name, where several models may have the same names. Two models are
   rivals if they have a weight of one name. The newer one then hides the older, and the name is
   unsure if the hidden one has been used more recently. */
#include "variables/naming.h"

#include "base/context.h"
#include "gyre/binding.h"
#include "variables/captured.h"

static bool is_models_own(const roster_entry *entry) {
    return entry->in->kind == WEIGHTS_MODEL && !entry->is_guest;
}

/* Every model has a "global_step", so only the weights tell whether two models are rivals. */
static bool is_models_weight(const roster_entry *entry) {
    return is_models_own(entry) && entry->var->role == ROLE_WEIGHT;
}

static bool comes_first(const gy_weights *a, const gy_weights *b, const gy_weights *preferred) {
    if (a == preferred || b == preferred) return a == preferred;
    if (!a->references != !b->references) return a->references > 0;
    return a->made > b->made;
}

static const gy_weights *first_model(namesakes group, const gy_weights *preferred) {
    const gy_weights *first = NULL;
    FOR_EACH_NAMESAKE (entry, group)
        if (is_models_weight(entry) && (!first || comes_first(entry->in, first, preferred)))
            first = entry->in;
    return first;
}

static bool is_contested(namesakes group, const gy_weights *preferred) {
    const gy_weights *first = first_model(group, preferred);
    FOR_EACH_NAMESAKE (entry, group)
        if (first != preferred && is_models_weight(entry) && entry->in->references &&
            entry->in->used > first->used)
            return true;
    return false;
}

/* A model is hidden as a whole, so that a list never mixes the layers of two rivals. */
const gy_var *naming_rank_models(gy_context *context, const gy_weights *preferred) {
    const gy_var *unsure = NULL;
    context->roster->is_shown = false;
    for (gy_weights *w = context->sets->newest; w; w = w->older) w->is_hidden = false;
    FOR_EACH_NAME (group, context->roster) {
        const gy_weights *first = first_model(group, preferred);
        FOR_EACH_NAMESAKE (entry, group)
            if (is_models_weight(entry) && entry->in != first) entry->in->is_hidden = true;
        if (first && !unsure && is_contested(group, preferred)) unsure = group.first->var;
    }
    return unsure;
}

static gy_var *own_or_loose(gy_context *context, weights_visit v, namesakes group) {
    const roster_entry *entry = namesake_in(group, v.weights);
    if (!entry || entry->is_guest) entry = namesake_in(group, &context->sets->loose);
    return entry ? entry->var : NULL;
}

static gy_var *meaning(gy_context *context, weights_visit v, namesakes group) {
    gy_var *var = own_or_loose(context, v, group);
    if (var || v.is_strict) return var;
    const roster_entry *best = NULL;
    FOR_EACH_NAMESAKE (entry, group)
        if (is_models_own(entry) && !entry->in->is_hidden &&
            (!best || entry->in->used > best->in->used))
            best = entry;
    return best ? best->var : NULL;
}

static bool refuse(const char *name, error *e) {
    return error_set(e, GY_INVALID, "several models have a \"%s\", or layers beside it; %s", name,
                     HOW_TO_CHOOSE);
}

bool naming_show(gy_context *context, weights_visit v, error *e) {
    roster *r = context->roster;
    if (!e && r->is_shown && r->shown_for == v.weights && r->shown_strictly == v.is_strict)
        return true;
    const gy_var *unsure = naming_rank_models(context, v.weights);
    r->shown_count = 0;
    FOR_EACH_NAME (group, r) {
        gy_var *var = meaning(context, v, group);
        if (var) r->shown[r->shown_count++] = var;
    }
    r->shown_for = v.weights;
    r->shown_strictly = v.is_strict;
    r->is_shown = true;
    return !e || !unsure || v.weights || refuse(unsure->name, e);
}

gy_var *naming_find(gy_context *context, weights_visit v, const char *name, error *e) {
    namesakes group = roster_search(context->roster, name);
    gy_var *var = own_or_loose(context, v, group);
    if (var || v.is_strict || group.first == group.end) return var;
    naming_show(context, v, NULL);
    var = meaning(context, v, group);
    const gy_weights *first = first_model(group, v.weights);
    if (!e || !first || (var && !is_contested(group, v.weights))) return var;
    refuse(name, e);
    return NULL;
}

gy_var *gy_var_find(gy_context *context, const char *name) {
    if (!context || !name) return NULL;
    pthread_mutex_lock(&context->lock);
    weights_visit v = visit_here(context);
    gy_var *var = v.is_strict ? captured_find(v.weights, name) : NULL;
    if (!var) var = naming_find(context, v, name, NULL);
    pthread_mutex_unlock(&context->lock);
    return var;
}

gy_status gy_var_resolve(gy_context *context, const char *name, gy_var **var) {
    error e = {0};
    if (var) *var = NULL;
    if (!name || !var) return context_fail(context, GY_INVALID, "var_resolve: an argument is NULL");
    if (!context_check(context, &e)) return context_report(context, &e);
    pthread_mutex_lock(&context->lock);
    *var = naming_find(context, visit_here(context), name, &e);
    pthread_mutex_unlock(&context->lock);
    return context_report(context, &e);
}

gy_var *gy_var_at(gy_context *context, int64_t position) {
    if (!context || position < 0) return NULL;
    pthread_mutex_lock(&context->lock);
    naming_show(context, visit_here(context), NULL);
    const roster *r = context->roster;
    gy_var *var = position < r->shown_count ? r->shown[position] : NULL;
    pthread_mutex_unlock(&context->lock);
    return var;
}

gy_status gy_var_list(gy_context *context, gy_var **vars, int64_t capacity, int64_t *count) {
    error e = {0};
    if (count) *count = 0;
    if (!count || capacity < 0 || (capacity && !vars))
        return context_fail(context, GY_INVALID, "var_list: there is no place for the result");
    if (!context_check(context, &e)) return context_report(context, &e);
    pthread_mutex_lock(&context->lock);
    const roster *r = context->roster;
    if (naming_show(context, visit_here(context), &e)) *count = r->shown_count;
    for (int64_t i = 0; *count <= capacity && i < *count; i++) {
        vars[i] = r->shown[i];
        vars[i]->references++;
        context_retain(context);
    }
    pthread_mutex_unlock(&context->lock);
    return context_report(context, &e);
}

const char *naming_without_number(const gy_var *count, const char *name, arena *a) {
    size_t stem = strcspn(count->name, "_/"), whole = strcspn(count->name, "/");
    char *plain = arena_string(a, name);
    if (plain) memmove(plain + stem, plain + whole, strlen(plain + whole) + 1);
    return plain;
}

const gy_var *naming_optimizer(const gy_context *context, const gy_weights *model) {
    const gy_weights *latest = model;
    for (const gy_weights *w = context->sets->newest; w && !model; w = w->older)
        if (w->optimizer && !w->is_hidden && (!latest || w->used > latest->used)) latest = w;
    return latest ? latest->optimizer : NULL;
}
