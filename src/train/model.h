/* A model's insides: its forward function, its losses and metrics, and its latest output. */
#ifndef GYRE_TRAIN_MODEL_H
#define GYRE_TRAIN_MODEL_H

#include "gyre/fit.h"
#include "train/stepper.h"
#include "variables/weights.h"

/* A loss or a metric of one output. */
typedef struct term {
    const char *output, *name;
    gy_loss_fn loss;
    double weight;
    gy_metric_fn metric;
    bool weighted;
} term;

/* What a step needs to know: the `user` of a model's steppers. */
typedef struct model_job {
    gy_model *model;
    const gy_optimizer *optimizer; /* NULL unless it trains */
    bool is_ready;                 /* the user made the iterator */
    gy_iterator *iterator;
    int64_t steps; /* in an epoch; 0 if unknown */
    gy_status status;
    stepper *stepper;
    void *user; /* of the call in progress */
} model_job;

enum { KEPT_PASSES = 8 };

struct gy_model {
    gy_context *context;
    gy_fn forward;
    void *user;
    gy_model_options options;
    atomic_bool cancel;
    bool busy;
    weights_visit visit; /* to `options.weights`, during a call that runs the model */
    error error;         /* of the call in progress, and of both arenas */
    arena arena, output_arena;
    VEC(term) losses, metrics;
    VEC(gy_field) output;
    /* What evaluate and predict have compiled, over stand-in iterators. Each in turn is replaced.
     */
    model_job passes[KEPT_PASSES];
    int next_pass;
};

/* Makes the job's iterator, and so takes charge of the data's `release`, even without a model. */
model_job job_open(gy_model *model, const gy_data *data, const gy_data_options *batching);

/* The same for one pass in order. */
model_job job_open_pass(gy_model *model, const gy_data *data, const gy_data_options *batching);

/* Makes the stepper, whose `step` gets the job. */
bool job_start(model_job *job, gy_fn step);

void job_close(model_job *job);

/* Runs `step` over the data of a job that is only open, by way of one of the model's passes, which
   gets `user`. Returns the stepper, or NULL on failure. */
const stepper *model_run_pass(const model_job *given, gy_fn step, void *user);

/* Has the next calls trace anew. */
void model_forget_passes(gy_model *model);

/* The model's outputs for a batch. */
gy_value model_forward(gy_trace *t, const gy_model *model, gy_value batch);

/* The step of `gy_model_fit` and `gy_model_evaluate`, in objective.c. */
gy_value model_step(gy_trace *t, gy_value batch, void *job);

/* Around each call that runs the model. The first enters its weights, and `model_leave` reports
   the model's error. */
bool model_enter_run(gy_model *model);
gy_status model_leave(gy_model *model);

void model_clear_output(gy_model *model);

/* Appends a field of zeros to the output, and returns its data. */
void *model_add_output(gy_model *model, const char *prefix, const char *path, gy_dtype dtype,
                       gy_shape shape);

#endif
