/* Implements convolution. It lays out the windows and multiplies them by the kernel. A transposed
   convolution takes those steps backwards: it multiplies each entry by the kernel, and adds the
   windows that this gives into the result. So it spends no work on zeros between the entries. */
#include <inttypes.h>

#include "gyre/layers.h"
#include "nn/arguments.h"
#include "nn/parts.h"
#include "nn/window.h"

typedef struct convolution {
    const char *op; /* the user's call */
    gy_trace *t;
    gy_conv_options o;
    window w;
} convolution;

static bool is_sound(const convolution *c) { return gy_trace_status(c->t) == GY_OK; }

static bool check_groups(const convolution *c, int64_t count, const char *what) {
    if (count < 0 && c->o.groups > 1)
        nn_fail(c->t, c->op, "with groups, the number of %s must be known while tracing", what);
    else if (count % c->o.groups)
        nn_fail(c->t, c->op, "%" PRId64 " %s cannot be cut into %" PRId64 " groups", count, what,
                c->o.groups);
    return is_sound(c);
}

/* Fills in the options and the window of `c`, and checks them against x. */
static bool begin(convolution *c, gy_value x, gy_shape taps, const gy_conv_options *options) {
    gy_conv_options *o = &c->o;
    if (!nn_options(c->t, c->op, o, sizeof *o, options)) return false;
    if (!o->groups) o->groups = 1;
    c->w.taps = taps;
    c->w.padding = o->padding;
    for (int i = 0; i < 2; i++) {
        c->w.stride[i] = o->stride[i] ? o->stride[i] : 1;
        c->w.dilation[i] = o->dilation[i] ? o->dilation[i] : 1;
        if (o->output_size[i] && !c->w.is_transposed)
            nn_fail(c->t, c->op, "only a transposed convolution takes `output_size`");
    }
    return window_check(c->t, c->op, x, &c->w) && nn_check_features(c->t, c->op, x, 3) &&
           nn_check_positive(c->t, c->op, "groups", o->groups) &&
           check_groups(c, gy_dim(x, -1), "channels");
}

/* The shape of x without its last `dropped` axes, and with those of `tail` in their place. */
static gy_shape ending_in(gy_value x, int64_t dropped, gy_shape tail) {
    gy_shape shape = gy_shape_of(x);
    shape.rank = shape.rank > dropped ? shape.rank - dropped : 0;
    for (int64_t i = 0; i < tail.rank; i++) shape.dims[shape.rank++] = tail.dims[i];
    return shape;
}

static gy_value reshape_end(gy_value x, int64_t dropped, gy_shape tail) {
    return gy_reshape(x, ending_in(x, dropped, tail));
}

/* Multiplies each group of x [..., groups, K] by its own matrix of `kernels` [groups, K, N], which
   gives [..., groups, N]. */
static gy_value multiply_groups(gy_value x, gy_value kernels) {
    gy_trace *t = gy_trace_of(x);
    gy_shape shape = gy_shape_of(kernels);
    gy_value rows = gy_int(t, 1);
    for (int64_t i = 0; i + 2 < gy_shape_of(x).rank; i++)
        rows = gy_mul(rows, gy_dim_value(t, gy_dim(x, i)));
    gy_value flat =
        gy_reshape(x, GY_SHAPE(gy_dim_from(rows, GY_ANY), shape.dims[0], shape.dims[1]));
    gy_value y = nn_swap_axes(gy_matmul(nn_swap_axes(flat, 0, 1), kernels), 0, 1);
    return gy_reshape(y, ending_in(x, 1, GY_SHAPE(shape.dims[2])));
}

static gy_value convolve(const convolution *c, gy_value x, gy_value kernel) {
    int64_t taps = gy_shape_count(c->w.taps), groups = c->o.groups, filters = gy_dim(kernel, -1);
    int64_t channels = gy_dim(kernel, -2), depth = taps * channels, each = filters / groups;
    int64_t axis = c->w.taps.rank + 1; /* of the taps */
    gy_value windows = window_lay_out(x, &c->w, GY_NONE), y;
    if (!is_sound(c)) return nn_poison(c->t);
    if (groups == 1)
        return gy_matmul(reshape_end(windows, 2, GY_SHAPE(depth)),
                         gy_reshape(kernel, GY_SHAPE(depth, filters)));
    /* Products of one column each would leave the vectors empty, so depthwise ones are a sum. */
    if (channels == 1 && each == 1)
        return gy_reduce_sum(gy_mul(windows, gy_reshape(kernel, GY_SHAPE(taps, groups))),
                             GY_AXES(axis));
    windows = nn_swap_axes(reshape_end(windows, 1, GY_SHAPE(groups, channels)), axis, axis + 1);
    y = multiply_groups(reshape_end(windows, 2, GY_SHAPE(depth)),
                        nn_swap_axes(gy_reshape(kernel, GY_SHAPE(depth, groups, each)), 0, 1));
    return reshape_end(y, 2, GY_SHAPE(filters));
}

/* ---- Transposed */

/* x [..., C] to the windows that its entries add to the result, [..., taps, filters]. */
static gy_value weigh_taps(const convolution *c, gy_value x, gy_value kernel) {
    int64_t taps = gy_shape_count(c->w.taps), groups = c->o.groups, each = gy_dim(kernel, -2);
    int64_t channels = gy_dim(x, -1) / groups, axis = c->w.taps.rank + 1;
    if (each == 1 && channels == 1)
        return gy_mul(gy_expand_dims(x, -2), gy_reshape(kernel, GY_SHAPE(taps, groups)));
    gy_value kernels = gy_reshape(kernel, GY_SHAPE(taps * each, groups, channels));
    kernels = gy_transpose(kernels, GY_AXES(1, 2, 0));
    if (groups == 1)
        return reshape_end(gy_matmul(x, gy_squeeze(kernels, 0)), 1, GY_SHAPE(taps, each));
    gy_value y = multiply_groups(reshape_end(x, 1, GY_SHAPE(groups, channels)), kernels);
    y = nn_swap_axes(reshape_end(y, 1, GY_SHAPE(taps, each)), axis, axis + 1);
    return reshape_end(y, 2, GY_SHAPE(groups * each));
}

/* Along one axis, the windows are added into `room` entries, of which the result is `size` from
   `start` on. */
typedef struct extent {
    int64_t room, start, size;
} extent;

/* The sizes from `least` to `least` + stride - 1 all convolve to the size of the input. */
static void check_output_size(const convolution *c, int64_t i, gy_value least) {
    gy_trace *t = c->t;
    int64_t size = c->o.output_size[i], stride = c->w.stride[i];
    if (size == GY_ANY) nn_fail(t, c->op, "`output_size` cannot be GY_ANY; 0 is the default");
    gy_value wanted = gy_dim_value(t, size), last = gy_add(least, gy_int(t, stride - 1));
    int64_t most = gy_dim_from(gy_maximum(last, gy_int(t, 0)), GY_ANY);
    if (most < 0 || size < 0)
        gy_check(gy_and(gy_less_equal(least, wanted), gy_less_equal(wanted, last)),
                 "the output_size of a transposed convolution does not convolve to the size of its "
                 "input");
    else if (size > most || size <= most - stride)
        nn_fail(t, c->op,
                "`output_size` must convolve to the size of the input, and so lie in [%" PRId64
                ", %" PRId64 "], not be %" PRId64,
                most < stride ? 0 : most - stride + 1, most, size);
}

static extent extent_of(const convolution *c, int64_t count, int64_t i) {
    gy_trace *t = c->t;
    const window *w = &c->w;
    int64_t stride = w->stride[i], span = window_span(w, i), size = c->o.output_size[i];
    bool is_padded = w->padding != GY_PAD_VALID;
    gy_value zero = gy_int(t, 0), whole = gy_mul(gy_dim_value(t, count), gy_int(t, stride));
    gy_value covered = gy_add(whole, gy_int(t, span - stride));
    if (size)
        check_output_size(c, i, is_padded ? gy_sub(whole, gy_int(t, stride - 1)) : covered);
    else if (stride == 1 && (is_padded || span == 1))
        size = count;
    else
        size = gy_dim_from(is_padded ? whole : gy_maximum(covered, zero), GY_ANY);
    if (!is_padded) return (extent){size, 0, size};

    gy_value padding = gy_maximum(gy_sub(covered, gy_dim_value(t, size)), zero);
    gy_value start = w->padding == GY_PAD_SAME ? gy_floor_div(padding, gy_int(t, 2)) : zero;
    return (extent){gy_dim_from(gy_add(gy_dim_value(t, size), padding), GY_ANY),
                    gy_dim_from(start, GY_ANY), size};
}

static gy_value convolve_transposed(const convolution *c, gy_value x, gy_value kernel) {
    gy_trace *t = c->t;
    const window *w = &c->w;
    gy_shape from = gy_shape_of(x), to = from;
    extent extents[2] = {{0}};
    for (int64_t i = 0; i < w->taps.rank; i++) {
        extents[i] = extent_of(c, from.dims[i + 1], i);
        to.dims[i + 1] = extents[i].room;
    }
    gy_value windows = weigh_taps(c, x, kernel);
    int64_t filters = to.dims[w->taps.rank + 1] = gy_dim(windows, -1);
    gy_shape flat = GY_SHAPE(to.dims[0], window_plane(t, w, to.dims + 1), filters);
    gy_value y = gy_scatter_add(gy_zeros(t, gy_dtype_of(x), flat), 1,
                                window_positions(t, w, from.dims + 1, to.dims[2]), windows);
    y = gy_reshape(y, to);
    for (int64_t i = 0; i < w->taps.rank; i++)
        y = gy_slice(y, i + 1, extents[i].start, extents[i].size);
    return y;
}

/* ---- The public functions */

static gy_value apply_kernel(const convolution *c, gy_value x, gy_value kernel) {
    if (!is_sound(c)) return nn_poison(c->t);
    return (c->w.is_transposed ? convolve_transposed : convolve)(c, x, kernel);
}

static gy_value with_kernel(const char *op, bool is_transposed, gy_value x, gy_value kernel,
                            const gy_conv_options *options) {
    gy_trace *t = gy_trace_of(nn_is_none(x) ? kernel : x);
    convolution c = {op, t, .w.is_transposed = is_transposed};
    if (!nn_check_features(t, op, x, 3) ||
        !nn_check_tensor(t, op, "the kernel", kernel, NN_FLOATS, 3))
        return nn_poison(t);
    gy_shape shape = gy_shape_of(kernel), taps = shape;
    taps.rank -= 2;
    if (gy_shape_count(taps) < 0)
        return nn_fail(t, op, "the window of the kernel %s must be known while tracing",
                       nn_describe(shape).text);
    if (!begin(&c, x, taps, options)) return nn_poison(t);
    if (c.o.kernel || c.o.bias) return nn_fail(t, op, "it has no weights for `kernel` or `bias`");
    if (is_transposed) {
        shape.dims[taps.rank + 1] = gy_dim(x, -1);
        if (shape.dims[taps.rank] < 0)
            return nn_fail(t, op, "the number of filters must be known while tracing");
    } else {
        shape.dims[taps.rank] = gy_dim(x, -1) / c.o.groups;
        check_groups(&c, gy_dim(kernel, -1), "filters");
    }
    return apply_kernel(&c, x, nn_expect_shape(op, "the kernel", kernel, shape));
}

gy_value gy_convolve(gy_value x, gy_value kernel, const gy_conv_options *options) {
    return with_kernel("convolve", false, x, kernel, options);
}

gy_value gy_convolve_transpose(gy_value x, gy_value kernel, const gy_conv_options *options) {
    return with_kernel("convolve_transpose", true, x, kernel, options);
}

static gy_value layer(const char *op, bool is_transposed, gy_value x, const char *name,
                      int64_t filters, gy_shape taps, const gy_conv_options *options) {
    gy_trace *t = gy_trace_of(x);
    convolution c = {op, t, .w.is_transposed = is_transposed};
    if (!nn_check_name(t, op, name) || !begin(&c, x, taps, options) ||
        !nn_check_positive(t, op, "filters", filters) || !check_groups(&c, filters, "filters"))
        return nn_poison(t);
    if (c.o.no_bias && c.o.bias)
        return nn_fail(t, op, "a layer with no bias has no use for `bias`");

    gy_shape shape = taps;
    shape.dims[shape.rank++] = (is_transposed ? filters : gy_dim(x, -1)) / c.o.groups;
    shape.dims[shape.rank++] = is_transposed ? gy_dim(x, -1) : filters;
    gy_scope_enter(t, name);
    gy_value y = apply_kernel(&c, x, nn_kernel(t, gy_dtype_of(x), shape, c.o.kernel));
    if (!c.o.no_bias) y = nn_add_bias(y, "bias", c.o.bias);
    gy_scope_leave(t);
    return y;
}

gy_value gy_conv1d(gy_value x, const char *name, int64_t filters, int64_t width,
                   const gy_conv_options *options) {
    return layer("conv1d", false, x, name, filters, GY_SHAPE(width), options);
}

gy_value gy_conv2d(gy_value x, const char *name, int64_t filters, int64_t height, int64_t width,
                   const gy_conv_options *options) {
    return layer("conv2d", false, x, name, filters, GY_SHAPE(height, width), options);
}

gy_value gy_conv1d_transpose(gy_value x, const char *name, int64_t filters, int64_t width,
                             const gy_conv_options *options) {
    return layer("conv1d_transpose", true, x, name, filters, GY_SHAPE(width), options);
}

gy_value gy_conv2d_transpose(gy_value x, const char *name, int64_t filters, int64_t height,
                             int64_t width, const gy_conv_options *options) {
    return layer("conv2d_transpose", true, x, name, filters, GY_SHAPE(height, width), options);
}
