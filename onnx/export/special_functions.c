/* Translates the functions of floats that ONNX lacks, or that onnxruntime has only for f32, by
   composing them of those that it has. Each keeps nearly all the digits of an f64. */
#include <math.h>

#include "export/translator.h"

static const double pi = 3.14159265358979323846;

static ox_tensor *number_minus(double n, ox_tensor *x) { return ox_sub(ox_like(x, n), x); }
static ox_tensor *inverse(ox_tensor *x) { return ox_div(ox_like(x, 1), x); }

static ox_tensor *doubles(ox_draft *d, double *numbers, int64_t count) {
    return ox_constant(d, (gy_tensor){GY_F64, GY_SHAPE(count), numbers});
}

/* A series is summed over a new last axis, which this takes away again. */
static ox_tensor *sum_of_terms(ox_tensor *terms) {
    return OX_NODE("ReduceSum", GY_F64, OX_WITH({"keepdims", 0}), terms, OX_INTS(terms->draft, -1));
}

/* ---- Near zero. With u = 1 + x as it was rounded, log(u) / (u - 1) varies so slowly that the
   rounding does it no harm (Kahan). */

static ox_tensor *log_1p(const ox_site *s) {
    ox_tensor *x = s->x, *u = ox_plus(x, 1), *plain = ox_log(u);
    ox_tensor *near = ox_where(ox_is(u, 1), x, ox_mul(plain, ox_div(x, ox_plus(u, -1))));
    return ox_where(ox_below(x, 1), near, plain);
}

static ox_tensor *exp_m1(const ox_site *s) {
    ox_tensor *x = s->x, *u = ox_unary("Exp", x), *plain = ox_plus(u, -1);
    ox_tensor *near = ox_where(ox_is(u, 1), x, ox_mul(plain, ox_div(x, ox_log(u))));
    return ox_where(ox_below(ox_abs(x), 1), near, plain);
}

/* ---- erf(x) is 2 / pi times the integral of exp(-t^2) sin(2 x t) / t over t > 0. For |x| < 6, the
   trapezoid rule with steps of 1/4 errs by under exp(-43); beyond, erf(x) rounds to its sign. */

static ox_tensor *error_function(const ox_site *s) {
    enum { TERMS = 25 };
    ox_tensor *x = s->x;
    if (x->dtype == GY_F32) return ox_unary("Erf", x);
    double frequencies[TERMS], weights[TERMS];
    for (int n = 1; n <= TERMS; n++) {
        frequencies[n - 1] = n / 2.0;
        weights[n - 1] = exp(-n * n / 16.0) / n;
    }
    ox_tensor *waves =
        ox_unary("Sin", ox_mul(ox_unsqueeze(x, -1), doubles(x->draft, frequencies, TERMS)));
    ox_tensor *sum = sum_of_terms(ox_mul(waves, doubles(x->draft, weights, TERMS)));
    return ox_where(ox_above(ox_abs(x), 6), ox_unary("Sign", x),
                    ox_times(ox_add(sum, ox_over(x, 4)), 2 / pi));
}

/* ---- Angles */

/* Of t in [0, 1]. For an f64, the angle in f32 is corrected by the tangent of its error, which
   triples its digits. */
static ox_tensor *arc_tangent(ox_tensor *t) {
    ox_tensor *angle = ox_cast(ox_unary("Atan", ox_cast(t, GY_F32)), t->dtype);
    if (t->dtype == GY_F32) return angle;
    ox_tensor *sine = ox_unary("Sin", angle), *cosine = ox_unary("Cos", angle);
    return ox_add(angle, ox_div(ox_sub(ox_mul(t, cosine), sine), ox_add(cosine, ox_mul(t, sine))));
}

/* The inverse tells the sign of a zero. */
static ox_tensor *has_minus(ox_tensor *x) { return ox_or(ox_below(x, 0), ox_below(inverse(x), 0)); }

static ox_tensor *angle_of_point(const ox_site *s) {
    ox_tensor *rise = ox_abs(s->x), *run = ox_abs(s->y), *is_steep = ox_less(run, rise);
    ox_tensor *t = ox_where(is_steep, ox_div(run, rise), ox_div(rise, run));
    t = ox_where(ox_equal(rise, run), ox_unary("Sign", rise), t); /* also of zeros and infinities */
    ox_tensor *angle = arc_tangent(t);
    angle = ox_where(is_steep, number_minus(pi / 2, angle), angle);
    angle = ox_where(has_minus(s->y), number_minus(pi, angle), angle);
    return ox_mul(angle, ox_where(has_minus(s->x), ox_like(t, -1), ox_like(t, 1)));
}

/* ---- The gamma function's kin. All are computed in f64, by moving x up to where an asymptotic
   series is exact to rounding. */

enum { BERNOULLI_COUNT = 8, SHIFT = 10 };

/* B(2), B(4) and so on. */
static const double bernoulli[BERNOULLI_COUNT] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                                  5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};

/* The sum of terms[k] / x^(2k + 1). */
static ox_tensor *odd_series(ox_tensor *x, const double *terms) {
    ox_tensor *small = inverse(x), *square = ox_mul(small, small);
    ox_tensor *sum = ox_like(x, terms[BERNOULLI_COUNT - 1]);
    for (int k = BERNOULLI_COUNT - 2; k >= 0; k--) sum = ox_plus(ox_mul(sum, square), terms[k]);
    return ox_mul(sum, small);
}

/* x, x + 1 and so on, along a new last axis. */
static ox_tensor *steps_from(ox_tensor *x, int count) {
    return ox_add(ox_unsqueeze(x, -1), ox_cast(ox_iota(ox_int(x->draft, count)), GY_F64));
}

/* Of a finite x >= 0, by Stirling's formula. */
static ox_tensor *log_gamma_of_positive(ox_tensor *x) {
    double terms[BERNOULLI_COUNT];
    for (int k = 1; k <= BERNOULLI_COUNT; k++)
        terms[k - 1] = bernoulli[k - 1] / (2 * k * (2 * k - 1));
    ox_tensor *z = ox_plus(x, SHIFT);
    ox_tensor *leading = ox_mul(ox_plus(z, -0.5), ox_plus(ox_log(z), -1));
    ox_tensor *shifted = ox_add(ox_plus(leading, (log(2 * pi) - 1) / 2), odd_series(z, terms));
    return ox_sub(shifted, sum_of_terms(ox_log(steps_from(x, SHIFT))));
}

/* Below zero, Gamma(x) Gamma(1 - x) = pi / sin(pi x). */
static ox_tensor *log_gamma(const ox_site *s) {
    ox_tensor *x = ox_cast(s->x, GY_F64), *is_negative = ox_below(x, 0);
    ox_tensor *y = log_gamma_of_positive(ox_where(is_negative, number_minus(1, x), x));
    ox_tensor *sine = ox_unary("Sin", ox_times(ox_sub(x, ox_unary("Round", x)), pi));
    y = ox_where(is_negative, ox_sub(number_minus(log(pi), ox_log(ox_abs(sine))), y), y);
    y = ox_where(ox_or(ox_is(x, 1), ox_is(x, 2)), ox_like(x, 0), y);
    return ox_cast(ox_where(ox_is(ox_abs(x), INFINITY), ox_abs(x), y), s->result->dtype);
}

static ox_tensor *to_the(ox_tensor *x, double power) {
    return ox_binary("Pow", x, ox_like(x, power));
}

/* The sum of (x + j)^-s over j = 0, 1, ... for x >= 0, by the formula of Euler and Maclaurin. For
   s = 1 it is minus digamma. */
static ox_tensor *hurwitz_zeta(int s, ox_tensor *x) {
    int shift = SHIFT + 2 * s;
    double terms[BERNOULLI_COUNT], factor = s / 2.0;
    for (int k = 1; k <= BERNOULLI_COUNT; k++) {
        terms[k - 1] = bernoulli[k - 1] * factor;
        factor *= (s + 2.0 * k - 1) * (s + 2.0 * k) / ((2 * k + 1) * (2 * k + 2));
    }
    ox_tensor *z = ox_plus(x, shift), *head = sum_of_terms(to_the(steps_from(x, shift), -s));
    ox_tensor *integral = s == 1 ? ox_unary("Neg", ox_log(z)) : ox_over(to_the(z, 1 - s), s - 1);
    ox_tensor *correction = ox_mul(ox_plus(odd_series(z, terms), 0.5), to_the(z, -s));
    return ox_add(head, ox_add(integral, correction));
}

/* Only gradients of lgamma make this op, so its order is small. That is a constant unless the pass
   `fold` was skipped. Below zero, the terms with x + j < 0 are the difference of two sums. */
static ox_tensor *polygamma(const ox_site *site) {
    double order = 0;
    if (!ox_is_number(site->y, &order))
        ledger_fail(site->t->draft->ledger, GY_INVALID,
                    "the higher derivatives of lgamma need the pass \"fold\"");
    int s = (int)order + 1;
    double sign = s % 2 ? -1 : 1, scale = sign;
    for (int i = 2; i < s; i++) scale *= i;
    ox_tensor *x = ox_cast(site->x, GY_F64), *is_negative = ox_below(x, 0);
    ox_tensor *floored = ox_unary("Floor", x), *fraction = ox_sub(x, floored);
    ox_tensor *above = hurwitz_zeta(s, ox_where(is_negative, fraction, x));
    ox_tensor *below = ox_sub(hurwitz_zeta(s, ox_sub(ox_plus(floored, 1), x)),
                              hurwitz_zeta(s, number_minus(1, x)));
    ox_tensor *both = ox_add(above, ox_times(below, sign));
    both = ox_where(ox_is(fraction, 0), ox_like(x, s % 2 ? NAN : INFINITY), both);
    return ox_cast(ox_times(ox_where(is_negative, both, above), scale), site->result->dtype);
}

const ox_row ox_special_functions[] = {
    {"log1p", log_1p},
    {"expm1", exp_m1},
    {"erf", error_function},
    {"atan2", angle_of_point},
    {"lgamma", log_gamma},
    {"polygamma", polygamma},
    {NULL},
};
