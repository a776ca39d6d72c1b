/* The controller: the outer loop that trains, evaluates, saves checkpoints and writes summaries.
   Stopped or killed at any moment, the same program resumes and ends with the same bits.

   That needs the same thread count and instruction set. A checkpoint holds every variable (in
   `gy_model_fit`, those of the model), the iterator's position, the progress of early stopping, and
   the seed, which an unseeded context adopts. An evaluation leaves the random stream as it was, and
   the iterator too if it shares the trainer's. Two things are not repeatable after a restart:
   variables that the evaluator's own step assigns, and the position of an evaluator whose
   `recreate_iterator_for_each_eval` is off. */
#ifndef GYRE_CONTROLLER_H
#define GYRE_CONTROLLER_H

#include "gyre/train.h"

typedef struct gy_controller gy_controller;

typedef enum gy_unit { GY_STEPS = 0, GY_SECONDS = 1 } gy_unit;

/* The length of a loop, which is positive. With a duration, the first loop has one step, and later
   loops are sized from the mean step time of the last 20. After 20 loops, the size stays fixed
   while step times deviate by less than 0.03 s, and either the last loop is within 10% of the
   duration or their mean is within 5%. */
typedef struct gy_iterations {
    int64_t value;
    gy_unit unit;
} gy_iterations;

/* Reads a count such as "100", or a duration such as "30s", "5m" or "1h". The context only takes
   the message, and may be NULL. */
GY_API gy_status gy_iterations_parse(gy_context *context, const char *text, gy_iterations *out);

typedef enum gy_log_level { GY_LOG_INFO = 0, GY_LOG_WARNING = 1 } gy_log_level;

typedef struct gy_controller_options {
    size_t size;
    gy_iterations iterations_per_loop; /* required with a trainer, except under `gy_replicate` */

    /* With a trainer, this folder is made if it is missing, and is locked so that no other
       controller can train in it. The lock holds in this process and in others, but a forked child
       does not keep it. */
    const char *checkpoint_dir;
    /* A checkpoint is written after the first loop, at the end, and after any loop that ends this
       many steps or more past the last one. So 10 steps in loops of 2, with an interval of 5, save
       at 2, 8 and 10. If an evaluation falls on the same step, it comes first.

       If this is unset, a checkpoint is written after the first loop and then once a minute,
       besides the forced ones. Each of those automatic ones lasts only until the next checkpoint is
       written. */
    int64_t checkpoint_interval;
    int64_t max_to_keep;           /* default: all */
    gy_status (*init)(void *user); /* runs if there is no checkpoint to restore */

    /* The folder for TensorBoard's event files. They get the numbers in the output of each loop and
       evaluation, "steps_per_second", and what `gy_summary` records. */
    const char *summary_dir;
    const char *eval_summary_dir; /* default: the same, with "eval/" before each tag */
    int64_t summary_interval; /* a multiple of the steps per loop; needs a folder; default: never */

    /* The path of a number in an evaluation's output. The controller keeps the variables of the
       evaluation where that number was best: in "best.safetensors" among the checkpoints, or else
       in memory. It knows whether lower or higher is better for the functions of metrics.h other
       than the mean, and for a path whose last part is "loss", "accuracy", "perplexity",
       "squared_error" or "absolute_error". Any other needs `lower_is_better` or
       `higher_is_better`. */
    const char *best_metric;
    bool lower_is_better;
    int64_t patience; /* stop after this many evaluations in a row that are no better */

    bool progress; /* on standard error: a bar if that is a terminal, and otherwise plain lines */
    /* Gets the lines that `progress` would print, and all warnings. With neither of the two,
       nothing is printed. */
    void (*log)(void *user, gy_log_level level, const char *line);
    void *user;
    gy_release_fn release; /* gets `user` when the controller is gone, or cannot be made */
    bool higher_is_better;
    /* An evaluation is better only if it beats the best by more than this. A smaller gain keeps no
       variables, and uses up patience. */
    double min_delta;
} gy_controller_options;

/* Takes a trainer, an evaluator or both, and keeps them alive. Restores the newest checkpoint. If
   that is damaged, there is a warning, the one before it is used, and a controller with a trainer
   adds ".damaged" to the bad one's name. If all are damaged, the status is GY_BAD_FILE and nothing
   is renamed.

   It is GY_INVALID, with a list of the differences, if a name, type or shape does not match. It is
   also an error if the context was given another seed, if the dataset differs in size, seed or
   transforms, or if the best variables were chosen on other arrays.

   Tracing creates the variables, so the controller traces its steps before it restores. For an
   eager trainer, it runs one step and discards the result. If that step would not reach some
   variables, create them beforehand with `gy_var_create`. */
GY_API gy_status gy_controller_new(gy_context *context, gy_trainer *trainer,
                                   gy_evaluator *evaluator, const gy_controller_options *options,
                                   gy_controller **out);
GY_API void gy_controller_free(gy_controller *controller);

typedef struct gy_controller_train_options {
    size_t size;
    gy_switch checkpoint_at_completion; /* default: on */
} gy_controller_train_options;

/* Trains until the global step is `step`. After each loop come the actions, the log, the summaries,
   and a checkpoint if one is due. If the data ends first, saves a checkpoint and returns
   GY_END_OF_DATA.

   If the global step is there already, there is nothing to do but warn, in case the model has
   changed. Two such cases are errors, because they would wrongly pass for training:
   - Something other than this trainer or its folder advanced the step, which the whole context
     shares. Ask for a later step, or set `gy_global_step` to 0.
   - The folder's finished run was trained on other data. A run that has steps left goes on with the
     new data.

   To recognise other data, Gyre hashes the arrays (a sample of those over 256 MiB) and the first
   batch of a pass. It misses changes in a generator's later batches, and all changes if the
   generator's first batch is random. */
GY_API gy_status gy_controller_train(gy_controller *controller, int64_t step,
                                     const gy_controller_train_options *options);

/* As `gy_evaluator_evaluate`, with actions, log and summaries. The evaluator has the output.
   Without a trainer, an `init` or a `best_metric`, a folder that had no checkpoint is an error. */
GY_API gy_status gy_controller_evaluate(gy_controller *controller, int64_t steps);

/* Trains until `step`, or until the patience runs out, and then saves a checkpoint. It evaluates
   for `eval_steps` after every `eval_interval` steps and at the end. If `eval_interval` is 0, it
   evaluates only at the end. An evaluation may cut a loop short. */
GY_API gy_status gy_controller_train_and_evaluate(gy_controller *controller, int64_t step,
                                                  int64_t eval_steps, int64_t eval_interval);

typedef struct gy_continuous_options {
    size_t size;
    const double *timeout;          /* seconds to wait for a new checkpoint; default: forever */
    bool (*timeout_fn)(void *user); /* asked after each timeout: false means wait again */
    void *user;
} gy_continuous_options;

/* For a controller without a trainer: evaluates the newest checkpoint, and then each newer one that
   it finds, looking once a second. Ends at a timeout, or when the patience runs out. */
GY_API gy_status gy_controller_evaluate_continuously(gy_controller *controller, int64_t steps,
                                                     const gy_continuous_options *options);

/* Forces a checkpoint, unless this step has one. If the disk is full, the status is GY_IO_ERROR,
   earlier checkpoints stay, and the call can be repeated.

   Weights that have become NaN or infinite are never saved, and are never the best. The call that
   would save them gives GY_CHECK_FAILED, except that the once-a-minute checkpoint only warns.
   Infinities and NaN that a variable held when it or the controller was made, as in a mask, are
   allowed. So is any infinity in a frozen variable of yours. */
GY_API gy_status gy_controller_save(gy_controller *controller);

/* Sets the variables to those of the best evaluation, except the step and the random counter. */
GY_API gy_status gy_controller_restore_best(gy_controller *controller);

/* Makes the call in progress, or else the next one, save a checkpoint of the last whole step and
   return GY_CANCELLED. Safe from any thread and from a signal handler. It takes effect at the next
   trip of any loop, also inside a step. A single op, and a callback of yours, always run to their
   end. */
GY_API void gy_controller_cancel(gy_controller *controller);

/* ---- Actions */

typedef enum gy_phase { GY_AFTER_TRAINING = 0, GY_AFTER_EVALUATION = 1 } gy_phase;

typedef gy_status (*gy_condition_fn)(void *user, const gy_field *output, int64_t count,
                                     bool *holds);

/* After each loop or evaluation, hands its output to the actions in order, if `condition` holds or
   is NULL. Any status but GY_OK ends the controller's call, and GY_CANCELLED does so as a cancel
   does. `release` gets `user` when the controller is gone, or at once on failure. */
GY_API gy_status gy_controller_add_actions(gy_controller *controller, gy_phase phase,
                                           gy_condition_fn condition, const gy_host_fn *actions,
                                           int64_t count, void *user, gy_release_fn release);

/* The best value so far of one number in an output, for conditions of your own. */
typedef struct gy_best gy_best;

typedef struct gy_best_options {
    size_t size;
    bool lower_is_better;
    const char *file; /* JSON that keeps the value between runs; it is replaced atomically */
    bool higher_is_better;
    double min_delta; /* a value is better only if it beats the best by more than this */
} gy_best_options;

/* `metric` is the number's path. The options must say whether lower or higher is better, unless the
   path tells that, as it can for a controller's `best_metric`. A `file` that exists is read now. */
GY_API gy_status gy_best_new(gy_context *context, const char *metric,
                             const gy_best_options *options, gy_best **out);
GY_API void gy_best_free(gy_best *best);

/* The best value so far, or NaN if none has been recorded. */
GY_API double gy_best_value(const gy_best *best);

/* Whether the output is strictly better; NaN and infinities never are. It is an error if the metric
   is not in it. Only `gy_best_commit` records a better value. */
GY_API gy_status gy_best_test(const gy_best *best, const gy_field *output, int64_t count,
                              bool *better);
GY_API gy_status gy_best_commit(gy_best *best, const gy_field *output, int64_t count, bool *better);

#endif
