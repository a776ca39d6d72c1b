/* sin and cos, for all but huge angles, and atan2. See formulas.h. */
#ifndef GYRE_CPU_KERNELS_TRIGONOMETRY_H
#define GYRE_CPU_KERNELS_TRIGONOMETRY_H

#include "backend/cpu/kernels/simd/polynomial.h"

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

/* The angle of (|x|, |y|) is k pi / 4 + atan t, where k is 0 for a flat point, 2 for a steep one,
   and 1 between them, so that |t| <= 1/2. A negative x mirrors the angle. */
INLINE vec vec_atan2(vec y, vec x) {
    vec zero = vec_splat(0), one = vec_splat(1), run = vec_abs(x), rise = vec_abs(y);

    /* The sum of the scaled sizes cannot overflow, and their difference cannot underflow. */
    vec scale = vec_select(vec_less(vec_add(run, rise), one), vec_splat(0x1p64F), vec_splat(0.25F));
    vec a = vec_mul(run, scale), b = vec_mul(rise, scale);
    vec_mask is_flat = vec_either(vec_less(vec_add(b, b), a), vec_equal(rise, zero));
    vec_mask is_steep = vec_less(vec_add(a, a), b);
    vec above = vec_select(is_flat, rise, vec_select(is_steep, vec_neg(run), vec_sub(b, a)));
    vec below = vec_select(is_flat, run, vec_select(is_steep, rise, vec_add(b, a)));

    /* Two zeros or two infinities would give NaN. */
    vec t = vec_select(vec_equal(run, rise), zero, vec_div(above, below));

    /* With z = t^2, t + t^3 P(z) is the minimax fit of atan t, by relative error. */
    static const real p[] = {
        BY_TYPE(TERMS(-0.33333236F, 0.1999429F, -0.14175752F, 0.10163403F, -0.051379114F),
                TERMS(-0.33333333333332993, 0.1999999999990567, -0.1428571427659176,
                      0.11111110667895328, -0.09090896437316162, 0.07692076737038135,
                      -0.06663837761072154, 0.058584724222114616, -0.05122736862217817,
                      0.041884550094025204, -0.02746481918070866, 0.010136842175429305))};
    vec z = vec_mul(t, t), arc = vec_fma(vec_mul(t, z), POLYNOMIAL(p, z, vec_mul(z, z)), t);

    vec side = vec_with_sign(one, x), two = vec_splat(2);
    vec k = vec_fnma(side, vec_select(is_flat, two, vec_select(is_steep, zero, one)), two);
    vec angle = vec_fma(k, vec_splat((real)0.7853981633974483), vec_mul(side, arc));
    return vec_with_sign(angle, y);
}

#endif
