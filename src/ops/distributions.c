/* Ops that turn uniform draws into those of other distributions.

   They are pure functions of their operands, element by element. A method that rejects takes its
   further numbers from a small generator that the element's own uniform draw has seeded. So no draw
   depends on how many tries its neighbours needed, nor on threads or parts. */
#include <inttypes.h>

#include "ops/kernel.h"

#define DRAWS .axis = keeps_axes, .batch = batch_map

#if EXPORTABLE
static const double log_root_two_pi = 0.91893853320467274178;

static double f64_at(const op_call *c, int operand, int64_t i) {
    return ((const double *)c->in[operand].data)[i];
}

static uint64_t seed_from(double uniform) { return (uint64_t)(uniform * 0x1p53); }

/* SplitMix64, by Steele, Lea and Flood (2014). No two states give the same word. */
static uint64_t next_word(uint64_t *state) {
    uint64_t z = *state += UINT64_C(0x9E3779B97F4A7C15);
    z = (z ^ z >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    z = (z ^ z >> 27) * UINT64_C(0x94D049BB133111EB);
    return z ^ z >> 31;
}

/* It is never 0 or 1. */
static double next_uniform(uint64_t *state) {
    return ((double)(int64_t)(next_word(state) >> 12) + 0.5) * 0x1p-52;
}

static bool parameters_check(const op_call *c, const char *what, double most) {
    for (int64_t i = 0, count = tensor_count(c->in); i < count; i++)
        if (!(f64_at(c, 1, i) >= 0 && f64_at(c, 1, i) <= most))
            return error_set(c->error, GY_INVALID, "the %s must be from 0 to %g, not %g", what,
                             most, f64_at(c, 1, i));
    return true;
}

/* ---- Integers. Two uniform draws give a seed of 64 bits, and a word is tried again if it lies in
   the stretch that the range's width does not fill. */

static bool integers_check(const op_call *c) {
    const int64_t *low = (const int64_t *)c->in[2].data, *high = (const int64_t *)c->in[3].data;
    for (int64_t i = 0, count = tensor_count(c->in); i < count; i++)
        if (low[i] >= high[i])
            return error_set(c->error, GY_INVALID, "no integer lies in [%" PRId64 ", %" PRId64 ")",
                             low[i], high[i]);
    return true;
}

static bool integers_eval(const op_call *c) {
    const int64_t *low = (const int64_t *)c->in[2].data, *high = (const int64_t *)c->in[3].data;
    for (int64_t i = 0, count = tensor_count(c->in); i < count; i++) {
        uint64_t state = seed_from(f64_at(c, 0, i)) << 11 ^ seed_from(f64_at(c, 1, i));
        uint64_t width = WRAPPING(high[i]) - WRAPPING(low[i]), word = next_word(&state);
        while (word - word % width > 0 - width) word = next_word(&state);
        ((int64_t *)c->out.data)[i] = (int64_t)(WRAPPING(low[i]) + word % width);
    }
    return true;
}
#endif

static const op_def op_draw_integers = {"draw_integers", DRAWS, OP_CHECK(integers_check),
                                        OP_EVAL(integers_eval)};

ir_value *ir_draw_integers(ir_graph *g, ir_value *u, ir_value *v, ir_value *low, ir_value *high) {
    return IR_EMIT(g, &op_draw_integers, NULL, &low->type, u, v, low, high);
}

/* ---- The truncated normal, by inverting Q(x), the probability above x. That is done in
   logarithms, since Q is below the smallest double from x = 39 on. */

#if EXPORTABLE
/* log Q(x). `hazard` gets the density over Q, which is minus the slope. */
static double log_tail(double x, double *hazard) {
    if (x < 30) {
        double small = erfc(fabs(x) * 0.70710678118654752440) / 2;
        double y = x < 0 ? log1p(-small) : log(small);
        *hazard = exp(-x * x / 2 - log_root_two_pi - y);
        return y;
    }
    double series = 1;
    for (int k = 11; k > 0; k -= 2) series = 1 - k * series / (x * x);
    *hazard = x / series;
    return -x * x / 2 - log_root_two_pi - log(*hazard);
}

/* The x >= 0 for which log Q(x) is y. The first guess, 26.2.22 of Abramowitz and Stegun, is within
   0.003, and each of Halley's steps triples its digits. */
static double tail_point(double y) {
    double t = sqrt(-2 * y), x = t - (2.30753 + 0.27061 * t) / (1 + t * (0.99229 + 0.04481 * t));
    for (int step = 0; step < 2; step++) {
        double hazard, excess = log_tail(x, &hazard) - y;
        x += excess / (hazard + excess * (hazard - x) / 2);
    }
    return x;
}

/* Solves Q(x) = (1 - u) Q(low) + u Q(high). Q has the most digits above 0, so the other side is
   mirrored. Beyond 1e9 all the probability is within a rounding error of the nearer bound. */
static double truncated_quantile(double u, double low, double high) {
    if (low + high < 0) return -truncated_quantile(1 - u, -high, -low);
    if (low > 1e9) return low;
    double hazard, above = log_tail(low, &hazard);
    double y = above + log1p(u * expm1(log_tail(high, &hazard) - above));
    double x = y < -0.69314718055994530942 ? tail_point(y) : -tail_point(log(-expm1(y)));
    return fmin(fmax(x, low), high);
}

static bool truncated_check(const op_call *c) {
    for (int64_t i = 0, count = tensor_count(c->in); i < count; i++)
        if (!(f64_at(c, 2, i) - f64_at(c, 1, i) >= 0))
            return error_set(c->error, GY_INVALID, "no number lies in [%g, %g]", f64_at(c, 1, i),
                             f64_at(c, 2, i));
    return true;
}

/* A uniform draw of exactly 0 would give the bound itself, which may be infinite. */
static bool truncated_eval(const op_call *c) {
    for (int64_t i = 0, count = tensor_count(c->in); i < count; i++)
        ((double *)c->out.data)[i] =
            truncated_quantile(fmax(f64_at(c, 0, i), 0x1p-53), f64_at(c, 1, i), f64_at(c, 2, i));
    return true;
}
#endif

/* By the equation above, x follows a bound by the bound's weight times the density there over that
   at x. An infinite bound has no say, and is kept out of the arithmetic. */
static ir_value *truncated_vjp(vjp *v, int operand) {
    if (operand == 0) return NULL;
    ir_graph *g = v->g;
    ir_value *u = vjp_in(v, 0), *x = vjp_out(v), *is_finite = ir_is_finite(g, vjp_in(v, operand));
    ir_value *bound = ir_where(g, is_finite, vjp_in(v, operand), x);
    ir_value *weight = operand == 1 ? ir_sub(g, ir_like(g, u, 1), u) : u;
    ir_value *middle = ir_mul(g, ir_add(g, x, bound), ir_like(g, x, 0.5));
    ir_value *ratio = ir_unary(g, &op_exp, ir_mul(g, ir_sub(g, x, bound), middle));
    return ir_mul(g, v->dy, ir_where(g, is_finite, ir_mul(g, weight, ratio), ir_like(g, x, 0)));
}

static const op_def op_draw_truncated = {"draw_truncated_normal", DRAWS, OP_CHECK(truncated_check),
                                         OP_EVAL(truncated_eval), .vjp = truncated_vjp};

ir_value *ir_draw_truncated_normal(ir_graph *g, ir_value *u, ir_value *low, ir_value *high) {
    return IR_EMIT(g, &op_draw_truncated, NULL, &u->type, u, low, high);
}

/* ---- Gamma, by the method of Marsaglia and Tsang (2000) */

#if EXPORTABLE
static double gamma_draw(uint64_t state, double a) {
    if (a == 0) return 0;
    double shrink = a < 1 ? exp(log(next_uniform(&state)) / a) : 1;
    double d = (a < 1 ? a + 1 : a) - 1.0 / 3;
    for (;;) {
        double radius = sqrt(-2 * log(next_uniform(&state)));
        double z = radius * cos(6.283185307179586477 * next_uniform(&state));
        double t = z / (3 * sqrt(d)), u = next_uniform(&state);
        if (t <= -1) continue;
        double growth = t * (3 + t * (3 + t)); /* (1 + t)^3 - 1 */
        if (u < 1 - 0.0331 * (z * z) * (z * z) || log(u) < z * z / 2 + d * (3 * log1p(t) - growth))
            return d * (1 + t) * (1 + t) * (1 + t) * shrink;
    }
}

static bool gamma_check(const op_call *c) { return parameters_check(c, "concentration", 1e308); }

static bool gamma_eval(const op_call *c) {
    for (int64_t i = 0, count = tensor_count(c->in); i < count; i++)
        ((double *)c->out.data)[i] = gamma_draw(seed_from(f64_at(c, 0, i)), f64_at(c, 1, i));
    return true;
}

/* The gradient of a draw x is how its quantile moves with a: minus the derivative by a of the
   probability below x, over the density at x. The three functions below find that in three ranges.

   Below the mean, the probability's power series gives the sum over k of
   (digamma(a + k + 1) - log x) x^(k + 1) / (a (a + 1) ... (a + k)). */
static double slope_by_series(double a, double x) {
    double term = x / a, weight = polygamma_of(a + 1, 0) - log(x), sum = term * weight;
    for (int k = 1; term > 1e-17 * fabs(sum); k++) {
        term *= x / (a + k);
        weight += 1 / (a + k);
        sum += term * weight;
    }
    return sum;
}

/* Above it, the probability above x is the density times x / f, where f is the continued fraction
   x + 1 - a - 1 (1 - a) / (x + 3 - a - 2 (2 - a) / ...). This takes it from its far end, together
   with its derivative by a. */
static double slope_by_fraction(double a, double x) {
    int depth = (int)(10 + 150 / x + 3 * sqrt(a));
    double f = x + 2 * depth + 1 - a, df = -1;
    for (int k = depth; k > 0; k--) {
        double part = k * (k - a) / f;
        df = (k + part * df) / f - 1;
        f = x + 2 * k - 1 - a - part;
    }
    return x / f * (log(x) - polygamma_of(a, 0) - df / f);
}

/* Both take on the order of sqrt(a) terms. For a large a there is an expansion in 1 / a instead. */
static double gamma_slope(double a, double x) {
    if (!(x > 0 && a > 0 && isfinite(x))) return 0;
    if (a < 1e4) return x < a + 1 ? slope_by_series(a, x) : slope_by_fraction(a, x);
    double d = (x - a) / a, leading = d == 0 ? 1 : (1 + d) * log1p(d) / d;
    return leading + (10 + d * (5 + d * (d - 2)) + 1 / a) / (60 * a);
}

static bool gamma_slope_eval(const op_call *c) {
    for (int64_t i = 0, count = tensor_count(c->in); i < count; i++)
        ((double *)c->out.data)[i] = gamma_slope(f64_at(c, 0, i), f64_at(c, 1, i));
    return true;
}
#endif

static ir_value *gamma_slope_vjp(vjp *v, int operand) {
    (void)operand;
    return ir_fail(v->g, "random_gamma has a first derivative by its concentration, but no second");
}

static const op_def op_gamma_slope = {"gamma_slope", DRAWS, OP_EVAL(gamma_slope_eval),
                                      .vjp = gamma_slope_vjp};

static ir_value *gamma_vjp(vjp *v, int operand) {
    if (operand == 0) return NULL;
    ir_value *a = vjp_in(v, 1), *x = ir_refine(v->g, vjp_out(v), a->type);
    return ir_mul(v->g, v->dy, IR_EMIT(v->g, &op_gamma_slope, NULL, &a->type, a, x));
}

static const op_def op_draw_gamma = {"draw_gamma", DRAWS, OP_CHECK(gamma_check),
                                     OP_EVAL(gamma_eval), .vjp = gamma_vjp};

ir_value *ir_draw_gamma(ir_graph *g, ir_value *u, ir_value *concentration) {
    return IR_EMIT(g, &op_draw_gamma, NULL, &u->type, u, concentration);
}

/* ---- Poisson */

#if EXPORTABLE
/* For a small rate, the probabilities are added up until they pass u or add nothing more. */
static int64_t poisson_by_search(double u, double rate) {
    int64_t k = 0;
    double term = exp(-rate), total = term;
    while (total <= u && term > 0x1p-56) {
        term *= rate / (double)++k;
        total += term;
    }
    return k;
}

/* The logarithm of the probability of k, which lies d above the rate. The plain formula is a
   difference of terms that grow with the rate, and would have no digits left for a large one. */
static double poisson_log_mass(double k, double d, double rate) {
    if (k < 10) return k * log(rate) - rate - log_gamma_of(k + 1);
    return d - k * log1p(d / rate) - log(k) / 2 - log_root_two_pi - stirling_rest(k);
}

/* Hormann's transformed rejection (1993), which takes under 1.4 tries on average. It counts from
   the rate's whole part, since a double cannot hold every count above 2^53. */
static int64_t poisson_by_rejection(uint64_t state, double rate) {
    double b = 0.931 + 2.53 * sqrt(rate), a = 0.02483 * b - 0.059, whole = floor(rate);
    double area = 1.1239 + 1.1328 / (b - 3.4), sure = 0.9277 - 3.6224 / (b - 2);
    for (;;) {
        double u = next_uniform(&state) - 0.5, v = next_uniform(&state), edge = 0.5 - fabs(u);
        double offset = floor((2 * a / edge + b) * u + (rate - whole) + 0.43), k = whole + offset;
        if (k < 0 || (edge < 0.013 && v > edge)) continue;
        if ((edge >= 0.07 && v <= sure) || log(v * area / (a / (edge * edge) + b)) <=
                                               poisson_log_mass(k, offset - (rate - whole), rate))
            return (int64_t)whole + (int64_t)offset;
    }
}

static bool poisson_check(const op_call *c) { return parameters_check(c, "rate", 9e18); }

static bool poisson_eval(const op_call *c) {
    for (int64_t i = 0, count = tensor_count(c->in); i < count; i++) {
        double u = f64_at(c, 0, i), rate = f64_at(c, 1, i);
        ((int64_t *)c->out.data)[i] =
            rate < 10 ? poisson_by_search(u, rate) : poisson_by_rejection(seed_from(u), rate);
    }
    return true;
}
#endif

static const op_def op_draw_poisson = {"draw_poisson", DRAWS, OP_CHECK(poisson_check),
                                       OP_EVAL(poisson_eval)};

ir_value *ir_draw_poisson(ir_graph *g, ir_value *u, ir_value *rate) {
    ir_type type = u->type;
    type.dtype = GY_I64;
    return IR_EMIT(g, &op_draw_poisson, NULL, &type, u, rate);
}
