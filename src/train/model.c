/* A model's life, and the plumbing that fit, evaluate and predict share. */
#include "train/model.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/context.h"
#include "data/data.h"
#include "data/iterator.h"
#include "gyre/nest.h"
#include "trace/steps.h"
#include "trace/tracer.h"
#include "variables/captured.h"

/* Leaves a reference of the model's own in `*weights`. */
static bool choose_weights(gy_context *context, gy_weights **weights, error *e) {
    if (!*weights) return call_succeeded(context, gy_weights_new(context, weights), e);
    if ((*weights)->context != context)
        return error_set(e, GY_INVALID, "model: the weights belong to another context");
    gy_weights_retain(*weights);
    return true;
}

gy_status gy_model_new(gy_context *context, gy_fn forward, void *user,
                       const gy_model_options *options, gy_model **out) {
    error e = {0};
    gy_model_options o;
    options_read(&o, sizeof o, options, &e);
    if (!forward || !out) error_set(&e, GY_INVALID, "model: an argument is NULL");
    gy_model *m = context_check(context, &e) && e.status == GY_OK
                      ? memory_zeroed(&context->allocator, sizeof *m, &e)
                      : NULL;
    if (m && !choose_weights(context, &o.weights, &e)) {
        memory_free(&context->allocator, m);
        m = NULL;
    }
    if (out) *out = m;
    if (!m) {
        if (o.release) o.release(user);
        return context_report(context, &e);
    }
    m->context = context_retain(context);
    m->forward = forward;
    m->user = user;
    m->options = o;
    atomic_init(&m->cancel, false);
    m->arena = m->output_arena = (arena){&context->allocator, &m->error};
    return GY_OK;
}

void gy_model_free(gy_model *model) {
    if (!model) return;
    gy_context *context = model->context;
    model_forget_passes(model);
    if (model->options.release) model->options.release(model->user);
    gy_weights_free(model->options.weights);
    arena_free(&model->arena);
    arena_free(&model->output_arena);
    memory_free(&context->allocator, model);
    gy_context_free(context);
}

gy_weights *gy_model_weights(const gy_model *model) {
    return model ? model->options.weights : NULL;
}

static bool model_enter(gy_model *model) {
    if (!model) return false;
    if (model->busy) {
        context_fail(model->context, GY_INVALID, "the model cannot be used while it is running");
        return false;
    }
    error_clear(&model->error);
    model->busy = true;
    return true;
}

bool model_enter_run(gy_model *model) {
    if (!model_enter(model)) return false;
    if (weights_begin_run(model->options.weights, &model->visit, &model->error)) return true;
    model->visit.weights = NULL;
    model_leave(model);
    return false;
}

gy_status model_leave(gy_model *model) {
    if (model->visit.weights) weights_end_run(&model->visit, model->error.status == GY_OK);
    model->visit.weights = NULL;
    model->busy = false;
    return call_end(model->context, &model->cancel, &model->error);
}

static const char *join(arena *a, const char *first, const char *second) {
    size_t size = strlen(first) + strlen(second) + 1;
    char *text = arena_new(a, size, 1);
    if (text) (void)snprintf(text, size, "%s%s", first, second);
    return text;
}

gy_status gy_model_add_loss(gy_model *model, const char *output, gy_loss_fn loss, double weight) {
    if (!model_enter(model)) return GY_INVALID;
    if (!output || !loss || !isfinite(weight)) {
        error_set(&model->error, GY_INVALID,
                  "a loss needs an output, a function and a finite weight");
        return model_leave(model);
    }
    FOR_EACH (const term, other, model->losses)
        if (strcmp(other->output, output) == 0)
            error_set(&model->error, GY_INVALID, "the output \"%s\" has a loss already", output);
    term t = {arena_string(&model->arena, output), join(&model->arena, output, "/loss"), loss,
              weight};
    model_forget_passes(model);
    if (model->error.status == GY_OK) VEC_PUSH(&model->arena, model->losses, t);
    return model_leave(model);
}

gy_status gy_model_add_metric(gy_model *model, const char *output, const char *name,
                              gy_metric_fn measure, bool weighted) {
    if (!model_enter(model)) return GY_INVALID;
    if (!output || !name || !measure) {
        error_set(&model->error, GY_INVALID, "a metric needs an output, a name and a function");
        return model_leave(model);
    }
    const char *slash = strrchr(name, '/');
    bool taken = strcmp(slash ? slash + 1 : name, "loss") == 0 || strcmp(name, "epoch") == 0;
    FOR_EACH (const term, other, model->metrics) taken = taken || strcmp(other->name, name) == 0;
    if (taken) error_set(&model->error, GY_INVALID, "the name \"%s\" is taken in the output", name);
    term t = {arena_string(&model->arena, output), arena_string(&model->arena, name),
              .metric = measure, .weighted = weighted};
    model_forget_passes(model);
    if (model->error.status == GY_OK) VEC_PUSH(&model->arena, model->metrics, t);
    return model_leave(model);
}

const gy_field *gy_model_outputs(const gy_model *model, int64_t *count) {
    if (count) *count = model ? model->output.count : 0;
    return model ? model->output.at : NULL;
}

double gy_model_number(const gy_model *model, const char *path) {
    int64_t count;
    const gy_field *outputs = gy_model_outputs(model, &count);
    return gy_field_number(outputs, count, path);
}

void gy_model_cancel(gy_model *model) {
    if (model) atomic_store(&model->cancel, true);
}

void model_clear_output(gy_model *model) {
    arena_free(&model->output_arena);
    memset(&model->output, 0, sizeof model->output);
}

void *model_add_output(gy_model *model, const char *prefix, const char *path, gy_dtype dtype,
                       gy_shape shape) {
    arena *a = &model->output_arena;
    gy_field field = {join(a, prefix, path), {dtype, shape}};
    field.tensor.data = arena_new(a, (size_t)gy_shape_count(shape), (size_t)gy_dtype_size(dtype));
    bool added = field.path && field.tensor.data && VEC_PUSH(a, model->output, field);
    return added ? field.tensor.data : NULL;
}

gy_value model_forward(gy_trace *t, const gy_model *model, gy_value batch) {
    gy_value x = gy_kind_of(batch) == GY_KIND_TUPLE ? gy_at(batch, 0) : batch;
    gy_value outputs = model->forward(t, x, model->user);
    error e;
    error_clear(&e);
    bool agrees = gy_trace_status(t) != GY_OK ||
                  captured_check(model->options.weights, t->used_variables.at,
                                 t->used_variables.count, model->options.eager, &e);
    return agrees ? outputs : trace_raise(t, &e);
}

/* ---- Jobs */

static gy_data data_of(const gy_data *given) {
    gy_data data;
    error ignored = {0};
    options_read(&data, sizeof data, given, &ignored);
    return data;
}

static model_job open_for(gy_model *model, const gy_data *data, const gy_data_options *batching,
                          bool evaluates) {
    model_job job = {model};
    job.status = data_iterator(model ? model->context : NULL, data, batching, evaluates,
                               &job.iterator, &job.steps);
    job.is_ready = job.status == GY_OK && job.iterator == data_of(data).iterator;
    return job;
}

model_job job_open(gy_model *model, const gy_data *data, const gy_data_options *batching) {
    return open_for(model, data, batching, false);
}

/* Unless a model mixes rows, the size of a pass's batches does not change its result. */
enum { ROWS_OF_A_PASS = 128 };

model_job job_open_pass(gy_model *model, const gy_data *data, const gy_data_options *batching) {
    gy_data_options once;
    error e = {0};
    if (!options_read(&once, sizeof once, batching, &e)) return job_open(model, data, batching);
    once.size = sizeof once;
    once.epochs = 1;
    once.shuffle = false;
    if (model && !once.batch_size && !once.steps_per_epoch && !data_of(data).iterator)
        once.batch_size =
            ROWS_OF_A_PASS * (model->context->replica ? model->context->replica->count : 1);
    model_job job = open_for(model, data, &once, true);
    /* Arrays are read whole, even if an epoch of training covers only part of them. */
    if (!job.is_ready) job.steps = 0;
    return job;
}

static bool job_check(const model_job *job) {
    gy_model *m = job->model;
    if (!call_succeeded(m->context, job->status, &m->error)) return false;
    return job->steps > 0 || !iterator_is_endless(job->iterator) ||
           error_set(&m->error, GY_INVALID,
                     "the iterator repeats for ever, so it needs steps_per_epoch");
}

bool job_start(model_job *job, gy_fn step) {
    gy_model *m = job->model;
    stepper_settings settings = {
        .trains = job->optimizer != NULL,
        .use_function = m->options.eager ? GY_OFF : GY_ON,
        .use_while_loop = m->options.eager ? GY_OFF : GY_ON,
        .check_numerics = m->options.check_numerics,
        .rewinds = !job->optimizer,
        .step = step,
        .user = job,
        .weights = m->options.weights,
    };
    if (job_check(job)) job->stepper = stepper_new(m->context, job->iterator, &settings, &m->error);
    return job->stepper != NULL;
}

void job_close(model_job *job) {
    stepper_free(job->stepper);
    gy_iterator_free(job->iterator);
    *job = (model_job){0};
}

/* ---- Passes */

static model_job *pass_for(gy_model *m, const gy_iterator *data, gy_fn step) {
    for (model_job *pass = m->passes; pass < m->passes + KEPT_PASSES; pass++)
        if (pass->stepper && pass->stepper->settings.step == step &&
            iterator_covers(pass->iterator, data))
            return pass;
    model_job *pass = &m->passes[m->next_pass];
    m->next_pass = (m->next_pass + 1) % KEPT_PASSES;
    job_close(pass);
    pass->model = m;
    pass->status = iterator_stand_in(data, &pass->iterator);
    return job_start(pass, step) ? pass : NULL;
}

const stepper *model_run_pass(const model_job *given, gy_fn step, void *user) {
    gy_model *m = given->model;
    model_job *pass = job_check(given) ? pass_for(m, given->iterator, step) : NULL;
    if (!pass) return NULL;
    pass->user = user;
    /* Traced before the exchange, so that this data's bounds do not bind the program. */
    stepper_call call = {&m->cancel};
    if (!m->options.eager && !stepper_prepare(pass->stepper, &call, &m->error)) return NULL;
    iterator_exchange(pass->iterator, given->iterator);
    bool ran = stepper_loop(pass->stepper, given->steps ? given->steps : -1, &call, &m->error);
    iterator_exchange(pass->iterator, given->iterator);
    return ran ? pass->stepper : NULL;
}

void model_forget_passes(gy_model *model) {
    for (int i = 0; i < KEPT_PASSES; i++) job_close(&model->passes[i]);
}
