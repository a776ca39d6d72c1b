/* Shorthands for writing a reference kernel once for several element types. */
#ifndef GYRE_OPS_KERNEL_H
#define GYRE_OPS_KERNEL_H

#include <tgmath.h>

#include "base/scalar_maths.h"
#include "ops/ops.h"

/* Defines the elementwise kernel name_T and its text, name_form_T. The expression sees the elements
   `a` and `b`; a unary one sees its operand as both. What it calls is either EXPORTABLE and has an
   underscore in its name, or is in <math.h>. */
#define MAP_AS(name, T, Out, expression, text)                                                     \
    static const char name##_form_##T[] = text;                                                    \
    static void name##_##T(int64_t n, void *out, const void *x, const void *y, const void *z) {    \
        (void)z;                                                                                   \
        const T *left = x, *right = y ? y : x;                                                     \
        for (int64_t i = 0; i < n; i++) {                                                          \
            const T a = left[i], b = right[i];                                                     \
            (void)b;                                                                               \
            ((Out *)out)[i] = (Out)(expression);                                                   \
        }                                                                                          \
    }

#define MAP(name, T, Out, expression) MAP_AS(name, T, Out, expression, #expression)

#define FLOAT_MAPS(name, e) MAP_AS(name, f32, f32, e, #e) MAP_AS(name, f64, f64, e, #e)

#define INTEGER_MAPS(name, e)                                                                      \
    MAP_AS(name, i32, i32, e, #e) MAP_AS(name, i64, i64, e, #e) MAP_AS(name, u8, u8, e, #e)

/* The row of a map, with one of the tables below and the cost of an element. */
#define MAPS(table, name, work)                                                                    \
    .kind = KIND_MAP, .cost = (work), .axis = keeps_axes, .batch = batch_map,                      \
    .map = {table(name)}, .form = {table(name##_form)}

#if EXPORTABLE
typedef float f32;
typedef double f64;
typedef int32_t i32;
typedef int64_t i64;
typedef uint8_t u8;

#define EACH_TYPE(define) define(f32) define(f64) define(i32) define(i64) define(u8)

/* Tables by gy_dtype. A bool is a u8. */
#define FLOATS(name) name##_f32, name##_f64
#define NUMBERS(name) FLOATS(name), name##_i32, name##_i64, name##_u8
#define ALL_TYPES(name) NUMBERS(name), name##_u8
#define SIZES(name) [GY_I64] = name##_i64

/* Integer arithmetic is done unsigned, so that it wraps. */
#define WRAPPING(x) ((uint64_t)(x))

/* Each type, and the one in which its arithmetic is done. */
#define EACH_ARITHMETIC(define)                                                                    \
    define(f32, f32) define(f64, f64) define(i32, uint64_t) define(i64, uint64_t)                  \
        define(u8, uint64_t)

/* By way of double for floats, which keeps a long f32 sum accurate. */
typedef double f32_sum, f64_sum;
typedef uint64_t i32_sum, i64_sum, u8_sum;
#endif

#endif
