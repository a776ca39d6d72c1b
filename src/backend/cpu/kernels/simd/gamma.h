/* lgamma and digamma of a positive f64. base/scalar_maths.c has the other cases. See formulas.h. */
#ifndef GYRE_CPU_KERNELS_GAMMA_H
#define GYRE_CPU_KERNELS_GAMMA_H

#include "backend/cpu/kernels/simd/logarithm.h"

/* From this number on, the asymptotic series are exact to rounding with the terms that they have.
 */
enum { ASYMPTOTIC_FROM = 9 };

INLINE vec_mask vec_lgamma_is_unusual(vec x) { return vec_less(x, vec_splat(DBL_MIN)); }

/* lgamma(2 + z) for |z| <= 1/2. It is z times a Chebyshev fit, and so stays accurate at the zero.
 */
INLINE vec log_gamma_around_two(vec z) {
    static const real p[] = {
        -0.06735230105319563,    0.02058080842778338,    -0.007385551028935545,
        0.002890510330865901,    -0.0011927539009983087, 0.0005096695196526673,
        -0.00022315497746292723, 9.945761692157133e-05,  -4.4923727564247656e-05,
        2.050601970174762e-05,   -9.45628851510172e-06,  4.3828545383846665e-06,
        -1.9743106888421067e-06, 9.242852225162277e-07,  -5.811277768921246e-07,
        2.7475390051909663e-07};
    vec sum = vec_fma(z, POLYNOMIAL(p, z, vec_mul(z, z)), vec_splat(0.3224670334241132));
    return vec_mul(z, vec_fma(z, sum, vec_splat(0.42278433509846713)));
}

/* With n the whole number nearest to x, Gamma(x) is Gamma(2 + x - n) times (x - 1)(x - 2)... for
   n > 2, or divided by x or x (x + 1) for n < 2. A large x takes Stirling's series instead. Either
   way needs one logarithm, so they share it. */
INLINE vec vec_usual_lgamma(vec x) {
    static const real stirling[] = {1.0 / 12,   -1.0 / 360,      1.0 / 1260, -1.0 / 1680,
                                    1.0 / 1188, -691.0 / 360360, 1.0 / 156};
    vec one = vec_splat(1), n = vec_floor(vec_add(x, vec_splat(0.5)));
    vec_mask is_small = vec_less(n, vec_splat(ASYMPTOTIC_FROM)),
             divides = vec_less(n, vec_splat(2));
    vec factors = vec_select(vec_less(n, one), vec_fma(x, x, x), vec_select(divides, x, one));
    UNROLLED for (int i = 1; i < ASYMPTOTIC_FROM - 2; i++) {
        vec_mask is_done = vec_less(n, vec_splat((real)(i + 2)));
        factors = vec_select(is_done, factors, vec_mul(factors, vec_sub(x, vec_splat((real)i))));
    }
    vec logarithm = vec_log(vec_select(is_small, factors, x));
    vec small = vec_add(log_gamma_around_two(vec_sub(x, n)),
                        vec_select(divides, vec_sub(vec_splat(0), logarithm), logarithm));

    vec inverse = vec_div(one, x), z = vec_mul(inverse, inverse);
    vec rest = vec_fma(inverse, POLYNOMIAL(stirling, z, vec_mul(z, z)),
                       vec_splat(0.4189385332046727)); /* log(2 pi / e) / 2 */
    vec large = vec_fma(vec_sub(x, vec_splat(0.5)), vec_sub(logarithm, one), rest);
    return vec_select(is_small, small, large);
}

/* Digamma is the polygamma function of order 0. */
INLINE vec_mask vec_polygamma_is_unusual(vec x, vec order) {
    return vec_lgamma_is_unusual(vec_select(vec_equal(order, vec_splat(0)), x, vec_splat(0)));
}

/* digamma(x) = digamma(x + k) - 1 / x - ... - 1 / (x + k - 1), and those fractions add up to the
   slope of the product of their denominators, divided by that product. */
INLINE vec vec_usual_digamma(vec x) {
    static const real series[] = {1.0 / 12,  -1.0 / 120,     1.0 / 252, -1.0 / 240,
                                  1.0 / 132, -691.0 / 32760, 1.0 / 12,  -3617.0 / 8160};
    vec next = vec_add(x, vec_splat(1)), product = vec_mul(x, next), slope = vec_add(x, next);
    UNROLLED for (int i = 2; i < ASYMPTOTIC_FROM; i++) {
        next = vec_add(x, vec_splat((real)i));
        slope = vec_fma(slope, next, product);
        product = vec_mul(product, next);
    }
    vec_mask is_small = vec_less(x, vec_splat(ASYMPTOTIC_FROM));
    vec large = vec_select(is_small, vec_add(x, vec_splat(ASYMPTOTIC_FROM)), x);
    vec inverse = vec_div(vec_splat(1), large), z = vec_mul(inverse, inverse);
    vec rest = vec_fma(z, POLYNOMIAL(series, z, vec_mul(z, z)), vec_mul(inverse, vec_splat(0.5)));
    return vec_sub(vec_sub(vec_log(large), rest),
                   vec_select(is_small, vec_div(slope, product), vec_splat(0)));
}

#endif
