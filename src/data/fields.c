/* Looks up a leaf by its path among the fields of a host nest. */
#include <math.h>
#include <string.h>

#include "data/tensor.h"

const gy_tensor *gy_field_tensor(const gy_field *fields, int64_t count, const char *path) {
    for (int64_t i = 0; fields && path && i < count; i++)
        if (fields[i].path && strcmp(fields[i].path, path) == 0) return &fields[i].tensor;
    return NULL;
}

double gy_field_number(const gy_field *fields, int64_t count, const char *path) {
    const gy_tensor *x = gy_field_tensor(fields, count, path);
    error ignored;
    error_clear(&ignored);
    bool is_number = x && tensor_check(x, path, &ignored) && gy_shape_count(x->shape) == 1;
    return is_number ? tensor_element(x, 0) : NAN;
}
