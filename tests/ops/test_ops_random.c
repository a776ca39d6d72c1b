/* Random draws: their distributions, and that they depend only on their place in the stream. */
#include "support/harness.h"

enum { N = 20000 };

static double moment(gy_tensor x, double centre, int power) {
    double sum = 0;
    for (int i = 0; i < N; i++) sum += pow(element_at(x, i) - centre, power);
    return sum / N;
}

FN(draws) {
    gy_dtype dtype = *(gy_dtype *)user;
    return gy_random_uniform(t, dtype, GY_SHAPE(N));
}

FN(normal_draws) { return gy_random_normal(t, *(gy_dtype *)user, GY_SHAPE(N)); }

TEST(uniform_and_normal_draws_have_their_moments) {
    for (gy_dtype dtype = GY_F32; dtype <= GY_F64; dtype++) {
        gy_tensor u = assert_modes_agree(TRIAL(draws, .user = &dtype)).outputs[0].tensor;
        gy_tensor z = assert_modes_agree(TRIAL(normal_draws, .user = &dtype)).outputs[0].tensor;
        assert_true(u.dtype == dtype && z.dtype == dtype);
        for (int i = 0; i < N; i++) assert_true(element_at(u, i) >= 0 && element_at(u, i) < 1);
        assert_close(moment(u, 0, 1), 0.5, 0.01);
        assert_close(moment(u, 0.5, 2), 1.0 / 12, 0.003);
        assert_close(moment(z, 0, 1), 0, 0.03);
        assert_close(moment(z, 0, 2), 1, 0.04);
        assert_close(moment(z, 0, 4), 3, 0.1);
    }
    assert_fails(TRIAL(draws, .user = &(gy_dtype){GY_I32}), GY_INVALID, "random_uniform", "i32");
}

FN(frequencies) {
    gy_value logits = gy_at(in, 0);
    gy_value picks = gy_random_categorical(gy_broadcast(logits, GY_SHAPE(N, gy_dim(logits, 0))));
    return gy_reduce_mean(gy_one_hot(picks, gy_dim(logits, 0), GY_F64), GY_AXES(0));
}

TEST(categorical_draws_follow_the_softmax) {
    for (gy_dtype d = GY_F32; d <= GY_F64; d++) {
        tensors logits = TENSORS(VECTOR(d, 500, -INFINITY, 500 + log(3), 500 + log(6)));
        gy_tensor seen =
            assert_modes_agree(TRIAL(frequencies, logits, .tolerance = 1e-3)).outputs[0].tensor;
        assert_tensor(seen, REALS(0.1, 0, 0.3, 0.6), 0.015);
        assert_close(element_at(seen, 1), 0, 0);
    }
    assert_fails(TRIAL(frequencies, TENSORS(zero_tensor(GY_F32, GY_SHAPE(0)))), GY_INVALID,
                 "categorical");
}

FN(one_draw) { return gy_random_uniform(t, GY_F64, GY_SCALAR); }

static gy_tensor stream(uint64_t seed, int count) {
    gy_tensor values = zero_tensor(GY_F64, GY_SHAPE(count));
    runner *r = runner_new(TRIAL(one_draw, .seed = seed), FIXED);
    for (int i = 0; i < count; i++) {
        outcome o = runner_call(r, NO_INPUTS);
        assert_int_equal(o.status, GY_OK);
        assert_tensor(o.variables[0].tensor, INDEX(i + 1), 0);
        set_element(values, i, element_at(o.outputs[0].tensor, 0));
    }
    runner_free(r);
    return values;
}

TEST(each_call_goes_on_in_the_stream_of_its_seed) {
    gy_tensor a = stream(1, 2), b = stream(2, 2);
    assert_tensor(stream(1, 2), a, 0);
    assert_true(element_at(a, 0) != element_at(a, 1) && element_at(a, 0) != element_at(b, 0));
}

FN(zero) { return gy_zeros(t, GY_F64, GY_SCALAR); }

FN(draw_on_odd_trips) {
    gy_value odd = gy_equal(gy_mod(gy_trip(t), gy_int(t, 2)), gy_int(t, 1));
    return gy_cond(t, odd, one_draw, zero, GY_NONE, NULL);
}

FN(draws_everywhere) {
    gy_random_normal(t, GY_F32, GY_SHAPE(3));
    gy_random_uniform(t, GY_F32, GY_SHAPE(0));
    const gy_scan_options *four = GY_OPTIONS(gy_scan_options, .length = gy_int(t, 4));
    gy_map(t, one_draw, GY_NONE, NULL, four);
    gy_value some = gy_map(t, draw_on_odd_trips, GY_NONE, NULL, four);
    return GY_TUPLE(t, some, one_draw(t, in, user));
}

TEST(every_draw_that_runs_counts_once_even_if_unused) {
    gy_tensor u = stream(7, 9);
    assert_gives(TRIAL(draws_everywhere, .seed = 7),
                 TENSORS(REALS(0, element_at(u, 6), 0, element_at(u, 7)), REAL(element_at(u, 8))));
}

FN(noisy) {
    gy_value x = gy_at(in, 0), noise = gy_random_normal(t, GY_F64, gy_shape_of(x));
    return gy_sin(gy_mul(x, noise));
}

FN(noisy_row) { return noisy(t, GY_TUPLE(t, in), user); }

FN(noisy_rows) { return gy_map(t, noisy_row, gy_at(in, 0), NULL, NULL); }

TEST(a_gradient_sees_the_draws_of_the_forward_pass) {
    tensors x = TENSORS(random_tensor(GY_F64, GY_SHAPE(3, 2), 1));
    assert_derivatives(TRIAL(noisy, x), 2);
    assert_derivatives(TRIAL(noisy_rows, x), 2);
}

TEST(draws_do_not_depend_on_threads_or_on_the_shape) {
    gy_tensor flat = random_tensor(GY_F64, GY_SHAPE(60000), 1);
    gy_tensor square = {GY_F64, GY_SHAPE(200, 300), flat.data};
    gy_tensor y = assert_modes_agree(TRIAL(noisy, TENSORS(flat), .modes = EAGER)).outputs[0].tensor;
    y.shape = square.shape;
    assert_gives(TRIAL(noisy, TENSORS(square), .modes = FIXED | OPEN, .threads = 3), TENSORS(y));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(uniform_and_normal_draws_have_their_moments),
        cmocka_unit_test(categorical_draws_follow_the_softmax),
        cmocka_unit_test(each_call_goes_on_in_the_stream_of_its_seed),
        cmocka_unit_test(every_draw_that_runs_counts_once_even_if_unused),
        cmocka_unit_test(a_gradient_sees_the_draws_of_the_forward_pass),
        cmocka_unit_test(draws_do_not_depend_on_threads_or_on_the_shape),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
