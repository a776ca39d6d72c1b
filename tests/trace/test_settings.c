/* Settings take effect, or are refused: in programs that were compiled before, in options that are
   only partly filled in, and for the mode of a step. Python's tests cover what traces again. */
#include "support/fixture.h"

typedef struct scene {
    gy_context *context;
    gy_trace *t;
    gy_optimizer *sgd; /* at the rate 1 */
    gy_program *program;
    gy_run *run;
} scene;

static scene scene_new(bool eager) {
    scene s = {small_context(NULL)};
    assert_done(s.context, gy_optimizer_new(s.context, "sgd", GY_SGD, 1, NULL, &s.sgd));
    assert_done(s.context,
                gy_trace_new(s.context, GY_OPTIONS(gy_trace_options, .eager = eager), &s.t));
    return s;
}

static void compile(scene *s, gy_value outputs) {
    assert_done(s->context, gy_compile(s->t, outputs, NULL, &s->program));
    assert_done(s->context, gy_run_new(s->program, &s->run));
}

static void scene_free(scene *s) {
    gy_run_free(s->run), gy_program_free(s->program), gy_trace_free(s->t);
    gy_optimizer_free(s->sgd), gy_context_free(s->context);
}

static gy_value weight(const scene *s, const char *name) {
    return gy_read(s->t, gy_parameter(s->t, name, GY_F64, GY_SCALAR, NULL));
}

static gy_value ones(const scene *s) {
    return gy_constant(s->t, TENSOR(GY_F64, GY_SHAPE(2, 2, 2), 1, 1, 1, 1, 1, 1, 1, 1));
}

TEST(a_program_is_refused_while_its_settings_differ) {
    scene s = scene_new(false);
    gy_minimize(s.sgd, gy_add(weight(&s, "w"), weight(&s, "other")));
    compile(&s, GY_NONE);
    gy_var *w = gy_var_find(s.context, "w");
    gy_var_freeze(variable_of(s.context, "unused", REAL(0)), true);
    assert_done(s.context, gy_run_call(s.run));

    gy_var_freeze(w, true);
    assert_false(gy_program_is_current(s.program));
    assert_ends(s.context, gy_run_call(s.run), GY_OUT_OF_DATE, "\"w\" was frozen", "compile");
    assert_ends(s.context, gy_program_export(s.program, "stale"), GY_OUT_OF_DATE, "frozen");
    gy_var_freeze(w, false);
    assert_done(s.context, gy_run_call(s.run));
    assert_done(s.context, gy_var_bound(w, -2, 0));
    assert_ends(s.context, gy_run_call(s.run), GY_OUT_OF_DATE, "\"w\"", "bounds");
    assert_true(value_of(s.context, "w") == -2 && value_of(s.context, "other") == -2);
    scene_free(&s);
}

TEST(freezing_between_tracing_and_compiling_is_noticed_too) {
    scene s = scene_new(false);
    gy_minimize(s.sgd, weight(&s, "w"));
    gy_var_freeze(gy_var_find(s.context, "w"), true);
    compile(&s, GY_NONE);
    assert_ends(s.context, gy_run_call(s.run), GY_OUT_OF_DATE, "frozen");
    scene_free(&s);
}

TEST(a_program_that_only_predicts_does_not_mind_what_is_frozen) {
    scene s = scene_new(false);
    compile(&s, gy_batch_norm(gy_dense(ones(&s), "dense", 2, NULL), "norm", NULL));
    for (int64_t i = 0; gy_var_at(s.context, i); i++) gy_var_freeze(gy_var_at(s.context, i), true);
    assert_done(s.context, gy_run_call(s.run));
    scene_free(&s);
}

TEST(a_compiled_step_follows_the_rate_and_outlasts_its_optimizer) {
    scene s = scene_new(false);
    gy_minimize(s.sgd, weight(&s, "w"));
    compile(&s, GY_NONE);
    assert_done(s.context, gy_run_call(s.run));
    assert_done(s.context, gy_optimizer_set_learning_rate(s.sgd, 0.25));
    assert_ends(s.context, gy_optimizer_set_learning_rate(s.sgd, NAN), GY_INVALID, "rate");
    assert_true(gy_optimizer_learning_rate(s.sgd) == 0.25);
    gy_optimizer_free(s.sgd), gy_trace_free(s.t);
    s.sgd = NULL, s.t = NULL;
    assert_done(s.context, gy_run_call(s.run));
    assert_true(value_of(s.context, "w") == -1.25);
    scene_free(&s);
}

/* `weights` serves for each of the layers' weights. */
static gy_value layers(const scene *s, const gy_var_options *weights) {
    gy_value x = gy_dense(ones(s), "dense", 2,
                          GY_OPTIONS(gy_dense_options, .kernel = weights, .bias = weights));
    gy_cell cell = gy_lstm_cell(s->t, "lstm", 2,
                                GY_OPTIONS(gy_cell_options, .kernel = weights,
                                           .recurrent_kernel = weights, .bias = weights));
    return gy_reduce_sum(gy_at(gy_dynamic_rnn(s->t, cell, x, GY_NONE, NULL), 0), NULL);
}

TEST(options_without_initial_values_keep_the_usual_ones) {
    scene usual = scene_new(true);
    layers(&usual, NULL);
    for (int frozen = 0; frozen < 2; frozen++) {
        scene s = scene_new(true);
        layers(&s, GY_OPTIONS(gy_var_options, .frozen = frozen));
        assert_same_variables(s.context, usual.context, 0);
        assert_int_equal(gy_length(gy_trainable(s.t)), frozen ? 0 : 5);
        scene_free(&s);
    }
    scene zeros = scene_new(true);
    layers(&zeros, GY_OPTIONS(gy_var_options, .initializer = GY_INIT_CONSTANT));
    assert_true(value_of(usual.context, "dense/kernel") != 0);
    assert_true(value_of(zeros.context, "dense/kernel") == 0);
    scene_free(&usual), scene_free(&zeros);
}

TEST(a_declaration_freezes_a_weight_that_exists) {
    scene s = scene_new(false);
    layers(&s, NULL);
    double before = value_of(s.context, "dense/kernel");
    gy_value loss = layers(&s, GY_OPTIONS(gy_var_options, .frozen = true));
    gy_minimize(s.sgd, gy_add(loss, weight(&s, "w")));
    compile(&s, GY_NONE);
    assert_done(s.context, gy_run_call(s.run));
    assert_true(value_of(s.context, "dense/kernel") == before && value_of(s.context, "w") == -1);
    scene_free(&s);
}

TEST(options_for_weights_that_there_are_not_are_refused) {
    const gy_var_options *bias = GY_OPTIONS(gy_var_options, .scale = 1);
    for (int i = 0; i < 3; i++) {
        scene s = scene_new(false);
        const gy_conv_options *o = GY_OPTIONS(gy_conv_options, .bias = bias, .no_bias = true);
        if (i == 0)
            gy_dense(ones(&s), "a", 1, GY_OPTIONS(gy_dense_options, .bias = bias, .no_bias = true));
        if (i == 1) gy_conv1d(ones(&s), "a", 1, 1, o);
        if (i == 2) gy_convolve(ones(&s), ones(&s), o);
        assert_ends(s.context, gy_trace_status(s.t), GY_INVALID, "`bias`");
        scene_free(&s);
    }
}

/* The gradient by w is 1 outside training mode, and else 0 or 2. */
static gy_value dropped(const scene *s) { return gy_dropout(weight(s, "w"), 0.5, NULL); }

TEST(a_step_that_asked_for_its_mode_must_be_told_it_to_update) {
    for (gy_switch mode = GY_DEFAULT; mode <= GY_OFF; mode++) {
        scene s = scene_new(false);
        assert_int_equal(gy_trace_set_training(s.t, mode), GY_DEFAULT);
        gy_minimize(s.sgd, dropped(&s));
        assert_int_equal(gy_trace_needs_training(s.t), mode == GY_DEFAULT);
        if (mode == GY_DEFAULT) {
            assert_ends(s.context, gy_trace_status(s.t), GY_INVALID, "gy_trace_set_training");
        } else {
            compile(&s, GY_NONE);
            assert_done(s.context, gy_run_call(s.run));
            assert_int_equal(value_of(s.context, "w") == -1, mode == GY_OFF);
        }
        scene_free(&s);
    }
}

TEST(each_eager_step_finds_its_own_mode) {
    scene s = scene_new(true);
    dropped(&s);
    assert_done(s.context, gy_trace_commit(s.t));
    gy_minimize(s.sgd, weight(&s, "w"));
    assert_true(gy_trace_is_training(s.t));
    assert_done(s.context, gy_trace_commit(s.t));
    assert_false(gy_trace_is_training(s.t));

    gy_value loss = dropped(&s);
    gy_grad(loss, gy_trainable(s.t), NULL);
    assert_ends(s.context, gy_trace_commit(s.t), GY_INVALID, "gradient by \"w\"", "training");
    scene_free(&s);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_program_is_refused_while_its_settings_differ),
        cmocka_unit_test(freezing_between_tracing_and_compiling_is_noticed_too),
        cmocka_unit_test(a_program_that_only_predicts_does_not_mind_what_is_frozen),
        cmocka_unit_test(a_compiled_step_follows_the_rate_and_outlasts_its_optimizer),
        cmocka_unit_test(options_without_initial_values_keep_the_usual_ones),
        cmocka_unit_test(a_declaration_freezes_a_weight_that_exists),
        cmocka_unit_test(options_for_weights_that_there_are_not_are_refused),
        cmocka_unit_test(a_step_that_asked_for_its_mode_must_be_told_it_to_update),
        cmocka_unit_test(each_eager_step_finds_its_own_mode),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
