/* Elementwise ops: for each, its reference kernel, its gradient and its row.

   The macro that defines a kernel also keeps its expression as text, for exported C and for the
   GPU. docs/architecture.md shows how to add an op. */
#include "ops/kernel.h"

static ir_value *emit(ir_graph *g, const op_def *op, ir_value **operands, int count) {
    ir_type type = operands[count - 1]->type;
    if (!op->map[type.dtype]) return ir_fail(g, "it does not take %s", gy_dtype_name(type.dtype));
    for (int i = 0; i < count; i++)
        if (!broadcast_shapes(&type, &operands[i]->type))
            return ir_fail(g, "shapes %s and %s do not broadcast",
                           shape_name(type_shape(&operands[i]->type)).text,
                           shape_name(type_shape(&type)).text);
    for (int i = 0; i < count; i++) operands[i] = ir_broadcast(g, operands[i], type);
    if (op->flags & OP_PREDICATE) type.dtype = GY_BOOL;
    return ir_emit(g, op, NULL, &type, operands, count);
}

static bool same_dtype(ir_graph *g, const ir_value *a, const ir_value *b) {
    if (a->type.dtype == b->type.dtype) return true;
    ir_fail(g, "the types of %s and %s differ; convert one with cast", type_name(&a->type).text,
            type_name(&b->type).text);
    return false;
}

ir_value *ir_unary(ir_graph *g, const op_def *op, ir_value *x) { return emit(g, op, &x, 1); }

ir_value *ir_binary(ir_graph *g, const op_def *op, ir_value *a, ir_value *b) {
    return same_dtype(g, a, b) ? emit(g, op, (ir_value *[]){a, b}, 2) : &g->poison;
}

ir_value *ir_where(ir_graph *g, ir_value *condition, ir_value *a, ir_value *b) {
    if (condition->type.dtype != GY_BOOL)
        return ir_fail(g, "the condition must be bool, not %s", type_name(&condition->type).text);
    return same_dtype(g, a, b) ? emit(g, &op_where, (ir_value *[]){condition, a, b}, 3)
                               : &g->poison;
}

static ir_value *one(vjp *v) { return ir_like(v->g, v->dy, 1); }
static ir_value *zero(vjp *v) { return ir_like(v->g, v->dy, 0); }
static ir_value *dy_times(vjp *v, ir_value *slope) { return ir_mul(v->g, v->dy, slope); }
static ir_value *dy_over(vjp *v, ir_value *run) { return ir_div(v->g, v->dy, run); }
static ir_value *squared(vjp *v, ir_value *x) { return ir_mul(v->g, x, x); }

/* The rule of a unary op, as an expression of `v` and its graph `g`. */
#define UNARY_VJP(name, expression)                                                                \
    static ir_value *name##_vjp(vjp *v, int operand) {                                             \
        (void)operand;                                                                             \
        ir_graph *g = v->g;                                                                        \
        (void)g;                                                                                   \
        return expression;                                                                         \
    }

/* ---- Arithmetic */

FLOAT_MAPS(add, a + b)
INTEGER_MAPS(add, WRAPPING(a) + WRAPPING(b))
UNARY_VJP(add, v->dy)
const op_def op_add = {"add", MAPS(NUMBERS, add, CHEAP), .linear = FIRST | SECOND, .vjp = add_vjp};

FLOAT_MAPS(sub, a - b)
INTEGER_MAPS(sub, WRAPPING(a) - WRAPPING(b))
static ir_value *sub_vjp(vjp *v, int operand) { return operand ? ir_neg(v->g, v->dy) : v->dy; }
const op_def op_sub = {"sub", MAPS(NUMBERS, sub, CHEAP), .linear = FIRST | SECOND, .vjp = sub_vjp};

FLOAT_MAPS(sub_peak, a == INFINITY ? 0 : a - b)
const op_def op_sub_peak = {"sub_peak", MAPS(FLOATS, sub_peak, CHEAP), .vjp = sub_vjp};

FLOAT_MAPS(mul, (a)*b)
INTEGER_MAPS(mul, WRAPPING(a) * WRAPPING(b))
static ir_value *mul_vjp(vjp *v, int operand) {
    if (v->node->operands[0] != v->node->operands[1]) return dy_times(v, vjp_in(v, 1 - operand));
    /* A square's dy is often a broadcast, and then costs nothing to double. */
    return operand ? NULL : ir_mul(v->g, ir_add(v->g, v->dy, v->dy), vjp_in(v, 0));
}
const op_def op_mul = {"mul", OP_BILINEAR, MAPS(NUMBERS, mul, CHEAP), .linear = FIRST | SECOND,
                       .vjp = mul_vjp};

FLOAT_MAPS(div, a / b)
static ir_value *div_vjp(vjp *v, int operand) {
    ir_value *da = dy_over(v, vjp_in(v, 1));
    return operand ? ir_neg(v->g, ir_mul(v->g, da, vjp_out(v))) : da;
}
const op_def op_div = {"div", MAPS(FLOATS, div, DIVISION), .linear = FIRST, .vjp = div_vjp};

#if EXPORTABLE
/* Callers check for a divisor of 0, so that these two cannot fail and can be fused. */
static int64_t integer_mod(int64_t a, int64_t b) {
    int64_t rest = b == 0 || b == -1 ? 0 : a % b;
    return rest && (rest < 0) != (b < 0) ? rest + b : rest;
}

static int64_t integer_floor_div(int64_t a, int64_t b) {
    if (b == 0 || b == -1) return (int64_t)(WRAPPING(a) * WRAPPING(b));
    return a / b - (a % b && (a < 0) != (b < 0));
}
#endif

FLOAT_MAPS(floor_div, float_floor_div(a, b))
INTEGER_MAPS(floor_div, integer_floor_div(a, b))
UNARY_VJP(flat, ir_zeros(g, v->dy->type))
const op_def op_floor_div = {"floor_div", MAPS(NUMBERS, floor_div, COSTLY), .vjp = flat_vjp};

FLOAT_MAPS(mod, float_mod(a, b))
INTEGER_MAPS(mod, integer_mod(a, b))
static ir_value *mod_vjp(vjp *v, int operand) {
    if (operand == 0) return v->dy;
    return ir_neg(v->g, dy_times(v, ir_floor_div(v->g, vjp_in(v, 0), vjp_in(v, 1))));
}
const op_def op_mod = {"mod", MAPS(NUMBERS, mod, COSTLY), .vjp = mod_vjp};

static ir_value *extremum_vjp(vjp *v, int operand) {
    ir_graph *g = v->g;
    ir_value *own = vjp_in(v, operand), *other = vjp_in(v, 1 - operand);
    ir_value *wins = v->node->op == &op_maximum ? ir_less(g, other, own) : ir_less(g, own, other);
    ir_value *half = dy_times(v, ir_like(g, own, 0.5));
    return ir_where(g, wins, v->dy, ir_where(g, ir_equal(g, own, other), half, zero(v)));
}

FLOAT_MAPS(maximum, a > b || isnan(a) ? a : b)
INTEGER_MAPS(maximum, a > b ? a : b)
const op_def op_maximum = {"maximum", MAPS(ALL_TYPES, maximum, CHEAP), .vjp = extremum_vjp};

FLOAT_MAPS(minimum, a < b || isnan(a) ? a : b)
INTEGER_MAPS(minimum, a < b ? a : b)
const op_def op_minimum = {"minimum", MAPS(ALL_TYPES, minimum, CHEAP), .vjp = extremum_vjp};

FLOAT_MAPS(neg, -a)
INTEGER_MAPS(neg, 0 - WRAPPING(a))
UNARY_VJP(neg, ir_neg(g, v->dy))
const op_def op_neg = {"neg", MAPS(NUMBERS, neg, CHEAP), .linear = FIRST, .vjp = neg_vjp};

/* NaN stays NaN. */
ir_value *ir_sign(ir_graph *g, ir_value *x) {
    ir_value *nil = ir_like(g, x, 0), *unit = ir_like(g, x, 1);
    ir_value *rest =
        ir_where(g, ir_less(g, x, nil), ir_neg(g, unit), ir_alias(g, &op_stop_gradient, x));
    return ir_where(g, ir_less(g, nil, x), unit, rest);
}

#if EXPORTABLE
static uint64_t integer_abs(int64_t a) { return a < 0 ? 0 - WRAPPING(a) : WRAPPING(a); }
#endif

FLOAT_MAPS(abs, fabs(a))
INTEGER_MAPS(abs, integer_abs(a))
UNARY_VJP(abs, dy_times(v, ir_sign(g, vjp_in(v, 0))))
const op_def op_abs = {"abs", MAPS(NUMBERS, abs, CHEAP), .vjp = abs_vjp};

/* ---- Functions of floats */

FLOAT_MAPS(floor, floor(a))
const op_def op_floor = {"floor", MAPS(FLOATS, floor, CHEAP), .vjp = flat_vjp};

FLOAT_MAPS(round, nearbyint(a))
const op_def op_round = {"round", MAPS(FLOATS, round, CHEAP), .vjp = flat_vjp};

FLOAT_MAPS(sqrt, sqrt(a))
UNARY_VJP(sqrt, dy_over(v, ir_add(g, vjp_out(v), vjp_out(v))))
const op_def op_sqrt = {"sqrt", MAPS(FLOATS, sqrt, DIVISION), .vjp = sqrt_vjp};

/* The selects keep 0^0 and 0^b from giving zero times infinity. A negative base has no slope by the
   exponent, and is given 0. */
FLOAT_MAPS(pow, pow(a, b))
static ir_value *pow_vjp(vjp *v, int operand) {
    ir_graph *g = v->g;
    ir_value *a = vjp_in(v, 0), *b = vjp_in(v, 1);
    if (operand == 1) {
        ir_value *positive = ir_where(g, ir_less(g, zero(v), a), a, one(v));
        return dy_times(v, ir_mul(g, vjp_out(v), ir_unary(g, &op_log, positive)));
    }
    ir_value *at_zero = ir_equal(g, a, zero(v));
    ir_value *both = ir_minimum(g, at_zero, ir_equal(g, b, zero(v)));
    ir_value *lower = ir_where(g, both, one(v), ir_sub(g, b, one(v)));
    return dy_times(v, ir_mul(g, b, ir_binary(g, &op_pow, a, lower)));
}
const op_def op_pow = {"pow", MAPS(FLOATS, pow, COSTLY), .vjp = pow_vjp};

#if EXPORTABLE
/* By squaring. Callers check for a negative exponent. */
static uint64_t wrapping_pow(uint64_t base, int64_t exponent) {
    uint64_t power = 1;
    for (; exponent > 0; exponent >>= 1, base *= base)
        if (exponent & 1) power *= base;
    return power;
}
#endif

/* A row of its own, since the tracer turns the integers that `pow` is given into floats. */
MAP(whole_pow, i64, i64, wrapping_pow(a, b))
const op_def op_whole_pow = {"whole_pow", MAPS(SIZES, whole_pow, COSTLY)};

FLOAT_MAPS(exp, exp(a))
UNARY_VJP(exp, dy_times(v, vjp_out(v)))
const op_def op_exp = {"exp", MAPS(FLOATS, exp, COSTLY), .vjp = exp_vjp};

FLOAT_MAPS(expm1, expm1(a))
UNARY_VJP(expm1, dy_times(v, ir_unary(g, &op_exp, vjp_in(v, 0))))
const op_def op_expm1 = {"expm1", MAPS(FLOATS, expm1, COSTLY), .vjp = expm1_vjp};

/* The addition turns a denormal into 0 where those are flushed, which libm does not expect. */
FLOAT_MAPS(log, log(a + 0))
UNARY_VJP(log, dy_over(v, vjp_in(v, 0)))
const op_def op_log = {"log", MAPS(FLOATS, log, COSTLY), .vjp = log_vjp};

FLOAT_MAPS(log1p, log1p(a))
UNARY_VJP(log1p, dy_over(v, ir_add(g, vjp_in(v, 0), one(v))))
const op_def op_log1p = {"log1p", MAPS(FLOATS, log1p, COSTLY), .vjp = log1p_vjp};

FLOAT_MAPS(sin, sin(a))
UNARY_VJP(sin, dy_times(v, ir_unary(g, &op_cos, vjp_in(v, 0))))
const op_def op_sin = {"sin", MAPS(FLOATS, sin, COSTLY), .vjp = sin_vjp};

FLOAT_MAPS(cos, cos(a))
UNARY_VJP(cos, ir_neg(g, dy_times(v, ir_unary(g, &op_sin, vjp_in(v, 0)))))
const op_def op_cos = {"cos", MAPS(FLOATS, cos, COSTLY), .vjp = cos_vjp};

/* The point is first brought near the unit circle, where its squares neither overflow nor vanish.
 */
FLOAT_MAPS(atan2, atan2(a, b))
static ir_value *atan2_vjp(vjp *v, int operand) {
    ir_graph *g = v->g;
    ir_value *y = vjp_in(v, 0), *x = vjp_in(v, 1);
    ir_value *size = ir_maximum(g, ir_unary(g, &op_abs, x), ir_unary(g, &op_abs, y));
    size = ir_alias(g, &op_stop_gradient, size);
    x = ir_div(g, x, size);
    y = ir_div(g, y, size);
    ir_value *scale = dy_over(v, ir_add(g, squared(v, x), squared(v, y)));
    return ir_div(g, ir_mul(g, scale, operand ? ir_neg(g, y) : x), size);
}
const op_def op_atan2 = {"atan2", MAPS(FLOATS, atan2, COSTLY), .vjp = atan2_vjp};

FLOAT_MAPS(tanh, tanh(a))
UNARY_VJP(tanh, dy_times(v, ir_sub(g, one(v), squared(v, vjp_out(v)))))
const op_def op_tanh = {"tanh", MAPS(FLOATS, tanh, COSTLY), .vjp = tanh_vjp};

FLOAT_MAPS(sigmoid, a < 0 ? exp(a) / (1 + exp(a)) : 1 / (1 + exp(-a)))
UNARY_VJP(sigmoid, dy_times(v, ir_mul(g, vjp_out(v), ir_sub(g, one(v), vjp_out(v)))))
const op_def op_sigmoid = {"sigmoid", MAPS(FLOATS, sigmoid, COSTLY), .vjp = sigmoid_vjp};

FLOAT_MAPS(erf, erf(a))
static ir_value *erf_vjp(vjp *v, int operand) {
    const double two_over_root_pi = 1.12837916709551257390;
    ir_value *bell = ir_unary(v->g, &op_exp, ir_neg(v->g, squared(v, vjp_in(v, operand))));
    return dy_times(v, ir_mul(v->g, bell, ir_like(v->g, bell, two_over_root_pi)));
}
const op_def op_erf = {"erf", MAPS(FLOATS, erf, COSTLY), .vjp = erf_vjp};

/* ---- Comparing and selecting */

#define COMPARISONS(T)                                                                             \
    MAP(equal, T, u8, a == b) MAP(less, T, u8, a < b) MAP(less_equal, T, u8, a <= b)
EACH_TYPE(COMPARISONS)
const op_def op_equal = {"equal", OP_PREDICATE, MAPS(ALL_TYPES, equal, CHEAP)};
const op_def op_less = {"less", OP_PREDICATE, MAPS(ALL_TYPES, less, CHEAP)};
const op_def op_less_equal = {"less_equal", OP_PREDICATE, MAPS(ALL_TYPES, less_equal, CHEAP)};

ir_value *ir_is_finite(ir_graph *g, ir_value *x) {
    if (!dtype_is_float(x->type.dtype)) return ir_equal(g, x, x);
    ir_value *above = ir_less(g, ir_like(g, x, -INFINITY), x);
    return ir_minimum(g, above, ir_less(g, x, ir_like(g, x, INFINITY)));
}

#define WHERE(T)                                                                                   \
    static const char where_form_##T[] = "a ? b : c";                                              \
    static void where_##T(int64_t n, void *out, const void *test, const void *a, const void *b) {  \
        for (int64_t i = 0; i < n; i++)                                                            \
            ((T *)out)[i] = ((const u8 *)test)[i] ? ((const T *)a)[i] : ((const T *)b)[i];         \
    }
EACH_TYPE(WHERE)
static ir_value *where_vjp(vjp *v, int operand) {
    return operand == 1 ? ir_where(v->g, vjp_in(v, 0), v->dy, zero(v))
                        : ir_where(v->g, vjp_in(v, 0), zero(v), v->dy);
}
const op_def op_where = {"where", OP_SELECT, MAPS(ALL_TYPES, where, CHEAP),
                         .linear = SECOND | THIRD, .vjp = where_vjp};
