/* Fit and evaluate: a model's step under a controller, whose rounds are the epochs. */
#include <string.h>

#include "base/context.h"
#include "data/iterator.h"
#include "nn/optimizer.h"
#include "train/controller.h"
#include "train/model.h"

#define VALIDATION "validation/"

typedef struct fit {
    gy_model *model;
    gy_fit_options options;
    model_job training, validation;
} fit;

/* A model's steppers give nothing but metrics, which are f64 scalars. */
static bool copy_metrics(gy_model *m, const char *prefix, const stepper *r) {
    for (int64_t i = 0; r && i < r->output_count; i++) {
        double *value = model_add_output(m, prefix, r->output[i].path, GY_F64, GY_SCALAR);
        if (!value) return false;
        *value = *(const double *)r->output[i].tensor.data;
    }
    return true;
}

static bool gather_epoch(const fit *f, int64_t epoch) {
    model_clear_output(f->model);
    int64_t *number = model_add_output(f->model, "", "epoch", GY_I64, GY_SCALAR);
    if (number) *number = epoch;
    return number && copy_metrics(f->model, "", f->training.stepper) &&
           copy_metrics(f->model, VALIDATION, f->validation.stepper);
}

static bool after_epoch(void *user, int64_t epoch, error *e) {
    const fit *f = user;
    const gy_model *m = f->model;
    if (!gather_epoch(f, epoch)) return error_set(e, m->error.status, "%s", m->error.message);
    gy_host_fn callback = f->options.after_epoch;
    return !callback ||
           callback_succeeded(m->context, callback(f->options.user, m->output.at, m->output.count),
                              "after_epoch", e);
}

static gy_status run_epochs(fit *f, gy_controller *c, int64_t epochs) {
    controller_share_cancel(c, &f->model->cancel);
    int64_t step = step_of(c->saver.global_step);
    /* Otherwise one call after another would shuffle alike. */
    bool is_fresh = !f->training.is_ready || f->training.steps == 0;
    gy_status status =
        is_fresh && !c->saver.has_saved ? gy_iterator_rewind(f->training.iterator, step) : GY_OK;
    if (status != GY_OK) return status;
    if (!gather_epoch(f, c->saver.standing.rounds)) return f->model->error.status;

    status = controller_run(
        c, &(schedule){INT64_MAX, epochs ? epochs : 1, f->training.steps, -1, after_epoch, f});
    bool has_trained = step_of(c->saver.global_step) != step || c->saver.standing.rounds > 0;
    if (status == GY_END_OF_DATA && has_trained) {
        report_line(&c->reporter, GY_LOG_WARNING, "training ends early: %s",
                    gy_context_message(c->context));
        status = GY_OK;
    }
    return status == GY_OK && c->saver.best_variables ? gy_controller_restore_best(c) : status;
}

static void fit_model(fit *f, const gy_data_options *batching, gy_controller_options *control) {
    gy_model *m = f->model;
    gy_data_options o;
    if (!f->training.optimizer) error_set(&m->error, GY_INVALID, "fit: the optimizer is NULL");
    if (f->validation.iterator && iterator_is_endless(f->validation.iterator))
        error_set(&m->error, GY_INVALID, "validation: the iterator repeats for ever");
    if (f->training.optimizer && f->training.optimizer->context == m->context)
        weights_train_with(m->options.weights, f->training.optimizer->step);
    if (m->error.status != GY_OK || !job_start(&f->training, model_step) ||
        (f->options.validation && !job_start(&f->validation, model_step)) ||
        !options_read(&o, sizeof o, batching, &m->error)) {
        if (control->release) control->release(control->user);
        return;
    }
    control->size = sizeof *control;
    if (control->best_metric && strncmp(control->best_metric, VALIDATION, strlen(VALIDATION)) == 0)
        control->best_metric += strlen(VALIDATION);
    const gy_replica *self = gy_context_replica(m->context);
    if (control->iterations_per_loop.value == 0 &&
        !(self && self->config->iterations_per_loop.value))
        control->iterations_per_loop = (gy_iterations){1, GY_SECONDS};
    gy_controller *c;
    gy_status status = gy_controller_new(m->context, (gy_trainer *)f->training.stepper,
                                         (gy_evaluator *)f->validation.stepper, control, &c);
    call_succeeded(m->context, status == GY_OK ? run_epochs(f, c, o.epochs) : status, &m->error);
    gy_controller_free(c);
}

static bool is_ready(const gy_data *given) {
    gy_data data;
    return options_read(&data, sizeof data, given, &(error){GY_OK}) && data.iterator;
}

/* For ready batches, if the options are there for the sake of other data. */
static void drop_options_of_arrays(gy_data_options *o) {
    o->batch_size = o->input_count = o->output_count = 0;
}

static model_job open_training(gy_model *m, const gy_data *data, const gy_data *validation,
                               const gy_data_options *batching) {
    gy_data_options o;
    if (!is_ready(data) || !validation || is_ready(validation) ||
        !options_read(&o, sizeof o, batching, &(error){GY_OK}))
        return job_open(m, data, batching);
    o.size = sizeof o;
    drop_options_of_arrays(&o);
    return job_open(m, data, &o);
}

/* Steps that were given for the training data say nothing of the validation data. */
static model_job open_validation(gy_model *m, const gy_data *data,
                                 const gy_data_options *batching) {
    gy_data_options o;
    error ignored = {0};
    options_read(&o, sizeof o, batching, &ignored);
    o.size = sizeof o;
    o.steps_per_epoch = 0;
    if (is_ready(data)) drop_options_of_arrays(&o);
    return job_open_pass(m, data, &o);
}

gy_status gy_model_fit(gy_model *model, const gy_optimizer *optimizer, const gy_data *data,
                       const gy_data_options *batching, const gy_fit_options *options) {
    fit f = {model};
    gy_controller_options control;
    error e = {0};
    options_read(&f.options, sizeof f.options, options, &e);
    options_read(&control, sizeof control, f.options.controller, &e);
    if (f.options.validation) f.validation = open_validation(model, f.options.validation, batching);
    if (model && !call_succeeded(model->context, f.validation.status, &e))
        error_prepend(&e, "validation");
    f.training = open_training(model, data, f.options.validation, batching);
    f.training.optimizer = optimizer;

    bool entered = model && model_enter_run(model);
    if (entered) {
        model->error = e;
        model_forget_passes(model);
        /* The old output is freed last, since it may be this call's data. */
        arena old_output = model->output_arena;
        model->output_arena = (arena){old_output.allocator, old_output.error};
        model_clear_output(model);
        fit_model(&f, batching, &control);
        arena_free(&old_output);
    } else if (control.release) {
        control.release(control.user);
    }
    job_close(&f.training);
    job_close(&f.validation);
    return entered ? model_leave(model) : GY_INVALID;
}

gy_status gy_model_evaluate(gy_model *model, const gy_data *data, const gy_data_options *batching) {
    model_job job = job_open_pass(model, data, batching);
    bool entered = model_enter_run(model);
    if (entered) {
        const stepper *evaluator = model_run_pass(&job, model_step, NULL);
        model_clear_output(model);
        copy_metrics(model, "", evaluator);
    }
    job_close(&job);
    return entered ? model_leave(model) : GY_INVALID;
}
