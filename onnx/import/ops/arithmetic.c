/* Arithmetic, comparisons, logic and casts. */
#include <math.h>

#include "import/entries.h"
#include "import/node.h"

static gy_value unary(node *n) { return n->step->op->unary(operand(n, 0)); }

static gy_value binary(node *n) {
    gy_value y = operand(n, 0);
    for (int64_t i = 1; i < n->input_count; i++) y = n->step->op->binary(y, operand(n, i));
    return y;
}

static gy_value mean(node *n) { return gy_div(binary(n), gy_int(n->t, n->input_count)); }

/* With the sign of a. Gyre's has the sign of b. */
static gy_value truncated_remainder(gy_value a, gy_value b) {
    gy_value rest = gy_mod(a, b);
    if (!holds_floats(gy_dtype_of(a))) {
        gy_value differs =
            gy_and(gy_cast(rest, GY_BOOL), gy_not_equal(is_negative(a), is_negative(b)));
        return gy_where(differs, gy_sub(rest, b), rest);
    }
    rest = gy_mod(gy_abs(a), gy_abs(b));
    return gy_where(gy_equal(a, int_beside(a, 0)), gy_mul(a, plus(rest, 1)),
                    gy_mul(rest, gy_sign(a)));
}

/* Integers are divided towards zero. Sizes skip the correction, which would hide their bounds. */
static gy_value divide(node *n) {
    gy_value a = operand(n, 0), b = operand(n, 1);
    if (holds_floats(operand_dtype(n, 0))) return gy_div(a, b);
    bool are_sizes = is_size(operand_value(n, 0)) && is_size(operand_value(n, 1));
    return gy_floor_div(are_sizes ? a : gy_sub(a, truncated_remainder(a, b)), b);
}

static gy_value modulo(node *n) {
    return (int_attribute(n, "fmod", 0) ? truncated_remainder : gy_mod)(operand(n, 0),
                                                                        operand(n, 1));
}

static gy_value power(node *n) {
    const value *exponent = operand_value(n, 1);
    gy_value x = operand(n, 0);
    gy_dtype dtype = operand_dtype(n, 0);
    if (exponent->data && gy_shape_count(exponent->shape) == 1 &&
        exponent->shape.rank <= operand_rank(n, 0)) {
        if (number_in(exponent, 0) == 2) return gy_square(x);
        if (number_in(exponent, 0) == 3) return gy_mul(gy_square(x), x);
    }
    if (!holds_floats(dtype) && holds_floats(dtype_of(exponent))) dtype = GY_F64;
    return gy_pow(gy_cast(x, dtype), gy_cast(operand(n, 1), dtype));
}

/* Exporters spell out log(sum(exp(x))). Taken as one, it neither overflows nor loses small terms.
 */
static gy_value logarithm(node *n) {
    node sum, exponential;
    if (!comes_from(n, "ReduceSum", &sum) || !comes_from(&sum, "Exp", &exponential))
        return gy_log(operand(n, 0));
    gy_axes axes = reduced_axes(&sum);
    return gy_logsumexp(operand(&exponential, 0), &axes);
}

static gy_value reciprocal(gy_value x) { return gy_div(real_beside(x, 1), x); }
static gy_value other_leg(gy_value x) { return gy_sqrt(gy_mul(plus(gy_neg(x), 1), plus(x, 1))); }
static gy_value arc_sine(gy_value x) { return gy_atan2(x, other_leg(x)); }
static gy_value arc_cosine(gy_value x) { return gy_atan2(other_leg(x), x); }
static gy_value arc_tangent(gy_value x) { return gy_atan2(x, real_beside(x, 1)); }

/* These two work from exp(x / 2), so that they overflow no sooner than their results. */
static gy_value hyperbolic_sine(gy_value x) {
    gy_value up = gy_expm1(times(x, 0.5)), down = gy_expm1(times(x, -0.5));
    return gy_mul(times(gy_sub(up, down), 0.5), plus(gy_add(up, down), 2));
}

static gy_value hyperbolic_cosine(gy_value x) {
    gy_value up = gy_exp(times(x, 0.5)), down = gy_exp(times(x, -0.5));
    return gy_add(gy_mul(times(up, 0.5), up), gy_mul(times(down, 0.5), down));
}

/* Past this, both area functions are log(2 x) in any precision, and their squares could overflow.
 */
static gy_value or_far_out(gy_value x, gy_value (*near)(gy_value x)) {
    gy_value far = real_beside(x, 0x1p30);
    gy_value log_of_double = gy_add(gy_log(gy_maximum(x, far)), real_beside(x, log(2)));
    return gy_where(gy_greater(x, far), log_of_double, near(gy_clip(x, GY_NONE, far)));
}

static gy_value near_area_sine(gy_value x) {
    return gy_log1p(gy_add(x, gy_div(gy_square(x), plus(gy_sqrt(plus(gy_square(x), 1)), 1))));
}

static gy_value near_area_cosine(gy_value x) {
    return gy_log1p(gy_add(plus(x, -1), gy_mul(gy_sqrt(plus(x, -1)), gy_sqrt(plus(x, 1)))));
}

static gy_value area_sine(gy_value x) {
    gy_value y = or_far_out(gy_where(is_negative(x), gy_neg(x), x), near_area_sine);
    return gy_where(is_negative(x), gy_neg(y), y);
}

static gy_value area_cosine(gy_value x) { return or_far_out(x, near_area_cosine); }
static gy_value area_tangent(gy_value x) {
    return times(gy_sub(gy_log1p(x), gy_log1p(gy_neg(x))), 0.5);
}

static gy_value is_infinite(node *n) {
    gy_value x = operand(n, 0);
    gy_value counts =
        gy_where(is_negative(x), gy_bool(n->t, int_attribute(n, "detect_negative", 1)),
                 gy_bool(n->t, int_attribute(n, "detect_positive", 1)));
    return gy_and(gy_isinf(x), counts);
}

static gy_value bound_of_clip(node *n, const char *name, int64_t i) {
    return find_attribute(n, name) ? gy_scalar(n->t, float_attribute(n, name, 0))
                                   : scalar_operand(n, i);
}

static gy_value clip(node *n) {
    return gy_clip(operand(n, 0), bound_of_clip(n, "min", 1), bound_of_clip(n, "max", 2));
}

static gy_value where(node *n) { return gy_where(operand(n, 0), operand(n, 1), operand(n, 2)); }

/* The result is converted to this type, like any other. `saturate` and `round_mode` concern only
   the 8-bit floats, which are refused. */
static gy_value cast(node *n) {
    n->type = type_attribute(n, "to", ONNX_UNDEFINED);
    return operand(n, 0);
}

static gy_value cast_like(node *n) { return operand(n, 0); }

/* Gives u8s, their scale and their zero, for a range that includes 0. */
static gy_value dynamic_quantize(node *n) {
    gy_value x = operand(n, 0), zero = gy_int(n->t, 0), top = gy_int(n->t, UINT8_MAX);
    gy_value low = gy_minimum(gy_reduce_min(x, NULL), zero),
             width = gy_sub(at_least(gy_reduce_max(x, NULL), 0), low);
    gy_value scale = gy_div(gy_where(gy_cast(width, GY_BOOL), width, top), top);
    gy_value origin = gy_round(gy_clip(gy_neg(gy_div(low, scale)), zero, top));
    return GY_TUPLE(n->t, gy_cast(gy_add(gy_round(gy_div(x, scale)), origin), GY_U8), scale,
                    gy_cast(origin, GY_U8));
}

const op arithmetic_ops[] = {
    {"Add", binary, 2, 2, .flags = EACH | KEEPS_SIZES, .binary = gy_add},
    {"Sub", binary, 2, 2, .flags = EACH, .binary = gy_sub},
    {"Mul", binary, 2, 2, .flags = EACH | KEEPS_SIZES, .binary = gy_mul},
    {"Div", divide, 2, 2, .flags = EACH | KEEPS_SIZES},
    {"Mod", modulo, 2, 2, "fmod", EACH | KEEPS_SIZES},
    {"Pow", power, 2, 2},
    {"Sum", binary, 1, MANY, .binary = gy_add},
    {"Mean", mean, 1, MANY, .binary = gy_add},
    {"Max", binary, 1, MANY, .flags = EACH | KEEPS_SIZES, .binary = gy_maximum},
    {"Min", binary, 1, MANY, .flags = EACH | KEEPS_SIZES, .binary = gy_minimum},
    {"Clip", clip, 1, 3, "min max"},
    {"Neg", unary, 1, 1, .flags = EACH, .unary = gy_neg},
    {"Abs", unary, 1, 1, .flags = EACH | KEEPS_SIZES, .unary = gy_abs},
    {"Sign", unary, 1, 1, .unary = gy_sign},
    {"Floor", unary, 1, 1, .flags = EACH, .unary = gy_floor},
    {"Ceil", unary, 1, 1, .flags = EACH, .unary = gy_ceil},
    {"Round", unary, 1, 1, .unary = gy_round},
    {"Reciprocal", unary, 1, 1, .unary = reciprocal},
    {"Sqrt", unary, 1, 1, .unary = gy_sqrt},
    {"Exp", unary, 1, 1, .unary = gy_exp},
    {"Expm1", unary, 1, 1, .unary = gy_expm1},
    {"Log", logarithm, 1, 1},
    {"Log1p", unary, 1, 1, .unary = gy_log1p},
    {"Erf", unary, 1, 1, .unary = gy_erf},
    {"Sin", unary, 1, 1, .unary = gy_sin},
    {"Cos", unary, 1, 1, .unary = gy_cos},
    {"Tan", unary, 1, 1, .unary = gy_tan},
    {"Asin", unary, 1, 1, .unary = arc_sine},
    {"Acos", unary, 1, 1, .unary = arc_cosine},
    {"Atan", unary, 1, 1, .unary = arc_tangent},
    {"Sinh", unary, 1, 1, .unary = hyperbolic_sine},
    {"Cosh", unary, 1, 1, .unary = hyperbolic_cosine},
    {"Tanh", unary, 1, 1, .unary = gy_tanh},
    {"Asinh", unary, 1, 1, .unary = area_sine},
    {"Acosh", unary, 1, 1, .unary = area_cosine},
    {"Atanh", unary, 1, 1, .unary = area_tangent},
    {"Equal", binary, 2, 2, .flags = EACH | OWN_TYPE, .binary = gy_equal},
    {"Less", binary, 2, 2, .flags = EACH | OWN_TYPE, .binary = gy_less},
    {"LessOrEqual", binary, 2, 2, .flags = EACH | OWN_TYPE, .binary = gy_less_equal},
    {"Greater", binary, 2, 2, .flags = EACH | OWN_TYPE, .binary = gy_greater},
    {"GreaterOrEqual", binary, 2, 2, .flags = EACH | OWN_TYPE, .binary = gy_greater_equal},
    {"IsNaN", unary, 1, 1, .flags = OWN_TYPE, .unary = gy_isnan},
    {"IsInf", is_infinite, 1, 1, "detect_negative detect_positive", OWN_TYPE},
    {"And", binary, 2, 2, .flags = EACH, .binary = gy_and},
    {"Or", binary, 2, 2, .flags = EACH, .binary = gy_or},
    {"Xor", binary, 2, 2, .flags = EACH, .binary = gy_not_equal},
    {"Not", unary, 1, 1, .flags = EACH, .unary = gy_not},
    {"Where", where, 3, 3, .flags = EACH, .typed_like = 1},
    {"Cast", cast, 1, 1, "to saturate round_mode", EACH | KEEPS_SIZES | OWN_TYPE, .since = 6},
    {"CastLike", cast_like, 2, 2, "saturate round_mode", .typed_like = 1, .unread = OPERAND(1)},
    {"DynamicQuantizeLinear", dynamic_quantize, 1, 1, .flags = OWN_TYPE},
    {0},
};
