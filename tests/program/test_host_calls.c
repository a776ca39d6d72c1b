/* Host calls, which follow the commit, and cancelling, which prevents it. */
#include <pthread.h>

#include "support/functions.h"

typedef struct journal {
    gy_var *var;
    int count, released, fail_at;
    double values[8], stored[8];
    const char *paths[8];
} journal;

static gy_status note(void *user, const gy_field *fields, int64_t count) {
    journal *j = user;
    for (int64_t i = 0; i < count && j->count < LENGTH(j->values); i++, j->count++) {
        j->values[j->count] =
            element_at(fields[i].tensor, gy_shape_count(fields[i].tensor.shape) - 1);
        j->stored[j->count] = element_at(gy_var_get(j->var), 0);
        j->paths[j->count] = lasting_string(fields[i].path);
    }
    return j->count == j->fail_at ? GY_IO_ERROR : GY_OK;
}

FN(note_entry) {
    gy_host_call(t, note, gy_mul(in, gy_range(t, GY_F64, 0, 3)), user, NULL);
    return in;
}

FN(note_if_positive) {
    gy_check(gy_is_finite(in), "finite");
    return gy_cond(t, is_positive(in), note_entry, identity, in, user);
}

FN(noting_step) {
    journal *j = user;
    gy_value xs = gy_at(in, 0);
    j->var = real_variable(t, "w", 0);
    gy_host_call(t, note, GY_DICT(t, {"old", GY_TUPLE(t, GY_NONE, gy_read(t, j->var))}), j, NULL);
    gy_map(t, note_if_positive, xs, j, NULL);
    gy_host_call(t, note, gy_assign(t, j->var, total(xs)), j, NULL);
    return GY_NONE;
}

static outcome run_noting(journal *j, gy_tensor xs, int mode) {
    runner *r = runner_new(TRIAL(noting_step, TENSORS(xs), j), mode);
    outcome o = runner_call(r, TENSORS(xs));
    runner_free(r);
    return o;
}

TEST(calls_come_in_order_after_the_commit) {
    FOR_EACH_MODE (mode, EVERY_MODE) {
        journal j = {0};
        assert_string_equal(run_noting(&j, REALS(3, -1, 5), mode).message, "");
        assert_tensor(((gy_tensor){GY_F64, GY_SHAPE(j.count), j.values}), REALS(0, 6, 10, 7), 0);
        assert_tensor(((gy_tensor){GY_F64, GY_SHAPE(j.count), j.stored}), REALS(7, 7, 7, 7), 0);
        assert_string_equal(j.paths[0], "old/1");
        assert_string_equal(j.paths[1], "");
    }
}

TEST(a_failed_step_makes_no_call_then_or_later) {
    FOR_EACH_MODE (mode, EVERY_MODE) {
        journal j = {0};
        runner *r = runner_new(TRIAL(noting_step, TENSORS(REALS(0, 0)), &j), mode);
        assert_int_equal(runner_call(r, TENSORS(REALS(3, NAN))).status, GY_CHECK_FAILED);
        assert_int_equal(j.count, 0);
        assert_int_equal(runner_call(r, TENSORS(REALS(-1, -2))).status, GY_OK);
        assert_int_equal(j.count, 2);
        runner_free(r);
    }
}

TEST(a_failing_call_fails_the_run_once_the_step_is_whole) {
    FOR_EACH_MODE (mode, EVERY_MODE) {
        journal j = {.fail_at = 2};
        outcome o = run_noting(&j, REALS(3, 5), mode);
        assert_int_equal(o.status, GY_IO_ERROR);
        assert_mentions(o.message, "host");
        assert_int_equal(j.count, 4);
        assert_tensor(variable_after(o, "w"), REAL(8), 0);
    }
}

static void count_release(void *user) { ((journal *)user)->released++; }

TEST(release_waits_for_the_trace_its_programs_and_their_runs) {
    journal j = {0};
    gy_trace *t = lone_trace(false);
    gy_program *first, *second;
    gy_run *run;
    j.var = real_variable(t, "w", 0);
    gy_host_call(t, note, gy_int(t, 4), &j, count_release);
    assert_int_equal(gy_compile(t, GY_NONE, NULL, &first), GY_OK);
    assert_int_equal(gy_compile(t, GY_NONE, NULL, &second), GY_OK);
    assert_int_equal(gy_run_new(second, &run), GY_OK);
    gy_program_free(second);
    gy_trace_free(t);
    gy_program_free(first);
    assert_int_equal(gy_run_call(run), GY_OK);
    assert_true(j.count == 1 && j.released == 0);
    gy_run_free(run);
    assert_int_equal(j.released, 1);

    t = lone_trace(true);
    gy_host_call(t, NULL, gy_int(t, 4), &j, count_release);
    assert_trace_failed(t, GY_INVALID, "host_call");
    gy_host_call(NULL, note, GY_NONE, &j, count_release);
    assert_int_equal(j.released, 3);
}

FN(count_trip) {
    gy_update(t, real_variable(t, "trips", 0), gy_int(t, 1));
    return in;
}

FN(count_trips) { return repeat(t, gy_at(in, 0), count_trip, gy_at(in, 0), NULL); }

TEST(a_cancel_stops_the_next_call_only) {
    FOR_EACH_MODE (mode, COMPILED)
        for (int trips = 0; trips < 4; trips += 3) {
            runner *r = runner_new(TRIAL(count_trips, TENSORS(INDEX(trips))), mode);
            gy_run_cancel(r->run);
            outcome o = runner_call(r, TENSORS(INDEX(trips)));
            assert_int_equal(o.status, GY_CANCELLED);
            assert_tensor(variable_after(o, "trips"), REAL(0), 0);
            assert_tensor(variable_after(runner_call(r, TENSORS(INDEX(trips))), "trips"),
                          REAL(trips), 0);
            runner_free(r);
        }
}

static void *cancel_soon(void *run) {
    nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
    gy_run_cancel(run);
    return NULL;
}

TEST(another_thread_can_stop_an_endless_loop) {
    tensors endless = TENSORS(INDEX(0x1p62));
    FOR_EACH_MODE (mode, FIXED | FIXED_PLAIN) {
        runner *r = runner_new(TRIAL(count_trips, endless), mode);
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, cancel_soon, r->run), 0);
        outcome o = runner_call(r, endless);
        pthread_join(thread, NULL);
        assert_int_equal(o.status, GY_CANCELLED);
        assert_mentions(gy_run_message(r->run), "cancel");
        assert_tensor(variable_after(o, "trips"), REAL(0), 0);
        runner_free(r);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_come_in_order_after_the_commit),
        cmocka_unit_test(a_failed_step_makes_no_call_then_or_later),
        cmocka_unit_test(a_failing_call_fails_the_run_once_the_step_is_whole),
        cmocka_unit_test(release_waits_for_the_trace_its_programs_and_their_runs),
        cmocka_unit_test(a_cancel_stops_the_next_call_only),
        cmocka_unit_test(another_thread_can_stop_an_endless_loop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
