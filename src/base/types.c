/* Gives the names and sizes of element types, and counts the elements of a shape. */
#include "base/memory.h"

static const struct {
    const char *name;
    int64_t size;
} dtypes[] = {
    [GY_F32] = {"f32", 4}, [GY_F64] = {"f64", 8}, [GY_I32] = {"i32", 4},
    [GY_I64] = {"i64", 8}, [GY_U8] = {"u8", 1},   [GY_BOOL] = {"bool", 1},
};

static bool is_known(gy_dtype dtype) { return (size_t)dtype < sizeof dtypes / sizeof dtypes[0]; }

const char *gy_dtype_name(gy_dtype dtype) { return is_known(dtype) ? dtypes[dtype].name : "?"; }

int64_t gy_dtype_size(gy_dtype dtype) { return is_known(dtype) ? dtypes[dtype].size : 0; }

int64_t gy_shape_count(gy_shape shape) {
    if (shape.rank < 0 || shape.rank > GY_MAX_RANK) return -1;
    int64_t count = 1;
    for (int64_t axis = 0; axis < shape.rank; axis++) {
        if (shape.dims[axis] < 0) return -1;
        count = size_mul(count, shape.dims[axis]);
    }
    return count == INT64_MAX ? -1 : count;
}
