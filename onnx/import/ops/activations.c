/* Activations, Softmax and its kin, and Dropout. */
#include "import/ops/activations.h"

#include <strings.h>

#include "import/node.h"

static gy_value between_0_and_1(gy_value x) {
    return gy_clip(x, int_beside(x, 0), int_beside(x, 1));
}
static gy_value affine(gy_value x, double a, double b) {
    return gy_add(times(x, a), real_beside(x, b));
}
static gy_value above(gy_value x, double c) { return gy_greater(x, real_beside(x, c)); }

static gy_value relu(gy_value x, double a, double b) { return (void)a, (void)b, gy_relu(x); }
static gy_value hyperbolic(gy_value x, double a, double b) { return (void)a, (void)b, gy_tanh(x); }
static gy_value sigmoid(gy_value x, double a, double b) { return (void)a, (void)b, gy_sigmoid(x); }
static gy_value softplus(gy_value x, double a, double b) {
    return (void)a, (void)b, gy_softplus(x);
}
static gy_value softsign(gy_value x, double a, double b) {
    return (void)a, (void)b, gy_div(x, plus(gy_abs(x), 1));
}
static gy_value scaled_tanh(gy_value x, double a, double b) {
    return times(gy_tanh(times(x, b)), a);
}
static gy_value hard_sigmoid(gy_value x, double a, double b) {
    return between_0_and_1(affine(x, a, b));
}
static gy_value leaky_relu(gy_value x, double a, double b) {
    return (void)b, gy_where(above(x, 0), x, times(x, a));
}

static gy_value thresholded_relu(gy_value x, double a, double b) {
    return (void)b, gy_where(above(x, a), x, int_beside(x, 0));
}

/* The side that is not chosen must not overflow, or its gradient would be NaN. */
static gy_value elu(gy_value x, double a, double b) {
    return (void)b,
           gy_where(above(x, 0), x, times(gy_expm1(gy_clip(x, GY_NONE, int_beside(x, 0))), a));
}

const activation *find_activation(const char *name) {
    static const activation all[] = {
        {"Relu", relu},
        {"Tanh", hyperbolic},
        {"Sigmoid", sigmoid},
        {"Softplus", softplus},
        {"Softsign", softsign},
        {"LeakyRelu", leaky_relu, 1, 0.01F},
        {"ThresholdedRelu", thresholded_relu, 1, 1},
        {"Elu", elu, 1, 1},
        {"HardSigmoid", hard_sigmoid, 2, 0.2F, 0.5},
        {"Affine", affine, 2, 1, 0},
        {"ScaledTanh", scaled_tanh, 2, 1, 1},
    };
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        if (strcasecmp(all[i].name, name) == 0) return &all[i];
    return NULL;
}

static gy_value activate(node *n) {
    const activation *f = find_activation(n->step->op->name);
    return f->apply(operand(n, 0), float_attribute(n, "alpha", f->alpha),
                    float_attribute(n, "beta", f->beta));
}

static gy_value selu(node *n) {
    gy_value y = elu(operand(n, 0), float_attribute(n, "alpha", 1.67326319217681884765625), 0);
    return times(y, float_attribute(n, "gamma", 1.05070102214813232421875));
}

static gy_value celu(node *n) {
    gy_value x = operand(n, 0), alpha = gy_scalar(n->t, float_attribute(n, "alpha", 1));
    gy_value curve = gy_mul(gy_expm1(gy_div(gy_clip(x, GY_NONE, gy_int(n->t, 0)), alpha)), alpha);
    return gy_where(above(x, 0), x, curve);
}

static gy_value prelu(node *n) {
    gy_value x = operand(n, 0);
    return gy_where(gy_greater(x, gy_int(n->t, 0)), x, gy_mul(x, operand(n, 1)));
}

static gy_value hard_swish(node *n) {
    return gy_mul(operand(n, 0), hard_sigmoid(operand(n, 0), 1.0 / 6, 0.5));
}
static gy_value mish(node *n) { return gy_mul(operand(n, 0), gy_tanh(gy_softplus(operand(n, 0)))); }

/* With a second operand, these two are SwiGLU and GeGLU. */
static gy_value gated(node *n, gy_value gate) {
    return has_operand(n, 1) ? gy_mul(gate, operand(n, 1)) : gate;
}

static gy_value swish(node *n) {
    gy_value x = operand(n, 0);
    return gated(n, gy_mul(x, gy_sigmoid(times(x, float_attribute(n, "alpha", 1)))));
}

static gy_value gelu(node *n) {
    return gated(n, gy_gelu(operand(n, 0), choice_attribute(n, "approximate", "none tanh")));
}

static gy_value shrink(node *n) {
    gy_value x = operand(n, 0), bias = gy_scalar(n->t, float_attribute(n, "bias", 0));
    double limit = float_attribute(n, "lambd", 0.5);
    gy_value upper = gy_where(above(x, limit), gy_sub(x, bias), gy_scalar(n->t, 0));
    return gy_where(gy_less(x, gy_scalar(n->t, -limit)), gy_add(x, bias), upper);
}

/* The sum is scaled while it is rounded, since it may pass the largest float16. */
gy_value softmax_in(onnx_type type, gy_value x, int64_t axis) {
    if (element_type_of(type)->bytes != 2) return gy_softmax(x, axis);
    gy_value peak = gy_stop_gradient(gy_reduce_max(x, GY_KEEP_AXES(axis)));
    gy_value weights = convert(gy_exp(convert(gy_sub(x, peak), type)), type);
    gy_value sum =
        times(convert(times(gy_reduce_sum(weights, GY_KEEP_AXES(axis)), 0x1p-12), type), 0x1p12);
    return gy_div(weights, sum);
}

/* Before opset 13, all the axes from `axis` on count as one. */
static gy_value along_axis(node *n, gy_value (*f)(onnx_type type, gy_value x, int64_t axis)) {
    onnx_type type = operand_value(n, 0)->type;
    bool flattens = n->step->version < 13;
    int64_t axis = axis_attribute(n, flattens ? 1 : -1);
    gy_shape shape = operand_shape(n, 0), flat = shape;
    if (!flattens || axis >= shape.rank - 1) return f(type, operand(n, 0), axis);
    flat.rank = axis + 1;
    flat.dims[axis] = size_product(n, shape, axis, shape.rank);
    return gy_reshape(f(type, gy_reshape(operand(n, 0), flat), axis), shape);
}

static gy_value first_maximum(onnx_type type, gy_value x, int64_t axis) {
    return gy_moveaxis(
        gy_one_hot(gy_argmax(x, axis), gy_dim(x, axis), element_type_of(type)->dtype), -1, axis);
}

static gy_value log_shares(onnx_type type, gy_value x, int64_t axis) {
    return (void)type, gy_log_softmax(x, axis);
}

static gy_value softmax(node *n) { return along_axis(n, softmax_in); }
static gy_value log_softmax(node *n) { return along_axis(n, log_shares); }
static gy_value hardmax(node *n) { return along_axis(n, first_maximum); }

/* The model says whether it drops, and not the trace's training mode. */
static gy_value dropout(node *n) {
    integer_list training = known_list(n, "training_mode", 2);
    value rate = with_data(n, operand_value(n, 1));
    gy_value x = operand(n, 0), kept = gy_broadcast(gy_bool(n->t, true), operand_shape(n, 0));
    bool drops_nothing = rate.data && gy_shape_count(rate.shape) == 1 && number_in(&rate, 0) == 0;
    if (!known_at(&training, 0, 0) || drops_nothing) return GY_TUPLE(n->t, x, kept);
    if (find_attribute(n, "seed"))
        return fail_node(n, "Gyre lacks attribute seed: it draws by the context's seed");
    gy_value ratio =
        gy_cast(has_operand(n, 1) ? scalar_operand(n, 1) : gy_scalar(n->t, 0.5), gy_dtype_of(x));
    kept = gy_greater_equal(gy_random_uniform(n->t, gy_dtype_of(x), operand_shape(n, 0)), ratio);
    return GY_TUPLE(n->t, gy_where(kept, gy_div(x, plus(gy_neg(ratio), 1)), gy_int(n->t, 0)), kept);
}

const op activation_ops[] = {
    {"Relu", activate, 1, 1},
    {"Sigmoid", activate, 1, 1},
    {"Softplus", activate, 1, 1},
    {"Softsign", activate, 1, 1},
    {"LeakyRelu", activate, 1, 1, "alpha"},
    {"ThresholdedRelu", activate, 1, 1, "alpha"},
    {"Elu", activate, 1, 1, "alpha"},
    {"HardSigmoid", activate, 1, 1, "alpha beta"},
    {"Selu", selu, 1, 1, "alpha gamma", .since = 6},
    {"Celu", celu, 1, 1, "alpha"},
    {"PRelu", prelu, 2, 2, .since = 7},
    {"HardSwish", hard_swish, 1, 1},
    {"Mish", mish, 1, 1},
    {"Swish", swish, 1, 1, "alpha"},
    {"SwiGLU", swish, 2, 2, "alpha"},
    {"Gelu", gelu, 1, 1, "approximate"},
    {"GeGLU", gelu, 2, 2, "approximate"},
    {"Shrink", shrink, 1, 1, "bias lambd"},
    {"Softmax", softmax, 1, 1, "axis"},
    {"LogSoftmax", log_softmax, 1, 1, "axis"},
    {"Hardmax", hardmax, 1, 1, "axis"},
    {"Dropout", dropout, 1, 3, "ratio seed", DRAWS, .since = 7, .known = OPERAND(2)},
    {0},
};
