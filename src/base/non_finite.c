#include "base/non_finite.h"

#include <math.h>

/* It has no branch, so that the compiler can use vectors. */
static unsigned kind_of(double x) {
    return (unsigned)(isnan(x) != 0) * HAS_NAN | (unsigned)(x == INFINITY) * HAS_PLUS_INFINITY |
           (unsigned)(x == -INFINITY) * HAS_MINUS_INFINITY;
}

unsigned non_finite_kinds(const gy_tensor *x) {
    int64_t count = gy_shape_count(x->shape);
    unsigned kinds = 0;
    if (x->dtype == GY_F32)
        for (int64_t i = 0; i < count; i++) kinds |= kind_of(((const float *)x->data)[i]);
    if (x->dtype == GY_F64)
        for (int64_t i = 0; i < count; i++) kinds |= kind_of(((const double *)x->data)[i]);
    return kinds;
}
