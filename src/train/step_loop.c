/* Traces a stepper's step into a loop, and runs it: eagerly, a step a call, or many steps a call.
 */
#include <string.h>

#include "base/context.h"
#include "gyre/nest.h"
#include "gyre/ops.h"
#include "ir/ir.h"
#include "program/steering.h"
#include "trace/steps.h"
#include "train/stepper.h"

/* ---- Tracing */

static gy_trace *trace_begin(stepper *r, bool eager, int64_t summary_interval) {
    r->draft = (variant){summary_interval};
    gy_trace *t;
    const gy_trace_options *options =
        GY_OPTIONS(gy_trace_options, .eager = eager, .check_numerics = r->settings.check_numerics);
    if (!call_succeeded(r->context, gy_trace_new(r->context, options, &t), &r->error)) return NULL;
    gy_trace_set_training(t, r->settings.trains ? GY_ON : GY_OFF);
    *trace_attachment(t) = r;
    trace_watch_cancel(t, r->call->cancel);
    trace_lend_result(t, &r->record.result);
    r->records = GY_NONE;
    return t;
}

static bool trace_end(stepper *r, gy_trace *t) {
    if (gy_trace_status(t) != GY_OK && !r->lockstep.is_withdrawn)
        error_set(&r->error, gy_trace_status(t), "%s", gy_trace_message(t));
    gy_trace_free(t);
    return r->error.status == GY_OK;
}

/* Gives the tuple of the result's tensors. */
static gy_value leave_result(stepper *r, gy_trace *t, gy_value result) {
    gy_value tensors;
    outline_free(r->draft.result);
    r->draft.result = outline_new(t, result, r->settings.trains ? "loss" : "result", &tensors);
    if (r->draft.result) trace_result(t, tensors);
    return tensors;
}

static gy_value draw_and_step(stepper *r, gy_trace *t) {
    gy_value batch = lockstep_draw(r, t);
    if (gy_trace_status(t) != GY_OK) return batch;
    return lockstep_result(r, t, r->settings.step(t, batch, r->settings.user));
}

/* The loop's only state is whether the next step can run in the same program. It cannot if an
   evaluation's state has changed its structure, or a size that the program takes to be fixed. */
static gy_value step_body(gy_trace *t, gy_value goes_on, void *user) {
    stepper *r = user;
    const stepper_settings *s = &r->settings;
    int64_t interval = r->draft.summary_interval;
    if (interval) {
        r->summary_step = gy_read(t, r->global_step);
        r->records = gy_equal(gy_mod(r->summary_step, gy_int(t, interval)), gy_int(t, 0));
    }

    gy_value result = draw_and_step(r, t);
    if (s->trains) {
        gy_assign(t, r->global_step, gy_add(gy_read(t, r->global_step), gy_int(t, 1)));
        leave_result(r, t, result);
    } else if (s->reduce && gy_trace_status(t) == GY_OK) {
        gy_value state = outline_receive(t, r->draft.state);
        gy_value tensors = leave_result(r, t, s->reduce(t, GY_TUPLE(t, state, result), s->user));
        goes_on = outline_fits(t, r->draft.result, tensors, r->draft.state);
    }
    return goes_on;
}

static gy_value step_condition(gy_trace *t, gy_value goes_on, void *user) {
    (void)t, (void)user;
    return goes_on;
}

static void trace_loop(stepper *r, gy_trace *t, int64_t limit, gy_value first) {
    bool may_stop = r->settings.reduce != NULL;
    gy_value goes_on = may_stop ? gy_constant(t, (gy_tensor){GY_BOOL, .data = &may_stop}) : GY_NONE;
    trace_steps(t, may_stop ? step_condition : NULL, step_body, goes_on, gy_int(t, limit), first,
                r);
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
    if (status == GY_OK) run_lend_result(*run, &r->record.result);
    if (status == GY_OK)
        status = gy_run_bind(*run, "first", (gy_tensor){GY_I64, .data = &r->first});
    return call_succeeded(r->context, status, &r->error);
}

/* The loop has no limit of its own, since each call says how many steps it wants. */
static gy_trace *trace_draft(stepper *r, int64_t summary_interval) {
    gy_trace *t = trace_begin(r, false, summary_interval);
    if (!t) return NULL;
    if (r->settings.reduce)
        r->draft.state =
            record_generalize(t, &r->record, r->variant_count ? r->variants[0].state : NULL);
    trace_loop(r, t, INT64_MAX, gy_input(t, "first", GY_I64, GY_SCALAR, NULL));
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

/* NULL on failure. */
static const variant *select_variant(stepper *r, int64_t summary_interval) {
    for (const variant *v = r->variants; v < r->variants + r->variant_count; v++)
        if (v->summary_interval == summary_interval && run_is_current(v->run) &&
            (!r->settings.reduce || record_fits(&r->record, v->state)))
            return v;
    if (!compile_draft(r, summary_interval)) {
        variant_free(&r->draft);
        return NULL;
    }
    if (r->variant_count == MAX_VARIANTS) variant_free(&r->variants[--r->variant_count]);
    memmove(r->variants + 1, r->variants, (size_t)r->variant_count++ * sizeof(variant));
    r->variants[0] = r->draft;
    return r->variants;
}

bool stepper_trace_ahead(stepper *r) {
    if (r->mode != MODE_EAGER && !r->settings.reduce)
        return select_variant(r, interval_of(r)) != NULL;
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

/* Says whether the trace has committed. Even then a host call may have failed. */
static bool finish_eagerly(stepper *r, gy_trace *t, bool leaves_result) {
    (void)gy_trace_commit(t);
    bool committed = trace_has_committed(t);
    if (committed && leaves_result) record_update(&r->record, r->draft.result);
    trace_end(r, t);
    variant_free(&r->draft);
    return committed;
}

bool stepper_hook(stepper *r, gy_fn hook, bool keeps_result) {
    if (!hook) return true;
    gy_trace *t = trace_begin(r, true, 0);
    if (!t) return false;
    if (r->call->events) {
        r->summary_step = gy_int(t, step_of(r->global_step));
        r->records = gy_bool(t, true);
    }
    gy_value result = hook(t, outline_receive(t, r->record.outline), r->settings.user);
    if (keeps_result) leave_result(r, t, result);
    finish_eagerly(r, t, keeps_result);
    return r->error.status == GY_OK;
}

static bool steps_leave_result(const stepper *r) {
    return r->settings.trains || r->settings.reduce;
}

/* These two give the number of steps that were committed. A step that is withdrawn is not, so its
   caller takes it again. */
static int64_t step_eagerly(stepper *r) {
    if (!lockstep_check_variables(r) || !lockstep_survey(r, rehearse)) return 0;
    gy_trace *t = trace_begin(r, true, interval_of(r));
    if (!t) return 0;
    r->draft.state = record_generalize(t, &r->record, NULL);
    trace_loop(r, t, 1, gy_int(t, r->first));
    bool committed = finish_eagerly(r, t, steps_leave_result(r));
    r->lockstep.is_withdrawn = false;
    return committed;
}

static int64_t call_program(stepper *r, int64_t steps) {
    int64_t interval = interval_of(r);
    if (r->mode == MODE_HOST_LOOP) steps = 1;
    if (interval && r->settings.use_summary_optimization) {
        /* Stopping at each step that records keeps the summaries the same for any length of loop.
         */
        int64_t since = (r->step % interval + interval) % interval;
        steps = since == 0 ? 1 : size_min(steps, interval - since);
        if (since != 0) interval = 0;
    }
    const variant *v = select_variant(r, interval);
    if (!v || !lockstep_check_variables(r)) return 0;
    run_watch_cancel(v->run, r->call->cancel);
    int64_t committed = run_call_steps(v->run, steps);
    if (committed && steps_leave_result(r)) record_update(&r->record, v->result);
    const error *e = run_error(v->run);
    if (e->status != GY_OK) error_set(&r->error, e->status, "%s", e->message);
    return committed;
}

/* How many steps it takes until the user's `host_call` is due. */
static int64_t steps_to_host_call(const stepper *r) {
    if (!r->settings.host_call || !replica_leads(replica_of(r->context))) return INT64_MAX;
    int64_t period = r->settings.host_call_every_n_steps, since = r->done % period;
    return since ? period - since + 1 : 1;
}

/* It is one of its step's host calls, so it is made even if an earlier one has failed. */
static void make_host_call(stepper *r, int64_t step_number) {
    gy_status status = r->settings.host_call(r->settings.user, r->record.fields, r->record.count);
    if (r->error.status == GY_OK && !host_call_succeeded(status, &r->error))
        error_name_trip(&r->error, true, step_number);
}

static void take_steps(stepper *r, int64_t most) {
    int64_t due = steps_to_host_call(r);
    r->step = step_of(r->global_step);
    r->first = 1 + (r->settings.trains ? r->step : r->done);
    int64_t taken = r->mode == MODE_EAGER ? step_eagerly(r) : call_program(r, size_min(most, due));
    r->done += taken;
    if (r->settings.trains) r->step += taken;
    if (taken == due) make_host_call(r, r->step);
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
        take_steps(r, goal - r->done);
        if (r->error.status != GY_OK) return false;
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
    return context_report(r->context, &r->error);
}
