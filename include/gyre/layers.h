/* Layers. Each is a function that makes or finds its weights with `gy_parameter` under `name`, so
   there is nothing to free, and calls with one name share their weights.

   Options for a weight that give no initial values, such as `.frozen` alone, keep its usual ones.

   Features lie along the last axis, whose size must be known while tracing. Weights have the type
   of x. Like ops, layers fail the trace on bad input. */
#ifndef GYRE_LAYERS_H
#define GYRE_LAYERS_H

#include "gyre/ops.h"
#include "gyre/variable.h"

/* ---- Dense layers and embeddings */

typedef struct gy_dense_options {
    size_t size;
    const gy_var_options *kernel; /* default: Glorot uniform */
    const gy_var_options *bias;   /* default: zeros */
    bool no_bias;
} gy_dense_options;

/* [..., D] to [..., units], by "kernel" [D, units] and "bias" [units]. */
GY_API gy_value gy_dense(gy_value x, const char *name, int64_t units,
                         const gy_dense_options *options);

typedef struct gy_embedding_options {
    size_t size;
    gy_dtype dtype;
    const gy_var_options *table; /* default: uniform within 0.05 of 0 */
} gy_embedding_options;

/* Integers [...] to [..., units], from "table" [rows, units], whose gradient is slices. */
GY_API gy_value gy_embedding(gy_value indices, const char *name, int64_t rows, int64_t units,
                             const gy_embedding_options *options);

/* ---- Normalisation and dropout */

typedef struct gy_layer_norm_options {
    size_t size;
    double epsilon; /* added to the variance; default 1e-5 */
    bool no_bias;
} gy_layer_norm_options;

/* Gives the last axis mean 0 and variance 1, then applies "scale", which starts as 1, and "bias",
   which starts as 0. */
GY_API gy_value gy_layer_norm(gy_value x, const char *name, const gy_layer_norm_options *options);

typedef struct gy_rms_norm_options {
    size_t size;
    double epsilon; /* added to the mean square; default 1e-5 */
} gy_rms_norm_options;

/* Divides the last axis by the root of its mean square, then applies "scale", which starts as 1. */
GY_API gy_value gy_rms_norm(gy_value x, const char *name, const gy_rms_norm_options *options);

typedef struct gy_batch_norm_options {
    size_t size;
    double epsilon;     /* added to the variance; default 1e-5 */
    double update_rate; /* the share of each batch in the moving statistics; default 0.1 */
    gy_value mask;      /* bools for the leading axes; the rest is left out, and comes back as 0 */
    /* GY_ON declares "scale" and "bias" frozen. With GY_OFF, the statistics go on moving even if
       both are frozen, which is what a layer without a learned scale and bias needs. */
    gy_switch frozen;
} gy_batch_norm_options;

/* Normalises each feature over all other axes, then applies "scale" and "bias". A training trace
   uses the batch's statistics and moves the frozen "mean" and "variance" towards them; any other
   trace uses those two. So does a frozen layer: one whose "scale" and "bias" are both frozen.

   The variance of a batch is the biased one. "scale" and "variance" start as 1, and "bias" and
   "mean" as 0. The two statistics cannot be trained: if you unfreeze them, the layer freezes them
   again. */
GY_API gy_value gy_batch_norm(gy_value x, const char *name, const gy_batch_norm_options *options);

typedef struct gy_dropout_options {
    size_t size;
    const gy_axes *shared; /* axes along which one draw serves all, such as time; default: none */
} gy_dropout_options;

/* In a training trace, zeroes each element with probability `rate`, in [0, 1), and divides the
   others by 1 - rate. In any other trace, returns x. */
GY_API gy_value gy_dropout(gy_value x, double rate, const gy_dropout_options *options);

/* ---- Convolution and pooling, of [B, T, C] or [B, H, W, C]

   The batch and the spatial sizes may be run-time sizes. Below, an axis has n entries, its stride
   is s, and a window spans w = (width - 1) * dilation + 1 entries. */

typedef enum gy_padding {
    /* No padding. There are (n - w) / s + 1 whole windows, rounded down, or none if n < w. It is an
       error if n <= w - 2 s. */
    GY_PAD_VALID = 0,
    /* ceil(n / s) outputs, with padding on both sides. An odd entry of it goes at the end. */
    GY_PAD_SAME = 1,
    /* As many outputs, with w - 1 entries of padding in front: output t ends at input t * s. */
    GY_PAD_CAUSAL = 2,
} gy_padding;

typedef struct gy_conv_options {
    size_t size;
    gy_padding padding;
    int64_t stride[2], dilation[2]; /* for each axis of the window; default 1 */
    const gy_var_options *kernel;   /* these three as for `gy_dense` */
    const gy_var_options *bias;
    bool no_bias;
    /* Cuts the channels and the filters into this many equal runs, of which each run of filters
       sees only its own run of channels. With one for each channel, it is depthwise. Default 1. */
    int64_t groups;
    /* Only for a transposed convolution. With a stride, several sizes convolve to the size of x,
       and this chooses among them, for example to match an encoder's tensor. It may be a run-time
       size. With GY_PAD_VALID the default is (n - 1) s + w, and up to s - 1 more are allowed. With
       padding the default is n s, and up to s - 1 fewer are allowed. */
    int64_t output_size[2];
} gy_conv_options;

/* Slides a kernel of your own, [width, C / groups, filters] or [height, width, C / groups,
   filters], over x, without flipping it. It has no weights, so options for a kernel or a bias are
   an error.

   It copies out every window, so it needs the memory of x times the entries of a window, divided by
   the stride. */
GY_API gy_value gy_convolve(gy_value x, gy_value kernel, const gy_conv_options *options);

/* `gy_convolve` by "kernel", plus "bias" [filters]. */
GY_API gy_value gy_conv1d(gy_value x, const char *name, int64_t filters, int64_t width,
                          const gy_conv_options *options);
GY_API gy_value gy_conv2d(gy_value x, const char *name, int64_t filters, int64_t height,
                          int64_t width, const gy_conv_options *options);

/* Spreads each entry of x over a window of the result, and so enlarges it by the stride. The kernel
   is [width, filters / groups, C] or [height, width, filters / groups, C]. This is the gradient of
   `gy_convolve` with the same kernel and options, except that causal padding stays causal: the
   window of input t starts at output t * stride. */
GY_API gy_value gy_convolve_transpose(gy_value x, gy_value kernel, const gy_conv_options *options);

/* `gy_convolve_transpose` by "kernel", plus "bias" [filters]. */
GY_API gy_value gy_conv1d_transpose(gy_value x, const char *name, int64_t filters, int64_t width,
                                    const gy_conv_options *options);
GY_API gy_value gy_conv2d_transpose(gy_value x, const char *name, int64_t filters, int64_t height,
                                    int64_t width, const gy_conv_options *options);

typedef struct gy_pool_options {
    size_t size;
    gy_padding padding;
    int64_t stride[2]; /* default: the window */
} gy_pool_options;

/* `window` has one size or two. Padding is never the maximum, and does not count in a mean. */
GY_API gy_value gy_max_pool(gy_value x, gy_shape window, const gy_pool_options *options);
GY_API gy_value gy_mean_pool(gy_value x, gy_shape window, const gy_pool_options *options);

/* ---- Padded sequences. `lengths` is [B], of any integer type. */

/* Bools [B, steps]: true where t < lengths[b]. */
GY_API gy_value gy_sequence_mask(gy_value lengths, int64_t steps);

/* [B, T, ...] to [B, ...], over each row's own steps. An empty row gives zeros. */
GY_API gy_value gy_sequence_max(gy_value x, gy_value lengths);
GY_API gy_value gy_sequence_mean(gy_value x, gy_value lengths);

/* ---- Attention and selection */

typedef struct gy_attention_options {
    size_t size;
    int64_t heads;     /* splits the features into this many equal parts; default 1 */
    double scale;      /* of the scores; default 1 / sqrt(a head's features) */
    gy_value mask;     /* bools that broadcast to [..., Q, K]: true where a query may see a key */
    gy_value lengths;  /* [B], for keys [B, ..., K, D]: hides each row's padding */
    bool causal;       /* query i sees the keys up to i + K - Q, so the last sees them all */
    double dropout;    /* of the weights, as in `gy_dropout` */
    bool with_weights; /* return (output, weights [..., heads, Q, K]) */
} gy_attention_options;

/* softmax(scale * queries keys^T) values, from [..., Q, D], [..., K, D] and [..., K, E] to
   [..., Q, E]. The options `mask`, `lengths` and `causal` combine, and `causal` also suits one new
   query against a cache of keys. A query that sees no key gives zeros. A key that `mask` and
   `lengths` hide from every query may hold NaN.

   For queries [B, Q, D], a mask of padding is [B, 1, K], one pattern for all rows is [1, Q, K] or
   [K], and any other mask is [B, Q, K]. A mask with fewer axes than the inputs, such as [Q, K], is
   ambiguous, and an error, if its first size is that of the batch. */
GY_API gy_value gy_attention(gy_value queries, gy_value keys, gy_value values,
                             const gy_attention_options *options);

/* (values, i64 positions) of the k largest along the last axis: the largest first, and of equal
   ones the earliest. */
GY_API gy_value gy_top_k(gy_value x, int64_t k);

#endif
