/* Implements `gyre train`, which reads the data, claims the folder, runs a controller, and reports.

   Every replica has a copy of the `training`. The first replica of each process runs on the main
   thread, and reads the data for all. Only replica 0 touches the folder.

   Adam's learning rate warms up to --rate, and then falls in a line until the last step. A task's
   default number of epochs is kept between 400 and 30,000 steps, and the held-out part is evaluated
   up to 40 times in a run.

   A checkpoint is written at each evaluation and every minute. SIGINT, SIGTERM and SIGHUP save the
   last whole step and exit. */
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#include "base/message.h"
#include "commands.h"
#include "model/folder.h"
#include "model/replicas.h"
#include "model/resume.h"
#include "write/html_report.h"
#include "write/results.h"

typedef struct training {
    model *model;
    const char *file, *folder, *checkpoints, *events;
    examples data;
    cJSON *description, *history;
    int64_t last_step, interval; /* `interval` is the steps between evaluations */

    gy_optimizer *optimizer;
    gy_iterator *batches;
    gy_trainer *trainer;
    gy_evaluator *evaluator;
    gy_controller *controller;

    /* The training metrics, as means over the steps from `since` to `until`. */
    cJSON *means;
    int64_t since, until;
    time_t saved_at;
    int64_t step; /* where the training ended */
    bool was_stopped, shows_progress;
} training;

static int64_t step_now(const training *t) {
    return *(const int64_t *)gy_var_get(gy_global_step(t->model->context)).data;
}

/* ---- The plan */

static void plan(training *t) {
    /* By default, little data gets more passes and much data fewer. */
    enum { FEWEST_STEPS = 400, MOST_STEPS = 30000, FEWEST_EVALUATIONS = 10, MOST_EVALUATIONS = 40 };
    const model *m = t->model;
    const options *o = &m->options;
    int64_t epoch = t->data.steps_per_epoch;
    schedule own = m->task->plan ? m->task->plan(m, &t->data) : (schedule){0};
    if (o->steps || o->epochs)
        t->last_step =
            least(o->steps ? o->steps : INT64_MAX, o->epochs ? o->epochs * epoch : INT64_MAX);
    else if (own.steps)
        t->last_step = own.steps;
    else
        t->last_step = least(most(m->task->epochs * epoch, FEWEST_STEPS), MOST_STEPS);

    /* About once an epoch, but never so often that evaluating takes much of the time. */
    int64_t evaluations = least(most(t->last_step / epoch, FEWEST_EVALUATIONS), MOST_EVALUATIONS);
    t->interval = own.interval
                      ? own.interval
                      : most(divide_up(t->last_step, evaluations), 2 * t->data.held_out_steps);
    note("%s to train on and %" PRId64 " held out; up to %s, or %.3g epochs",
         counted(t->data.training, m->task->unit), t->data.held_out, counted(t->last_step, "step"),
         (double)t->last_step / (double)epoch);
}

/* ---- The history */

/* After a kill, the history may reach past the checkpoint. */
static void rewind_history(training *t) {
    cJSON *kept = cJSON_CreateArray();
    for (const cJSON *entry = t->history ? t->history->child : NULL; entry; entry = entry->next)
        if (json_number(entry, "step") > 0 && json_number(entry, "step") <= (double)step_now(t))
            cJSON_AddItemToArray(kept, cJSON_Duplicate(entry, true));
    t->history = kept;
    t->since = t->until = step_now(t);
    t->means = cJSON_CreateObject();
}

static bool has_reached_last_step(const training *t) {
    const cJSON *last = cJSON_GetArrayItem(t->history, cJSON_GetArraySize(t->history) - 1);
    return last && json_number(last, "step") >= (double)t->last_step;
}

static bool has_stopped_early(const training *t) {
    const cJSON *entry = history_best(t->history, task_best_metric(t->model->task));
    int64_t stale = 0, patience = t->model->options.patience;
    for (; entry && entry->next; entry = entry->next) stale++;
    return patience && stale >= patience;
}

/* ---- Actions */

static gy_status track_loop(training *t, const gy_field *output, int64_t count) {
    int64_t step = step_now(t);
    if (!isfinite(gy_field_number(output, count, "loss"))) {
        record_failure(EXIT_FAILED,
                       "the loss is no longer finite at step %" PRId64
                       "; try a lower --rate, with another --out",
                       step);
        return GY_CHECK_FAILED;
    }
    double share = (double)(step - t->until) / (double)(step - t->since);
    for (const gy_field *f = output; f < output + count; f++) {
        cJSON *mean = json_get(t->means, f->path);
        if (!mean) mean = cJSON_AddNumberToObject(t->means, f->path, 0);
        cJSON_SetNumberHelper(
            mean, mean->valuedouble + share * (gy_field_number(f, 1, f->path) - mean->valuedouble));
    }
    t->until = step;
    return GY_OK;
}

static gy_status after_loop(void *user, const gy_field *output, int64_t count) {
    enum { SECONDS_BETWEEN_SAVES = 60 };
    training *t = user;
    bool is_due = time(NULL) - t->saved_at >= SECONDS_BETWEEN_SAVES;
    gy_status status = replicas_led_by(t->model) ? track_loop(t, output, count) : GY_OK;
    if (status == GY_OK) status = replicas_any(t->model, &is_due);
    if (status != GY_OK || !is_due) return status;
    t->saved_at = time(NULL);
    return gy_controller_save(t->controller);
}

static gy_status after_evaluation(void *user, const gy_field *output, int64_t count) {
    training *t = user;
    if (!replicas_led_by(t->model)) return GY_OK;
    int64_t step = t->model->step = step_now(t);
    int last = cJSON_GetArraySize(t->history) - 1;
    if (json_number(cJSON_GetArrayItem(t->history, last), "step") == (double)step) return GY_OK;
    cJSON *entry = cJSON_CreateObject();
    cJSON_AddNumberToObject(entry, "step", (double)step);
    cJSON_AddItemToObject(entry, "training", t->means);
    cJSON *held_out = cJSON_AddObjectToObject(entry, "held_out");
    for (const gy_field *f = output; f < output + count; f++)
        cJSON_AddNumberToObject(held_out, f->path, gy_field_number(f, 1, f->path));
    cJSON_AddItemToArray(t->history, entry);
    t->means = cJSON_CreateObject();
    t->since = step;
    bool saved = (history_best(t->history, task_best_metric(t->model->task)) != entry ||
                  weights_save(t->model, t->folder, t->description)) &&
                 folder_write(t->folder, HISTORY_FILE, cJSON_Print(t->history));
    return saved ? GY_OK : GY_IO_ERROR;
}

/* The controller speaks of its `checkpoint_dir` when a run is over already, which `begin` explains.
 */
static void log_line(void *user, gy_log_level level, const char *line) {
    const training *t = user;
    if (level == GY_LOG_WARNING && !t->shows_progress && !strstr(line, "checkpoint_dir"))
        warn("%s", line);
}

/* ---- The trainer and its controller */

static gy_value train_step(gy_trace *trace, gy_value batch, void *user) {
    const training *t = user;
    if (t->model->task->learn)
        t->model->task->learn(t->model, t->optimizer, batch);
    else
        gy_minimize(t->optimizer, t->model->task->loss(trace, batch, t->model));
    return GY_NONE;
}

static gy_status make_trainer(training *t) {
    const model *m = t->model;
    int64_t warmup = least(t->last_step / 20, 200), loop = m->options.loop;
    const gy_optimizer_options *settings = GY_OPTIONS(
        gy_optimizer_options, .beta2 = &(double){0.99}, .weight_decay = m->task->weight_decay,
        .decay_matrices_only = m->task->weight_decay > 0, .clip_norm = 1, .warmup_steps = warmup,
        .decay = GY_DECAY_LINEAR, .decay_steps = t->last_step - warmup, .decay_to = 0.01);
    const gy_trainer_options *mode =
        GY_OPTIONS(gy_trainer_options, .use_function = loop == LOOP_EAGER ? GY_OFF : GY_ON,
                   .use_while_loop = loop == LOOP_COMPILED ? GY_ON : GY_OFF);
    gy_status status = gy_optimizer_new(m->context, "adam", m->task->method, m->options.rate,
                                        settings, &t->optimizer);
    if (status == GY_OK) status = replicas_iterator(m, &t->data, TRAINING, &t->batches);
    return status == GY_OK
               ? gy_trainer_new(m->context, t->batches, train_step, t, mode, &t->trainer)
               : status;
}

static gy_status make_controller(training *t) {
    const model *m = t->model;
    t->shows_progress = !said.quiet && !has_reached_last_step(t) && !has_stopped_early(t);
    gy_controller_options *o = GY_OPTIONS(
        gy_controller_options, .checkpoint_dir = t->checkpoints, .checkpoint_interval = t->interval,
        .max_to_keep = 2, .summary_dir = t->events, .best_metric = task_best_metric(m->task),
        .lower_is_better = true, .patience = m->options.patience, .progress = t->shows_progress,
        .log = log_line, .user = t);
    gy_status status =
        gy_iterations_parse(m->context, m->options.iterations_per_loop, &o->iterations_per_loop);
    if (status == GY_OK) status = make_trainer(t);
    if (status == GY_OK) status = model_evaluator(t->model, &t->data, &t->evaluator);
    if (status == GY_OK)
        status = gy_controller_new(m->context, t->trainer, t->evaluator, o, &t->controller);
    if (status == GY_OK)
        status = gy_controller_add_actions(t->controller, GY_AFTER_TRAINING, NULL,
                                           (gy_host_fn[]){after_loop}, 1, t, NULL);
    if (status == GY_OK)
        status = gy_controller_add_actions(t->controller, GY_AFTER_EVALUATION, NULL,
                                           (gy_host_fn[]){after_evaluation}, 1, t, NULL);
    return status;
}

/* ---- Running */

static gy_controller *_Atomic running;
static volatile sig_atomic_t stopped_by;

static void interrupt(int signal_number) {
    stopped_by = signal_number;
    gy_controller_cancel(running);
}

/* A signal that the parent ignores, as under nohup, stays ignored. */
static void handle_signals(void (*from)(int), void (*to)(int)) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (int i = 0; i < COUNT(signals); i++) {
        struct sigaction before;
        if (sigaction(signals[i], NULL, &before) == 0 &&
            (before.sa_handler == from || signals[i] != SIGHUP))
            (void)sigaction(signals[i],
                            &(struct sigaction){.sa_handler = to, .sa_flags = SA_RESTART}, NULL);
    }
}

static gy_status run(training *t, bool is_main_thread) {
    if (is_main_thread) {
        running = t->controller;
        handle_signals(SIG_DFL, interrupt);
    }
    t->saved_at = time(NULL);
    gy_status status =
        gy_controller_train_and_evaluate(t->controller, t->last_step, -1, t->interval);
    bool lacks_history = replicas_led_by(t->model) && !t->history->child;
    if (status == GY_OK) status = replicas_any(t->model, &lacks_history);
    if (status == GY_OK && lacks_history) status = gy_controller_evaluate(t->controller, -1);
    if (is_main_thread) handle_signals(interrupt, SIG_DFL);
    return status;
}

/* A run that ends before its first evaluation keeps its latest weights. */
static bool keep_best(training *t) {
    model *m = t->model;
    const char *path = folder_path(t->folder, BEST_FILE);
    m->step = step_now(t);
    if (folder_has(t->folder, BEST_FILE)) {
        gy_checkpoint *best;
        if (!succeeded(m, gy_checkpoint_read(m->context, path, &best))) return false;
        int64_t count;
        const gy_field *tensors = gy_checkpoint_tensors(best, &count);
        m->step = (int64_t)gy_field_number(tensors, count, "global_step");
        gy_checkpoint_free(best);
        if (!succeeded(m, gy_controller_restore_best(t->controller))) return false;
    }
    return weights_save(m, t->folder, t->description);
}

/* Measures and reports the weights that were kept, in the model's own context. */
static bool finish(training *t) {
    model *m = t->model;
    if (!weights_load(m, t->folder, t->description)) return false;
    if (m->task->calibrate &&
        (!m->task->calibrate(m, &t->data) || !weights_save(m, t->folder, t->description)))
        return false;
    int64_t step = t->step;
    bool was_stopped = t->was_stopped;
    cJSON *figures = cJSON_CreateObject();
    buffer headline = {0}, task_part = {0};
    if (!was_stopped && !m->task->measure(m, &t->data, figures, &task_part)) return false;
    if (!was_stopped && m->task->headline && !m->task->headline(m, &t->data, &headline))
        return false;
    if (!was_stopped && m->task->complete &&
        (!m->task->complete(m, &t->data) || !weights_save(m, t->folder, t->description)))
        return false;

    const char *outcome = format("Training %s at step %" PRId64
                                 ", and the model keeps the weights of step %" PRId64 ".",
                                 was_stopped           ? "was interrupted"
                                 : step < t->last_step ? "stopped early"
                                                       : "ended",
                                 step, m->step);
    if (!folder_write(t->folder, REPORT_FILE,
                      report_page(m, &(report){&t->data, t->description, t->history, figures,
                                               outcome, headline.at, task_part.at})))
        return false;
    if (was_stopped) {
        record_failure(128 + (stopped_by ? stopped_by : SIGINT),
                       "interrupted at step %" PRId64
                       " and saved in %s; the same command resumes the run",
                       step, t->folder);
        return false;
    }
    note("the model is in %s, with a report in %s; on the held-out part:", t->folder,
         folder_path(t->folder, REPORT_FILE));
    cJSON *results = cJSON_CreateObject();
    cJSON_AddNumberToObject(results, "step", (double)step);
    cJSON_AddNumberToObject(results, "best_step", (double)m->step);
    cJSON_AddNumberToObject(results, "examples", (double)t->data.held_out);
    for (const cJSON *figure = figures->child; figure; figure = figure->next)
        cJSON_AddNumberToObject(results, figure->string, figure->valuedouble);
    print_results(results, m->options.json);
    return true;
}

/* The controller has locked the folder, so only now may an existing description be replaced. */
static bool begin(training *t) {
    if (!folder_write(t->folder, DESCRIPTION_FILE, cJSON_Print(t->description))) return false;
    rewind_history(t);
    if (step_now(t) >= t->last_step)
        note("the run in %s has reached step %" PRId64
             " already; a higher --steps or --epochs trains it further",
             t->folder, step_now(t));
    else if (has_stopped_early(t))
        note(
            "the run in %s has stopped early already; a higher --patience, or 0, trains it further",
            t->folder);
    return true;
}

static gy_status check_data(const training *t) {
    bool differs;
    gy_status status = replicas_compare_data(t->model, &t->data, &differs);
    if (status != GY_OK || !differs) return status;
    if (replicas_led_by(t->model))
        (void)fail("%s: the ranks have read different data; each needs the same whole file, and "
                   "takes its own share of it",
                   t->file);
    return GY_BAD_FILE;
}

static gy_status train(training *t, bool is_main_thread) {
    bool leads = replicas_led_by(t->model);
    gy_status status = check_data(t);
    if (status == GY_OK) status = make_controller(t);
    if (status == GY_OK && leads && !begin(t)) status = GY_IO_ERROR;
    if (status == GY_OK) status = run(t, is_main_thread);
    t->was_stopped = status == GY_CANCELLED;
    if (t->was_stopped) status = GY_OK;
    if (status == GY_OK) t->step = step_now(t);
    if (status == GY_OK && leads && !keep_best(t)) status = GY_IO_ERROR;
    gy_controller_free(t->controller);
    gy_evaluator_free(t->evaluator);
    gy_trainer_free(t->trainer);
    gy_iterator_free(t->batches);
    gy_optimizer_free(t->optimizer);
    return status;
}

static bool prepare(training *t) {
    model *m = t->model;
    said.silent = !replicas_led_by(m);
    if (!m->task->read(m, t->file, true, &t->data)) return false;
    t->description = model_describe(m, t->file, &t->data);
    if (replicas_led_by(m) &&
        !start_or_resume(t->folder, task_best_metric(m->task), &t->description, &t->history))
        return false;
    plan(t);
    return true;
}

typedef struct job {
    training first;
    pthread_mutex_t preparing; /* held until the copies below are made */
    bool is_prepared;
    training training;
    model model;
} job;

static gy_status run_replica(gy_context *context, void *user) {
    job *j = user;
    const gy_replica *self = gy_context_replica(context);
    if (self->index % (self->count / self->hosts) == 0) {
        j->first.model->context = context;
        j->is_prepared = prepare(&j->first);
        j->training = j->first;
        j->model = *j->first.model;
        pthread_mutex_unlock(&j->preparing);
        return j->is_prepared ? train(&j->first, true) : GY_BAD_FILE;
    }
    pthread_mutex_lock(&j->preparing);
    pthread_mutex_unlock(&j->preparing);
    training t = j->training;
    model m = j->model;
    m.context = context;
    t.model = &m;
    return j->is_prepared ? train(&t, false) : GY_BAD_FILE;
}

bool command_train(model *m, const char *const *words) {
    const char *folder = m->options.out;
    job j = {{m, words[0], folder, folder_path(folder, CHECKPOINTS_FOLDER),
              folder_path(folder, EVENTS_FOLDER)},
             PTHREAD_MUTEX_INITIALIZER};
    gy_replica_config config;
    if (!model_start(m) || !replicas_configure(m, &config)) return false;
    gy_context *own = m->context;
    pthread_mutex_lock(&j.preparing);
    gy_status status = gy_replicate(own, run_replica, &j, &config);
    if (m->context == own) pthread_mutex_unlock(&j.preparing);
    m->context = own;
    /* A launcher ends a job when one process fails, so the others leave that to the first. */
    if (said.silent) return !said.failure;
    return replicas_succeeded(m, status) && finish(&j.first);
}
