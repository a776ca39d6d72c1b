/* Making a controller: its options, its folders, the restore, and its actions. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/context.h"
#include "base/map.h"
#include "data/dataset.h"
#include "data/element_digest.h"
#include "data/layout.h"
#include "io/file.h"
#include "train/controller.h"

static bool check_options(const gy_controller_options *o, bool trains, bool evaluates, error *e) {
    gy_iterations loop = o->iterations_per_loop;
    if (!trains && !evaluates)
        return error_set(e, GY_INVALID, "it needs a trainer or an evaluator");
    if (trains && (loop.value < 1 || (loop.unit != GY_STEPS && loop.unit != GY_SECONDS)))
        return error_set(e, GY_INVALID, "iterations_per_loop must be at least 1 step or second");
    if (o->checkpoint_interval < 0 || o->max_to_keep < 0 || o->summary_interval < 0 ||
        o->patience < 0)
        return error_set(e, GY_INVALID, "intervals, max_to_keep and patience cannot be negative");
    if (trains && loop.unit == GY_STEPS && o->summary_interval % loop.value != 0)
        return error_set(e, GY_INVALID,
                         "summary_interval, %" PRId64
                         ", is no multiple of iterations_per_loop, %" PRId64,
                         o->summary_interval, loop.value);
    if ((o->checkpoint_interval || o->max_to_keep) && !o->checkpoint_dir)
        return error_set(e, GY_INVALID,
                         "checkpoint_interval and max_to_keep need a checkpoint_dir");
    if (o->summary_interval && !o->summary_dir && !o->eval_summary_dir)
        return error_set(e, GY_INVALID, "summary_interval needs a summary_dir");
    if ((o->lower_is_better || o->higher_is_better) && !o->best_metric)
        return error_set(e, GY_INVALID, "lower_is_better and higher_is_better need a best_metric");
    if (!best_check_delta(o->min_delta, e)) return false;
    if ((o->patience || o->min_delta > 0) && !o->best_metric)
        return error_set(e, GY_INVALID, "%s needs a best_metric",
                         o->patience ? "patience" : "min_delta");
    return !o->best_metric || evaluates ||
           error_set(e, GY_INVALID, "best_metric needs an evaluator");
}

/* The program may change its working directory while the controller lives. */
static bool copy_texts(gy_controller_options *o, arena *a) {
    const char **texts[] = {&o->checkpoint_dir, &o->summary_dir, &o->eval_summary_dir,
                            &o->best_metric};
    for (size_t i = 0; i < sizeof texts / sizeof texts[0]; i++) {
        if (!*texts[i]) continue;
        if (!**texts[i]) return error_set(a->error, GY_INVALID, "a folder or a metric has no name");
        bool is_folder = texts[i] != &o->best_metric;
        *texts[i] = is_folder ? file_path_from_root(a, *texts[i]) : arena_string(a, *texts[i]);
    }
    return a->error->status == GY_OK;
}

/* Fills in what the run configuration gives, and checks that the replicas agree on the rest. */
static bool join_replicas(gy_controller *c, replica *self, error *e) {
    gy_controller_options *o = &c->options;
    const gy_replica_config *config = self->about.config;
    if (o->iterations_per_loop.value == 0 && o->iterations_per_loop.unit == GY_STEPS)
        o->iterations_per_loop = config->iterations_per_loop.value ? config->iterations_per_loop
                                                                   : (gy_iterations){2, GY_STEPS};
    if (config->job_name) {
        c->reporter.job = arena_string(&c->arena, config->job_name);
        if (o->summary_dir) o->summary_dir = path_join(&c->arena, o->summary_dir, config->job_name);
        if (o->eval_summary_dir)
            o->eval_summary_dir = path_join(&c->arena, o->eval_summary_dir, config->job_name);
    }
    const int64_t terms[] = {c->trainer != NULL,
                             c->evaluator != NULL,
                             o->iterations_per_loop.value,
                             o->iterations_per_loop.unit,
                             o->checkpoint_dir != NULL,
                             o->checkpoint_interval,
                             o->init != NULL,
                             o->summary_dir != NULL,
                             o->eval_summary_dir != NULL,
                             o->summary_interval,
                             o->lower_is_better,
                             o->higher_is_better,
                             o->patience};
    uint64_t tag = hash_bytes(0, terms, sizeof terms);
    tag = hash_bytes(tag, &o->min_delta, sizeof o->min_delta);
    if (o->best_metric) tag = hash_bytes(tag, o->best_metric, strlen(o->best_metric));
    return replica_meet(self, (offer){TOPIC_CONTROLLER, tag}, e);
}

/* Other replicas than the first open no file, but trace the same summaries. */
static bool open_summaries(gy_controller *c, error *e) {
    const gy_controller_options *o = &c->options;
    const gy_allocator *allocator = &c->context->allocator;
    bool apart = o->eval_summary_dir &&
                 (!o->summary_dir || strcmp(o->eval_summary_dir, o->summary_dir) != 0);
    event_file *shared = o->summary_dir && (c->trainer || !apart) ? &c->events : NULL;
    c->training = (stepper_call){c->cancel, shared, "", o->summary_interval};
    c->evaluating = (stepper_call){c->cancel, apart ? &c->eval_events : shared,
                                   apart ? "" : "eval/", o->summary_interval};
    if (!replica_leads(replica_of(c->context))) return true;
    return (!shared || events_open(shared, allocator, o->summary_dir, e)) &&
           (!apart || !c->evaluator ||
            events_open(&c->eval_events, allocator, o->eval_summary_dir, e));
}

/* Variables come into being when a step is traced, so that must precede restoring or setting them.
 */
static bool resume(gy_controller *c, error *e) {
    const gy_controller_options *o = &c->options;
    if (!o->checkpoint_dir && !o->init && !o->best_metric) return true;
    bool restored;
    if ((c->trainer && !stepper_prepare(c->trainer, &c->training, e)) ||
        (c->evaluator && !stepper_prepare(c->evaluator, &c->evaluating, e)) ||
        (o->best_metric &&
         !best_choose_direction(&c->saver.best, o->lower_is_better, o->higher_is_better,
                                &c->evaluator->metrics, e)) ||
        !saver_resume(&c->saver, c->trainer ? c->trainer->iterator : NULL, &restored, e))
        return false;
    if (!restored && o->init && !callback_succeeded(c->context, o->init(o->user), "init", e))
        return false;
    if (!finite_allow(&c->saver.allowances, c->context, &c->arena)) return false;
    int64_t step = step_of(c->saver.global_step);
    if (restored) c->left_at = c->trained_to = step;
    c->is_unproven = restored && c->trainer;
    if (c->trainer && o->checkpoint_dir) c->saver.data = provenance_begin(c->trainer->iterator);
    return !c->trainer || !o->checkpoint_dir || !c->training.events ||
           !replica_leads(replica_of(c->context)) ||
           events_restart(c->training.events, step + restored, e);
}

static const stepper *leading_stepper(const gy_controller *c) {
    return c->trainer ? c->trainer : c->evaluator;
}

void controller_visit(const gy_controller *c, weights_visit *v) {
    *v = (weights_visit){leading_stepper(c)->weights, .runs = true};
    visit_begin(v);
}

static bool set_up(gy_controller *c, error *e) {
    gy_controller_options *o = &c->options;
    replica *self = replica_of(c->context);
    if (replica_leads(self)) c->reporter = (reporter){o->log, o->user, o->progress};
    if (!copy_texts(o, &c->arena) || (self && !join_replicas(c, self, e)) ||
        !check_options(o, c->trainer, c->evaluator, e))
        return false;
    if ((c->trainer && c->trainer->context != c->context) ||
        (c->evaluator && c->evaluator->context != c->context))
        return error_set(e, GY_INVALID, "its trainer or evaluator belongs to another context");
    c->saver = (saver){
        .context = c->context,
        .global_step = leading_stepper(c)->global_step,
        .reporter = &c->reporter,
        .trains = c->trainer != NULL,
        .folder = o->checkpoint_dir,
        .interval = o->checkpoint_interval,
        .max_to_keep = o->max_to_keep,
        .best = {o->best_metric, .value = NAN, .min_delta = o->min_delta},
    };
    if (o->checkpoint_dir && o->best_metric && c->evaluator && c->evaluator->iterator)
        c->saver.judged_on = digest_of_arrays(iterator_stage(c->evaluator->iterator));
    controller_visit(c, &c->visit);
    bool ready = saver_open(&c->saver, e) && open_summaries(c, e) && resume(c, e);
    visit_end(&c->visit);
    return ready;
}

gy_status gy_controller_new(gy_context *context, gy_trainer *trainer, gy_evaluator *evaluator,
                            const gy_controller_options *options, gy_controller **out) {
    error e = {0};
    gy_controller_options o;
    options_read(&o, sizeof o, options, &e);
    if (out) *out = NULL;
    if (!context || !out) error_set(&e, GY_INVALID, "controller: an argument is NULL");
    gy_controller *c = context && out && e.status == GY_OK
                           ? memory_zeroed(&context->allocator, sizeof *c, &e)
                           : NULL;
    if (!c) {
        if (o.release) o.release(o.user);
        return context_report(context, &e);
    }
    c->context = context_retain(context);
    c->options = o;
    c->arena = (arena){&context->allocator, &e};
    c->trainer = stepper_retain((stepper *)trainer);
    c->evaluator = stepper_retain((stepper *)evaluator);
    atomic_init(&c->own_cancel, false);
    c->cancel = &c->own_cancel;
    c->events.descriptor = c->eval_events.descriptor = -1;
    c->left_at = INT64_MIN;
    if (trainer && c->trainer->done > 0) c->trained_to = c->trainer->step;

    replica_enter(replica_of(context));
    set_up(c, &e);
    bool ready = replica_leave(replica_of(context), &e);
    c->arena.error = NULL;
    if (ready) {
        *out = c;
        return GY_OK;
    }
    error_prepend(&e, "controller");
    gy_controller_free(c);
    return context_report(context, &e);
}

void gy_controller_free(gy_controller *controller) {
    gy_controller *c = controller;
    if (!c) return;
    gy_context *context = c->context;
    FOR_EACH (const action_list, list, c->actions)
        if (list->release) list->release(list->user);
    if (c->options.release) c->options.release(c->options.user);
    saver_close(&c->saver);
    events_close(&c->events);
    events_close(&c->eval_events);
    stepper_free(c->trainer);
    stepper_free(c->evaluator);
    arena_free(&c->arena);
    memory_free(&context->allocator, c);
    gy_context_free(context);
}

void controller_share_cancel(gy_controller *c, atomic_bool *cancel) {
    c->cancel = c->training.cancel = c->evaluating.cancel = cancel;
}

static bool add_actions(gy_controller *c, action_list list, error *e) {
    if (!check_list("actions", list.actions, list.count, e)) return false;
    bool valid = list.phase == GY_AFTER_TRAINING || list.phase == GY_AFTER_EVALUATION;
    for (int64_t i = 0; valid && i < list.count; i++) valid = list.actions[i] != NULL;
    if (!valid) return error_set(e, GY_INVALID, "actions: the phase is unknown, or one is NULL");
    if (c->busy) return error_set(e, GY_INVALID, "actions: the controller is running");
    c->arena.error = e;
    list.actions = arena_copy(&c->arena, list.actions, (size_t)list.count * sizeof(gy_host_fn));
    bool added = list.actions && VEC_PUSH(&c->arena, c->actions, list);
    c->arena.error = NULL;
    return added;
}

gy_status gy_controller_add_actions(gy_controller *controller, gy_phase phase,
                                    gy_condition_fn condition, const gy_host_fn *actions,
                                    int64_t count, void *user, gy_release_fn release) {
    error e = {0};
    if (controller &&
        add_actions(controller, (action_list){phase, condition, actions, count, user, release}, &e))
        return GY_OK;
    if (release) release(user);
    return controller ? context_report(controller->context, &e) : GY_INVALID;
}
