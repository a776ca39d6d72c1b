/* Implements map and filter, which run a traced function on each element.

   The function is compiled in a context of its own. It thus shares no variable with the steps that
   a prefetch runs beside, and its random stream can be set for each element. */
#include <stdio.h>

#include "base/context.h"
#include "data/cursor.h"
#include "data/dataset.h"
#include "data/tensor.h"
#include "data/traced.h"
#include "gyre/program.h"
#include "program/fingerprint.h"
#include "program/steering.h"

typedef char input_name[12];

typedef struct function_stage {
    stage base;
    gy_context *context;
    gy_program *program;
    input_name *names;
    lock lock; /* iterators take turns at the random stream */
} function_stage;

typedef struct function_cursor {
    cursor base;
    gy_run *run;
    atomic_bool never; /* for the run to watch, when the reader has no flag */
} function_cursor;

static bool function_open(cursor *base, const reader *r) {
    function_stage *s = (function_stage *)base->stage;
    lock_adopt(&s->lock);
    gy_status status = gy_run_new(s->program, &((function_cursor *)base)->run);
    if (status != GY_OK)
        return error_set(r->error, status, "%s: out of memory", s->base.kind->name);
    return shelf_reserve(&base->held, s->base.inputs[0], 1, r);
}

static void function_close(cursor *c) { gy_run_free(((function_cursor *)c)->run); }

static void function_destroy(stage *base) {
    function_stage *s = (function_stage *)base;
    gy_program_free(s->program);
    gy_context_free(s->context);
}

/* Returns the function's results, or NULL. */
static const gy_field *call(cursor *base, int64_t pass, int64_t index, const cell *argument,
                            const reader *r) {
    function_stage *s = (function_stage *)base->stage;
    function_cursor *c = (function_cursor *)base;
    gy_run *run = c->run;
    run_watch_cancel(run, r->stop ? r->stop : &c->never);
    int64_t random_counter =
        integers_hash((int64_t[]){base->branch, s->base.functions, pass, index}, 4);
    gy_status status = GY_OK;
    for (int i = 0; status == GY_OK && i < s->base.inputs[0]->layout.leaves.count; i++)
        status = gy_run_bind(run, s->names[i], argument[i].tensor);
    if (status == GY_OK) {
        lock_take(&s->lock);
        gy_context_reseed(s->context, base->seed);
        gy_var_set(s->context->random_counter, (gy_tensor){GY_I64, GY_SCALAR, &random_counter});
        status = gy_run_call(run);
        lock_give_back(&s->lock);
    }
    int64_t count;
    if (status == GY_OK) return gy_run_outputs(run, &count);
    error_set(r->error, status == GY_END_OF_DATA ? GY_INVALID : status, "%s: %s",
              s->base.kind->name, gy_run_message(run));
    return NULL;
}

static bool map_held(cursor *c, int64_t pass, int64_t index, cell *out, const reader *r) {
    const stage *s = c->stage;
    const gy_field *results = call(c, pass, index, c->held.at[0].cells, r);
    for (int i = 0; results && i < s->layout.leaves.count; i++)
        if (!cell_assign(&out[i], &s->spec[i], &results[i].tensor, r)) return false;
    return results != NULL;
}

static bool map_at(cursor *c, int64_t pass, int64_t index, cell *out, const reader *r) {
    return cursor_at(c->inputs[0], pass, index, c->held.at[0].cells, r) &&
           map_held(c, pass, index, out, r);
}

/* Both positions begin with the number of elements read. */
static gy_status map_next(cursor *c, int64_t pass, int64_t *position, cell *out, const reader *r) {
    gy_status status = cursor_next(c->inputs[0], pass, position + 1, c->held.at[0].cells, r);
    return status == GY_OK ? reader_status(r, map_held(c, pass, position[0]++, out, r)) : status;
}

static gy_status filter_next(cursor *c, int64_t pass, int64_t *position, cell *out,
                             const reader *r) {
    for (;;) {
        gy_status status = cursor_next(c->inputs[0], pass, position + 1, out, r);
        if (status != GY_OK) return status;
        const gy_field *verdict = call(c, pass, position[0]++, out, r);
        if (!verdict) return r->error->status;
        if (*(const uint8_t *)verdict->tensor.data) return GY_OK;
    }
}

static uint64_t function_digest(const stage *s) {
    return program_fingerprint(((const function_stage *)s)->program);
}

static const stage_kind map_kind = {"dataset_map",
                                    sizeof(function_stage),
                                    sizeof(function_cursor),
                                    map_at,
                                    map_next,
                                    .open = function_open,
                                    .close = function_close,
                                    .destroy = function_destroy,
                                    .digest = function_digest};
static const stage_kind filter_kind = {"dataset_filter",
                                       sizeof(function_stage),
                                       sizeof(function_cursor),
                                       .next = filter_next,
                                       .open = function_open,
                                       .close = function_close,
                                       .destroy = function_destroy,
                                       .digest = function_digest};

/* The state of tracing one function. */
typedef struct tracing {
    function_stage *stage;
    gy_trace *trace;
    error *error;
    gy_entry *inputs;
    VEC(int64_t) sizes; /* the run-time size of each symbol */
} tracing;

static gy_value trace_argument(tracing *tr) {
    function_stage *s = tr->stage;
    const layout *l = &s->base.inputs[0]->layout;
    tr->inputs = ARENA_NEW(&s->base.arena, gy_entry, l->leaves.count + l->nones.count);
    s->names = ARENA_NEW(&s->base.arena, input_name, l->leaves.count);
    if (!tr->inputs || !s->names) return GY_NONE;
    for (int i = 0; i < l->leaves.count; i++) {
        const gy_spec *leaf = &s->base.inputs[0]->spec[i];
        (void)snprintf(s->names[i], sizeof s->names[i], "%d", i);
        tr->inputs[i].value = gy_input(tr->trace, s->names[i], leaf->dtype, leaf->shape, NULL);
    }
    return layout_nest(l, tr->trace, tr->inputs);
}

/* A size of a result has a bound only if it is a size of the argument. */
static int64_t bound_of(const tracing *tr, int64_t size) {
    const layout *l = &tr->stage->base.inputs[0]->layout;
    for (int i = 0; i < l->leaves.count; i++)
        for (int64_t axis = 0; axis < l->leaves.at[i].shape.rank; axis++)
            if (gy_dim(tr->inputs[i].value, axis) == size) return l->leaves.at[i].bounds.dims[axis];
    return GY_ANY;
}

static int64_t symbol_of(tracing *tr, int64_t size) {
    for (int i = 0; i < tr->sizes.count; i++)
        if (tr->sizes.at[i] == size) return -1 - i;
    VEC_PUSH(&tr->stage->base.arena, tr->sizes, size);
    return layout_new_symbol(&tr->stage->base.layout);
}

static bool declare_result(tracing *tr, const char *path, gy_value x) {
    stage *s = &tr->stage->base;
    if (gy_kind_of(x) == GY_KIND_NONE) return layout_add_none(&s->layout, &s->arena, path);
    if (gy_kind_of(x) != GY_KIND_TENSOR)
        return error_set(tr->error, GY_INVALID, "\"%s\" of the result is not a tensor", path);
    gy_spec leaf = {path, gy_dtype_of(x), gy_shape_of(x)};
    for (int64_t axis = 0; axis < leaf.shape.rank; axis++) {
        if (leaf.shape.dims[axis] >= 0) continue;
        leaf.bounds.dims[axis] = bound_of(tr, leaf.shape.dims[axis]);
        leaf.shape.dims[axis] = symbol_of(tr, leaf.shape.dims[axis]);
    }
    return layout_add(&s->layout, &s->arena, leaf);
}

static bool declare_map(tracing *tr, gy_value result, gy_value leaves) {
    stage *s = &tr->stage->base;
    s->layout = (layout){0};
    s->run = 0;
    if (!s->indexed) stage_make_stream(s, 1);
    for (int64_t i = 0; i < gy_length(leaves); i++)
        if (!declare_result(tr, gy_path(result, i), gy_at(leaves, i))) return false;
    return true;
}

static bool declare_filter(tracing *tr, gy_value result) {
    stage *s = &tr->stage->base;
    if (gy_kind_of(result) != GY_KIND_TENSOR || gy_dtype_of(result) != GY_BOOL ||
        gy_shape_count(gy_shape_of(result)) != 1)
        return error_set(tr->error, GY_INVALID, "the predicate must give one bool");
    stage_make_stream(s, 1);
    if (s->length != GY_ENDLESS) s->length = GY_ANY;
    return true;
}

static bool adopt_failure(const function_stage *s, gy_status status, error *e) {
    return status == GY_OK ||
           error_set(e, status, "%s",
                     s->context ? gy_context_message(s->context) : "out of memory");
}

static bool trace_function(tracing *tr, gy_fn fn, void *user) {
    function_stage *s = tr->stage;
    gy_trace *t = tr->trace;
    gy_value argument = trace_argument(tr);
    if (tr->error->status != GY_OK) return false;
    /* The stage is half made, so for now the dataset acts as one that has failed. */
    error_set(tr->error, GY_INVALID, "a dataset cannot be used from inside its own function");
    gy_value result = gy_trace_status(t) == GY_OK ? fn(t, argument, user) : argument;
    error_clear(tr->error);
    gy_value leaves = gy_flatten(t, result);
    bool declared =
        s->base.kind == &map_kind ? declare_map(tr, result, leaves) : declare_filter(tr, result);
    /* A failed trace gives poison, and is then the cause of whatever was wrong with the result. */
    if (gy_trace_status(t) != GY_OK) error_clear(tr->error);
    return adopt_failure(s, gy_trace_status(t), tr->error) && declared &&
           (!gy_var_at(s->context, 1) ||
            error_set(tr->error, GY_INVALID, "the function may not use variables")) &&
           adopt_failure(s, gy_compile(t, leaves, NULL, &s->program), tr->error);
}

static bool compile_function(function_stage *s, gy_fn fn, void *user, error *e) {
    if (!fn) return error_set(e, GY_INVALID, "the function is NULL");
    const gy_context *outer = s->base.context;
    gy_context_options options = {sizeof options,
                                  .threads = 1,
                                  .allocator = &outer->allocator,
                                  .device = "cpu",
                                  .instruction_set = gy_context_instruction_set(outer),
                                  .keep_denormals = outer->keep_denormals};
    s->base.functions++;
    lock_init(&s->lock);
    tracing tr = {s, NULL, e};
    bool compiled = adopt_failure(s, gy_context_new(&options, &s->context), e) &&
                    adopt_failure(s, gy_trace_new(s->context, NULL, &tr.trace), e) &&
                    trace_function(&tr, fn, user);
    gy_trace_free(tr.trace);
    return compiled;
}

static gy_status add_function(gy_dataset *d, const stage_kind *kind, gy_fn fn, void *user) {
    function_stage *s = transform_start(d, kind);
    if (s) {
        compile_function(s, fn, user, &d->error);
        d->finished = false; /* whatever `fn` has tried */
    }
    return transform_finish(d);
}

gy_status gy_dataset_map(gy_dataset *dataset, gy_fn fn, void *user) {
    return add_function(dataset, &map_kind, fn, user);
}

gy_status gy_dataset_filter(gy_dataset *dataset, gy_fn predicate, void *user) {
    return add_function(dataset, &filter_kind, predicate, user);
}
