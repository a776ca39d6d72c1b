/* The maths that is inlined, written once for f32 and f64. The kernels compute these formulas and
   the emitter of machine code records them, each through a vector layer of its own, and so both
   give the same bits. Define a layer before including this file.

   A recorded `vec` is no number, so a formula applies no C operator to one and never branches on
   one. Every operation has an operand that depends on the argument: constants are combined in C.

   A function with a rare slow case comes as its usual formula and a test. The formula holds in the
   lanes where the test is false, and only the kernel knows what to do in the others. */
#ifndef GYRE_CPU_KERNELS_FORMULAS_H
#define GYRE_CPU_KERNELS_FORMULAS_H

#include <float.h>
#include <math.h>

/* These need a fused multiply-add, so the portable layer brings the C library's instead. */
#if !defined(VEC_IS_SCALAR)
#include "backend/cpu/kernels/simd/erf.h"
#include "backend/cpu/kernels/simd/exponential.h"
#include "backend/cpu/kernels/simd/logarithm.h"
#include "backend/cpu/kernels/simd/power.h"
#include "backend/cpu/kernels/simd/remainder.h"
#include "backend/cpu/kernels/simd/trigonometry.h"
#if REAL_BITS == 64 /* the tracer casts an f32 to that */
#include "backend/cpu/kernels/simd/gamma.h"
#endif
#endif

/* NaN if either operand is. */
INLINE vec vec_minimum(vec a, vec b) { return vec_select(vec_is_nan(a), a, vec_min(a, b)); }
INLINE vec vec_maximum(vec a, vec b) { return vec_select(vec_is_nan(a), a, vec_max(a, b)); }

INLINE vec vec_sub_peak(vec x, vec peak) {
    return vec_select(vec_equal(x, vec_splat(INFINITY)), vec_splat(0), vec_sub(x, peak));
}

/* The twins of those in ops/squares.c, which says what a negative sum of squares stands for. */
#define LARGEST_REAL BY_TYPE(FLT_MAX, DBL_MAX)
#define ROOT_OF_UNIT BY_TYPE(0x1p64F, 0x1p512)

INLINE vec vec_usual_add_square(vec sum, vec x) { return vec_fma(x, x, sum); }

INLINE vec_mask vec_add_square_is_unusual(vec sum, vec x) {
    vec_mask overflows = vec_less(vec_splat(LARGEST_REAL), vec_usual_add_square(sum, x));
    return vec_either(vec_less(sum, vec_splat(0)), overflows);
}

INLINE vec vec_root_of_squares(vec sum) {
    vec root = vec_sqrt(vec_abs(sum));
    return vec_select(vec_less(sum, vec_splat(0)), vec_mul(root, vec_splat(ROOT_OF_UNIT)), root);
}

#endif
