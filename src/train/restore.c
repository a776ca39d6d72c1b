/* Restoring a checkpoint. Everything is checked first, so that a mismatch changes nothing.

   In a file with the note gyre.for_inference, all tensors are weights, whatever their names. In
   other files, the state of optimizers and RNNs is told by its names. A model writes the note
   gyre.optional/NAME if its forward function is not known to use that tensor, so a model that loads
   the file need not use it either. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "data/iterator.h"
#include "train/checkpoint_image.h"
#include "train/rate_notes.h"
#include "train/selection.h"
#include "train/status.h"
#include "train/step_count.h"
#include "variables/captured.h"

typedef struct restoring {
    const gy_checkpoint *c;
    gy_checkpoint_options options;
    bool by_hand, any_rows;
    bool is_guess; /* that the model which this thread has entered is the one that was meant */
    selection s;
    arena *arena;
} restoring;

static gy_var *variable_for(const restoring *r, const char *name) {
    const selected *item = selection_find(&r->s, name);
    return item ? item->var : NULL;
}

static bool is_wanted(const restoring *r, const char *name) {
    const selected *item = selection_find(&r->s, name);
    return selection_has(&r->s, name) && (item ? item->var != NULL : !is_under(name, OWN_SCOPE));
}

static bool creates(const restoring *r) {
    return r->options.extra == GY_EXTRA_CREATE || r->s.is_new_model;
}

/* Whether a model that loads the file has to use the tensor. Only a file of weights tells. */
static bool is_essential(const restoring *r, const char *name) {
    const char *key = optional_key(name, r->arena);
    return key && safetensors_note(&r->c->table, INFERENCE_KEY) &&
           !safetensors_note(&r->c->table, key);
}

/* A model that has only predicted has not yet met the variables of its losses and callbacks. */
static bool may_wait(const restoring *r, const char *name) {
    if (!is_models_weights(&r->s) || r->options.extra == GY_EXTRA_IGNORE) return false;
    return safetensors_note(&r->c->table, INFERENCE_KEY) ? !is_essential(r, name)
                                                         : gy_var_find(r->c->context, name) != NULL;
}

static bool is_created(const restoring *r, const char *name) {
    return creates(r) || may_wait(r, name) || strcmp(name, GLOBAL_STEP) == 0;
}

static bool has_other_rows(const gy_var *var, gy_tensor x) {
    if (!var || !var->frozen || x.shape.rank == 0 || x.shape.dims[0] == var->tensor.shape.dims[0])
        return false;
    x.shape.dims[0] = var->tensor.shape.dims[0];
    return variable_check_type(var, x, &(error){0});
}

/* ---- Checking */

/* Mismatches of one kind, of which a message has room for only the first few. */
typedef struct mismatches {
    const char *heading;
    int64_t unlisted;
    error text;
} mismatches;

enum { MISMATCH_ROOM = 200 };

static void PRINTF_LIKE(2, 3) mismatch(mismatches *m, const char *format, ...) {
    error one = {0};
    va_list args;
    va_start(args, format);
    error_setv(&one, GY_INVALID, format, args);
    va_end(args);
    if (strlen(m->text.message) < MISMATCH_ROOM)
        error_append(&m->text, ", %s", one.message);
    else
        m->unlisted++;
}

static bool check_match(const restoring *r, error *e) {
    mismatches kinds[] = {{"differences"}, {"not in the checkpoint"}, {"without a variable"}};
    mismatches *different = &kinds[0], *missing = &kinds[1], *extra = &kinds[2];
    FOR_EACH (const safetensors_entry, entry, r->c->table.entries) {
        const char *name = entry->field.path;
        const gy_tensor *x = &entry->field.tensor;
        if (!is_wanted(r, name)) continue;
        error cause = {0};
        const gy_var *existing = variable_for(r, name);
        if (r->any_rows && has_other_rows(existing, *x)) continue;
        if (!existing && !is_created(r, name)) {
            if (r->options.extra != GY_EXTRA_IGNORE) mismatch(extra, "\"%s\"", name);
        } else if (!entry->readable) {
            mismatch(different, "\"%s\" has a type (%s) or rank that Gyre lacks", name,
                     entry->type);
        } else if (existing && !variable_check_type(existing, *x, &cause)) {
            mismatch(different, "%s", cause.message);
        }
    }
    FOR_EACH (const selected, item, r->s.variables)
        if (!r->options.allow_missing && item->var && !item->is_optional &&
            selection_has(&r->s, item->name) && !is_counter(r->c->context, item->name) &&
            !safetensors_find(&r->c->table, item->name))
            mismatch(missing, "\"%s\"", item->name);

    for (size_t i = 0; i < sizeof kinds / sizeof kinds[0]; i++) {
        if (!kinds[i].text.message[0]) continue;
        error_set(e, GY_INVALID, "does not match the variables");
        error_append(e, "; %s:%s", kinds[i].heading, kinds[i].text.message + 1);
        if (kinds[i].unlisted) error_append(e, " and %" PRId64 " more", kinds[i].unlisted);
    }
    return e->status == GY_OK;
}

/* Restoring only counters is fine if they are all that the file has, or what was asked for. */
static bool check_restores_something(const restoring *r, error *e) {
    const gy_checkpoint_options *o = &r->options;
    bool sets_weights = false, sets_counts = o->iterator && !o->only_scope, has_weights = false;
    FOR_EACH (const gy_field, field, r->c->tensors) {
        const gy_var *var = variable_for(r, field->path);
        bool counts = var ? is_count(var) : is_counter(r->c->context, field->path);
        has_weights |= !counts && !is_under(field->path, OWN_SCOPE);
        if (!is_wanted(r, field->path) || !(var || is_created(r, field->path))) continue;
        sets_weights |= !counts;
        sets_counts |= counts;
    }
    if (sets_weights || (sets_counts && (o->only_scope || o->iterator || !has_weights)))
        return selection_check_exception(&r->s, &r->c->table, e);
    error_set(e, GY_INVALID, "none of its tensors would be restored");
    selection_explain(&r->s, e);
    error_append(e, "; the checkpoint has");
    for (int i = 0; i < size_min(r->c->tensors.count, NAMES_SHOWN); i++)
        error_append(e, " \"%s\"", r->c->tensors.at[i].path);
    error_append(e, r->c->tensors.count > NAMES_SHOWN ? " and more" : "");
    return false;
}

static uint64_t seed_of(const gy_checkpoint *c) {
    const char *digits = safetensors_note(&c->table, SEED_KEY);
    return digits ? strtoull(digits, NULL, 10) : context_given_seed(c->context);
}

bool checkpoint_check_seed(const gy_checkpoint *c, error *e) {
    return !c->context->seed_is_fixed || seed_of(c) == c->context->seed ||
           error_set(e, GY_INVALID,
                     "%s: is from a run with the seed %" PRIu64 ", not %" PRIu64
                     "; give that seed or none to resume it, or start this run in another folder",
                     c->origin, seed_of(c), c->context->seed);
}

/* ---- Setting */

static gy_var *create(const restoring *r, const gy_field *field, error *e) {
    gy_context *context = r->c->context;
    if (strcmp(field->path, GLOBAL_STEP) == 0) return global_step_declare(context, e);
    const gy_var_options *start = GY_OPTIONS(gy_var_options, .data = field->tensor.data);
    gy_var *var = variable_declare(context, (declaration){field->path, field->tensor, start}, e);
    if (!var) return NULL;
    var->unclaimed = true;
    var->is_guess = r->is_guess;
    return var;
}

/* Gives the variable of each tensor, or NULL for one that is not to be set. */
static gy_var **find_targets(const restoring *r, error *e) {
    gy_var **targets = ARENA_NEW(r->arena, gy_var *, r->c->tensors.count);
    for (int i = 0; targets && i < r->c->tensors.count; i++) {
        const gy_field *field = &r->c->tensors.at[i];
        if (!is_wanted(r, field->path)) continue;
        gy_var *var = variable_for(r, field->path);
        if (has_other_rows(var, field->tensor)) continue;
        if (!var && !is_created(r, field->path)) continue;
        if (var && r->options.extra == GY_EXTRA_CREATE) variable_offer_start(var, field->tensor, e);
        targets[i] = var ? var : create(r, field, e);
        if (e->status != GY_OK || !variable_check_type(targets[i], field->tensor, e)) return NULL;
    }
    return targets;
}

static bool seek(const gy_checkpoint *c, gy_iterator *iterator, error *e) {
    const safetensors_entry *position = safetensors_find(&c->table, POSITION);
    if (!position || !position->readable)
        return error_set(e, GY_INVALID, "has no position of an iterator");
    return call_succeeded(iterator_context(iterator),
                          gy_iterator_seek(iterator, position->field.tensor), e);
}

static bool set_all(const restoring *r, error *e) {
    const gy_checkpoint *c = r->c;
    const gy_checkpoint_options *o = &r->options;
    gy_var **targets = find_targets(r, e);
    if (!targets || (o->iterator && !seek(c, o->iterator, e))) return false;
    /* Types, shapes and bools have all been checked, so none of this can fail. */
    bool loads = is_models_weights(&r->s);
    if (loads) captured_begin_load(r->s.model);
    for (int i = 0; i < c->tensors.count; i++) {
        gy_var *var = targets[i];
        if (var) (void)gy_var_set(var, c->tensors.at[i].tensor);
        if (!var || !loads || var->owner != r->s.model) continue;
        var->is_loaded = true;
        var->is_essential |= o->extra == GY_EXTRA_REFUSE && is_essential(r, c->tensors.at[i].path);
    }
    rate_notes_apply(&r->s, &c->table);
    if (selection_has_stream(&r->s) &&
        safetensors_find(&c->table, c->context->random_counter->name))
        gy_context_reseed(c->context, seed_of(c));
    if (r->s.is_new_model && !r->is_guess && o->extra != GY_EXTRA_CREATE && !o->allow_missing &&
        !o->only_scope && !o->except_scope) {
        r->s.model->is_complete = true;
        r->s.model->is_loaded = loads;
    }
    return e->status == GY_OK;
}

/* Whether a model that was just made is meant, although an older one has these names so far. */
static bool is_for_awaited(const restoring *r) {
    FOR_EACH (const selected, item, r->s.variables) {
        const gy_weights *owner = item->var ? item->var->owner : NULL;
        if (r->s.awaited && owner && owner->kind == WEIGHTS_MODEL && owner != r->s.awaited &&
            item->var->role == ROLE_WEIGHT && selection_has(&r->s, item->name) &&
            safetensors_find(&r->c->table, item->name))
            return true;
    }
    return false;
}

static bool restore_selected(restoring r, error *e) {
    bool done = selection_take(&r.s, r.c->context, &r.options, &r.c->table, r.arena);
    if (done && is_for_awaited(&r)) {
        done = creates(&r) || check_match(&r, e);
        weights_visit v = {r.s.awaited, .is_strict = true};
        visit_begin(&v);
        r.is_guess = true;
        done = done && restore_selected(r, e);
        visit_end(&v);
    } else {
        done = done && check_match(&r, e) && (!r.by_hand || check_restores_something(&r, e)) &&
               set_all(&r, e);
    }
    selection_free(&r.s);
    return done;
}

static gy_status restore(restoring r, const gy_checkpoint_options *options) {
    if (!r.c) return GY_INVALID;
    error e = {0};
    r.arena = &(arena){&r.c->context->allocator, &e};
    if (options_read(&r.options, sizeof r.options, options, &e) &&
        (unsigned)r.options.extra > GY_EXTRA_CREATE)
        error_set(&e, GY_INVALID, "`extra` is no gy_extra");
    if (e.status != GY_OK || !restore_selected(r, &e)) error_prepend(&e, r.c->origin);
    arena_free(r.arena);
    return context_report(r.c->context, &e);
}

gy_status gy_checkpoint_restore(const gy_checkpoint *checkpoint,
                                const gy_checkpoint_options *options) {
    return restore((restoring){checkpoint, .by_hand = true}, options);
}

gy_status checkpoint_resume(const gy_checkpoint *c, const gy_checkpoint_options *options,
                            bool any_rows) {
    return restore((restoring){c, .any_rows = any_rows}, options);
}
