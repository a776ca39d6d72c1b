/* Host tensors that a user hands in: checking them, reading them and describing them. */
#ifndef GYRE_DATA_TENSOR_H
#define GYRE_DATA_TENSOR_H

#include "base/error.h"

static inline bool tensor_is_none(const gy_tensor *x) { return !x->data && x->shape.rank == 0; }

/* The type is known, and the rank in range. Messages call the tensor `name`. */
bool type_check(gy_dtype dtype, int64_t rank, const char *name, error *e);

/* The tensor is as `gy_tensor` says that it must be. */
bool tensor_check(const gy_tensor *x, const char *name, error *e);

/* The size of one entry along `axis - 1`; with axis 0, of the whole. It saturates. */
int64_t bytes_from_axis(gy_dtype dtype, const gy_shape *shape, int64_t axis);

double tensor_element(const gy_tensor *x, int64_t index);

/* "[3,?,4]", with ? for any negative size. */
typedef struct shape_text {
    char text[GY_MAX_RANK * 21 + 3];
} shape_text;

shape_text shape_describe(const gy_shape *shape);

#endif
