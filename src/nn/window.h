/* Sliding windows over [B, T, C] or [B, H, W, C], which convolution and pooling share. */
#ifndef GYRE_NN_WINDOW_H
#define GYRE_NN_WINDOW_H

#include "gyre/layers.h"

typedef struct window {
    gy_shape taps; /* along each axis between the batch and the channels */
    int64_t stride[2], dilation[2];
    gy_padding padding;
    bool is_transposed; /* the windows lie in the result, so they need not fit the input */
} window;

/* How many entries of axis i lie from a window's first tap to its last. */
static inline int64_t window_span(const window *w, int64_t i) {
    return (w->taps.dims[i] - 1) * w->dilation[i] + 1;
}

/* Checks the settings, and that x suits them. False if the trace has failed. */
bool window_check(gy_trace *t, const char *op, gy_value x, const window *w);

/* [B, T, C] to [B, windows, taps, C], and [B, H, W, C] to [B, rows, columns, taps, C]. Padding
   holds `fill`, or zeros if that is None. */
gy_value window_lay_out(gy_value x, const window *w, gy_value fill);

/* The product of one size for each axis of the window. */
int64_t window_plane(gy_trace *t, const window *w, const int64_t *sizes);

/* Where each tap of each window lies, as [windows, taps] or [rows, columns, taps]. There are
   counts[i] windows along axis i. With two axes, a position counts through a plane of that width.
 */
gy_value window_positions(gy_trace *t, const window *w, const int64_t *counts, int64_t width);

#endif
