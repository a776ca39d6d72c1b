/* Short compositions of ops, which keep the solvers' formulas readable. */
#ifndef GYRE_SOLVERS_SHORTHANDS_H
#define GYRE_SOLVERS_SHORTHANDS_H

#include <string.h>

#include "gyre/grad.h"
#include "gyre/nest.h"
#include "gyre/ops.h"
#include "gyre/slices.h"
#include "nn/arguments.h"

/* A literal in the trace of x. */
static inline gy_value beside(gy_value x, double number) {
    return gy_scalar(gy_trace_of(x), number);
}

static inline gy_value scaled(gy_value x, double by) { return gy_mul(x, beside(x, by)); }
static inline gy_value plus(gy_value x, double number) { return gy_add(x, beside(x, number)); }
static inline gy_value above(gy_value x, double limit) { return gy_greater(x, beside(x, limit)); }
static inline gy_value below(gy_value x, double limit) { return gy_less(x, beside(x, limit)); }

static inline gy_value clipped(gy_value x, double low, double high) {
    return gy_clip(x, beside(x, low), beside(x, high));
}

/* x where the condition holds, and elsewhere the number. */
static inline gy_value or_else(gy_value condition, gy_value x, double number) {
    return gy_where(condition, x, beside(x, number));
}

static inline gy_value all(gy_value conditions) { return gy_reduce_min(conditions, NULL); }
static inline gy_value dot(gy_value a, gy_value b) { return gy_reduce_sum(gy_mul(a, b), NULL); }

/* x - x: it is zero, but has the derivatives of x. */
static inline gy_value variation(gy_value x) { return gy_sub(x, gy_stop_gradient(x)); }

/* The Euclidean length along the first axis. Scaling keeps the squares from overflowing. */
static inline gy_value length_of(gy_value x) {
    gy_value largest = gy_reduce_max(gy_abs(x), GY_AXES(0));
    gy_value shares = gy_div(x, or_else(above(largest, 0), largest, 1));
    return gy_mul(largest, gy_sqrt(gy_reduce_sum(gy_square(shares), GY_AXES(0))));
}

/* A loop's state is a struct of nothing but values. These turn it into a tuple and back. */
#define PACKED(t, state) gy_tuple(t, (const gy_value *)&(state), sizeof(state) / sizeof(gy_value))
#define UNPACK(state, tuple) unpack_values(&(state), sizeof(state), tuple)

static inline void unpack_values(void *state, size_t size, gy_value tuple) {
    for (size_t i = 0; i < size / sizeof(gy_value); i++) {
        gy_value item = gy_at(tuple, (int64_t)i);
        memcpy((char *)state + i * sizeof item, &item, sizeof item);
    }
}

#endif
