/* Small inputs with known answers, each aimed at a fault that another framework has had. */
#include "support/functions.h"

static gy_value with_gradient(gy_value y, gy_value wrt) {
    return GY_TUPLE(gy_trace_of(y), y,
                    gy_grad(y, wrt, GY_OPTIONS(gy_grad_options, .unconnected_zeros = GY_ON)));
}

FN(decay) {
    gy_value h = gy_add(times_captured(t, gy_at(in, 0), user), gy_at(in, 1));
    return GY_TUPLE(t, h, h);
}

FN(sum_of_states) {
    gy_value a = gy_at(in, 0);
    gy_value states = gy_at(gy_scan(t, decay, gy_scalar(t, 0), gy_at(in, 1), &a, NULL), 1);
    return GY_TUPLE(t, states, with_gradient(total(states), a));
}

TEST(a_constant_initial_state_loses_no_path_to_a_capture) {
    assert_gives(TRIAL(sum_of_states, TENSORS(REAL(0.5), REALS(1, 2, 3))),
                 TENSORS(REALS(1, 2.5, 4.25), REAL(7.75), REAL(4)));
}

FN(root) { return gy_sqrt(in); }

FN(two) { return gy_add(gy_zeros_like(in), gy_int(t, 2)); }

FN(by_cond) { return gy_cond(t, gy_greater(in, gy_int(t, 1)), root, two, in, NULL); }

FN(by_map) { return gy_map(t, by_cond, in, NULL, NULL); }

FN(by_rows) { return gy_cond_rows(t, gy_greater(in, gy_int(t, 1)), root, two, in, NULL); }

FN(by_where) { return gy_where(gy_greater(in, gy_int(t, 1)), gy_sqrt(in), gy_int(t, 2)); }

FN(lengths) {
    gy_value squares = gy_reduce_sum(gy_square(gy_at(in, 0)), GY_AXES(1));
    return with_gradient(total((*(gy_fn *)user)(t, squares, NULL)), in);
}

TEST(a_branch_not_taken_gives_no_nan_though_where_does) {
    tensors points = TENSORS(MATRIX(2, 2, 0, 0, 6, 8)),
            right = TENSORS(REAL(12), MATRIX(2, 2, 0, 0, 0.6, 0.8));
    assert_gives(TRIAL(lengths, points, &(gy_fn){by_map}), right);
    assert_gives(TRIAL(lengths, points, &(gy_fn){by_rows}), right);
    assert_gives(TRIAL(lengths, points, &(gy_fn){by_where}),
                 TENSORS(REAL(12), MATRIX(2, 2, NAN, NAN, 0.6, 0.8)));
}

FN(quadratic) { return gy_mul(gy_at(in, 1), gy_square(gy_at(in, 0))); }

FN(linear) { return gy_mul(gy_at(in, 2), gy_at(in, 0)); }

FN(negated) { return gy_neg(gy_at(in, 0)); }

FN(three_ways) {
    gy_value xab = GY_TUPLE(t, gy_at(in, 1), gy_at(in, 2), gy_at(in, 3));
    gy_value y =
        gy_switch_case(t, gy_at(in, 0), (gy_fn[]){quadratic, linear}, 2, negated, xab, NULL);
    /* An eager trace cannot know what the other branches use, so there zeros must be asked for. */
    return user ? with_gradient(y, xab) : GY_TUPLE(t, y, gy_grad(y, xab, NULL));
}

TEST(inputs_of_a_branch_not_taken_get_zero) {
    gy_tensor x = REAL(3), a = REAL(2), b = REAL(5);
    const double cases[][5] = {{0, 18, 12, 9, 0}, {1, 15, 5, 0, 3}, {7, -3, -1, 0, 0}};
    for (int i = 0; i < LENGTH(cases); i++) {
        const double *c = cases[i];
        tensors inputs = TENSORS(INDEX(c[0]), x, a, b),
                right = TENSORS(REAL(c[1]), REAL(c[2]), REAL(c[3]), REAL(c[4]));
        assert_gives(TRIAL(three_ways, inputs, .modes = COMPILED), right);
        assert_gives(TRIAL(three_ways, inputs, "with zeros"), right);
    }
    assert_fails(TRIAL(three_ways, TENSORS(INDICES(0, 1), x, a, b)), GY_INVALID, "switch_case",
                 "scalar");
}

FN(empty_round_trip) {
    gy_value x = gy_at(in, 0), none = gy_at(in, 1), zero = gy_int(t, 0);
    gy_value array =
        gy_array(t, GY_F64, 1, GY_OPTIONS(gy_array_options, .element_shape = &GY_SHAPE(2)));
    array = gy_array_write(array, zero, x);
    gy_value gathered = gy_array_gather(array, none);
    array = gy_array_scatter(array, none, gathered);
    return GY_TUPLE(t, gathered, with_gradient(total(gy_square(gy_array_read(array, zero))), x));
}

TEST(an_empty_gather_and_scatter_have_a_gradient) {
    assert_gives(TRIAL(empty_round_trip, TENSORS(REALS(2, -1), zero_tensor(GY_I64, GY_SHAPE(0)))),
                 TENSORS(zero_tensor(GY_F64, GY_SHAPE(0, 2)), REAL(5), REALS(4, -2)));
}

FN(two_passes) {
    gy_value table = gy_at(in, 0);
    gy_value first = gy_grad(total(gy_gather(table, 0, gy_at(in, 1))), table, NULL);
    gy_value sum = gy_add(first, gy_grad(total(gy_gather(table, 0, gy_at(in, 2))), table, NULL));
    assert_int_equal(gy_kind_of(sum), GY_KIND_SLICES);
    return sum;
}

TEST(sparse_gradients_accumulate) {
    gy_tensor table = random_tensor(GY_F64, GY_SHAPE(5, 2), 1), rows = INDICES(4, 0, 4);
    assert_gives(TRIAL(two_passes, TENSORS(table, rows, rows)),
                 TENSORS(MATRIX(5, 2, 2, 2, 0, 0, 0, 0, 0, 0, 4, 4)));
    assert_gives(TRIAL(two_passes, TENSORS(table, rows, INDICES(4, 2))),
                 TENSORS(MATRIX(5, 2, 1, 1, 0, 0, 1, 1, 0, 0, 3, 3)));
}

static gy_value half_squared_error(gy_value y, double target) {
    gy_trace *t = gy_trace_of(y);
    return gy_div(gy_square(gy_sub(y, gy_scalar(t, target))), gy_int(t, 2));
}

FN(descend) {
    gy_var *w = real_variable(t, "w", 1);
    gy_value loss = half_squared_error(gy_read(t, w), 5);
    gy_update(t, w, gy_mul(gy_grad(loss, gy_ref(t, w), NULL), gy_scalar(t, -0.5)));
    return GY_TUPLE(t, gy_read(t, w), loss);
}

FN(descents) {
    return gy_map(t, descend, GY_NONE, NULL, GY_OPTIONS(gy_scan_options, .length = gy_int(t, 3)));
}

FN(square_in_place) {
    gy_assign(t, user, gy_square(gy_read(t, user)));
    return in;
}

FN(squarings) {
    gy_var *x = real_variable(t, "x", 2);
    repeat(t, gy_int(t, 3), square_in_place, GY_NONE, x);
    return with_gradient(gy_read(t, x), gy_ref(t, x));
}

TEST(a_loop_sees_the_variables_that_it_changes) {
    assert_gives(TRIAL(descents), TENSORS(REALS(3, 4, 4.5), REALS(8, 2, 0.5)));
    assert_gives(TRIAL(squarings), TENSORS(REAL(256), REAL(1)));
}

FN(add_term) {
    gy_value weight = gy_gather(captured(t, in, user), 0, gy_trip(t));
    return gy_add(in, gy_mul(weight, gy_add(gy_trip(t), gy_int(t, 1))));
}

FN(weighted_terms) {
    gy_var *var =
        gy_parameter(t, "w", GY_F64, GY_SHAPE(20), GY_OPTIONS(gy_var_options, .scale = 1));
    gy_value w = gy_read(t, var), y = repeat(t, gy_int(t, 20), add_term, gy_scalar(t, 0), &w);
    return GY_TUPLE(t, y, with_gradient(half_squared_error(y, 208), gy_ref(t, var)));
}

typedef struct gauge {
    const counting_allocator *memory;
    int steps;
    int64_t after_ten, after_last;
} gauge;

static void read_gauge(gauge *g) {
    g->after_last = g->memory->live_bytes;
    if (++g->steps == 10) g->after_ten = g->after_last;
}

FN(gauged_step) {
    gy_value results = weighted_terms(t, in, NULL);
    read_gauge(user);
    return gy_at(results, 0);
}

FN(gauged_steps) { return repeat(t, gy_int(t, 1000), gauged_step, gy_scalar(t, 0), user); }

TEST(memory_does_not_grow_from_step_to_step) {
    gy_tensor slopes = zero_tensor(GY_F64, GY_SHAPE(20));
    for (int k = 1; k <= 20; k++) set_element(slopes, k - 1, 2 * k);
    tensors right = TENSORS(REAL(210), REAL(2), slopes);
    assert_gives(TRIAL(weighted_terms), right);

    runner *r = runner_new(TRIAL(weighted_terms), FIXED);
    gauge g = {&r->memory};
    for (; g.steps < 10000; read_gauge(&g)) assert_call_gives(r, NO_INPUTS, right);
    assert_int_equal(g.after_last, g.after_ten);
    runner_free(r);

    r = runner_new(TRIAL(gauged_steps, .user = &g), EAGER);
    g = (gauge){&r->memory};
    assert_call_gives(r, NO_INPUTS, TENSORS(REAL(210)));
    assert_int_equal(g.after_last, g.after_ten);
    runner_free(r);
}

enum { SAMPLES = 20000 };

FN(add_draw) { return gy_add(in, gy_random_uniform(t, GY_F64, GY_SHAPE(SAMPLES))); }

FN(four_draws) {
    gy_value sums = repeat(t, gy_int(t, 3), add_draw, add_draw(t, gy_int(t, 0), NULL), NULL);
    gy_value mean = gy_reduce_mean(sums, NULL);
    return GY_TUPLE(t, mean, gy_reduce_mean(gy_square(gy_sub(sums, mean)), NULL));
}

TEST(draws_before_and_inside_a_loop_are_independent) {
    assert_gives(TRIAL(four_draws, .tolerance = 0.015), TENSORS(REAL(2), REAL(1.0 / 3)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_constant_initial_state_loses_no_path_to_a_capture),
        cmocka_unit_test(a_branch_not_taken_gives_no_nan_though_where_does),
        cmocka_unit_test(inputs_of_a_branch_not_taken_get_zero),
        cmocka_unit_test(an_empty_gather_and_scatter_have_a_gradient),
        cmocka_unit_test(sparse_gradients_accumulate),
        cmocka_unit_test(a_loop_sees_the_variables_that_it_changes),
        cmocka_unit_test(memory_does_not_grow_from_step_to_step),
        cmocka_unit_test(draws_before_and_inside_a_loop_are_independent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
