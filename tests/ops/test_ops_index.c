/* Gathers, scatters and one-hot codes, with indices of every integer type, in range or not. */
#include "support/harness.h"

FN(gather) { return gy_gather(gy_at(in, 0), *(int *)user, gy_at(in, 1)); }

FN(gather_along) { return gy_gather_along(gy_at(in, 0), *(int *)user, gy_at(in, 1)); }

FN(scatter_add) { return gy_scatter_add(gy_at(in, 0), *(int *)user, gy_at(in, 1), gy_at(in, 2)); }

FN(one_hot) { return gy_one_hot(gy_at(in, 0), 3, *(gy_dtype *)user); }

static int rows = 0, columns = -1;

static gy_tensor table(gy_dtype dtype) { return TENSOR(dtype, GY_SHAPE(3, 2), 0, 1, 2, 3, 4, 5); }

TEST(gather_replaces_the_axis_with_those_of_the_indices) {
    for (gy_dtype d = GY_F32; d <= GY_BOOL; d++)
        for (gy_dtype i = GY_I32; i <= GY_U8; i++) {
            assert_gives(TRIAL(gather, TENSORS(table(d), VECTOR(i, 2, 0, 2)), &rows),
                         TENSORS(TENSOR(d, GY_SHAPE(3, 2), 4, 5, 0, 1, 4, 5)));
            assert_gives(TRIAL(gather, TENSORS(table(d), SCALAR(i, 0)), &columns),
                         TENSORS(VECTOR(d, 0, 2, 4)));
            assert_gives(
                TRIAL(gather, TENSORS(table(d), TENSOR(i, GY_SHAPE(2, 1), 1, 0)), &columns),
                TENSORS(TENSOR(d, GY_SHAPE(3, 2, 1), 1, 0, 3, 2, 5, 4)));
        }
}

TEST(gather_along_picks_within_each_row) {
    for (gy_dtype d = GY_F32; d <= GY_BOOL; d++)
        for (gy_dtype i = GY_I32; i <= GY_U8; i++) {
            gy_tensor picks = TENSOR(i, GY_SHAPE(3, 1), 0, 1, 0);
            assert_gives(TRIAL(gather_along, TENSORS(table(d), picks), &columns),
                         TENSORS(TENSOR(d, picks.shape, 0, 3, 4)));
            picks = TENSOR(i, GY_SHAPE(2, 2), 2, 0, 0, 0);
            assert_gives(TRIAL(gather_along, TENSORS(table(d), picks), &rows),
                         TENSORS(TENSOR(d, picks.shape, 4, 1, 0, 1)));
        }
}

TEST(scatter_adds_up_repeated_indices) {
    for (gy_dtype d = GY_F32; d <= GY_U8; d++)
        for (gy_dtype i = GY_I32; i <= GY_U8; i++) {
            assert_gives(TRIAL(scatter_add, TENSORS(table(d), VECTOR(i, 2, 0, 2), table(d)), &rows),
                         TENSORS(TENSOR(d, GY_SHAPE(3, 2), 2, 4, 2, 3, 8, 11)));
            assert_gives(
                TRIAL(scatter_add, TENSORS(table(d), SCALAR(i, 1), VECTOR(d, 1, 2, 3)), &columns),
                TENSORS(TENSOR(d, GY_SHAPE(3, 2), 0, 2, 2, 5, 4, 8)));
        }
}

FN(squared) {
    const trial *inner = user;
    return gy_square(inner->fn(t, in, inner->user));
}

static void check_derivatives(trial c) {
    trial outer = c;
    outer.fn = squared;
    outer.user = &c;
    assert_derivatives(outer, 2);
}

TEST(indexing_has_derivatives) {
    gy_tensor x = table(GY_F64), square = TENSOR(GY_I32, GY_SHAPE(2, 2), 1, 0, 1, 1);
    gy_tensor picks = TENSOR(GY_I64, GY_SHAPE(3, 2), 1, 1, 0, 1, 1, 0);
    for (int axis = 0; axis < 2; axis++) {
        check_derivatives(TRIAL(gather, TENSORS(x, square), &axis));
        check_derivatives(TRIAL(gather, TENSORS(x, INDEX(1)), &axis));
        check_derivatives(TRIAL(gather_along, TENSORS(x, picks), &axis));
        gy_tensor updates = random_tensor(GY_F64, axis ? GY_SHAPE(3, 2, 2) : GY_SHAPE(2, 2, 2), 1);
        check_derivatives(TRIAL(scatter_add, TENSORS(x, square, updates), &axis));
    }
}

TEST(no_indices_touch_nothing) {
    gy_tensor x = table(GY_F64), none = zero_tensor(GY_I64, GY_SHAPE(0));
    gy_tensor empty = zero_tensor(GY_F64, GY_SHAPE(0, 2));
    assert_gives(TRIAL(gather, TENSORS(x, none), &rows), TENSORS(empty));
    assert_gives(TRIAL(gather, TENSORS(empty, none), &rows), TENSORS(empty));
    assert_gives(gradient_of(TRIAL(gather, TENSORS(x, none), &rows)),
                 TENSORS(zero_tensor(GY_F64, x.shape)));
    assert_gives(TRIAL(gather_along, TENSORS(x, zero_tensor(GY_I32, empty.shape)), &rows),
                 TENSORS(empty));
    assert_gives(TRIAL(scatter_add, TENSORS(x, none, empty), &rows), TENSORS(x));
    assert_gives(TRIAL(one_hot, TENSORS(none), &(gy_dtype){GY_U8}),
                 TENSORS(zero_tensor(GY_U8, GY_SHAPE(0, 3))));
    assert_fails(TRIAL(gather, TENSORS(empty, INDEX(0)), &rows), GY_OUT_OF_RANGE, "gather");
}

TEST(one_hot_adds_a_last_axis) {
    for (gy_dtype d = GY_F32; d <= GY_BOOL; d++)
        for (gy_dtype i = GY_I32; i <= GY_U8; i++)
            assert_gives(TRIAL(one_hot, TENSORS(VECTOR(i, 2, 0)), &d),
                         TENSORS(TENSOR(d, GY_SHAPE(2, 3), 0, 0, 1, 1, 0, 0)));
}

TEST(an_index_out_of_range_is_named) {
    const struct {
        double index;
        const char *text;
    } cases[] = {{3, "3"}, {-1, "-1"}, {0x1p32, "4294967296"}, {-0x1p63, "-9223372036854775808"}};
    gy_tensor x = table(GY_F32);
    for (int i = 0; i < LENGTH(cases); i++) {
        gy_tensor bad = INDICES(0, cases[i].index, 0);
        const char *text = cases[i].text;
        assert_fails(TRIAL(gather, TENSORS(x, bad), &rows), GY_OUT_OF_RANGE, "gather", text);
        assert_fails(TRIAL(gather_along, TENSORS(REALS(1, 2, 3), bad), &rows), GY_OUT_OF_RANGE,
                     "gather_along", text);
        assert_fails(TRIAL(scatter_add, TENSORS(x, bad, x), &rows), GY_OUT_OF_RANGE, "scatter_add",
                     text);
        assert_fails(TRIAL(one_hot, TENSORS(bad), &(gy_dtype){GY_F32}), GY_OUT_OF_RANGE, "one_hot",
                     text);
    }
    gy_tensor within_the_tensor = TENSOR(GY_I32, GY_SHAPE(3, 1), 2, 0, 0);
    assert_fails(TRIAL(gather_along, TENSORS(x, within_the_tensor), &columns), GY_OUT_OF_RANGE,
                 "2");
}

TEST(wrong_types_and_shapes_are_errors) {
    gy_tensor x = table(GY_F64);
    assert_fails(TRIAL(gather, TENSORS(x, REALS(0)), &rows), GY_INVALID, "gather", "f64");
    assert_fails(TRIAL(gather, TENSORS(x, VECTOR(GY_BOOL, 0)), &rows), GY_INVALID, "bool");
    assert_fails(TRIAL(gather, TENSORS(x, INDEX(0)), &(int){2}), GY_INVALID, "gather", "axis 2");
    assert_fails(TRIAL(gather_along, TENSORS(x, INDICES(0)), &rows), GY_INVALID, "gather_along");
    assert_fails(TRIAL(gather_along, TENSORS(x, zero_tensor(GY_I64, GY_SHAPE(2, 2))), &columns),
                 GY_INVALID, "gather_along");
    assert_fails(TRIAL(scatter_add, TENSORS(x, INDICES(0, 1), x), &rows), GY_INVALID,
                 "scatter_add");
    assert_fails(TRIAL(one_hot, TENSORS(REALS(0)), &(gy_dtype){GY_F32}), GY_INVALID, "one_hot");
    gy_shape deep = GY_SHAPE(1, 1, 1, 1, 1);
    assert_fails(
        TRIAL(gather, TENSORS(zero_tensor(GY_F32, deep), zero_tensor(GY_I32, deep)), &rows),
        GY_INVALID, "gather", "8 axes");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gather_replaces_the_axis_with_those_of_the_indices),
        cmocka_unit_test(gather_along_picks_within_each_row),
        cmocka_unit_test(scatter_adds_up_repeated_indices),
        cmocka_unit_test(indexing_has_derivatives),
        cmocka_unit_test(no_indices_touch_nothing),
        cmocka_unit_test(one_hot_adds_a_last_axis),
        cmocka_unit_test(an_index_out_of_range_is_named),
        cmocka_unit_test(wrong_types_and_shapes_are_errors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
