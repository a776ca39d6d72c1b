/* Small pieces of both forecasting models, for tensors whose axis 1 is time. */
#ifndef CLI_SHORTHAND_H
#define CLI_SHORTHAND_H

#include "forecast/evidence.h"

static inline gy_value plus(gy_value x, double number) {
    return gy_add(x, gy_scalar(gy_trace_of(x), number));
}

static inline gy_value times(gy_value x, double number) {
    return gy_mul(x, gy_scalar(gy_trace_of(x), number));
}

static inline gy_value only(gy_value condition, gy_value x) {
    return gy_where(condition, x, gy_scalar(gy_trace_of(x), 0));
}

static inline gy_value total(gy_value x) { return gy_reduce_sum(x, GY_KEEP_AXES(1)); }

static inline gy_value latest(gy_value x, int64_t count) {
    return gy_slice(x, 1, gy_dim(x, 1) - count, count);
}

/* Weights for `count` rows, which fall by a factor of e in every `span` rows before the last. */
static inline gy_value fading(gy_trace *t, int64_t count, double span) {
    return gy_exp(times(gy_range(t, GY_F32, 1 - count, count), 1 / span));
}

static inline gy_value earliest(gy_value x, int64_t count) { return gy_slice(x, 1, 0, count); }

static inline gy_value differences(gy_value x, int64_t lag) {
    int64_t count = gy_dim(x, 1) - lag;
    return gy_sub(latest(x, count), earliest(x, count));
}

/* It is 0 where all the weights are. */
static inline gy_value weighted_mean(gy_value x, gy_value weights) {
    return gy_div(total(gy_mul(x, weights)), plus(total(weights), 1e-20));
}

/* Columns [B, rows, count], less their means in the window and over their spreads in all the rows.
   A price thus counts the same for a cheap item as for a dear one. A missing value becomes 0. */
static inline gy_value standardised(const design *d, gy_value x) {
    gy_value is_there = gy_is_finite(x), weights = gy_cast(is_there, GY_F64);
    gy_value mean =
        weighted_mean(earliest(only(is_there, x), d->window), earliest(weights, d->window));
    x = only(is_there, gy_sub(x, mean));
    gy_value rounding = plus(gy_square(times(mean, 1e-9)), 1e-200);
    return gy_mul(x, gy_rsqrt(gy_add(weighted_mean(gy_square(x), weights), rounding)));
}

/* The inputs that are known ahead, for the window and the horizon together. */
static inline gy_value known_inputs(const design *d, const evidence *e) {
    int64_t first = d->columns - d->known;
    gy_value both = GY_TUPLE(gy_trace_of(e->past), gy_slice(e->past, 2, first, d->known), e->known);
    return standardised(d, gy_concat(both, 1));
}

/* The other inputs, for the window. */
static inline gy_value past_inputs(const design *d, const evidence *e) {
    return standardised(d, gy_slice(e->past, 2, 1, d->columns - d->known - 1));
}

static inline gy_value target_of(const evidence *e) {
    return gy_squeeze(gy_slice(e->past, 2, 0, 1), 2);
}

#endif
