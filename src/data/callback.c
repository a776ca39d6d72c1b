/* Implements the source that asks a user's function for each element. What the function gives is
   checked against the declared spec, and copied. */
#include <inttypes.h>

#include "base/context.h"
#include "data/cursor.h"
#include "data/dataset.h"
#include "data/tensor.h"

typedef struct callback_stage {
    stage base;
    gy_element_fn fn;
    gy_release_fn release_state;
} callback_stage;

typedef struct callback_cursor {
    cursor base;
    void *state;
    gy_tensor *tensors;
} callback_cursor;

static bool callback_open(cursor *base, const reader *r) {
    callback_cursor *c = (callback_cursor *)base;
    size_t count = (size_t)base->stage->layout.leaves.count;
    c->tensors = memory_new(r->allocator, count * sizeof(gy_tensor), r->error);
    return c->tensors != NULL;
}

static void callback_close(cursor *base) {
    const callback_cursor *c = (callback_cursor *)base;
    const callback_stage *s = (const callback_stage *)base->stage;
    if (c->state && s->release_state) s->release_state(c->state);
    memory_free(&s->base.context->allocator, c->tensors);
}

static bool check_fits(const gy_tensor *x, const gy_spec *leaf, error *e) {
    if (!tensor_check(x, leaf->path, e)) return false;
    bool fits = x->dtype == leaf->dtype && x->shape.rank == leaf->shape.rank;
    for (int64_t axis = 0; fits && axis < x->shape.rank; axis++) {
        int64_t size = x->shape.dims[axis], bound = leaf->bounds.dims[axis];
        fits = leaf->shape.dims[axis] >= 0 ? size == bound : bound == GY_ANY || size <= bound;
    }
    return fits || error_set(e, GY_INVALID, "\"%s\" is %s%s, but was declared as %s%s, at most %s",
                             leaf->path, gy_dtype_name(x->dtype), shape_name(x->shape).text,
                             gy_dtype_name(leaf->dtype), shape_name(leaf->shape).text,
                             shape_name(leaf->bounds).text);
}

static gy_status ask(callback_cursor *c, int64_t pass, int64_t index, cell *out, const reader *r) {
    const callback_stage *s = (const callback_stage *)c->base.stage;
    const gy_spec *spec = s->base.spec;
    int count = s->base.layout.leaves.count;
    for (int i = 0; i < count; i++) c->tensors[i] = (gy_tensor){spec[i].dtype, spec[i].shape};

    gy_status status = s->fn(s->base.user, &c->state, pass, index, c->tensors);
    if (status == GY_END_OF_DATA && !s->base.indexed) return status;
    if (status == GY_END_OF_DATA)
        error_set(r->error, GY_INVALID, "the callback ended short of its length, %" PRId64,
                  s->base.length);
    else if (status != GY_OK)
        error_set(r->error, status, "the callback failed");
    bool good = status == GY_OK;
    for (int i = 0; good && i < count; i++)
        good = check_fits(&c->tensors[i], &spec[i], r->error) &&
               cell_assign(&out[i], &spec[i], &c->tensors[i], r);
    if (good) return GY_OK;
    error_append(r->error, " (element %" PRId64 " of pass %" PRId64 ")", index, pass);
    error_prepend(r->error, s->base.kind->name);
    return r->error->status;
}

static bool callback_at(cursor *c, int64_t pass, int64_t index, cell *out, const reader *r) {
    return ask((callback_cursor *)c, pass, index, out, r) == GY_OK;
}

/* The position is the index, and whether the end has been seen there: asking again could make a
   generator start over. */
static gy_status callback_next(cursor *c, int64_t pass, int64_t *position, cell *out,
                               const reader *r) {
    if (position[1]) return GY_END_OF_DATA;
    gy_status status = ask((callback_cursor *)c, pass, position[0], out, r);
    position[0] += status == GY_OK;
    position[1] = status == GY_END_OF_DATA;
    return status;
}

static const stage_kind callback_kind = {
    "dataset_from_callback", sizeof(callback_stage), sizeof(callback_cursor), callback_at,
    callback_next,           .open = callback_open,  .close = callback_close};

static bool declare_leaf(stage *s, gy_spec leaf, error *e) {
    const char *name = leaf.path ? leaf.path : "";
    if (!type_check(leaf.dtype, leaf.shape.rank, name, e)) return false;
    if (leaf.bounds.rank != 0 && leaf.bounds.rank != leaf.shape.rank)
        return error_set(e, GY_INVALID, "the bounds of \"%s\" differ from its shape in rank", name);
    for (int64_t axis = 0; axis < leaf.shape.rank; axis++) {
        int64_t *size = &leaf.shape.dims[axis], *bound = &leaf.bounds.dims[axis];
        if (*size < GY_ANY) return error_set(e, GY_INVALID, "\"%s\" has a negative size", name);
        if (*size == GY_ANY) *size = layout_new_symbol(&s->layout);
        if (leaf.bounds.rank == 0 || *bound <= 0) *bound = GY_ANY;
    }
    return layout_add(&s->layout, &s->arena, leaf);
}

gy_status gy_dataset_from_callback(gy_context *context, const gy_spec *spec, int64_t count,
                                   gy_element_fn fn, void *user, gy_release_fn release,
                                   const gy_callback_options *options, gy_dataset **out) {
    gy_status status;
    callback_stage *s = source_start(context, &callback_kind, user, release, out, &status);
    if (!s) return status;
    error *e = &(*out)->error;
    gy_callback_options given;
    bool good = options_read(&given, sizeof given, options, e) &&
                check_at_least("length", given.length, 0, e) &&
                check_list("spec", spec, count, e) &&
                (fn || error_set(e, GY_INVALID, "the callback is NULL"));
    for (int64_t i = 0; good && i < count; i++) good = declare_leaf(&s->base, spec[i], e);

    s->fn = fn;
    s->release_state = given.release_state;
    s->base.indexed = given.length > 0;
    s->base.length = s->base.indexed ? given.length : GY_ANY;
    s->base.endless = s->base.length == GY_ENDLESS;
    s->base.position_size = s->base.indexed ? 1 : 2;
    return source_finish(out);
}
