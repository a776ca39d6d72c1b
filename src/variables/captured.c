/* Enters the variables that a model captures as guests of its set, and gives them loaded values. */
#include "variables/captured.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"

#define PLACE "captured/"

static namesakes all_entries(const gy_context *context) {
    const roster *r = context->roster;
    return r->count ? (namesakes){r->entries, r->entries + r->count} : (namesakes){0};
}

static roster_entry *entry_in(const gy_weights *w, const char *name) {
    return name ? namesake_in(roster_search(w->context->roster, name), w) : NULL;
}

/* ---- Names */

static bool has_place(const roster_entry *entry, const gy_weights *w) {
    return entry->in == w && entry->joined && entry->var->owner == &w->context->sets->loose;
}

static int place_of(const gy_weights *w, uint64_t joined) {
    int place = 0;
    FOR_EACH_NAMESAKE (other, all_entries(w->context))
        place += has_place(other, w) && other->joined < joined;
    return place;
}

/* The named variable whose name this one has, with a number after it. */
static const char *original_of(const gy_var *var) {
    const char *number = strrchr(var->name, '_');
    if (!number || number[1 + strspn(number + 1, "0123456789")]) return NULL;
    size_t length = (size_t)(number - var->name);
    FOR_EACH_NAMESAKE (other, all_entries(var->context)) {
        const char *name = other->var->name;
        if (!other->var->is_temporary && strncmp(name, var->name, length) == 0 && !name[length])
            return name;
    }
    return NULL;
}

void captured_aliases(const gy_weights *w, const gy_var *var, aliases *out) {
    *out = (aliases){.own = var->name};
    const roster_entry *entry = entry_in(w, var->name);
    bool has_joined = entry && entry->var == var;
    if (!var->is_temporary || (has_joined && !has_place(entry, w))) return;
    int place = place_of(w, has_joined ? entry->joined : UINT64_MAX);
    (void)snprintf(out->text, sizeof out->text, PLACE "%d", place);
    out->by_place = out->text;
    out->original = original_of(var);
}

gy_var *captured_find(const gy_weights *w, const char *by_place) {
    if (strncmp(by_place, PLACE, strlen(PLACE)) != 0) return NULL;
    char *end;
    long place = strtol(by_place + strlen(PLACE), &end, 10);
    FOR_EACH_NAMESAKE (entry, all_entries(w->context))
        if (!*end && has_place(entry, w) && place_of(w, entry->joined) == place) return entry->var;
    return NULL;
}

/* ---- Loading */

void captured_begin_load(gy_weights *w) {
    pthread_mutex_lock(&w->context->lock);
    FOR_EACH_NAMESAKE (entry, all_entries(w->context)) {
        entry->var->version_at_load = entry->var->version;
        if (entry->in != w) continue;
        entry->was_not_loaded = false;
        if (is_waiting(entry->var)) entry->var->is_essential = false;
    }
    pthread_mutex_unlock(&w->context->lock);
}

static gy_var *waiting_for(const gy_weights *w, const gy_var *var) {
    aliases a;
    captured_aliases(w, var, &a);
    const char *names[] = {a.by_place, a.own, a.original};
    for (int i = 0; i < 3; i++) {
        const roster_entry *entry = entry_in(w, names[i]);
        if (entry && !entry->is_guest && is_waiting(entry->var)) return entry->var;
    }
    return NULL;
}

/* A variable that was set after the load keeps that later value. */
static bool hand_over(gy_weights *w, gy_var *waiting, gy_var *var, error *e) {
    if (!variable_check_type(var, waiting->tensor, e)) return false;
    if (!var->version_at_load || var->version == var->version_at_load) {
        if (var->bytes) memcpy(var->tensor.data, waiting->tensor.data, var->bytes);
        var->version_at_load = ++var->version;
    }
    waiting->references++;
    waiting->owner = NULL;
    roster_remove(w->context, waiting, w);
    roster_release(w->context, waiting);
    return true;
}

static bool join(gy_weights *w, gy_var *var, bool is_in_step, bool was_not_loaded, error *e) {
    roster_entry *entry = entry_in(w, var->name);
    if (entry && !(entry->var == var && entry->is_optional && is_in_step)) return true;
    roster_entry guest = {var,
                          w,
                          .is_guest = true,
                          .is_optional = !is_in_step,
                          .was_not_loaded = was_not_loaded,
                          .joined = is_in_step ? ++w->joins : 0};
    return roster_put(w->context, guest, e);
}

bool captured_note_use(const weights_visit *v, gy_var *var, error *e) {
    gy_weights *w = v->weights;
    if (var->owner == w) {
        if (v->is_strict && var->is_loaded) var->is_loaded = var->unclaimed = false;
        return true;
    }
    const roster_entry *entry = entry_in(w, var->name);
    bool is_new = !entry || entry->var != var || entry->is_optional;
    gy_var *waiting = is_new && var->owner->kind == WEIGHTS_LOOSE ? waiting_for(w, var) : NULL;
    if (waiting && !hand_over(w, waiting, var, e)) return false;
    return !(v->runs || waiting) ||
           join(w, var, v->is_strict, w->is_complete && w->is_loaded && !waiting, e);
}

/* A layer of another model gets its value only now, since until now this model might have asked
   for a layer of its own with the same name. An eager step has by then used the old value. */
static void share_layer(gy_weights *w, gy_var *var, bool is_eager, error *e) {
    gy_var *waiting = var->owner && var->owner != w && var->owner->kind == WEIGHTS_MODEL
                          ? waiting_for(w, var)
                          : NULL;
    if (!waiting) return;
    if (is_eager && !variable_holds(var, waiting->tensor, e))
        error_set(e, GY_INVALID, "\"%s\" belongs to another model; load that one too", var->name);
    else if (hand_over(w, waiting, var, e))
        join(w, var, true, false, e);
}

bool captured_check(gy_weights *w, gy_var *const *used, int count, bool is_eager, error *e) {
    pthread_mutex_lock(&w->context->lock);
    bool checks = w->is_complete && w->is_loaded;
    for (int i = 0; i < count && e->status == GY_OK; i++) {
        gy_var *var = used[i];
        var->is_essential = true;
        share_layer(w, var, is_eager, e);
        const roster_entry *entry = checks ? entry_in(w, var->name) : NULL;
        if (entry && entry->was_not_loaded && variable_is_trainable(var))
            error_set(e, GY_INVALID, "\"%s\" was not in the file that the model was given%s",
                      var->name, var->is_temporary ? "; a variable is best given a name" : "");
    }
    /* An eager step may merely not have come to a layer yet. */
    FOR_EACH_NAMESAKE (entry, all_entries(w->context))
        if (checks && !is_eager && entry->in == w && is_waiting(entry->var) &&
            entry->var->is_essential)
            error_set(e, GY_INVALID,
                      "the model does not use \"%s\" of the file that it was given; to load only a "
                      "part, restore the file as a checkpoint and ignore what is extra",
                      entry->var->name);
    pthread_mutex_unlock(&w->context->lock);
    return e->status == GY_OK;
}
