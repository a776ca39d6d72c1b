/* Derivatives against central differences. Each order is the gradient of the one before. */
#include <inttypes.h>
#include <stdio.h>

#include "support/harness.h"

/* The step balances a truncation error of about STEP^2 against rounding of 1e-16 / STEP. */
static const double STEP = 1e-5, TOLERANCE = 2e-6;

static gy_value weighted_sum(gy_trace *t, gy_value in, void *user) {
    const trial *c = user;
    gy_value leaves = gy_flatten(t, c->fn(t, in, c->user));
    gy_value total = gy_zeros(t, GY_F64, GY_SCALAR);
    for (int64_t k = 0; k < gy_length(leaves); k++) {
        gy_value y = gy_at(leaves, k);
        if (gy_kind_of(y) == GY_KIND_NONE || !is_float_type(gy_dtype_of(y))) continue;
        y = gy_reshape(gy_cast(y, GY_F64), GY_SHAPE(GY_ANY));
        gy_value weights = gy_cos(gy_range(t, GY_F64, 2 * k, gy_dim(y, 0)));
        total = gy_add(total, gy_reduce_sum(gy_mul(y, weights), NULL));
    }
    return total;
}

static gy_value gradient(gy_trace *t, gy_value in, void *user) {
    return gy_grad(weighted_sum(t, in, user), in,
                   GY_OPTIONS(gy_grad_options, .unconnected_zeros = GY_ON));
}

static trial wrapped(trial c, gy_fn wrapper) {
    c.user = memcpy(lasting_memory(sizeof c), &c, sizeof c);
    c.fn = wrapper;
    return c;
}

trial gradient_of(trial c) { return wrapped(c, gradient); }

/* A new runner each time, so that variables and draws start alike. */
static double evaluate(trial sum, int mode) {
    runner *r = runner_new(sum, mode);
    outcome o = runner_call(r, sum.inputs);
    if (o.status != GY_OK) fail_trial(&sum, mode, "a probe failed", o.message);
    runner_free(r);
    return element_at(o.outputs[0].tensor, 0);
}

static double central_difference(trial sum, int mode, gy_tensor x, int64_t i) {
    double centre = element_at(x, i);
    set_element(x, i, centre + STEP);
    double above = evaluate(sum, mode);
    set_element(x, i, centre - STEP);
    double below = evaluate(sum, mode);
    set_element(x, i, centre);
    return (above - below) / (2 * STEP);
}

static void check_gradient(trial c, int order) {
    const gy_field *exact = assert_modes_agree(gradient_of(c)).outputs;
    trial sum = wrapped(c, weighted_sum);
    int mode = c.modes ? c.modes & -c.modes : EAGER;
    bool any = false;
    for (int64_t k = 0; k < c.inputs.count; k++) {
        gy_tensor x = c.inputs.at[k];
        if (x.dtype == GY_F32) exact++;
        if (x.dtype != GY_F64) continue;
        gy_tensor slopes = zero_tensor(GY_F64, x.shape);
        for (int64_t i = 0; i < gy_shape_count(x.shape); i++)
            set_element(slopes, i, central_difference(sum, mode, x, i));
        const char *difference = tensor_difference(exact++->tensor, slopes, TOLERANCE);
        char what[64];
        (void)snprintf(what, sizeof what, "derivative %d by input %" PRId64, order, k);
        if (difference) fail_trial(&c, mode, what, difference);
        any = true;
    }
    if (!any) fail_trial(&c, mode, "derivatives", "no input is f64");
}

void assert_derivatives(trial c, int order) {
    /* Copies, so that probing an input moves no other that shares its memory. */
    gy_tensor *inputs = lasting_memory((size_t)c.inputs.count * sizeof *inputs);
    for (int64_t k = 0; k < c.inputs.count; k++) inputs[k] = copy_tensor(c.inputs.at[k]);
    c.inputs.at = inputs;
    if (c.tolerance == 0) c.tolerance = 1e-10;
    for (int i = 1; i <= order; i++, c = gradient_of(c)) check_gradient(c, i);
}
