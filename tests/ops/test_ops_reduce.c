/* Reductions, and ops along one axis, against plain loops. */
#include "support/harness.h"

typedef struct reduction {
    gy_value (*op)(gy_value, const gy_axes *);
    const gy_axes *axes;
} reduction;

FN(reduce) {
    const reduction *r = user;
    return r->op(gy_at(in, 0), r->axes);
}

#define REDUCE(op, axes, x) TRIAL(reduce, TENSORS(x), &(reduction){op, axes}, .label = #op)

static gy_dtype type_of_sum(gy_dtype dtype) { return dtype <= GY_F64 ? dtype : GY_I64; }

/* Bit i of `mask` stands for axis i of a tensor of rank 3. */
static gy_tensor plain_reduction(reduction r, gy_tensor x, int mask) {
    gy_shape shape = {0};
    for (int axis = 0; axis < 3; axis++)
        if (!(mask >> axis & 1) || r.axes->keep)
            shape.dims[shape.rank++] = mask >> axis & 1 ? 1 : x.shape.dims[axis];
    gy_tensor y = zero_tensor(r.op == gy_reduce_sum ? type_of_sum(x.dtype) : x.dtype, shape);
    const int64_t *n = x.shape.dims;
    for (int64_t out = 0; out < gy_shape_count(shape); out++) {
        double sum = 0, exps = 0, count = 0, low = INFINITY, high = -INFINITY;
        for (int64_t i = 0; i < gy_shape_count(x.shape); i++) {
            int64_t at[] = {i / n[2] / n[1], i / n[2] % n[1], i % n[2]}, target = 0;
            for (int axis = 0; axis < 3; axis++)
                if (!(mask >> axis & 1)) target = target * n[axis] + at[axis];
            if (target != out) continue;
            double value = element_at(x, i);
            sum += value;
            exps += exp(value);
            count++;
            low = fmin(low, value);
            high = fmax(high, value);
        }
        set_element(y, out,
                    r.op == gy_reduce_sum    ? sum
                    : r.op == gy_reduce_mean ? sum / count
                    : r.op == gy_reduce_max  ? high
                    : r.op == gy_reduce_min  ? low
                                             : log(exps));
    }
    return y;
}

static const struct {
    const char *name;
    gy_value (*op)(gy_value, const gy_axes *);
    gy_dtype last_type;
} reductions[] = {
    {"sum", gy_reduce_sum, GY_BOOL},     {"mean", gy_reduce_mean, GY_F64},
    {"max", gy_reduce_max, GY_BOOL},     {"min", gy_reduce_min, GY_BOOL},
    {"logsumexp", gy_logsumexp, GY_F64},
};

static gy_axes axes_of(int mask, bool keep) {
    gy_axes axes = {keep};
    for (int axis = 2; axis >= 0; axis--)
        if (mask >> axis & 1) axes.axes[axes.count++] = keep ? axis - 3 : axis;
    return axes;
}

TEST(every_set_of_axes_matches_for_every_type) {
    for (int i = 0; i < LENGTH(reductions); i++)
        for (gy_dtype dtype = GY_F32; dtype <= reductions[i].last_type; dtype++)
            for (int choice = 2; choice < 16; choice++) {
                gy_axes axes = axes_of(choice / 2, choice % 2);
                reduction r = {reductions[i].op, &axes};
                gy_tensor x = random_tensor(dtype, GY_SHAPE(2, 3, 19), 1);
                assert_gives(TRIAL(reduce, TENSORS(x), &r, .label = reductions[i].name),
                             TENSORS(plain_reduction(r, x, choice / 2)));
            }
}

TEST(reductions_have_derivatives) {
    tensors x = TENSORS(random_tensor(GY_F64, GY_SHAPE(2, 3, 2), 2));
    const gy_axes *choices[] = {NULL, GY_AXES(1), GY_AXES(0, 2), GY_KEEP_AXES(-1)};
    for (int i = 0; i < LENGTH(reductions); i++)
        for (int k = 0; k < LENGTH(choices); k++) {
            reduction r = {reductions[i].op, choices[k]};
            assert_derivatives(TRIAL(reduce, x, &r, .label = reductions[i].name), 2);
        }
}

TEST(null_means_all_axes_and_an_empty_list_none) {
    gy_tensor x = MATRIX(2, 2, 1, 2, 3, 4);
    assert_gives(REDUCE(gy_reduce_sum, NULL, x), TENSORS(REAL(10)));
    assert_gives(REDUCE(gy_reduce_sum, &(gy_axes){0}, x), TENSORS(x));
    assert_gives(REDUCE(gy_reduce_mean, NULL, REAL(3)), TENSORS(REAL(3)));
}

TEST(no_elements_give_the_neutral_value) {
    const double lowest[] = {-INFINITY, -INFINITY, INT32_MIN, -0x1p63, 0, 0};
    const double highest[] = {INFINITY, INFINITY, INT32_MAX, 0x1p63, 255, 1};
    for (gy_dtype d = GY_F32; d <= GY_BOOL; d++) {
        gy_tensor x = zero_tensor(d, GY_SHAPE(0, 2));
        assert_gives(REDUCE(gy_reduce_max, NULL, x), TENSORS(SCALAR(d, lowest[d])));
        assert_gives(REDUCE(gy_reduce_min, GY_AXES(0), x),
                     TENSORS(VECTOR(d, highest[d], highest[d])));
        assert_gives(REDUCE(gy_reduce_max, GY_AXES(1), x), TENSORS(zero_tensor(d, GY_SHAPE(0))));
        assert_gives(REDUCE(gy_reduce_sum, NULL, x), TENSORS(SCALAR(type_of_sum(d), 0)));
    }
    gy_tensor x = zero_tensor(GY_F64, GY_SHAPE(0, 2));
    assert_gives(REDUCE(gy_reduce_mean, NULL, x), TENSORS(REAL(NAN)));
    assert_gives(REDUCE(gy_logsumexp, NULL, x), TENSORS(REAL(-INFINITY)));
    for (int i = 0; i < LENGTH(reductions); i++)
        assert_gives(gradient_of(REDUCE(reductions[i].op, NULL, x)), TENSORS(x));
}

TEST(ties_share_the_gradient_and_nan_wins) {
    gy_tensor x = REALS(3, 1, 3, 1, 3);
    assert_gives(gradient_of(REDUCE(gy_reduce_max, NULL, x)),
                 TENSORS(REALS(1.0 / 3, 0, 1.0 / 3, 0, 1.0 / 3)));
    assert_gives(gradient_of(REDUCE(gy_reduce_min, NULL, x)), TENSORS(REALS(0, 0.5, 0, 0.5, 0)));
    assert_gives(REDUCE(gy_reduce_max, NULL, REALS(1, NAN, 2)), TENSORS(REAL(NAN)));
    assert_gives(REDUCE(gy_reduce_min, NULL, REALS(1, NAN, 2)), TENSORS(REAL(NAN)));
}

TEST(a_long_f32_sum_keeps_its_accuracy) {
    enum { N = 1000000 };
    gy_tensor x = zero_tensor(GY_F32, GY_SHAPE(N));
    for (int i = 0; i < N; i++) set_element(x, i, 0.1);
    trial c = REDUCE(gy_reduce_mean, NULL, x);
    c.threads = 2;
    assert_gives(c, TENSORS(SCALAR(GY_F32, 0.1)));
}

TEST(bad_axes_and_types_are_errors) {
    gy_tensor x = MATRIX(1, 2, 1, 2);
    assert_fails(REDUCE(gy_reduce_sum, GY_AXES(2), x), GY_INVALID, "sum", "axis 2");
    assert_fails(REDUCE(gy_reduce_max, GY_AXES(-3), x), GY_INVALID, "max", "axis -3");
    assert_fails(REDUCE(gy_reduce_sum, GY_AXES(1, -1), x), GY_INVALID, "sum", "repeated");
    assert_fails(REDUCE(gy_reduce_sum, (&(gy_axes){.count = 99}), x), GY_INVALID, "sum");
    assert_fails(REDUCE(gy_logsumexp, NULL, INDICES(1, 2)), GY_INVALID, "logsumexp", "i64");
}

typedef struct along {
    gy_value (*op)(gy_value, int64_t);
    int64_t axis;
} along;

FN(apply_along) {
    const along *a = user;
    return a->op(gy_at(in, 0), a->axis);
}

#define ALONG(op, axis, x) TRIAL(apply_along, TENSORS(x), &(along){op, axis}, .label = #op)

TEST(softmax_normalises_each_axis) {
    for (gy_dtype d = GY_F32; d <= GY_F64; d++) {
        gy_shape shape = GY_SHAPE(2, 2);
        gy_tensor x = TENSOR(d, shape, 0, log(3), log(4), log(6));
        assert_gives(ALONG(gy_softmax, -1, x), TENSORS(TENSOR(d, shape, 0.25, 0.75, 0.4, 0.6)));
        assert_gives(ALONG(gy_log_softmax, 0, x),
                     TENSORS(TENSOR(d, shape, log(0.2), -log(3), log(0.8), log(2.0 / 3))));
        gy_tensor empty = zero_tensor(d, GY_SHAPE(2, 0));
        assert_gives(ALONG(gy_softmax, 1, empty), TENSORS(empty));
    }
    gy_tensor x = random_tensor(GY_F64, GY_SHAPE(2, 3, 2), 3);
    for (int axis = 0; axis < 3; axis++) {
        assert_derivatives(ALONG(gy_softmax, axis, x), 2);
        assert_derivatives(ALONG(gy_log_softmax, axis, x), 2);
    }
    assert_fails(ALONG(gy_softmax, 3, x), GY_INVALID, "softmax", "axis 3");
}

TEST(huge_and_masked_logits_are_safe) {
    gy_tensor x = VECTOR(GY_F32, 1e8, -INFINITY, 1e8);
    assert_gives(ALONG(gy_softmax, 0, x), TENSORS(VECTOR(GY_F32, 0.5, 0, 0.5)));
    assert_gives(ALONG(gy_log_softmax, 0, x), TENSORS(VECTOR(GY_F32, -log(2), -INFINITY, -log(2))));
    assert_gives(gradient_of(REDUCE(gy_logsumexp, NULL, x)), TENSORS(VECTOR(GY_F32, 0.5, 0, 0.5)));
    assert_gives(REDUCE(gy_logsumexp, GY_AXES(1),
                        MATRIX(3, 2, 1000, 1000, -INFINITY, -INFINITY, INFINITY, 0)),
                 TENSORS(REALS(1000 + log(2), -INFINITY, INFINITY)));
}

TEST(cumsum_runs_along_an_axis) {
    gy_shape shape = GY_SHAPE(2, 3);
    for (gy_dtype d = GY_F32; d <= GY_U8; d++) {
        gy_tensor x = TENSOR(d, shape, 1, 2, 3, 4, 5, 6), empty = zero_tensor(d, GY_SHAPE(0, 2));
        gy_dtype sum = type_of_sum(d);
        assert_gives(ALONG(gy_cumsum, 0, x), TENSORS(TENSOR(sum, shape, 1, 2, 3, 5, 7, 9)));
        assert_gives(ALONG(gy_cumsum, -1, x), TENSORS(TENSOR(sum, shape, 1, 3, 6, 4, 9, 15)));
        assert_gives(ALONG(gy_cumsum, 0, empty), TENSORS(zero_tensor(sum, empty.shape)));
    }
    assert_derivatives(ALONG(gy_cumsum, 1, random_tensor(GY_F64, GY_SHAPE(2, 3, 2), 4)), 2);
    assert_fails(ALONG(gy_cumsum, 0, REAL(1)), GY_INVALID, "cumsum", "axis 0");
}

TEST(sums_and_means_of_integers_neither_wrap_nor_round) {
    gy_tensor x = TENSOR(GY_I32, GY_SHAPE(4, 2), 1, 2, -1, -2, -3, -1, INT32_MAX, INT32_MAX);
    assert_gives(REDUCE(gy_reduce_mean, GY_AXES(1), x), TENSORS(REALS(1.5, -1.5, -2, INT32_MAX)));
    assert_gives(REDUCE(gy_reduce_sum, GY_AXES(1), x),
                 TENSORS(INDICES(3, -3, -4, 2.0 * INT32_MAX)));
    assert_gives(REDUCE(gy_reduce_mean, NULL, VECTOR(GY_U8, 200, 203)), TENSORS(REAL(201.5)));
    assert_gives(ALONG(gy_cumsum, 0, VECTOR(GY_U8, 200, 203)), TENSORS(INDICES(200, 403)));
    assert_gives(REDUCE(gy_reduce_mean, NULL, VECTOR(GY_BOOL, 1, 1, 0, 1)),
                 TENSORS(SCALAR(GY_F32, 0.75)));
    assert_gives(REDUCE(gy_reduce_mean, NULL, zero_tensor(GY_I64, GY_SHAPE(0))),
                 TENSORS(REAL(NAN)));
}

TEST(argmax_takes_the_first_maximum) {
    for (gy_dtype d = GY_F32; d <= GY_U8; d++) {
        gy_tensor x = TENSOR(d, GY_SHAPE(2, 3), 1, 7, 7, 4, 0, 7);
        assert_gives(ALONG(gy_argmax, 0, x), TENSORS(INDICES(1, 0, 0)));
        assert_gives(ALONG(gy_argmax, -1, x), TENSORS(INDICES(1, 2)));
    }
    assert_gives(ALONG(gy_argmax, 0, REALS(NAN, -3, NAN, -2, NAN)), TENSORS(INDEX(0)));
    assert_gives(ALONG(gy_argmax, 0, REALS(1, INFINITY, NAN, 2, NAN)), TENSORS(INDEX(2)));
    assert_gives(ALONG(gy_argmax, 0, REALS(-INFINITY, -INFINITY)), TENSORS(INDEX(0)));
    gy_tensor empty = zero_tensor(GY_F64, GY_SHAPE(0, 2));
    assert_gives(ALONG(gy_argmax, 1, empty), TENSORS(zero_tensor(GY_I64, GY_SHAPE(0))));
    assert_fails(ALONG(gy_argmax, 0, empty), GY_INVALID, "argmax", "empty");
}

static gy_value ascending(gy_value x, int64_t axis) { return gy_argsort(x, axis, false); }
static gy_value descending(gy_value x, int64_t axis) { return gy_argsort(x, axis, true); }

TEST(argsort_is_stable_in_both_directions) {
    enum { N = 300 };
    for (gy_dtype d = GY_F32; d <= GY_U8; d++) {
        gy_tensor keys = random_tensor(GY_U8, GY_SHAPE(N, 2), 5), x = zero_tensor(d, keys.shape);
        gy_tensor up = zero_tensor(GY_I64, keys.shape), down = zero_tensor(GY_I64, keys.shape);
        for (int64_t i = 0; i < gy_shape_count(keys.shape); i++) {
            double key = element_at(keys, i);
            int64_t below = 0, above = 0, row = i / 2;
            for (int64_t k = i % 2; k < gy_shape_count(keys.shape); k += 2) {
                bool earlier_tie = element_at(keys, k) == key && k < i;
                below += element_at(keys, k) < key || earlier_tie;
                above += element_at(keys, k) > key || earlier_tie;
            }
            set_element(x, i, key);
            set_element(up, 2 * below + i % 2, (double)row);
            set_element(down, 2 * above + i % 2, (double)row);
        }
        assert_gives(ALONG(ascending, 0, x), TENSORS(up));
        assert_gives(ALONG(descending, -2, x), TENSORS(down));
    }
    gy_tensor x = REALS(NAN, INFINITY, -1, NAN), empty = zero_tensor(GY_I64, GY_SHAPE(2, 0));
    assert_gives(ALONG(ascending, 0, x), TENSORS(INDICES(2, 1, 0, 3)));
    assert_gives(ALONG(descending, 0, x), TENSORS(INDICES(0, 3, 1, 2)));
    assert_gives(ALONG(ascending, 1, empty), TENSORS(empty));
}

FN(two_levels) { return gy_logsumexp(gy_logsumexp(gy_at(in, 0), GY_AXES(1)), NULL); }

TEST(impossible_terms_do_not_spoil_the_gradient_of_logsumexp) {
    gy_tensor x = {GY_F64, GY_SHAPE(2, 2), (double[]){-INFINITY, -INFINITY, log(1), log(3)}};
    gy_tensor shares = {GY_F64, GY_SHAPE(2, 2), (double[]){0, 0, 0.25, 0.75}};
    assert_gives(TRIAL(two_levels, TENSORS(x)), TENSORS(REAL(log(4))));
    assert_gives(gradient_of(TRIAL(two_levels, TENSORS(x))), TENSORS(shares));
}

FN(sum_empty_rows) {
    gy_value rows = gy_zeros(t, GY_F64, GY_SHAPE(INT64_C(1) << 50, 0));
    return gy_reduce_sum(gy_cumsum(rows, 1), NULL);
}

TEST(a_running_sum_of_nothing_takes_no_time) {
    assert_gives(TRIAL(sum_empty_rows), TENSORS(REAL(0)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_set_of_axes_matches_for_every_type),
        cmocka_unit_test(reductions_have_derivatives),
        cmocka_unit_test(null_means_all_axes_and_an_empty_list_none),
        cmocka_unit_test(no_elements_give_the_neutral_value),
        cmocka_unit_test(ties_share_the_gradient_and_nan_wins),
        cmocka_unit_test(a_long_f32_sum_keeps_its_accuracy),
        cmocka_unit_test(bad_axes_and_types_are_errors),
        cmocka_unit_test(softmax_normalises_each_axis),
        cmocka_unit_test(huge_and_masked_logits_are_safe),
        cmocka_unit_test(cumsum_runs_along_an_axis),
        cmocka_unit_test(sums_and_means_of_integers_neither_wrap_nor_round),
        cmocka_unit_test(argmax_takes_the_first_maximum),
        cmocka_unit_test(argsort_is_stable_in_both_directions),
        cmocka_unit_test(impossible_terms_do_not_spoil_the_gradient_of_logsumexp),
        cmocka_unit_test(a_running_sum_of_nothing_takes_no_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
