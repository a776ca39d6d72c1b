/* A vmap's blocks run on several threads, each with growing stacks and lists of its own. */
#include <math.h>

#include "support/testing.h"

enum { ROWS = 600, ROUNDS = 3 };

static gy_value is_large(gy_trace *t, gy_value x, void *user) {
    return (void)user, gy_greater(x, gy_scalar(t, 1));
}

static gy_value shrink(gy_trace *t, gy_value x, void *user) {
    return (void)user, gy_mul(gy_sqrt(x), gy_scalar(t, 0.9));
}

/* The gradient keeps each round's inner stack in a list. */
static gy_value one_round(gy_trace *t, gy_value pair, void *start) {
    gy_value x = gy_mul(gy_at(pair, 0), *(gy_value *)start);
    return gy_while(t, is_large, shrink, x, NULL,
                    GY_OPTIONS(gy_while_options, .maximum_iterations = gy_int(t, 100)));
}

static gy_value slope_of_rounds(gy_trace *t, gy_value start, void *user) {
    (void)user;
    gy_value y = gy_fold(t, one_round, start, GY_NONE, &start,
                         GY_OPTIONS(gy_scan_options, .length = gy_int(t, ROUNDS)));
    return gy_grad(y, start, NULL);
}

static double slope_by_hand(double start) {
    double x = start, slope = 1;
    for (int round = 0; round < ROUNDS; round++) {
        slope = slope * start + x;
        x *= start;
        while (x > 1) {
            slope *= 0.45 / sqrt(x);
            x = 0.9 * sqrt(x);
        }
    }
    return slope;
}

TEST(each_thread_has_its_own_lists) {
    double starts[ROWS];
    for (int i = 0; i < ROWS; i++) starts[i] = exp(i * 37 % 101 * 0.3 - 1);
    gy_context *context;
    gy_trace *t;
    gy_program *program;
    gy_run *run;
    assert_int_equal(gy_context_new(GY_OPTIONS(gy_context_options, .threads = 3), &context), GY_OK);
    assert_int_equal(gy_trace_new(context, NULL, &t), GY_OK);
    gy_value xs = gy_constant(t, (gy_tensor){GY_F64, GY_SHAPE(ROWS), starts});
    assert_int_equal(gy_compile(t, gy_vmap(t, slope_of_rounds, xs, NULL, NULL), NULL, &program),
                     GY_OK);
    char plan[1 << 16];
    gy_program_print(program, GY_FORMAT_PLAN, plan, sizeof plan);
    assert_non_null(strstr(plan, "in parts of"));
    assert_non_null(strstr(plan, "list_set"));
    assert_int_equal(gy_run_new(program, &run), GY_OK);
    assert_int_equal(gy_run_reserve(run), GY_OK);
    for (int call = 0; call < 3; call++) {
        assert_int_equal(gy_run_call(run), GY_OK);
        int64_t count;
        const double *slopes = gy_run_outputs(run, &count)->tensor.data;
        for (int i = 0; i < ROWS; i++)
            assert_true(fabs(slopes[i] / slope_by_hand(starts[i]) - 1) < 1e-12);
    }
    gy_run_free(run);
    gy_program_free(program);
    gy_trace_free(t);
    gy_context_free(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_thread_has_its_own_lists)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
