/* A stepper's life, and what surrounds the steps of a loop: hooks, the loop function, the output.
 */
#include "train/stepper.h"

#include <inttypes.h>
#include <string.h>

#include "base/context.h"
#include "data/iterator.h"
#include "train/tally.h"

bool check_eval_steps(const stepper *r, int64_t steps, error *e) {
    if (steps == -1 && r->iterator && !r->settings.build_loop && iterator_is_endless(r->iterator))
        return error_set(e, GY_INVALID,
                         "evaluate: the data repeats for ever, so a pass over it never ends");
    return steps > 0 || steps == -1 ||
           error_set(e, GY_INVALID, "evaluate: the steps must be positive or -1, not %" PRId64,
                     steps);
}

static bool choose_mode(const stepper_settings *s, stepper_mode *mode, error *e) {
    if (!switch_check(s->use_function, "use_function", e) ||
        !switch_check(s->use_while_loop, "use_while_loop", e))
        return false;
    if (s->use_function == GY_OFF && s->use_while_loop == GY_ON)
        return error_set(e, GY_INVALID, "use_while_loop needs use_function");
    bool loops = s->use_while_loop == GY_DEFAULT ? s->trains : s->use_while_loop == GY_ON;
    *mode = s->use_function == GY_OFF ? MODE_EAGER : loops ? MODE_COMPILED_LOOP : MODE_HOST_LOOP;
    return !s->use_summary_optimization || *mode == MODE_COMPILED_LOOP ||
           error_set(e, GY_INVALID, "use_summary_optimization needs use_while_loop");
}

static void enter_weights(stepper *r) {
    r->visit =
        (weights_visit){r->weights, .is_strict = r->weights->kind == WEIGHTS_MODEL, .runs = true};
    visit_begin(&r->visit);
}

static bool find_weights(stepper *r, error *e) {
    gy_weights *given = r->settings.weights;
    r->weights = given ? gy_weights_retain(given) : weights_for_stepper(r->context, e);
    if (!r->weights) return false;
    enter_weights(r);
    r->global_step = gy_var_retain(global_step_declare(r->context, e));
    visit_end(&r->visit);
    return r->global_step != NULL;
}

stepper *stepper_new(gy_context *context, gy_iterator *iterator, const stepper_settings *settings,
                     error *e) {
    if (!settings->step && !settings->build_loop)
        error_set(e, GY_INVALID, "there must be a step function, or a loop of your own");
    stepper_mode mode = MODE_EAGER;
    bool valid = context && context_check(context, e) && e->status == GY_OK &&
                 choose_mode(settings, &mode, e);
    stepper *r = valid ? memory_zeroed(&context->allocator, sizeof *r, e) : NULL;
    if (!r) {
        if (settings->release) settings->release(settings->user);
        return NULL;
    }
    r->metrics.arena = (arena){&context->allocator, &r->error};
    r->record.result.allocator = &context->allocator;
    r->context = context_retain(context);
    atomic_init(&r->references, 1);
    atomic_init(&r->cancel, false);
    r->settings = *settings;
    r->mode = mode;
    if (find_weights(r, e) && stepper_set_iterator(r, iterator, e)) return r;
    stepper_free(r);
    return NULL;
}

stepper *stepper_retain(stepper *r) {
    if (r) atomic_fetch_add(&r->references, 1);
    return r;
}

void stepper_free(stepper *r) {
    if (!r || atomic_fetch_sub(&r->references, 1) > 1) return;
    gy_context *context = r->context;
    stepper_drop_variants(r);
    if (r->loop.release) r->loop.release(r->loop.user);
    if (r->settings.release) r->settings.release(r->settings.user);
    gy_iterator_free(r->iterator);
    gy_var_free(r->global_step);
    gy_weights_free(r->weights);
    record_free(&r->record);
    lockstep_free(&r->lockstep, &context->allocator);
    arena_free(&r->metrics.arena);
    memory_free(&context->allocator, r->output);
    memory_free(&context->allocator, r);
    gy_context_free(context);
}

static const char *name_of(const stepper *r) {
    return r->settings.trains ? "trainer" : "evaluator";
}

static bool is_idle(const stepper *r, error *e) {
    return !r->call ||
           error_set(e, GY_INVALID, "the %s cannot be used from inside its own loop", name_of(r));
}

bool stepper_set_iterator(stepper *r, gy_iterator *iterator, error *e) {
    if (!is_idle(r, e)) return false;
    if (iterator && iterator_context(iterator) != r->context)
        return error_set(e, GY_INVALID, "the iterator belongs to another context");
    if (iterator == r->iterator) return true;
    stepper_drop_variants(r);
    lockstep_reset(&r->lockstep);
    gy_iterator_free(r->iterator);
    r->iterator = iterator ? iterator_retain(iterator) : NULL;
    return true;
}

static bool build_loop(stepper *r) {
    if (r->loop.run) return true;
    gy_loop loop = {stepper_steps, r};
    gy_status status =
        r->settings.build_loop ? r->settings.build_loop(r->settings.user, &loop) : GY_OK;
    if (!callback_succeeded(r->context, status, "build_loop", &r->error)) return false;
    if (!loop.run) {
        if (loop.release) loop.release(loop.user);
        return error_set(&r->error, GY_INVALID, "build_loop left the loop without a function");
    }
    r->loop = loop;
    return true;
}

static bool enter(stepper *r, const stepper_call *call, error *e) {
    if (!is_idle(r, e)) return false;
    error_clear(&r->error);
    enter_weights(r);
    r->call = call;
    r->done = 0;
    bool writes = replica_leads(replica_of(r->context));
    r->summaries = (summary_sink){writes ? call->events : NULL, call->tag_prefix, &r->error};
    if (r->iterator) iterator_watch_cancel(r->iterator, call->cancel);
    replica_enter(replica_of(r->context));
    return true;
}

static bool leave(stepper *r, error *e) {
    if (r->iterator) iterator_watch_cancel(r->iterator, NULL);
    r->call = NULL;
    visit_end(&r->visit);
    replica_leave(replica_of(r->context), &r->error);
    return r->error.status == GY_OK || error_set(e, r->error.status, "%s", r->error.message);
}

bool stepper_prepare(stepper *r, const stepper_call *call, error *e) {
    if (!enter(r, call, e)) return false;
    if (lockstep_begin(r, 0) && build_loop(r) && r->settings.step) stepper_trace_ahead(r);
    lockstep_end(r);
    return leave(r, e);
}

static bool is_metric(const stepper *r, const char *name) {
    FOR_EACH (metric *const, m, r->metrics.metrics)
        if (strcmp((*m)->name, name) == 0) return true;
    return false;
}

/* A loop that has failed reports its own metrics, as the other replicas are past asking. */
static void gather_output(stepper *r, error *e) {
    bool is_whole = r->error.status == GY_OK || r->error.status == GY_END_OF_DATA;
    if (!metrics_settle(&r->metrics, is_whole ? replica_of(r->context) : NULL,
                        r->lockstep.roll.has_same_batches, &r->lockstep.tallies, e))
        return;
    int64_t most = r->record.count + r->metrics.metrics.count;
    if (most > r->output_capacity) {
        memory_free(&r->context->allocator, r->output);
        r->output = memory_new(&r->context->allocator, (size_t)most * sizeof(gy_field), e);
        r->output_capacity = r->output ? most : 0;
        if (!r->output) return;
    }
    for (int64_t i = 0; i < r->record.count; i++)
        if (!is_metric(r, r->record.fields[i].path))
            r->output[r->output_count++] = r->record.fields[i];
    FOR_EACH (metric *, m, r->metrics.metrics)
        r->output[r->output_count++] = (gy_field){(*m)->name, {GY_F64, .data = &(*m)->value}};
}

static bool begin_loop(stepper *r, int64_t steps) {
    const stepper_settings *s = &r->settings;
    record_update(&r->record, NULL);
    if (!r->call->keep_metrics) metrics_reset(&r->metrics);
    if (!call_goes_on(r->call->cancel, &r->error)) return false;
    return lockstep_begin(r, steps) && build_loop(r) && stepper_hook(r, s->begin, !s->trains);
}

/* The end of the data still ends a loop in good order, but a trainer then reports it. */
static void run_loop(stepper *r, int64_t steps) {
    gy_status status = r->loop.run(r->loop.user, steps);
    if (status == GY_OK || status == GY_END_OF_DATA || status != r->error.status)
        error_clear(&r->error);
    if (status != GY_END_OF_DATA &&
        !callback_succeeded(r->context, status, "the loop function", &r->error))
        return;
    if (stepper_hook(r, r->settings.end, true) && status == GY_END_OF_DATA && r->settings.trains)
        error_set(&r->error, status, "the data ended after step %" PRId64, step_of(r->global_step));
}

/* Every evaluation makes the same pass, so that their results can be compared. The iterator ends
   where it stood, since a trainer may be reading it too. */
static void run_loop_from_start(stepper *r, int64_t steps) {
    iterator_mark(r->iterator);
    gy_status status = gy_iterator_rewind(r->iterator, iterator_first_pass(r->iterator));
    if (!call_succeeded(r->context, status, &r->error)) return;
    run_loop(r, steps);
    iterator_return(r->iterator);
}

bool stepper_loop(stepper *r, int64_t steps, const stepper_call *call, error *e) {
    if (!enter(r, call, e)) return false;
    r->output_count = 0;
    bool rewinds = r->settings.rewinds && r->iterator;
    if (begin_loop(r, steps)) (rewinds ? run_loop_from_start : run_loop)(r, steps);
    error gathering;
    error_clear(&gathering);
    gather_output(r, &gathering);
    if (gathering.status != GY_OK) r->error = gathering;
    return leave(r, e);
}
