#include "data/tensor.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"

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
                         shape_describe(&x->shape).text);
    if (count > 0 && !x->data) return error_set(e, GY_INVALID, "\"%s\" has no data", name);
    return (uintptr_t)x->data % (uintptr_t)size == 0 ||
           error_set(e, GY_INVALID, "the data of \"%s\" is not aligned for %s", name,
                     gy_dtype_name(x->dtype));
}

int64_t bytes_from_axis(gy_dtype dtype, const gy_shape *shape, int64_t axis) {
    int64_t bytes = gy_dtype_size(dtype);
    for (; axis < shape->rank; axis++) bytes = size_mul(bytes, shape->dims[axis]);
    return bytes;
}

double tensor_element(const gy_tensor *x, int64_t index) {
    switch (x->dtype) {
    case GY_F32: return ((const float *)x->data)[index];
    case GY_F64: return ((const double *)x->data)[index];
    case GY_I32: return ((const int32_t *)x->data)[index];
    case GY_I64: return (double)((const int64_t *)x->data)[index];
    default: return ((const uint8_t *)x->data)[index];
    }
}

shape_text shape_describe(const gy_shape *shape) {
    shape_text out = {"["};
    int used = 1;
    for (int64_t axis = 0; axis < shape->rank; axis++) {
        if (axis > 0) out.text[used++] = ',';
        if (shape->dims[axis] < 0)
            out.text[used++] = '?';
        else
            used += snprintf(out.text + used, sizeof out.text - (size_t)used, "%" PRId64,
                             shape->dims[axis]);
    }
    out.text[used] = ']';
    return out;
}
