/* Trainers and evaluators: each runs one step function over the batches of an iterator.

   A step runs eagerly, compiled in a host loop, or inside one compiled loop. The mode, and the
   number of steps in a loop, change only the speed. Each step is a transaction: after an error or a
   cancel, the variables, the random stream and the iterator are those of the last whole step.

   The two compiled modes give identical bits, and the eager mode agrees with them within rounding.
   A step is compiled once for all batch sizes and loop lengths, and allocates nothing after its
   first runs. */
#ifndef GYRE_TRAIN_H
#define GYRE_TRAIN_H

#include "gyre/iterator.h"
#include "gyre/variable.h"

/* The i64 variable "global_step", made on first use, to which each step of a trainer adds one as it
   ends. Each model has its own (see weights.h). NULL on failure. */
GY_API gy_var *gy_global_step(gy_context *context);

/* Runs some steps, or with -1 all that the data has left. Where the data ends too soon, it returns
   GY_END_OF_DATA. A trainer's loop must add its steps to `gy_global_step`. */
typedef struct gy_loop {
    gy_status (*run)(void *user, int64_t steps);
    void *user;
    gy_release_fn release;
} gy_loop;

/* Runs once, before the first loop. `*loop` is the library's own, to be replaced; a copy of it
   stays usable, for a replacement that wraps it. */
typedef gy_status (*gy_build_loop_fn)(void *user, gy_loop *loop);

/* ---- Trainers */

typedef struct gy_trainer gy_trainer;

typedef struct gy_trainer_options {
    size_t size;
    gy_switch use_function; /* compile the step; default: on */
    /* compile the loop too, which needs `use_function`; default: the same as that */
    gy_switch use_while_loop;
    /* Steps that record no summary run a second program, without that work. This needs both
       `use_function` and `use_while_loop`. */
    bool use_summary_optimization;
    bool check_numerics; /* as in `gy_trace_options` */

    /* Hooks, which run on the host before and after each loop, in an eager trace. `begin` gets
       None. `end` gets the last step's result, and what it returns takes the place of that. */
    gy_fn begin, end;

    /* Gets the result of steps 0, n, 2n, ... of each loop, as soon as they are committed. */
    gy_host_fn host_call;
    int64_t host_call_every_n_steps; /* default 1 */

    gy_build_loop_fn build_loop;
    gy_release_fn release; /* gets `user` when the trainer is gone, or cannot be made */
} gy_trainer_options;

/* `step` maps a batch to its result, a nest of tensors or None, in a training trace. Without an
   iterator it gets None. The iterator is kept alive. All the callbacks get `user`. The result is
   copied in every step, so keep it small. */
GY_API gy_status gy_trainer_new(gy_context *context, gy_iterator *iterator, gy_fn step, void *user,
                                const gy_trainer_options *options, gy_trainer **out);
GY_API void gy_trainer_free(gy_trainer *trainer);

/* Later steps read this iterator, and are traced anew. */
GY_API gy_status gy_trainer_set_iterator(gy_trainer *trainer, gy_iterator *iterator);

/* Traces the step now, so that its variables exist before the first one runs. An eager trainer
   does so by running a step that it does not commit. */
GY_API gy_status gy_trainer_prepare(gy_trainer *trainer);

/* One loop: `begin`, the steps, `end`. If the data ends first, `end` still runs, and the status is
   GY_END_OF_DATA. If a step fails, the message names it, counting from 1. */
GY_API gy_status gy_trainer_train(gy_trainer *trainer, int64_t steps);

/* The output of the latest loop: its metrics, and the last step's result, where a lone tensor is
   called "loss". The fields last until the next loop. */
GY_API const gy_field *gy_trainer_outputs(const gy_trainer *trainer, int64_t *count);

/* One of those as a number; NaN if there is none at `path`, or if it is not a single element. */
GY_API double gy_trainer_number(const gy_trainer *trainer, const char *path);

/* Makes the `gy_trainer_train` in progress, or else the next one, return GY_CANCELLED, even from an
   endless loop inside a step. Safe from any thread and from a signal handler. */
GY_API void gy_trainer_cancel(gy_trainer *trainer);

/* ---- Evaluators. Their functions work as those of trainers do. */

typedef struct gy_evaluator gy_evaluator;

typedef struct gy_evaluator_options {
    size_t size;
    gy_switch use_function;   /* default: on */
    gy_switch use_while_loop; /* default: off */
    /* Start each evaluation from the first batch, and leave the iterator where it stood; if off, go
       on from where the last one stopped. Default: on. */
    gy_switch recreate_iterator_for_each_eval;
    bool check_numerics;

    /* state = begin(None); for each step, state = reduce((state, result)); output = end(state).
       `reduce` is traced with the step, and the other two are hooks. The state is a nest of tensors
       and Nones, whose structure and sizes may change as it goes. By default it is None, stays as
       it is, and is the output. Each change in its structure or types compiles another program. A
       state that only grows costs one more compilation at most. */
    gy_fn begin, reduce, end;

    gy_build_loop_fn build_loop;
    gy_release_fn release;
} gy_evaluator_options;

/* As `gy_trainer_new`, but the step is traced with training mode off. */
GY_API gy_status gy_evaluator_new(gy_context *context, gy_iterator *iterator, gy_fn step,
                                  void *user, const gy_evaluator_options *options,
                                  gy_evaluator **out);
GY_API void gy_evaluator_free(gy_evaluator *evaluator);
GY_API gy_status gy_evaluator_set_iterator(gy_evaluator *evaluator, gy_iterator *iterator);
GY_API gy_status gy_evaluator_prepare(gy_evaluator *evaluator);

/* Runs at most `steps` steps, or with -1 any number. The end of the data is no error, but -1 with
   data that repeats for ever is. */
GY_API gy_status gy_evaluator_evaluate(gy_evaluator *evaluator, int64_t steps);

/* The metrics, and what `end` returned, where a lone tensor is called "result". */
GY_API const gy_field *gy_evaluator_outputs(const gy_evaluator *evaluator, int64_t *count);

/* One of those as a number; NaN if there is none at `path`, or if it is not a single element. */
GY_API double gy_evaluator_number(const gy_evaluator *evaluator, const char *path);

GY_API void gy_evaluator_cancel(gy_evaluator *evaluator);

#endif
