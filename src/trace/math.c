/* Implements the public elementwise ops. Those that have no row of their own are composed from
   others here. */
#include <math.h>
#include <string.h>

#include "ops/ops.h"
#include "trace/call.h"
#include "trace/handle.h"
#include "trace/literals.h"
#include "trace/marker.h"
#include "trace/object.h"
#include "trace/scaled_squares.h"
#include "trace/slices.h"
#include "trace/tracer.h"

typedef ir_value *(*unary_fn)(ir_graph *g, ir_value *x);

static bool begin_unary(call *c, const char *name, gy_value x, bool floats) {
    if (!call_tensors(c, name, &x, 1)) return false;
    if (floats) call_float(c, 0);
    return true;
}

static gy_value unary(const op_def *op, gy_value x) {
    call c;
    if (!begin_unary(&c, op->name, x, !op->map[GY_I64])) return c.failure;
    return call_result(&c, ir_unary(c.g, op, c.in[0]));
}

static gy_value composed(const char *name, unary_fn fn, gy_value x, bool floats) {
    call c;
    return begin_unary(&c, name, x, floats) ? call_result(&c, fn(c.g, c.in[0])) : c.failure;
}

static bool begin_binary(call *c, const char *name, gy_value a, gy_value b) {
    if (!call_tensors(c, name, VALUES(a, b))) return false;
    if (c->g->observer) {
        bool divides = strcmp(name, op_div.name) == 0;
        gy_value left = whole_beside(a, b, divides), right = whole_beside(b, a, divides);
        if (!call_tensors(c, name, VALUES(left, right))) return false;
    }
    call_promote(c, 0, 2);
    return true;
}

static gy_value end_binary(const call *c, ir_value *y) {
    return call_result(c, mark_pairs(c->g, y, c->in[0], c->in[1]));
}

static gy_value binary(const char *name, const op_def *op, gy_value a, gy_value b) {
    call c;
    if (!begin_binary(&c, name, a, b)) return c.failure;
    for (int i = 0; i < 2 && !op->map[GY_I64]; i++) call_float(&c, i);
    return end_binary(&c, ir_binary(c.g, op, c.in[0], c.in[1]));
}

#define PUBLIC_UNARY(name)                                                                         \
    gy_value gy_##name(gy_value x) { return unary(&op_##name, x); }
#define PUBLIC_BINARY(name)                                                                        \
    gy_value gy_##name(gy_value a, gy_value b) { return binary(#name, &op_##name, a, b); }
EACH_PLAIN_OP(PUBLIC_UNARY, PUBLIC_BINARY)

/* ---- Arithmetic, in which slices stay slices where they can */

static bool is_slices(gy_value x) { return gy_kind_of(x) == GY_KIND_SLICES; }

static bool is_scalar(gy_value x) {
    return gy_kind_of(x) == GY_KIND_TENSOR && !handle_peek(x)->parts[TENSOR]->type.rank;
}

static gy_value with_values(gy_value slices, gy_value values) {
    return gy_slices(values, gy_slices_indices(slices), gy_slices_rows(slices));
}

gy_value gy_neg(gy_value x) {
    return is_slices(x) ? with_values(x, gy_neg(gy_slices_values(x))) : unary(&op_neg, x);
}

gy_value gy_add(gy_value a, gy_value b) {
    return is_slices(a) && is_slices(b) ? slices_add(a, b) : binary("add", &op_add, a, b);
}

gy_value gy_sub(gy_value a, gy_value b) {
    return is_slices(a) && is_slices(b) ? slices_add(a, gy_neg(b)) : binary("sub", &op_sub, a, b);
}

gy_value gy_mul(gy_value a, gy_value b) {
    if (is_slices(a) && is_scalar(b)) return with_values(a, gy_mul(gy_slices_values(a), b));
    if (is_scalar(a) && is_slices(b)) return gy_mul(b, a);
    call c;
    if (!begin_binary(&c, "mul", a, b)) return c.failure;
    const op_def *op = c.in[0]->type.dtype == GY_BOOL ? &op_minimum : &op_mul;
    return end_binary(&c, ir_binary(c.g, op, c.in[0], c.in[1]));
}

gy_value gy_div(gy_value a, gy_value b) {
    if (is_slices(a) && is_scalar(b)) return with_values(a, gy_div(gy_slices_values(a), b));
    call c;
    if (!begin_binary(&c, "div", a, b)) return c.failure;
    gy_dtype dtype = c.in[0]->type.dtype;
    bool whole = dtype_is_integer(dtype) && c.in[1]->type.dtype == dtype;
    for (int i = 0; whole && i < 2; i++) c.in[i] = ir_cast(c.g, c.in[i], quotient_dtype(dtype));
    return end_binary(&c, ir_div(c.g, c.in[0], c.in[1]));
}

static gy_value divide_whole(const op_def *op, const char *if_zero, gy_value a, gy_value b) {
    call c;
    if (!begin_binary(&c, op->name, a, b)) return c.failure;
    ir_value *y = ir_binary(c.g, op, c.in[0], c.in[1]), *divisor = c.in[1];
    if (dtype_is_integer(divisor->type.dtype))
        ir_check(c.g, ir_cast(c.g, divisor, GY_BOOL), GY_INVALID, located(c.t, if_zero));
    return call_result(&c, y);
}

gy_value gy_floor_div(gy_value a, gy_value b) {
    return divide_whole(&op_floor_div, "floor_div: integer division by zero", a, b);
}
gy_value gy_mod(gy_value a, gy_value b) {
    return divide_whole(&op_mod, "mod: integer division by zero", a, b);
}

gy_value gy_pow(gy_value x, gy_value exponent) {
    call c;
    if (!begin_binary(&c, "pow", x, exponent)) return c.failure;
    for (int i = 0; c.weak && i < 2; i++) call_float(&c, i);
    gy_dtype dtype = c.in[0]->type.dtype;
    if (!dtype_is_integer(dtype) || c.in[1]->type.dtype != dtype)
        return call_result(&c, ir_binary(c.g, &op_pow, c.in[0], c.in[1]));
    ir_value *base = ir_cast(c.g, c.in[0], GY_I64), *times = ir_cast(c.g, c.in[1], GY_I64);
    ir_check(c.g, ir_less_equal(c.g, ir_int(c.g, 0), times), GY_INVALID,
             located(c.t, "pow: an integer's exponent is negative; convert with cast"));
    return call_result(&c, ir_cast(c.g, ir_binary(c.g, &op_whole_pow, base, times), dtype));
}

/* The bound where x is beyond it, or where it is NaN. Unlike a maximum, it leaves a tie to x. */
static ir_value *bounded(ir_graph *g, ir_value *x, ir_value *beyond, ir_value *bound) {
    ir_value *is_number = ir_equal(g, bound, bound);
    if (!ir_is_filled(is_number, 1)) beyond = ir_maximum(g, beyond, ir_not(g, is_number));
    return ir_where(g, beyond, bound, x);
}

gy_value gy_clip(gy_value x, gy_value low, gy_value high) {
    call c;
    bool has_low = gy_kind_of(low) != GY_KIND_NONE, has_high = gy_kind_of(high) != GY_KIND_NONE;
    int count = 1 + has_low + has_high;
    if (!call_tensors(&c, "clip", (gy_value[]){x, has_low ? low : high, high}, count))
        return c.failure;
    call_promote(&c, 0, count);
    ir_value *y = c.in[0], *last = c.in[count - 1];
    if (has_low) y = bounded(c.g, y, ir_less(c.g, y, c.in[1]), c.in[1]);
    if (has_high) y = bounded(c.g, y, ir_less(c.g, last, y), last);
    return call_result(&c, y);
}

static ir_value *square(ir_graph *g, ir_value *x) { return ir_mul(g, x, x); }

static ir_value *relu(ir_graph *g, ir_value *x) {
    ir_value *zero = ir_like(g, x, 0);
    if (x->type.dtype == GY_BOOL) return ir_fail(g, "it does not take bool");
    return ir_where(g, ir_less_equal(g, x, zero), zero, x);
}

gy_value gy_square(gy_value x) { return composed("square", square, x, false); }
gy_value gy_sign(gy_value x) { return composed("sign", ir_sign, x, false); }
gy_value gy_relu(gy_value x) { return composed("relu", relu, x, false); }

/* ---- Functions of floats */

static ir_value *ceiling(ir_graph *g, ir_value *x) {
    return ir_neg(g, ir_unary(g, &op_floor, ir_neg(g, x)));
}

static ir_value *rsqrt(ir_graph *g, ir_value *x) {
    return ir_div(g, ir_like(g, x, 1), ir_unary(g, &op_sqrt, x));
}

static ir_value *tangent(ir_graph *g, ir_value *x) {
    ir_value *sine = ir_unary(g, &op_sin, x);
    return ir_div(g, sine, ir_unary(g, &op_cos, x));
}

/* With selects rather than maximum and abs, so that every derivative is right at 0. */
static ir_value *softplus(ir_graph *g, ir_value *x) {
    ir_value *positive = ir_less(g, ir_like(g, x, 0), x);
    ir_value *small = ir_unary(g, &op_exp, ir_where(g, positive, ir_neg(g, x), x));
    ir_value *ramp = ir_where(g, positive, x, ir_like(g, x, 0));
    return ir_add(g, ramp, ir_unary(g, &op_log1p, small));
}

/* These two are computed in f64, since their formulas lose a few digits near their zeros. */
static ir_value *log_gamma(ir_graph *g, ir_value *x) {
    return ir_cast(g, ir_unary(g, &op_lgamma, ir_cast(g, x, GY_F64)), x->type.dtype);
}

static ir_value *digamma(ir_graph *g, ir_value *x) {
    ir_value *wide = ir_cast(g, x, GY_F64);
    return ir_cast(g, ir_binary(g, &op_polygamma, wide, ir_like(g, wide, 0)), x->type.dtype);
}

gy_value gy_lgamma(gy_value x) { return composed("lgamma", log_gamma, x, true); }
gy_value gy_digamma(gy_value x) { return composed("digamma", digamma, x, true); }
gy_value gy_ceil(gy_value x) { return composed("ceil", ceiling, x, true); }
gy_value gy_rsqrt(gy_value x) { return composed("rsqrt", rsqrt, x, true); }
gy_value gy_tan(gy_value x) { return composed("tan", tangent, x, true); }
gy_value gy_softplus(gy_value x) { return composed("softplus", softplus, x, true); }

/* x gate(x), for a gate that rises from 0 to 1. Far out that is relu, and the gate is kept away
   from there, since an infinity or an overflow times its 0 would be NaN. */
static ir_value *gated(ir_graph *g, ir_value *x, unary_fn gate) {
    ir_value *low = ir_like(g, x, -1000), *high = ir_like(g, x, 1000);
    ir_value *raised = ir_where(g, ir_less(g, x, low), low, x);
    return ir_mul(g, raised, gate(g, ir_where(g, ir_less(g, high, raised), high, raised)));
}

static ir_value *sigmoid_gate(ir_graph *g, ir_value *x) { return ir_unary(g, &op_sigmoid, x); }

static ir_value *normal_gate(ir_graph *g, ir_value *x) {
    ir_value *half = ir_like(g, x, 0.5), *scaled = ir_mul(g, x, ir_like(g, x, sqrt(0.5)));
    return ir_add(g, ir_mul(g, ir_unary(g, &op_erf, scaled), half), half);
}

/* (1 + tanh(u)) / 2 is sigmoid(2 u), where u = sqrt(2 / pi) (x + 0.044715 x^3). */
static ir_value *tanh_gate(ir_graph *g, ir_value *x) {
    const double slope = 1.5957691216057307118;
    ir_value *bend = ir_mul(g, square(g, x), ir_like(g, x, 0.044715 * slope));
    return sigmoid_gate(g, ir_mul(g, x, ir_add(g, bend, ir_like(g, x, slope))));
}

static gy_value activation(const char *name, unary_fn gate, gy_value x) {
    call c;
    if (!begin_unary(&c, name, x, true)) return c.failure;
    return call_result(&c,
                       ir_failed(c.g) ? c.in[0] : gated(c.g, c.in[0], gate)); /* no u8 is -1000 */
}

gy_value gy_silu(gy_value x) { return activation("silu", sigmoid_gate, x); }
gy_value gy_gelu(gy_value x, bool approximate) {
    return activation("gelu", approximate ? tanh_gate : normal_gate, x);
}

/* The larger plus log1p(exp(smaller - larger)). That holds whichever is taken for the larger, so
   with selects every derivative is right at a tie. */
gy_value gy_logaddexp(gy_value a, gy_value b) {
    call c;
    if (!begin_binary(&c, "logaddexp", a, b)) return c.failure;
    ir_graph *g = c.g;
    for (int i = 0; i < 2; i++) call_float(&c, i);
    ir_value *rises = ir_less(g, c.in[0], c.in[1]);
    ir_value *larger = ir_where(g, rises, c.in[1], c.in[0]);
    ir_value *smaller = ir_where(g, rises, c.in[0], c.in[1]);
    ir_value *none = ir_equal(g, larger, ir_like(g, larger, -INFINITY));
    ir_value *peak = ir_where(g, none, ir_like(g, larger, 0), larger);
    ir_value *weight = ir_unary(g, &op_exp, ir_binary(g, &op_sub_peak, smaller, peak));
    ir_value *sum = ir_add(g, peak, ir_unary(g, &op_log1p, weight));
    return end_binary(&c, ir_where(g, none, ir_alias(g, &op_stop_gradient, smaller), sum));
}

gy_value squares_add(gy_value squares, gy_value x) {
    return binary(op_add_square.name, &op_add_square, squares, x);
}

gy_value squares_root(gy_value squares) { return unary(&op_root_of_squares, squares); }

/* ---- Comparisons, logic and selection */

gy_value gy_not_equal(gy_value a, gy_value b) {
    return gy_not(binary("not_equal", &op_equal, a, b));
}
gy_value gy_greater(gy_value a, gy_value b) { return binary("greater", &op_less, b, a); }
gy_value gy_greater_equal(gy_value a, gy_value b) {
    return binary("greater_equal", &op_less_equal, b, a);
}

static ir_value *is_nan(ir_graph *g, ir_value *x) { return ir_not(g, ir_equal(g, x, x)); }

static ir_value *is_infinite(ir_graph *g, ir_value *x) {
    if (!dtype_is_float(x->type.dtype)) return is_nan(g, x);
    ir_value *below = ir_equal(g, x, ir_like(g, x, -INFINITY));
    return ir_maximum(g, below, ir_equal(g, x, ir_like(g, x, INFINITY)));
}

gy_value gy_is_finite(gy_value x) { return composed("is_finite", ir_is_finite, x, false); }
gy_value gy_isnan(gy_value x) { return composed("isnan", is_nan, x, false); }
gy_value gy_isinf(gy_value x) { return composed("isinf", is_infinite, x, false); }

static bool begin_logic(call *c, const char *name, const gy_value *xs, int count) {
    if (!call_tensors(c, name, xs, count)) return false;
    for (int i = 0; i < count; i++)
        if (c->in[i]->type.dtype != GY_BOOL)
            ir_fail(c->g, "it takes bool, not %s", type_name(&c->in[i]->type).text);
    return true;
}

gy_value gy_and(gy_value a, gy_value b) {
    call c;
    return begin_logic(&c, "and", VALUES(a, b)) ? call_result(&c, ir_minimum(c.g, c.in[0], c.in[1]))
                                                : c.failure;
}

gy_value gy_or(gy_value a, gy_value b) {
    call c;
    return begin_logic(&c, "or", VALUES(a, b)) ? call_result(&c, ir_maximum(c.g, c.in[0], c.in[1]))
                                               : c.failure;
}

gy_value gy_not(gy_value x) {
    call c;
    return begin_logic(&c, "not", &x, 1) ? call_result(&c, ir_not(c.g, c.in[0])) : c.failure;
}

gy_value gy_where(gy_value condition, gy_value if_true, gy_value if_false) {
    call c;
    if (!call_tensors(&c, "where", VALUES(condition, if_true, if_false))) return c.failure;
    if (c.g->observer) {
        if_true = whole_beside(if_true, condition, false);
        if_false = whole_beside(if_false, condition, false);
        if (!call_tensors(&c, "where", VALUES(condition, if_true, if_false))) return c.failure;
    }
    call_promote(&c, 1, 2);
    return call_result(&c, ir_where(c.g, c.in[0], c.in[1], c.in[2]));
}

gy_value gy_cast(gy_value x, gy_dtype dtype) {
    call c;
    if (!call_tensors(&c, "cast", &x, 1)) return c.failure;
    c.weak = false;
    return call_result(&c, ir_cast(c.g, c.in[0], as_dtype(c.t, dtype)));
}
