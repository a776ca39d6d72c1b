/* Pools. A maximum or a sum over a box can be taken one axis at a time, so they have any rank. */
#include <math.h>

#include "import/ops/sliding.h"

/* The windows along one axis of x. */
typedef struct windows {
    int64_t axis, after; /* and how many axes follow it */
    gy_value length;
    gy_value positions; /* [windows, taps], also outside the axis */
    bool overhangs;
} windows;

/* With `ceil_mode` a last window may reach past the padding, but must not start within it. */
static windows windows_along(const node *n, const sliding *w, int64_t i) {
    const slide *s = &w->along[i];
    bool rounds_up = int_attribute(n, "ceil_mode", 0);
    gy_value length = length_along(operand(n, 0), 2 + i), stride = gy_int(n->t, s->stride);
    gy_value before = gy_dim_value(n->t, s->before), end = gy_add(before, length);
    gy_value last_start = plus(gy_add(end, gy_dim_value(n->t, s->after)), -s->span);
    gy_value last = gy_floor_div(plus(last_start, rounds_up ? s->stride - 1 : 0), stride);
    if (rounds_up) last = gy_minimum(last, gy_floor_div(plus(end, -1), stride));
    gy_value starts =
        gy_sub(gy_mul(positions_before(n->t, size_from(plus(last, 1)), 1), stride), before);
    gy_value taps = gy_mul(positions_before(n->t, s->taps, 0), gy_int(n->t, s->dilation));
    return (windows){2 + i, w->rank - 1 - i, length, gy_add(starts, taps),
                     rounds_up || s->before || s->after};
}

static gy_value lies_within(const windows *w, gy_value first, gy_value end) {
    gy_value inside = gy_and(gy_greater_equal(w->positions, first), gy_less(w->positions, end));
    for (int64_t i = 0; i < w->after; i++) inside = gy_expand_dims(inside, -1);
    return inside;
}

/* The axis becomes [windows, taps]. */
static gy_value lay_out(const windows *w, gy_value x, double fill) {
    if (!w->overhangs) return gy_gather(x, w->axis, w->positions);
    gy_value zero = int_beside(x, 0),
             taken = gy_gather(x, w->axis, gy_clip(w->positions, zero, plus(w->length, -1)));
    return gy_where(lies_within(w, zero, w->length), taken,
                    gy_cast(real_beside(x, fill), gy_dtype_of(x)));
}

/* The number of each element, with the pooled axes in either order. */
static gy_value element_numbers(const node *n) {
    gy_shape shape = operand_shape(n, 0), laid = shape;
    gy_axes order = axes_between(0, shape.rank);
    for (int64_t i = 2; i < shape.rank && int_attribute(n, "storage_order", 0); i++) {
        order.axes[i] = shape.rank + 1 - i;
        laid.dims[i] = shape.dims[order.axes[i]];
    }
    return gy_transpose(
        gy_reshape(positions_before(n->t, size_product(n, shape, 0, shape.rank), 0), laid), &order);
}

/* The last axis goes first, so that of equal maxima the earliest wins. */
static gy_value max_pool(node *n) {
    sliding w = sliding_of(n, false);
    gy_value y = operand(n, 0), numbers = is_wanted(n, 1) ? element_numbers(n) : GY_NONE;
    for (int64_t i = w.rank - 1; i >= 0; i--) {
        windows along = windows_along(n, &w, i);
        int64_t taps = along.axis + 1;
        gy_value candidates = lay_out(&along, y, -INFINITY);
        y = gy_reduce_max(candidates, GY_AXES(taps));
        if (!is_wanted(n, 1)) continue;
        gy_value best = gy_expand_dims(gy_argmax(candidates, taps), taps);
        numbers = gy_gather(numbers, along.axis,
                            gy_clip(along.positions, gy_int(n->t, 0), plus(along.length, -1)));
        numbers = gy_squeeze(gy_gather_along(numbers, taps, best), taps);
    }
    return GY_TUPLE(n->t, y, numbers);
}

static gy_value sum_pool(const node *n, gy_value y, bool averages) {
    sliding w = sliding_of(n, false);
    for (int64_t i = 0; i < w.rank; i++) {
        windows along = windows_along(n, &w, i);
        y = gy_reduce_sum(lay_out(&along, y, 0), GY_AXES(along.axis + 1));
        if (!averages) continue;
        bool counts_padding = int_attribute(n, "count_include_pad", 0);
        /* ONNX's reference counts what `ceil_mode` adds to the padding, and onnxruntime does not.
           Only without dilation can PyTorch, which sides with the latter, settle what a model
           means. */
        if (counts_padding && int_attribute(n, "ceil_mode", 0) && w.along[i].dilation > 1)
            fail_node(n, "Gyre lacks count_include_pad together with ceil_mode and dilations");
        gy_value first = gy_neg(gy_dim_value(n->t, counts_padding ? w.along[i].before : 0));
        gy_value end =
            gy_add(along.length, gy_dim_value(n->t, counts_padding ? w.along[i].after : 0));
        y = gy_div(
            y, gy_reduce_sum(gy_cast(lies_within(&along, first, end), gy_dtype_of(y)), GY_AXES(1)));
    }
    return y;
}

static gy_value average_pool(node *n) { return sum_pool(n, operand(n, 0), true); }

static int64_t order_of_norm(const node *n) {
    int64_t p = int_attribute(n, "p", 2);
    if (p < 1) fail_node(n, "p must be positive");
    return most_of(p, 1);
}

static gy_value powers(const node *n) {
    return gy_pow(gy_abs(operand(n, 0)), gy_scalar(n->t, (double)order_of_norm(n)));
}

static gy_value lp_pool(node *n) {
    return root_of_sum(sum_pool(n, powers(n), false), order_of_norm(n));
}

/* The numbers are those of the elements of the result, which is as large as the windows cover. */
static gy_value max_unpool(node *n) {
    gy_shape shape = operand_shape(n, 0);
    sliding w = sliding_of(n, false);
    for (int64_t i = 0; i < w.rank; i++) {
        const slide *s = &w.along[i];
        gy_value starts =
            gy_mul(plus(gy_dim_value(n->t, shape.dims[2 + i]), -1), gy_int(n->t, s->stride));
        shape.dims[2 + i] = size_from(plus(starts, s->span - s->before - s->after));
    }
    if (has_operand(n, 2))
        return fail_node(n, "Gyre lacks output_shape, which runtimes read in different ways");
    gy_value y =
        gy_zeros(n->t, operand_dtype(n, 0), GY_SHAPE(size_product(n, shape, 0, shape.rank)));
    return gy_reshape(
        gy_scatter(y, 0, gy_ensure_shape(operand(n, 1), operand_shape(n, 0)), operand(n, 0)),
        shape);
}

static gy_value over_all(const node *n, gy_value x) {
    gy_axes axes = axes_between(2, operand_rank(n, 0));
    return n->step->op->reduce(x, &axes);
}

static gy_value global_pool(node *n) { return over_all(n, operand(n, 0)); }
static gy_value global_lp_pool(node *n) {
    return root_of_sum(over_all(n, powers(n)), order_of_norm(n));
}

const op pooling_ops[] = {
    {"MaxPool", max_pool, 1, 1, SLIDING_ATTRIBUTES " ceil_mode storage_order"},
    {"AveragePool", average_pool, 1, 1, SLIDING_ATTRIBUTES " ceil_mode count_include_pad"},
    {"LpPool", lp_pool, 1, 1, SLIDING_ATTRIBUTES " ceil_mode p", .since = 2},
    {"MaxUnpool", max_unpool, 2, 3, "kernel_shape pads strides"},
    {"GlobalMaxPool", global_pool, 1, 1, .reduce = gy_reduce_max},
    {"GlobalAveragePool", global_pool, 1, 1, .reduce = gy_reduce_mean},
    {"GlobalLpPool", global_lp_pool, 1, 1, "p", .since = 2, .reduce = gy_reduce_sum},
    {0},
};
