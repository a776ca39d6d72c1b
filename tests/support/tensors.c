/* Making and comparing host tensors. */
#include "support/tensors.h"

#include <inttypes.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>

void *lasting_memory(size_t size) {
    /* The chain keeps each block reachable, so that a leak checker sees only the library's. */
    static struct lasting {
        struct lasting *next;
        alignas(max_align_t) char bytes[];
    } * chain;
    struct lasting *block = calloc(1, sizeof *block + size);
    if (!block) fail_at(__FILE__, __LINE__, "the test ran out of memory");
    block->next = chain;
    chain = block;
    return block->bytes;
}

const char *lasting_string(const char *text) {
    size_t size = strlen(text) + 1;
    return memcpy(lasting_memory(size), text, size);
}

static size_t bytes_of(gy_tensor x) {
    return (size_t)(gy_shape_count(x.shape) * gy_dtype_size(x.dtype));
}

gy_tensor zero_tensor(gy_dtype dtype, gy_shape shape) {
    gy_tensor x = {dtype, shape, NULL};
    x.data = lasting_memory(bytes_of(x));
    return x;
}

gy_tensor tensor_of(gy_dtype dtype, gy_shape shape, const double *values, int64_t count) {
    assert_int_equal(count, gy_shape_count(shape));
    gy_tensor x = zero_tensor(dtype, shape);
    for (int64_t i = 0; i < count; i++) set_element(x, i, values[i]);
    return x;
}

gy_tensor copy_tensor(gy_tensor x) {
    gy_tensor copy = zero_tensor(x.dtype, x.shape);
    if (bytes_of(x)) memcpy(copy.data, x.data, bytes_of(x));
    return copy;
}

gy_tensor random_tensor(gy_dtype dtype, gy_shape shape, uint64_t seed) {
    gy_tensor x = zero_tensor(dtype, shape);
    uint64_t state = (seed + 1) * UINT64_C(0x9E3779B97F4A7C15);
    for (int64_t i = 0; i < gy_shape_count(shape); i++) {
        state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
        double u = ldexp((double)(state >> 12) + 0.5, -51) - 1;
        double whole = dtype == GY_BOOL ? u > 0 : trunc(10 * (dtype == GY_U8 ? fabs(u) : u));
        set_element(x, i, is_float_type(dtype) ? u : whole);
    }
    return x;
}

bool is_float_type(gy_dtype dtype) { return dtype == GY_F32 || dtype == GY_F64; }

double element_at(gy_tensor x, int64_t i) {
    switch (x.dtype) {
    case GY_F32: return ((const float *)x.data)[i];
    case GY_F64: return ((const double *)x.data)[i];
    case GY_I32: return ((const int32_t *)x.data)[i];
    case GY_I64: return (double)((const int64_t *)x.data)[i];
    default: return ((const uint8_t *)x.data)[i];
    }
}

void set_element(gy_tensor x, int64_t i, double value) {
    switch (x.dtype) {
    case GY_F32: ((float *)x.data)[i] = (float)value; break;
    case GY_F64: ((double *)x.data)[i] = value; break;
    case GY_I32: ((uint32_t *)x.data)[i] = (uint32_t)(int64_t)value; break;
    case GY_I64: ((int64_t *)x.data)[i] = value >= 0x1p63 ? INT64_MAX : (int64_t)value; break;
    case GY_U8: ((uint8_t *)x.data)[i] = (uint8_t)(int64_t)value; break;
    case GY_BOOL: ((uint8_t *)x.data)[i] = value != 0; break;
    }
}

static const char *type_text(gy_tensor x) {
    char text[256];
    int used = snprintf(text, sizeof text, "%s[", gy_dtype_name(x.dtype));
    for (int64_t axis = 0; axis < x.shape.rank; axis++)
        used += snprintf(text + used, sizeof text - (size_t)used, "%s%" PRId64, axis ? "," : "",
                         x.shape.dims[axis]);
    (void)snprintf(text + used, sizeof text - (size_t)used, "]");
    return lasting_string(text);
}

const char *tensor_difference(gy_tensor actual, gy_tensor expected, double tolerance) {
    char text[1024];
    if (actual.dtype != expected.dtype || actual.shape.rank != expected.shape.rank ||
        memcmp(actual.shape.dims, expected.shape.dims,
               (size_t)actual.shape.rank * sizeof(int64_t)) != 0) {
        (void)snprintf(text, sizeof text, "got %s, expected %s", type_text(actual),
                       type_text(expected));
        return lasting_string(text);
    }
    if (tolerance == ROUNDING) tolerance = actual.dtype == GY_F32 ? 1e-5 : 1e-12;
    for (int64_t i = 0, count = gy_shape_count(actual.shape); i < count; i++) {
        double a = element_at(actual, i), b = element_at(expected, i);
        if (actual.dtype == GY_I64 ? ((int64_t *)actual.data)[i] == ((int64_t *)expected.data)[i]
                                   : is_close(a, b, is_float_type(actual.dtype) ? tolerance : 0))
            continue;
        (void)snprintf(text, sizeof text, "element %" PRId64 " of %s is %.17g, expected %.17g", i,
                       type_text(actual), a, b);
        return lasting_string(text);
    }
    return NULL;
}

void assert_tensor_at(const char *file, int line, gy_tensor actual, gy_tensor expected,
                      double tolerance) {
    const char *difference = tensor_difference(actual, expected, tolerance);
    if (difference) fail_at(file, line, "%s", difference);
}
