/* Normalisations. `stash_type` asks for statistics in f32 or f64. */
#include "import/node.h"

typedef struct normalised {
    gy_value y, mean, variance, inverse_deviation;
} normalised;

static gy_value inverse_root(const node *n, gy_value variance) {
    return gy_rsqrt(gy_add(variance, gy_scalar(n->t, float_attribute(n, "epsilon", 1e-5F))));
}

static gy_value stashed(const node *n, gy_value x) {
    return type_attribute(n, "stash_type", ONNX_FLOAT) == ONNX_DOUBLE ? gy_cast(x, GY_F64) : x;
}

static normalised normalise(const node *n, gy_value x, gy_axes axes) {
    normalised r = {.mean = gy_reduce_mean(stashed(n, x), &axes)};
    gy_value centred = gy_sub(stashed(n, x), r.mean);
    r.variance = gy_reduce_mean(gy_square(centred), &axes);
    r.inverse_deviation = inverse_root(n, r.variance);
    r.y = gy_cast(gy_mul(centred, r.inverse_deviation), gy_dtype_of(x));
    return r;
}

/* An operand with an entry for each channel, in the type of the first. */
static gy_value of_channels(const node *n, int64_t i) {
    return along_channels(gy_cast(operand(n, i), operand_dtype(n, 0)), operand_rank(n, 0));
}

static gy_value scale_channels(const node *n, gy_value y) {
    return gy_add(gy_mul(y, of_channels(n, 1)), of_channels(n, 2));
}

static gy_value layer_norm(node *n) {
    normalised r =
        normalise(n, operand(n, 0), axes_between(axis_attribute(n, -1), operand_rank(n, 0)));
    gy_value y = gy_mul(r.y, operand(n, 1));
    n->type = type_attribute(n, "stash_type", ONNX_FLOAT);
    return GY_TUPLE(n->t, has_operand(n, 2) ? gy_add(y, operand(n, 2)) : y, r.mean,
                    r.inverse_deviation);
}

static gy_value rms_norm(node *n) {
    gy_axes axes = axes_between(axis_attribute(n, -1), operand_rank(n, 0));
    gy_value x = stashed(n, operand(n, 0));
    x = gy_mul(x, inverse_root(n, gy_reduce_mean(gy_square(x), &axes)));
    return gy_mul(gy_cast(x, operand_dtype(n, 1)), operand(n, 1));
}

static gy_value instance_norm(node *n) {
    check_rank(n, 0, 3, GY_MAX_RANK);
    return scale_channels(n, normalise(n, operand(n, 0), axes_between(2, operand_rank(n, 0))).y);
}

/* Before opset 21, the scale and the bias have an entry for each group. */
static gy_value group_norm(node *n) {
    int64_t groups = int_attribute(n, "num_groups", 0);
    if (groups < 1 || !check_rank(n, 0, 2, GY_MAX_RANK))
        return fail_node(n, "it needs 1 or more groups");
    gy_shape shape = operand_shape(n, 0);
    gy_value x = gy_reshape(operand(n, 0), GY_SHAPE(shape.dims[0], groups, GY_ANY));
    gy_value y = normalise(n, x, axes_between(2, 3)).y;
    if (n->step->version >= 21) return scale_channels(n, gy_reshape(y, shape));
    return gy_reshape(
        gy_add(gy_mul(y, along_channels(operand(n, 1), 3)), along_channels(operand(n, 2), 3)),
        shape);
}

static gy_value moved_statistic(const node *n, int64_t i, gy_value of_batch) {
    double momentum = float_attribute(n, "momentum", 0.9F);
    of_batch = gy_cast(gy_reshape(of_batch, operand_shape(n, i)), operand_dtype(n, i));
    return gy_add(times(operand(n, i), momentum), times(of_batch, 1 - momentum));
}

static gy_value batch_norm(node *n) {
    check_rank(n, 0, 2, GY_MAX_RANK);
    if (!int_attribute(n, "spatial", 1)) return fail_node(n, "Gyre lacks spatial=0");
    gy_value x = operand(n, 0);
    if (!int_attribute(n, "training_mode", 0))
        return scale_channels(
            n, gy_mul(gy_sub(x, of_channels(n, 3)), inverse_root(n, of_channels(n, 4))));
    gy_axes axes = axes_between(1, operand_rank(n, 0));
    axes.axes[0] = 0;
    n->type = operand_value(n, 3)->type;
    normalised r = normalise(n, x, axes);
    return GY_TUPLE(n->t, scale_channels(n, r.y), moved_statistic(n, 3, r.mean),
                    moved_statistic(n, 4, r.variance));
}

static gy_value mean_variance_norm(node *n) {
    integer_list list = known_list(n, "axes", NO_OPERAND);
    gy_axes axes = !list.is_given ? *GY_KEEP_AXES(0, 2, 3)
                   : list.count   ? axes_among(n, &list, operand_rank(n, 0))
                                  : axes_between(0, operand_rank(n, 0));
    gy_value x = operand(n, 0), epsilon = gy_scalar(n->t, float_attribute(n, "epsilon", 1e-9F));
    return gy_div(gy_sub(x, gy_reduce_mean(x, &axes)), gy_add(gy_reduce_std(x, &axes, 0), epsilon));
}

/* A vector of zeros stays as it is. */
static gy_value lp_norm(node *n) {
    int64_t p = int_attribute(n, "p", 2);
    if (p != 1 && p != 2) return fail_node(n, "p must be 1 or 2");
    gy_value x = operand(n, 0);
    gy_value total =
        gy_reduce_sum(p == 1 ? gy_abs(x) : gy_square(x), GY_KEEP_AXES(axis_attribute(n, -1)));
    total = gy_where(gy_cast(total, GY_BOOL), total, gy_int(n->t, 1));
    return gy_div(x, p == 1 ? total : gy_sqrt(total));
}

static gy_value local_response_norm(node *n) {
    int64_t size = int_attribute(n, "size", 0);
    if (size < 1 || !check_rank(n, 0, 2, GY_MAX_RANK - 1))
        return fail_node(n, "it needs a size of 1 or more");
    gy_value x = operand(n, 0),
             squares = gy_pad(gy_square(x), 1, (size - 1) / 2, size / 2, GY_NONE);
    gy_value near = gy_reduce_mean(gy_frames(squares, size, 1, 1), GY_AXES(2));
    gy_value base = gy_add(times(near, float_attribute(n, "alpha", 1e-4F)),
                           gy_scalar(n->t, float_attribute(n, "bias", 1)));
    return gy_div(x, gy_pow(base, gy_scalar(n->t, float_attribute(n, "beta", 0.75))));
}

const op norm_ops[] = {
    {"LayerNormalization", layer_norm, 2, 3, "axis epsilon stash_type"},
    {"RMSNormalization", rms_norm, 2, 2, "axis epsilon stash_type", .typed_like = 1},
    {"InstanceNormalization", instance_norm, 3, 3, "epsilon"},
    {"GroupNormalization", group_norm, 3, 3, "epsilon num_groups stash_type"},
    {"BatchNormalization", batch_norm, 5, 5, "epsilon momentum spatial training_mode", .since = 7,
     .statistics = OPERAND(3) | OPERAND(4)},
    {"MeanVarianceNormalization", mean_variance_norm, 1, 1, "axes epsilon"},
    {"LpNormalization", lp_norm, 1, 1, "axis p"},
    {"LRN", local_response_norm, 1, 1, "alpha beta bias size"},
    {0},
};
