/* Scopes, checks, the search for NaNs, and the printed IR. */
#include "support/functions.h"

FN(scoped_mistake) {
    gy_scope_enter(t, "encoder");
    gy_scope_enter(t, "done");
    gy_scope_leave(t);
    gy_scope_enter(t, "attention");
    gy_value y = gy_add(gy_at(in, 0), gy_at(in, 1));
    gy_scope_leave(t);
    gy_scope_leave(t);
    return y;
}

TEST(a_message_names_the_scope_while_tracing_and_while_running) {
    assert_fails(TRIAL(scoped_mistake, TENSORS(REALS(1, 2), REALS(1, 2, 3))), GY_INVALID, "add",
                 "encoder/attention");
}

FN(enter_only) {
    gy_scope_enter(t, "inner");
    return in;
}

FN(leave_only) {
    gy_scope_leave(t);
    return in;
}

FN(unbalanced) {
    gy_scope_enter(t, "outer");
    return repeat(t, gy_int(t, 1), *(gy_fn *)user, in, NULL);
}

TEST(a_callback_leaves_the_scopes_that_it_enters_and_no_others) {
    assert_fails(TRIAL(unbalanced, .user = &(gy_fn){enter_only}), GY_INVALID, "scope");
    assert_fails(TRIAL(unbalanced, .user = &(gy_fn){leave_only}), GY_INVALID, "scope");
    assert_fails(TRIAL(leave_only), GY_INVALID, "scope");
}

FN(check_entry) {
    char message[] = "prices must be 100% positive";
    gy_scope_enter(t, "market");
    gy_check(is_positive(in), message);
    gy_scope_leave(t);
    message[0] = '\0';
    return GY_NONE;
}

FN(check_rows) { return gy_map(t, check_entry, gy_at(in, 0), NULL, NULL); }

FN(check_input) {
    gy_check(gy_at(in, 0), "given");
    return GY_NONE;
}

TEST(a_check_fails_the_step_though_nothing_uses_it) {
    assert_gives(TRIAL(check_rows, TENSORS(MATRIX(2, 2, 1, 2, 3, 4))), NO_INPUTS);
    assert_gives(TRIAL(check_rows, TENSORS(zero_tensor(GY_F64, GY_SHAPE(2, 0)))), NO_INPUTS);
    assert_fails(TRIAL(check_rows, TENSORS(MATRIX(3, 2, 1, 2, 3, 4, 5, -6))), GY_CHECK_FAILED,
                 "prices must be 100% positive", "market", "trip 2");
    assert_fails(TRIAL(check_input, TENSORS(REAL(1))), GY_INVALID, "check", "bool");
}

FN(guarded_lookup) {
    gy_value y = gy_at(in, 0), index = gy_at(in, 1);
    gy_check(gy_less(index, gy_int(t, 2)), "the label is unknown");
    return gy_gather(y, 0, index);
}

TEST(a_check_comes_before_the_error_that_it_guards_against) {
    assert_fails(TRIAL(guarded_lookup, TENSORS(REALS(1, 2), INDEX(2))), GY_CHECK_FAILED, "label");
}

FN(take_log) {
    gy_scope_enter(t, "cell");
    gy_value y = gy_tanh(gy_log(in));
    gy_scope_leave(t);
    return y;
}

FN(logs) { return gy_map(t, take_log, gy_at(in, 0), NULL, NULL); }

FN(root) { return gy_sqrt(gy_at(in, 0)); }

TEST(check_numerics_finds_the_first_nan_or_infinity) {
    gy_tensor x = VECTOR(GY_F32, 1, 1, 1, 0);
    assert_gives(TRIAL(logs, TENSORS(x)), TENSORS(VECTOR(GY_F32, 0, 0, 0, -1)));
    assert_fails(TRIAL(logs, TENSORS(x), .check_numerics = true), GY_CHECK_FAILED, "log", "inf",
                 "cell", "trip 3");
    assert_fails(TRIAL(logs, TENSORS(REALS(1, -1, 0)), .check_numerics = true), GY_CHECK_FAILED,
                 "log", "NaN", "trip 1");
    assert_gives(TRIAL(root, TENSORS(REAL(0)), .check_numerics = true), TENSORS(REAL(0)));
    assert_fails(gradient_of(TRIAL(root, TENSORS(REAL(0)), .check_numerics = true)),
                 GY_CHECK_FAILED, "inf");
}

FN(mask_padding) {
    gy_value x = gy_reverse(gy_at(in, 0), 0);
    return gy_where(gy_is_finite(x), x, gy_int(t, 0));
}

TEST(check_numerics_lets_a_nan_be_moved_and_masked) {
    assert_gives(TRIAL(mask_padding, TENSORS(REALS(1, NAN)), .check_numerics = true),
                 TENSORS(REALS(0, 1)));
}

FN(clip_to_given) { return gy_clip(gy_at(in, 0), gy_int(t, 0), gy_scalar(t, *(double *)user)); }

TEST(check_numerics_allows_an_infinite_bound_but_no_literal_that_overflows) {
    tensors x = TENSORS(VECTOR(GY_F32, -1, 2));
    assert_gives(TRIAL(clip_to_given, x, &(double){INFINITY}, .check_numerics = true),
                 TENSORS(VECTOR(GY_F32, 0, 2)));
    assert_fails(TRIAL(clip_to_given, x, &(double){1e300}, .check_numerics = true), GY_CHECK_FAILED,
                 "clip", "infinity");
}

FN(printed_step) {
    gy_scope_enter(t, user);
    gy_value y = gy_tanh(gy_mul(in, gy_read(t, real_variable(t, "gain", 1))));
    gy_scope_leave(t);
    return gy_cond(t, is_positive(total(y)), identity, take_log, y, NULL);
}

static const char *printed(const char *scope, const char *skip_passes, gy_print_format format) {
    gy_trace *t = lone_trace(false);
    gy_value x = gy_input(t, "signal", GY_F64, GY_SHAPE(GY_ANY, 3), NULL);
    gy_value twice = gy_add(gy_sin(x), gy_sin(x));
    gy_erf(x);
    gy_program *program;
    assert_int_equal(gy_compile(t, repeat(t, gy_int(t, 5), printed_step, twice, (void *)scope),
                                GY_OPTIONS(gy_compile_options, .skip_passes = skip_passes),
                                &program),
                     GY_OK);
    gy_trace_free(t);
    int64_t length = gy_program_print(program, format, NULL, 0);
    char *text = lasting_memory((size_t)length + 1), start[10];
    assert_int_equal(gy_program_print(program, format, text, length + 1), length);
    assert_int_equal(strlen(text), length);
    assert_int_equal(gy_program_print(program, format, start, sizeof start), length);
    assert_true(strlen(start) == sizeof start - 1 && strncmp(start, text, sizeof start - 1) == 0);
    gy_program_free(program);
    return text;
}

static int occurrences(const char *text, const char *word) {
    int count = 0;
    for (; (text = strstr(text, word)); text++) count++;
    return count;
}

TEST(the_text_shows_the_optimised_program) {
    const char *text = printed("decoder", "", GY_FORMAT_TEXT);
    assert_mentions(text, "signal", "decoder/gain", "loop", "case", "tanh", "f64[");
    assert_string_equal(text, printed("decoder", "", GY_FORMAT_TEXT));
    assert_int_equal(occurrences(text, "erf"), 0);
    assert_int_equal(occurrences(text, "sin"), 1);
    assert_int_equal(occurrences(printed("decoder", "all", GY_FORMAT_TEXT), "sin"), 2);
}

TEST(in_graphviz_names_stay_inside_their_quotes) {
    const char *text = printed("a\\\"]; } MARK {\n\\", "", GY_FORMAT_GRAPHVIZ);
    assert_mentions(text, "digraph", "subgraph", "->", "tanh", "MARK");
    int depth = 0;
    bool quoted = false;
    for (const char *c = text; *c; c++) {
        if (quoted && *c == '\\')
            c++;
        else if (*c == '"')
            quoted = !quoted;
        else if (!quoted)
            depth += (*c == '{') - (*c == '}');
        assert_true(quoted || strncmp(c, "MARK", 4) != 0);
    }
    assert_true(!quoted && depth == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_names_the_scope_while_tracing_and_while_running),
        cmocka_unit_test(a_callback_leaves_the_scopes_that_it_enters_and_no_others),
        cmocka_unit_test(a_check_fails_the_step_though_nothing_uses_it),
        cmocka_unit_test(a_check_comes_before_the_error_that_it_guards_against),
        cmocka_unit_test(check_numerics_finds_the_first_nan_or_infinity),
        cmocka_unit_test(check_numerics_lets_a_nan_be_moved_and_masked),
        cmocka_unit_test(the_text_shows_the_optimised_program),
        cmocka_unit_test(in_graphviz_names_stay_inside_their_quotes),
        cmocka_unit_test(check_numerics_allows_an_infinite_bound_but_no_literal_that_overflows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
