/* Short compositions of ops. They are not inline, as a copy in each solver would add to the size of
   the library. */
#include "solvers/shorthands.h"

#include <string.h>

gy_value beside(gy_value x, double number) { return gy_scalar(gy_trace_of(x), number); }

gy_value scaled(gy_value x, double by) { return gy_mul(x, beside(x, by)); }

gy_value plus(gy_value x, double number) { return gy_add(x, beside(x, number)); }

gy_value above(gy_value x, double limit) { return gy_greater(x, beside(x, limit)); }

gy_value below(gy_value x, double limit) { return gy_less(x, beside(x, limit)); }

gy_value clipped(gy_value x, double low, double high) {
    return gy_clip(x, beside(x, low), beside(x, high));
}

gy_value or_else(gy_value condition, gy_value x, double number) {
    return gy_where(condition, x, beside(x, number));
}

gy_value all(gy_value conditions) { return gy_reduce_min(conditions, NULL); }

gy_value dot(gy_value a, gy_value b) { return gy_reduce_sum(gy_mul(a, b), NULL); }

gy_value gradient_by(gy_value y, gy_value x) {
    return gy_to_dense(gy_grad(y, x, GY_OPTIONS(gy_grad_options, .unconnected_zeros = GY_ON)));
}

gy_value variation(gy_value x) { return gy_sub(x, gy_stop_gradient(x)); }

gy_value length_of(gy_value x) {
    gy_value largest = gy_reduce_max(gy_abs(x), GY_AXES(0));
    gy_value shares = gy_div(x, or_else(above(largest, 0), largest, 1));
    return gy_mul(largest, gy_sqrt(gy_reduce_sum(gy_square(shares), GY_AXES(0))));
}

void unpack_values(void *state, size_t size, gy_value tuple) {
    for (size_t i = 0; i < size / sizeof(gy_value); i++) {
        gy_value item = gy_at(tuple, (int64_t)i);
        memcpy((char *)state + i * sizeof item, &item, sizeof item);
    }
}
