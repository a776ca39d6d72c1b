/* What gy_grad gives, and where gradients stop: outside loops and branches, and inside them. */
#include "support/functions.h"

FN(by_a_nest) {
    gy_value x = gy_at(in, 0), n = gy_at(in, 2), flag = is_positive(x);
    gy_value y = gy_where(flag, gy_mul(gy_square(x), gy_cast(n, GY_F64)), x);
    gy_value wrt = GY_DICT(t, {"again", x}, {"flag", flag}, {"gap", GY_NONE}, {"n", n},
                           {"unused", gy_at(in, 1)}, {"x", x});
    return gy_grad(y, wrt, user);
}

TEST(integers_bools_and_unconnected_inputs_get_none) {
    tensors inputs = TENSORS(REAL(3), VECTOR(GY_F32, 1, 2), INDEX(2));
    assert_gives(TRIAL(by_a_nest, inputs), TENSORS(REAL(12), REAL(12)));
    assert_string_equal(assert_modes_agree(TRIAL(by_a_nest, inputs)).outputs[1].path, "x");
    assert_gives(TRIAL(by_a_nest, inputs, GY_OPTIONS(gy_grad_options, .unconnected_zeros = GY_ON)),
                 TENSORS(REAL(12), VECTOR(GY_F32, 0, 0), REAL(12)));
}

FN(by_intermediates) {
    gy_value x = gy_at(in, 0), u = gy_square(x), twin = gy_square(x),
             y = gy_mul(gy_mul(u, x), twin);
    return gy_grad(y, GY_TUPLE(t, x, u, y), NULL);
}

TEST(an_intermediate_value_is_an_input_of_its_own) {
    assert_gives(TRIAL(by_intermediates, TENSORS(REAL(2))), TENSORS(REAL(80), REAL(8), REAL(1)));
}

FN(weighted) {
    gy_value x = gy_at(in, 0), y = GY_TUPLE(t, gy_square(x), total(x), x);
    gy_value weights = GY_TUPLE(t, gy_at(in, 1), gy_scalar(t, 10), GY_NONE);
    return gy_grad(y, x, GY_OPTIONS(gy_grad_options, .cotangent = weights));
}

FN(of_first_input) { return gy_grad(gy_at(in, 0), in, NULL); }

TEST(a_cotangent_weights_each_element) {
    trial c = TRIAL(weighted, TENSORS(REALS(1, 2), REALS(3, 4)));
    assert_gives(c, TENSORS(REALS(16, 26)));
    assert_derivatives(c, 1);
    assert_fails(TRIAL(weighted, TENSORS(REALS(1, 2), REALS(3, 4, 5))), GY_INVALID, "grad", "2",
                 "3");
    assert_fails(TRIAL(weighted, TENSORS(REALS(1), VECTOR(GY_F32, 3))), GY_INVALID, "grad", "f32");
    assert_fails(TRIAL(of_first_input, TENSORS(REALS(1, 2))), GY_INVALID, "grad", "scalar");
}

FN(fourth_derivative) {
    gy_value x = gy_at(in, 0), y = gy_mul(x, gy_exp(x));
    for (int i = 0; i < 4; i++) y = gy_grad(y, x, NULL);
    return y;
}

TEST(gradients_go_to_any_order) {
    assert_gives(TRIAL(fourth_derivative, TENSORS(REAL(0.5))), TENSORS(REAL(4.5 * exp(0.5))));
}

FN(stopped) {
    gy_value x = gy_at(in, 0), held = gy_stop_gradient(GY_DICT(t, {"x", x}, {"gap", GY_NONE}));
    gy_value slope = gy_grad(gy_mul(gy_square(x), gy_get(held, "x")), x, NULL);
    return GY_TUPLE(t, held, slope, gy_grad(slope, x, NULL), gy_grad(gy_get(held, "x"), x, NULL));
}

TEST(no_gradient_of_any_order_passes_a_stop) {
    assert_gives(TRIAL(stopped, TENSORS(REAL(3))), TENSORS(REAL(3), REAL(18), REAL(6)));
}

/* Newton's method on f(x) = x^2 - a. */
FN(newton_step) {
    gy_value f = gy_sub(gy_square(in), captured(t, in, user));
    return gy_sub(in, gy_div(f, gy_grad(f, in, NULL)));
}

FN(newton) {
    gy_value a = gy_at(in, 0);
    return repeat(t, gy_int(t, 7), newton_step, a, &a);
}

TEST(a_gradient_inside_a_loop_can_be_differentiated_from_outside) {
    trial c = TRIAL(newton, TENSORS(REAL(4)));
    assert_gives(c, TENSORS(REAL(2)));
    assert_gives(gradient_of(c), TENSORS(REAL(0.25)));
    assert_gives(gradient_of(gradient_of(c)), TENSORS(REAL(-1.0 / 32)));
}

/* The state is (w^k, slope, unconnected). */
FN(slope_by_capture) {
    gy_value w = captured(t, in, user), next = gy_mul(gy_at(in, 0), w);
    gy_value g = gy_grad(next, GY_TUPLE(t, w, gy_at(in, 2)), NULL);
    return GY_TUPLE(t, next, gy_at(g, 0), gy_at(g, 1));
}

FN(slopes_in_a_loop) {
    gy_value w = gy_at(in, 0);
    return repeat(t, gy_int(t, 3), slope_by_capture, GY_TUPLE(t, w, w, w), &w);
}

FN(slope_of_entry) {
    return gy_grad(gy_mul(in, captured(t, in, user)), captured(t, in, user), NULL);
}

FN(slopes_in_a_map) {
    gy_value w = gy_at(in, 0);
    return GY_TUPLE(t, gy_map(t, slope_of_entry, gy_mul(gy_at(in, 1), w), &w, NULL),
                    gy_cond(t, is_positive(w), slope_of_entry, identity, w, &w));
}

TEST(inside_a_callback_gradients_stop_at_its_argument) {
    assert_gives(TRIAL(slopes_in_a_loop, TENSORS(REAL(2))), TENSORS(REAL(16), REAL(8), REAL(0)));
    assert_gives(TRIAL(slopes_in_a_map, TENSORS(REAL(2), REALS(3, 4))),
                 TENSORS(REALS(6, 8), REAL(2)));
}

FN(slope_of_nothing) {
    return gy_grad(gy_square(in), captured(t, in, user),
                   GY_OPTIONS(gy_grad_options, .unconnected_zeros = GY_OFF));
}

FN(map_of_nothing) {
    gy_value w = gy_at(in, 0);
    return gy_map(t, slope_of_nothing, gy_at(in, 1), &w, NULL);
}

TEST(none_can_be_asked_for_inside_a_loop) {
    assert_gives(TRIAL(map_of_nothing, TENSORS(REAL(2), REALS(3, 4))), NO_INPUTS);
}

FN(slope_through_outside) {
    const gy_value *outside = user;
    return gy_grad(gy_mul(in, outside[1]), outside[0], NULL);
}

FN(lost_path) {
    gy_value w = gy_at(in, 0), square = gy_square(w);
    gy_value outside[] = {w, user ? gy_stop_gradient(square) : square};
    return repeat(t, gy_int(t, 1), slope_through_outside, w, outside);
}

TEST(a_capture_computed_from_the_input_outside_is_an_error) {
    assert_fails(TRIAL(lost_path, TENSORS(REAL(2))), GY_INVALID, "grad", "outside");
    assert_gives(TRIAL(lost_path, TENSORS(REAL(2)), "stopped"), TENSORS(REAL(0)));
}

FN(power) {
    gy_value w = gy_at(in, 2);
    return repeat(t, gy_at(in, 0), times_captured, gy_at(in, 1), &w);
}

TEST(a_capture_gets_the_sum_over_trips_and_zero_after_none) {
    for (int n = 0; n < 40; n = 3 * n + 1) {
        trial c = TRIAL(power, TENSORS(INDEX(n), REAL(3), REAL(1.1)));
        assert_gives(gradient_of(c), TENSORS(REAL(pow(1.1, n)), REAL(3 * n * pow(1.1, n - 1))));
        assert_derivatives(c, 3);
    }
    assert_gives(gradient_of(TRIAL(power, TENSORS(INDEX(0), REAL(3), REAL(NAN)))),
                 TENSORS(REAL(1), REAL(0)));
}

FN(is_small) { return gy_less(total(gy_square(in)), gy_int(t, 50)); }

FN(expand) { return gy_add(in, gy_sigmoid(gy_matmul(in, captured(t, in, user)))); }

FN(escape) {
    gy_value w = gy_at(in, 1);
    return gy_while(t, is_small, expand, gy_at(in, 0), &w, NULL);
}

TEST(a_loop_needs_no_limit_for_its_derivatives) {
    assert_derivatives(
        TRIAL(escape, TENSORS(MATRIX(1, 2, 0.1, 0.2), MATRIX(2, 2, 0.3, -0.1, 0.2, 0.1))), 2);
}

/* Only the first leaf is used after the loop, and the last reaches it in two trips. */
FN(relay) {
    return GY_TUPLE(t, gy_sin(gy_at(in, 1)), gy_mul(gy_at(in, 2), gy_at(in, 0)),
                    captured(t, in, user), gy_sqrt(gy_at(in, 3)));
}

FN(relays) {
    gy_value x = gy_at(in, 1), one = gy_cast(gy_int(t, 1), GY_F64), zero = gy_sub(x, x);
    return gy_at(repeat(t, gy_at(in, 0), relay, GY_TUPLE(t, one, one, one, zero), &x), 0);
}

TEST(a_path_may_take_several_trips_and_an_unused_leaf_gives_no_nan) {
    for (int n = 0; n < 6; n++) assert_derivatives(TRIAL(relays, TENSORS(INDEX(n), REAL(0.7))), 2);
}

FN(inner_step) { return gy_sin(times_captured(t, in, user)); }

FN(outer_step) {
    gy_value w = gy_add(captured(t, in, user), in);
    return gy_add(in, repeat(t, gy_trip(t), inner_step, in, &w));
}

FN(triangular) {
    gy_value w = gy_at(in, 2);
    return repeat(t, gy_at(in, 0), outer_step, gy_at(in, 1), &w);
}

TEST(nested_loops_of_varying_length_have_derivatives) {
    for (int n = 0; n < 5; n++)
        assert_derivatives(TRIAL(triangular, TENSORS(INDEX(n), REALS(0.1, -0.2), REALS(0.5, 0.8))),
                           n == 3 ? 3 : 2);
}

FN(two_gradients) {
    gy_value y = power(t, in, user), by_x = gy_grad(y, gy_at(in, 1), NULL);
    gy_value by_w = gy_grad(gy_square(y), gy_at(in, 2), NULL);
    return GY_TUPLE(t, y, by_x, by_w, gy_grad(y, gy_at(in, 1), NULL));
}

TEST(one_loop_serves_several_gradients) {
    assert_gives(TRIAL(two_gradients, TENSORS(INDEX(3), REAL(3), REAL(2))),
                 TENSORS(REAL(24), REAL(8), REAL(1728), REAL(8)));
}

FN(read_parts) {
    gy_value x = gy_at(in, 0), window = gy_slice(x, 0, gy_dim_from(gy_trip(t), GY_ANY), 2);
    gy_value row = gy_gather(x, 0, gy_trip(t));
    return GY_TUPLE(t, x, gy_add(gy_at(in, 1), total(gy_mul(window, row))));
}

FN(neighbours) {
    gy_value x = gy_at(in, 0), trips = gy_sub(gy_dim_value(t, gy_dim(x, 0)), gy_int(t, 1));
    gy_value first = GY_TUPLE(t, x, total(gy_slice(x, 1, 1, 1)));
    return gy_at(repeat(t, trips, read_parts, first, NULL), 1);
}

static int64_t peak_of(gy_fn fn, int mode, int rows) {
    trial c = gradient_of(TRIAL(fn, TENSORS(zero_tensor(GY_F64, GY_SHAPE(rows, 8)))));
    runner *r = runner_new(c, mode);
    assert_int_equal(runner_call(r, c.inputs).status, GY_OK);
    runner_free(r);
    return r->memory.peak_bytes;
}

/* A copy, for each trip, of the tensor or of the parts so far would take sixteen times as much. */
TEST(reading_parts_in_a_loop_costs_the_gradient_only_those_parts) {
    gy_tensor x = {GY_F64, GY_SHAPE(4, 2), (double[]){1, 2, -3, 4, 0.5, 6, 7, -1}};
    assert_derivatives(TRIAL(neighbours, TENSORS(x)), 2);
    FOR_EACH_MODE (mode, EAGER | FIXED)
        assert_true(peak_of(neighbours, mode, 1000) < 5 * peak_of(neighbours, mode, 250));
}

FN(fill_next) {
    gy_value last = gy_slice(in, 0, gy_dim_from(gy_trip(t), GY_ANY), 1);
    int64_t next = gy_dim_from(gy_add(gy_trip(t), gy_int(t, 1)), GY_ANY);
    return gy_update_slice(in, 0, next, gy_mul(last, gy_sin(last)));
}

FN(fill_table) {
    gy_value x = gy_at(in, 0), trips = gy_sub(gy_dim_value(t, gy_dim(x, 0)), gy_int(t, 1));
    return repeat(t, trips, fill_next, x, NULL);
}

TEST(a_loop_that_fills_a_table_keeps_only_the_entries_that_it_read) {
    assert_derivatives(TRIAL(fill_table, TENSORS(REALS(1.5, 2, 3, 4))), 3);
    assert_true(peak_of(fill_table, FIXED, 1000) < 5 * peak_of(fill_table, FIXED, 250));
}

FN(times_own_entry) {
    gy_value entry = gy_slice(*(gy_value *)user, 1, gy_dim_from(gy_trip(t), GY_ANY), 1);
    return gy_mul(in, total(entry));
}

FN(plus_gathered_entry) {
    return gy_add(in, total(gy_square(gy_gather(*(gy_value *)user, 1, gy_trip(t)))));
}

FN(take_turns) {
    const gy_fn branches[] = {times_own_entry, plus_gathered_entry, identity};
    return gy_switch_case(t, gy_mod(gy_trip(t), gy_int(t, 3)), branches, 3, NULL, in, user);
}

FN(in_turns) {
    gy_value x = gy_expand_dims(gy_at(in, 0), 0);
    return repeat(t, gy_dim_value(t, gy_dim(x, 1)), take_turns, gy_at(in, 1), &x);
}

/* (s a + b^2) d */
TEST(branches_may_read_parts_of_a_capture) {
    trial c = TRIAL(in_turns, TENSORS(REALS(2, 3, 4, 5), REAL(7)));
    assert_gives(gradient_of(c), TENSORS(REALS(35, 30, 0, 23), REAL(10)));
    assert_derivatives(c, 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_bools_and_unconnected_inputs_get_none),
        cmocka_unit_test(an_intermediate_value_is_an_input_of_its_own),
        cmocka_unit_test(a_cotangent_weights_each_element),
        cmocka_unit_test(gradients_go_to_any_order),
        cmocka_unit_test(no_gradient_of_any_order_passes_a_stop),
        cmocka_unit_test(a_gradient_inside_a_loop_can_be_differentiated_from_outside),
        cmocka_unit_test(inside_a_callback_gradients_stop_at_its_argument),
        cmocka_unit_test(none_can_be_asked_for_inside_a_loop),
        cmocka_unit_test(a_capture_computed_from_the_input_outside_is_an_error),
        cmocka_unit_test(a_capture_gets_the_sum_over_trips_and_zero_after_none),
        cmocka_unit_test(a_loop_needs_no_limit_for_its_derivatives),
        cmocka_unit_test(a_path_may_take_several_trips_and_an_unused_leaf_gives_no_nan),
        cmocka_unit_test(nested_loops_of_varying_length_have_derivatives),
        cmocka_unit_test(one_loop_serves_several_gradients),
        cmocka_unit_test(reading_parts_in_a_loop_costs_the_gradient_only_those_parts),
        cmocka_unit_test(a_loop_that_fills_a_table_keeps_only_the_entries_that_it_read),
        cmocka_unit_test(branches_may_read_parts_of_a_capture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
