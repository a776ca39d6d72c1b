/* Makes and frees datasets and their stages. A dataset is only a handle to its latest stage; stages
   count their references, so copies and iterators can share them. */
#include "data/dataset.h"

#include <inttypes.h>
#include <string.h>

#include "base/context.h"
#include "base/map.h"

/* Reads recurse through the tree, so its size is limited to protect the stack. */
enum { MAX_STAGES = 1024 };

stage *stage_retain(stage *s) {
    atomic_fetch_add(&s->references, 1);
    return s;
}

void stage_release(stage *s) {
    if (!s || atomic_fetch_sub(&s->references, 1) > 1) return;
    gy_context *context = s->context;
    if (s->kind->destroy) s->kind->destroy(s);
    if (s->release) s->release(s->user);
    for (int i = 0; i < s->input_count; i++) stage_release(s->inputs[i]);
    arena_free(&s->arena);
    memory_free(&context->allocator, s);
    gy_context_free(context);
}

static stage *stage_new(gy_dataset *d, const stage_kind *kind) {
    stage *s = memory_zeroed(&d->context->allocator, kind->stage_size, &d->error);
    if (!s) return NULL;
    s->kind = kind;
    atomic_init(&s->references, 1);
    s->context = context_retain(d->context);
    s->arena = (arena){&d->context->allocator, &d->error};
    s->size = s->position_size = 1;
    lock_init(&s->lock);
    uint64_t name = hash_bytes(0, kind->name, strlen(kind->name));
    s->identity = (identity){name, name};
    return s;
}

void stage_make_stream(stage *s, int own) {
    s->indexed = false;
    s->run = 0;
    s->position_size = own + s->inputs[0]->position_size;
    s->epochs.word += own;
    s->epochs.end_word += own;
}

void stage_thin_out(stage *s, int64_t step) {
    if (s->indexed && s->epochs.per_epoch)
        s->epochs.per_epoch = size_max(s->epochs.per_epoch / step, 1);
}

void stage_identify_input(stage *s, const identity *input) {
    identity *own = &s->identity;
    own->of_any_seed = hash_bytes(own->of_any_seed, &input->of_any_seed, sizeof(uint64_t));
    own->of_given_seed = hash_bytes(own->of_given_seed, &input->of_given_seed, sizeof(uint64_t));
    own->seeded_stages += input->seeded_stages;
}

void stage_identify(stage *s, int64_t fact) {
    stage_identify_input(s, &(identity){(uint64_t)fact, (uint64_t)fact});
}

void stage_identify_seed(stage *s) {
    stage_identify_input(s, &(identity){0, context_given_seed(s->context), 1});
}

static void stage_complete(stage *s, error *e) {
    if (s->size > MAX_STAGES)
        error_set(e, GY_INVALID, "a dataset may have at most %d stages", MAX_STAGES);
    if (s->layout.leaves.count == 0) error_set(e, GY_INVALID, "an element must hold a tensor");
    gy_spec *spec = ARENA_NEW(&s->arena, gy_spec, s->layout.leaves.count);
    for (int i = 0; spec && i < s->layout.leaves.count; i++) {
        spec[i] = s->layout.leaves.at[i];
        spec[i].shape = shape_without_symbols(spec[i].shape);
    }
    s->spec = spec;
    if (s->input_count > 0) return;
    stage_identify(s, (int64_t)layout_hash(&s->layout));
    stage_identify(s, s->length);
}

static gy_dataset *dataset_new(gy_context *context, error *e) {
    gy_dataset *d = memory_zeroed(&context->allocator, sizeof *d, e);
    if (d) d->context = context_retain(context);
    return d;
}

void *source_start(gy_context *context, const stage_kind *kind, void *user, gy_release_fn release,
                   gy_dataset **dataset, gy_status *status) {
    error e = {GY_OK};
    bool usable = context && context->usable;
    if (usable && !dataset) error_set(&e, GY_INVALID, "%s: `out` is NULL", kind->name);
    gy_dataset *d = usable && dataset ? dataset_new(context, &e) : NULL;
    if (dataset) *dataset = d;
    if (d) d->stage = stage_new(d, kind);
    if (d && d->stage) {
        d->stage->user = user;
        d->stage->release = release;
        return d->stage;
    }
    if (release) release(user);
    *status = d ? source_finish(dataset) : usable ? context_report(context, &e) : GY_INVALID;
    return NULL;
}

gy_status source_finish(gy_dataset **dataset) {
    gy_status status = transform_finish(*dataset);
    if (status == GY_OK) return status;
    gy_dataset_free(*dataset);
    *dataset = NULL;
    return status;
}

void *transform_start(gy_dataset *d, const stage_kind *kind) {
    if (!d || d->error.status != GY_OK) return NULL;
    stage *input = d->stage, *s = stage_new(d, kind);
    if (!s) return NULL;
    s->inputs = ARENA_NEW(&s->arena, stage *, 1);
    if (!s->inputs) {
        stage_release(s);
        return NULL;
    }
    s->inputs[s->input_count++] = input;
    s->size += input->size;
    s->functions = input->functions;
    s->layout = input->layout;
    s->length = input->length;
    s->endless = input->endless;
    s->indexed = input->indexed;
    s->shuffled = input->shuffled;
    s->reshuffles = input->reshuffles;
    s->run = input->run;
    s->position_size = input->position_size;
    s->epochs = input->epochs;
    stage_identify_input(s, &input->identity);
    stage_identify(s, input->indexed);
    d->stage = s;
    d->finished = false;
    return s;
}

gy_status transform_finish(gy_dataset *d) {
    if (!d) return GY_INVALID;
    if (!d->finished && d->stage) {
        if (d->error.status == GY_OK) stage_complete(d->stage, &d->error);
        if (d->error.status != GY_OK) error_prepend(&d->error, d->stage->kind->name);
    }
    d->finished = true;
    return context_report(d->context, &d->error);
}

bool check_at_least(const char *name, int64_t value, int64_t least, error *e) {
    return value >= least ||
           error_set(e, GY_INVALID, "%s is %" PRId64 ", and must be at least %" PRId64, name, value,
                     least);
}

bool check_list(const char *name, const void *items, int64_t count, error *e) {
    if (count < 0 || count > MAX_LEAVES)
        return error_set(e, GY_INVALID, "the count of %s is %" PRId64 ", outside 0 to %d", name,
                         count, MAX_LEAVES);
    return items || count == 0 || error_set(e, GY_INVALID, "`%s` is NULL", name);
}

gy_status gy_dataset_copy(const gy_dataset *dataset, gy_dataset **out) {
    if (out) *out = NULL;
    if (!dataset) return GY_INVALID;
    error e = dataset->error;
    if (!out) error_set(&e, GY_INVALID, "dataset_copy: `out` is NULL");
    gy_dataset *copy = out && e.status == GY_OK ? dataset_new(dataset->context, &e) : NULL;
    if (!copy) return context_report(dataset->context, &e);
    copy->stage = stage_retain(dataset->stage);
    copy->finished = true;
    *out = copy;
    return GY_OK;
}

void gy_dataset_free(gy_dataset *dataset) {
    if (!dataset) return;
    gy_context *context = dataset->context;
    stage_release(dataset->stage);
    memory_free(&context->allocator, dataset);
    gy_context_free(context);
}

static bool is_sound(const gy_dataset *d) { return d && d->error.status == GY_OK; }

const gy_spec *gy_dataset_spec(const gy_dataset *dataset, int64_t *count) {
    if (count) *count = is_sound(dataset) ? dataset->stage->layout.leaves.count : 0;
    return is_sound(dataset) ? dataset->stage->spec : NULL;
}

int64_t gy_dataset_length(const gy_dataset *dataset) {
    return is_sound(dataset) ? dataset->stage->length : GY_ANY;
}
