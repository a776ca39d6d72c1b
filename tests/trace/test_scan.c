/* Scan, map and fold. */
#include "support/functions.h"

/* carry = 2 carry + x; gives the carry before, and the position. */
FN(horner) {
    gy_value carry = gy_at(in, 0), next = gy_add(gy_mul(carry, gy_int(t, 2)), gy_at(in, 1));
    return GY_TUPLE(t, next, GY_TUPLE(t, carry, gy_trip(t)));
}

FN(below_ten) { return gy_less(in, gy_int(t, 10)); }

/* The inputs are the carry, xs and perhaps a length. */
FN(scan) {
    gy_scan_options options = user ? *(gy_scan_options *)user : (gy_scan_options){0};
    options.size = sizeof options;
    options.length = gy_length(in) > 2 ? gy_at(in, 2) : GY_NONE;
    return gy_scan(t, horner, gy_at(in, 0), gy_at(in, 1), NULL, &options);
}

static gy_tensor empty(gy_dtype dtype) { return zero_tensor(dtype, GY_SHAPE(0)); }

TEST(a_scan_stacks_one_output_for_each_trip) {
    assert_gives(TRIAL(scan, TENSORS(REAL(1), REALS(1, 0, 3))),
                 TENSORS(REAL(15), REALS(1, 3, 6), INDICES(0, 1, 2)));
    assert_gives(TRIAL(scan, TENSORS(REAL(1), REALS(5))), TENSORS(REAL(7), REALS(1), INDICES(0)));
    assert_gives(TRIAL(scan, TENSORS(REALS(1, 2), zero_tensor(GY_F64, GY_SHAPE(0, 2)))),
                 TENSORS(REALS(1, 2), zero_tensor(GY_F64, GY_SHAPE(0, 2)), empty(GY_I64)));
}

TEST(in_reverse_outputs_stay_beside_their_inputs) {
    gy_scan_options back = {.reverse = true};
    assert_gives(TRIAL(scan, TENSORS(REAL(1), REALS(1, 0, 3)), &back),
                 TENSORS(REAL(21), REALS(10, 5, 1), INDICES(0, 1, 2)));
    assert_gives(TRIAL(scan, TENSORS(REAL(1), REALS(1, 0, NAN), INDEX(2)), &back),
                 TENSORS(REAL(5), REALS(2, 1), INDICES(0, 1)));
}

TEST(a_length_scans_only_the_first_entries) {
    gy_tensor xs = REALS(1, 0, NAN);
    assert_gives(TRIAL(scan, TENSORS(REAL(1), xs, SCALAR(GY_I32, 2))),
                 TENSORS(REAL(6), REALS(1, 3), INDICES(0, 1)));
    assert_gives(TRIAL(scan, TENSORS(REAL(1), xs, INDEX(0))),
                 TENSORS(REAL(1), empty(GY_F64), empty(GY_I64)));
    assert_fails(TRIAL(scan, TENSORS(REAL(1), xs, INDEX(4))), GY_OUT_OF_RANGE, "4", "3");
    assert_fails(TRIAL(scan, TENSORS(REAL(1), xs, REAL(1))), GY_INVALID, "scan", "length");
}

TEST(a_condition_stops_a_scan_early) {
    gy_scan_options early = {.condition = below_ten};
    gy_tensor xs = REALS(1, 0, 3, NAN);
    assert_gives(TRIAL(scan, TENSORS(REAL(1), xs), &early),
                 TENSORS(REAL(15), REALS(1, 3, 6), INDICES(0, 1, 2)));
    assert_gives(TRIAL(scan, TENSORS(REAL(10), xs), &early),
                 TENSORS(REAL(10), empty(GY_F64), empty(GY_I64)));
    assert_gives(TRIAL(scan, TENSORS(REAL(0), REALS(1, 1)), &early),
                 TENSORS(REAL(3), REALS(0, 1), INDICES(0, 1)));
    early.reverse = true;
    assert_fails(TRIAL(scan, TENSORS(REAL(1), xs), &early), GY_INVALID, "scan", "reverse");
}

FN(cell) {
    gy_value h = gy_tanh(gy_add(gy_matmul(gy_at(in, 0), captured(t, in, user)), gy_at(in, 1)));
    return GY_TUPLE(t, h, gy_mul(h, gy_add(gy_at(in, 1), real_trip(t))));
}

FN(before_trip_two) { return gy_less(gy_trip(t), gy_int(t, 2)); }

FN(recurrence) {
    gy_scan_options options = *(gy_scan_options *)user;
    gy_value w = gy_at(in, 2);
    options.length = gy_length(in) > 3 ? gy_at(in, 3) : GY_NONE;
    return gy_scan(t, cell, gy_at(in, 0), gy_at(in, 1), &w, &options);
}

TEST(every_kind_of_scan_has_derivatives) {
    gy_tensor h = REALS(0.3, -0.2), w = random_tensor(GY_F64, GY_SHAPE(2, 2), 1);
    gy_scan_options *kinds[] = {GY_OPTIONS(gy_scan_options, .reverse = false),
                                GY_OPTIONS(gy_scan_options, .reverse = true),
                                GY_OPTIONS(gy_scan_options, .condition = before_trip_two)};
    for (int i = 0; i < LENGTH(kinds); i++) {
        gy_tensor xs = {0};
        for (int n = 0; n < 4; n = 2 * n + 1) {
            xs = random_tensor(GY_F64, GY_SHAPE(n, 2), 2);
            assert_derivatives(TRIAL(recurrence, TENSORS(h, xs, w), kinds[i]), 2);
        }
        assert_derivatives(TRIAL(recurrence, TENSORS(h, xs, w, INDEX(2)), kinds[i]), 2);
    }
}

FN(scale_entry) {
    assert_int_equal(gy_kind_of(gy_get(in, "gap")), GY_KIND_NONE);
    gy_value y = gy_mul(gy_get(in, "x"), gy_cast(gy_get(in, "n"), GY_F64));
    return GY_DICT(t, {"y", y}, {"gap", GY_NONE},
                   {"odd", is_positive(gy_mod(gy_get(in, "n"), gy_int(t, 2)))});
}

FN(map_over_a_dict) {
    gy_value xs = GY_DICT(t, {"x", gy_at(in, 0)}, {"n", gy_at(in, 1)}, {"gap", GY_NONE});
    return gy_map(t, scale_entry, xs, NULL, NULL);
}

TEST(map_takes_and_gives_nests) {
    gy_tensor x = MATRIX(2, 2, 1, 2, 3, 4);
    assert_gives(TRIAL(map_over_a_dict, TENSORS(x, VECTOR(GY_U8, 2, 3))),
                 TENSORS(VECTOR(GY_BOOL, 0, 1), MATRIX(2, 2, 2, 4, 9, 12)));
    assert_fails(TRIAL(map_over_a_dict, TENSORS(x, INDICES(1, 2, 3))), GY_INVALID, "map", "2", "3");
    assert_fails(TRIAL(map_over_a_dict, TENSORS(x, INDEX(1))), GY_INVALID, "map", "n");
}

FN(pass_through) { return GY_TUPLE(t, in, captured(t, in, user), gy_int(t, 7), in); }

FN(map_without_work) {
    gy_value x = gy_at(in, 0);
    return gy_map(t, pass_through, x, &x, NULL);
}

TEST(an_output_may_be_an_input_a_capture_or_a_literal) {
    trial c = TRIAL(map_without_work, TENSORS(REALS(1, 2)));
    assert_gives(c, TENSORS(REALS(1, 2), MATRIX(2, 2, 1, 2, 1, 2), INDICES(7, 7), REALS(1, 2)));
    assert_derivatives(c, 2);
}

FN(trip_squared) { return gy_square(gy_trip(t)); }

FN(count_trips) {
    gy_value length = gy_length(in) ? gy_at(in, 0) : GY_NONE;
    return gy_map(t, trip_squared, GY_NONE, NULL, GY_OPTIONS(gy_scan_options, .length = length));
}

TEST(without_xs_a_length_counts_the_trips) {
    assert_gives(TRIAL(count_trips, TENSORS(INDEX(4))), TENSORS(INDICES(0, 1, 4, 9)));
    assert_fails(TRIAL(count_trips), GY_INVALID, "map", "length");
}

FN(multiply) { return gy_mul(gy_at(in, 0), gy_at(in, 1)); }

FN(product) { return gy_fold(t, multiply, gy_scalar(t, 1), in, NULL, NULL); }

FN(row_products) { return gy_map(t, product, gy_at(in, 0), NULL, NULL); }

TEST(a_fold_inside_a_map) {
    trial c = TRIAL(row_products, TENSORS(MATRIX(2, 3, 1, 2, 3, 4, 0, 6)));
    assert_gives(c, TENSORS(REALS(6, 0)));
    assert_derivatives(c, 3);
    assert_gives(TRIAL(row_products, TENSORS(zero_tensor(GY_F64, GY_SHAPE(2, 0)))),
                 TENSORS(REALS(1, 1)));
}

FN(not_a_pair) { return gy_scan(t, multiply, gy_at(in, 0), gy_at(in, 1), NULL, NULL); }

FN(ragged_entry) { return gy_zeros(t, GY_F32, GY_SHAPE(gy_dim_from(in, GY_ANY))); }

FN(ragged) { return gy_map(t, ragged_entry, gy_at(in, 0), NULL, NULL); }

TEST(a_body_must_give_a_pair_and_outputs_of_one_shape) {
    assert_fails(TRIAL(not_a_pair, TENSORS(REAL(1), REALS(1, 2))), GY_INVALID, "scan", "carry");
    assert_fails(TRIAL(scan, TENSORS(REAL(1), MATRIX(1, 2, 1, 2))), GY_INVALID, "scan",
                 "position 0");
    assert_fails(TRIAL(ragged, TENSORS(INDICES(1, 2))), GY_INVALID, "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_scan_stacks_one_output_for_each_trip),
        cmocka_unit_test(in_reverse_outputs_stay_beside_their_inputs),
        cmocka_unit_test(a_length_scans_only_the_first_entries),
        cmocka_unit_test(a_condition_stops_a_scan_early),
        cmocka_unit_test(every_kind_of_scan_has_derivatives),
        cmocka_unit_test(map_takes_and_gives_nests),
        cmocka_unit_test(an_output_may_be_an_input_a_capture_or_a_literal),
        cmocka_unit_test(without_xs_a_length_counts_the_trips),
        cmocka_unit_test(a_fold_inside_a_map),
        cmocka_unit_test(a_body_must_give_a_pair_and_outputs_of_one_shape),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
