/* Literals keep 64 bits until they meet a typed value, also in loops and branches. */
#include "support/functions.h"

FN(add_literals) {
    gy_value x = gy_at(in, 0);
    return GY_TUPLE(t, gy_add(x, gy_int(t, 2)), gy_sub(gy_mul(gy_int(t, 3), gy_int(t, 4)), x));
}

FN(add_given) { return gy_add(gy_at(in, 0), gy_scalar(t, *(double *)user)); }

FN(add_given_integer) { return gy_add(gy_at(in, 0), gy_int(t, *(int64_t *)user)); }

TEST(a_literal_takes_the_type_that_it_meets) {
    for (gy_dtype d = GY_F32; d <= GY_U8; d++)
        assert_gives(TRIAL(add_literals, TENSORS(SCALAR(d, 5))),
                     TENSORS(SCALAR(d, 7), SCALAR(d, 7)));
    assert_gives(TRIAL(add_given, TENSORS(REAL(0)), &(double){0.1}, .tolerance = 1e-18),
                 TENSORS(REAL(0.1)));
}

TEST(in_arithmetic_integers_give_way_to_a_float_literal_and_bools_to_any) {
    assert_gives(TRIAL(add_given, TENSORS(INDEX(1)), &(double){0.5}), TENSORS(REAL(1.5)));
    assert_gives(TRIAL(add_given, TENSORS(SCALAR(GY_U8, 1)), &(double){0.5}),
                 TENSORS(SCALAR(GY_F32, 1.5)));
    assert_gives(TRIAL(add_given_integer, TENSORS(SCALAR(GY_BOOL, 1)), &(int64_t){1}),
                 TENSORS(INDEX(2)));
}

FN(pad_with_half) { return gy_pad(gy_at(in, 0), 0, 1, 0, gy_scalar(t, 0.5)); }

TEST(a_literal_that_the_type_cannot_hold_is_an_error) {
    assert_fails(TRIAL(pad_with_half, TENSORS(INDICES(1))), GY_INVALID, "pad", "i64");
    assert_fails(TRIAL(add_given_integer, TENSORS(SCALAR(GY_U8, 1)), &(int64_t){256}), GY_INVALID,
                 "256", "u8");
    assert_fails(TRIAL(add_given_integer, TENSORS(SCALAR(GY_I32, 1)), &(int64_t){INT64_C(1) << 31}),
                 GY_INVALID, "i32");
}

FN(add_size) {
    int64_t size = gy_dim_from(gy_at(in, 1), GY_ANY);
    return gy_add(gy_at(in, 0), gy_dim_value(t, size));
}

FN(add_pair) { return gy_add(gy_at(in, 0), gy_stack(GY_TUPLE(t, gy_int(t, 1), gy_int(t, -1)), 0)); }

TEST(a_computed_literal_must_fit_too) {
    gy_tensor byte = SCALAR(GY_U8, 0), word = SCALAR(GY_I32, 0);
    assert_gives(TRIAL(add_size, TENSORS(byte, INDEX(255))), TENSORS(SCALAR(GY_U8, 255)));
    assert_fails(TRIAL(add_size, TENSORS(byte, INDEX(256))), GY_INVALID, "literal", "u8");
    assert_fails(TRIAL(add_size, TENSORS(word, INDEX(0x1p31))), GY_INVALID, "literal", "i32");
    assert_gives(TRIAL(add_pair, TENSORS(word)), TENSORS(VECTOR(GY_I32, 1, -1)));
    assert_fails(TRIAL(add_pair, TENSORS(byte)), GY_INVALID, "literal", "u8");
}

FN(among_themselves) {
    gy_value tiny = gy_sub(gy_add(gy_scalar(t, 1), gy_scalar(t, 0x1p-40)), gy_int(t, 1));
    gy_value big = gy_int(t, INT64_C(1) << 60);
    return GY_TUPLE(t, gy_div(gy_at(in, 0), tiny), gy_sub(gy_add(big, gy_int(t, 1)), big),
                    gy_div(gy_int(t, 1), gy_int(t, 4)), gy_mul(gy_at(in, 0), gy_sqrt(gy_int(t, 9))),
                    gy_less(gy_int(t, 1), gy_scalar(t, 1.5)), gy_bool(t, false));
}

TEST(arithmetic_on_literals_keeps_64_bits) {
    assert_gives(TRIAL(among_themselves, TENSORS(SCALAR(GY_F32, 1))),
                 TENSORS(SCALAR(GY_F32, 0x1p40), INDEX(1), REAL(0.25), SCALAR(GY_F32, 3),
                         SCALAR(GY_BOOL, 1), SCALAR(GY_BOOL, 0)));
}

FN(add_cast) { return gy_add(gy_at(in, 0), gy_cast(gy_scalar(t, 1), GY_F64)); }

FN(add_constant) { return gy_add(gy_at(in, 0), gy_constant(t, REAL(1))); }

TEST(casts_and_constants_are_typed) {
    assert_fails(TRIAL(add_cast, TENSORS(SCALAR(GY_F32, 1))), GY_INVALID, "f32", "f64");
    assert_fails(TRIAL(add_constant, TENSORS(SCALAR(GY_F32, 1))), GY_INVALID, "f32", "f64");
}

FN(other_operands) {
    gy_value x = gy_at(in, 0), one = gy_int(t, 1), first = gy_gather(x, 0, gy_int(t, 0));
    return GY_TUPLE(t, gy_where(is_positive(x), x, one), gy_clip(x, one, gy_scalar(t, 1.5)),
                    gy_pad(x, 0, 1, 0, one), gy_stack(GY_TUPLE(t, one, first), 0),
                    gy_div(x, gy_dim_value(t, gy_dim(x, 0))),
                    gy_mul(x, gy_where(is_positive(x), one, gy_scalar(t, 0.5))));
}

TEST(literals_fit_wherever_a_scalar_does) {
    assert_gives(TRIAL(other_operands, TENSORS(VECTOR(GY_F32, -4, 2))),
                 TENSORS(VECTOR(GY_F32, 1, 2), VECTOR(GY_F32, 1, 1.5), VECTOR(GY_F32, 1, -4, 2),
                         VECTOR(GY_F32, 1, -4), VECTOR(GY_F32, -2, 1), VECTOR(GY_F32, -2, 2)));
}

/* The type reaches the second leaf only by way of the first. */
FN(pass_along) {
    gy_value first = gy_at(in, 0);
    return GY_TUPLE(t, gy_add(first, gy_mul(captured(t, in, user), gy_trip(t))), first,
                    gy_add(gy_at(in, 2), gy_scalar(t, 0.5)), gy_int(t, 9));
}

FN(loop_from_literals) {
    gy_value x = gy_at(in, 0), zero = gy_int(t, 0);
    return repeat(t, gy_int(t, 4), pass_along, GY_TUPLE(t, gy_int(t, 1), zero, zero, x), &x);
}

TEST(a_loop_value_takes_the_type_that_the_body_gives_it) {
    for (gy_dtype d = GY_F32; d <= GY_F64; d++)
        assert_gives(TRIAL(loop_from_literals, TENSORS(SCALAR(d, 2))),
                     TENSORS(SCALAR(d, 13), SCALAR(d, 7), REAL(2), SCALAR(d, 9)));
    assert_derivatives(TRIAL(loop_from_literals, TENSORS(REAL(2))), 1);
}

FN(two) { return gy_int(t, 2); }

FN(half) { return gy_scalar(t, 0.5); }

FN(branch_to_literals) {
    gy_value x = gy_at(in, 0), p = is_positive(x);
    return GY_TUPLE(t, gy_cond(t, p, identity, two, x, NULL),
                    gy_mul(x, gy_cond(t, p, two, half, x, NULL)));
}

TEST(a_branch_value_takes_the_type_of_the_other_branch) {
    assert_gives(TRIAL(branch_to_literals, TENSORS(SCALAR(GY_F32, 3))),
                 TENSORS(SCALAR(GY_F32, 3), SCALAR(GY_F32, 6)));
    assert_gives(TRIAL(branch_to_literals, TENSORS(SCALAR(GY_F32, -3)), .modes = COMPILED),
                 TENSORS(SCALAR(GY_F32, 2), SCALAR(GY_F32, -1.5)));
}

FN(gradient_at_a_literal) {
    gy_value x = gy_scalar(t, 3);
    return gy_grad(gy_mul(gy_square(x), gy_scalar(t, 3)), x, NULL);
}

TEST(equal_literals_are_separate_inputs_of_a_gradient) {
    assert_gives(TRIAL(gradient_at_a_literal), TENSORS(REAL(18)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_literal_takes_the_type_that_it_meets),
        cmocka_unit_test(in_arithmetic_integers_give_way_to_a_float_literal_and_bools_to_any),
        cmocka_unit_test(a_literal_that_the_type_cannot_hold_is_an_error),
        cmocka_unit_test(arithmetic_on_literals_keeps_64_bits),
        cmocka_unit_test(casts_and_constants_are_typed),
        cmocka_unit_test(literals_fit_wherever_a_scalar_does),
        cmocka_unit_test(a_loop_value_takes_the_type_that_the_body_gives_it),
        cmocka_unit_test(a_branch_value_takes_the_type_of_the_other_branch),
        cmocka_unit_test(equal_literals_are_separate_inputs_of_a_gradient),
        cmocka_unit_test(a_computed_literal_must_fit_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
