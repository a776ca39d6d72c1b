#include "data/tensor.h"

#include <inttypes.h>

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
