/* A vector layer whose functions add nodes to a body, and the formulas as it records them. A file
   defines REAL_BITS and FORMULAS, the name of the table, and includes this. See vector.h for what
   each function does. */
#include <string.h>

#include "backend/cpu/emitter/primitives.h"

#define INLINE static inline
#define UNROLLED

#if REAL_BITS == 32
typedef float real;
typedef uint32_t real_bits;
#define BY_TYPE(f32, f64) f32
#else
typedef double real;
typedef uint64_t real_bits;
#define BY_TYPE(f32, f64) f64
#endif

typedef recorded vec, vec_mask;

INLINE vec vec_of_bits(uint64_t bits) { return (vec){.bits = bits}; }

INLINE vec vec_splat(real x) {
    real_bits bits;
    memcpy(&bits, &x, sizeof bits);
    return vec_of_bits(bits);
}

#define RECORD_1(name, op)                                                                         \
    INLINE vec vec_##name(vec a) { return each_of(op, 0, &a, 1); }
#define RECORD_2(name, op)                                                                         \
    INLINE vec vec_##name(vec a, vec b) { return each_of(op, 0, (vec[]){a, b}, 2); }
#define RECORD_3(name, op)                                                                         \
    INLINE vec vec_##name(vec a, vec b, vec c) { return each_of(op, 0, (vec[]){a, b, c}, 3); }

/* clang-format off */
RECORD_1(sqrt, P_SQRT) RECORD_1(floor, P_FLOOR) RECORD_1(is_nan, P_IS_NAN)
RECORD_2(add, P_FADD) RECORD_2(sub, P_FSUB) RECORD_2(mul, P_FMUL) RECORD_2(div, P_FDIV)
RECORD_2(min, P_FMIN) RECORD_2(max, P_FMAX)
RECORD_2(less, P_FLESS) RECORD_2(less_equal, P_FLESS_EQUAL) RECORD_2(equal, P_FEQUAL)
RECORD_2(and, P_AND) RECORD_2(or, P_OR) RECORD_2(xor, P_XOR) RECORD_2(either, P_OR)
RECORD_2(add_bits, P_ADD) RECORD_2(sub_bits, P_SUB)
RECORD_3(fma, P_FMA) RECORD_3(fnma, P_FNMA) RECORD_3(select, P_SELECT)

INLINE vec vec_shift_left(vec a, int count) { return each_of(P_SHIFT_LEFT, count, &a, 1); }
/* clang-format on */
INLINE vec vec_shift_right(vec a, int count) { return each_of(P_SHIFT_RIGHT, count, &a, 1); }
INLINE vec vec_neg(vec a) { return vec_xor(a, vec_splat(-0.0F)); }
INLINE vec vec_abs(vec a) { return vec_and(a, vec_of_bits(BY_TYPE(INT32_MAX, INT64_MAX))); }
INLINE vec vec_with_sign(vec a, vec b) { return vec_or(a, vec_and(b, vec_splat(-0.0F))); }

#include "backend/cpu/kernels/simd/formulas.h"

#define OF_X(name)                                                                                 \
    static vec name##_of_x(vec x, vec y) { return (void)y, vec_##name(x); }

/* clang-format off */
OF_X(neg) OF_X(abs) OF_X(root_of_squares) OF_X(exp) OF_X(expm1) OF_X(log) OF_X(log1p) OF_X(tanh)
OF_X(sigmoid) OF_X(erf) OF_X(usual_sin) OF_X(usual_cos) OF_X(angle_is_unusual)
#if REAL_BITS == 64
OF_X(usual_lgamma) OF_X(lgamma_is_unusual) OF_X(usual_digamma)
#endif

const formula FORMULAS[] = {
    {&op_neg, neg_of_x},
    {&op_abs, abs_of_x},
    {&op_minimum, vec_minimum},
    {&op_maximum, vec_maximum},
    {&op_sub_peak, vec_sub_peak},
    {&op_add_square, vec_usual_add_square, vec_add_square_is_unusual},
    {&op_root_of_squares, root_of_squares_of_x},
    {&op_exp, exp_of_x},
    {&op_expm1, expm1_of_x},
    {&op_log, log_of_x},
    {&op_log1p, log1p_of_x},
    {&op_tanh, tanh_of_x},
    {&op_sigmoid, sigmoid_of_x},
    {&op_erf, erf_of_x},
    {&op_atan2, vec_atan2},
    {&op_pow, vec_usual_pow, vec_pow_is_unusual},
    {&op_mod, vec_usual_mod, vec_division_is_unusual},
    {&op_floor_div, vec_usual_floor_div, vec_division_is_unusual},
#if REAL_BITS == 64
    {&op_lgamma, usual_lgamma_of_x, lgamma_is_unusual_of_x},
    {&op_polygamma, usual_digamma_of_x, vec_polygamma_is_unusual},
#endif
    {&op_sin, usual_sin_of_x, angle_is_unusual_of_x},
    {&op_cos, usual_cos_of_x, angle_is_unusual_of_x},
    {NULL},
};
/* clang-format on */
