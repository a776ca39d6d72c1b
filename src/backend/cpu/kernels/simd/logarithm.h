/* log and log1p. Each writes its number as 2^n (1 + f), with 1 + f between the square roots of 1/2
   and 2, and adds n ln 2 to log(1 + f). See formulas.h. */
#ifndef GYRE_CPU_KERNELS_LOGARITHM_H
#define GYRE_CPU_KERNELS_LOGARITHM_H

#include <float.h>
#include <math.h>

#include "backend/cpu/kernels/simd/polynomial.h"

/* The n of a positive normal x, as a signed integer in the bits of the sign and the exponent.
   Subtracting these bits from those of a real divides it by 2^n. */
INLINE vec exponent_bits_of(vec x) {
    vec above = vec_sub_bits(x, vec_splat(BY_TYPE(0.70710678F, 0.7071067811865476)));
    return vec_and(above, vec_of_bits(BY_TYPE(0xff800000, 0xfff0000000000000)));
}

/* A real whose low bits can take such an integer. The one bit that is set among them flips the
   integer's sign bit, which adds the same amount to negative and positive ones. */
#define EXPONENT_HOLDER (ROUNDER + (real)(2 * (EXPONENT_BIAS + 1)))

/* EXPONENT_HOLDER + n. */
INLINE vec held_exponent(vec bits) {
    return vec_xor(vec_shift_right(bits, FRACTION_BITS), vec_splat(EXPONENT_HOLDER));
}

/* log x, given its n and f. They need only be finite if x is 0 or infinite. */
INLINE vec logarithm_from_parts(vec x, vec n, vec f) {
    /* With s = f / (2 + f) and z = s^2, log(1 + f) = 2 atanh s = f + s (z P(z) - f). P is the
       minimax fit, by the relative error of the whole. */
    static const real p[] = {
        BY_TYPE(TERMS(0.66666776F, 0.3997758F, 0.29870918F),
                TERMS(0.6666666666666734, 0.39999999999416536, 0.28571428742068, 0.222221985996451,
                      0.18183563190318455, 0.153140748689016, 0.14795744833149885))};
    vec s = vec_div(f, vec_add(f, vec_splat(2))), z = vec_mul(s, s);
    vec lack = vec_fnma(z, POLYNOMIAL(p, z, vec_mul(z, z)), f);
    vec rest = vec_add(f, vec_fnma(s, lack, vec_mul(n, vec_splat(LN2_LOW))));

    /* A result that is not finite takes the place of n, which is ready long before the rest. */
    n = vec_select(vec_less(x, vec_splat(INFINITY)), n, x);
    n = vec_select(vec_less(x, vec_splat(0)), vec_splat(NAN), n);
    n = vec_select(vec_equal(x, vec_splat(0)), vec_splat(-INFINITY), n);
    return vec_fma(n, vec_splat(LN2_HIGH), rest);
}

/* A denormal x is multiplied by 2^64 first. */
INLINE vec vec_log(vec x) {
    vec_mask is_tiny = vec_less(x, vec_splat(BY_TYPE(FLT_MIN, DBL_MIN)));
    vec normal = vec_select(is_tiny, vec_mul(x, vec_splat(0x1p64F)), x);
    vec excess = vec_select(is_tiny, vec_splat(EXPONENT_HOLDER + 64), vec_splat(EXPONENT_HOLDER));
    vec bits = exponent_bits_of(normal), f = vec_sub(vec_sub_bits(normal, bits), vec_splat(1));
    return logarithm_from_parts(x, vec_sub(held_exponent(bits), excess), f);
}

/* 1 + x is rounded, so it gives only n, and f = x / 2^n + (1 / 2^n - 1). For the greatest n, the
   bits of 1 / 2^n wrap around to a negative number. The result has the sign of x, which the
   arithmetic loses for -0. */
INLINE vec vec_log1p(vec x) {
    vec one = vec_splat(1), sum = vec_add(x, one), bits = exponent_bits_of(sum);
    vec lift = vec_max(vec_splat(0), vec_sub_bits(one, bits));
    vec f = vec_add(vec_sub_bits(x, bits), vec_sub(lift, one));
    vec n = vec_sub(held_exponent(bits), vec_splat(EXPONENT_HOLDER));
    return vec_or(logarithm_from_parts(sum, n, f), sign_bit_of(x));
}

#endif
