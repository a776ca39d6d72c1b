/* sin and cos, for all but huge angles. See formulas.h. */
#ifndef GYRE_CPU_KERNELS_SINE_H
#define GYRE_CPU_KERNELS_SINE_H

#include "cpu/kernels/simd/polynomial.h"

/* Beyond this size, the rounding of 2 / pi would put r outside the range of the fits. */
INLINE vec_mask vec_angle_is_unusual(vec x) {
    return vec_less(vec_splat(BY_TYPE(0x1p17F, 0x1p40)), vec_abs(x));
}

/* sin(x + quarters pi / 2). */
INLINE vec turned_sine(vec x, int quarters) {
    /* x = n pi / 2 + r for a whole n. The low bits of `quadrant` are n + quarters. Three parts of
       pi / 2 keep r accurate near 0, and since all are positive, -0 stays -0. */
    vec offset = vec_splat(ROUNDER + (real)quarters);
    vec quadrant = vec_fma(x, vec_splat(BY_TYPE(0.63661977F, 0.6366197723675814)), offset);
    vec n = vec_sub(quadrant, offset);
    vec r = vec_fnma(n, vec_splat(BY_TYPE(0x1.921fb4p0F, 0x1.921fb54442d18p0)), x);
    r = vec_fnma(n, vec_splat(BY_TYPE(0x1.4442d0p-24F, 0x1.1a62633145c06p-54)), r);
    r = vec_fnma(n, vec_splat(BY_TYPE(0x1.84698ap-48F, 0x1.c1cd129024e09p-107)), r);

    /* With z = r^2, r + r^3 S(z) and 1 + z C(z) are the minimax fits of sin r and cos r, by
       relative error, for |r| up to a little over pi / 4. */
    static const real s[] = {
        BY_TYPE(TERMS(-0.16666654F, 0.008332106F, -0.00019507846F),
                TERMS(-0.1666666666666663, 0.00833333333332184, -0.00019841269829358533,
                      2.7557313538518422e-06, -2.5050734390275326e-08, 1.5895433368046454e-10))};
    static const real c[] = {
        BY_TYPE(TERMS(-0.5F, 0.041666646F, -0.00138873F, 2.443053e-05F),
                TERMS(-0.5, 0.041666666666666595, -0.0013888888888873333, 2.4801587288992857e-05,
                      -2.75573142135411e-07, 2.0875704829970513e-09, -1.1358716028916527e-11))};
    vec z = vec_mul(r, r), square = vec_mul(z, z);
    vec cube = vec_fma(r, z, vec_splat(0)); /* +0 for either zero, so that r keeps its sign */
    vec sine = vec_fma(cube, POLYNOMIAL(s, z, square), r);
    vec cosine = vec_fma(z, POLYNOMIAL(c, z, square), vec_splat(1));

    /* The quadrant's lowest bit chooses the cosine, and the next one negates. Moved to the top of
       a real, they make it 0, 2, -0 or -2. */
    vec bits = vec_shift_left(quadrant, REAL_BITS - 2);
    vec_mask is_even = vec_equal(bits, vec_splat(0));
    return vec_xor(vec_select(is_even, sine, cosine), sign_bit_of(bits));
}

INLINE vec vec_usual_sin(vec x) { return turned_sine(x, 0); }
INLINE vec vec_usual_cos(vec x) { return turned_sine(x, 1); }

#endif
