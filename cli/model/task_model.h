/* Defines a model, and the `task`: the functions through which the commands train and use any kind
   of model. */
#ifndef CLI_TASK_MODEL_H
#define CLI_TASK_MODEL_H

#include <gyre/gyre.h>

#include "base/string_set.h"
#include "model/options.h"

/* Every weight's name begins with this scope; an optimizer's state and carried states do not. */
#define WEIGHTS "model"

typedef struct task task;

typedef struct model {
    const task *task;
    options options;

    /* Taken from the training data. Each task uses some. */
    names vocabulary; /* entry i has the number i + 1, and 0 is for all that is not in it */
    names classes;
    names columns;       /* the target, and then the other inputs */
    LIST(double) scales; /* for each column */
    cJSON *facts;        /* whatever else the task must remember, or NULL */
    const void *initial; /* in training only: what the task makes its first weights from */

    gy_context *context;
    int64_t step; /* at which the weights were taken */
} model;

/* A file's content, in the task's own form. When it is only evaluated, all of it is held out. */
typedef struct examples {
    void *content;
    int64_t training, held_out; /* counts of the task's `unit` */
    int64_t steps_per_epoch, held_out_steps;
    uint64_t fingerprint; /* of the content, however the file spelled it */
} examples;

/* How long a run is, and how many steps lie between its evaluations. */
typedef struct schedule {
    int64_t steps, interval;
} schedule;

typedef enum part { TRAINING, HELD_OUT } part;

struct task {
    const char *name, *title, *unit, *loss_unit;
    unsigned command;
    options defaults;
    const task *with_cell;   /* if not NULL, this takes over for a model that has a --cell */
    int64_t epochs;          /* unless the user gives a length */
    const char *best_metric; /* whose lowest value chooses the weights; default "loss" */
    gy_method method;
    double weight_decay;
    const char *input; /* the leaf of a batch that --partition cuts */
    int64_t input_rank;

    /* If it `learns`, sets the model's vocabulary, classes or columns, and splits the data. */
    bool (*read)(model *m, const char *path, bool learns, examples *data);
    /* Whether the vocabulary, classes and columns are fit for use, after they were read from a
       folder. */
    bool (*is_whole)(const model *m);

    /* Optional. Gives the steps of a run for which the user gives no length, and the interval of
       any run. Where it gives 0, the usual rule applies. */
    schedule (*plan)(const model *m, const examples *data);

    /* Makes a dataset of one pass over a part. */
    gy_status (*batches)(const model *m, const examples *data, part p, gy_dataset **out);

    /* These two get the model. The first maps a batch to what is minimised, and records the metric
       "loss". The second declares its own inputs, and gives a dict of outputs. */
    gy_fn loss, infer;

    /* Optional. Traces a step of training, in place of minimising `loss` with the optimizer. */
    void (*learn)(const model *m, const gy_optimizer *optimizer, gy_value batch);

    /* Like `infer`, for one example and with bounds; and the comment that tells C users of it. */
    gy_fn exported;
    const char *exported_usage;

    /* Optional. After training, fits variables under WEIGHTS to the held-out part, such as the
       widths of intervals. The task must also work without them, since a run that is killed
       saves its weights before they exist. */
    bool (*calibrate)(model *m, const examples *data);

    /* Adds "loss" and the task's other figures on the held-out part to `results`, and unless `page`
       is NULL, the task's part of the report to that. */
    bool (*measure)(model *m, const examples *data, cJSON *results, buffer *page);
    /* Optional. Adds what the report opens with, above the figures. */
    bool (*headline)(model *m, const examples *data, buffer *page);
    /* Optional. After the figures are taken, trains the model on the held-out part too. */
    bool (*complete)(model *m, const examples *data);
    /* Prints CSV. NULL if the task has no predictions. */
    bool (*predict)(model *m, const char *path);
};

/* Whether the model has columns, and a sound scale for each. */
bool columns_are_whole(const model *m);

static inline const char *task_best_metric(const task *t) {
    return t->best_metric ? t->best_metric : "loss";
}

/* Makes the model's context, from its options. */
bool model_start(model *m);

/* Whether a call on the model's context succeeded. If not, records its message. */
bool succeeded(const model *m, gy_status status);

/* An evaluator of the task's loss on the held-out part. */
gy_status model_evaluator(model *m, const examples *data, gy_evaluator **out);

/* Compiles the task's `infer` or `exported`. */
gy_status model_program(model *m, gy_fn network, gy_program **out);

/* Gives a run of the task's `infer`. */
gy_status model_compile(model *m, gy_run **out);

/* Binds the fields to the inputs of their names, runs, and describes one output. */
gy_status model_run(gy_run *run, const gy_field *inputs, int64_t count, const char *name,
                    gy_tensor *output);

/* The chosen kind of cell, with its weights under WEIGHTS/NAME/LAYER. */
gy_cell model_cell(gy_trace *t, const model *m, const char *name, int64_t layer);

/* All the layers, with dropout between them. */
gy_cell model_stack(gy_trace *t, const model *m);

#endif
