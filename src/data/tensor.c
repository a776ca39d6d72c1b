/* Checks host tensors, and copies one into a larger one for padding. */
#include "data/tensor.h"

#include <inttypes.h>
#include <string.h>

bool type_check(gy_dtype dtype, int64_t rank, const char *name, error *e) {
    if (gy_dtype_size(dtype) == 0)
        return error_set(e, GY_INVALID, "\"%s\" has the unknown type %d", name, (int)dtype);
    return (rank >= 0 && rank <= GY_MAX_RANK) ||
           error_set(e, GY_INVALID, "\"%s\" has rank %" PRId64 ", outside 0 to %d", name, rank,
                     GY_MAX_RANK);
}

bool tensor_check(const gy_tensor *x, const char *name, error *e) {
    if (!type_check(x->dtype, x->shape.rank, name, e)) return false;
    int64_t count = gy_shape_count(x->shape), size = gy_dtype_size(x->dtype);
    if (count < 0 || size_mul(count, size) == INT64_MAX)
        return error_set(e, GY_INVALID, "\"%s\" has the impossible shape %s", name,
                         shape_name(x->shape).text);
    if (count > 0 && !x->data) return error_set(e, GY_INVALID, "\"%s\" has no data", name);
    return (uintptr_t)x->data % (uintptr_t)size == 0 ||
           error_set(e, GY_INVALID, "the data of \"%s\" is not aligned for %s", name,
                     gy_dtype_name(x->dtype));
}

/* The part of x that starts at `from`, and spans its axes from `axis` on. */
static void copy_corner(char *to, const gy_shape *shape, const gy_tensor *x, const char *from,
                        int64_t axis) {
    int64_t to_step = bytes_from_axis(x->dtype, shape, axis + 1);
    int64_t from_step = bytes_from_axis(x->dtype, &x->shape, axis + 1);
    if (to_step == from_step)
        memcpy(to, from, (size_t)(x->shape.dims[axis] * from_step));
    else
        for (int64_t i = 0; i < x->shape.dims[axis]; i++)
            copy_corner(to + i * to_step, shape, x, from + i * from_step, axis + 1);
}

void tensor_copy_corner(void *to, const gy_shape *shape, const gy_tensor *x) {
    if (tensor_count(x) > 0) copy_corner(to, shape, x, x->data, 0);
}
