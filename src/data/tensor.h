/* Checks, measures and reads the host tensors that a user hands in. */
#ifndef GYRE_DATA_TENSOR_H
#define GYRE_DATA_TENSOR_H

#include "ir/op.h"

static inline bool tensor_is_none(const gy_tensor *x) { return !x->data && x->shape.rank == 0; }

/* Checks that the type is known, and the rank in range. Messages call the tensor `name`. */
bool type_check(gy_dtype dtype, int64_t rank, const char *name, error *e);

/* Checks that the tensor is as `gy_tensor` says that it must be. */
bool tensor_check(const gy_tensor *x, const char *name, error *e);

/* The size of one entry along `axis - 1`; with axis 0, of the whole. It saturates. */
static inline int64_t bytes_from_axis(gy_dtype dtype, const gy_shape *shape, int64_t axis) {
    return size_mul(shape_product(shape, axis, shape->rank), gy_dtype_size(dtype));
}

/* Part k of n things that are cut into `parts`. Each has n / parts, rounded up, while they last. */
typedef struct portion {
    int64_t first, count;
} portion;

static inline portion portion_of(int64_t n, int64_t parts, int64_t k) {
    int64_t each = size_pieces(n, parts), first = size_min(n, k * each);
    return (portion){first, size_min(each, n - first)};
}

/* Copies x into the corner of a tensor of `shape`, which is at least as large on every axis. */
void tensor_copy_corner(void *to, const gy_shape *shape, const gy_tensor *x);

static inline double tensor_element(const gy_tensor *x, int64_t index) {
    return number_get(x->dtype, x->data, index);
}

#endif
