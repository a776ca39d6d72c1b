/* Makes and reads the importer's values. */
#include "import/value.h"

#include <math.h>

value traced_value(gy_value x, onnx_type type) {
    switch (gy_kind_of(x)) {
    case GY_KIND_NONE: return (value){ABSENT};
    case GY_KIND_ARRAY: return (value){ARRAY, type, .traced = x};
    default: return (value){TENSOR, type, gy_shape_of(x), x};
    }
}

int64_t integer_in(const value *v, int64_t position) {
    if (dtype_of(v) == GY_I64) return ((const int64_t *)v->data)[position];
    double x = number_in(v, position);
    return fabs(x) < 0x1p63 ? (int64_t)x : x > 0 ? INT64_MAX : INT64_MIN;
}

double number_in(const value *v, int64_t position) {
    switch (dtype_of(v)) {
    case GY_F32: return ((const float *)v->data)[position];
    case GY_F64: return ((const double *)v->data)[position];
    case GY_I32: return ((const int32_t *)v->data)[position];
    case GY_I64: return (double)((const int64_t *)v->data)[position];
    default: return ((const uint8_t *)v->data)[position];
    }
}
