/* A loop's gradient under a memory budget: the same results and draws, in less memory. */
#include "support/functions.h"

typedef enum loop_kind { LIMITED, UNLIMITED, SCAN, REVERSED, NESTED, KINDS } loop_kind;

typedef struct model {
    loop_kind kind;
    int64_t budget;
    gy_value w, trips;
} model;

/* Keeps the state's size, so that the gradient neither vanishes nor explodes. */
FN(noisy_step) {
    const model *m = user;
    gy_value noise = gy_random_uniform(t, GY_F64, gy_shape_of(in));
    gy_value push = gy_sin(gy_add(gy_mul(gy_reverse(in, 0), m->w), noise));
    return gy_add(in, gy_mul(push, gy_scalar(t, 0.002)));
}

FN(has_trips_left) { return gy_less(gy_trip(t), ((const model *)user)->trips); }

FN(scan_step) {
    gy_value h = noisy_step(t, gy_add(gy_at(in, 0), gy_at(in, 1)), user);
    return GY_TUPLE(t, h, gy_reduce_mean(h, NULL));
}

FN(inner_loop) { return repeat(t, gy_mod(gy_trip(t), gy_int(t, 3)), noisy_step, in, user); }

/* The inputs are the state, the weights and one number for each trip. */
FN(simulate) {
    model m = *(model *)user;
    gy_value h = gy_at(in, 0), xs = gy_at(in, 2);
    m.w = gy_at(in, 1);
    m.trips = gy_dim_value(t, gy_dim(xs, 0));
    if (m.kind == SCAN || m.kind == REVERSED)
        return gy_scan(t, scan_step, h, xs, &m,
                       GY_OPTIONS(gy_scan_options, .reverse = m.kind == REVERSED,
                                  .gradient_memory = m.budget));
    return gy_while(t, m.kind == LIMITED ? always : has_trips_left,
                    m.kind == NESTED ? inner_loop : noisy_step, h, &m,
                    GY_OPTIONS(gy_while_options, .gradient_memory = m.budget,
                               .maximum_iterations = m.kind == LIMITED ? m.trips : GY_NONE));
}

static trial simulation(model *m, int64_t units, int64_t trips) {
    gy_tensor *inputs = lasting_memory(3 * sizeof *inputs);
    for (int i = 0; i < 3; i++)
        inputs[i] = random_tensor(GY_F64, GY_SHAPE(i < 2 ? units : trips), (uint64_t)i);
    return TRIAL(simulate, {inputs, 3}, m, .tolerance = 1e-10);
}

static void assert_same(outcome actual, outcome expected) {
    assert_int_equal(actual.output_count, expected.output_count);
    for (int64_t i = 0; i < actual.output_count; i++)
        assert_tensor(actual.outputs[i].tensor, expected.outputs[i].tensor, 1e-10);
    assert_tensor(variable_after(actual, "random/counter"),
                  variable_after(expected, "random/counter"), 0);
}

TEST(any_budget_gives_the_same_gradient_and_draws) {
    const int trips[] = {0, 1, 2, 37}, budgets[] = {1, 2000, 1 << 30};
    for (loop_kind kind = LIMITED; kind < KINDS; kind++)
        for (int i = 0; i < LENGTH(trips); i++) {
            model m = {kind};
            trial c = gradient_of(simulation(&m, 3, trips[i]));
            outcome expected = assert_modes_agree(c);
            for (int k = 0; k < LENGTH(budgets); k++) {
                m.budget = budgets[k];
                assert_same(assert_modes_agree(c), expected);
            }
        }
}

TEST(recomputation_has_second_derivatives) {
    for (loop_kind kind = LIMITED; kind < KINDS; kind++)
        assert_derivatives(simulation(&(model){kind, 300}, 2, 7), 2);
}

static outcome measure(trial c, int mode, int64_t *growth) {
    runner *r = runner_new(c, mode);
    int64_t before = r->memory.live_bytes;
    r->memory.peak_bytes = before;
    outcome o = runner_call(r, c.inputs);
    assert_string_equal(o.message, "");
    *growth = r->memory.peak_bytes - before;
    runner_free(r);
    return o;
}

TEST(the_budget_is_met_whether_or_not_the_trips_are_known) {
    enum { BUDGET = 512 * 1024, UNITS = 128, TRIPS = 3000 };
    for (loop_kind kind = LIMITED; kind < KINDS; kind++) {
        int64_t plain, lean;
        outcome expected =
            measure(gradient_of(simulation(&(model){kind}, UNITS, TRIPS)), OPEN, &plain);
        trial c = gradient_of(simulation(&(model){kind, BUDGET}, UNITS, TRIPS));
        assert_same(measure(c, OPEN, &lean), expected);
        assert_true(plain > (int64_t)5 * BUDGET);
        /* A scan also needs a few vectors with a number for each trip. */
        assert_in_range(lean, 0, BUDGET + 8 * TRIPS * sizeof(double));
    }
}

FN(long_inner_loop) {
    model inner = *(const model *)user;
    inner.trips = gy_mul(inner.trips, gy_int(t, 50));
    return gy_while(t, has_trips_left, noisy_step, in, &inner, NULL);
}

/* Each trip works on the whole state, and then makes it one entry longer. */
FN(growing_step) {
    gy_value longer = gy_concat(GY_TUPLE(t, in, gy_slice(((const model *)user)->w, 0, 0, 1)), 0);
    return gy_add(longer, gy_mul(gy_sin(gy_reverse(longer, 0)), gy_scalar(t, 0.001)));
}

FN(uneven_simulation) {
    model m = *(model *)user;
    m.w = gy_at(in, 1);
    m.trips = gy_dim_value(t, gy_dim(gy_at(in, 2), 0));
    gy_invariant grows = {"", GY_SHAPE(GY_ANY)};
    return gy_while(t, has_trips_left, m.kind == NESTED ? long_inner_loop : growing_step,
                    gy_at(in, 0), &m,
                    GY_OPTIONS(gy_while_options, .gradient_memory = m.budget, .invariants = &grows,
                               .invariant_count = m.kind != NESTED));
}

TEST(the_budget_holds_for_inner_loops_and_growing_state) {
    enum { BUDGET = 1 << 20 };
    for (int nested = 0; nested < 2; nested++) {
        model m = {nested ? NESTED : UNLIMITED};
        trial c = nested ? simulation(&m, 128, 12) : simulation(&m, 1, 1500);
        c.fn = uneven_simulation;
        int64_t plain, lean;
        outcome expected = measure(gradient_of(c), OPEN, &plain);
        m.budget = BUDGET;
        assert_same(measure(gradient_of(c), OPEN, &lean), expected);
        assert_true(plain > (int64_t)5 * BUDGET);
        assert_in_range(lean, 0, BUDGET);
    }
}

TEST(the_budget_holds_for_a_second_derivative) {
    enum { BUDGET = 1 << 20 };
    model m = {UNLIMITED};
    trial c = gradient_of(gradient_of(simulation(&m, 128, 3000)));
    int64_t plain, lean;
    outcome expected = measure(c, OPEN, &plain);
    m.budget = BUDGET;
    assert_same(measure(c, OPEN, &lean), expected);
    assert_true(plain > (int64_t)10 * BUDGET);
    assert_in_range(lean, 0, 2 * BUDGET); /* one for each of the two gradients */
}

static int64_t reserved_bytes(model m, int64_t trips) {
    runner *r = runner_new(gradient_of(simulation(&m, 16, trips)), RESERVED);
    assert_true(r->reserved);
    int64_t bytes = r->memory.live_bytes;
    runner_free(r);
    return bytes;
}

TEST(a_budget_lowers_what_a_long_loop_reserves) {
    int64_t plain = reserved_bytes((model){SCAN}, 44100);
    assert_in_range(reserved_bytes((model){SCAN, 1 << 20}, 44100), 0, plain);
}

TEST(a_generous_budget_does_not_swell_what_a_short_loop_reserves) {
    runner *r = runner_new(gradient_of(simulation(&(model){LIMITED, 1 << 30}, 3, 2)), RESERVED);
    assert_true(r->reserved);
    assert_in_range(r->memory.live_bytes, 0, 4 << 20);
    runner_free(r);
}

static gy_status count_call(void *user, const gy_field *fields, int64_t count) {
    (void)fields, (void)count;
    ++*(int *)user;
    return GY_OK;
}

FN(step_with_effects) {
    gy_var *v = real_variable(t, "v", 1);
    gy_host_call(t, count_call, in, user, NULL);
    return gy_mul(in, gy_assign(t, v, gy_add(gy_read(t, v), gy_int(t, 1))));
}

FN(factorial) {
    return gy_while(
        t, always, step_with_effects, gy_at(in, 0), user,
        GY_OPTIONS(gy_while_options, .maximum_iterations = gy_int(t, 9), .gradient_memory = 1));
}

TEST(recomputation_repeats_no_effect) {
    FOR_EACH_MODE (mode, EVERY_MODE) {
        int calls = 0;
        trial c = gradient_of(TRIAL(factorial, TENSORS(REAL(1)), &calls));
        int64_t growth;
        outcome o = measure(c, mode, &growth);
        assert_tensor(o.outputs[0].tensor, REAL(3628800), 0);
        assert_tensor(variable_after(o, "v"), REAL(10), 0);
        assert_int_equal(calls, 9);
    }
}

TEST(a_negative_budget_is_an_error) {
    assert_fails(simulation(&(model){LIMITED, -1}, 2, 2), GY_INVALID, "gradient_memory");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_budget_gives_the_same_gradient_and_draws),
        cmocka_unit_test(recomputation_has_second_derivatives),
        cmocka_unit_test(the_budget_is_met_whether_or_not_the_trips_are_known),
        cmocka_unit_test(the_budget_holds_for_inner_loops_and_growing_state),
        cmocka_unit_test(the_budget_holds_for_a_second_derivative),
        cmocka_unit_test(a_budget_lowers_what_a_long_loop_reserves),
        cmocka_unit_test(a_generous_budget_does_not_swell_what_a_short_loop_reserves),
        cmocka_unit_test(recomputation_repeats_no_effect),
        cmocka_unit_test(a_negative_budget_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
