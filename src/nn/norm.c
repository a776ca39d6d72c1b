/* Implements layer, RMS and batch normalisation. A variance is taken of centred values, because
   mean(x^2) - mean(x)^2 cancels badly when the mean is large. */
#include <math.h>

#include "gyre/grad.h"
#include "gyre/layers.h"
#include "gyre/nest.h"
#include "nn/arguments.h"
#include "nn/parts.h"
#include "replicas/combine.h"
#include "trace/steps.h"

/* A number for each feature of x, which starts as `initial`. */
static gy_var *feature_vector(gy_value x, const char *name, double initial, bool frozen) {
    return gy_parameter(gy_trace_of(x), name, gy_dtype_of(x), GY_SHAPE(gy_dim(x, -1)),
                        GY_OPTIONS(gy_var_options, .scale = initial, .frozen = frozen));
}

/* What x is divided by along those axes, so that its squares cannot overflow. It is exactly 1 for
   all but huge values. A normalised result does not depend on it, and neither does its gradient. */
static gy_value unit_of(gy_value x, const gy_axes *axes) {
    gy_value largest = gy_reduce_max(gy_abs(gy_stop_gradient(x)), axes);
    return gy_maximum(nn_times(largest, 0x1p-30), gy_scalar(gy_trace_of(x), 1));
}

/* The centred values and their variance are counted in that unit. */
static gy_value rescale(const char *op, gy_value centred, gy_value variance, gy_value unit,
                        double epsilon, gy_var *scale) {
    gy_trace *t = gy_trace_of(centred);
    if (!(epsilon >= 0 && isfinite(epsilon)))
        return nn_fail(t, op, "epsilon must be positive and finite, not %g", epsilon);
    if (epsilon == 0) epsilon = 1e-5;
    /* However large the unit, something must be left to keep equal values from giving 0 / 0. */
    gy_value padding = gy_maximum(gy_div(gy_div(gy_scalar(t, epsilon), unit), unit),
                                  gy_scalar(t, fmin(epsilon, 1e-12)));
    return gy_mul(gy_mul(centred, gy_rsqrt(gy_add(variance, padding))), gy_read(t, scale));
}

gy_value nn_layer_norm(gy_value x, const char *name, const gy_layer_norm_options *options,
                       bool frozen) {
    const char *op = "layer_norm";
    gy_trace *t = gy_trace_of(x);
    gy_layer_norm_options o;
    if (!nn_options(t, op, &o, sizeof o, options) || !nn_check_name(t, op, name) ||
        !nn_check_features(t, op, x, 1))
        return nn_poison(t);

    gy_scope_enter(t, name);
    gy_value unit = unit_of(x, GY_KEEP_AXES(-1));
    x = gy_div(x, unit);
    gy_value centred = gy_sub(x, gy_reduce_mean(x, GY_KEEP_AXES(-1)));
    gy_value variance = gy_reduce_mean(gy_square(centred), GY_KEEP_AXES(-1));
    gy_value y =
        rescale(op, centred, variance, unit, o.epsilon, feature_vector(x, "scale", 1, frozen));
    if (!o.no_bias) y = gy_add(y, gy_read(t, feature_vector(x, "bias", 0, frozen)));
    gy_scope_leave(t);
    return y;
}

gy_value gy_layer_norm(gy_value x, const char *name, const gy_layer_norm_options *options) {
    return nn_layer_norm(x, name, options, false);
}

gy_value gy_rms_norm(gy_value x, const char *name, const gy_rms_norm_options *options) {
    const char *op = "rms_norm";
    gy_trace *t = gy_trace_of(x);
    gy_rms_norm_options o;
    if (!nn_options(t, op, &o, sizeof o, options) || !nn_check_name(t, op, name) ||
        !nn_check_features(t, op, x, 1))
        return nn_poison(t);

    gy_scope_enter(t, name);
    gy_value unit = unit_of(x, GY_KEEP_AXES(-1));
    x = gy_div(x, unit);
    gy_value mean_square = gy_reduce_mean(gy_square(x), GY_KEEP_AXES(-1));
    gy_value y = rescale(op, x, mean_square, unit, o.epsilon, feature_vector(x, "scale", 1, false));
    gy_scope_leave(t);
    return y;
}

static gy_axes all_but_last(gy_value x) {
    gy_axes rows = {.count = gy_shape_of(x).rank - 1};
    for (int64_t i = 0; i < rows.count; i++) rows.axes[i] = i;
    return rows;
}

/* The mean of each feature of x, which is zero but for `count` rows. */
static gy_value feature_means(gy_value x, gy_value count) {
    gy_axes rows = all_but_last(x);
    gy_trace *t = gy_trace_of(x);
    gy_value sums = gy_at(combine_statistics(GY_TUPLE(t, gy_reduce_sum(x, &rows))), 0);
    return gy_div(sums, gy_maximum(count, gy_scalar(t, 1)));
}

/* Replicas count their rows together, and take one unit that is as large as any of theirs. */
static void pool_with_replicas(gy_trace *t, gy_value *count, gy_value *unit) {
    gy_value one = gy_scalar(t, 1);
    gy_value both = combine_statistics(GY_TUPLE(t, *count, gy_sub(*unit, one)));
    *count = gy_at(both, 0);
    *unit = gy_add(gy_at(both, 1), one);
}

static gy_value towards(gy_trace *t, gy_var *statistic, gy_value target, gy_value rate) {
    return gy_mul(gy_sub(gy_stop_gradient(target), gy_read(t, statistic)), rate);
}

/* A frozen layer does not ask for the mode, since it makes no difference. Outside training mode it
   does not matter what is frozen, and a program for prediction must not go out of date for that. */
static bool follows_batch(gy_trace *t, gy_switch frozen, gy_var *scale, gy_var *bias) {
    bool is_frozen = frozen != GY_OFF && gy_var_is_frozen(scale) && gy_var_is_frozen(bias);
    bool matters = is_frozen ? trace_is_known_to_train(t) : gy_trace_is_training(t);
    if (!matters || frozen == GY_OFF) return matters;
    return !(gy_is_frozen(t, scale) && gy_is_frozen(t, bias));
}

gy_value gy_batch_norm(gy_value x, const char *name, const gy_batch_norm_options *options) {
    const char *op = "batch_norm";
    gy_trace *t = gy_trace_of(x);
    gy_batch_norm_options o;
    if (!nn_options(t, op, &o, sizeof o, options) || !nn_check_name(t, op, name) ||
        !nn_check_features(t, op, x, 2) || !nn_check_positive(t, op, "features", gy_dim(x, -1)))
        return nn_poison(t);
    if (!(o.update_rate >= 0 && o.update_rate <= 1))
        return nn_fail(t, op, "update_rate must lie in (0, 1], not %g", o.update_rate);
    if ((unsigned)o.frozen > GY_OFF) return nn_fail(t, op, "`frozen` is no gy_switch");
    gy_shape rows = gy_shape_of(x), features = GY_SHAPE(gy_dim(x, -1));
    rows.rank--;
    if (!nn_is_none(o.mask) && nn_check_tensor(t, op, "the mask", o.mask, NN_BOOLS, 0))
        o.mask = nn_expect_leading(op, "the mask", o.mask, rows);

    gy_scope_enter(t, name);
    gy_var *moving_mean = nn_state(t, "mean", gy_dtype_of(x), GY_SHAPE(gy_dim(x, -1)), 0);
    gy_var *moving_variance = nn_state(t, "variance", gy_dtype_of(x), GY_SHAPE(gy_dim(x, -1)), 1);
    gy_var *scale = feature_vector(x, "scale", 1, o.frozen == GY_ON);
    gy_var *bias = feature_vector(x, "bias", 0, o.frozen == GY_ON);
    x = nn_mask(x, o.mask);
    gy_value centred, variance, unit = gy_scalar(t, 1);
    if (follows_batch(t, o.frozen, scale, bias)) {
        gy_value count = gy_div(nn_count(x, o.mask), gy_scalar(t, (double)features.dims[0]));
        gy_axes axes = all_but_last(x);
        unit = unit_of(combine_nothing(x), &axes);
        pool_with_replicas(t, &count, &unit);
        x = gy_div(x, unit);
        gy_value mean = feature_means(x, count);
        centred = nn_mask(gy_sub(x, mean), o.mask);
        variance = feature_means(gy_square(centred), count);
        /* A batch without rows says nothing about the statistics. */
        gy_value rate = nn_times(gy_sign(count), o.update_rate > 0 ? o.update_rate : 0.1);
        /* An infinite variance would stay for good. */
        gy_value most = nn_times(nn_lowest(t, gy_dtype_of(x)), -0.5);
        gy_value spread = gy_minimum(gy_mul(gy_mul(variance, unit), unit), most);
        gy_update(t, moving_mean, towards(t, moving_mean, gy_mul(mean, unit), rate));
        gy_update(t, moving_variance, towards(t, moving_variance, spread, rate));
    } else {
        centred = gy_sub(x, gy_read(t, moving_mean));
        variance = gy_read(t, moving_variance);
    }
    gy_value y = gy_add(rescale(op, centred, variance, unit, o.epsilon, scale), gy_read(t, bias));
    gy_scope_leave(t);
    return nn_mask(y, o.mask);
}
