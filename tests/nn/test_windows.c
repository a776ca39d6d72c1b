/* Convolution and pooling against plain loops. A sequence is treated as an image of one column. */
#include "support/layers.h"

enum { ROWS = 2, CHANNELS = 2, FILTERS = 3 };
typedef enum kind { CONVOLUTION, MAXIMUM, MEAN } kind;

typedef struct setting {
    int axes;
    int64_t size[2], taps[2], stride[2], dilation[2];
    gy_padding padding;
    kind kind;
} setting;

static gy_shape around(int64_t first, const int64_t *middle, int axes, int64_t last) {
    return axes == 1 ? GY_SHAPE(first, middle[0], last)
                     : GY_SHAPE(first, middle[0], middle[1], last);
}

static gy_shape kernel_shape(const setting *s) {
    return s->axes == 1 ? GY_SHAPE(s->taps[0], CHANNELS, FILTERS)
                        : GY_SHAPE(s->taps[0], s->taps[1], CHANNELS, FILTERS);
}

FN(apply) {
    const setting *s = user;
    gy_value x = with_features(gy_at(in, 0), CHANNELS);
    if (s->kind != CONVOLUTION)
        return (s->kind == MAXIMUM ? gy_max_pool : gy_mean_pool)(
            x, (gy_shape){s->axes, {s->taps[0], s->taps[1]}},
            GY_OPTIONS(gy_pool_options, .padding = s->padding,
                       .stride = {s->stride[0], s->stride[1]}));
    bind_weight(t, "conv/kernel", gy_at(in, 1), kernel_shape(s));
    const gy_conv_options *o =
        GY_OPTIONS(gy_conv_options, .padding = s->padding, .stride = {s->stride[0], s->stride[1]},
                   .dilation = {s->dilation[0], s->dilation[1]},
                   .bias = GY_OPTIONS(gy_var_options, .scale = 10));
    return s->axes == 1 ? gy_conv1d(x, "conv", FILTERS, s->taps[0], o)
                        : gy_conv2d(x, "conv", FILTERS, s->taps[0], s->taps[1], o);
}

static double one_window(const setting *s, tensors in, int64_t row, const int64_t start[2],
                         int64_t f) {
    double sum = 0, largest = -INFINITY, count = 0;
    for (int64_t tap = 0; tap < s->taps[0] * s->taps[1]; tap++) {
        int64_t i = start[0] + tap / s->taps[1] * s->dilation[0];
        int64_t j = start[1] + tap % s->taps[1] * s->dilation[1];
        if (i < 0 || i >= s->size[0] || j < 0 || j >= s->size[1]) continue;
        const double *x = &reals(in.at[0])[((row * s->size[0] + i) * s->size[1] + j) * CHANNELS];
        for (int c = 0; s->kind == CONVOLUTION && c < CHANNELS; c++)
            sum += x[c] * reals(in.at[1])[(tap * CHANNELS + c) * FILTERS + f];
        if (s->kind == CONVOLUTION) continue;
        sum += x[f];
        largest = fmax(largest, x[f]);
        count++;
    }
    return s->kind == CONVOLUTION ? sum + 10 : s->kind == MAXIMUM ? largest : sum / count;
}

static void check(setting s, int order) {
    int64_t count[2], before[2], depth = s.kind == CONVOLUTION ? FILTERS : CHANNELS;
    bool too_short = false;
    for (int a = 0; a < 2; a++) {
        int64_t span = (s.taps[a] - 1) * s.dilation[a] + 1;
        too_short |= s.padding == GY_PAD_VALID && span - s.size[a] >= 2 * s.stride[a];
        int64_t needed = s.padding == GY_PAD_VALID ? span : 1;
        for (count[a] = 0; count[a] * s.stride[a] + needed <= s.size[a];) count[a]++;
        int64_t missing = (count[a] - 1) * s.stride[a] + span - s.size[a];
        before[a] = s.padding == GY_PAD_CAUSAL ? span - 1
                    : missing > 0 && s.padding ? missing / 2
                                               : 0;
    }
    tensors in = TENSORS(random_reals(around(ROWS, s.size, s.axes, CHANNELS), 1),
                         random_reals(kernel_shape(&s), 2));
    if (too_short) {
        assert_fails(TRIAL(apply, in, &s, EAGER | FIXED), GY_INVALID, "longer than its input");
        return;
    }
    gy_tensor y = zero_tensor(GY_F64, around(ROWS, count, s.axes, depth));
    for (int64_t i = 0; i < gy_shape_count(y.shape); i++) {
        int64_t at = i / depth;
        int64_t start[] = {at / count[1] % count[0] * s.stride[0] - before[0],
                           at % count[1] * s.stride[1] - before[1]};
        reals(y)[i] = one_window(&s, in, at / count[1] / count[0], start, i % depth);
    }
    assert_gives(TRIAL(apply, in, &s), TENSORS(y));
    assert_derivatives(TRIAL(apply, in, &s), order);
    assert_reservable(TRIAL(apply, in, &s));
}

TEST(sequences_of_every_size_stride_and_padding) {
    for (kind k = CONVOLUTION; k <= MEAN; k++)
        for (gy_padding p = GY_PAD_VALID; p <= GY_PAD_CAUSAL; p++)
            for (int size = 0; size < 8; size += 1 + size / 2)
                for (int taps = 1; taps <= 4; taps += taps)
                    for (int stride = 1; stride <= 3; stride++) {
                        int dilation = k == CONVOLUTION ? 1 + size % 2 : 1;
                        check((setting){1, {size, 1}, {taps, 1}, {stride, 1}, {dilation, 1}, p, k},
                              0);
                    }
}

TEST(images_and_gradients) {
    for (gy_padding p = GY_PAD_VALID; p <= GY_PAD_CAUSAL; p++) {
        check((setting){1, {6, 1}, {3, 1}, {1, 1}, {2, 1}, p, CONVOLUTION}, 1);
        check((setting){2, {5, 4}, {3, 2}, {2, 1}, {1, 2}, p, CONVOLUTION}, 1);
        check((setting){2, {4, 5}, {2, 3}, {1, 2}, {1, 1}, p, MAXIMUM}, 1);
        check((setting){2, {5, 3}, {2, 2}, {2, 2}, {1, 1}, p, MEAN}, 1);
    }
}

FN(with_defaults) {
    gy_value x = with_features(gy_at(in, 0), 1);
    gy_value kernel = gy_constant(t, TENSOR(GY_F32, GY_SHAPE(2, 1, 1), -1, 1));
    return GY_TUPLE(t, gy_convolve(x, kernel, NULL), gy_max_pool(x, GY_SHAPE(2), NULL));
}

TEST(a_kernel_is_not_flipped_and_pools_do_not_overlap) {
    assert_gives(TRIAL(with_defaults, TENSORS(TENSOR(GY_F32, GY_SHAPE(1, 5, 1), 1, 4, 9, 16, 25))),
                 TENSORS(TENSOR(GY_F32, GY_SHAPE(1, 4, 1), 3, 5, 7, 9),
                         TENSOR(GY_F32, GY_SHAPE(1, 2, 1), 4, 16)));
}

TEST(bad_arguments_are_named) {
    assert_refused(gy_conv1d(BLANK(t, 2, 3), "c", 1, 1, NULL), "conv1d", "[B,T,C]", "[2,3]");
    assert_refused(gy_conv2d(BLANK(t, 1, 2, 3, 4), "c", 1, 2, 0, NULL), "conv2d", "window");
    assert_refused(
        gy_conv1d(BLANK(t, 1, 2, 3), "c", 1, 2, GY_OPTIONS(gy_conv_options, .stride = {-1})),
        "stride");
    assert_refused(gy_conv1d(BLANK(t, 1, 2, 3), "c", 1, 2,
                             GY_OPTIONS(gy_conv_options, .dilation = {INT64_MAX})),
                   "dilation");
    assert_refused(gy_convolve(BLANK(t, 1, 5, 3), BLANK(t, 2, 4, 1), NULL), "kernel", "[2,3,1]",
                   "[2,4,1]");
    assert_refused(gy_max_pool(BLANK(t, 1, 2, 3), GY_SCALAR, NULL), "max_pool", "one size or two");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sequences_of_every_size_stride_and_padding),
        cmocka_unit_test(images_and_gradients),
        cmocka_unit_test(a_kernel_is_not_flipped_and_pools_do_not_overlap),
        cmocka_unit_test(bad_arguments_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
