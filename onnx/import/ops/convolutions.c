/* Convolutions. ONNX has the channels before the positions, and Gyre after them. Moving an axis is
   a view, and two moves between neighbouring layers cancel. */
#include "import/folding.h"
#include "import/ops/sliding.h"

/* [A, B, taps...] as [taps..., B, A], which suits Gyre's convolution and its transpose alike. */
static gy_value laid_out_kernel(node *n, const void *window) {
    const sliding *w = window;
    gy_shape shape = operand_shape(n, 1);
    for (int64_t i = 0; i < w->rank; i++) shape.dims[2 + i] = w->along[i].taps;
    return gy_moveaxis(gy_moveaxis(gy_ensure_shape(operand(n, 1), shape), 1, -1), 0, -1);
}

static gy_value slide_kernel(node *n, const sliding *w, gy_value x,
                             gy_value (*f)(gy_value x, gy_value kernel,
                                           const gy_conv_options *options)) {
    if (w->rank > 2) return fail_node(n, "Gyre lacks convolution over more than 2 axes");
    gy_conv_options o = {sizeof o, .groups = int_attribute(n, "group", 1)};
    if (o.groups < 1) return fail_node(n, "it needs 1 or more groups");
    for (int64_t i = 0; i < w->rank; i++) {
        o.stride[i] = w->along[i].stride;
        o.dilation[i] = w->along[i].dilation;
    }
    gy_value kernel = precomputed(n, OPERAND(1), laid_out_kernel, w);
    gy_shape shape = gy_shape_of(x); /* the kernel tells a number of channels that is left open */
    if (shape.rank && gy_dim(x, -1) < 0)
        shape.dims[shape.rank - 1] =
            f == gy_convolve ? size_product(n, GY_SHAPE(o.groups, gy_dim(kernel, -2)), 0, 2)
                             : gy_dim(kernel, -1);
    return f(gy_ensure_shape(x, shape), kernel, &o);
}

static gy_value with_bias(const node *n, gy_value y) {
    if (has_operand(n, 2)) y = gy_add(y, gy_ensure_shape(operand(n, 2), GY_SHAPE(gy_dim(y, -1))));
    return gy_moveaxis(y, -1, 1);
}

static gy_value conv(node *n) {
    sliding w = sliding_of(n, true);
    gy_value x = gy_moveaxis(operand(n, 0), 1, -1);
    for (int64_t i = 0; i < w.rank; i++)
        x = gy_pad(x, 1 + i, w.along[i].before, w.along[i].after, GY_NONE);
    return with_bias(n, slide_kernel(n, &w, x, gy_convolve));
}

/* Here the padding is cut from the result. Any size beyond the last window is filled with zeros. */
static gy_value conv_transpose(node *n) {
    sliding w = sliding_of(n, true);
    integer_list extra = known_list(n, "output_padding", NO_OPERAND),
                 sizes = known_list(n, "output_shape", NO_OPERAND);
    check_length(n, &extra, "output_padding", w.rank);
    if (sizes.count != w.rank + 2) check_length(n, &sizes, "output_shape", w.rank);
    gy_value x = gy_moveaxis(operand(n, 0), 1, -1),
             y = slide_kernel(n, &w, x, gy_convolve_transpose);
    for (int64_t i = 0; i < w.rank; i++) {
        const slide *s = &w.along[i];
        gy_value covered = length_along(y, 1 + i), whole = plus(covered, known_at(&extra, i, 0));
        gy_value start = gy_dim_value(n->t, s->before),
                 size = gy_sub(gy_sub(whole, start), gy_dim_value(n->t, s->after));
        if (sizes.is_given || w.auto_pad == SAME_UPPER || w.auto_pad == SAME_LOWER) {
            size = sizes.is_given ? gy_int(n->t, known_at(&sizes, sizes.count - w.rank + i, 0))
                                  : gy_mul(length_along(x, 1 + i), gy_int(n->t, s->stride));
            start = padding_before(gy_sub(whole, size), w.auto_pad);
        }
        if (sizes.is_given || w.auto_pad != NOTSET || known_at(&extra, i, 0))
            y = gy_pad(y, 1 + i, 0, size_from(at_least(gy_sub(gy_add(start, size), covered), 0)),
                       GY_NONE);
        y = gy_slice(y, 1 + i, size_from(start), size_from(size));
    }
    return with_bias(n, y);
}

/* Depthwise, over the input and the samples that came before it. */
static gy_value causal_conv_with_state(node *n) {
    if (!check_rank(n, 0, 3, 3) || !check_rank(n, 1, 3, 3)) return GY_NONE;
    gy_shape shape = operand_shape(n, 0);
    int64_t dilation = int_attribute(n, "dilation", 1), taps = operand_shape(n, 1).dims[2];
    if (dilation < 1 || taps < 1)
        return fail_node(n, "its dilation and its kernel's width must be known and positive");
    gy_shape history = GY_SHAPE(shape.dims[0], shape.dims[1],
                                size_from(gy_mul(gy_int(n->t, taps - 1), gy_int(n->t, dilation))));
    gy_value past = has_operand(n, 3) ? gy_ensure_shape(operand(n, 3), history)
                                      : gy_zeros(n->t, operand_dtype(n, 0), history);
    gy_value all = gy_concat(GY_TUPLE(n->t, past, operand(n, 0)), 2),
             y = gy_zeros_like(operand(n, 0));
    if (shape.dims[2]) {
        gy_value kernel = laid_out_kernel(n, &(sliding){0});
        y = gy_convolve(
            gy_moveaxis(gy_ensure_shape(all, GY_SHAPE(GY_ANY, gy_dim(kernel, -1), GY_ANY)), 1, -1),
            kernel,
            GY_OPTIONS(gy_conv_options, .dilation = {dilation}, .groups = gy_dim(kernel, -1)));
        y = with_bias(n, y);
    }
    if (choice_attribute(n, "activation", "none silu swish")) y = gy_silu(y);
    return GY_TUPLE(n->t, y, gy_slice(all, 2, shape.dims[2], history.dims[2]));
}

const op convolution_ops[] = {
    {"Conv", conv, 2, 3, SLIDING_ATTRIBUTES " group"},
    {"ConvTranspose", conv_transpose, 2, 3,
     SLIDING_ATTRIBUTES " group output_padding output_shape"},
    {"CausalConvWithState", causal_conv_with_state, 2, 4, "activation dilation"},
    {0},
};
