/* The state of an exported program, to and from a checkpoint. */
#include <stdio.h>
#include <string.h>

#include "base/context.h"
#include "gyre/layout.h"
#include "gyre/optimizer.h"
#include "train/checkpoint_image.h"
#include "train/rate_notes.h"
#include "train/weights_file.h"

static const gy_member *end_of(const gy_layout *layout) { return layout->members + layout->count; }

static gy_tensor tensor_of(const gy_member *m, const void *state) {
    gy_tensor x = {(gy_dtype)m->dtype, {m->rank}, (char *)state + m->offset};
    for (int i = 0; i < m->rank; i++) x.shape.dims[i] = m->dims[i];
    return x;
}

/* "adam" and then `last`, for the rate "adam/learning_rate". */
static const char *beside_rate(const char *rate, const char *last, arena *a) {
    size_t stem = (size_t)(strrchr(rate, '/') - rate), size = stem + strlen(last) + 1;
    char *name = arena_new(a, size, 1);
    if (name) (void)snprintf(name, size, "%.*s%s", (int)stem, rate, last);
    return name;
}

/* ---- Saving, by way of a context that holds nothing else */

static gy_status add_variable(gy_context *own, const gy_member *m, gy_tensor x) {
    gy_var *var = gy_var_find(own, m->name);
    gy_status status = var ? GY_OK : gy_var_create(own, m->name, x.dtype, x.shape, NULL, &var);
    return status ? status : gy_var_set(var, x);
}

/* A checkpoint notes the changed rate of each optimizer that exists as it is made. */
static gy_status add_optimizer(gy_context *own, const gy_member *m, gy_tensor rate,
                               gy_optimizer **out, arena *a) {
    const char *name = beside_rate(m->name, "", a);
    if (!name) return context_report(own, a->error);
    gy_status status = gy_optimizer_new(own, name, GY_SGD, m->first_rate, NULL, out);
    return status ? status : gy_optimizer_set_learning_rate(*out, *(const double *)rate.data);
}

static gy_status save_through(gy_context *own, const gy_layout *layout, const void *state,
                              const char *path, arena *a) {
    gy_optimizer **optimizers = ARENA_NEW(a, gy_optimizer *, layout->count + 1);
    if (!optimizers) return context_report(own, a->error);
    gy_status status = GY_OK;
    size_t count = 0;
    bool draws = false;
    for (const gy_member *m = layout->members; m < end_of(layout); m++) {
        if (!status && m->role == GY_MEMBER_RATE)
            status = add_optimizer(own, m, tensor_of(m, state), &optimizers[count++], a);
        draws |= m->role == GY_MEMBER_RANDOM;
    }
    for (const gy_member *m = layout->members; m < end_of(layout); m++)
        if (!status && m->role != GY_MEMBER_RATE)
            status = add_variable(own, m, tensor_of(m, state));

    /* A counter of 0 would make whoever restores the file repeat their draws. */
    const gy_checkpoint_options *options =
        GY_OPTIONS(gy_checkpoint_options, .except_scope = draws ? NULL : own->random_counter->name);
    gy_checkpoint *checkpoint = NULL;
    if (!status) status = gy_checkpoint_new(own, options, &checkpoint);
    if (!status) status = gy_checkpoint_write(checkpoint, path);
    gy_checkpoint_free(checkpoint);
    while (count) gy_optimizer_free(optimizers[--count]);
    return status;
}

gy_status gy_exported_state_save(gy_context *context, const gy_layout *layout, const void *state,
                                 const char *path) {
    error e = {0};
    if (!context_check(context, &e)) return context_report(context, &e);
    if (!layout || !state)
        return context_fail(context, GY_INVALID, "exported_state_save: an argument is NULL");
    arena scratch = {&context->allocator, &e};
    gy_context *own = NULL;
    gy_status status =
        gy_context_new(GY_OPTIONS(gy_context_options, .threads = 1, .seed = layout->seed,
                                  .allocator = &context->allocator, .device = "cpu"),
                       &own);
    if (!status) status = save_through(own, layout, state, path, &scratch);
    if (status) context_fail(context, status, "exported_state_save: %s", gy_context_message(own));
    gy_context_free(own);
    arena_free(&scratch);
    return status;
}

/* ---- Loading */

static const safetensors_entry *entry_for(const safetensors *file, const gy_member *m) {
    const safetensors_entry *entry = m->alias ? safetensors_find(file, m->alias) : NULL;
    return entry ? entry : safetensors_find(file, m->name);
}

static bool fits(const safetensors_entry *entry, const gy_member *m) {
    if (!entry || !entry->readable) return false;
    const gy_tensor *x = &entry->field.tensor;
    return x->dtype == m->dtype && x->shape.rank == m->rank &&
           (!m->rank || memcmp(x->shape.dims, m->dims, m->rank * sizeof *m->dims) == 0);
}

/* The first member in that role for which the file has nothing that fits; or NULL. */
static const gy_member *misfit(const safetensors *file, const gy_layout *layout, int role) {
    for (const gy_member *m = layout->members; m < end_of(layout); m++)
        if (m->role == role && !fits(entry_for(file, m), m)) return m;
    return NULL;
}

/* As in a restore, a rate that the file does not note is the one that the optimizer began with. */
static double stored_rate(const safetensors *file, const gy_member *m, arena *a) {
    const char *count = m->alias ? beside_rate(m->alias, "/step", a) : NULL;
    if (!count || !safetensors_find(file, count)) count = beside_rate(m->name, "/step", a);
    return count ? noted_rate(file, count, m->first_rate) : 0;
}

static bool has_an_optimizer(const safetensors *file) {
    FOR_EACH (const safetensors_entry, entry, file->entries) {
        const char *last = strrchr(entry->field.path, '/');
        const gy_tensor *x = &entry->field.tensor;
        if (last && strcmp(last, "/step") == 0 && x->dtype == GY_I64 && !x->shape.rank)
            return !safetensors_note(file, INFERENCE_KEY);
    }
    return false;
}

static void load(const gy_checkpoint *c, const gy_layout *layout, char *state, arena *a) {
    const safetensors *file = &c->table;
    bool resumes = has_an_optimizer(file);
    const gy_member *wrong = misfit(file, layout, GY_MEMBER_WEIGHT);
    if (!wrong && resumes) wrong = misfit(file, layout, GY_MEMBER_OPTIMIZER);
    if (wrong)
        error_set(a->error, GY_INVALID,
                  entry_for(file, wrong) ? "%s has \"%s\" in another type or shape"
                                         : "%s lacks \"%s\"",
                  c->origin, wrong->name);
    double *rates = ARENA_NEW(a, double, layout->count + 1);
    for (size_t i = 0; rates && i < layout->count; i++)
        if (layout->members[i].role == GY_MEMBER_RATE)
            rates[i] = stored_rate(file, &layout->members[i], a);
    if (!rates || a->error->status != GY_OK) return;

    const bool takes[] = {[GY_MEMBER_WEIGHT] = true,
                          [GY_MEMBER_OPTIMIZER] = resumes,
                          [GY_MEMBER_RATE] = resumes,
                          [GY_MEMBER_STREAM] = !misfit(file, layout, GY_MEMBER_STREAM),
                          [GY_MEMBER_RANDOM] = !misfit(file, layout, GY_MEMBER_RANDOM)};
    for (const gy_member *m = layout->members; m < end_of(layout); m++)
        if (takes[m->role] && m->size)
            memcpy(state + m->offset,
                   m->role == GY_MEMBER_RATE ? &rates[m - layout->members]
                                             : entry_for(file, m)->field.tensor.data,
                   m->size);
}

gy_status gy_exported_state_load(gy_context *context, const gy_layout *layout, void *state,
                                 const char *path) {
    if (!context || !layout || !state)
        return context_fail(context, GY_INVALID, "exported_state_load: an argument is NULL");
    gy_checkpoint *checkpoint = NULL;
    gy_status status = read_weights_file(context, path, &checkpoint);
    if (status) return status;
    error e = {0};
    arena scratch = {&context->allocator, &e};
    load(checkpoint, layout, state, &scratch);
    arena_free(&scratch);
    gy_checkpoint_free(checkpoint);
    error_prepend(&e, "exported_state_load");
    return context_report(context, &e);
}
