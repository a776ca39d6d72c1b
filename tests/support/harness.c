/* Comparing the modes with each other, with expected values and with expected errors. */
#include "support/harness.h"

int next_mode(int set, int mode) {
    int later = set & -(2 * mode);
    return later & -later;
}

static int modes_of(trial c) { return c.modes ? c.modes : EVERY_MODE; }

static double tolerance_of(trial c) { return c.tolerance != 0 ? c.tolerance : ROUNDING; }

static outcome call_ok(runner *r, tensors inputs) {
    outcome o = runner_call(r, inputs);
    if (o.status != GY_OK) fail_trial(&r->trial, r->mode, "failed", o.message);
    return o;
}

static void compare_field(const runner *r, gy_field actual, gy_tensor expected, double tolerance) {
    const char *difference = tensor_difference(actual.tensor, expected, tolerance);
    if (difference) fail_trial(&r->trial, r->mode, actual.path, difference);
}

static void compare_expected(const runner *r, outcome o, tensors expected) {
    if (o.output_count != expected.count)
        fail_trial(&r->trial, r->mode, "outputs", "their number is not as expected");
    for (int64_t i = 0; i < expected.count; i++)
        compare_field(r, o.outputs[i], expected.at[i], tolerance_of(r->trial));
}

static void compare_outcomes(const runner *r, outcome a, outcome b, double tolerance) {
    if (a.output_count != b.output_count)
        fail_trial(&r->trial, r->mode, "outputs", "their number differs between calls");
    for (int64_t i = 0; i < a.output_count; i++) {
        if (strcmp(a.outputs[i].path, b.outputs[i].path) != 0)
            fail_trial(&r->trial, r->mode, a.outputs[i].path, "its path differs between calls");
        compare_field(r, a.outputs[i], b.outputs[i].tensor, tolerance);
    }
    /* By name, because an eager trace does not make the variables of a branch that it skips. */
    for (int64_t i = 0; i < a.variable_count; i++)
        for (int64_t k = 0; k < b.variable_count; k++)
            if (strcmp(a.variables[i].path, b.variables[k].path) == 0)
                compare_field(r, a.variables[i], b.variables[k].tensor, tolerance);
}

static outcome call_twice(runner *r) {
    int64_t count;
    const gy_field *before = copy_variables(r->context, &count);
    outcome first = call_ok(r, r->trial.inputs);
    if (r->mode & ANY_EAGER) return first;
    if (r->reserved && first.allocations)
        fail_trial(&r->trial, r->mode, "memory", "a reserved run allocated");

    for (int64_t i = 0; i < count; i++)
        assert_int_equal(gy_var_set(gy_var_at(r->context, i), before[i].tensor), GY_OK);
    outcome second = call_ok(r, r->trial.inputs);
    compare_outcomes(r, second, first, 0);
    if (second.allocations) fail_trial(&r->trial, r->mode, "memory", "the second call allocated");
    return first;
}

static outcome run_modes(trial c, const tensors *expected) {
    outcome first = {0};
    FOR_EACH_MODE (mode, modes_of(c)) {
        runner *r = runner_new(c, mode);
        outcome o = call_twice(r);
        if (expected) compare_expected(r, o, *expected);
        if (first.variables)
            compare_outcomes(r, o, first, tolerance_of(c));
        else
            first = o;
        runner_free(r);
    }
    return first;
}

outcome assert_modes_agree(trial c) { return run_modes(c, NULL); }

void assert_gives(trial c, tensors expected) { run_modes(c, &expected); }

void assert_call_gives(runner *r, tensors inputs, tensors expected) {
    compare_expected(r, call_ok(r, inputs), expected);
}

void assert_fails_with(trial c, gy_status status, const char *const *phrases) {
    FOR_EACH_MODE (mode, modes_of(c)) {
        runner *r = runner_new(c, mode);
        outcome o = runner_call(r, c.inputs);
        if (o.status != status)
            fail_trial(&c, mode, o.status == GY_OK ? "no error" : "another status", o.message);
        for (const char *const *phrase = phrases; *phrase; phrase++)
            if (!strstr(o.message, *phrase)) {
                print_error("\"%s\" ", *phrase);
                fail_trial(&c, mode, "is missing from the message", o.message);
            }
        runner_free(r);
    }
}

gy_trace *lone_trace(bool eager) {
    gy_context *context;
    gy_trace *t;
    assert_int_equal(gy_context_new(GY_OPTIONS(gy_context_options, .threads = 1), &context), GY_OK);
    assert_int_equal(gy_trace_new(context, GY_OPTIONS(gy_trace_options, .eager = eager), &t),
                     GY_OK);
    gy_context_free(context);
    return t;
}

void assert_trace_failed_at(const char *file, int line, gy_trace *t, gy_status status,
                            const char *const *phrases) {
    if (gy_trace_status(t) != status)
        fail_at(file, line, "status %d, expected %d: %s", (int)gy_trace_status(t), (int)status,
                gy_trace_message(t));
    assert_mentions_at(file, line, gy_trace_message(t), phrases);
    gy_trace_free(t);
}
