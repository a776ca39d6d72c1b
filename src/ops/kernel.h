/* Shorthands for writing a reference kernel once for several element types. */
#ifndef GYRE_OPS_KERNEL_H
#define GYRE_OPS_KERNEL_H

#include <tgmath.h>

#include "ops/ops.h"

typedef float f32;
typedef double f64;
typedef int32_t i32;
typedef int64_t i64;
typedef uint8_t u8;

/* Defines the elementwise kernel name_T, whose expression sees the elements `a` and `b`. A unary
   one sees its operand as both. */
#define MAP(name, T, Out, expression)                                                              \
    static void name##_##T(int64_t n, void *out, const void *x, const void *y, const void *z) {    \
        (void)z;                                                                                   \
        const T *left = x, *right = y ? y : x;                                                     \
        for (int64_t i = 0; i < n; i++) {                                                          \
            const T a = left[i], b = right[i];                                                     \
            (void)b;                                                                               \
            ((Out *)out)[i] = (Out)(expression);                                                   \
        }                                                                                          \
    }

#define FLOAT_MAPS(name, expression) MAP(name, f32, f32, expression) MAP(name, f64, f64, expression)

#define INTEGER_MAPS(name, expression)                                                             \
    MAP(name, i32, i32, expression) MAP(name, i64, i64, expression) MAP(name, u8, u8, expression)

#define EACH_TYPE(define) define(f32) define(f64) define(i32) define(i64) define(u8)

/* Tables by gy_dtype. A bool is a u8. */
#define FLOATS(name) name##_f32, name##_f64
#define NUMBERS(name) FLOATS(name), name##_i32, name##_i64, name##_u8
#define ALL_TYPES(name) NUMBERS(name), name##_u8

/* Integer arithmetic is done unsigned, so that it wraps. */
#define WRAPPING(x) ((uint64_t)(x))

/* By way of double for floats, which keeps a long f32 sum accurate. */
typedef double f32_sum, f64_sum;
typedef uint64_t i32_sum, i64_sum, u8_sum;

#endif
