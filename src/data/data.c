/* Implements `gy_data_iterator`, as an ordinary pipeline: the rows of the arrays are shuffled, then
   batched, then repeated. */
#include "data/data.h"

#include <inttypes.h>

#include "base/context.h"
#include "data/dataset.h"
#include "data/iterator.h"
#include "data/sample_weights.h"
#include "data/tensor.h"

/* What the rows depend on: the user's arrays, and the weights computed from them. */
typedef struct holdings {
    arena arena;
    void *user;
    gy_release_fn release;
} holdings;

enum { X, Y, W, PARTS };

typedef VEC(gy_field) field_list;

static void release_holdings(void *user) {
    holdings held = *(holdings *)user; /* it lies in its own arena */
    if (held.release) held.release(held.user);
    arena_free(&held.arena);
}

static bool check_options(const gy_data_options *o, error *e) {
    return check_at_least("batch_size", o->batch_size, 0, e) &&
           check_at_least("steps_per_epoch", o->steps_per_epoch, 0, e) &&
           check_at_least("epochs", o->epochs, 0, e) &&
           check_list("inputs", o->inputs, o->input_count, e) &&
           check_list("outputs", o->outputs, o->output_count, e);
}

/* Sets `*rows` if it is GY_ANY, and otherwise holds the nest to it. */
static bool count_rows(arena *a, const host_nest *nest, int64_t *rows) {
    for (int i = 0; i < nest->count; i++) {
        const gy_tensor *x = &nest->leaves[i].tensor;
        if (tensor_is_none(x)) continue;
        const char *label = nest_label(a, nest, nest->leaves[i].path);
        if (x->shape.rank == 0 || x->shape.dims[0] == 0)
            return error_set(a->error, GY_INVALID, "\"%s\" has no rows", label);
        if (*rows == GY_ANY) *rows = x->shape.dims[0];
        if (x->shape.dims[0] != *rows)
            return error_set(a->error, GY_INVALID,
                             "\"%s\" has %" PRId64 " rows, but the first array of x has %" PRId64,
                             label, x->shape.dims[0], *rows);
    }
    return *rows != GY_ANY || error_set(a->error, GY_INVALID, "%s has no array", nest->name);
}

static bool gather_arrays(arena *a, const gy_data *data, const gy_data_options *o, field_list *out,
                          int64_t *rows) {
    host_nest parts[PARTS];
    if (!nest_read(a, "x", data->x, data->x_count, &parts[X]) ||
        !nest_read(a, "y", data->y, data->y_count, &parts[Y]) ||
        !nest_conform(a, &parts[X], o->inputs, (int)o->input_count, false) ||
        !nest_conform(a, &parts[Y], o->outputs, (int)o->output_count, true) ||
        !count_rows(a, &parts[X], rows) || !count_rows(a, &parts[Y], rows) ||
        !weights_resolve(a, data, &parts[Y], &parts[W]))
        return false;

    for (int part = 0; part < PARTS; part++)
        for (int i = 0; i < parts[part].count; i++) {
            gy_field field = parts[part].leaves[i];
            field.path = path_join(a, (char[]){(char)('0' + part), '\0'}, field.path);
            if (!field.path || !VEC_PUSH(a, *out, field)) return false;
        }
    return a->error->status == GY_OK;
}

gy_input_mode input_mode_of(const gy_context *context, bool evaluates) {
    if (!context->replica) return GY_BROADCAST;
    const gy_replica_config *c = context->replica->config;
    if (evaluates && c->eval_training_input_configuration == GY_SLICED) return GY_SLICED;
    gy_input_mode mode = c->per_host_input_for_training;
    return evaluates && mode == GY_PER_SHARD_V1 ? GY_PER_HOST_V1 : mode;
}

bool check_global_batch(const gy_context *context, gy_input_mode mode, int64_t size, error *e) {
    return check_at_least("batch_size", size, 1, e) &&
           (mode == GY_BROADCAST || size % context->replica->count == 0 ||
            error_set(e, GY_INVALID,
                      "batch_size, %" PRId64 ", is no multiple of the %" PRId64 " replicas", size,
                      context->replica->count));
}

/* Takes charge of `held`, and completes the options. Every replica has all the arrays and shuffles
   them alike, so it can take its own rows of each batch. */
static gy_status iterate_arrays(gy_context *context, const gy_data *data, gy_data_options *o,
                                gy_input_mode mode, holdings *held, gy_iterator **out) {
    error *e = held->arena.error;
    field_list arrays = {0};
    int64_t rows = GY_ANY;
    holdings *kept = NULL;
    if (o->batch_size == 0 && o->steps_per_epoch == 0)
        error_set(e, GY_INVALID, "give batch_size or steps_per_epoch");
    else if ((!o->batch_size || check_global_batch(context, mode, o->batch_size, e)) &&
             gather_arrays(&held->arena, data, o, &arrays, &rows))
        kept = ARENA_NEW(&held->arena, holdings, 1);
    if (!kept) return e->status;
    *kept = *held;
    *held = (holdings){0};
    if (o->batch_size == 0) o->batch_size = size_pieces(rows, o->steps_per_epoch);
    if (o->steps_per_epoch == 0) o->steps_per_epoch = size_pieces(rows, o->batch_size);

    gy_dataset *d;
    gy_status status =
        gy_dataset_from_arrays(context, arrays.at, arrays.count, kept, release_holdings, &d);
    if (status != GY_OK) return status;
    if (o->shuffle) gy_dataset_shuffle(d, NULL);
    if (mode == GY_BROADCAST || context->replica->count == 1)
        gy_dataset_batch(d, o->batch_size, NULL);
    else
        dataset_batch_part(d, o->batch_size, context->replica->count, context->replica->index);
    if (context->replica) d->stage->sharers = context->replica->count;
    gy_dataset_repeat(d, o->epochs ? o->epochs : 1);
    status = gy_iterator_new(d, out);
    gy_dataset_free(d);
    return status;
}

/* A replica's iterator may have all the rows of a batch, or its own share of them. */
static bool has_batches_of(const gy_context *context, const gy_iterator *it, int64_t size) {
    int64_t replicas = context->replica ? context->replica->count : 1;
    FOR_EACH (const gy_spec, leaf, iterator_stage(it)->layout.leaves) {
        int64_t rows = leaf->bounds.dims[0];
        if (leaf->shape.rank > 0)
            return rows == size || size_mul(size_max(rows, 0), replicas) == size;
    }
    return false;
}

static gy_status pass_through(const gy_context *context, const gy_data *data,
                              const gy_data_options *o, gy_iterator **out, error *e) {
    if (data->x_count || data->y_count || data->sample_weight_count || data->class_weight_count)
        error_set(
            e, GY_INVALID,
            "an iterator gives its own inputs, targets and weights, so none may come with it");
    else if (iterator_context(data->iterator) != context)
        error_set(e, GY_INVALID, "the iterator is from another context");
    else if (o->shuffle && !iterator_stage(data->iterator)->shuffled)
        error_set(e, GY_INVALID,
                  "`shuffle` is for arrays, and cannot reorder ready batches; shuffle the dataset "
                  "itself, or leave the option out");
    else if (o->batch_size && !has_batches_of(context, data->iterator, o->batch_size))
        error_set(e, GY_INVALID,
                  "`batch_size` is for arrays, and the ready batches do not have %" PRId64
                  " rows; batch the dataset itself, and leave the option out",
                  o->batch_size);
    else if (o->input_count || o->output_count)
        error_set(e, GY_INVALID,
                  "`inputs` and `outputs` are for arrays, and cannot pick from ready batches; map "
                  "the dataset itself, and leave them out");
    else if (weights_check_modes(data, (int)data->weight_mode_count, e))
        *out = iterator_retain(data->iterator);
    return e->status;
}

gy_status data_iterator(gy_context *context, const gy_data *data, const gy_data_options *options,
                        bool evaluates, gy_iterator **out, int64_t *steps_per_epoch) {
    if (out) *out = NULL;
    error e = {GY_OK};
    gy_data given;
    gy_data_options o = {0};
    bool usable = context && context->usable;
    bool sound = options_read(&given, sizeof given, data, &e) && usable &&
                 options_read(&o, sizeof o, options, &e) && check_options(&o, &e);
    if (!out) error_set(&e, GY_INVALID, "`out` is NULL");

    holdings held = {{usable ? &context->allocator : NULL, &e}, given.user, given.release};
    gy_status status = GY_INVALID;
    if (sound && out)
        status = given.iterator ? pass_through(context, &given, &o, out, &e)
                                : iterate_arrays(context, &given, &o,
                                                 input_mode_of(context, evaluates), &held, out);
    release_holdings(&held);
    if (steps_per_epoch) *steps_per_epoch = status == GY_OK ? o.steps_per_epoch : 0;
    if (!usable || e.status == GY_OK) return status;
    error_prepend(&e, "data_iterator");
    return context_report(context, &e);
}

static bool is_new_shuffle(const gy_data *given, const gy_iterator *it) {
    gy_data data;
    return options_read(&data, sizeof data, given, &(error){GY_OK}) && !data.iterator &&
           iterator_stage(it)->shuffled;
}

gy_status gy_data_iterator(gy_context *context, const gy_data *data, const gy_data_options *options,
                           gy_iterator **out, int64_t *steps_per_epoch) {
    gy_status status = data_iterator(context, data, options, false, out, steps_per_epoch);
    if (status == GY_OK && is_new_shuffle(data, *out))
        iterator_set_first_pass(*out, context->array_passes++);
    return status;
}
