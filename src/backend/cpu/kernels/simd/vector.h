/* The vector layer. A file that includes it is compiled once for each kernel set, with KERNEL_SET
   (the set's name), VECTOR_HEADER (its instruction set) and REAL_BITS (32 or 64) defined.

   A `vec` holds LANES of `real`, and takes + - * / like a number. A `vec_mask` holds a truth value
   for each lane. A `vec_part` picks the first few lanes. Each instruction set defines:

   vec_splat(x)                   x in every lane
   vec_load(p), vec_store(p, v)   p needs only the alignment of a real
   vec_first(n)                   the part of n lanes, for 0 < n <= LANES
   vec_load_part(p, part)         0 in the other lanes, whose memory is not touched
   vec_store_part(p, v, part)
   vec_load_bytes(p)              LANES unsigned bytes, converted
   vec_store_mask(p, mask)        LANES bytes, each 0 or 1
   vec_fma(a, b, c)               a * b + c, rounded once in all but the portable set
   vec_fnma(a, b, c)              c - a * b, likewise
   vec_abs, vec_sqrt, vec_floor
   vec_with_sign(a, b)            a, whose sign bit is clear, with the sign of b
   vec_min(a, b), vec_max(a, b)   NaN if b is; a must not be NaN
   vec_less, vec_less_equal, vec_equal, vec_is_nan
   vec_either(mask, mask)
   vec_select(mask, yes, no)
   vec_any(mask)                  whether it is true in any lane
   vec_swap(v, distance)          lane i takes lane i ^ distance, a power of two below LANES
   vec_transpose(v)               of LANES vectors, in place
   SLEEF(name)                    unless VEC_IS_SCALAR: SLEEF's form of that function of <math.h>;
                                  only the "finz" ones keep a lane independent of the others
   VEC_REGISTERS                  how many vectors the processor holds */
#ifndef GYRE_CPU_KERNELS_VECTOR_H
#define GYRE_CPU_KERNELS_VECTOR_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "backend/cpu/kernels/inline.h"

#if REAL_BITS == 32
typedef float real;
#define BY_TYPE(f32, f64) f32
#else
typedef double real;
#define BY_TYPE(f32, f64) f64
#endif

#define LIBM(name) BY_TYPE(name##f, name)

#include VECTOR_HEADER

/* VEC_MATH(name, x) and VEC_MATH2(name, x, y) apply that function of <math.h> to each lane. */
#if defined(VEC_IS_SCALAR)
#define VEC_MATH(name, x) LIBM(name)(x)
#define VEC_MATH2(name, x, y) LIBM(name)(x, y)
#elif !defined(GYRE_WITHOUT_SLEEF)
#include <sleef.h>
#define VEC_MATH(name, x) SLEEF(name)(x)
#define VEC_MATH2(name, x, y) SLEEF(name)(x, y)
#else
#define VEC_MATH(name, x) by_lanes(LIBM(name), x)
#define VEC_MATH2(name, x, y) by_lanes2(LIBM(name), x, y)

INLINE vec by_lanes(real (*f)(real), vec x) {
    for (int i = 0; i < LANES; i++) x[i] = f(x[i]);
    return x;
}

INLINE vec by_lanes2(real (*f)(real, real), vec x, vec y) {
    for (int i = 0; i < LANES; i++) x[i] = f(x[i], y[i]);
    return x;
}
#endif

/* Gives an external name the set's prefix, as in avx2_f32_pack. */
#define IN_SET(name) PASTE(KERNEL_SET, _##name)
#define PASTE(a, b) PASTE_EXPANDED(a, b)
#define PASTE_EXPANDED(a, b) a##b

INLINE vec vec_zero(void) { return vec_splat(0); }

/* The operators as functions, for formulas.h. */
INLINE vec vec_add(vec a, vec b) { return a + b; }
INLINE vec vec_sub(vec a, vec b) { return a - b; }
INLINE vec vec_mul(vec a, vec b) { return a * b; }
INLINE vec vec_div(vec a, vec b) { return a / b; }
INLINE vec vec_neg(vec a) { return -a; }

#if !defined(VEC_IS_SCALAR)
/* These treat each lane's bits as an unsigned integer. */
typedef BY_TYPE(uint32_t, uint64_t) real_bits;
typedef real_bits vec_bits __attribute__((vector_size(sizeof(vec))));

INLINE vec vec_of_bits(uint64_t bits) { return (vec)((vec_bits){0} + (real_bits)bits); }
INLINE vec vec_and(vec a, vec b) { return (vec)((vec_bits)a & (vec_bits)b); }
INLINE vec vec_or(vec a, vec b) { return (vec)((vec_bits)a | (vec_bits)b); }
INLINE vec vec_xor(vec a, vec b) { return (vec)((vec_bits)a ^ (vec_bits)b); }
INLINE vec vec_add_bits(vec a, vec b) { return (vec)((vec_bits)a + (vec_bits)b); }
INLINE vec vec_sub_bits(vec a, vec b) { return (vec)((vec_bits)a - (vec_bits)b); }
INLINE vec vec_shift_left(vec a, int count) { return (vec)((vec_bits)a << count); }
INLINE vec vec_shift_right(vec a, int count) { return (vec)((vec_bits)a >> count); }
#endif

/* Combines all lanes, in a fixed order. */
INLINE real vec_fold(vec v, vec (*combine)(vec, vec)) {
    if (LANES > 8) v = combine(v, vec_swap(v, 8));
    if (LANES > 4) v = combine(v, vec_swap(v, 4));
    if (LANES > 2) v = combine(v, vec_swap(v, 2));
    if (LANES > 1) v = combine(v, vec_swap(v, 1));
    real first;
    memcpy(&first, &v, sizeof first);
    return first;
}

#endif
