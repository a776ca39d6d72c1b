/* Scans a tensor for NaN and infinities: once quickly, and in detail only if there are any. */
#include "base/non_finite.h"

#include <math.h>

/* The common case, in loops that the compiler turns into vector code. */
static bool is_finite(const gy_tensor *x, int64_t count) {
    int all = 1;
    if (x->dtype == GY_F32)
        for (int64_t i = 0; i < count; i++) all &= fabsf(((const float *)x->data)[i]) < INFINITY;
    if (x->dtype == GY_F64)
        for (int64_t i = 0; i < count; i++) all &= fabs(((const double *)x->data)[i]) < INFINITY;
    return all;
}

unsigned non_finite_kinds(const gy_tensor *x) {
    int64_t count = gy_shape_count(x->shape);
    if (is_finite(x, count)) return 0;
    unsigned kinds = 0;
    for (int64_t i = 0; i < count; i++) {
        double value =
            x->dtype == GY_F32 ? ((const float *)x->data)[i] : ((const double *)x->data)[i];
        if (isnan(value)) kinds |= HAS_NAN;
        if (isinf(value)) kinds |= value > 0 ? HAS_PLUS_INFINITY : HAS_MINUS_INFINITY;
    }
    return kinds;
}
