/* Norms and clipping of nests of gradients. Slices are merged first, since neither a square nor a
   clamp distributes over the sum of repeated rows. */
#include "gyre/nest.h"
#include "gyre/ops.h"
#include "gyre/optimizer.h"
#include "gyre/slices.h"
#include "nn/checks.h"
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

static gy_value sum_of_squares(gy_trace *t, gy_value merged) {
    gy_value leaves = gy_flatten(t, merged), total = gy_zeros(t, GY_F32, GY_SCALAR);
    for (int64_t i = 0; i < gy_length(leaves); i++) {
        gy_value leaf = gy_at(leaves, i);
        if (nn_is_none(leaf)) continue;
        if (gy_dtype_of(leaf) == GY_F64) total = gy_cast(total, GY_F64);
        gy_value squares = gy_reduce_sum(gy_square(elements(leaf)), NULL);
        total = gy_add(total, gy_cast(squares, gy_dtype_of(total)));
    }
    return total;
}

gy_value gy_global_norm(gy_value nest) {
    gy_trace *t = gy_trace_of(nest);
    clipping c = {.op = "global_norm"};
    return gy_sqrt(sum_of_squares(t, nn_map(t, nest, merge_leaf, &c)));
}

static gy_value expect_limit(gy_trace *t, const char *op, gy_value limit) {
    if (!nn_check_tensor(t, op, "the limit", limit, NN_ANY, 0)) return nn_poison(t);
    limit = gy_cast(nn_expect_shape(op, "the limit", limit, GY_SCALAR), GY_F64);
    gy_check(gy_greater(limit, gy_scalar(t, 0)), "the limit for clipping must be positive");
    return limit;
}

static gy_value scale_leaf(gy_value x, int64_t position, void *user) {
    (void)position;
    return gy_mul(x, gy_cast(((const clipping *)user)->operand, gy_dtype_of(x)));
}

gy_value gy_clip_global_norm(gy_value nest, gy_value limit) {
    gy_trace *t = gy_trace_of(nn_is_none(nest) ? limit : nest);
    clipping c = {.op = "clip_global_norm"};
    limit = expect_limit(t, c.op, limit);
    nest = nn_map(t, nest, merge_leaf, &c);
    gy_value excess = gy_div(gy_cast(sum_of_squares(t, nest), GY_F64), gy_square(limit));
    c.operand = gy_rsqrt(gy_maximum(excess, gy_scalar(t, 1)));
    return nn_map(t, nest, scale_leaf, &c);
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
