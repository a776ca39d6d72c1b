/* The evaluator: the state that it reduces, the end of its data, and its iterator. */
#include "support/allocator.h"
#include "support/training.h"

typedef struct setup {
    gy_context *context;
    gy_evaluator *evaluator;
} setup;

FN(as_f32) { return gy_cast(in, GY_F32); }

/* Over 1, 2, ..., 5 as f32, in batches of 2. */
static setup set_up(int mode, void *user, const gy_evaluator_options *options) {
    gy_context *context = small_context(NULL);
    gy_iterator *batches = iterator_over(context, counting_to(5), 2, 1);
    setup s = {context, evaluator_in(mode, context, batches, as_f32, user, options)};
    gy_context_free(context);
    return s;
}

static double result_of(setup s, int64_t steps, const char *path) {
    assert_done(s.context, gy_evaluator_evaluate(s.evaluator, steps));
    return gy_evaluator_number(s.evaluator, path);
}

/* Literals, a None at the end, and keys that could pass for a position and a path. */
FN(begin_tally) {
    return GY_TUPLE(t, GY_DICT(t, {"0", gy_scalar(t, 0)}, {"a/b", gy_int(t, 0)}), GY_NONE);
}

FN(tally) {
    gy_value state = gy_at(in, 0), sums = gy_at(state, 0), batch = gy_at(in, 1);
    gy_value sum = gy_add(gy_get(sums, "0"), gy_reduce_sum(batch, NULL));
    gy_value count = gy_add(gy_get(sums, "a/b"), gy_dim_value(t, gy_dim(batch, 0)));
    return GY_TUPLE(t, GY_DICT(t, {"0", sum}, {"a/b", count}), gy_at(state, 1));
}

FN(end_tally) {
    gy_value sums = gy_at(in, 0);
    return GY_DICT(t, {"mean", gy_div(gy_get(sums, "0"), gy_get(sums, "a/b"))},
                   {"count", gy_get(sums, "a/b")});
}

TEST(any_nest_goes_through_begin_reduce_and_end) {
    FOR_EACH_STEP_MODE(mode) {
        setup s = set_up(
            mode, NULL,
            &(gy_evaluator_options){.begin = begin_tally, .reduce = tally, .end = end_tally});
        assert_true(result_of(s, 2, "mean") == 2.5);
        assert_true(result_of(s, -1, "mean") == 3 &&
                    gy_evaluator_number(s.evaluator, "count") == 5);
        assert_true(result_of(s, 100, "count") == 5);
        assert_true(value_of(s.context, "global_step") == 0);
        gy_evaluator_free(s.evaluator);
    }
}

FN(gather_all) {
    if (user) ++*(int *)user;
    return gy_kind_of(gy_at(in, 0)) == GY_KIND_NONE ? gy_at(in, 1) : gy_concat(in, 0);
}

TEST(a_state_can_start_as_none_and_grow) {
    FOR_EACH_STEP_MODE(mode) {
        setup s = set_up(mode, NULL, &(gy_evaluator_options){.reduce = gather_all});
        for (int again = 0; again < 2; again++) {
            assert_done(s.context, gy_evaluator_evaluate(s.evaluator, -1));
            int64_t count;
            const gy_field *output = gy_evaluator_outputs(s.evaluator, &count);
            assert_int_equal(count, 1);
            assert_string_equal(output->path, "result");
            assert_tensor(output->tensor, VECTOR(GY_F32, 1, 2, 3, 4, 5), 0);
        }
        gy_evaluator_free(s.evaluator);
    }
}

FN(as_row) { return gy_expand_dims(in, 0); }

static int tracings_for(int64_t rows) {
    int tracings = 0;
    gy_context *context = small_context(NULL);
    gy_evaluator *evaluator = evaluator_in(
        STEP_IN_COMPILED_LOOP, context, iterator_over(context, counting_to(rows), 0, 1), as_row,
        &tracings, &(gy_evaluator_options){.reduce = gather_all});
    assert_done(context, gy_evaluator_evaluate(evaluator, -1));
    assert_tensor(gy_evaluator_outputs(evaluator, NULL)->tensor, counting_to(rows), 0);
    gy_evaluator_free(evaluator), gy_context_free(context);
    return tracings;
}

TEST(a_growing_state_is_not_compiled_for_each_size) {
    assert_int_equal(tracings_for(200), tracings_for(4));
}

FN(nest_deeper) { return GY_TUPLE(t, gy_at(in, 1), gy_at(in, 0)); }

TEST(a_state_may_change_its_structure_in_every_step) {
    FOR_EACH_STEP_MODE(mode) {
        gy_context *context = small_context(NULL);
        gy_evaluator *evaluator =
            evaluator_in(mode, context, iterator_over(context, counting_to(12), 0, 1), as_f32, NULL,
                         &(gy_evaluator_options){.reduce = nest_deeper});
        assert_done(context, gy_evaluator_evaluate(evaluator, -1));
        assert_true(gy_evaluator_number(evaluator, "0") == 12);
        assert_true(gy_evaluator_number(evaluator, "1/1/1/1/1/1/1/1/1/1/1/0") == 1);
        gy_evaluator_free(evaluator), gy_context_free(context);
    }
}

static gy_status note_sum(void *user, const gy_field *fields, int64_t count) {
    note_in(user, "%g, ", gy_field_number(fields, count, ""));
    return GY_OK;
}

FN(stay_none) {
    gy_host_call(t, note_sum, gy_reduce_sum(gy_at(in, 1), NULL), user, NULL);
    return gy_at(in, 0);
}

FN(note_none) {
    note_in(user, "%s", gy_kind_of(in) == GY_KIND_NONE ? "None" : "something");
    return GY_NONE;
}

TEST(reduce_runs_although_the_state_stays_none) {
    FOR_EACH_STEP_MODE(mode) {
        diary d = {0};
        setup s = set_up(mode, &d, &(gy_evaluator_options){.reduce = stay_none, .end = note_none});
        assert_done(s.context, gy_evaluator_evaluate(s.evaluator, -1));
        assert_string_equal(d.message, "3, 7, 5, None");
        gy_evaluator_free(s.evaluator);
    }
}

TEST(without_a_new_iterator_it_goes_on_where_it_stopped) {
    FOR_EACH_STEP_MODE(mode) {
        setup s = set_up(mode, NULL,
                         &(gy_evaluator_options){.recreate_iterator_for_each_eval = GY_OFF,
                                                 .begin = begin_tally,
                                                 .reduce = tally});
        assert_true(result_of(s, 1, "0/0") == 3);
        assert_true(result_of(s, 1, "0/0") == 7);
        assert_true(result_of(s, 5, "0/0") == 5);
        assert_true(result_of(s, -1, "0/0") == 0);

        gy_iterator *other = iterator_over(s.context, REALS(20, 30), 2, 1);
        assert_done(s.context, gy_evaluator_set_iterator(s.evaluator, other));
        assert_true(result_of(s, -1, "0/0") == 50);
        gy_evaluator_free(s.evaluator), gy_iterator_free(other);
    }
}

FN(drop_half) {
    return gy_metric_mean("kept", gy_not_equal(gy_dropout(in, 0.5, NULL), gy_scalar(t, 0)), NULL);
}

TEST(its_steps_are_not_in_training_mode_and_allocate_nothing_when_warm) {
    FOR_EACH_STEP_MODE(mode) {
        counting_allocator counter;
        counting_allocator_init(&counter);
        gy_context *context = small_context(&counter.allocator);
        gy_evaluator *evaluator = evaluator_in(
            mode, context, iterator_over(context, counting_to(50), 8, 1), drop_half, NULL, NULL);
        assert_done(context, gy_evaluator_evaluate(evaluator, -1));
        int64_t requests = counter.requests;
        assert_done(context, gy_evaluator_evaluate(evaluator, -1));
        assert_true(gy_evaluator_number(evaluator, "kept") == 1);
        if (mode != STEP_EAGERLY) assert_int_equal(counter.requests, requests);
        gy_evaluator_free(evaluator), gy_context_free(context);
    }
}

static gy_status count_steps(void *user, int64_t steps) {
    note_in(user, "%d steps, ", (int)steps);
    return GY_END_OF_DATA;
}

static gy_status replace_loop(void *user, gy_loop *loop) {
    note_in(user, "built, ");
    *loop = (gy_loop){count_steps, user};
    return GY_OK;
}

TEST(a_loop_of_ones_own_needs_no_step) {
    diary d = {0};
    gy_context *context = small_context(NULL);
    gy_evaluator *evaluator =
        evaluator_in(STEP_IN_HOST_LOOP, context, NULL, NULL, &d,
                     &(gy_evaluator_options){.build_loop = replace_loop, .end = note_none});
    assert_done(context, gy_evaluator_evaluate(evaluator, -1));
    assert_done(context, gy_evaluator_evaluate(evaluator, 4));
    assert_string_equal(d.message, "built, -1 steps, None4 steps, None");
    gy_evaluator_free(evaluator), gy_context_free(context);
}

FN(give_up) { return gy_fail(t, "not today"); }

TEST(preparing_makes_the_variables_and_reads_no_batch) {
    FOR_EACH_STEP_MODE(mode) {
        gy_context *context = small_context(NULL);
        gy_evaluator *evaluator =
            evaluator_in(mode, context, iterator_over(context, counting_to(5), 2, 1), measure_mean,
                         NULL, &(gy_evaluator_options){.recreate_iterator_for_each_eval = GY_OFF});
        assert_done(context, gy_evaluator_prepare(evaluator));
        assert_non_null(gy_var_find(context, "w"));
        assert_true(result_of((setup){context, evaluator}, 1, "mean") == 1.5);
        gy_evaluator_free(evaluator), gy_context_free(context);
    }
}

TEST(misuse_and_failing_hooks_are_reported) {
    setup s = set_up(STEP_IN_HOST_LOOP, NULL, &(gy_evaluator_options){.end = give_up});
    assert_ends(s.context, gy_evaluator_evaluate(s.evaluator, 0), GY_INVALID, "positive or -1");
    assert_ends(s.context, gy_evaluator_evaluate(s.evaluator, -2), GY_INVALID, "positive or -1");
    assert_ends(s.context, gy_evaluator_evaluate(s.evaluator, 1), GY_INVALID, "not today");
    gy_evaluator_cancel(s.evaluator);
    assert_int_equal(gy_evaluator_evaluate(s.evaluator, 1), GY_CANCELLED);
    assert_done(s.context, gy_evaluator_set_iterator(s.evaluator, NULL));
    assert_ends(s.context, gy_evaluator_evaluate(s.evaluator, -1), GY_INVALID, "never ends");
    gy_iterator *endless = iterator_over(s.context, counting_to(5), 2, GY_ENDLESS);
    assert_done(s.context, gy_evaluator_set_iterator(s.evaluator, endless));
    assert_ends(s.context, gy_evaluator_evaluate(s.evaluator, -1), GY_INVALID, "never ends");
    gy_iterator_free(endless);

    gy_evaluator *other;
    const gy_evaluator_options *clash =
        GY_OPTIONS(gy_evaluator_options, .use_function = GY_OFF, .use_while_loop = GY_ON);
    assert_ends(s.context, gy_evaluator_new(s.context, NULL, as_f32, NULL, clash, &other),
                GY_INVALID, "needs use_function");
    gy_evaluator_free(s.evaluator);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_nest_goes_through_begin_reduce_and_end),
        cmocka_unit_test(a_state_can_start_as_none_and_grow),
        cmocka_unit_test(a_growing_state_is_not_compiled_for_each_size),
        cmocka_unit_test(a_state_may_change_its_structure_in_every_step),
        cmocka_unit_test(reduce_runs_although_the_state_stays_none),
        cmocka_unit_test(without_a_new_iterator_it_goes_on_where_it_stopped),
        cmocka_unit_test(its_steps_are_not_in_training_mode_and_allocate_nothing_when_warm),
        cmocka_unit_test(a_loop_of_ones_own_needs_no_step),
        cmocka_unit_test(preparing_makes_the_variables_and_reads_no_batch),
        cmocka_unit_test(misuse_and_failing_hooks_are_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
