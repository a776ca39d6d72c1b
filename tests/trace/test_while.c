/* While loops: trips, limits, nests, invariants, and what a body must give back. */
#include "support/functions.h"

FN(is_not_one) { return gy_not_equal(gy_at(in, 0), gy_int(t, 1)); }

FN(halve) { return gy_floor_div(in, gy_int(t, 2)); }

FN(triple) { return gy_add(gy_mul(in, gy_int(t, 3)), gy_int(t, 1)); }

FN(collatz_step) {
    gy_value n = gy_at(in, 0), odd = is_positive(gy_mod(n, gy_int(t, 2)));
    return GY_TUPLE(t, gy_cond(t, odd, triple, halve, n, NULL), gy_add(gy_trip(t), gy_int(t, 1)));
}

FN(collatz) {
    gy_value limit = gy_length(in) > 1 ? gy_at(in, 1) : GY_NONE;
    return gy_while(t, is_not_one, collatz_step, GY_TUPLE(t, gy_at(in, 0), gy_int(t, 0)), NULL,
                    GY_OPTIONS(gy_while_options, .maximum_iterations = limit));
}

TEST(the_data_decide_on_zero_one_or_many_trips) {
    assert_gives(TRIAL(collatz, TENSORS(INDEX(1))), TENSORS(INDEX(1), INDEX(0)));
    assert_gives(TRIAL(collatz, TENSORS(INDEX(2))), TENSORS(INDEX(1), INDEX(1)));
    assert_gives(TRIAL(collatz, TENSORS(INDEX(27))), TENSORS(INDEX(1), INDEX(111)));
}

TEST(a_trip_needs_both_the_limit_and_the_condition) {
    /* 6, 3, 10, 5, 16, 8, 4, 2, 1 */
    const double cases[][3] = {{-5, 6, 0}, {0, 6, 0}, {1, 3, 1}, {4, 16, 4}, {8, 1, 8}, {99, 1, 8}};
    for (int i = 0; i < LENGTH(cases); i++)
        for (gy_dtype d = GY_I32; d <= GY_I64; d++)
            assert_gives(TRIAL(collatz, TENSORS(INDEX(6), SCALAR(d, cases[i][0]))),
                         TENSORS(INDEX(cases[i][1]), INDEX(cases[i][2])));
    assert_fails(TRIAL(collatz, TENSORS(INDEX(6), REAL(2))), GY_INVALID, "maximum_iterations");
    assert_fails(TRIAL(collatz, TENSORS(INDEX(6), INDICES(2, 2))), GY_INVALID,
                 "maximum_iterations");
}

FN(counting_condition) {
    gy_var *asked = real_variable(t, "asked", 0);
    gy_assign(t, asked, gy_add(gy_read(t, asked), gy_int(t, 1)));
    return gy_less(gy_trip(t), gy_int(t, 5));
}

FN(count_questions) {
    gy_while(t, counting_condition, identity, GY_NONE, NULL,
             GY_OPTIONS(gy_while_options, .maximum_iterations = gy_at(in, 0)));
    return gy_read(t, real_variable(t, "asked", 0));
}

TEST(the_condition_is_asked_even_at_the_limit) {
    assert_gives(TRIAL(count_questions, TENSORS(INDEX(0))), TENSORS(REAL(1)));
    assert_gives(TRIAL(count_questions, TENSORS(INDEX(3))), TENSORS(REAL(4)));
    assert_gives(TRIAL(count_questions, TENSORS(INDEX(9))), TENSORS(REAL(6)));
}

FN(negate) { return gy_not(in); }

FN(while_itself) { return gy_while(t, identity, negate, gy_at(in, 0), NULL, NULL); }

TEST(the_predicate_is_one_bool_with_any_axes_of_size_one) {
    gy_shape one = GY_SHAPE(1, 1);
    assert_gives(TRIAL(while_itself, TENSORS(TENSOR(GY_BOOL, one, 1))),
                 TENSORS(TENSOR(GY_BOOL, one, 0)));
    assert_fails(TRIAL(while_itself, TENSORS(VECTOR(GY_BOOL, 1, 1))), GY_INVALID, "while", "2");
    assert_fails(TRIAL(while_itself, TENSORS(INDEX(1))), GY_INVALID, "while", "bool", "i64");
}

FN(rotate) { return GY_TUPLE(t, gy_at(in, 1), gy_at(in, 2), gy_at(in, 0), gy_at(in, 0)); }

FN(rotations) {
    gy_value a = gy_neg(gy_at(in, 1));
    gy_value after =
        repeat(t, gy_at(in, 0), rotate, GY_TUPLE(t, a, gy_at(in, 2), gy_at(in, 3), a), NULL);
    return GY_TUPLE(t, after, a);
}

FN(fibonacci_step) { return GY_TUPLE(t, gy_add(gy_at(in, 0), gy_at(in, 1)), gy_at(in, 0)); }

FN(fibonacci) { return repeat(t, gy_int(t, 10), fibonacci_step, in, NULL); }

FN(flip_and_add) { return gy_add(gy_transpose(in, NULL), gy_reverse(in, 0)); }

FN(flips) { return repeat(t, gy_int(t, 2), flip_and_add, gy_at(in, 0), NULL); }

TEST(all_of_the_state_changes_at_once) {
    gy_tensor x[] = {REALS(-1, -2), REALS(3, 4), REALS(5, 6)};
    for (int n = 1; n < 5; n++)
        assert_gives(TRIAL(rotations, TENSORS(INDEX(n), REALS(1, 2), x[1], x[2])),
                     TENSORS(x[n % 3], x[(n + 1) % 3], x[(n + 2) % 3], x[(n + 2) % 3], x[0]));
    assert_gives(TRIAL(fibonacci, TENSORS(REALS(1, 2), REALS(0, 0))),
                 TENSORS(REALS(89, 178), REALS(55, 110)));
    assert_gives(TRIAL(flips, TENSORS(MATRIX(2, 2, 1, 2, 3, 4))),
                 TENSORS(MATRIX(2, 2, 7, 9, 11, 13)));
}

FN(other_containers) {
    gy_value h = gy_at(gy_get(in, "cell"), 0);
    return GY_TUPLE(t, GY_DICT(t, {"p", gy_add(h, h)}, {"q", GY_NONE}), gy_not(gy_get(in, "flag")));
}

FN(carry_a_nest) {
    gy_value cell = GY_TUPLE(t, gy_at(in, 0), GY_NONE);
    gy_value state = GY_DICT(t, {"cell", cell}, {"flag", gy_bool(t, false)});
    state = repeat(t, gy_int(t, 3), other_containers, state, NULL);
    assert_int_equal(gy_kind_of(gy_at(gy_get(state, "cell"), 1)), GY_KIND_NONE);
    return state;
}

FN(first_doubled) { return gy_add(gy_at(in, 0), gy_at(in, 0)); }

FN(lone_result) { return gy_at(repeat(t, gy_int(t, 2), first_doubled, in, NULL), 0); }

TEST(only_nesting_and_lengths_must_match) {
    trial c = TRIAL(carry_a_nest, TENSORS(REAL(1)));
    assert_gives(c, TENSORS(REAL(8), SCALAR(GY_BOOL, 1)));
    assert_string_equal(assert_modes_agree(c).outputs[0].path, "cell/0");
    assert_gives(TRIAL(lone_result, TENSORS(REAL(1))), TENSORS(REAL(4)));
}

/* The state is {"a": x, "b": (None, x)}, and `user` replaces the last x. */
FN(change_last_leaf) {
    gy_fn change = *(gy_fn *)user;
    gy_value x = gy_get(in, "a");
    return GY_DICT(t, {"a", x}, {"b", GY_TUPLE(t, GY_NONE, change(t, x, NULL))});
}

FN(mismatch) {
    gy_value x = gy_at(in, 0);
    return repeat(t, gy_at(in, 1), change_last_leaf,
                  GY_DICT(t, {"a", x}, {"b", GY_TUPLE(t, GY_NONE, x)}), user);
}

FN(to_f32) { return gy_cast(in, GY_F32); }
FN(to_pair) { return GY_TUPLE(t, in, in); }
FN(to_none) { return GY_NONE; }
FN(to_matrix) { return gy_expand_dims(in, 0); }
FN(to_longer) { return gy_tile(in, 0, 2); }

TEST(a_mismatch_names_the_leaf_and_both_sides) {
    tensors once = TENSORS(REALS(1, 2, 3), INDEX(1)), never = TENSORS(REALS(1, 2, 3), INDEX(0));
    assert_fails(TRIAL(mismatch, once, &(gy_fn){to_f32}), GY_INVALID, "while", "position 2", "b/1",
                 "f64", "f32");
    assert_fails(TRIAL(mismatch, once, &(gy_fn){to_pair}), GY_INVALID, "while", "b/1", "tuple");
    assert_fails(TRIAL(mismatch, once, &(gy_fn){to_none}), GY_INVALID, "while", "position 2", "b/1",
                 "None");
    assert_fails(TRIAL(mismatch, once, &(gy_fn){to_matrix}), GY_INVALID, "while", "position 2",
                 "b/1", "[1,");
    assert_fails(TRIAL(mismatch, once, &(gy_fn){to_longer}, ANY_FIXED), GY_INVALID, "while",
                 "position 2", "b/1", "[3]", "[6]");
    assert_fails(TRIAL(mismatch, never, &(gy_fn){to_f32}, COMPILED), GY_INVALID, "while", "b/1");
    assert_gives(TRIAL(mismatch, once, &(gy_fn){to_longer}, ANY_OPEN),
                 TENSORS(REALS(1, 2, 3), REALS(1, 2, 3, 1, 2, 3)));
}

FN(append_sum) {
    gy_value x = gy_get(in, "rows");
    gy_value last = gy_reduce_sum(gy_square(x), GY_KEEP_AXES(0));
    return GY_DICT(t, {"rows", gy_concat(GY_TUPLE(t, x, last), 0)});
}

FN(grow) {
    return gy_while(t, always, append_sum, GY_DICT(t, {"rows", gy_at(in, 0)}), NULL,
                    GY_OPTIONS(gy_while_options, .maximum_iterations = gy_at(in, 1),
                               .invariants = user, .invariant_count = 1));
}

TEST(an_invariant_lets_a_tensor_grow) {
    gy_invariant open = {"rows", GY_SHAPE(GY_ANY, 2)};
    gy_tensor x = MATRIX(1, 2, 1, 0.5);
    assert_gives(TRIAL(grow, TENSORS(x, INDEX(0)), &open), TENSORS(x));
    assert_gives(TRIAL(grow, TENSORS(x, INDEX(3)), &open),
                 TENSORS(MATRIX(4, 2, 1, 0.5, 1, 0.25, 2, 0.3125, 6, 0.41015625)));
    assert_derivatives(TRIAL(grow, TENSORS(x, INDEX(3)), &open), 2);

    tensors inputs = TENSORS(x, INDEX(1));
    gy_invariant closed = {"rows", GY_SHAPE(1, GY_ANY)}, flat = {"rows", GY_SHAPE(GY_ANY)};
    gy_invariant wider = {"rows", GY_SHAPE(GY_ANY, 5)}, stray = {"nowhere", open.shape};
    assert_fails(TRIAL(grow, inputs, &closed, EAGER | ANY_FIXED), GY_INVALID, "while", "rows");
    assert_fails(TRIAL(grow, inputs, &flat), GY_INVALID, "while", "rows");
    assert_fails(TRIAL(grow, inputs, &wider), GY_INVALID, "while", "5");
    assert_fails(TRIAL(grow, inputs, &stray), GY_INVALID, "while", "nowhere");
}

FN(has_several) { return gy_greater(gy_dim_value(t, gy_dim(in, 0)), gy_int(t, 1)); }

FN(differences) {
    gy_value later = gy_slice(in, 0, 1, GY_ANY);
    return gy_sub(later, gy_slice(in, 0, 0, gy_dim(later, 0)));
}

FN(shrink) {
    return gy_while(t, has_several, differences, gy_at(in, 0), NULL,
                    GY_OPTIONS(gy_while_options,
                               .invariants = &(gy_invariant){"", GY_SHAPE(GY_ANY)},
                               .invariant_count = 1));
}

TEST(a_loop_may_run_on_the_size_of_its_state) {
    trial c = TRIAL(shrink, TENSORS(REALS(0, 1, 8, 27)));
    assert_gives(c, TENSORS(REALS(6)));
    assert_gives(gradient_of(c), TENSORS(REALS(-1, 3, -3, 1)));
}

FN(add_product) { return gy_add(in, gy_mul(captured(t, in, user), gy_trip(t))); }

FN(middle) { return repeat(t, gy_trip(t), add_product, in, user); }

FN(outer) {
    gy_value weight = gy_mul(captured(t, in, user), gy_trip(t));
    gy_value sum = repeat(t, gy_trip(t), middle, in, &weight);
    return gy_add(sum, gy_trip(t));
}

FN(three_deep) {
    gy_value x = gy_at(in, 1);
    return repeat(t, gy_at(in, 0), outer, gy_zeros_like(x), &x);
}

TEST(nested_loops_have_their_own_counters_and_captures) {
    for (int n = 0; n < 7; n++) {
        double sum = n * (n - 1) / 2.0;
        for (int i = 0; i < n; i++)
            for (int j = 0; j < i; j++)
                for (int k = 0; k < j; k++) sum += 0.5 * i * k;
        assert_gives(TRIAL(three_deep, TENSORS(INDEX(n), REAL(0.5))), TENSORS(REAL(sum)));
    }
}

FN(add_lookup) {
    gy_value inputs = captured(t, in, user);
    return gy_add(in, gy_gather(gy_at(inputs, 1), 0, gy_at(inputs, 2)));
}

FN(lookups) { return repeat(t, gy_at(in, 0), add_lookup, gy_scalar(t, 0), &in); }

TEST(a_body_that_never_runs_cannot_fail) {
    assert_gives(TRIAL(lookups, TENSORS(INDEX(0), REALS(1), INDEX(5))), TENSORS(REAL(0)));
    assert_fails(TRIAL(lookups, TENSORS(INDEX(1), REALS(1), INDEX(5))), GY_OUT_OF_RANGE, "gather");
}

FN(trip_outside) { return gy_trip(t); }

TEST(there_is_no_counter_outside_a_loop) {
    assert_fails(TRIAL(trip_outside), GY_INVALID, "trip", "loop");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_data_decide_on_zero_one_or_many_trips),
        cmocka_unit_test(a_trip_needs_both_the_limit_and_the_condition),
        cmocka_unit_test(the_condition_is_asked_even_at_the_limit),
        cmocka_unit_test(the_predicate_is_one_bool_with_any_axes_of_size_one),
        cmocka_unit_test(all_of_the_state_changes_at_once),
        cmocka_unit_test(only_nesting_and_lengths_must_match),
        cmocka_unit_test(a_mismatch_names_the_leaf_and_both_sides),
        cmocka_unit_test(an_invariant_lets_a_tensor_grow),
        cmocka_unit_test(a_loop_may_run_on_the_size_of_its_state),
        cmocka_unit_test(nested_loops_have_their_own_counters_and_captures),
        cmocka_unit_test(a_body_that_never_runs_cannot_fail),
        cmocka_unit_test(there_is_no_counter_outside_a_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
