/* Traces a stepper's step into a loop, and runs it: eagerly, a step a call, or many steps a call.
 */
#include <string.h>

#include "base/context.h"
#include "gyre/nest.h"
#include "gyre/ops.h"
#include "program/steering.h"
#include "trace/steps.h"
#include "train/stepper.h"

/* ---- At run time */

static gy_status keep_result(void *user, const gy_field *fields, int64_t count) {
    (void)count;
    stepper *r = user;
    record_store(&r->record, r->variant->result, fields, &r->context->allocator, &r->error);
    return r->error.status;
}

static gy_status count_step(stepper *r, const gy_field *fields, int64_t count) {
    const stepper_settings *s = &r->settings;
    int64_t index = r->done++;
    r->step += s->trains;
    gy_status status = s->trains || s->reduce ? keep_result(r, fields, count) : GY_OK;
    if (status != GY_OK || !s->host_call || index % s->host_call_every_n_steps != 0) return status;
    if (!replica_leads(replica_of(r->context))) return GY_OK;
    return s->host_call(s->user, r->record.fields, r->record.count);
}

/* The last host call of every step. With the count of steps, it is all that the trainer adds. If an
   earlier one has frozen a variable, say, it stops the compiled loop for that to be traced again.
 */
static gy_status after_step(void *user, const gy_field *fields, int64_t count) {
    stepper *r = user;
    gy_status status = count_step(r, fields, count);
    r->is_outdated = status == GY_OK && r->variant->run && !run_is_current(r->variant->run);
    return r->is_outdated ? GY_OUT_OF_DATE : status;
}

/* An evaluation leaves its loop when the data ends, or the state needs another program. */
static bool may_go_on(void *user, gy_tensor *tensors, error *e) {
    static const uint8_t truth[] = {0, 1};
    stepper *r = user;
    bool go_on = !r->settings.reduce || record_fits(&r->record, r->variant->state);
    if (go_on && !lockstep_has_data(r, &go_on, e)) return false;
    tensors[0].shape = GY_SCALAR;
    tensors[0].data = (void *)&truth[go_on];
    return true;
}

/* ---- Tracing */

static gy_trace *trace_begin(stepper *r, bool eager, int64_t summary_interval) {
    r->draft = (variant){summary_interval};
    r->variant = &r->draft;
    gy_trace *t;
    const gy_trace_options *options =
        GY_OPTIONS(gy_trace_options, .eager = eager, .check_numerics = r->settings.check_numerics);
    if (!call_succeeded(r->context, gy_trace_new(r->context, options, &t), &r->error)) return NULL;
    gy_trace_set_training(t, r->settings.trains ? GY_ON : GY_OFF);
    *trace_attachment(t) = r;
    trace_watch_cancel(t, r->call->cancel);
    r->records = GY_NONE;
    return t;
}

static bool trace_end(stepper *r, gy_trace *t) {
    if (gy_trace_status(t) != GY_OK && !r->lockstep.is_withdrawn)
        error_set(&r->error, gy_trace_status(t), "%s", gy_trace_message(t));
    gy_trace_free(t);
    return r->error.status == GY_OK;
}

static void hand_over(stepper *r, gy_trace *t, gy_value result, gy_host_fn receiver) {
    gy_value tensors;
    outline_free(r->variant->result);
    r->variant->result = outline_new(t, result, r->settings.trains ? "loss" : "result", &tensors);
    gy_host_call(t, receiver, tensors, r, NULL);
}

static gy_value draw_and_step(stepper *r, gy_trace *t) {
    gy_value batch = lockstep_draw(r, t);
    if (gy_trace_status(t) != GY_OK) return batch;
    return lockstep_result(r, t, r->settings.step(t, batch, r->settings.user));
}

static gy_value step_body(gy_trace *t, gy_value none, void *user) {
    stepper *r = user;
    const stepper_settings *s = &r->settings;
    int64_t interval = r->variant->summary_interval;
    if (interval)
        r->records =
            gy_equal(gy_mod(gy_read(t, r->global_step), gy_int(t, interval)), gy_int(t, 0));

    gy_value result = draw_and_step(r, t);
    if (s->trains)
        gy_assign(t, r->global_step, gy_add(gy_read(t, r->global_step), gy_int(t, 1)));
    else if (s->reduce && gy_trace_status(t) == GY_OK)
        result = s->reduce(t, GY_TUPLE(t, record_trace(t, &r->record, r->variant->state), result),
                           s->user);
    else
        result = GY_NONE;
    hand_over(r, t, result, after_step);
    return none;
}

static gy_value step_condition(gy_trace *t, gy_value none, void *user) {
    (void)none;
    return gy_at(trace_source(t, &(source_tensor){GY_BOOL}, 1, may_go_on, user), 0);
}

static void variant_free(variant *v) {
    gy_run_free(v->run);
    outline_free(v->state);
    outline_free(v->result);
}

void stepper_drop_variants(stepper *r) {
    while (r->variant_count > 0) variant_free(&r->variants[--r->variant_count]);
}

static bool start_run(stepper *r, gy_program *program, gy_run **run) {
    gy_status status = gy_run_new(program, run);
    if (status == GY_OK)
        status = gy_run_bind(*run, "limit", (gy_tensor){GY_I64, .data = &r->limit});
    if (status == GY_OK)
        status = gy_run_bind(*run, "first", (gy_tensor){GY_I64, .data = &r->first});
    return call_succeeded(r->context, status, &r->error);
}

/* A trainer's loop has no condition: when its data ends, the draw fails. */
static gy_trace *trace_draft(stepper *r, int64_t summary_interval) {
    gy_trace *t = trace_begin(r, false, summary_interval);
    if (!t) return NULL;
    if (r->settings.reduce)
        r->draft.state =
            record_generalize(t, &r->record, r->variant_count ? r->variants[0].state : NULL);
    trace_steps(t, r->settings.trains ? NULL : step_condition, step_body, GY_NONE,
                gy_input(t, "limit", GY_I64, GY_SCALAR, NULL),
                gy_input(t, "first", GY_I64, GY_SCALAR, NULL), r);
    return t;
}

static void drop_draft(stepper *r, gy_trace *t) {
    gy_trace_free(t);
    variant_free(&r->draft);
    r->draft = (variant){0};
}

static int64_t interval_of(const stepper *r) {
    return r->call->events ? r->call->summary_interval : 0;
}

/* A step need not work with other rows, or without data. Only other failures end the call. */
static gy_status rehearse(stepper *r) {
    gy_trace *t = trace_draft(r, interval_of(r));
    gy_status status = gy_trace_status(t);
    if (status == GY_OUT_OF_MEMORY || status == GY_CANCELLED)
        error_set(&r->error, status, "%s", gy_trace_message(t));
    drop_draft(r, t);
    return status;
}

static bool compile_draft(stepper *r, int64_t summary_interval) {
    gy_trace *t = NULL;
    do {
        if (t) drop_draft(r, t);
        r->draft = (variant){0};
        t = lockstep_survey(r, rehearse) ? trace_draft(r, summary_interval) : NULL;
    } while (t && r->lockstep.is_withdrawn);
    if (!t) return false;
    gy_program *program = NULL;
    call_succeeded(r->context, gy_compile(t, GY_NONE, NULL, &program), &r->error);
    bool started = trace_end(r, t) && start_run(r, program, &r->draft.run) &&
                   lockstep_check_program(r, program);
    gy_program_free(program);
    return started;
}

static bool select_variant(stepper *r, int64_t summary_interval) {
    for (int i = 0; i < r->variant_count; i++) {
        r->variant = &r->variants[i];
        if (r->variant->summary_interval == summary_interval && run_is_current(r->variant->run) &&
            (!r->settings.reduce || record_fits(&r->record, r->variant->state)))
            return true;
    }
    if (!compile_draft(r, summary_interval)) {
        variant_free(&r->draft);
        return false;
    }
    if (r->variant_count == MAX_VARIANTS) variant_free(&r->variants[--r->variant_count]);
    memmove(r->variants + 1, r->variants, (size_t)r->variant_count++ * sizeof(variant));
    r->variants[0] = r->draft;
    r->variant = &r->variants[0];
    return true;
}

bool stepper_trace_ahead(stepper *r) {
    if (r->mode != MODE_EAGER && !r->settings.reduce) return select_variant(r, interval_of(r));
    /* Without a state to compile for, or a compiler, the trace is only thrown away. */
    bool found = true;
    if (r->mode == MODE_EAGER && (!lockstep_has_data(r, &found, &r->error) || !found))
        return r->error.status == GY_OK;
    gy_trace *t = lockstep_survey(r, rehearse) ? trace_begin(r, r->mode == MODE_EAGER, 0) : NULL;
    if (!t) return false;
    draw_and_step(r, t);
    bool traced = trace_end(r, t);
    r->lockstep.is_withdrawn = false;
    return traced;
}

/* ---- Running */

static bool finish_eagerly(stepper *r, gy_trace *t) {
    (void)gy_trace_commit(t);
    bool finished = trace_end(r, t);
    variant_free(&r->draft);
    return finished;
}

bool stepper_hook(stepper *r, gy_fn hook, bool keeps_result) {
    if (!hook) return true;
    gy_trace *t = trace_begin(r, true, 0);
    if (!t) return false;
    r->step = step_of(r->global_step);
    if (r->call->events) r->records = gy_bool(t, true);
    gy_value result = hook(t, record_trace(t, &r->record, r->record.outline), r->settings.user);
    if (keeps_result) hand_over(r, t, result, keep_result);
    return finish_eagerly(r, t);
}

/* A step that is withdrawn is not counted, so its caller takes it again. */
static bool step_eagerly(stepper *r) {
    if (!lockstep_check_variables(r) || !lockstep_survey(r, rehearse)) return false;
    gy_trace *t = trace_begin(r, true, interval_of(r));
    if (!t) return false;
    r->draft.state = record_generalize(t, &r->record, NULL);
    trace_steps(t, NULL, step_body, GY_NONE, gy_int(t, 1), gy_int(t, r->first), r);
    bool finished = finish_eagerly(r, t);
    r->lockstep.is_withdrawn = false;
    return finished;
}

static bool call_program(stepper *r, int64_t most) {
    int64_t interval = interval_of(r);
    r->limit = r->mode == MODE_COMPILED_LOOP ? most : 1;
    if (interval && r->settings.use_summary_optimization) {
        /* Stopping at each step that records keeps the summaries the same for any length of loop.
         */
        int64_t since = (r->step % interval + interval) % interval;
        r->limit = since == 0 ? 1 : size_min(most, interval - since);
        if (since != 0) interval = 0;
    }
    if (!select_variant(r, interval) || !lockstep_check_variables(r)) return false;
    gy_run *run = r->variant->run;
    run_watch_cancel(run, r->call->cancel);
    r->is_outdated = false;
    gy_status status = gy_run_call(run);
    return status == GY_OK || r->is_outdated ||
           error_set(&r->error, status, "%s", gy_run_message(run));
}

static bool run_steps(stepper *r, int64_t steps) {
    if (!r->settings.step) return error_set(&r->error, GY_INVALID, "there is no step function");
    if (steps < 0 && !r->iterator)
        return error_set(&r->error, GY_INVALID, "without an iterator, the data never ends");
    for (int64_t goal = steps < 0 ? INT64_MAX : size_add(r->done, steps); r->done < goal;) {
        bool found;
        if (!call_goes_on(r->call->cancel, &r->error)) return false;
        if (!lockstep_has_data(r, &found, &r->error)) return false;
        if (!found) return steps < 0 || error_set(&r->error, GY_END_OF_DATA, "the data has ended");
        r->step = step_of(r->global_step);
        r->first = 1 + (r->settings.trains ? r->step : r->done);
        if (!(r->mode == MODE_EAGER ? step_eagerly(r) : call_program(r, goal - r->done)))
            return false;
    }
    return call_goes_on(r->call->cancel, &r->error);
}

gy_status stepper_steps(void *user, int64_t steps) {
    stepper *r = user;
    if (!r->call)
        return context_fail(r->context, GY_INVALID, "a loop runs only inside train or evaluate");
    error_clear(&r->error);
    run_steps(r, steps);
    lockstep_end(r);
    return r->error.status;
}
