/* Checks and lays out sliding windows, and implements pooling. One gather names every window, and
   one product or one reduction then does all the arithmetic. The compiler fuses the two or runs
   them in parts, so only the windows of a part stand in memory together. */
#include "nn/window.h"

#include <inttypes.h>

#include "nn/arguments.h"
#include "nn/parts.h"

/* Three such settings multiply to no more than an int64_t holds. */
enum { LARGEST_SETTING = 1 << 20 };

static bool check_setting(gy_trace *t, const char *op, const char *what, int64_t n) {
    if (n > LARGEST_SETTING)
        nn_fail(t, op, "%s must be at most %d, not %" PRId64, what, LARGEST_SETTING, n);
    return nn_check_positive(t, op, what, n);
}

/* As in TensorFlow, an input that is short of one window gives no outputs, and one that is short by
   two strides or more is a mistake. */
static void check_fit(gy_trace *t, const char *op, gy_value x, const window *w, int64_t i) {
    int64_t size = gy_dim(x, i + 1), span = window_span(w, i);
    int64_t too_short = span - 2 * w->stride[i];
    if (w->is_transposed || w->padding != GY_PAD_VALID || too_short < 0 || size > too_short) return;
    if (size >= 0)
        nn_fail(t, op, "a window of %" PRId64 " is longer than its input, %s", span,
                nn_describe(gy_shape_of(x)).text);
    else
        gy_check(gy_greater(gy_dim_value(t, size), gy_int(t, too_short)),
                 "a window is longer than its input");
}

bool window_check(gy_trace *t, const char *op, gy_value x, const window *w) {
    if (!nn_check_tensor(t, op, "the input", x, NN_FLOATS, 0)) return false;
    if (w->taps.rank != 1 && w->taps.rank != 2)
        nn_fail(t, op, "a window has one size or two, not %" PRId64, w->taps.rank);
    else if (gy_shape_of(x).rank != w->taps.rank + 2)
        nn_fail(t, op, "the input must be %s, not %s", w->taps.rank == 1 ? "[B,T,C]" : "[B,H,W,C]",
                nn_describe(gy_shape_of(x)).text);
    else if (w->padding != GY_PAD_VALID && w->padding != GY_PAD_SAME && w->padding != GY_PAD_CAUSAL)
        nn_fail(t, op, "%d is no kind of padding", (int)w->padding);
    else
        for (int64_t i = 0; i < w->taps.rank; i++) {
            check_setting(t, op, "the window's size", w->taps.dims[i]);
            check_setting(t, op, "the stride", w->stride[i]);
            if (check_setting(t, op, "the dilation", w->dilation[i])) check_fit(t, op, x, w, i);
        }
    return gy_trace_status(t) == GY_OK;
}

/* Pads x for the window's axis i, and says how many windows lie along it. */
static gy_value pad_axis(gy_value x, const window *w, int64_t i, gy_value fill, int64_t *windows) {
    gy_trace *t = gy_trace_of(x);
    int64_t size = gy_dim(x, i + 1), reach = window_span(w, i) - 1;
    gy_value n = gy_dim_value(t, size), stride = gy_int(t, w->stride[i]);
    gy_value zero = gy_int(t, 0);

    gy_value last_start = gy_sub(n, gy_int(t, w->padding == GY_PAD_VALID ? reach + 1 : 1));
    gy_value count = gy_floor_div(gy_maximum(gy_add(last_start, stride), zero), stride);
    bool keeps_size = w->stride[i] == 1 && (w->padding != GY_PAD_VALID || reach == 0);
    *windows = keeps_size ? size : gy_dim_from(count, GY_ANY);

    if (w->padding == GY_PAD_VALID || reach == 0) return x;
    if (w->padding == GY_PAD_CAUSAL) return gy_pad(x, i + 1, reach, 0, fill);
    if (w->stride[i] == 1) return gy_pad(x, i + 1, reach / 2, reach - reach / 2, fill);
    gy_value total = gy_maximum(gy_sub(gy_int(t, reach), gy_mod(last_start, stride)), zero);
    gy_value before = gy_floor_div(total, gy_int(t, 2));
    return gy_pad(x, i + 1, gy_dim_from(before, reach), gy_dim_from(gy_sub(total, before), reach),
                  fill);
}

static gy_value multiples(gy_trace *t, int64_t count, int64_t of) {
    return gy_mul(gy_range(t, GY_I64, 0, count), gy_int(t, of));
}

/* Each pair of a row and a column, as a position in a plane of that width. */
static gy_value grid(gy_value rows, gy_value columns, gy_value width) {
    return gy_add(gy_expand_dims(gy_mul(rows, width), 1), columns);
}

gy_value window_positions(gy_trace *t, const window *w, const int64_t *counts, int64_t width) {
    gy_value starts[2] = {{0}}, taps[2] = {{0}};
    for (int64_t i = 0; i < w->taps.rank; i++) {
        starts[i] = multiples(t, counts[i], w->stride[i]);
        taps[i] = multiples(t, w->taps.dims[i], w->dilation[i]);
    }
    if (w->taps.rank == 2) {
        starts[0] = grid(starts[0], starts[1], gy_dim_value(t, width));
        taps[0] = gy_reshape(grid(taps[0], taps[1], gy_dim_value(t, width)), GY_SHAPE(GY_ANY));
    }
    return gy_add(gy_expand_dims(starts[0], -1), taps[0]);
}

int64_t window_plane(gy_trace *t, const window *w, const int64_t *sizes) {
    if (w->taps.rank == 1) return sizes[0];
    return gy_dim_from(gy_mul(gy_dim_value(t, sizes[0]), gy_dim_value(t, sizes[1])), GY_ANY);
}

gy_value window_lay_out(gy_value x, const window *w, gy_value fill) {
    gy_trace *t = gy_trace_of(x);
    int64_t counts[2] = {0};
    for (int64_t i = 0; i < w->taps.rank; i++) x = pad_axis(x, w, i, fill, &counts[i]);
    gy_shape padded = gy_shape_of(x);
    gy_value positions = window_positions(t, w, counts, padded.dims[2]);
    if (w->taps.rank == 2)
        x = gy_reshape(
            x, GY_SHAPE(padded.dims[0], window_plane(t, w, padded.dims + 1), padded.dims[3]));
    return gy_gather(x, 1, positions);
}

static bool pool_window(const char *op, gy_value x, gy_shape taps, const gy_pool_options *options,
                        window *w) {
    gy_trace *t = gy_trace_of(x);
    gy_pool_options o;
    if (!nn_options(t, op, &o, sizeof o, options)) return false;
    *w = (window){.taps = taps, .dilation = {1, 1}, .padding = o.padding};
    for (int i = 0; i < 2; i++) w->stride[i] = o.stride[i] ? o.stride[i] : taps.dims[i];
    return window_check(t, op, x, w);
}

gy_value gy_max_pool(gy_value x, gy_shape sizes, const gy_pool_options *options) {
    gy_trace *t = gy_trace_of(x);
    window w;
    if (!pool_window("max_pool", x, sizes, options, &w)) return nn_poison(t);
    return gy_reduce_max(window_lay_out(x, &w, nn_lowest(t, gy_dtype_of(x))), GY_AXES(-2));
}

gy_value gy_mean_pool(gy_value x, gy_shape sizes, const gy_pool_options *options) {
    gy_trace *t = gy_trace_of(x);
    window w;
    if (!pool_window("mean_pool", x, sizes, options, &w)) return nn_poison(t);
    gy_value windows = window_lay_out(x, &w, GY_NONE);
    if (w.padding == GY_PAD_VALID) return gy_reduce_mean(windows, GY_AXES(-2));

    gy_shape plane = gy_shape_of(x);
    plane.dims[0] = plane.dims[w.taps.rank + 1] = 1;
    gy_value ones = gy_broadcast(gy_cast(gy_scalar(t, 1), gy_dtype_of(x)), plane);
    return gy_div(gy_reduce_sum(windows, GY_AXES(-2)),
                  gy_reduce_sum(window_lay_out(ones, &w, GY_NONE), GY_AXES(-2)));
}
