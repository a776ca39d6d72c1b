/* Which steps record summaries, and where they go. */
#include "support/project.h"

FN(record_batch) {
    gy_summary(GY_SUMMARY_SCALAR, "batch", in);
    return halve_and_add(t, in, NULL);
}

TEST(steps_record_at_multiples_of_the_interval_however_they_are_looped) {
    for (int mode = 0; mode <= STEP_MODES; mode++)
        for (int length = 1; length <= 4; length *= 2) {
            bool optimized = mode == STEP_MODES;
            project p = {.mode = mode - optimized,
                         .train_step = record_batch,
                         .trainer_options = {.use_summary_optimization = optimized},
                         .options = {.iterations_per_loop = {length},
                                     .summary_dir = temporary_folder(),
                                     .summary_interval = 4}};
            project_start(&p);
            assert_done(p.context, gy_controller_train(p.controller, 3, NULL));
            assert_done(p.context, gy_controller_train(p.controller, 10, NULL));
            assert_string_equal(recorded_scalars(p.options.summary_dir, "batch"), "0:1 4:5 8:9");
            assert_true(value_of(p.context, "w") == 18.001953125);
            project_close(&p);
        }
}

/* The summary's value can be computed only for batches 1 and 5, so any other step that does the
   work fails. */
FN(record_fragile) {
    gy_value index = gy_mod(gy_sub(gy_cast(in, GY_I64), gy_int(t, 1)), gy_int(t, 4));
    gy_summary(GY_SUMMARY_SCALAR, "fragile", gy_gather(gy_constant(t, REALS(7)), 0, index));
    return in;
}

TEST(the_optimization_leaves_the_work_out_of_other_steps) {
    project p = {.mode = STEP_IN_COMPILED_LOOP,
                 .train_step = record_fragile,
                 .trainer_options = {.use_summary_optimization = true},
                 .options = {.iterations_per_loop = {4},
                             .summary_dir = temporary_folder(),
                             .summary_interval = 4}};
    project_start(&p);
    assert_done(p.context, gy_controller_train(p.controller, 8, NULL));
    assert_string_equal(recorded_scalars(p.options.summary_dir, "fragile"), "0:7 4:7");
    project_close(&p);

    p.trainer_options.use_summary_optimization = false;
    project_start(&p);
    assert_ends(p.context, gy_controller_train(p.controller, 8, NULL), GY_OUT_OF_RANGE, "step 2");
    project_close(&p);
}

FN(record_in_hook) {
    gy_summary(GY_SUMMARY_SCALAR, "hook", in);
    return in;
}

TEST(without_an_interval_only_outputs_and_hooks_are_recorded) {
    FOR_EACH_STEP_MODE(mode) {
        const char *folder = temporary_folder();
        project p = {.mode = mode,
                     .train_step = record_batch,
                     .trainer_options = {.end = record_in_hook},
                     .options = {.iterations_per_loop = {2}, .summary_dir = folder}};
        project_start(&p);
        assert_done(p.context, gy_controller_train_and_evaluate(p.controller, 3, -1, 0));
        assert_string_equal(recorded_scalars(folder, "batch"), "");
        assert_string_equal(recorded_scalars(folder, "loss"), "2:2.5 3:4.25");
        assert_string_equal(recorded_scalars(folder, "hook"), "2:2.5 3:4.25");
        assert_string_equal(recorded_scalars(folder, "eval/w"), "3:4.25");
        assert_mentions(recorded_scalars(folder, "steps_per_second"), "2:", " 3:");
        project_close(&p);
    }
}

FN(record_sum) {
    gy_summary(GY_SUMMARY_SCALAR, "sum", gy_reduce_sum(in, GY_KEEP_AXES(0)));
    return measure_mean(t, in, NULL);
}

TEST(evaluations_can_have_a_folder_of_their_own) {
    FOR_EACH_STEP_MODE(mode) {
        project p = {.mode = mode,
                     .eval_step = record_sum,
                     .options = {.iterations_per_loop = {2},
                                 .summary_dir = temporary_folder(),
                                 .eval_summary_dir = temporary_folder(),
                                 .summary_interval = 2}};
        project_start(&p);
        assert_done(p.context, gy_controller_train_and_evaluate(p.controller, 3, -1, 2));
        assert_string_equal(recorded_scalars(p.options.eval_summary_dir, "w"), "2:2.5 3:4.25");
        assert_string_equal(recorded_scalars(p.options.eval_summary_dir, "sum"), "2:3 2:3");
        assert_string_equal(recorded_scalars(p.options.summary_dir, "eval/w"), "");
        project_close(&p);
    }
}

FN(record_then_check) {
    gy_value w = record_batch(t, in, NULL);
    gy_check(gy_less(in, gy_scalar(t, 3)), "too large");
    return w;
}

TEST(a_step_that_fails_records_nothing) {
    FOR_EACH_STEP_MODE(mode) {
        project p = {.mode = mode,
                     .train_step = record_then_check,
                     .options = {.iterations_per_loop = {1},
                                 .summary_dir = temporary_folder(),
                                 .summary_interval = 1}};
        project_start(&p);
        assert_ends(p.context, gy_controller_train(p.controller, 9, NULL), GY_CHECK_FAILED,
                    "too large");
        assert_string_equal(recorded_scalars(p.options.summary_dir, "batch"), "0:1 1:2");
        project_close(&p);
    }
}

TEST(a_full_disk_leaves_no_half_event) {
    const char *folder = temporary_folder();
    gy_context *context = small_context(NULL);
    gy_summary_writer *writer;
    assert_done(context, gy_summary_writer_new(context, folder, &writer));
    assert_done(context, gy_summary_write(writer, GY_SUMMARY_SCALAR, "x", 1, INDEX(1)));
    limit_file_size((int64_t)read_file(path_in(folder, folder_listing(folder, ""))).size + 10);
    gy_status status = gy_summary_write(writer, GY_SUMMARY_SCALAR, "x", 2, INDEX(2));
    limit_file_size(-1);
    assert_ends(context, status, GY_IO_ERROR, folder, "cannot write");
    assert_done(context, gy_summary_write(writer, GY_SUMMARY_SCALAR, "x", 300, INDEX(3)));
    assert_string_equal(recorded_scalars(folder, "x"), "1:1 300:3");
    gy_context_free(context), gy_summary_writer_free(writer);
}

TEST(a_tensor_must_suit_its_kind) {
    const struct {
        gy_summary_kind kind;
        const char *tag;
        gy_tensor x;
        const char *cause;
    } cases[] = {
        {GY_SUMMARY_SCALAR, "x", REALS(1, 2), "one element"},
        {GY_SUMMARY_TEXT, "x", REALS(1), "u8 vector"},
        {GY_SUMMARY_SCALAR, "", REAL(1), "tag"},
        {GY_SUMMARY_SCALAR, "\xff", REAL(1), "tag"},
        {GY_SUMMARY_SCALAR, NULL, REAL(1), "tag"},
        {(gy_summary_kind)3, "x", REAL(1), "kind"},
    };
    const char *folder = temporary_folder();
    gy_context *context = small_context(NULL);
    gy_summary_writer *writer;
    assert_done(context, gy_summary_writer_new(context, folder, &writer));
    for (int i = 0; i < LENGTH(cases); i++) {
        assert_ends(context, gy_summary_write(writer, cases[i].kind, cases[i].tag, 0, cases[i].x),
                    GY_INVALID, cases[i].cause);
        gy_trace *t = lone_trace(false);
        gy_summary(cases[i].kind, cases[i].tag, gy_constant(t, cases[i].x));
        assert_trace_failed(t, GY_INVALID, cases[i].cause);
    }
    gy_summary_writer_free(writer);
    const char *file = path_in(folder, folder_listing(folder, ""));
    assert_ends(context, gy_summary_writer_new(context, file, &writer), GY_IO_ERROR,
                "not a folder");
    gy_context_free(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steps_record_at_multiples_of_the_interval_however_they_are_looped),
        cmocka_unit_test(the_optimization_leaves_the_work_out_of_other_steps),
        cmocka_unit_test(without_an_interval_only_outputs_and_hooks_are_recorded),
        cmocka_unit_test(evaluations_can_have_a_folder_of_their_own),
        cmocka_unit_test(a_step_that_fails_records_nothing),
        cmocka_unit_test(a_full_disk_leaves_no_half_event),
        cmocka_unit_test(a_tensor_must_suit_its_kind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
