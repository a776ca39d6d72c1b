/* The controller's loops: when it trains, evaluates, saves, acts and stops. */
#include "support/project.h"
#include "train/controller.h"

#define COMPILED .mode = STEP_IN_COMPILED_LOOP

static double saved_w(project *p, const char *name) {
    gy_checkpoint *checkpoint;
    assert_done(p->context, gy_checkpoint_read(p->context, path_in(p->options.checkpoint_dir, name),
                                               &checkpoint));
    int64_t count;
    const gy_field *fields = gy_checkpoint_tensors(checkpoint, &count);
    double w = gy_field_number(fields, count, "w");
    gy_checkpoint_free(checkpoint);
    return w;
}

TEST(no_step_goes_uncounted_with_several_in_a_loop) {
    FOR_EACH_STEP_MODE(mode) for (int length = 1; length <= 4; length += 3) {
        project p = {.mode = mode,
                     .values = counting_to(10),
                     .options = {.iterations_per_loop = {length},
                                 .checkpoint_dir = temporary_folder(),
                                 .checkpoint_interval = 4}};
        project_start(&p);
        assert_done(p.context, gy_controller_train(p.controller, 10, NULL));
        assert_true(value_of(p.context, "w") == 18.001953125);
        if (length == 4) {
            assert_string_equal(p.diary.message, "4 8 10 ");
            assert_string_equal(saved_steps(&p), "4 8 10");
            assert_true(saved_w(&p, "ckpt-4.safetensors") == 6.125);
            assert_true(saved_w(&p, "ckpt-8.safetensors") == 14.0078125);
        }
        project_close(&p);
    }
}

TEST(checkpoints_are_saved_when_due_or_forced) {
    const struct {
        int64_t interval, max_to_keep;
        gy_switch at_completion;
        const char *steps;
    } cases[] = {
        {5, 0, GY_DEFAULT, "2 8 10"}, {5, 0, GY_OFF, "2 8"},   {0, 0, GY_DEFAULT, "10"},
        {0, 0, GY_OFF, "2"},          {1, 3, GY_ON, "6 8 10"},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        project p = {COMPILED, .options = {.iterations_per_loop = {2},
                                           .checkpoint_dir = path_in(temporary_folder(), "a/b"),
                                           .checkpoint_interval = cases[i].interval,
                                           .max_to_keep = cases[i].max_to_keep}};
        project_start(&p);
        assert_done(p.context, gy_controller_train(
                                   p.controller, 10,
                                   GY_OPTIONS(gy_controller_train_options,
                                              .checkpoint_at_completion = cases[i].at_completion)));
        assert_string_equal(saved_steps(&p), cases[i].steps);
        project_close(&p);
    }
}

static gy_status set_w(void *user) {
    project *p = user;
    note_in(p, "init ");
    return gy_var_set(gy_var_find(p->context, "w"), REAL(8));
}

TEST(the_step_is_absolute_and_a_restore_replaces_init) {
    FOR_EACH_STEP_MODE(mode) {
        project p = {.mode = mode,
                     .options = {.iterations_per_loop = {2},
                                 .checkpoint_dir = temporary_folder(),
                                 .checkpoint_interval = 5,
                                 .init = set_w}};
        project_start(&p);
        assert_done(p.context, gy_controller_train(p.controller, 1, NULL));
        assert_done(p.context, gy_controller_train(p.controller, 1, NULL));
        assert_true(value_of(p.context, "w") == 5);
        project_close(&p);

        project_start(&p);
        assert_true(value_of(p.context, "w") == 5);
        gy_var_set(gy_var_find(p.context, "w"), REAL(0));
        assert_done(p.context, gy_controller_save(p.controller));
        assert_true(saved_w(&p, "ckpt-1.safetensors") == 5);
        assert_done(p.context, gy_controller_train(p.controller, 8, NULL));
        assert_done(p.context, gy_controller_train(p.controller, -3, NULL));
        assert_string_equal(p.diary.message, "init 1 3 5 7 8 ");
        assert_string_equal(saved_steps(&p), "1 7 8");
        project_close(&p);
    }
}

TEST(evaluations_cut_loops_short_and_end_the_run) {
    const struct {
        int64_t interval;
        const char *events, *saved;
    } cases[] = {{0, "4 8 10 e10 ", "4 10"},
                 {5, "4 5 e5 9 10 e10 ", "4 10"},
                 {3, "3 e3 6 e6 9 e9 10 e10 ", "3 10"},
                 {50, "4 8 10 e10 ", "4 10"}};
    for (int i = 0; i < LENGTH(cases); i++) {
        project p = {COMPILED, .options = {.iterations_per_loop = {4},
                                           .checkpoint_dir = temporary_folder(),
                                           .checkpoint_interval = 100}};
        for (int again = 0; again < 2; again++) {
            project_start(&p);
            assert_done(p.context,
                        gy_controller_train_and_evaluate(p.controller, 10, 1, cases[i].interval));
            if (!again) assert_true(gy_evaluator_number(p.evaluator, "mean") == 1.5);
            char *warning = strstr(p.diary.message, p.options.checkpoint_dir);
            assert_true(again ? warning && strstr(warning, "nothing was trained") : !warning);
            if (warning) *warning = '\0';
            assert_string_equal(p.diary.message, cases[i].events);
            assert_string_equal(saved_steps(&p), cases[i].saved);
            project_close(&p);
        }
    }
}

TEST(an_interval_counts_from_the_step_of_the_call) {
    project p = {COMPILED, .options = {.iterations_per_loop = {100}}};
    project_start(&p);
    assert_done(p.context, gy_controller_train(p.controller, 2, NULL));
    assert_done(p.context, gy_controller_train_and_evaluate(p.controller, 8, -1, 5));
    assert_done(p.context, gy_trainer_train(p.trainer, 3));
    assert_done(p.context, gy_controller_train_and_evaluate(p.controller, 17, -1, 5));
    assert_done(p.context, gy_controller_evaluate(p.controller, -1));
    assert_true(gy_evaluator_number(p.evaluator, "mean") == 2);
    assert_string_equal(p.diary.message, "2 7 e7 8 e8 16 e16 17 e17 e17 ");
    project_close(&p);
}

/* No step takes anywhere near an hour, so the second loop has room for all the rest. */
TEST(a_duration_starts_with_one_step_and_changes_no_result) {
    project p = {COMPILED, .options = {.iterations_per_loop = {3600, GY_SECONDS},
                                       .summary_dir = temporary_folder(),
                                       .summary_interval = 7}};
    project_start(&p);
    assert_done(p.context, gy_controller_train(p.controller, 10, NULL));
    assert_string_equal(p.diary.message, "1 10 ");
    assert_true(value_of(p.context, "w") == 18.001953125);
    project_close(&p);
}

TEST(the_end_of_the_data_is_saved_and_reported) {
    FOR_EACH_STEP_MODE(mode) for (int evaluates = 0; evaluates < 2; evaluates++) {
        project p = {.mode = mode,
                     .values = counting_to(6),
                     .options = {.iterations_per_loop = {4}, .checkpoint_dir = temporary_folder()}};
        project_start(&p);
        for (int again = 0; again < 2; again++)
            assert_ends(p.context,
                        evaluates ? gy_controller_train_and_evaluate(p.controller, 20, -1, 0)
                                  : gy_controller_train(p.controller, 20, NULL),
                        GY_END_OF_DATA, "after step 6");
        assert_string_equal(p.diary.message, evaluates ? "4 6 e6 " : "4 6 ");
        assert_string_equal(saved_steps(&p), "6");
        project_close(&p);
    }
}

static gy_status do_nothing(void *user, int64_t steps) {
    (void)user, (void)steps;
    return GY_OK;
}

static gy_status build_idle_loop(void *user, gy_loop *loop) {
    *loop = (gy_loop){do_nothing, user};
    return GY_OK;
}

TEST(a_loop_that_does_not_advance_is_reported) {
    project p = {.trainer_options = {.build_loop = build_idle_loop},
                 .options = {.iterations_per_loop = {4}}};
    project_start(&p);
    assert_ends(p.context, gy_controller_train(p.controller, 9, NULL), GY_INVALID,
                "4 steps moved the global step by 0");
    project_close(&p);
}

static gy_status is_large(void *user, const gy_field *output, int64_t count, bool *holds) {
    (void)user;
    *holds = gy_field_number(output, count, "loss") > 5;
    return GY_OK;
}

static gy_status note_loss(void *user, const gy_field *output, int64_t count) {
    note_in(user, "(%g) ", gy_field_number(output, count, "loss"));
    return GY_OK;
}

static gy_status stop_at_six(void *user, const gy_field *output, int64_t count) {
    (void)output, (void)count;
    project *p = user;
    assert_ends(p->context, gy_controller_evaluate(p->controller, 1), GY_INVALID, "running");
    return project_step(p) == 6 ? GY_CANCELLED : GY_OK;
}

TEST(actions_run_in_order_under_their_condition_and_can_stop_the_run) {
    project p = {COMPILED,
                 .options = {.iterations_per_loop = {2}, .checkpoint_dir = temporary_folder()}};
    project_start(&p);
    assert_done(p.context, gy_controller_add_actions(p.controller, GY_AFTER_TRAINING, is_large,
                                                     (gy_host_fn[]){stop_at_six, note_loss}, 2, &p,
                                                     note_release));
    assert_ends(p.context, gy_controller_train(p.controller, 50, NULL), GY_CANCELLED, "action");
    assert_string_equal(saved_steps(&p), "6");
    project_close(&p);
    assert_string_equal(p.diary.message, "2 4 (6.125) 6 released ");
}

static gy_status cancel_at_seven(void *user, const gy_field *output, int64_t count) {
    (void)output, (void)count;
    project *p = user;
    if (project_step(p) == 7) gy_controller_cancel(p->controller);
    return GY_OK;
}

TEST(a_cancel_saves_and_the_next_run_evaluates_at_the_same_steps) {
    FOR_EACH_STEP_MODE(mode) for (int interval = 5; interval <= 7; interval += 2) {
        project p = {
            .mode = mode,
            .trainer_options = {.host_call = cancel_at_seven},
            .options = {.iterations_per_loop = {100}, .checkpoint_dir = temporary_folder()}};
        project_start(&p);
        assert_int_equal(gy_controller_train_and_evaluate(p.controller, 12, -1, interval),
                         GY_CANCELLED);
        assert_string_equal(saved_steps(&p), "7");
        project_close(&p);
        note_in(&p, "| ");
        project_start(&p);
        assert_done(p.context, gy_controller_train_and_evaluate(p.controller, 12, -1, interval));
        assert_string_equal(p.diary.message,
                            interval == 5 ? "5 e5 | 10 e10 12 e12 " : "| e7 12 e12 ");

        gy_controller_cancel(p.controller);
        assert_int_equal(gy_controller_evaluate(p.controller, -1), GY_CANCELLED);
        assert_done(p.context, gy_controller_evaluate(p.controller, -1));
        project_close(&p);
    }
}

FN(become_batch) { return gy_assign(t, scalar_weight(t), in); }

/* In place of waiting, this moves the time of the latest checkpoint back by a minute. */
static gy_status age_at_step_five(void *user, const gy_field *output, int64_t count) {
    (void)output, (void)count;
    project *p = user;
    note_in(&p->diary, "(%s) ", saved_steps(p));
    if (project_step(p) == 5) p->controller->saver.saved_at -= 60;
    return GY_OK;
}

TEST(a_folder_alone_saves_after_the_first_loop_and_then_by_the_minute) {
    project p = {COMPILED,
                 .options = {.iterations_per_loop = {1}, .checkpoint_dir = temporary_folder()}};
    project_start(&p);
    assert_done(p.context,
                gy_controller_add_actions(p.controller, GY_AFTER_TRAINING, NULL,
                                          (gy_host_fn[]){age_at_step_five}, 1, &p, NULL));
    assert_done(p.context, gy_controller_train(p.controller, 3, NULL));
    assert_done(p.context, gy_controller_train(p.controller, 7, NULL));
    assert_string_equal(p.diary.message, "1 () 2 (1) 3 (1) 4 (3) 5 (3) 6 (3 5) 7 (3 5) ");
    assert_string_equal(saved_steps(&p), "3 7");
    project_close(&p);
}

TEST(the_best_variables_are_kept_until_patience_runs_out) {
    for (int lower = 0; lower < 2; lower++)
        for (int on_disk = 0; on_disk < 2; on_disk++) {
            double sign = lower ? -1 : 1;
            project p = {COMPILED, .train_step = become_batch,
                         .values = REALS(NAN, 2 * sign, 1 * sign, 0, 5 * sign, 5 * sign,
                                         INFINITY * sign, 4 * sign, 9 * sign),
                         .options = {.iterations_per_loop = {1},
                                     .checkpoint_dir = on_disk ? temporary_folder() : NULL,
                                     .best_metric = "w",
                                     .lower_is_better = lower,
                                     .higher_is_better = !lower,
                                     .patience = 3}};
            project_start(&p);
            assert_ends(p.context, gy_controller_restore_best(p.controller), GY_INVALID,
                        "no evaluation");
            assert_done(p.context, gy_controller_train_and_evaluate(p.controller, 6, -1, 1));
            for (int again = 0; again < 2; again++) {
                if (on_disk) project_close(&p), project_start(&p);
                assert_done(p.context, gy_controller_train_and_evaluate(p.controller, 9, -1, 1));
                assert_int_equal(project_step(&p), 8);
            }
            assert_done(p.context, gy_controller_restore_best(p.controller));
            assert_true(value_of(p.context, "w") == 5 * sign && project_step(&p) == 8);
            if (on_disk) assert_true(saved_w(&p, "best.safetensors") == 5 * sign);
            project_close(&p);
        }
}

FN(add_noise) {
    return halve_and_add(t, gy_add(in, gy_random_uniform(t, GY_F64, GY_SCALAR)), user);
}
FN(measure_noise) { return gy_metric_mean("noise", gy_random_uniform(t, GY_F64, GY_SCALAR), NULL); }

TEST(evaluations_change_nothing_in_the_training) {
    FOR_EACH_STEP_MODE(mode) {
        project plain = {.mode = mode,
                         .train_step = add_noise,
                         .eval_step = measure_noise,
                         .options = {.iterations_per_loop = {2}}};
        project p = plain;
        project_start(&plain), project_start(&p);
        gy_iterator *shared = iterator_over(p.context, counting_to(100), 0, 1);
        assert_done(p.context, gy_trainer_set_iterator(p.trainer, shared));
        assert_done(p.context, gy_evaluator_set_iterator(p.evaluator, shared));
        assert_done(p.context, gy_controller_train_and_evaluate(p.controller, 9, 2, 3));
        assert_done(plain.context, gy_controller_train(plain.controller, 9, NULL));
        assert_same_variables(p.context, plain.context, 0);
        gy_iterator_free(shared), project_close(&p), project_close(&plain);
    }
}

TEST(a_best_metric_must_exist_and_stay_the_same) {
    project p = {COMPILED, .options = {.iterations_per_loop = {1},
                                       .checkpoint_dir = temporary_folder(),
                                       .best_metric = "accuracy",
                                       .higher_is_better = true}};
    project_start(&p);
    assert_ends(p.context, gy_controller_evaluate(p.controller, -1), GY_INVALID, "\"accuracy\"",
                "\"mean\" \"w\"");
    project_close(&p);
    p.options.best_metric = "w";
    project_start(&p);
    assert_done(p.context, gy_controller_train_and_evaluate(p.controller, 1, -1, 0));
    project_close(&p);
    p.options.best_metric = "mean";
    gy_status status = project_open(&p);
    assert_ends(p.context, status, GY_INVALID, "best.safetensors", "chosen by \"w\"");
    project_close(&p);
}

static bool is_better(gy_best *best, double value, bool commits) {
    gy_field output = {"score", REAL(value)};
    bool better;
    assert_int_equal(commits ? gy_best_commit(best, &output, 1, &better)
                             : gy_best_test(best, &output, 1, &better),
                     GY_OK);
    return better;
}

TEST(a_new_best_is_strictly_better_and_only_commit_records_it) {
    gy_context *context = small_context(NULL);
    const char *file = path_in(temporary_folder(), "new/best.json");
    const double value = 0.1 + 0.2; /* 15 digits would make it smaller */
    gy_best *best;
    assert_done(context,
                gy_best_new(context, "score",
                            GY_OPTIONS(gy_best_options, .file = file, .higher_is_better = true),
                            &best));
    assert_true(is_better(best, 9, false) && isnan(gy_best_value(best)));
    assert_true(!is_better(best, NAN, true) && is_better(best, -1e-7, true) &&
                is_better(best, value, true));
    assert_true(!is_better(best, value, true) && !is_better(best, 0, true));
    assert_string_equal(read_file(file).bytes, "0.30000000000000004");
    gy_best_free(best);

    assert_done(context,
                gy_best_new(context, "score",
                            GY_OPTIONS(gy_best_options, .lower_is_better = true, .file = file),
                            &best));
    assert_true(gy_best_value(best) == value && !is_better(best, 1, true) &&
                is_better(best, -1e300, true));
    assert_string_equal(read_file(file).bytes, "-1.0000000000000001e+300");
    bool better;
    assert_ends(context, gy_best_test(best, NULL, 0, &better), GY_INVALID, "\"score\"");
    gy_best_free(best);

    write_file(file, "0.5 x", 5);
    assert_ends(context,
                gy_best_new(context, "score",
                            GY_OPTIONS(gy_best_options, .file = file, .higher_is_better = true),
                            &best),
                GY_BAD_FILE, file);
    gy_context_free(context);
}

TEST(options_that_make_no_sense_are_refused) {
    const struct {
        project project;
        const char *cause;
    } cases[] = {
        {{.no_trainer = true, .no_evaluator = true}, "a trainer or an evaluator"},
        {{.options = {0}}, "iterations_per_loop"},
        {{.options = {.iterations_per_loop = {-1}}}, "iterations_per_loop"},
        {{.options = {.iterations_per_loop = {4}, .summary_interval = 6}}, "no multiple"},
        {{.options = {.iterations_per_loop = {4}, .summary_interval = -4}}, "negative"},
        {{.options = {.iterations_per_loop = {4}, .checkpoint_interval = 4}},
         "need a checkpoint_dir"},
        {{.options = {.iterations_per_loop = {4}, .checkpoint_dir = ""}}, "no name"},
        {{.options = {.iterations_per_loop = {4}, .summary_interval = 4}}, "needs a summary_dir"},
        {{.options = {.iterations_per_loop = {4}, .lower_is_better = true}}, "need a best_metric"},
        {{.options = {.iterations_per_loop = {4}, .patience = 1}}, "needs a best_metric"},
        {{.no_evaluator = true, .options = {.iterations_per_loop = {4}, .best_metric = "w"}},
         "needs an evaluator"},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        project p = cases[i].project;
        p.options.release = note_release;
        gy_status status = project_open(&p);
        assert_ends(p.context, status, GY_INVALID, cases[i].cause);
        assert_string_equal(p.diary.message, "released ");
        project_close(&p);
    }
}

TEST(calls_say_what_the_controller_lacks) {
    project p = {.no_trainer = true};
    project_start(&p);
    assert_ends(p.context, gy_controller_train(p.controller, 1, NULL), GY_INVALID,
                "needs a trainer");
    assert_ends(p.context, gy_controller_evaluate(p.controller, 0), GY_INVALID, "positive or -1");
    assert_ends(p.context, gy_controller_evaluate_continuously(p.controller, -1, NULL), GY_INVALID,
                "checkpoint_dir");
    assert_ends(p.context, gy_controller_restore_best(p.controller), GY_INVALID, "best_metric");
    project_close(&p);
    p = (project){.no_evaluator = true, .options = {.iterations_per_loop = {1}}};
    project_start(&p);
    assert_ends(p.context, gy_controller_train_and_evaluate(p.controller, 1, -1, 0), GY_INVALID,
                "needs an evaluator");
    assert_ends(p.context, gy_controller_save(p.controller), GY_INVALID, "checkpoint_dir");
    project_close(&p);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_step_goes_uncounted_with_several_in_a_loop),
        cmocka_unit_test(checkpoints_are_saved_when_due_or_forced),
        cmocka_unit_test(the_step_is_absolute_and_a_restore_replaces_init),
        cmocka_unit_test(evaluations_cut_loops_short_and_end_the_run),
        cmocka_unit_test(an_interval_counts_from_the_step_of_the_call),
        cmocka_unit_test(a_duration_starts_with_one_step_and_changes_no_result),
        cmocka_unit_test(the_end_of_the_data_is_saved_and_reported),
        cmocka_unit_test(a_loop_that_does_not_advance_is_reported),
        cmocka_unit_test(actions_run_in_order_under_their_condition_and_can_stop_the_run),
        cmocka_unit_test(a_cancel_saves_and_the_next_run_evaluates_at_the_same_steps),
        cmocka_unit_test(a_folder_alone_saves_after_the_first_loop_and_then_by_the_minute),
        cmocka_unit_test(the_best_variables_are_kept_until_patience_runs_out),
        cmocka_unit_test(evaluations_change_nothing_in_the_training),
        cmocka_unit_test(a_best_metric_must_exist_and_stay_the_same),
        cmocka_unit_test(a_new_best_is_strictly_better_and_only_commit_records_it),
        cmocka_unit_test(options_that_make_no_sense_are_refused),
        cmocka_unit_test(calls_say_what_the_controller_lacks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
