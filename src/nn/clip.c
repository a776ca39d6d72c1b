/* Takes norms of nests of gradients, and clips them. Slices are merged first, since neither a
   square nor a clamp distributes over the sum of repeated rows. */
#include <float.h>

#include "gyre/control.h"
#include "gyre/grad.h"
#include "gyre/nest.h"
#include "gyre/ops.h"
#include "gyre/optimizer.h"
#include "gyre/slices.h"
#include "nn/arguments.h"
#include "nn/parts.h"

typedef struct clipping {
    const char *op;
    gy_value operand;
} clipping;

static bool is_sparse(gy_value x) { return gy_kind_of(x) == GY_KIND_SLICES; }
static gy_value elements(gy_value x) { return is_sparse(x) ? gy_slices_values(x) : x; }

static gy_value merge_leaf(gy_value x, int64_t position, void *user) {
    (void)position;
    if (!nn_check_tensor(gy_trace_of(x), ((const clipping *)user)->op, "each leaf", x, NN_FLOATS,
                         0))
        return nn_poison(gy_trace_of(x));
    return is_sparse(x) ? gy_slices_merge(x) : x;
}

/* ---- The global norm is unit * sqrt(squares), where both are f64 scalars */

typedef struct measure {
    gy_value unit, squares;
} measure;

static gy_value wide(gy_trace *t, double number) { return gy_cast(gy_scalar(t, number), GY_F64); }

static gy_value plain_squares(gy_value x) {
    return gy_cast(gy_reduce_sum(gy_square(x), NULL), GY_F64);
}

/* The unit may come from a leaf of a wider type, so x is divided by the nearest that it can hold.
 */
static gy_value squares_in(gy_value x, gy_value unit) {
    gy_trace *t = gy_trace_of(x);
    gy_dtype dtype = gy_dtype_of(x);
    gy_value own = unit;
    if (dtype == GY_F32) own = gy_clip(unit, gy_scalar(t, FLT_MIN), gy_scalar(t, FLT_MAX));
    gy_value ratio = gy_div(own, unit);
    return gy_mul(gy_mul(plain_squares(gy_div(x, gy_cast(own, dtype))), ratio), ratio);
}

/* The sum of the squares of the leaves, each divided by `unit` first unless that is None. */
static gy_value sum_of_squares(gy_trace *t, gy_value leaves, gy_value unit) {
    gy_value total = wide(t, 0);
    for (int64_t i = 0; i < gy_length(leaves); i++) {
        if (nn_is_none(gy_at(leaves, i))) continue;
        gy_value x = elements(gy_at(leaves, i));
        total = gy_add(total, nn_is_none(unit) ? plain_squares(x) : squares_in(x, unit));
    }
    return total;
}

/* The two branches get the plain sum of squares, and give the tuple (unit, squares). */
static gy_value keep_plain(gy_trace *t, gy_value squares, void *leaves) {
    (void)leaves;
    return GY_TUPLE(t, wide(t, 1), squares);
}

static gy_value measure_by_largest(gy_trace *t, gy_value squares, void *user) {
    (void)squares;
    gy_value leaves = *(const gy_value *)user, unit = wide(t, 0);
    for (int64_t i = 0; i < gy_length(leaves); i++) {
        if (nn_is_none(gy_at(leaves, i))) continue;
        gy_value sizes = gy_abs(gy_stop_gradient(elements(gy_at(leaves, i))));
        unit = gy_maximum(unit, gy_cast(gy_reduce_max(sizes, NULL), GY_F64));
    }
    /* Zeros and infinities need no unit, and would become NaN by it. */
    gy_value is_usable = gy_and(gy_is_finite(unit), gy_greater(unit, gy_scalar(t, 0)));
    unit = gy_where(is_usable, unit, wide(t, 1));
    return GY_TUPLE(t, unit, sum_of_squares(t, leaves, unit));
}

/* Squares overflow, or vanish, long before the norm does. Their plain sum shows when that may have
   happened, so that only then are the leaves read again. */
static measure measure_of(gy_trace *t, gy_value merged) {
    gy_value leaves = gy_flatten(t, merged), squares = sum_of_squares(t, leaves, GY_NONE);
    gy_value is_sound = gy_and(gy_is_finite(squares), gy_greater(squares, gy_scalar(t, 1e-22)));
    gy_value both = gy_cond(t, is_sound, keep_plain, measure_by_largest, squares, &leaves);
    return (measure){gy_at(both, 0), gy_at(both, 1)};
}

gy_value gy_global_norm(gy_value nest) {
    gy_trace *t = gy_trace_of(nest);
    clipping c = {.op = "global_norm"};
    gy_value leaves = gy_flatten(t, nn_map(t, nest, merge_leaf, &c));
    gy_dtype dtype = GY_F32;
    for (int64_t i = 0; i < gy_length(leaves); i++)
        if (!nn_is_none(gy_at(leaves, i)) && gy_dtype_of(gy_at(leaves, i)) == GY_F64)
            dtype = GY_F64;
    measure m = measure_of(t, leaves);
    return gy_cast(gy_mul(m.unit, gy_sqrt(m.squares)), dtype);
}

/* ---- Clipping */

static gy_value expect_limit(gy_trace *t, const char *op, gy_value limit) {
    if (!nn_check_tensor(t, op, "the limit", limit, NN_ANY, 0)) return nn_poison(t);
    limit = gy_cast(nn_expect_shape(op, "the limit", limit, GY_SCALAR), GY_F64);
    gy_check(gy_greater(limit, gy_scalar(t, 0)), "the limit for clipping must be positive");
    return limit;
}

static gy_value scale_leaf(gy_value x, int64_t position, void *factor) {
    (void)position;
    return gy_mul(x, gy_cast(*(const gy_value *)factor, gy_dtype_of(x)));
}

gy_value gy_clip_global_norm(gy_value nest, gy_value limit) {
    gy_trace *t = gy_trace_of(nn_is_none(nest) ? limit : nest);
    clipping c = {.op = "clip_global_norm"};
    limit = expect_limit(t, c.op, limit);
    nest = nn_map(t, nest, merge_leaf, &c);
    measure m = measure_of(t, nest);
    gy_value fits = gy_less_equal(gy_sqrt(m.squares), gy_div(limit, m.unit)), one = wide(t, 1);

    /* limit / norm may be too small for the leaves' type, so it is applied as two factors. */
    gy_value first = gy_where(fits, one, gy_rsqrt(m.unit));
    gy_value second = gy_mul(gy_mul(limit, first), gy_rsqrt(gy_where(fits, one, m.squares)));
    second = gy_where(fits, one, second);
    return nn_map(t, nn_map(t, nest, scale_leaf, &first), scale_leaf, &second);
}

static gy_value clamp_leaf(gy_value x, int64_t position, void *user) {
    x = merge_leaf(x, position, user);
    gy_value limit = gy_cast(((const clipping *)user)->operand, gy_dtype_of(x));
    gy_value clamped = gy_clip(elements(x), gy_neg(limit), limit);
    return is_sparse(x) ? gy_slices(clamped, gy_slices_indices(x), gy_slices_rows(x)) : clamped;
}

gy_value gy_clip_values(gy_value nest, gy_value limit) {
    gy_trace *t = gy_trace_of(nn_is_none(nest) ? limit : nest);
    clipping c = {.op = "clip_values"};
    c.operand = expect_limit(t, c.op, limit);
    return nn_map(t, nest, clamp_leaf, &c);
}
