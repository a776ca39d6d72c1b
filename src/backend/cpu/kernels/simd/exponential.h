/* exp, expm1, tanh and sigmoid. Exported C uses the f32 ones too. See formulas.h. */
#ifndef GYRE_CPU_KERNELS_EXPONENTIAL_H
#define GYRE_CPU_KERNELS_EXPONENTIAL_H

#include "backend/cpu/kernels/simd/polynomial.h"

#if EXPORTABLE
/* exp(x) 2^shift = scale (1 + fraction), where scale is a power of two. */
typedef struct exponential {
    vec scale, fraction;
} exponential;

/* The scale's exponent wraps around if it leaves the range of the normal numbers. */
INLINE exponential split_exponential(vec x, int shift) {
    /* x = n ln 2 + r for a whole n. The low bits of `rounded` are the scale's biased exponent. */
    vec offset = vec_splat(ROUNDER + (real)(EXPONENT_BIAS + shift));
    vec rounded = vec_fma(x, vec_splat(BY_TYPE(1.44269504F, 1.4426950408889634)), offset);
    vec n = vec_sub(rounded, offset);
    vec r = vec_fnma(n, vec_splat(LN2_LOW), vec_fnma(n, vec_splat(LN2_HIGH), x));

    /* r + r^2 P(r) is the minimax fit of expm1(r), by relative error, for |r| <= ln 2 / 2. */
    static const real p[] = {BY_TYPE(
        TERMS(0.49999997F, 0.16666543F, 0.0416672F, 0.00836658F, 0.001388251F),
        TERMS(0.5000000000000006, 0.1666666666666665, 0.041666666666576306, 0.008333333333360473,
              0.0013888888931375628, 0.00019841269769280338, 2.4801505629363718e-05,
              2.7557370465198627e-06, 2.762588039300199e-07, 2.5063701261221522e-08))};
    vec square = vec_mul(r, r), fraction = vec_fma(POLYNOMIAL(p, r, square), square, r);
    exponential parts = {vec_shift_left(rounded, FRACTION_BITS), fraction};
    return parts;
}

/* exp rounds to 0 below the first, and overflows above the second. Above the third, adding 1 to it
   changes nothing. */
#define LEAST_POWER BY_TYPE(-104.0F, -746.0)
#define GREATEST_POWER BY_TYPE(89.0F, 710.0)
#define DWARFING_POWER BY_TYPE(20.0F, 40.0)

INLINE vec clamped(vec x, real least, real greatest) {
    return vec_min(vec_splat(greatest), vec_max(vec_splat(least), x));
}

/* exp(x) / unit, for a power of two that brings the scale among the normal numbers. Subtracting the
   unit's bits subtracts its exponent and the bias, which the shift makes up for. */
INLINE exponential exponential_in_units(vec x, vec unit) {
    exponential e = split_exponential(x, EXPONENT_BIAS);
    exponential parts = {vec_sub_bits(e.scale, unit), e.fraction};
    return parts;
}

INLINE vec exponential_minus_one(exponential e) {
    return vec_fma(e.scale, e.fraction, vec_sub(e.scale, vec_splat(1)));
}

/* exp is computed nearer to 1 and scaled back, so that one multiplication overflows or underflows.
 */
INLINE vec unit_for_exponential(vec x) {
    return vec_select(vec_less(x, vec_splat(0)), vec_splat(0x1p-64F), vec_splat(0x1p64F));
}

INLINE vec vec_exp(vec x) {
    vec unit = unit_for_exponential(x);
    exponential e = exponential_in_units(clamped(x, LEAST_POWER, GREATEST_POWER), unit);
    return vec_mul(vec_fma(e.scale, e.fraction, e.scale), unit);
}

/* The scale may overflow before the result does, so it is halved where the 1 does not count. The
   result has the sign of x, which the arithmetic loses for -0. */
INLINE vec vec_expm1(vec x) {
    vec unit = vec_select(vec_less(vec_splat(DWARFING_POWER), x), vec_splat(2), vec_splat(1));
    exponential e = exponential_in_units(clamped(x, -DWARFING_POWER, GREATEST_POWER), unit);
    return vec_or(vec_mul(exponential_minus_one(e), unit), sign_bit_of(x));
}

/* tanh x = expm1(2x) / (expm1(2x) + 2), which cancels nothing near 0. */
INLINE vec vec_tanh(vec x) {
    vec size = vec_min(vec_splat(DWARFING_POWER / 2), vec_abs(x));
    vec rise = exponential_minus_one(split_exponential(vec_add(size, size), 0));
    return vec_with_sign(vec_div(rise, vec_add(rise, vec_splat(2))), x);
}

/* exp(x) / (exp(x) + 1), scaled above and below so that only the division can underflow. */
INLINE vec vec_sigmoid(vec x) {
    exponential e = split_exponential(clamped(x, LEAST_POWER, DWARFING_POWER), 64);
    vec power = vec_fma(e.scale, e.fraction, e.scale);
    return vec_div(power, vec_add(power, vec_splat(0x1p64F)));
}
#endif

#endif
