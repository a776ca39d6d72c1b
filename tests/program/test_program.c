/* Programs and runs: binding, outputs, sizes, memory and threads. */
#include <pthread.h>

#include "support/model.h"
#include "support/training.h"

static const int sizes[][2] = {{5, 3}, {1, 1}, {0, 2}, {7, 5}, {3, 0}, {2, 5}, {7, 1}};

TEST(one_program_serves_every_batch_size_and_length) {
    trial c = TRIAL(training_step, TENSORS(training_ids(5, 3, 0)));
    FOR_EACH_MODE (mode, ANY_OPEN) {
        runner *eager = runner_new(c, EAGER), *compiled = runner_new(c, mode);
        for (int i = 0; i < LENGTH(sizes); i++) {
            tensors ids = TENSORS(training_ids(sizes[i][0], sizes[i][1], (uint64_t)i));
            outcome expected = runner_call(eager, ids);
            assert_string_equal(expected.message, "");
            assert_call_gives(compiled, ids, TENSORS(expected.outputs[0].tensor));
        }
        runner_free(eager);
        runner_free(compiled);
    }
}

static int64_t allocations_of_all_sizes(runner *r) {
    int64_t allocations = 0;
    for (int i = 0; i < LENGTH(sizes); i++) {
        outcome o = runner_call(r, TENSORS(training_ids(sizes[i][0], sizes[i][1], (uint64_t)i)));
        assert_string_equal(o.message, "");
        allocations += o.allocations;
    }
    return allocations;
}

TEST(a_warm_run_allocates_nothing_and_a_reserved_one_never_does) {
    trial c = TRIAL(training_step, TENSORS(training_ids(5, 3, 0)));
    runner *r = runner_new(c, OPEN);
    int64_t count;
    const gy_field *start = copy_variables(r->context, &count);
    assert_true(allocations_of_all_sizes(r) > 0);
    for (int64_t i = 0; i < count; i++)
        assert_int_equal(gy_var_set(gy_var_at(r->context, i), start[i].tensor), GY_OK);
    assert_int_equal(allocations_of_all_sizes(r), 0);
    runner_free(r);

    r = runner_new(c, RESERVED);
    assert_string_equal(gy_context_message(r->context), "");
    for (int i = 0; i < 3; i++) assert_int_equal(allocations_of_all_sizes(r), 0);
    assert_int_equal(runner_call(r, TENSORS(training_ids(8, 3, 0))).status, GY_OUT_OF_RANGE);
    runner_free(r);
}

FN(below_ten) { return gy_less(in, gy_int(t, 10)); }

FN(grow) { return gy_mul(in, gy_exp(in)); }

FN(unlimited_loop) { return gy_while(t, below_ten, grow, gy_at(in, 0), NULL, NULL); }

static void assert_reserve(trial c, int mode, gy_status status, const char *phrase) {
    runner *r = runner_new(c, mode);
    assert_int_equal(gy_run_reserve(r->run), status);
    assert_mentions(gy_run_message(r->run), phrase);
    assert_int_equal(runner_call(r, c.inputs).status, GY_OK);
    runner_free(r);
}

TEST(reserving_needs_the_bounds_that_matter) {
    trial loop = TRIAL(unlimited_loop, TENSORS(REAL(1)));
    assert_reserve(loop, FIXED, GY_OK, "");
    assert_reserve(gradient_of(loop), FIXED, GY_INVALID, "bound");
    assert_reserve(TRIAL(training_step, TENSORS(training_ids(2, 2, 0))), OPEN, GY_INVALID, "bound");
}

static void assert_output(gy_run *run, const char *path, gy_tensor expected) {
    gy_tensor x;
    assert_int_equal(gy_run_output(run, path, &x), GY_OK);
    assert_tensor(x, expected, ROUNDING);
}

TEST(bindings_are_checked_and_read_at_each_call) {
    gy_trace *t = lone_trace(false);
    gy_value x = gy_input(t, "features", GY_F64, GY_SHAPE(GY_ANY, 2), NULL);
    gy_value y = gy_input(t, "labels", GY_F64, GY_SHAPE(gy_dim(x, 0)), NULL);
    gy_run *run = run_of(t, GY_TUPLE(t, gy_matmul(y, x), y));
    gy_tensor features = MATRIX(2, 2, 1, 2, 3, 4), labels = REALS(1, 10);

    assert_int_equal(gy_run_bind(run, "features", features), GY_OK);
    assert_int_equal(gy_run_call(run), GY_INVALID);
    assert_mentions(gy_run_message(run), "labels");
    assert_int_equal(gy_run_bind(run, "lables", labels), GY_INVALID);
    assert_mentions(gy_run_message(run), "lables");
    const gy_tensor wrong[] = {zero_tensor(GY_F32, features.shape),
                               REALS(1, 2),
                               MATRIX(1, 3, 1, 2, 3),
                               {GY_F64, features.shape, NULL},
                               {GY_F64, GY_SHAPE(-2, 2), features.data}};
    for (int i = 0; i < LENGTH(wrong); i++) {
        assert_int_equal(gy_run_bind(run, "features", wrong[i]), GY_INVALID);
        assert_mentions(gy_run_message(run), "features");
    }
    assert_int_equal(gy_run_bind(run, "features", features), GY_OK);
    assert_int_equal(gy_run_bind(run, "labels", REALS(1, 2, 3)), GY_OK);
    assert_int_equal(gy_run_call(run), GY_INVALID);
    assert_mentions(gy_run_message(run), "2", "3");

    assert_int_equal(gy_run_bind(run, "labels", labels), GY_OK);
    assert_int_equal(gy_run_call(run), GY_OK);
    set_element(labels, 1, 100);
    assert_output(run, "0", REALS(31, 42));
    assert_output(run, "1", REALS(1, 10));
    assert_int_equal(gy_run_call(run), GY_OK);
    assert_output(run, "0", REALS(301, 402));
    gy_run_free(run);
}

TEST(an_output_can_be_the_next_input) {
    gy_trace *t = lone_trace(false);
    gy_value x = gy_input(t, "x", GY_F64, GY_SHAPE(GY_ANY), NULL);
    gy_run *run = run_of(t, gy_concat(GY_TUPLE(t, gy_reverse(gy_cumsum(x, 0), 0), x), 0));
    gy_tensor state = REALS(1);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(gy_run_bind(run, "x", state), GY_OK);
        assert_int_equal(gy_run_call(run), GY_OK);
        assert_int_equal(gy_run_output(run, "", &state), GY_OK);
    }
    assert_tensor(state, REALS(5, 4, 3, 2, 2, 1, 1, 1), 0);
    gy_run_free(run);
}

TEST(outputs_can_be_fed_back_to_inputs_in_any_order) {
    gy_trace *t = lone_trace(false);
    const char *names[] = {"a", "b", "c"}, *paths[] = {"0", "1", "2"};
    gy_value x[3];
    for (int i = 0; i < 3; i++) x[i] = gy_input(t, names[i], GY_F64, GY_SHAPE(1), NULL);
    gy_run *run = run_of(t, GY_TUPLE(t, gy_neg(x[1]), gy_neg(x[2]), gy_neg(x[0])));
    gy_tensor state[] = {REALS(1), REALS(2), REALS(3)};
    const int orders[][3] = {{0, 1, 2}, {2, 1, 0}, {1, 0, 2}};
    for (int call = 0; call < 3; call++) {
        for (const int *i = orders[call]; i < orders[call] + 3; i++)
            assert_int_equal(gy_run_bind(run, names[*i], state[*i]), GY_OK);
        assert_int_equal(gy_run_call(run), GY_OK);
        for (int i = 0; i < 3; i++)
            assert_int_equal(gy_run_output(run, paths[i], &state[i]), GY_OK);
    }
    for (int i = 0; i < 3; i++) assert_tensor(state[i], REALS(-1 - i), 0);
    gy_run_free(run);
}

TEST(slices_have_two_fields_and_a_failed_call_has_none) {
    gy_trace *t = lone_trace(false);
    gy_value table = gy_constant(t, REALS(1, 2, 3)),
             ids = gy_input(t, "ids", GY_I64, GY_SHAPE(2), NULL);
    gy_value loss = total(gy_square(gy_gather(table, 0, ids)));
    gy_run *run = run_of(t, GY_DICT(t, {"gap", GY_NONE}, {"grad", gy_grad(loss, table, NULL)}));
    int64_t count;
    gy_tensor x;
    assert_int_equal(gy_run_output(run, "grad/values", &x), GY_INVALID);
    assert_int_equal(gy_run_bind(run, "ids", INDICES(2, 0)), GY_OK);
    assert_int_equal(gy_run_call(run), GY_OK);
    gy_run_outputs(run, &count);
    assert_int_equal(count, 2);
    assert_output(run, "grad/values", REALS(6, 2));
    assert_output(run, "grad/indices", INDICES(2, 0));
    assert_int_equal(gy_run_output(run, "gap", &x), GY_INVALID);
    assert_mentions(gy_run_message(run), "gap");
    assert_int_equal(gy_run_bind(run, "ids", INDICES(2, 3)), GY_OK);
    assert_int_equal(gy_run_call(run), GY_OUT_OF_RANGE);
    gy_run_outputs(run, &count);
    assert_int_equal(count, 0);
    gy_run_free(run);
}

FN(input_in_a_body) { return gy_input(t, "late", GY_F64, GY_SCALAR, NULL); }
FN(late_input) { return repeat(t, gy_int(t, 1), input_in_a_body, gy_at(in, 0), NULL); }
FN(input_twice) { return gy_input(t, "x0", GY_F64, GY_SCALAR, NULL); }
FN(array_output) { return gy_array(t, GY_F32, 1, NULL); }

TEST(bad_inputs_and_outputs_are_errors) {
    tensors x = TENSORS(REAL(1));
    assert_fails(TRIAL(late_input, x, .modes = FIXED), GY_INVALID, "input");
    assert_fails(TRIAL(input_twice, x, .modes = FIXED), GY_INVALID, "x0");
    assert_fails(TRIAL(array_output, .modes = FIXED), GY_INVALID, "array");
}

TEST(compiling_leaves_the_trace_as_it_was) {
    gy_trace *t = lone_trace(false);
    gy_value x = gy_input(t, "x", GY_F64, GY_SCALAR, NULL),
             y = repeat(t, gy_int(t, 2), times_captured, x, &x);
    gy_program *program;
    assert_int_equal(
        gy_compile(t, y, GY_OPTIONS(gy_compile_options, .skip_passes = "fuse,typo"), &program),
        GY_INVALID);
    assert_mentions(gy_context_message(gy_trace_context(t)), "typo");
    assert_int_equal(gy_compile(t, y, NULL, &program), GY_OK);
    gy_program_free(program);
    gy_run *run = run_of(t, gy_grad(y, x, NULL));
    assert_int_equal(gy_run_bind(run, "x", REAL(2)), GY_OK);
    assert_int_equal(gy_run_call(run), GY_OK);
    assert_output(run, "", REAL(12));
    gy_run_free(run);
}

typedef struct stream {
    gy_run *run;
    gy_tensor x;
    int failures;
} stream;

static void *serve(void *user) {
    stream *s = user;
    s->failures = gy_run_bind(s->run, "x", s->x) != GY_OK;
    for (int i = 0; i < 100; i++) s->failures += gy_run_call(s->run) != GY_OK;
    return NULL;
}

FN(times_weights) { return gy_matmul(in, captured(t, in, user)); }

TEST(runs_of_one_program_share_weights_across_threads) {
    enum { UNITS = 64, STREAMS = 3 };
    gy_context *context;
    gy_trace *t;
    gy_program *program;
    assert_int_equal(gy_context_new(GY_OPTIONS(gy_context_options, .threads = 2), &context), GY_OK);
    assert_int_equal(gy_trace_new(context, NULL, &t), GY_OK);
    gy_value w = gy_read(t, gy_parameter(t, "w", GY_F64, GY_SHAPE(UNITS, UNITS),
                                         GY_OPTIONS(gy_var_options, .scale = 2.0 / UNITS)));
    gy_value x = gy_broadcast(gy_input(t, "x", GY_F64, GY_SCALAR, NULL), GY_SHAPE(8, UNITS));
    gy_value y = gy_reduce_mean(repeat(t, gy_int(t, 3), times_weights, x, &w), NULL);
    assert_int_equal(gy_compile(t, y, NULL, &program), GY_OK);
    stream streams[STREAMS];
    pthread_t threads[STREAMS];
    for (int i = 0; i < STREAMS; i++) {
        streams[i].x = REAL(i + 1);
        assert_int_equal(gy_run_new(program, &streams[i].run), GY_OK);
        assert_int_equal(pthread_create(&threads[i], NULL, serve, &streams[i]), 0);
    }
    gy_trace_free(t);
    gy_program_free(program);
    gy_context_free(context);
    for (int i = 0; i < STREAMS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < STREAMS; i++) {
        assert_int_equal(streams[i].failures, 0);
        assert_output(streams[i].run, "", REAL(8 * (i + 1)));
        gy_run_free(streams[i].run);
    }
}

TEST(denormals_are_flushed_during_a_run_unless_kept) {
    for (int keep = 0; keep < 2; keep++) {
        gy_context *context;
        gy_trace *t;
        assert_int_equal(
            gy_context_new(GY_OPTIONS(gy_context_options, .threads = 1, .keep_denormals = keep),
                           &context),
            GY_OK);
        assert_int_equal(gy_trace_new(context, NULL, &t), GY_OK);
        gy_context_free(context);
        gy_run *run = run_of(t, is_positive(gy_square(gy_input(t, "x", GY_F32, GY_SCALAR, NULL))));
        assert_int_equal(gy_run_bind(run, "x", SCALAR(GY_F32, 1e-20)), GY_OK);
        assert_int_equal(gy_run_call(run), GY_OK);
        assert_output(run, "", SCALAR(GY_BOOL, keep));
        volatile float tiny = 1e-20F;
        assert_true(tiny * tiny > 0);
        gy_run_free(run);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_program_serves_every_batch_size_and_length),
        cmocka_unit_test(a_warm_run_allocates_nothing_and_a_reserved_one_never_does),
        cmocka_unit_test(reserving_needs_the_bounds_that_matter),
        cmocka_unit_test(bindings_are_checked_and_read_at_each_call),
        cmocka_unit_test(an_output_can_be_the_next_input),
        cmocka_unit_test(outputs_can_be_fed_back_to_inputs_in_any_order),
        cmocka_unit_test(slices_have_two_fields_and_a_failed_call_has_none),
        cmocka_unit_test(bad_inputs_and_outputs_are_errors),
        cmocka_unit_test(compiling_leaves_the_trace_as_it_was),
        cmocka_unit_test(runs_of_one_program_share_weights_across_threads),
        cmocka_unit_test(denormals_are_flushed_during_a_run_unless_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
