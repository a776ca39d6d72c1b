/* Trainers and evaluators: the two public faces of a stepper. */
#include <inttypes.h>

#include "base/context.h"
#include "train/stepper.h"

gy_var *gy_global_step(gy_context *context) {
    error e = {0};
    gy_var *var = global_step_declare(context, &e);
    context_report(context, &e);
    return var;
}

/* ---- Both */

static gy_status create(gy_context *context, gy_iterator *iterator,
                        const stepper_settings *settings, stepper **out, error *e) {
    *out = stepper_new(context, iterator, settings, e);
    if (*out) return GY_OK;
    error_prepend(e, settings->trains ? "trainer" : "evaluator");
    return context ? context_report(context, e) : GY_INVALID;
}

static gy_status set_iterator(stepper *r, gy_iterator *iterator) {
    if (!r) return GY_INVALID;
    error e = {0};
    stepper_set_iterator(r, iterator, &e);
    return context_report(r->context, &e);
}

static gy_status prepare(stepper *r) {
    if (!r) return GY_INVALID;
    error e = {0};
    stepper_prepare(r, &(stepper_call){&r->cancel}, &e);
    return call_end(r->context, &r->cancel, &e);
}

static gy_status loop(stepper *r, int64_t steps) {
    if (!r) return GY_INVALID;
    error e;
    error_clear(&e);
    stepper_loop(r, steps, &(stepper_call){&r->cancel}, &e);
    return call_end(r->context, &r->cancel, &e);
}

static const gy_field *output(const stepper *r, int64_t *count) {
    if (count) *count = r ? r->output_count : 0;
    return r ? r->output : NULL;
}

static void cancel(stepper *r) {
    if (r) atomic_store(&r->cancel, true);
}

/* ---- Trainers */

gy_status gy_trainer_new(gy_context *context, gy_iterator *iterator, gy_fn step, void *user,
                         const gy_trainer_options *options, gy_trainer **out) {
    error e = {0};
    gy_trainer_options o;
    options_read(&o, sizeof o, options, &e);
    if (!out) error_set(&e, GY_INVALID, "`out` is NULL");
    if (o.host_call_every_n_steps < 0)
        error_set(&e, GY_INVALID, "host_call_every_n_steps must be at least 1");
    const gy_replica *self = gy_context_replica(context);
    if (self && !o.host_call_every_n_steps)
        o.host_call_every_n_steps = self->config->host_call_every_n_steps;
    stepper_settings settings = {
        .trains = true,
        .use_function = o.use_function,
        .use_while_loop = o.use_while_loop,
        .use_summary_optimization = o.use_summary_optimization,
        .check_numerics = o.check_numerics,
        .step = step,
        .begin = o.begin,
        .end = o.end,
        .host_call = o.host_call,
        .host_call_every_n_steps = size_max(o.host_call_every_n_steps, 1),
        .build_loop = o.build_loop,
        .user = user,
        .release = o.release,
    };
    stepper *r;
    gy_status status = create(context, iterator, &settings, &r, &e);
    if (out) *out = (gy_trainer *)r;
    return status;
}

void gy_trainer_free(gy_trainer *trainer) { stepper_free((stepper *)trainer); }

gy_status gy_trainer_set_iterator(gy_trainer *trainer, gy_iterator *iterator) {
    return set_iterator((stepper *)trainer, iterator);
}

gy_status gy_trainer_prepare(gy_trainer *trainer) { return prepare((stepper *)trainer); }

gy_status gy_trainer_train(gy_trainer *trainer, int64_t steps) {
    if (trainer && steps < 0)
        return context_fail(trainer->stepper.context, GY_INVALID,
                            "train: the number of steps cannot be %" PRId64, steps);
    return loop((stepper *)trainer, steps);
}

const gy_field *gy_trainer_outputs(const gy_trainer *trainer, int64_t *count) {
    return output((const stepper *)trainer, count);
}

double gy_trainer_number(const gy_trainer *trainer, const char *path) {
    int64_t count;
    const gy_field *outputs = gy_trainer_outputs(trainer, &count);
    return gy_field_number(outputs, count, path);
}

void gy_trainer_cancel(gy_trainer *trainer) { cancel((stepper *)trainer); }

/* ---- Evaluators */

gy_status gy_evaluator_new(gy_context *context, gy_iterator *iterator, gy_fn step, void *user,
                           const gy_evaluator_options *options, gy_evaluator **out) {
    error e = {0};
    gy_evaluator_options o;
    options_read(&o, sizeof o, options, &e);
    if (!out) error_set(&e, GY_INVALID, "`out` is NULL");
    switch_check(o.recreate_iterator_for_each_eval, "recreate_iterator_for_each_eval", &e);
    stepper_settings settings = {
        .use_function = o.use_function,
        .use_while_loop = o.use_while_loop,
        .check_numerics = o.check_numerics,
        .rewinds = o.recreate_iterator_for_each_eval != GY_OFF,
        .step = step,
        .begin = o.begin,
        .reduce = o.reduce,
        .end = o.end,
        .build_loop = o.build_loop,
        .user = user,
        .release = o.release,
    };
    stepper *r;
    gy_status status = create(context, iterator, &settings, &r, &e);
    if (out) *out = (gy_evaluator *)r;
    return status;
}

void gy_evaluator_free(gy_evaluator *evaluator) { stepper_free((stepper *)evaluator); }

gy_status gy_evaluator_set_iterator(gy_evaluator *evaluator, gy_iterator *iterator) {
    return set_iterator((stepper *)evaluator, iterator);
}

gy_status gy_evaluator_prepare(gy_evaluator *evaluator) { return prepare((stepper *)evaluator); }

gy_status gy_evaluator_evaluate(gy_evaluator *evaluator, int64_t steps) {
    error e = {0};
    if (evaluator && !check_eval_steps(&evaluator->stepper, steps, &e))
        return context_report(evaluator->stepper.context, &e);
    return loop((stepper *)evaluator, steps);
}

const gy_field *gy_evaluator_outputs(const gy_evaluator *evaluator, int64_t *count) {
    return output((const stepper *)evaluator, count);
}

double gy_evaluator_number(const gy_evaluator *evaluator, const char *path) {
    int64_t count;
    const gy_field *outputs = gy_evaluator_outputs(evaluator, &count);
    return gy_field_number(outputs, count, path);
}

void gy_evaluator_cancel(gy_evaluator *evaluator) { cancel((stepper *)evaluator); }
