/* Layer and batch normalisation. Both take the variance of centred values, because
   mean(x^2) - mean(x)^2 cancels badly when the mean is large. */
#include <math.h>

#include "gyre/grad.h"
#include "gyre/layers.h"
#include "gyre/nest.h"
#include "nn/checks.h"
#include "nn/parts.h"
#include "replicas/combine.h"

static gy_value rescale(const char *op, gy_value centred, gy_value variance, double epsilon) {
    gy_trace *t = gy_trace_of(centred);
    if (!(epsilon >= 0 && isfinite(epsilon)))
        return nn_fail(t, op, "epsilon must be positive and finite, not %g", epsilon);
    gy_value scale = nn_weight(t, "scale", gy_dtype_of(centred), GY_SHAPE(gy_dim(centred, -1)),
                               NULL, GY_OPTIONS(gy_var_options, .scale = 1));
    gy_value padded = gy_add(variance, gy_scalar(t, epsilon > 0 ? epsilon : 1e-5));
    return gy_mul(gy_mul(centred, gy_rsqrt(padded)), scale);
}

gy_value gy_layer_norm(gy_value x, const char *name, const gy_layer_norm_options *options) {
    const char *op = "layer_norm";
    gy_trace *t = gy_trace_of(x);
    gy_layer_norm_options o;
    if (!nn_options(t, op, &o, sizeof o, options) || !nn_check_name(t, op, name) ||
        !nn_check_features(t, op, x, 1))
        return nn_poison(t);

    gy_scope_enter(t, name);
    gy_value centred = gy_sub(x, gy_reduce_mean(x, GY_KEEP_AXES(-1)));
    gy_value variance = gy_reduce_mean(gy_square(centred), GY_KEEP_AXES(-1));
    gy_value y = rescale(op, centred, variance, o.epsilon);
    if (!o.no_bias) y = nn_add_bias(y, "bias", NULL);
    gy_scope_leave(t);
    return y;
}

/* The mean of each feature of x, which is zero but for `count` rows. */
static gy_value feature_means(gy_value x, gy_value count) {
    gy_axes rows = {.count = gy_shape_of(x).rank - 1};
    for (int64_t i = 0; i < rows.count; i++) rows.axes[i] = i;
    return gy_div(gy_reduce_sum(x, &rows), gy_maximum(count, gy_scalar(gy_trace_of(x), 1)));
}

static gy_value towards(gy_trace *t, gy_var *statistic, gy_value target, gy_value rate) {
    return gy_mul(gy_sub(gy_stop_gradient(target), gy_read(t, statistic)), rate);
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
    gy_shape rows = gy_shape_of(x), features = GY_SHAPE(gy_dim(x, -1));
    rows.rank--;
    if (!nn_is_none(o.mask) && nn_check_tensor(t, op, "the mask", o.mask, NN_BOOLS, 0))
        o.mask = nn_expect_leading(op, "the mask", o.mask, rows);

    gy_scope_enter(t, name);
    gy_dtype dtype = gy_dtype_of(x);
    gy_var *moving_mean =
        gy_parameter(t, "mean", dtype, features, GY_OPTIONS(gy_var_options, .frozen = true));
    gy_var *moving_variance = gy_parameter(t, "variance", dtype, features,
                                           GY_OPTIONS(gy_var_options, .scale = 1, .frozen = true));
    x = nn_mask(x, o.mask);
    gy_value centred, variance;
    if (gy_trace_is_training(t)) {
        gy_value count = gy_div(nn_count(x, o.mask), gy_scalar(t, (double)features.dims[0]));
        gy_value mean = feature_means(x, count);
        centred = nn_mask(gy_sub(x, mean), o.mask);
        variance = feature_means(gy_square(centred), count);
        /* A batch without rows says nothing about the statistics. */
        gy_value rate = nn_times(gy_sign(count), o.update_rate > 0 ? o.update_rate : 0.1);
        gy_value changes = combine_statistics(GY_TUPLE(
            t, towards(t, moving_mean, mean, rate), towards(t, moving_variance, variance, rate)));
        gy_update(t, moving_mean, gy_at(changes, 0));
        gy_update(t, moving_variance, gy_at(changes, 1));
    } else {
        centred = gy_sub(x, gy_read(t, moving_mean));
        variance = gy_read(t, moving_variance);
    }
    gy_value y = nn_add_bias(rescale(op, centred, variance, o.epsilon), "bias", NULL);
    gy_scope_leave(t);
    return nn_mask(y, o.mask);
}
