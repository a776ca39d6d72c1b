/* Host tensors for tests. Their memory lasts until the process ends. */
#ifndef GYRE_TESTS_TENSORS_H
#define GYRE_TESTS_TENSORS_H

#include "support/testing.h"

typedef struct tensors {
    const gy_tensor *at;
    int64_t count;
} tensors;

/* TENSOR(GY_I32, GY_SHAPE(2, 2), 1, 2, 3, 4), and shorter forms for f64 and i64. */
#define TENSOR(dtype, shape, ...)                                                                  \
    tensor_of(dtype, shape, (const double[]){__VA_ARGS__}, GY_COUNT(double, __VA_ARGS__))
#define VECTOR(dtype, ...) TENSOR(dtype, GY_SHAPE(GY_COUNT(double, __VA_ARGS__)), __VA_ARGS__)
#define SCALAR(dtype, value) TENSOR(dtype, GY_SCALAR, value)
#define REAL(value) SCALAR(GY_F64, value)
#define REALS(...) VECTOR(GY_F64, __VA_ARGS__)
#define MATRIX(rows, columns, ...) TENSOR(GY_F64, GY_SHAPE(rows, columns), __VA_ARGS__)
#define INDEX(value) SCALAR(GY_I64, value)
#define INDICES(...) VECTOR(GY_I64, __VA_ARGS__)

#define TENSORS(...) ((tensors){(const gy_tensor[]){__VA_ARGS__}, GY_COUNT(gy_tensor, __VA_ARGS__)})

/* Zeroed memory that is never freed. */
void *lasting_memory(size_t size);
const char *lasting_string(const char *text);

gy_tensor tensor_of(gy_dtype dtype, gy_shape shape, const double *values, int64_t count);
gy_tensor zero_tensor(gy_dtype dtype, gy_shape shape);
gy_tensor copy_tensor(gy_tensor x);

/* Floats lie in (-1, 1), signed integers in -9..9 and u8 in 0..9. */
gy_tensor random_tensor(gy_dtype dtype, gy_shape shape, uint64_t seed);

bool is_float_type(gy_dtype dtype);
double element_at(gy_tensor x, int64_t i);

/* A whole number that an integer type cannot hold wraps. */
void set_element(gy_tensor x, int64_t i, double value);

/* The default tolerance, which allows for a short computation's rounding. */
#define ROUNDING (-1.0)

/* NULL if the types and shapes are equal, integers too, and floats `is_close`; else what differs.
 */
const char *tensor_difference(gy_tensor actual, gy_tensor expected, double tolerance);

#define assert_tensor(actual, expected, tolerance)                                                 \
    assert_tensor_at(__FILE__, __LINE__, actual, expected, tolerance)
void assert_tensor_at(const char *file, int line, gy_tensor actual, gy_tensor expected,
                      double tolerance);

#endif
