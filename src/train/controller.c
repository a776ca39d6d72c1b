/* The outer loops: training, evaluating, and both in turn. */
#include "train/controller.h"

#include <inttypes.h>
#include <math.h>

#include "base/context.h"
#include "train/checkpoint.h"
#include "train/summary.h"

static int64_t step_now(const gy_controller *c) { return step_of(c->saver.global_step); }

static bool save(gy_controller *c, bool forced, error *e) {
    return !c->trainer || saver_save(&c->saver, c->trainer->iterator, forced, e);
}

static bool run_actions(gy_controller *c, gy_phase phase, const stepper *r, error *e) {
    FOR_EACH (const action_list, list, c->actions) {
        bool holds = list->phase == phase;
        gy_status status = holds && list->condition
                               ? list->condition(list->user, r->output, r->output_count, &holds)
                               : GY_OK;
        for (int64_t i = 0; status == GY_OK && holds && i < list->count; i++)
            status = list->actions[i](list->user, r->output, r->output_count);
        if (!callback_succeeded(c->context, status, "an action", e)) return false;
    }
    return true;
}

static bool write_numbers(const gy_controller *c, const stepper_call *call, const gy_field *fields,
                          int64_t count, error *e) {
    bool writes = call->events && replica_leads(replica_of(c->context));
    for (int64_t i = 0; writes && i < count; i++)
        if (gy_shape_count(fields[i].tensor.shape) == 1 &&
            !summary_write(call->events, GY_SUMMARY_SCALAR,
                           (event_label){call->tag_prefix, fields[i].path, step_now(c)},
                           &fields[i].tensor, e))
            return false;
    return true;
}

/* ---- Training */

static bool after_loop(gy_controller *c, int64_t steps, double seconds, bool ends, error *e) {
    const stepper *r = c->trainer;
    double speed = (double)steps / fmax(seconds, 1e-9);
    pace_note(&c->pace, seconds, steps);
    if (!run_actions(c, GY_AFTER_TRAINING, r, e)) return false;
    report_loop(&c->reporter, step_now(c), speed, ends, r->output, r->output_count);
    return write_numbers(c, &c->training, r->output, r->output_count, e) &&
           write_numbers(c, &c->training, &(gy_field){"steps_per_second", {GY_F64, .data = &speed}},
                         1, e);
}

/* Whether a round is over: at a step, or for a pass at the end of the data. */
static bool has_arrived(gy_controller *c, int64_t end, bool is_pass, bool *arrived, error *e) {
    bool found = step_now(c) < end;
    bool known = !is_pass || lockstep_peek(c->trainer, c->cancel, &found, e);
    *arrived = !found;
    return known;
}

/* Replicas go by the clock of the first. */
static bool choose_steps(gy_controller *c, int64_t *steps, error *e) {
    gy_iterations length = c->options.iterations_per_loop;
    *steps = length.unit == GY_STEPS ? length.value : pace_steps(&c->pace, (double)length.value);
    replica *self = replica_of(c->context);
    if (!self || length.unit == GY_STEPS) return true;
    if (!replica_meet(self, (offer){TOPIC_PACE, .number = *steps}, e)) return false;
    *steps = replica_ticket(self, 0)->number;
    return true;
}

static bool train_one_loop(gy_controller *c, int64_t end, bool is_pass, bool *arrived, error *e) {
    int64_t before = step_now(c), steps;
    if (!choose_steps(c, &steps, e)) return false;
    if (end <= size_add(size_max(before, 0), steps)) steps = size_min(steps, end - before);

    error outcome = {0};
    double started = pace_now();
    bool whole = stepper_loop(c->trainer, steps, &c->training, &outcome);
    double seconds = pace_now() - started;
    int64_t done = step_now(c) - before;
    c->trained_to = step_now(c);
    c->is_unproven &= done == 0;
    if (whole && done != steps)
        return error_set(e, GY_INVALID,
                         "a loop of %" PRId64 " steps moved the global step by %" PRId64, steps,
                         done);

    bool ran_dry = outcome.status == GY_END_OF_DATA;
    *arrived = ran_dry;
    if (whole && !has_arrived(c, end, is_pass, arrived, e)) return false;
    if ((whole || ran_dry) && done > 0 && !after_loop(c, done, seconds, *arrived, e)) return false;
    return whole || (ran_dry && is_pass) || error_set(e, outcome.status, "%s", outcome.message);
}

/* In a round, the last checkpoint is left to the caller, so that it can follow the evaluation. */
static bool train_until(gy_controller *c, int64_t end, bool is_pass, bool in_round, error *e) {
    bool arrived;
    if (!has_arrived(c, end, is_pass, &arrived, e)) return false;
    while (!arrived) {
        bool trained = train_one_loop(c, end, is_pass, &arrived, e);
        if (!in_round) c->saver.standing.round_start = step_now(c);
        if (!trained || (!(arrived && in_round) && !save(c, false, e))) return false;
    }
    return true;
}

/* After a call that had nothing to train. The folder's weights then stand for the result, which is
   only true if they came from this data, and from this model, of which a checkpoint cannot tell. */
static bool check_finished_run(gy_controller *c, error *e) {
    const saver *s = &c->saver;
    sameness verdict;
    if (!c->is_unproven) return true;
    if (!provenance_compare(s->data, s->restored_data, c->trainer, c->cancel, &verdict, e))
        return false;
    if (verdict == DATA_OTHER)
        return error_set(
            e, GY_INVALID,
            "%s: its run has come this far already, but on other data; use another "
            "checkpoint_dir, or ask for more steps or epochs to go on from its weights",
            s->folder);
    report_line(
        &c->reporter, GY_LOG_WARNING,
        "%s: its run has come this far already, so nothing was trained and the weights are "
        "those of that run; for another model or other settings, use another checkpoint_dir%s",
        s->folder,
        verdict == DATA_RANDOM ? ". The data differs from pass to pass, so it cannot be compared"
                               : "");
    c->is_unproven = false;
    return true;
}

/* ---- Evaluating */

/* Its draws are taken back, or else one that a restart repeats would change the training. */
static bool run_evaluator(gy_controller *c, int64_t steps, error *e) {
    gy_var *counter = c->context->random_counter;
    int64_t draws = *(const int64_t *)counter->tensor.data;
    bool evaluated = stepper_loop(c->evaluator, steps, &c->evaluating, e);
    (void)gy_var_set(counter, (gy_tensor){GY_I64, .data = &draws});
    return evaluated;
}

static bool evaluate(gy_controller *c, int64_t steps, error *e) {
    const stepper *r = c->evaluator;
    double started = pace_now();
    if (!run_evaluator(c, steps, e)) return false;
    double seconds = pace_now() - started;
    if (!saver_judge(&c->saver, r->output, r->output_count, e) ||
        !run_actions(c, GY_AFTER_EVALUATION, r, e))
        return false;
    report_evaluation(&c->reporter, step_now(c), seconds, r->output, r->output_count);
    return write_numbers(c, &c->evaluating, r->output, r->output_count, e);
}

static bool has_patience(gy_controller *c) {
    const saver *s = &c->saver;
    if (!c->options.patience || s->standing.stale < c->options.patience) return true;
    report_line(&c->reporter, GY_LOG_INFO,
                "stopping early: %s has not improved in %" PRId64 " evaluations", s->best.metric,
                s->standing.stale);
    return false;
}

/* ---- Rounds */

static void foresee(gy_controller *c, const schedule *plan, int64_t round_steps) {
    const standing *s = &c->saver.standing;
    bool bounded = plan->last_round < INT64_MAX;
    c->reporter.epoch = s->rounds + 1;
    c->reporter.epochs = bounded ? plan->last_round : 0;
    int64_t left = size_mul(size_max(plan->last_round - s->rounds, 0), round_steps);
    c->reporter.last_step = bounded && left ? size_add(s->round_start, left) : 0;
}

/* Data that ends too soon ends the round too, and only then the call. */
static bool run_round(gy_controller *c, const schedule *plan, error *e) {
    standing *s = &c->saver.standing;
    bool is_pass = plan->round_steps == 0;
    int64_t end = is_pass ? INT64_MAX
                          : size_min(plan->last_step, size_add(s->round_start, plan->round_steps));
    if (plan->after_epoch) metrics_reset(&c->trainer->metrics);
    error shortfall = {0};
    bool trained = train_until(c, end, is_pass, true, &shortfall);
    bool is_empty = step_now(c) == s->round_start;
    if (trained && is_empty) error_set(&shortfall, GY_END_OF_DATA, "there is no data to train on");
    if (is_empty || (!trained && shortfall.status != GY_END_OF_DATA))
        return error_set(e, shortfall.status, "%s", shortfall.message);

    /* An action or a write may fail on one replica alone, and then none may move on. */
    if (c->evaluator) evaluate(c, plan->eval_steps, e);
    if (!replica_meet(replica_of(c->context), (offer){TOPIC_ROUND}, e)) {
        error ignored = {0};
        (void)save(c, false, &ignored);
        return false;
    }
    if (is_pass &&
        !call_succeeded(c->context, gy_iterator_rewind(c->trainer->iterator, step_now(c)), e))
        return false;
    s->round_start = step_now(c);
    s->rounds++;
    if (plan->after_epoch && !plan->after_epoch(plan->user, s->rounds, e)) return false;
    return save(c, plan->after_epoch != NULL, e) &&
           (trained || error_set(e, shortfall.status, "%s", shortfall.message));
}

static bool run_rounds(gy_controller *c, const schedule *plan, error *e) {
    const standing *s = &c->saver.standing;
    c->training.keep_metrics = plan->after_epoch != NULL;
    int64_t round_steps = plan->round_steps;
    while (s->round_start < plan->last_step && step_now(c) <= plan->last_step &&
           s->rounds < plan->last_round && has_patience(c)) {
        int64_t start = s->round_start;
        if (plan->after_epoch) foresee(c, plan, round_steps);
        if (!run_round(c, plan, e)) return false;
        round_steps = s->round_start - start;
    }
    return check_finished_run(c, e) && save(c, true, e);
}

/* ---- Public calls */

typedef enum needs { NEEDS_TRAINER = 1, NEEDS_EVALUATOR = 2, NEEDS_FOLDER = 4 } needs;

static bool has(const gy_controller *c, unsigned needed, const char *call, error *e) {
    const char *lacking = (needed & NEEDS_TRAINER) && !c->trainer       ? "a trainer"
                          : (needed & NEEDS_EVALUATOR) && !c->evaluator ? "an evaluator"
                          : (needed & NEEDS_FOLDER) && !c->saver.folder ? "a checkpoint_dir"
                                                                        : NULL;
    return !lacking || error_set(e, GY_INVALID, "%s: the controller needs %s", call, lacking);
}

/* The global step is the context's, so a second trainer can find its work seemingly done. */
static bool check_own_progress(const gy_controller *c, int64_t step, error *e) {
    int64_t now = step_now(c);
    bool is_own = now == c->trained_to || (c->trainer->done > 0 && now == c->trainer->step);
    return step <= 0 || now < step || is_own ||
           error_set(e, GY_INVALID,
                     "there is nothing to do until step %" PRId64 ": the global step is %" PRId64
                     " already, from another trainer or a restore; train until a later step, set "
                     "the global step to 0, or use another context",
                     step, now);
}

static bool enter(gy_controller *c, int64_t last_step, error *e) {
    if (c->busy) return error_set(e, GY_INVALID, "the controller is running already");
    c->busy = true;
    controller_visit(c, &c->visit);
    replica_enter(replica_of(c->context));
    if (step_now(c) != c->left_at) c->saver.standing.round_start = step_now(c);
    report_start(&c->reporter, step_now(c), last_step);
    return true;
}

static bool save_as_a_call(gy_controller *c, error *e) {
    weights_visit visit;
    controller_visit(c, &visit);
    replica_enter(replica_of(c->context));
    save(c, true, e);
    visit_end(&visit);
    return replica_leave(replica_of(c->context), e);
}

/* A cancel and the end of the data are orderly, so what was done is saved. */
static gy_status leave(gy_controller *c, error *e) {
    report_end(&c->reporter);
    c->busy = false;
    visit_end(&c->visit);
    c->left_at = step_now(c);
    replica_leave(replica_of(c->context), e);
    gy_status status = call_end(c->context, c->cancel, e);
    error saving = {0};
    if ((status == GY_CANCELLED || status == GY_END_OF_DATA) && !save_as_a_call(c, &saving))
        return context_report(c->context, &saving);
    return status;
}

gy_status gy_controller_train(gy_controller *controller, int64_t step,
                              const gy_controller_train_options *options) {
    gy_controller *c = controller;
    if (!c) return GY_INVALID;
    error e = {0};
    gy_controller_train_options o;
    if (!options_read(&o, sizeof o, options, &e) ||
        !switch_check(o.checkpoint_at_completion, "checkpoint_at_completion", &e) ||
        !has(c, NEEDS_TRAINER, "train", &e) || !check_own_progress(c, step, &e) ||
        !enter(c, step, &e))
        return context_report(c->context, &e);
    if (train_until(c, step, false, false, &e) && check_finished_run(c, &e))
        save(c, o.checkpoint_at_completion != GY_OFF, &e);
    return leave(c, &e);
}

/* A controller that only evaluates has its folder to read from, unless it keeps the best there. */
static bool check_restored(const gy_controller *c, error *e) {
    const gy_controller_options *o = &c->options;
    return c->trainer || !o->checkpoint_dir || c->saver.has_saved || o->init || o->best_metric ||
           error_set(e, GY_INVALID,
                     "evaluate: %s had no checkpoint to restore; to evaluate the present weights, "
                     "leave checkpoint_dir out",
                     o->checkpoint_dir);
}

gy_status gy_controller_evaluate(gy_controller *controller, int64_t steps) {
    gy_controller *c = controller;
    if (!c) return GY_INVALID;
    error e = {0};
    if (!has(c, NEEDS_EVALUATOR, "evaluate", &e) || !check_eval_steps(c->evaluator, steps, &e) ||
        !check_restored(c, &e) || !enter(c, 0, &e))
        return context_report(c->context, &e);
    evaluate(c, steps, &e);
    return leave(c, &e);
}

gy_status controller_run(gy_controller *c, const schedule *plan) {
    error e = {0};
    if (!enter(c, plan->last_step, &e)) return context_report(c->context, &e);
    run_rounds(c, plan, &e);
    return leave(c, &e);
}

gy_status gy_controller_train_and_evaluate(gy_controller *controller, int64_t step,
                                           int64_t eval_steps, int64_t eval_interval) {
    gy_controller *c = controller;
    if (!c) return GY_INVALID;
    error e = {0};
    if (eval_interval < 0) error_set(&e, GY_INVALID, "eval_interval cannot be negative");
    if (e.status != GY_OK || !has(c, NEEDS_TRAINER | NEEDS_EVALUATOR, "train_and_evaluate", &e) ||
        !check_eval_steps(c->evaluator, eval_steps, &e) || !check_own_progress(c, step, &e))
        return context_report(c->context, &e);
    return controller_run(
        c, &(schedule){step, INT64_MAX, eval_interval ? eval_interval : INT64_MAX, eval_steps});
}

static void watch(gy_controller *c, int64_t steps, const gy_continuous_options *o, error *e) {
    double timeout = o->timeout ? *o->timeout : INFINITY, deadline = pace_now() + timeout;
    int64_t seen = -1;
    bool restored;
    while (call_goes_on(c->cancel, e) && saver_restore_newer(&c->saver, &seen, &restored, e)) {
        bool is_late = pace_now() >= deadline;
        if (!replica_any(replica_of(c->context), TOPIC_PACE, &is_late, e)) return;
        if (!restored && !is_late) {
            pace_sleep_until(fmin(pace_now() + 1, deadline), c->cancel, e);
            continue;
        }
        if (restored ? !evaluate(c, steps, e) || !has_patience(c)
                     : !o->timeout_fn || o->timeout_fn(o->user))
            return;
        deadline = pace_now() + timeout;
    }
}

gy_status gy_controller_evaluate_continuously(gy_controller *controller, int64_t steps,
                                              const gy_continuous_options *options) {
    gy_controller *c = controller;
    if (!c) return GY_INVALID;
    const char *call = "evaluate_continuously";
    error e = {0};
    gy_continuous_options o;
    if (options_read(&o, sizeof o, options, &e) && o.timeout && !(*o.timeout >= 0))
        error_set(&e, GY_INVALID, "%s: the timeout must be 0 or more", call);
    if (c->trainer) error_set(&e, GY_INVALID, "%s: the controller must have no trainer", call);
    if (e.status != GY_OK || !has(c, NEEDS_EVALUATOR | NEEDS_FOLDER, call, &e) ||
        !check_eval_steps(c->evaluator, steps, &e) || !enter(c, 0, &e))
        return context_report(c->context, &e);
    watch(c, steps, &o, &e);
    return leave(c, &e);
}

gy_status gy_controller_save(gy_controller *controller) {
    gy_controller *c = controller;
    if (!c) return GY_INVALID;
    error e = {0};
    if (!c->busy && step_now(c) != c->left_at) c->saver.standing.round_start = step_now(c);
    if (has(c, NEEDS_TRAINER | NEEDS_FOLDER, "save", &e)) save_as_a_call(c, &e);
    return context_report(c->context, &e);
}

gy_status gy_controller_restore_best(gy_controller *controller) {
    gy_controller *c = controller;
    if (!c) return GY_INVALID;
    if (!c->saver.best_variables)
        return context_fail(c->context, GY_INVALID, "restore_best: %s",
                            c->saver.best.metric ? "no evaluation has given a finite value yet"
                                                 : "the controller needs a best_metric");
    weights_visit visit;
    controller_visit(c, &visit);
    gy_status status = checkpoint_resume(
        c->saver.best_variables,
        GY_OPTIONS(gy_checkpoint_options, .weights_only = true, .extra = GY_EXTRA_IGNORE), true);
    visit_end(&visit);
    return status;
}

void gy_controller_cancel(gy_controller *controller) {
    if (controller) atomic_store(controller->cancel, true);
}
