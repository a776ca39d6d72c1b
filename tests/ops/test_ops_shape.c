/* Ops that move elements about, for every type, with fixed and with run-time sizes and offsets. */
#include "support/harness.h"

/* 0, 1, 2, ... in that shape. */
static gy_tensor counting(gy_dtype dtype, gy_shape shape) {
    gy_tensor x = zero_tensor(dtype, shape);
    for (int64_t i = 0; i < gy_shape_count(shape); i++) set_element(x, i, (double)i);
    return x;
}

static gy_tensor retyped(gy_tensor x, gy_dtype dtype) {
    return tensor_of(dtype, x.shape, x.data, gy_shape_count(x.shape));
}

/* The functions below get x, and two numbers that are run-time sizes in open modes. */
typedef struct numbers {
    int64_t first, second;
    bool at_run_time;
} numbers;

static int64_t number(gy_value in, void *user, int which) {
    const numbers *n = user;
    if (n->at_run_time) return gy_dim_from(gy_at(in, 1 + which), 8);
    return which ? n->second : n->first;
}

static trial moving(trial c, gy_tensor x, int64_t first, int64_t second, bool at_run_time) {
    gy_tensor *inputs = lasting_memory(3 * sizeof *inputs);
    numbers *n = lasting_memory(sizeof *n);
    *n = (numbers){first, second, at_run_time};
    inputs[0] = x;
    inputs[1] = INDEX((double)first);
    inputs[2] = INDEX((double)second);
    c.inputs = (tensors){inputs, 3};
    c.user = n;
    return c;
}

static void check_move(trial c, gy_shape shape, int64_t first, int64_t second, gy_tensor expected) {
    for (int late = 0; late <= (first >= 0 && second >= 0); late++) {
        for (gy_dtype d = GY_F32; d <= GY_BOOL; d++)
            assert_gives(moving(c, counting(d, shape), first, second, late),
                         TENSORS(retyped(expected, d)));
        assert_derivatives(moving(c, counting(GY_F64, shape), first, second, late), 2);
    }
}

static void check_refusal(trial c, int64_t first, int64_t second, gy_status status,
                          const char *name) {
    for (int late = 0; late <= (first >= 0 && second >= 0); late++)
        assert_fails(moving(c, counting(GY_F32, GY_SHAPE(2, 3)), first, second, late), status,
                     name);
}

static gy_tensor nothing(int64_t rows, int64_t columns) {
    return zero_tensor(GY_F64, GY_SHAPE(rows, columns));
}

FN(reshape) { return gy_reshape(gy_at(in, 0), GY_SHAPE(number(in, user, 0), number(in, user, 1))); }

TEST(reshape_keeps_the_order) {
    check_move(TRIAL(reshape), GY_SHAPE(2, 3), 3, 2, MATRIX(3, 2, 0, 1, 2, 3, 4, 5));
    check_move(TRIAL(reshape), GY_SHAPE(2, 1, 2), GY_ANY, 1, MATRIX(4, 1, 0, 1, 2, 3));
    check_move(TRIAL(reshape), GY_SCALAR, 1, 1, MATRIX(1, 1, 0));
    check_move(TRIAL(reshape), GY_SHAPE(0, 3), 5, 0, nothing(5, 0));
    check_move(TRIAL(reshape), GY_SHAPE(0, 3), 2, GY_ANY, nothing(2, 0));
    check_refusal(TRIAL(reshape), 2, 2, GY_INVALID, "reshape");
    check_refusal(TRIAL(reshape), 4, GY_ANY, GY_INVALID, "reshape");
    check_refusal(TRIAL(reshape), 0, GY_ANY, GY_INVALID, "reshape");
    check_refusal(TRIAL(reshape), GY_ANY, GY_ANY, GY_INVALID, "reshape");
}

FN(broadcast) {
    return gy_broadcast(gy_at(in, 0), GY_SHAPE(number(in, user, 0), number(in, user, 1)));
}

TEST(broadcast_stretches_ones_and_adds_axes) {
    trial c = TRIAL(broadcast, .broadcasts = true);
    check_move(c, GY_SHAPE(3), 2, 3, MATRIX(2, 3, 0, 1, 2, 0, 1, 2));
    check_move(c, GY_SHAPE(2, 1), 2, 3, MATRIX(2, 3, 0, 0, 0, 1, 1, 1));
    check_move(c, GY_SHAPE(1, 2), 0, 2, nothing(0, 2));
    check_refusal(c, 2, 4, GY_INVALID, "broadcast");
    check_refusal(c, 2, 1, GY_INVALID, "broadcast");
}

FN(ensure_shape) {
    return gy_ensure_shape(gy_at(in, 0), GY_SHAPE(number(in, user, 0), number(in, user, 1)));
}

FN(ensured_size) { return gy_int(t, gy_dim(ensure_shape(t, in, user), 1)); }

TEST(ensure_shape_checks_and_fixes_sizes) {
    check_move(TRIAL(ensure_shape), GY_SHAPE(1, 2), 1, 2, MATRIX(1, 2, 0, 1));
    assert_gives(moving(TRIAL(ensured_size), nothing(2, 3), GY_ANY, 3, false), TENSORS(INDEX(3)));
    check_refusal(TRIAL(ensure_shape), 2, 4, GY_INVALID, "ensure_shape");
    assert_fails(moving(TRIAL(ensure_shape), REALS(1), GY_ANY, GY_ANY, false), GY_INVALID,
                 "ensure_shape");
}

FN(expand) { return gy_expand_dims(gy_at(in, 0), number(in, user, 0)); }

FN(squeeze) { return gy_squeeze(gy_at(in, 0), number(in, user, 0)); }

TEST(axes_of_size_one_come_and_go) {
    check_move(TRIAL(expand), GY_SHAPE(2), 0, GY_ANY, MATRIX(1, 2, 0, 1));
    check_move(TRIAL(expand), GY_SHAPE(2), -1, GY_ANY, MATRIX(2, 1, 0, 1));
    check_move(TRIAL(squeeze), GY_SHAPE(1, 2, 1), -1, GY_ANY, MATRIX(1, 2, 0, 1));
    check_refusal(TRIAL(expand), 3, GY_ANY, GY_INVALID, "expand_dims");
    check_refusal(TRIAL(squeeze), 0, GY_ANY, GY_INVALID, "squeeze");
    gy_tensor deepest = counting(GY_F32, GY_SHAPE(1, 1, 1, 1, 1, 1, 1, 1));
    assert_fails(moving(TRIAL(expand), deepest, 0, 0, false), GY_INVALID, "expand_dims", "8 axes");
}

FN(swap_last_two) { return gy_transpose(gy_at(in, 0), NULL); }

FN(permute) { return gy_transpose(gy_at(in, 0), GY_AXES(number(in, user, 0), 0, 1)); }

FN(reshape_transposed) { return gy_reshape(swap_last_two(t, in, user), GY_SHAPE(GY_ANY)); }

FN(reverse) { return gy_reverse(gy_at(in, 0), number(in, user, 0)); }

TEST(transpose_and_reverse_reorder) {
    gy_shape cube = GY_SHAPE(2, 2, 2);
    check_move(TRIAL(swap_last_two), GY_SHAPE(2, 3), -1, -1, MATRIX(3, 2, 0, 3, 1, 4, 2, 5));
    check_move(TRIAL(swap_last_two), cube, -1, -1, TENSOR(GY_F64, cube, 0, 2, 1, 3, 4, 6, 5, 7));
    check_move(TRIAL(swap_last_two), GY_SHAPE(0, 3), -1, -1, nothing(3, 0));
    check_move(TRIAL(permute), cube, -1, -1, TENSOR(GY_F64, cube, 0, 2, 4, 6, 1, 3, 5, 7));
    check_move(TRIAL(reshape_transposed), GY_SHAPE(2, 3), -1, -1, REALS(0, 3, 1, 4, 2, 5));
    check_move(TRIAL(reverse), GY_SHAPE(2, 3), 0, -1, MATRIX(2, 3, 3, 4, 5, 0, 1, 2));
    check_move(TRIAL(reverse), GY_SHAPE(2, 3), -1, -1, MATRIX(2, 3, 2, 1, 0, 5, 4, 3));
    check_move(TRIAL(reverse), GY_SHAPE(0, 3), 0, -1, nothing(0, 3));
    check_refusal(TRIAL(permute), 2, -1, GY_INVALID, "transpose");
    check_refusal(TRIAL(reverse), 2, -1, GY_INVALID, "reverse");
    assert_fails(moving(TRIAL(permute), counting(GY_F32, cube), 0, 0, false), GY_INVALID,
                 "transpose");
    assert_fails(TRIAL(swap_last_two, TENSORS(REALS(1, 2))), GY_INVALID, "transpose");
}

FN(slice) { return gy_slice(gy_at(in, 0), -1, number(in, user, 0), number(in, user, 1)); }

FN(slice_rest) { return gy_slice(gy_at(in, 0), 0, number(in, user, 0), GY_ANY); }

TEST(slice_takes_a_run_of_entries) {
    check_move(TRIAL(slice), GY_SHAPE(2, 3), 1, 2, MATRIX(2, 2, 1, 2, 4, 5));
    check_move(TRIAL(slice), GY_SHAPE(2, 3), 3, 0, nothing(2, 0));
    check_move(TRIAL(slice_rest), GY_SHAPE(3, 2), 1, 0, MATRIX(2, 2, 2, 3, 4, 5));
    check_move(TRIAL(slice_rest), GY_SHAPE(3, 2), 3, 0, nothing(0, 2));
    check_refusal(TRIAL(slice), 2, 2, GY_OUT_OF_RANGE, "slice");
    check_refusal(TRIAL(slice), 4, 0, GY_OUT_OF_RANGE, "slice");
    check_refusal(TRIAL(slice_rest), 3, 0, GY_OUT_OF_RANGE, "slice");
    assert_fails(moving(TRIAL(slice), nothing(2, 3), INT64_MAX, 2, false), GY_OUT_OF_RANGE,
                 "slice");
}

/* Writes the first entries further on, so that source and target overlap. */
FN(shift) {
    gy_value x = gy_at(in, 0);
    return gy_update_slice(x, 1, number(in, user, 0), gy_slice(x, 1, 0, number(in, user, 1)));
}

FN(update_and_keep) {
    gy_value x = gy_neg(gy_at(in, 0));
    return GY_TUPLE(t, gy_update_slice(x, 0, 1, gy_at(in, 1)), gy_square(x));
}

TEST(update_slice_leaves_its_operand_alone) {
    check_move(TRIAL(shift), GY_SHAPE(2, 3), 1, 2, MATRIX(2, 3, 0, 0, 1, 3, 3, 4));
    check_move(TRIAL(shift), GY_SHAPE(1, 3), 3, 0, MATRIX(1, 3, 0, 1, 2));
    check_refusal(TRIAL(shift), 2, 2, GY_OUT_OF_RANGE, "update_slice");
    assert_gives(TRIAL(update_and_keep, TENSORS(REALS(1, 2, 3), REALS(9))),
                 TENSORS(REALS(-1, 9, -3), REALS(1, 4, 9)));
    assert_fails(TRIAL(update_and_keep, TENSORS(nothing(2, 3), nothing(1, 2))), GY_INVALID,
                 "update_slice");
}

FN(rotate) {
    gy_value x = gy_at(in, 0);
    int64_t cut = number(in, user, 0);
    return gy_concat(GY_TUPLE(t, gy_slice(x, 1, cut, GY_ANY), gy_slice(x, 1, 0, cut), x), -1);
}

FN(stack_with_reversed) {
    gy_value x = gy_at(in, 0);
    return gy_stack(GY_TUPLE(t, x, gy_reverse(x, 0)), number(in, user, 0));
}

FN(concat_all) { return gy_concat(in, 0); }

FN(stack_all) { return gy_stack(in, 0); }

TEST(concat_and_stack_join_a_tuple) {
    check_move(TRIAL(rotate), GY_SHAPE(2, 2), 1, 0, MATRIX(2, 4, 1, 0, 0, 1, 3, 2, 2, 3));
    check_move(TRIAL(rotate), GY_SHAPE(1, 2), 0, 0, MATRIX(1, 4, 0, 1, 0, 1));
    check_move(TRIAL(stack_with_reversed), GY_SHAPE(3), 0, -1, MATRIX(2, 3, 0, 1, 2, 2, 1, 0));
    check_move(TRIAL(stack_with_reversed), GY_SHAPE(3), -1, -1, MATRIX(3, 2, 0, 2, 1, 1, 2, 0));
    assert_gives(TRIAL(stack_all, TENSORS(REAL(4))), TENSORS(REALS(4)));
    assert_fails(TRIAL(concat_all, NO_INPUTS), GY_INVALID, "concat");
    assert_fails(TRIAL(concat_all, TENSORS(nothing(2, 3), nothing(2, 4))), GY_INVALID, "concat",
                 "3", "4");
    assert_fails(TRIAL(concat_all, TENSORS(nothing(2, 3), REALS(1))), GY_INVALID, "concat");
    assert_fails(TRIAL(concat_all, TENSORS(REALS(1), INDICES(1))), GY_INVALID, "f64", "i64");
    assert_fails(TRIAL(stack_all, TENSORS(REALS(1), REALS(1, 2))), GY_INVALID, "stack");
}

FN(last_part) {
    int64_t parts = number(in, user, 0);
    return gy_at(gy_split(gy_at(in, 0), 1, parts), parts - 1);
}

TEST(split_makes_equal_parts) {
    check_move(TRIAL(last_part), GY_SHAPE(2, 4), 2, -1, MATRIX(2, 2, 2, 3, 6, 7));
    check_move(TRIAL(last_part), GY_SHAPE(2, 0), 3, -1, nothing(2, 0));
    check_refusal(TRIAL(last_part), 2, -1, GY_INVALID, "split");
    check_refusal(TRIAL(last_part), 0, -1, GY_INVALID, "split");
}

FN(pad) { return gy_pad(gy_at(in, 0), 1, number(in, user, 0), number(in, user, 1), GY_NONE); }

FN(pad_with) { return gy_pad(gy_at(in, 0), 0, 1, 2, gy_at(in, 1)); }

FN(tile) { return gy_tile(gy_at(in, 0), -1, number(in, user, 0)); }

TEST(pad_and_tile_lengthen_an_axis) {
    check_move(TRIAL(pad), GY_SHAPE(2, 2), 1, 2, MATRIX(2, 5, 0, 0, 1, 0, 0, 0, 2, 3, 0, 0));
    check_move(TRIAL(pad), GY_SHAPE(2, 0), 0, 1, MATRIX(2, 1, 0, 0));
    trial filled = TRIAL(pad_with, TENSORS(REALS(1, 2), REAL(7)));
    assert_gives(filled, TENSORS(REALS(7, 1, 2, 7, 7)));
    assert_derivatives(filled, 2);
    assert_fails(TRIAL(pad_with, TENSORS(REALS(1, 2), REALS(7, 8))), GY_INVALID, "pad", "scalar");
    check_refusal(TRIAL(pad), -1, 0, GY_INVALID, "pad");
    check_move(TRIAL(tile), GY_SHAPE(2, 2), 2, 0, MATRIX(2, 4, 0, 1, 0, 1, 2, 3, 2, 3));
    check_move(TRIAL(tile), GY_SHAPE(2, 2), 0, 0, nothing(2, 0));
    check_refusal(TRIAL(tile), -1, 0, GY_INVALID, "tile");
}

FN(made) {
    gy_dtype dtype = *(gy_dtype *)user;
    gy_value x = gy_at(in, 0);
    return GY_TUPLE(t, gy_zeros(t, dtype, gy_shape_of(x)), gy_zeros_like(x),
                    gy_range(t, dtype, gy_dim(x, 0), gy_dim(x, -1)), gy_range(t, dtype, 0, 0));
}

TEST(zeros_and_ranges_take_run_time_sizes) {
    for (gy_dtype d = GY_F32; d <= GY_U8; d++)
        assert_gives(TRIAL(made, TENSORS(counting(GY_BOOL, GY_SHAPE(2, 3))), &d),
                     TENSORS(zero_tensor(d, GY_SHAPE(2, 3)), zero_tensor(GY_BOOL, GY_SHAPE(2, 3)),
                             VECTOR(d, 2, 3, 4), zero_tensor(d, GY_SHAPE(0))));
}

FN(sized_by_value) { return gy_range(t, GY_I64, 0, gy_dim_from(gy_at(in, 0), 4)); }

FN(one_longer) {
    gy_value n = gy_add(gy_dim_value(t, gy_dim(gy_at(in, 0), 0)), gy_int(t, 1));
    return GY_TUPLE(t, n, gy_zeros(t, GY_F64, GY_SHAPE(gy_dim_from(n, GY_ANY))));
}

TEST(sizes_and_values_convert_both_ways) {
    assert_gives(TRIAL(one_longer, TENSORS(REALS(5, 6))), TENSORS(INDEX(3), REALS(0, 0, 0)));
    for (gy_dtype d = GY_I32; d <= GY_U8; d++)
        assert_gives(TRIAL(sized_by_value, TENSORS(SCALAR(d, 4))), TENSORS(INDICES(0, 1, 2, 3)));
    assert_fails(TRIAL(sized_by_value, TENSORS(INDEX(5))), GY_OUT_OF_RANGE, "5", "4");
    assert_fails(TRIAL(sized_by_value, TENSORS(INDEX(-2))), GY_OUT_OF_RANGE, "-2");
    assert_fails(TRIAL(sized_by_value, TENSORS(REAL(2))), GY_INVALID, "integer");
    assert_fails(TRIAL(sized_by_value, TENSORS(INDICES(2, 2))), GY_INVALID, "scalar");
}

FN(huge_square) {
    int64_t n = gy_dim_from(gy_at(in, 0), GY_ANY);
    return gy_random_uniform(t, GY_F64, GY_SHAPE(n, n));
}

TEST(a_size_that_overflows_is_a_status) {
    assert_fails(TRIAL(huge_square, TENSORS(INDEX(0x1p32))), GY_OUT_OF_MEMORY, "");
    assert_fails(TRIAL(huge_square, TENSORS(INDEX(0x1p31))), GY_OUT_OF_MEMORY, "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reshape_keeps_the_order),
        cmocka_unit_test(broadcast_stretches_ones_and_adds_axes),
        cmocka_unit_test(ensure_shape_checks_and_fixes_sizes),
        cmocka_unit_test(axes_of_size_one_come_and_go),
        cmocka_unit_test(transpose_and_reverse_reorder),
        cmocka_unit_test(slice_takes_a_run_of_entries),
        cmocka_unit_test(update_slice_leaves_its_operand_alone),
        cmocka_unit_test(concat_and_stack_join_a_tuple),
        cmocka_unit_test(split_makes_equal_parts),
        cmocka_unit_test(pad_and_tile_lengthen_an_axis),
        cmocka_unit_test(zeros_and_ranges_take_run_time_sizes),
        cmocka_unit_test(sizes_and_values_convert_both_ways),
        cmocka_unit_test(a_size_that_overflows_is_a_status),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
