/* Choosing a checkpoint's variables. Everything happens under the context's lock, since another
   thread may free a model or an optimizer at any time. */
#include "train/selection.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/context.h"
#include "base/sort.h"
#include "train/checkpoint_image.h"
#include "train/step_count.h"
#include "variables/captured.h"
#include "variables/naming.h"
#include "variables/weights.h"

static bool add(selection *s, const char *name, gy_var *var, arena *a) {
    if (!VEC_PUSH(a, s->variables, (selected){name, var})) return false;
    if (var) var->references++;
    return true;
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const selected *)a)->name, ((const selected *)b)->name);
}

static void sort_by_name(selection *s) {
    sort_items(s->variables.at, s->variables.count, sizeof(selected), by_name);
}

const selected *selection_find(const selection *s, const char *name) {
    if (!s->variables.count) return NULL;
    return bsearch(&(selected){name}, s->variables.at, (size_t)s->variables.count, sizeof(selected),
                   by_name);
}

static bool add_all(selection *s, weights_visit v, arena *a) {
    const roster *r = s->context->roster;
    if (!naming_show(s->context, v, a->error)) return false;
    for (int64_t i = 0; i < r->shown_count; i++)
        if (!add(s, r->shown[i]->name, r->shown[i], a)) return false;
    return true;
}

static bool add_models(selection *s, arena *a) {
    gy_var *counter = s->context->random_counter;
    FOR_EACH_NAME (group, s->context->roster) {
        const roster_entry *entry = namesake_in(group, s->model);
        if (!entry || entry->var == counter || entry->is_resting) continue;
        bool is_spare = entry->var->unclaimed && s->model->has_run;
        if (is_spare && !(s->options->for_inference && is_waiting(entry->var))) continue;
        if (!add(s, entry->var->name, entry->var, a)) return false;
        s->variables.at[s->variables.count - 1].is_optional = entry->is_optional || is_spare;
    }
    return add(s, counter->name, counter, a);
}

static const char *joined(arena *a, const char *first, size_t length, const char *second) {
    size_t size = length + strlen(second) + 1;
    char *text = arena_new(a, size, 1);
    if (text) (void)snprintf(text, size, "%.*s%s", (int)length, first, second);
    return text;
}

const char *optional_key(const char *name, arena *a) {
    return joined(a, OPTIONAL_KEY, strlen(OPTIONAL_KEY), name);
}

/* The first alias that the file has. A new file gets the name of a copy's original, if that is
   free, and else the place. */
static const char *stored_name(const selection *s, const aliases *n, const safetensors *file) {
    if (file && safetensors_find(file, n->by_place)) return n->by_place;
    if (file && safetensors_find(file, n->own)) return n->own;
    bool is_free = n->original;
    FOR_EACH (const selected, item, s->variables)
        is_free = is_free && strcmp(item->name, n->original) != 0;
    return is_free ? n->original : n->by_place;
}

static bool name_captured(selection *s, const safetensors *file, arena *a) {
    FOR_EACH (selected, item, s->variables) {
        if (item->var->owner != &s->context->sets->loose || item->var->role == ROLE_STATE) continue;
        aliases names;
        captured_aliases(s->model, item->var, &names);
        if (!names.by_place) continue;
        const char *name = arena_string(a, stored_name(s, &names, file));
        if (!name) return false;
        item->name = name;
    }
    return true;
}

/* A model's optimizer "adam_3" is stored as "adam", unless the file has the number. */
static bool drop_number(selection *s, const gy_var *step, const safetensors *file, arena *a) {
    if (!step || !step->is_temporary || (file && safetensors_find(file, step->name))) return true;
    size_t stem = strcspn(step->name, "_/"), whole = strcspn(step->name, "/");
    const char *plain = naming_without_number(step, step->name, a);
    if (!plain || selection_find(s, plain)) return plain != NULL;
    FOR_EACH (selected, item, s->variables) {
        const char *name = item->name;
        if (is_state_of(step, name)) name = naming_without_number(step, name, a);
        if (!name) return false;
        item->name = name;
    }
    s->numbered = joined(a, step->name, whole, "");
    s->plain = joined(a, step->name, stem, "");
    sort_by_name(s);
    return s->numbered && s->plain;
}

/* Whether the file has a scalar of that type, called `last` under the first bytes of `name`. */
static bool has_scalar(const safetensors *file, const char *name, size_t length, const char *last,
                       gy_dtype dtype, arena *a) {
    const char *path = joined(a, name, length, last);
    const safetensors_entry *x = path ? safetensors_find(file, path) : NULL;
    return x && x->readable && x->field.tensor.dtype == dtype && !x->field.tensor.shape.rank;
}

/* Whether what follows the slash is "WEIGHT/SLOT": for a weight that is in the file, or else with
   one of the names that nn/update.c gives to slots. */
static bool names_a_slot(const safetensors *file, const char *slash, arena *a) {
    static const char slots[][16] = {"/m", "/v", "/velocity", "/accumulator"};
    const char *last = strrchr(slash, '/');
    const char *weight = last > slash ? joined(a, slash + 1, (size_t)(last - slash - 1), "") : NULL;
    for (size_t i = 0; weight && i < sizeof slots / sizeof *slots; i++)
        if (strcmp(last, slots[i]) == 0) return true;
    return weight && safetensors_find(file, weight);
}

/* Whether all else that lies beside this "NAME/step" is slots. */
static bool counts_updates(const safetensors *file, const char *name, size_t length, arena *a) {
    FOR_EACH (const safetensors_entry, entry, file->entries) {
        const char *other = entry->field.path;
        if (strncmp(other, name, length + 1) == 0 && strcmp(other, name) != 0 &&
            !names_a_slot(file, other + length, a))
            return false;
    }
    return true;
}

/* Whether a tensor without a variable is to be expected. That goes for the state of an optimizer
   that has gone, or is another model's. It goes for anything in a file that has the random counter
   but no seed, as that is from a Gyre that saved every variable that a context had ever had. */
static bool is_orphan(const selection *s, const safetensors *file, const char *name, arena *a) {
    bool has_less = s->model || s->context->roster->has_dropped;
    if (s->options->extra == GY_EXTRA_CREATE || is_counter(s->context, name) ||
        !(has_less || s->context->sets->newest))
        return false;
    if (has_less && !s->is_new_model && safetensors_find(file, s->context->random_counter->name) &&
        !safetensors_note(file, SEED_KEY))
        return true;
    if (s->options->for_inference) return false; /* `mark_state` tells state from weights */
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/')) {
        size_t length = (size_t)(slash - name);
        if (!has_scalar(file, name, length, "/step", GY_I64, a)) continue;
        const char *step = joined(a, name, length, "/step");
        if (!step || !(strcmp(name, step) == 0 ? counts_updates(file, step, length, a)
                                               : names_a_slot(file, slash, a)))
            continue;
        return !selection_find(s, step) &&
               !(s->is_new_model && naming_find(s->context, visit_here(s->context), step, NULL));
    }
    return false;
}

/* A file may hold more than the model has used so far: a variable of the user's that a callback
   will come to, or whatever else was in the context if the file is a copy of all of that. A load
   for inference leaves such variables alone, as variables/captured.h says. */
static bool add_the_rest(selection *s, const safetensors *file, arena *a) {
    VEC(selected) rest = {0};
    FOR_EACH (const safetensors_entry, entry, file->entries) {
        const char *name = entry->field.path;
        if (selection_find(s, name)) continue;
        gy_var *var = s->model && !is_models_weights(s)
                          ? naming_find(s->context, (weights_visit){s->model}, name, NULL)
                          : NULL;
        bool is_loose = var && var->owner->kind == WEIGHTS_LOOSE && var->role != ROLE_STATE;
        if (is_loose || (var && !s->is_new_model) || is_orphan(s, file, name, a))
            VEC_PUSH(a, rest, (selected){name, is_loose ? var : NULL});
    }
    FOR_EACH (const selected, item, rest) add(s, item->name, item->var, a);
    sort_by_name(s);
    return a->error->status == GY_OK;
}

/* A file does not say what its tensors are for, so this goes by the names that the library gives.
   An optimizer has "NAME/step" and slots "NAME/WEIGHT/SLOT". An RNN keeps "NAME/started", and
   "NAME/state" or tensors under that. */
static bool is_named_like_state(const safetensors *file, const char *name, arena *a) {
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/')) {
        size_t length = (size_t)(slash - name);
        if ((is_under(slash, "/state") || strcmp(slash, "/started") == 0) &&
            has_scalar(file, name, length, "/started", GY_BOOL, a))
            return true;
        if (has_scalar(file, name, length, "/step", GY_I64, a) &&
            (strcmp(slash, "/step") == 0 ? counts_updates(file, name, length, a)
                                         : names_a_slot(file, slash, a)))
            return true;
    }
    return false;
}

/* Where a variable exists, it knows what it is for. Elsewhere the file's names have to tell. */
static bool mark_state(selection *s, const safetensors *file, arena *a) {
    FOR_EACH (selected, item, s->variables)
        item->continues_run =
            item->var && (item->var->role == ROLE_STATE || item->var->is_kept_state);
    if (!file || safetensors_note(file, INFERENCE_KEY)) return true;
    VEC(const char *) rest = {0};
    FOR_EACH (const safetensors_entry, entry, file->entries)
        if (!selection_find(s, entry->field.path) &&
            is_named_like_state(file, entry->field.path, a))
            VEC_PUSH(a, rest, entry->field.path);
    FOR_EACH (const char *, name, rest) add(s, *name, NULL, a);
    sort_by_name(s);
    return a->error->status == GY_OK;
}

bool selection_take(selection *s, gy_context *context, const gy_checkpoint_options *options,
                    const safetensors *file, arena *a) {
    *s = (selection){context, options};
    pthread_mutex_lock(&context->lock);
    weights_visit v = visit_here(context);
    if (v.weights && v.weights->kind == WEIGHTS_MODEL) s->model = v.weights;
    if (!v.weights) s->awaited = weights_awaited(context);
    /* After a first call that failed on one file, the model may be given another. */
    s->is_new_model = s->model && !v.runs &&
                      (!s->model->has_run || (is_models_weights(s) && s->model->is_complete));
    bool taken = s->model ? add_models(s, a) : add_all(s, v, a);
    taken = taken && (!is_models_weights(s) || name_captured(s, file, a));
    sort_by_name(s);
    taken = taken && drop_number(s, naming_optimizer(context, s->model), file, a) &&
            (!file || add_the_rest(s, file, a)) &&
            (!options->for_inference || mark_state(s, file, a));
    pthread_mutex_unlock(&context->lock);
    return taken;
}

void selection_free(selection *s) {
    pthread_mutex_lock(&s->context->lock);
    FOR_EACH (const selected, item, s->variables) roster_release(s->context, item->var);
    pthread_mutex_unlock(&s->context->lock);
}

/* ---- The options' scopes */

bool is_under(const char *name, const char *scope) {
    size_t length = strlen(scope);
    return strncmp(name, scope, length) == 0 &&
           (length == 0 || scope[length - 1] == '/' || name[length] == '/' || name[length] == '\0');
}

bool is_counter(const gy_context *context, const char *name) {
    return strcmp(name, GLOBAL_STEP) == 0 || strcmp(name, context->random_counter->name) == 0;
}

static bool covers(const selection *s, const char *scope, const char *name) {
    return is_under(name, s->numbered && strcmp(scope, s->numbered) == 0 ? s->plain : scope);
}

bool selection_has(const selection *s, const char *name) {
    const gy_checkpoint_options *o = s->options;
    const selected *item = o->for_inference ? selection_find(s, name) : NULL;
    return !(item && item->continues_run) &&
           !((o->weights_only || o->for_inference) && is_counter(s->context, name)) &&
           (!o->only_scope || covers(s, o->only_scope, name)) &&
           !(o->except_scope && covers(s, o->except_scope, name));
}

bool selection_has_stream(const selection *s) {
    return selection_has(s, s->context->random_counter->name);
}

/* One loader may serve files with and without an optimizer's state, so those names always pass. */
bool selection_check_exception(const selection *s, const safetensors *file, error *e) {
    static const char *const optimizers[] = {"adagrad", "adam", "rmsprop", "sgd"};
    const char *scope = s->options->except_scope;
    if (!scope) return true;
    for (size_t i = 0; i < sizeof optimizers / sizeof *optimizers; i++)
        if (is_under(scope, optimizers[i])) return true;
    FOR_EACH (const selected, item, s->variables)
        if (covers(s, scope, item->name)) return true;
    for (int i = 0; file && i < file->entries.count; i++)
        if (covers(s, scope, file->entries.at[i].field.path)) return true;
    return error_set(e, GY_INVALID, "except_scope is \"%s\", but no name lies under that", scope);
}

void selection_explain(const selection *s, error *e) {
    const gy_checkpoint_options *o = s->options;
    if (o->only_scope) error_append(e, " under only_scope \"%s\"", o->only_scope);
    if (o->except_scope) error_append(e, " outside except_scope \"%s\"", o->except_scope);
    int count = 0;
    FOR_EACH (const selected, item, s->variables)
        if (item->var && !is_count(item->var) && count++ < NAMES_SHOWN)
            error_append(e, "%s \"%s\"", count == 1 ? "; the variables are" : "", item->name);
    if (count > NAMES_SHOWN) error_append(e, " and more");
    if (!count)
        error_append(e, "; there are no weights yet, and layers make theirs when they first run");
}
