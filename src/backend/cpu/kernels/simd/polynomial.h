/* What the approximations share: polynomials, and the layout of a real. See formulas.h. */
#ifndef GYRE_CPU_KERNELS_POLYNOMIAL_H
#define GYRE_CPU_KERNELS_POLYNOMIAL_H

#include "base/exportable.h"

#if EXPORTABLE
enum { FRACTION_BITS = BY_TYPE(23, 52), EXPONENT_BIAS = BY_TYPE(127, 1023) };

/* The reals near this one are the whole numbers. So adding it rounds a small number, and leaves
   the result in the low bits of the sum, as an integer. */
#define ROUNDER BY_TYPE(0x1.8p23F, 0x1.8p52)

INLINE vec sign_bit_of(vec x) { return vec_and(x, vec_splat(-0.0F)); }

/* Estrin's scheme evaluates the halves of a polynomial side by side, so its latency grows only with
   the logarithm of the degree. Each function takes at most as many terms as its name says. */
INLINE vec two_terms(const real *c, int count, vec x) {
    return count == 1 ? vec_splat(c[0]) : vec_fma(x, vec_splat(c[1]), vec_splat(c[0]));
}

INLINE vec four_terms(const real *c, int count, vec x, vec square) {
    vec low = two_terms(c, count, x);
    return count <= 2 ? low : vec_fma(square, two_terms(c + 2, count - 2, x), low);
}

INLINE vec eight_terms(const real *c, int count, vec x, vec square, vec fourth) {
    vec low = four_terms(c, count, x, square);
    return count <= 4 ? low : vec_fma(fourth, four_terms(c + 4, count - 4, x, square), low);
}

INLINE vec sixteen_terms(const real *c, int count, vec x, vec square) {
    if (count <= 4) return four_terms(c, count, x, square);
    vec fourth = vec_mul(square, square), low = eight_terms(c, count, x, square, fourth);
    if (count <= 8) return low;
    return vec_fma(vec_mul(fourth, fourth), eight_terms(c + 8, count - 8, x, square, fourth), low);
}

/* c[0] + c[1] x + ..., for an array c. TERMS lets BY_TYPE choose between two lists. */
#define POLYNOMIAL(c, x, square) sixteen_terms(c, (int)(sizeof(c) / sizeof(real)), x, square)
#define TERMS(...) __VA_ARGS__

/* ln 2 as a sum, of which the second part is what rounding takes from the first. */
#define LN2_HIGH BY_TYPE(0x1.62e430p-1F, 0x1.62e42fefa39efp-1)
#define LN2_LOW BY_TYPE(-0x1.05c610p-29F, 0x1.abc9e3b39803fp-56)
#endif

#endif
