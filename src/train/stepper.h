/* What trainers and evaluators share: a step function, run in one of three modes.

   The stepper picks a program, calls it for some steps, and then reads how many were committed and
   what the last one left as its result. Nothing in the program calls back. An evaluation's state is
   that result too, so it survives any failure and may change its structure. */
#ifndef GYRE_TRAIN_STEPPER_H
#define GYRE_TRAIN_STEPPER_H

#include <stdatomic.h>

#include "gyre/program.h"
#include "gyre/train.h"
#include "io/events.h"
#include "nn/metrics.h"
#include "train/lockstep.h"
#include "train/nest_record.h"
#include "train/status.h"
#include "train/step_count.h"
#include "train/summary.h"
#include "variables/weights.h"

typedef enum stepper_mode { MODE_EAGER, MODE_HOST_LOOP, MODE_COMPILED_LOOP } stepper_mode;

typedef struct stepper_settings {
    bool trains;
    gy_switch use_function, use_while_loop;
    bool use_summary_optimization, check_numerics, rewinds;
    gy_fn step, begin, reduce, end;
    gy_host_fn host_call;
    int64_t host_call_every_n_steps;
    gy_build_loop_fn build_loop;
    void *user;
    gy_release_fn release;
    gy_weights *weights; /* a model's; by default, see `weights_for_stepper` */
} stepper_settings;

/* What the caller lends a stepper for one loop. */
typedef struct stepper_call {
    atomic_bool *cancel;
    event_file *events; /* NULL: no summaries */
    const char *tag_prefix;
    int64_t summary_interval; /* 0: none inside steps */
    bool keep_metrics;        /* go on adding to those of earlier loops */
} stepper_call;

/* One tracing of the step. */
typedef struct variant {
    int64_t summary_interval;
    outline *state, *result;
    gy_run *run; /* NULL if it is eager */
} variant;

enum { MAX_VARIANTS = 8 };

typedef struct stepper {
    metric_table metrics; /* first, so that a pointer to either serves as a trace's attachment */
    gy_context *context;
    atomic_int references;
    atomic_bool cancel; /* for calls that do not come from a controller */
    stepper_settings settings;
    stepper_mode mode;
    gy_iterator *iterator;
    gy_weights *weights; /* what names mean to its steps */
    gy_var *global_step;
    gy_loop loop;
    variant variants[MAX_VARIANTS]; /* the newest first */
    int variant_count;
    record record; /* the last step's result, or the state */
    gy_field *output;
    int64_t output_count, output_capacity;
    lockstep lockstep;

    /* The loop in progress. */
    const stepper_call *call;
    weights_visit visit;
    summary_sink summaries;
    int64_t done;  /* steps of this loop */
    int64_t step;  /* the global step, as the latest of them left it */
    int64_t first; /* the program's input: the number that messages give to its first step */

    /* While a step or a hook is being traced. */
    variant draft;
    gy_value records;      /* whether summaries record, or None if they never do */
    gy_value summary_step; /* the step that they are for */

    error error;
} stepper;

struct gy_trainer {
    stepper stepper;
};

struct gy_evaluator {
    stepper stepper;
};

/* Gives NULL if `e` holds a failure already, or gets one. Takes care of `settings->release`. */
stepper *stepper_new(gy_context *context, gy_iterator *iterator, const stepper_settings *settings,
                     error *e);
stepper *stepper_retain(stepper *r);
void stepper_free(stepper *r);

/* These three fail with the cause in `e`. */
bool stepper_set_iterator(stepper *r, gy_iterator *iterator, error *e);
bool stepper_prepare(stepper *r, const stepper_call *call, error *e);

/* `begin`, the steps and `end`; with -1 steps, all that the data has. */
bool stepper_loop(stepper *r, int64_t steps, const stepper_call *call, error *e);

/* The library's own loop, in step_loop.c. It leaves its failure in the stepper. */
gy_status stepper_steps(void *user, int64_t steps);

/* Also there, and failing likewise. */
bool stepper_trace_ahead(stepper *r);
bool stepper_hook(stepper *r, gy_fn hook, bool keeps_result);
void stepper_drop_variants(stepper *r);

bool check_eval_steps(const stepper *r, int64_t steps, error *e);

#endif
