/* Several runs of one program, and several layers with one name: none may use another's state,
   draws or results. */
#include <pthread.h>
#include <stdlib.h>

#include "support/allocator.h"
#include "support/testing.h"

typedef struct setup {
    counting_allocator memory;
    gy_context *context;
    gy_trace *t;
    gy_program *program;
} setup;

static gy_value begin(setup *s, int64_t bound) {
    counting_allocator_init(&s->memory);
    assert_int_equal(gy_context_new(GY_OPTIONS(gy_context_options, .threads = 1,
                                               .allocator = &s->memory.allocator),
                                    &s->context),
                     GY_OK);
    assert_int_equal(gy_trace_new(s->context, NULL, &s->t), GY_OK);
    return gy_input(s->t, "x", GY_F32, GY_SHAPE(1, GY_ANY),
                    GY_OPTIONS(gy_input_options, .bounds = GY_SHAPE(1, bound)));
}

static gy_run *new_run(const setup *s) {
    gy_run *run;
    assert_int_equal(gy_run_new(s->program, &run), GY_OK);
    return run;
}

static gy_run *compile(setup *s, gy_value y) {
    if (gy_compile(s->t, y, NULL, &s->program)) fail_msg("%s", gy_context_message(s->context));
    return new_run(s);
}

static void end(setup *s, gy_run *run) {
    gy_run_free(run);
    gy_program_free(s->program);
    gy_trace_free(s->t);
    gy_context_free(s->context);
}

/* The last number of the result; NULL if the call fails. */
static const float *call(gy_run *run, float *x, int64_t count) {
    gy_tensor y;
    bool ok = !gy_run_bind(run, "x", (gy_tensor){GY_F32, GY_SHAPE(1, count), x}) &&
              !gy_run_call(run) && !gy_run_output(run, "", &y);
    return ok ? (const float *)y.data + gy_shape_count(y.shape) - 1 : NULL;
}

static gy_value gru(gy_value x, const char *name, const char *keep) {
    gy_trace *t = gy_trace_of(x);
    return gy_at(gy_dynamic_rnn(t, gy_gru_cell(t, name, 8, NULL), x, GY_NONE,
                                GY_OPTIONS(gy_rnn_options, .keep_state = keep)),
                 0);
}

static float signal[8] = {1, -2, 3, 1, 0, 2, -1, 1};

/* Of two layers, after the whole signal in one call and with no kept state. */
static float expected_end(void) {
    setup s;
    gy_run *run = compile(&s, gru(gru(begin(&s, 8), "first", NULL), "second", NULL));
    float last = *call(run, signal, 8);
    end(&s, run);
    return last;
}

TEST(layers_and_runs_keep_their_own_states) {
    setup s;
    gy_run *first = compile(&s, gru(gru(begin(&s, 8), "first", "s"), "second", "s"));
    gy_run *runs[] = {first, new_run(&s), new_run(&s)};
    float ends[3], noise = 5;
    for (int i = 0; i < 8; i++)
        for (int k = 0; k < 3; k++) ends[k] = *call(runs[k], k == 1 ? &noise : &signal[i], 1);
    assert_close(ends[0], expected_end(), 1e-6);
    assert_close(ends[2], expected_end(), 1e-6);
    gy_run_free(runs[1]);
    gy_run_free(runs[2]);
    end(&s, first);
}

TEST(one_layer_goes_on_from_its_own_state) {
    setup s;
    gy_value x = gy_ensure_shape(begin(&s, 8), GY_SHAPE(1, 4)), y = GY_NONE;
    for (int half = 0; half < 2; half++)
        y = gru(gru(gy_slice(x, 1, (int64_t)2 * half, 2), "first", "s"), "second", "s");
    gy_run *run = compile(&s, y);
    assert_non_null(call(run, signal, 4));
    gy_run_free(run);
    run = new_run(&s); /* which takes over the variables */
    assert_close(*call(run, signal + 4, 4), expected_end(), 1e-6);
    end(&s, run);
}

TEST(an_infinite_sample_spoils_neither_weights_nor_state) {
    setup s;
    gy_optimizer *adam;
    gy_value loss = gy_reduce_mean(gy_square(gru(begin(&s, 8), "gru", "s")), NULL);
    assert_int_equal(gy_optimizer_new(s.context, "adam", GY_ADAM, 0.01, NULL, &adam), GY_OK);
    gy_minimize(adam, loss);
    gy_optimizer_free(adam);
    gy_run *run = compile(&s, loss);
    const float *weight = gy_var_get(gy_var_find(s.context, "gru/kernel")).data, before = *weight;
    assert_null(call(run, (float[]){1, INFINITY, 1}, 3));
    assert_mentions(gy_run_message(run), "the gradient of \"gru/", "NaN");
    assert_true(*weight == before);
    assert_true(isfinite(*call(run, signal, 8)) && isfinite(*weight) && *weight != before);
    end(&s, run);
}

TEST(a_result_outlasts_reserving) {
    setup s;
    gy_run *run = compile(&s, gy_neg(begin(&s, 400000)));
    const float *y = call(run, signal, 2);
    assert_int_equal(gy_run_reserve(run), GY_OK);
    gy_tensor again;
    assert_int_equal(gy_run_output(run, "", &again), GY_OK);
    assert_true(*y == 2 && y == (const float *)again.data + 1);
    assert_true(*call(run, again.data, 2) == -2);
    end(&s, run);
}

TEST(reserving_names_the_input_behind_a_loop_s_trips) {
    setup s;
    gy_value x = begin(&s, 0);
    gy_run *run =
        compile(&s, gy_dynamic_rnn(s.t, gy_gru_cell(s.t, "g", 3, NULL), x, GY_NONE, NULL));
    assert_int_equal(gy_run_reserve(run), GY_INVALID);
    assert_mentions(gy_run_message(run), "the input \"x\"");
    end(&s, run);
}

static int64_t reserved_for_long_window(int64_t budget) {
    setup s;
    gy_value x = begin(&s, 44100);
    x = gy_dynamic_rnn(s.t, gy_lstm_cell(s.t, "l", 16, NULL), x, GY_NONE,
                       GY_OPTIONS(gy_rnn_options, .gradient_memory = budget));
    gy_run *run = compile(&s, gy_grad(gy_reduce_sum(gy_at(x, 0), NULL), gy_trainable(s.t), NULL));
    assert_int_equal(gy_run_reserve(run), GY_OK);
    int64_t bytes = s.memory.live_bytes;
    end(&s, run);
    return bytes;
}

TEST(a_budget_makes_reserving_no_dearer) {
    int64_t plain = reserved_for_long_window(0);
    assert_in_range(reserved_for_long_window(1 << 20), 0, plain / 2);
}

enum { DRAWS = 20000, THREADS = 3 };

typedef struct drawer {
    const setup *setup;
    gy_run *run; /* NULL for one that draws eagerly */
    double *draws;
} drawer;

static void *draw(void *user) {
    const drawer *d = user;
    gy_trace *t = NULL;
    if (!d->run) gy_trace_new(d->setup->context, GY_OPTIONS(gy_trace_options, .eager = true), &t);
    for (int i = 0; i < DRAWS; i++) {
        gy_tensor y = {0};
        if (d->run && !gy_run_call(d->run)) gy_run_output(d->run, "", &y);
        if (t) gy_fetch(gy_random_uniform(t, GY_F64, GY_SCALAR), &y);
        d->draws[i] = y.data ? *(const double *)y.data : 0;
        if (t) gy_trace_commit(t);
    }
    gy_trace_free(t);
    return NULL;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

TEST(threads_never_repeat_each_others_draws) {
    static double draws[THREADS * DRAWS];
    setup s;
    begin(&s, 1);
    gy_trace_free(s.t);
    assert_int_equal(gy_trace_new(s.context, NULL, &s.t), GY_OK);
    gy_run *run = compile(&s, gy_random_uniform(s.t, GY_F64, GY_SCALAR));
    drawer drawers[THREADS] = {{&s, run, draws},
                               {&s, new_run(&s), draws + DRAWS},
                               {&s, NULL, draws + (ptrdiff_t)2 * DRAWS}};
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, draw, &drawers[i]), 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    qsort(draws, LENGTH(draws), sizeof *draws, ascending);
    for (int i = 1; i < LENGTH(draws); i++) assert_true(draws[i - 1] < draws[i]);
    gy_run_free(drawers[1].run);
    end(&s, run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layers_and_runs_keep_their_own_states),
        cmocka_unit_test(one_layer_goes_on_from_its_own_state),
        cmocka_unit_test(an_infinite_sample_spoils_neither_weights_nor_state),
        cmocka_unit_test(a_result_outlasts_reserving),
        cmocka_unit_test(reserving_names_the_input_behind_a_loop_s_trips),
        cmocka_unit_test(a_budget_makes_reserving_no_dearer),
        cmocka_unit_test(threads_never_repeat_each_others_draws),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
