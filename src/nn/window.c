/* Implements convolution and pooling. One gather names every window, and one product or one
   reduction then does all the arithmetic. The compiler fuses the two or runs them in parts, so only
   the windows of a part stand in memory together. */
#include <inttypes.h>

#include "gyre/layers.h"
#include "nn/arguments.h"
#include "nn/parts.h"

/* Three such settings multiply to no more than an int64_t holds. */
enum { LARGEST_SETTING = 1 << 20 };

typedef struct window {
    gy_shape taps; /* along each axis between the batch and the channels */
    int64_t stride[2], dilation[2];
    gy_padding padding;
} window;

static bool check_setting(gy_trace *t, const char *op, const char *what, int64_t n) {
    if (n > LARGEST_SETTING)
        nn_fail(t, op, "%s must be at most %d, not %" PRId64, what, LARGEST_SETTING, n);
    return nn_check_positive(t, op, what, n);
}

/* As in TensorFlow, an input that is short of one window gives no outputs, and one that is short by
   two strides or more is a mistake. */
static void check_fit(gy_trace *t, const char *op, gy_value x, const window *w, int64_t i) {
    int64_t size = gy_dim(x, i + 1), span = (w->taps.dims[i] - 1) * w->dilation[i] + 1;
    int64_t too_short = span - 2 * w->stride[i];
    if (w->padding != GY_PAD_VALID || too_short < 0 || size > too_short) return;
    if (size >= 0)
        nn_fail(t, op, "a window of %" PRId64 " is longer than its input, %s", span,
                nn_describe(gy_shape_of(x)).text);
    else
        gy_check(gy_greater(gy_dim_value(t, size), gy_int(t, too_short)),
                 "a window is longer than its input");
}

static bool check_window(gy_trace *t, const char *op, gy_value x, const window *w) {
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
    int64_t size = gy_dim(x, i + 1), reach = (w->taps.dims[i] - 1) * w->dilation[i];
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

/* [B, T, C] to [B, windows, taps, C], and [B, H, W, C] to [B, rows, columns, taps, C]. */
static gy_value lay_out(gy_value x, const window *w, gy_value fill) {
    gy_trace *t = gy_trace_of(x);
    gy_value starts[2] = {{0}}, taps[2] = {{0}};
    for (int64_t i = 0; i < w->taps.rank; i++) {
        int64_t windows;
        x = pad_axis(x, w, i, fill, &windows);
        starts[i] = multiples(t, windows, w->stride[i]);
        taps[i] = multiples(t, w->taps.dims[i], w->dilation[i]);
    }
    if (w->taps.rank == 2) {
        gy_value width = gy_dim_value(t, gy_dim(x, 2));
        int64_t plane = gy_dim_from(gy_mul(gy_dim_value(t, gy_dim(x, 1)), width), GY_ANY);
        x = gy_reshape(x, GY_SHAPE(gy_dim(x, 0), plane, gy_dim(x, 3)));
        starts[0] = grid(starts[0], starts[1], width);
        taps[0] = gy_reshape(grid(taps[0], taps[1], width), GY_SHAPE(GY_ANY));
    }
    return gy_gather(x, 1, gy_add(gy_expand_dims(starts[0], -1), taps[0]));
}

static window conv_window(gy_shape taps, const gy_conv_options *o) {
    window w = {.taps = taps, .padding = o->padding};
    for (int i = 0; i < 2; i++) {
        w.stride[i] = o->stride[i] ? o->stride[i] : 1;
        w.dilation[i] = o->dilation[i] ? o->dilation[i] : 1;
    }
    return w;
}

static gy_value convolve(gy_value x, gy_value kernel, const window *w) {
    int64_t depth = gy_shape_count(w->taps) * gy_dim(x, -1);
    gy_value windows = lay_out(x, w, GY_NONE);
    if (gy_kind_of(windows) == GY_KIND_POISON) return windows;
    gy_shape rows = gy_shape_of(windows);
    rows.rank--;
    rows.dims[rows.rank - 1] = depth;
    return gy_matmul(gy_reshape(windows, rows),
                     gy_reshape(kernel, GY_SHAPE(depth, gy_dim(kernel, -1))));
}

gy_value gy_convolve(gy_value x, gy_value kernel, const gy_conv_options *options) {
    const char *op = "convolve";
    gy_trace *t = gy_trace_of(nn_is_none(x) ? kernel : x);
    gy_conv_options o;
    if (!nn_options(t, op, &o, sizeof o, options) || !nn_check_features(t, op, x, 3) ||
        !nn_check_tensor(t, op, "the kernel", kernel, NN_FLOATS, 3))
        return nn_poison(t);
    if (o.kernel || o.bias) return nn_fail(t, op, "it has no weights for `kernel` or `bias`");
    gy_shape shape = gy_shape_of(kernel), taps = shape;
    taps.rank -= 2;
    if (gy_shape_count(taps) < 0)
        return nn_fail(t, op, "the window of the kernel %s must be known while tracing",
                       nn_describe(shape).text);
    window w = conv_window(taps, &o);
    if (!check_window(t, op, x, &w)) return nn_poison(t);
    shape.dims[taps.rank] = gy_dim(x, -1);
    return convolve(x, nn_expect_shape(op, "the kernel", kernel, shape), &w);
}

static gy_value conv_layer(const char *op, gy_value x, const char *name, int64_t filters,
                           gy_shape taps, const gy_conv_options *options) {
    gy_trace *t = gy_trace_of(x);
    gy_conv_options o;
    if (!nn_options(t, op, &o, sizeof o, options)) return nn_poison(t);
    window w = conv_window(taps, &o);
    if (!nn_check_name(t, op, name) || !check_window(t, op, x, &w) ||
        !nn_check_features(t, op, x, 3) || !nn_check_positive(t, op, "filters", filters))
        return nn_poison(t);
    if (o.no_bias && o.bias) return nn_fail(t, op, "a layer with no bias has no use for `bias`");

    gy_shape shape = taps;
    shape.dims[shape.rank++] = gy_dim(x, -1);
    shape.dims[shape.rank++] = filters;
    gy_scope_enter(t, name);
    gy_value y = nn_kernel(t, gy_dtype_of(x), shape, o.kernel);
    if (gy_kind_of(y) != GY_KIND_POISON) y = convolve(x, y, &w);
    if (!o.no_bias) y = nn_add_bias(y, "bias", o.bias);
    gy_scope_leave(t);
    return y;
}

gy_value gy_conv1d(gy_value x, const char *name, int64_t filters, int64_t width,
                   const gy_conv_options *options) {
    return conv_layer("conv1d", x, name, filters, GY_SHAPE(width), options);
}

gy_value gy_conv2d(gy_value x, const char *name, int64_t filters, int64_t height, int64_t width,
                   const gy_conv_options *options) {
    return conv_layer("conv2d", x, name, filters, GY_SHAPE(height, width), options);
}

static bool pool_window(const char *op, gy_value x, gy_shape taps, const gy_pool_options *options,
                        window *w) {
    gy_trace *t = gy_trace_of(x);
    gy_pool_options o;
    if (!nn_options(t, op, &o, sizeof o, options)) return false;
    *w = (window){.taps = taps, .dilation = {1, 1}, .padding = o.padding};
    for (int i = 0; i < 2; i++) w->stride[i] = o.stride[i] ? o.stride[i] : taps.dims[i];
    return check_window(t, op, x, w);
}

gy_value gy_max_pool(gy_value x, gy_shape sizes, const gy_pool_options *options) {
    gy_trace *t = gy_trace_of(x);
    window w;
    if (!pool_window("max_pool", x, sizes, options, &w)) return nn_poison(t);
    return gy_reduce_max(lay_out(x, &w, nn_lowest(t, gy_dtype_of(x))), GY_AXES(-2));
}

gy_value gy_mean_pool(gy_value x, gy_shape sizes, const gy_pool_options *options) {
    gy_trace *t = gy_trace_of(x);
    window w;
    if (!pool_window("mean_pool", x, sizes, options, &w)) return nn_poison(t);
    gy_value windows = lay_out(x, &w, GY_NONE);
    if (w.padding == GY_PAD_VALID) return gy_reduce_mean(windows, GY_AXES(-2));

    gy_shape plane = gy_shape_of(x);
    plane.dims[0] = plane.dims[w.taps.rank + 1] = 1;
    gy_value ones = gy_broadcast(gy_cast(gy_scalar(t, 1), gy_dtype_of(x)), plane);
    return gy_div(gy_reduce_sum(windows, GY_AXES(-2)),
                  gy_reduce_sum(lay_out(ones, &w, GY_NONE), GY_AXES(-2)));
}
