/* exp, tanh and sigmoid. Recurrent cells spend much of their time here, so the f32 vector ones are
   inlined; they are within 1.1, 2.6 and 2.6 ULP. The others come from SLEEF or the C library. */
#ifndef GYRE_CPU_KERNELS_EXPONENTIAL_H
#define GYRE_CPU_KERNELS_EXPONENTIAL_H

#include "base/exportable.h"
#include "cpu/kernels/simd/vector.h"

#if REAL_BITS == 32 && !defined(VEC_IS_SCALAR)

#if EXPORTABLE
/* exp(x) 2^shift = scale (1 + fraction), where scale is a power of two. */
typedef struct exponential {
    vec scale, fraction;
} exponential;

/* `shift` is whole, and must keep the scale among the normal numbers. */
INLINE exponential split_exponential(vec x, vec shift) {
    /* x = n ln 2 + r. Floats near 1.5 * 2^23 are whole, so the sum rounds to n, and its low bits
       are the biased exponent of the scale. ln 2 comes in two parts, to keep r exact. */
    vec offset = vec_splat(0x1.8p23F + 127) + shift;
    vec rounded = vec_fma(x, vec_splat(1.44269504F), offset), n = rounded - offset;
    vec r = vec_fma(n, vec_splat(-0x1.62e430p-1F), x);
    r = vec_fma(n, vec_splat(0x1.05c610p-29F), r);

    /* The minimax fit of expm1(r), by relative error, for |r| <= ln 2 / 2. */
    vec square = r * r;
    vec low = vec_fma(r, vec_splat(0.16666543F), vec_splat(0.49999997F));
    vec high = vec_fma(r, vec_splat(0.00836658F), vec_splat(0.0416672F));
    high = vec_fma(square, vec_splat(0.001388251F), high);
    return (exponential){vec_to_exponent(rounded), vec_fma(vec_fma(high, square, low), square, r)};
}

/* exp rounds to 0 below the one, and overflows above the other. */
#define LEAST_POWER (-104.0F)
#define GREATEST_POWER 89.0F

/* Computed nearer to 1 and scaled back, so that one multiplication overflows or underflows. */
INLINE vec vec_exp(vec x) {
    vec_mask small = vec_less(x, vec_zero());
    x = vec_min(vec_splat(GREATEST_POWER), vec_max(vec_splat(LEAST_POWER), x));
    exponential e = split_exponential(x, vec_select(small, vec_splat(32), vec_splat(-32)));
    vec back = vec_select(small, vec_splat(0x1p-32F), vec_splat(0x1p32F));
    return vec_fma(e.scale, e.fraction, e.scale) * back;
}

/* tanh x = expm1(2x) / (expm1(2x) + 2), which cancels nothing near 0. From 10 on it is 1. */
INLINE vec vec_tanh(vec x) {
    vec size = vec_min(vec_splat(10), vec_abs(x));
    exponential e = split_exponential(size + size, vec_zero());
    vec rise = vec_fma(e.scale, e.fraction, e.scale - vec_splat(1));
    return vec_with_sign(rise / (rise + vec_splat(2)), x);
}

/* exp(x) / (exp(x) + 1), scaled above and below so that only the division can underflow. From 20
   on it is 1. */
INLINE vec vec_sigmoid(vec x) {
    x = vec_min(vec_splat(20), vec_max(vec_splat(LEAST_POWER), x));
    exponential e = split_exponential(x, vec_splat(32));
    vec power = vec_fma(e.scale, e.fraction, e.scale);
    return power / (power + vec_splat(0x1p32F));
}
#endif

#else

INLINE vec vec_exp(vec x) { return VEC_MATH(exp, x); }
INLINE vec vec_tanh(vec x) { return VEC_MATH(tanh, x); }

/* exp(-|x|) cannot overflow. */
INLINE vec vec_sigmoid(vec x) {
    vec one = vec_splat(1), power = vec_exp(-vec_abs(x));
    return vec_select(vec_less(x, vec_zero()), power, one) / (one + power);
}

#endif

#endif
