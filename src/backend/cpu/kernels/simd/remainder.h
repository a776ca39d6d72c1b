/* The floor of a quotient, and its remainder. Both have the very bits of their twins in
   base/scalar_maths.c, which do the other cases. See formulas.h. */
#ifndef GYRE_CPU_KERNELS_REMAINDER_H
#define GYRE_CPU_KERNELS_REMAINDER_H

#include <math.h>

/* The formulas take a positive divisor that is so large that no remainder is flushed to zero, and a
   quotient that is so small that reals tell its neighbours from it. */
INLINE vec_mask vec_division_is_unusual(vec x, vec y) {
    vec size = vec_abs(vec_div(x, y));
    vec_mask by_divisor =
        vec_either(vec_less(y, vec_splat(0x1p-60F)), vec_equal(y, vec_splat(INFINITY)));
    vec_mask by_quotient =
        vec_either(vec_less(vec_splat(BY_TYPE(0x1p22F, 0x1p50)), size), vec_is_nan(size));
    return vec_either(by_divisor, by_quotient);
}

/* The division may round up to a whole number, as 1 / 0.1 does. This is then negative. */
INLINE vec first_remainder(vec x, vec y) { return vec_fnma(vec_floor(vec_div(x, y)), y, x); }

INLINE vec vec_usual_mod(vec x, vec y) {
    vec rest = first_remainder(x, y);
    return vec_select(vec_less(rest, vec_splat(0)), vec_add(rest, y), rest);
}

INLINE vec vec_usual_floor_div(vec x, vec y) {
    vec whole = vec_floor(vec_div(x, y));
    return vec_select(vec_less(first_remainder(x, y), vec_splat(0)), vec_sub(whole, vec_splat(1)),
                      whole);
}

#endif
