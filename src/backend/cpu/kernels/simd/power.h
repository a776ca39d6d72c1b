/* pow, as exp(y log x). The product magnifies the error of the logarithm, so that is kept as a sum
   of two reals. See formulas.h. */
#ifndef GYRE_CPU_KERNELS_POWER_H
#define GYRE_CPU_KERNELS_POWER_H

#include "backend/cpu/kernels/simd/exponential.h"
#include "backend/cpu/kernels/simd/logarithm.h"

INLINE vec one_for_zero(vec x) { return vec_select(vec_equal(x, vec_splat(0)), vec_splat(1), x); }

/* The formula may be out in the last place, but 10^2 has to be 100, and x^1 has to be x. The exact
   powers that programs count on have a whole or half exponent, which is small unless the base has
   few digits. */
INLINE vec_mask may_be_exact(vec x, vec y) {
    vec leading_digits = vec_and(x, vec_of_bits(BY_TYPE(0xfffff000, 0xfffffffffc000000)));
    vec most = vec_select(vec_equal(leading_digits, x), vec_splat(INFINITY), vec_splat(2));
    vec twice = vec_select(vec_less(most, vec_abs(y)), vec_splat(0.5F), vec_add(y, y));
    return vec_equal(vec_floor(twice), twice);
}

/* The formula takes a base that is zero or a positive normal number, and an exponent up to 64. */
INLINE vec_mask vec_pow_is_unusual(vec x, vec y) {
    vec base = one_for_zero(x);
    vec_mask by_base = vec_either(vec_less(base, vec_splat(BY_TYPE(FLT_MIN, DBL_MIN))),
                                  vec_equal(base, vec_splat(INFINITY)));
    vec_mask by_exponent = vec_either(vec_less(vec_splat(64), vec_abs(y)), may_be_exact(x, y));
    return vec_either(vec_either(by_base, by_exponent), vec_is_nan(vec_add(base, y)));
}

/* A number as a sum, of which the second part is much the smaller. */
typedef struct two_parts {
    vec high, low;
} two_parts;

/* With x = 2^n (1 + f) and s = f / (2 + f), log x = n ln 2 + 2s + 2s^3 / 3 + 2s^5 / 5 + ... */
INLINE two_parts wide_logarithm(vec x) {
    static const real p[] = {BY_TYPE(TERMS(2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11),
                                     TERMS(2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13,
                                           2.0 / 15, 2.0 / 17, 2.0 / 19, 2.0 / 21, 2.0 / 23))};
    vec bits = exponent_bits_of(x), f = vec_sub(vec_sub_bits(x, bits), vec_splat(1));
    vec n = vec_sub(held_exponent(bits), vec_splat(EXPONENT_HOLDER));
    vec s = vec_div(f, vec_add(f, vec_splat(2))), z = vec_mul(s, s), twice = vec_add(s, s);

    /* The division leaves this remainder, which adds about (1 - s + z) times itself to the sum. */
    vec remainder = vec_fnma(s, f, vec_sub(f, twice));
    vec small =
        vec_fma(remainder, vec_add(vec_sub(vec_splat(1), s), z), vec_mul(n, vec_splat(LN2_LOW)));
    vec high = vec_fma(n, vec_splat(LN2_HIGH), twice);
    vec lost = vec_add(vec_fma(n, vec_splat(LN2_HIGH), vec_sub(vec_splat(0), high)), twice);
    two_parts sum = {high,
                     vec_fma(vec_mul(s, z), POLYNOMIAL(p, z, vec_mul(z, z)), vec_add(small, lost))};
    return sum;
}

INLINE vec vec_usual_pow(vec x, vec y) {
    two_parts logarithm = wide_logarithm(one_for_zero(x));
    vec low = vec_mul(y, logarithm.low), t = vec_fma(y, logarithm.high, low);
    vec lost = vec_sub(low, vec_fnma(y, logarithm.high, t));

    vec unit = unit_for_exponential(t);
    exponential e = exponential_in_units(clamped(t, LEAST_POWER, GREATEST_POWER), unit);
    vec fraction = vec_add(vec_fma(lost, e.fraction, lost), e.fraction);
    vec of_zero = vec_select(vec_less(y, vec_splat(0)), vec_splat(INFINITY), vec_splat(0));
    return vec_select(vec_equal(x, vec_splat(0)), of_zero,
                      vec_mul(vec_fma(e.scale, fraction, e.scale), unit));
}

#endif
