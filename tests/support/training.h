/* Trainers and evaluators in each of their modes, some steps for them, and what they record. */
#ifndef GYRE_TESTS_TRAINING_H
#define GYRE_TESTS_TRAINING_H

#include "base/error.h"
#include "support/fixture.h"
#include "support/harness.h"

enum { STEP_EAGERLY, STEP_IN_HOST_LOOP, STEP_IN_COMPILED_LOOP, STEP_MODES };

#define FOR_EACH_STEP_MODE(mode) for (int mode = 0; mode < STEP_MODES; mode++)

/* These take over the iterator. The options need no size, and may be NULL. */
gy_trainer *trainer_in(int mode, gy_context *context, gy_iterator *iterator, gy_fn step, void *user,
                       const gy_trainer_options *options);
gy_evaluator *evaluator_in(int mode, gy_context *context, gy_iterator *iterator, gy_fn step,
                           void *user, const gy_evaluator_options *options);

/* The f64 scalar "w", which starts at 0. */
gy_var *scalar_weight(gy_trace *t);

/* w = w / 2 + mean(batch). Returns the new w. */
gy_value halve_and_add(gy_trace *t, gy_value batch, void *user);

/* Has the metrics "mean", of the batches, and "w". */
gy_value measure_mean(gy_trace *t, gy_value batch, void *user);

/* A small regression with all that makes a run hard to repeat: a shuffle, prefetching, a short
   batch in each pass, dropout and Adam. Its step takes no `user`. */
gy_iterator *regression_batches(gy_context *context, bool training);
gy_value regression_step(gy_trace *t, gy_value batch, void *user);

/* Text that callbacks append to, so that a test can compare what happened and in which order.
   `user` points to one, or to a struct that begins with one. */
typedef error diary;
#define note_in(user, ...) error_append((diary *)(user), __VA_ARGS__)

/* Notes "released ". */
void note_release(void *user);

/* A `log` that notes warnings in a diary. */
void note_warnings(void *user, gy_log_level level, const char *line);

/* "STEP:VALUE STEP:VALUE ...": the scalars with this tag, in all the event files of a folder. */
const char *recorded_scalars(const char *folder, const char *tag);

/* Compiles the outputs, and frees the trace. */
gy_run *run_of(gy_trace *t, gy_value outputs);

#endif
