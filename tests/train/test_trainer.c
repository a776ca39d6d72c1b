/* The trainer: its three modes, its hooks, and a step as a transaction. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>

#include "support/allocator.h"
#include "support/functions.h"
#include "support/training.h"

/* The context after 50 steps in loops of `length`. */
static gy_context *after_fifty_steps(int mode, int64_t length, gy_fn step) {
    gy_context *context = small_context(NULL);
    gy_trainer *trainer =
        trainer_in(mode, context, regression_batches(context, true), step, NULL, NULL);
    for (int64_t left = 50; left > 0; left -= length)
        assert_done(context, gy_trainer_train(trainer, left < length ? left : length));
    gy_trainer_free(trainer);
    assert_true(value_of(context, "global_step") == 50);
    return context;
}

static void assert_only_speed_differs(gy_fn step) {
    gy_context *one_loop = after_fifty_steps(STEP_IN_COMPILED_LOOP, 50, step);
    gy_context *others[] = {
        after_fifty_steps(STEP_IN_COMPILED_LOOP, 1, step),
        after_fifty_steps(STEP_IN_COMPILED_LOOP, 7, step),
        after_fifty_steps(STEP_IN_HOST_LOOP, 50, step),
        after_fifty_steps(STEP_EAGERLY, 50, step),
    };
    for (int i = 0; i < LENGTH(others); i++) {
        assert_same_variables(one_loop, others[i], i == 3 ? 1e-4 : 0);
        gy_context_free(others[i]);
    }
    assert_true(value_of(one_loop, "random/counter") >= 50);
    gy_context_free(one_loop);
}

TEST(modes_and_loop_lengths_give_the_same_weights) { assert_only_speed_differs(regression_step); }

/* The compiler packs the cell's weights for the inner loop, and must do so anew in each step. */
FN(recurrent_step) {
    gy_value sequence = gy_expand_dims(gy_get(in, "x"), 2);
    gy_value state =
        gy_at(gy_dynamic_rnn(t, gy_lstm_cell(t, "cell", 16, NULL), sequence, GY_NONE, NULL), 1);
    return regression_step(t, GY_DICT(t, {"x", gy_at(state, 0)}, {"y", gy_get(in, "y")}), NULL);
}

TEST(an_rnn_in_one_loop_sees_the_weights_of_each_step) {
    assert_only_speed_differs(recurrent_step);
}

FN(descend) {
    gy_value w = gy_read(t, gy_var_find(gy_trace_context(t), "w"));
    gy_value loss = gy_div(gy_square(gy_sub(w, gy_scalar(t, 5))), gy_scalar(t, 2));
    gy_assign(t, scalar_weight(t), gy_sub(w, gy_div(gy_grad(loss, w, NULL), gy_scalar(t, 2))));
    return GY_DICT(t, {"loss", loss}, {"more", GY_TUPLE(t, GY_NONE, gy_range(t, GY_I32, 0, 3))});
}

TEST(the_output_is_the_last_result_and_no_iterator_is_needed) {
    FOR_EACH_STEP_MODE(mode) {
        gy_context *context = small_context(NULL);
        variable_of(context, "w", REAL(1));
        gy_trainer *trainer = trainer_in(mode, context, NULL, descend, NULL, NULL);
        assert_done(context, gy_trainer_train(trainer, 3));
        assert_true(value_of(context, "w") == 4.5 && gy_trainer_number(trainer, "loss") == 0.5);
        int64_t count;
        const gy_field *output = gy_trainer_outputs(trainer, &count);
        assert_int_equal(count, 2);
        assert_string_equal(output[1].path, "more/1");
        assert_tensor(output[1].tensor, VECTOR(GY_I32, 0, 1, 2), 0);
        assert_true(isnan(gy_trainer_number(trainer, "more/1")));

        assert_done(context, gy_trainer_train(trainer, 0));
        gy_trainer_outputs(trainer, &count);
        assert_true(count == 0 && value_of(context, "global_step") == 3);
        gy_context_free(context), gy_trainer_free(trainer);
    }
}

/* Has changed every kind of state by the time that it looks its batch up in a table of 7. */
FN(look_up) {
    gy_value noise = gy_random_uniform(t, GY_F64, GY_SCALAR);
    gy_value w = halve_and_add(t, gy_add(in, noise), NULL);
    gy_metric_mean("seen", in, NULL);
    gy_value index = gy_sub(gy_cast(in, GY_I64), gy_read(t, user));
    return gy_add(w, gy_gather(gy_zeros(t, GY_F64, GY_SHAPE(7)), 0, index));
}

TEST(an_index_error_in_step_7_leaves_the_state_after_step_6) {
    FOR_EACH_STEP_MODE(mode) {
        gy_context *contexts[2];
        gy_trainer *trainers[2];
        for (int i = 0; i < 2; i++) {
            gy_context *c = contexts[i] = small_context(NULL);
            trainers[i] = trainer_in(mode, c, iterator_over(c, counting_to(20), 0, 1), look_up,
                                     variable_of(c, "shift", INDEX(0)), NULL);
        }
        assert_done(contexts[0], gy_trainer_train(trainers[0], 6));
        assert_ends(contexts[1], gy_trainer_train(trainers[1], 10), GY_OUT_OF_RANGE, "step 7",
                    "gather");
        assert_same_variables(contexts[0], contexts[1], 0);
        assert_true(gy_trainer_number(trainers[1], "seen") == 3.5);
        assert_true(gy_trainer_number(trainers[1], "loss") ==
                    gy_trainer_number(trainers[0], "loss"));

        /* Once the fault is mended, batch 7 is still the next. */
        for (int i = 0; i < 2; i++) {
            gy_var_set(gy_var_find(contexts[i], "shift"), INDEX(5));
            assert_done(contexts[i], gy_trainer_train(trainers[i], 3));
            assert_true(gy_trainer_number(trainers[i], "seen") == 8);
        }
        assert_same_variables(contexts[0], contexts[1], 0);
        for (int i = 0; i < 2; i++) gy_trainer_free(trainers[i]), gy_context_free(contexts[i]);
    }
}

TEST(warm_steps_allocate_nothing) {
    for (int mode = STEP_IN_HOST_LOOP; mode < STEP_MODES; mode++) {
        counting_allocator counter;
        counting_allocator_init(&counter);
        gy_context *context = small_context(&counter.allocator);
        gy_trainer *trainer = trainer_in(mode, context, regression_batches(context, true),
                                         regression_step, NULL, NULL);
        assert_done(context, gy_trainer_train(trainer, 40));
        int64_t requests = counter.requests;
        for (int64_t steps = 1; steps < 100; steps *= 3)
            assert_done(context, gy_trainer_train(trainer, steps));
        assert_int_equal(counter.requests, requests);
        gy_trainer_free(trainer), gy_context_free(context);
        assert_int_equal(counter.live_blocks, 0);
    }
}

TEST(eager_steps_keep_no_memory) {
    counting_allocator counter;
    counting_allocator_init(&counter);
    gy_context *context = small_context(&counter.allocator);
    gy_trainer *trainer =
        trainer_in(STEP_EAGERLY, context, iterator_over(context, counting_to(4), 2, GY_ENDLESS),
                   halve_and_add, NULL, NULL);
    assert_done(context, gy_trainer_train(trainer, 10));
    int64_t live = counter.live_bytes;
    assert_done(context, gy_trainer_train(trainer, 300));
    assert_int_equal(counter.live_bytes, live);
    gy_trainer_free(trainer), gy_context_free(context);
}

FN(begin_loop) {
    gy_tensor step;
    assert_int_equal(gy_fetch(gy_read(t, gy_global_step(gy_trace_context(t))), &step), GY_OK);
    note_in(user, "begin at %g, ", element_at(step, 0));
    return gy_assign(t, scalar_weight(t), gy_scalar(t, 0));
}

FN(end_loop) {
    note_in(user, "end; ");
    return GY_DICT(t, {"negated", gy_neg(in)});
}

static gy_status note_result(void *user, const gy_field *fields, int64_t count) {
    note_in(user, "%g, ", gy_field_number(fields, count, "loss"));
    return GY_OK;
}

TEST(hooks_surround_each_loop_even_when_the_data_ends) {
    FOR_EACH_STEP_MODE(mode) {
        diary d = {0};
        gy_context *context = small_context(NULL);
        gy_trainer *trainer = trainer_in(
            mode, context, iterator_over(context, counting_to(3), 0, 1), halve_and_add, &d,
            &(gy_trainer_options){.begin = begin_loop,
                                  .end = end_loop,
                                  .host_call = note_result,
                                  .release = note_release});
        assert_done(context, gy_trainer_train(trainer, 2));
        assert_true(gy_trainer_number(trainer, "negated") == -2.5 &&
                    isnan(gy_trainer_number(trainer, "loss")));
        assert_ends(context, gy_trainer_train(trainer, 2), GY_END_OF_DATA, "after step 3");
        assert_true(gy_trainer_number(trainer, "negated") == -3);
        gy_trainer_free(trainer), gy_context_free(context);
        assert_string_equal(d.message, "begin at 0, 1, 2.5, end; begin at 2, 3, end; released ");
    }
}

TEST(host_calls_count_their_steps_within_each_loop) {
    FOR_EACH_STEP_MODE(mode) {
        diary d = {0};
        gy_context *context = small_context(NULL);
        gy_trainer *trainer = trainer_in(
            mode, context, iterator_over(context, counting_to(20), 0, 1), identity, &d,
            &(gy_trainer_options){.host_call = note_result, .host_call_every_n_steps = 3});
        assert_done(context, gy_trainer_train(trainer, 7));
        assert_done(context, gy_trainer_train(trainer, 5));
        assert_string_equal(d.message, "1, 4, 7, 8, 11, ");
        gy_trainer_free(trainer), gy_context_free(context);
    }
}

static gy_status refuse_three(void *user, const gy_field *fields, int64_t count) {
    (void)user, (void)count;
    return element_at(fields[0].tensor, 0) == 3 ? GY_IO_ERROR : GY_OK;
}

FN(call_host_midway) {
    gy_host_call(t, refuse_three, in, NULL, NULL);
    return in;
}

TEST(a_failing_host_call_stops_the_loop_after_its_step) {
    FOR_EACH_STEP_MODE(mode) for (int in_step = 0; in_step < 2; in_step++) {
        gy_context *context = small_context(NULL);
        gy_trainer *trainer =
            trainer_in(mode, context, iterator_over(context, counting_to(9), 0, 1),
                       in_step ? call_host_midway : identity, NULL,
                       &(gy_trainer_options){.host_call = in_step ? NULL : refuse_three});
        assert_ends(context, gy_trainer_train(trainer, 8), GY_IO_ERROR, "a host call", "at step 3");
        assert_true(value_of(context, "global_step") == 3 &&
                    gy_trainer_number(trainer, "loss") == 3);
        assert_done(context, gy_trainer_train(trainer, 1));
        assert_true(gy_trainer_number(trainer, "loss") == 4);
        gy_trainer_free(trainer), gy_context_free(context);
    }
}

TEST(the_trainer_hands_over_a_step_whose_own_host_call_failed) {
    FOR_EACH_STEP_MODE(mode) {
        diary d = {0};
        gy_context *context = small_context(NULL);
        gy_trainer *trainer = trainer_in(
            mode, context, iterator_over(context, counting_to(9), 0, 1), call_host_midway, &d,
            &(gy_trainer_options){.host_call = note_result, .host_call_every_n_steps = 2});
        assert_ends(context, gy_trainer_train(trainer, 8), GY_IO_ERROR, "at step 3");
        assert_string_equal(d.message, "1, 3, ");
        gy_trainer_free(trainer), gy_context_free(context);
    }
}

FN(add_next_batch) { return gy_add(in, gy_iterator_draw(t, user)); }

/* Only the end of the batch that begins a step leaves no step unfinished. */
TEST(a_step_that_draws_a_second_batch_puts_the_first_back_at_the_end) {
    FOR_EACH_STEP_MODE(mode) {
        gy_context *context = small_context(NULL);
        gy_iterator *it = iterator_over(context, counting_to(5), 0, 1);
        gy_trainer *trainer = trainer_in(mode, context, it, add_next_batch, it, NULL);
        assert_ends(context, gy_trainer_train(trainer, 8), GY_END_OF_DATA, "after step 2");
        assert_true(gy_trainer_number(trainer, "loss") == 3 + 4);
        const gy_field *left;
        assert_done(context, gy_iterator_next(it, &left, NULL));
        assert_tensor(left->tensor, REAL(5), 0);
        gy_trainer_free(trainer), gy_context_free(context);
    }
}

FN(count_tracings) {
    ++*(int *)user;
    return halve_and_add(t, in, NULL);
}

TEST(the_program_and_the_iterator_last_until_another_is_set) {
    int tracings = 0;
    gy_context *context = small_context(NULL);
    gy_trainer *trainer =
        trainer_in(STEP_IN_COMPILED_LOOP, context, iterator_over(context, counting_to(5), 2, 2),
                   count_tracings, &tracings, NULL);
    assert_done(context, gy_trainer_prepare(trainer));
    assert_true(value_of(context, "w") == 0);
    int once = tracings;
    assert_done(context, gy_trainer_train(trainer, 1));
    assert_done(context, gy_trainer_train(trainer, 3));
    assert_true(gy_trainer_number(trainer, "loss") == 1.5 / 8 + 3.5 / 4 + 5.0 / 2 + 1.5);
    assert_int_equal(tracings, once);

    gy_iterator *other = iterator_over(context, REALS(100), 0, 1);
    gy_var_set(gy_var_find(context, "w"), REAL(0));
    assert_done(context, gy_trainer_set_iterator(trainer, other));
    gy_iterator_free(other);
    assert_done(context, gy_trainer_train(trainer, 1));
    assert_true(gy_trainer_number(trainer, "loss") == 100);
    gy_trainer_free(trainer), gy_context_free(context);
}

TEST(preparing_an_eager_trainer_changes_nothing) {
    gy_context *context = small_context(NULL);
    gy_trainer *trainer =
        trainer_in(STEP_EAGERLY, context, iterator_over(context, counting_to(9), 0, 1), look_up,
                   variable_of(context, "shift", INDEX(0)), NULL);
    assert_done(context, gy_trainer_prepare(trainer));
    assert_true(value_of(context, "w") == 0 && value_of(context, "random/counter") == 0);
    assert_done(context, gy_trainer_train(trainer, 1));
    assert_true(gy_trainer_number(trainer, "seen") == 1);
    gy_trainer_free(trainer), gy_context_free(context);
}

typedef struct wrapper {
    diary diary;
    gy_loop inner;
} wrapper;

static gy_status run_in_halves(void *user, int64_t steps) {
    wrapper *w = user;
    note_in(&w->diary, "%d steps, ", (int)steps);
    gy_status status = w->inner.run(w->inner.user, steps / 2);
    return status == GY_OK ? w->inner.run(w->inner.user, steps - steps / 2) : status;
}

static gy_status wrap_loop(void *user, gy_loop *loop) {
    wrapper *w = user;
    note_in(&w->diary, "built, ");
    w->inner = *loop;
    *loop = (gy_loop){run_in_halves, w, note_release};
    return GY_OK;
}

TEST(a_loop_of_ones_own_is_built_once) {
    FOR_EACH_STEP_MODE(mode) {
        wrapper w = {0};
        gy_context *context = small_context(NULL);
        gy_trainer *trainer =
            trainer_in(mode, context, iterator_over(context, counting_to(9), 0, 1), identity, &w,
                       &(gy_trainer_options){.build_loop = wrap_loop});
        assert_done(context, gy_trainer_train(trainer, 5));
        assert_done(context, gy_trainer_train(trainer, 2));
        assert_true(gy_trainer_number(trainer, "loss") == 7);
        assert_ends(context, w.inner.run(w.inner.user, 1), GY_INVALID, "only inside");
        gy_trainer_free(trainer), gy_context_free(context);
        assert_string_equal(w.diary.message, "built, 5 steps, 2 steps, released ");
    }
}

static gy_status run_to_the_end(void *inner, int64_t steps) {
    (void)steps;
    return ((gy_loop *)inner)->run(((gy_loop *)inner)->user, -1);
}

static gy_status ignore_the_steps(void *inner, gy_loop *loop) {
    *(gy_loop *)inner = *loop;
    *loop = (gy_loop){run_to_the_end, inner};
    return GY_OK;
}

TEST(a_loop_over_all_the_data_ends_well_in_every_mode) {
    FOR_EACH_STEP_MODE(mode) {
        gy_loop inner;
        gy_context *context = small_context(NULL);
        gy_trainer *trainer =
            trainer_in(mode, context, iterator_over(context, counting_to(9), 0, 1), identity,
                       &inner, &(gy_trainer_options){.build_loop = ignore_the_steps});
        assert_done(context, gy_trainer_train(trainer, 1));
        assert_true(value_of(context, "global_step") == 9 &&
                    gy_trainer_number(trainer, "loss") == 9);
        gy_trainer_free(trainer), gy_context_free(context);
    }
}

/* Spins for ever on batch 3. */
FN(is_stuck) { return gy_equal(in, gy_scalar(t, 3)); }
FN(magnitude) { return gy_abs(in); }
FN(get_stuck) { return halve_and_add(t, gy_while(t, is_stuck, magnitude, in, NULL, NULL), NULL); }

static _Atomic(gy_trainer *) interrupted;
static atomic_bool is_near;

static void cancel_trainer(int signal_number) {
    (void)signal_number;
    gy_trainer_cancel(interrupted);
}

static gy_status announce_step_2(void *user, const gy_field *fields, int64_t count) {
    (void)user;
    if (gy_field_number(fields, count, "loss") == 2.5) is_near = true;
    return GY_OK;
}

static void *send_signal(void *target) {
    while (!atomic_exchange(&is_near, false)) sched_yield();
    (void)nanosleep(&(struct timespec){0, 20000000}, NULL);
    (void)pthread_kill(*(pthread_t *)target, SIGUSR1);
    return NULL;
}

TEST(a_signal_handler_cancels_an_endless_inner_loop) {
    assert_int_equal(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = cancel_trainer}, NULL),
                     0);
    FOR_EACH_STEP_MODE(mode) {
        gy_context *context = small_context(NULL);
        gy_iterator *iterator = iterator_over(context, counting_to(9), 0, 1);
        interrupted = trainer_in(mode, context, iterator, get_stuck, NULL,
                                 &(gy_trainer_options){.host_call = announce_step_2});
        pthread_t self = pthread_self(), sender;
        assert_int_equal(pthread_create(&sender, NULL, send_signal, &self), 0);
        assert_ends(context, gy_trainer_train(interrupted, 9), GY_CANCELLED, "cancel");
        assert_int_equal(pthread_join(sender, NULL), 0);
        assert_true(value_of(context, "global_step") == 2 && value_of(context, "w") == 2.5);

        const gy_field *next;
        int64_t count;
        assert_done(context, gy_iterator_next(iterator, &next, &count));
        assert_true(element_at(next->tensor, 0) == 3);
        assert_done(context, gy_trainer_train(interrupted, 1));

        gy_trainer_cancel(interrupted);
        assert_int_equal(gy_trainer_train(interrupted, 1), GY_CANCELLED);
        assert_done(context, gy_trainer_train(interrupted, 1));
        assert_true(value_of(context, "global_step") == 4);
        gy_trainer_free(interrupted), gy_context_free(context);
    }
}

FN(give_reference) { return gy_ref(t, scalar_weight(t)); }
FN(log_of_excess) { return gy_log(gy_sub(in, gy_scalar(t, 2))); }

static gy_status train_again(void *user, const gy_field *fields, int64_t count) {
    (void)fields, (void)count;
    return gy_trainer_train(*(gy_trainer **)user, 1);
}

TEST(misuse_is_refused) {
    gy_context *context = small_context(NULL), *other = small_context(NULL);
    gy_trainer *trainer;
    const struct {
        gy_trainer_options options;
        const char *cause;
    } cases[] = {
        {{.use_function = GY_OFF, .use_while_loop = GY_ON}, "use_while_loop needs use_function"},
        {{.use_while_loop = GY_OFF, .use_summary_optimization = true}, "needs use_while_loop"},
        {{.use_function = GY_OFF, .use_summary_optimization = true}, "needs use_while_loop"},
        {{.host_call_every_n_steps = -1}, "at least 1"},
        {{.use_function = (gy_switch)3}, "switch"},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        diary d = {0};
        gy_trainer_options options = cases[i].options;
        options.size = sizeof options;
        options.release = note_release;
        assert_ends(context, gy_trainer_new(context, NULL, identity, &d, &options, &trainer),
                    GY_INVALID, cases[i].cause);
        assert_null(trainer);
        assert_string_equal(d.message, "released ");
    }
    assert_ends(context, gy_trainer_new(context, NULL, NULL, NULL, NULL, &trainer), GY_INVALID,
                "step function");
    gy_iterator *foreign = iterator_over(other, REALS(1), 0, 1);
    assert_ends(context, gy_trainer_new(context, foreign, identity, NULL, NULL, &trainer),
                GY_INVALID, "another context");
    assert_int_equal(gy_trainer_train(NULL, 1), GY_INVALID);

    FOR_EACH_STEP_MODE(mode) {
        trainer = trainer_in(mode, context, NULL, give_reference, NULL, NULL);
        assert_ends(context, gy_trainer_train(trainer, -1), GY_INVALID, "-1");
        assert_ends(context, gy_trainer_train(trainer, 1), GY_INVALID, "only tensors");
        gy_trainer_free(trainer);
        trainer = trainer_in(mode, context, NULL, identity, (void *)&trainer,
                             &(gy_trainer_options){.host_call = train_again});
        assert_int_equal(gy_trainer_train(trainer, 1), GY_INVALID);
        gy_trainer_free(trainer);
        trainer = trainer_in(mode, context, iterator_over(context, REALS(3, 2), 0, 1),
                             log_of_excess, NULL, &(gy_trainer_options){.check_numerics = true});
        assert_ends(context, gy_trainer_train(trainer, 2), GY_CHECK_FAILED, "log");
        gy_trainer_free(trainer);
    }
    gy_iterator_free(foreign), gy_context_free(other), gy_context_free(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(modes_and_loop_lengths_give_the_same_weights),
        cmocka_unit_test(an_rnn_in_one_loop_sees_the_weights_of_each_step),
        cmocka_unit_test(the_output_is_the_last_result_and_no_iterator_is_needed),
        cmocka_unit_test(an_index_error_in_step_7_leaves_the_state_after_step_6),
        cmocka_unit_test(warm_steps_allocate_nothing),
        cmocka_unit_test(eager_steps_keep_no_memory),
        cmocka_unit_test(hooks_surround_each_loop_even_when_the_data_ends),
        cmocka_unit_test(host_calls_count_their_steps_within_each_loop),
        cmocka_unit_test(a_failing_host_call_stops_the_loop_after_its_step),
        cmocka_unit_test(the_program_and_the_iterator_last_until_another_is_set),
        cmocka_unit_test(preparing_an_eager_trainer_changes_nothing),
        cmocka_unit_test(the_trainer_hands_over_a_step_whose_own_host_call_failed),
        cmocka_unit_test(a_step_that_draws_a_second_batch_puts_the_first_back_at_the_end),
        cmocka_unit_test(a_loop_of_ones_own_is_built_once),
        cmocka_unit_test(a_loop_over_all_the_data_ends_well_in_every_mode),
        cmocka_unit_test(a_signal_handler_cancels_an_endless_inner_loop),
        cmocka_unit_test(misuse_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
