/* Predict: keeps the outputs of each batch, and joins them when their sizes are all known. */
#include <string.h>

#include "data/data.h"
#include "data/tensor.h"
#include "replicas/combine.h"
#include "trace/unmade_calls.h"
#include "train/model.h"

typedef struct column {
    const char *path;
    gy_tensor whole; /* without data: all the rows so far, and the largest of each other size */
    VEC(gy_tensor) batches;
} column;

typedef struct prediction {
    model_job job;
    arena arena;
    VEC(column) columns;
    bool has_batches;
} prediction;

static int64_t bytes_from(const gy_tensor *x, int64_t axis) {
    return bytes_from_axis(x->dtype, &x->shape, axis);
}

static bool add_batch(prediction *p, column *c, const gy_field *field) {
    gy_tensor x = field->tensor;
    gy_shape *whole = &c->whole.shape;
    if (x.shape.rank == 0)
        return error_set(p->arena.error, GY_INVALID, "predict: the output \"%s\" has no batch axis",
                         field->path);
    if (x.dtype != c->whole.dtype || x.shape.rank != whole->rank ||
        strcmp(c->path, field->path) != 0)
        return error_set(p->arena.error, GY_INVALID,
                         "predict: the output \"%s\" differs in kind from batch to batch",
                         field->path);
    whole->dims[0] += x.shape.dims[0];
    for (int64_t axis = 1; axis < whole->rank; axis++)
        whole->dims[axis] = size_max(whole->dims[axis], x.shape.dims[axis]);
    x.data = arena_copy(&p->arena, x.data, (size_t)bytes_from(&x, 0));
    return x.data && VEC_PUSH(&p->arena, c->batches, x);
}

static gy_status keep_batch(void *user, const gy_field *fields, int64_t count) {
    const model_job *pass = user;
    prediction *p = pass->user;
    error *e = p->arena.error;
    for (int64_t i = p->columns.count; !p->has_batches && i < count; i++) {
        const gy_tensor *x = &fields[i].tensor;
        column c = {arena_string(&p->arena, fields[i].path), {x->dtype, {x->shape.rank}}};
        if (!c.path || !VEC_PUSH(&p->arena, p->columns, c)) return e->status;
    }
    p->has_batches = true;
    if (count != p->columns.count)
        error_set(e, GY_INVALID, "predict: the number of outputs differs from batch to batch");
    for (int64_t i = 0; e->status == GY_OK && i < count; i++)
        add_batch(p, &p->columns.at[i], &fields[i]);
    return e->status;
}

static gy_value predict_step(gy_trace *t, gy_value batch, void *user) {
    model_job *pass = user;
    gy_value outputs = model_forward(t, pass->model, batch);
    bool broadcasts = input_mode_of(pass->model->context, true) == GY_BROADCAST;
    outputs = combine_results(t, outputs, broadcasts ? JOIN_FIRST : JOIN_DISTINCT);
    trace_own_host_call(t, keep_batch, outputs, pass);
    return GY_NONE;
}

static void join_columns(const prediction *p) {
    FOR_EACH (const column, c, p->columns) {
        char *row = model_add_output(p->job.model, "", c->path, c->whole.dtype, c->whole.shape);
        if (!row) return;
        FOR_EACH (const gy_tensor, batch, c->batches) {
            tensor_copy_corner(row, &c->whole.shape, batch);
            row += batch->shape.dims[0] * bytes_from(&c->whole, 1);
        }
    }
}

gy_status gy_model_predict(gy_model *model, const gy_data *data, const gy_data_options *batching) {
    prediction p = {job_open_pass(model, data, batching)};
    bool entered = model_enter_run(model);
    if (entered) {
        p.arena = (arena){model->arena.allocator, &model->error};
        /* The old output is cleared last, since it may be this call's input. */
        bool predicted = model_run_pass(&p.job, predict_step, &p) != NULL;
        model_clear_output(model);
        if (predicted) join_columns(&p);
        arena_free(&p.arena);
    }
    job_close(&p.job);
    return entered ? model_leave(model) : GY_INVALID;
}
