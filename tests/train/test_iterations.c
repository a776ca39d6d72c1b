/* The notation for the length of a loop, and the estimator behind a duration. */
#include "support/testing.h"
#include "train/pace.h"

TEST(counts_and_durations_are_read) {
    static const struct {
        const char *text;
        gy_iterations meaning;
    } cases[] = {
        {"1", {1, GY_STEPS}},
        {"123", {123, GY_STEPS}},
        {"300s", {300, GY_SECONDS}},
        {"1m", {60, GY_SECONDS}},
        {"10h", {36000, GY_SECONDS}},
        {"100", {100, GY_STEPS}},
        {"9223372036854775806", {INT64_MAX - 1, GY_STEPS}},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        gy_iterations read;
        assert_int_equal(gy_iterations_parse(NULL, cases[i].text, &read), GY_OK);
        assert_int_equal(read.value, cases[i].meaning.value);
        assert_int_equal(read.unit, cases[i].meaning.unit);
    }
}

TEST(anything_else_is_refused_and_quoted) {
    static const char *const texts[] = {
        "0",
        "-1",
        "012",
        "0s",
        "-1h",
        "+1",
        "1.5h",
        "1H",
        "1ms",
        " 1",
        "",
        "1|",
        "1\n",
        "1s\n",
        "s",
        "1 ",
        "1e3",
        "99999999999999999999",
        "9223372036854775807h",
        "2562047788015216h",
    };
    gy_context *context;
    assert_int_equal(gy_context_new(GY_OPTIONS(gy_context_options, .threads = 1), &context), GY_OK);
    gy_iterations read = {7};
    for (int i = 0; i < LENGTH(texts); i++) {
        assert_int_equal(gy_iterations_parse(context, texts[i], &read), GY_INVALID);
        assert_mentions(gy_context_message(context), "iterations per loop", texts[i]);
    }
    assert_int_equal(gy_iterations_parse(context, NULL, &read), GY_INVALID);
    assert_int_equal(read.value, 7);
    gy_context_free(context);
}

static int64_t after_one_sample(double seconds, int64_t steps, double budget) {
    pace p = {0};
    pace_note(&p, seconds, steps);
    return pace_steps(&p, budget);
}

TEST(one_sample_gives_the_budget_over_its_time_rounded) {
    assert_int_equal(after_one_sample(9, 1, 8), 1);
    assert_int_equal(after_one_sample(5, 1, 10), 2);
    assert_int_equal(after_one_sample(5, 1, 15), 3);
    assert_int_equal(after_one_sample(4, 1, 10), 3);
    assert_int_equal(after_one_sample(100, 1, 1), 1);
    assert_int_equal(after_one_sample(2, 1000, 30), 15000);
    assert_true(after_one_sample(1e-300, 1, 3600) > 0);
}

TEST(samples_that_are_not_positive_are_ignored) {
    assert_int_equal(after_one_sample(0, 5, 100), 1);
    assert_int_equal(after_one_sample(-1, 5, 100), 1);
    assert_int_equal(after_one_sample(1, 0, 100), 1);
    assert_int_equal(after_one_sample(1, -3, 100), 1);
    assert_int_equal(after_one_sample(NAN, 3, 100), 1);
}

static pace steady(int samples) {
    pace p = {0};
    for (int i = 0; i < samples; i++) {
        pace_note(&p, 10, 1000);
        assert_int_equal(pace_steps(&p, 10), 1000);
    }
    return p;
}

/* A loop at half the speed moves the mean time of a step from 0.01 to 0.0105. */
TEST(the_estimate_holds_only_when_stable_and_close) {
    pace p = steady(19);
    pace_note(&p, 10, 500);
    assert_int_equal(pace_steps(&p, 10), 952);

    p = steady(20);
    pace_note(&p, 10, 500);
    assert_int_equal(pace_steps(&p, 10), 1000);

    p = steady(20);
    pace_note(&p, 10, 50); /* the deviation is now 0.041 */
    assert_int_equal(pace_steps(&p, 10), 513);
}

TEST(close_means_the_last_within_10_percent_or_the_mean_within_5) {
    pace p = steady(20);
    pace_note(&p, 20, 1000); /* the mean is 10.5 */
    assert_int_equal(pace_steps(&p, 10), 1000);
    pace_note(&p, 11, 1000);
    assert_int_equal(pace_steps(&p, 10), 1000);
    pace_note(&p, 11.5, 1000);
    assert_int_equal(pace_steps(&p, 10), 941);
}

TEST(only_the_last_20_samples_count) {
    pace p = {0};
    pace_note(&p, 1000, 1);
    for (int i = 0; i < 19; i++) pace_note(&p, 1, 100);
    assert_int_equal(pace_steps(&p, 30), 1);
    pace_note(&p, 1, 100);
    assert_int_equal(pace_steps(&p, 30), 3000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_and_durations_are_read),
        cmocka_unit_test(anything_else_is_refused_and_quoted),
        cmocka_unit_test(one_sample_gives_the_budget_over_its_time_rounded),
        cmocka_unit_test(samples_that_are_not_positive_are_ignored),
        cmocka_unit_test(the_estimate_holds_only_when_stable_and_close),
        cmocka_unit_test(close_means_the_last_within_10_percent_or_the_mean_within_5),
        cmocka_unit_test(only_the_last_20_samples_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
