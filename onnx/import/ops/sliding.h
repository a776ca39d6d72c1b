/* How a window slides over the axes of [N, C, ...] that follow the channels. */
#ifndef GYRE_ONNX_IMPORT_OPS_SLIDING_H
#define GYRE_ONNX_IMPORT_OPS_SLIDING_H

#include "import/node.h"

#define SLIDING_ATTRIBUTES "auto_pad dilations kernel_shape pads strides"

typedef enum auto_pad { NOTSET, SAME_UPPER, SAME_LOWER, VALID } auto_pad;

/* Along one axis. */
typedef struct slide {
    int64_t taps, stride, dilation, span;
    int64_t before, after; /* the padding, as sizes */
} slide;

typedef struct sliding {
    int64_t rank; /* 0 after a failure */
    auto_pad auto_pad;
    slide along[GY_MAX_RANK];
} sliding;

/* From the node's attributes and its first operand. A kernel, if it has one, is the second. */
sliding sliding_of(const node *n, bool has_kernel);

/* The part of a total padding that goes in front. */
gy_value padding_before(gy_value total, auto_pad mode);

#endif
