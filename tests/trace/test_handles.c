/* Sticky errors, and handles that are stale, foreign or have escaped their callback. */
#include "support/functions.h"

static gy_trace *sibling(const gy_trace *t, bool eager) {
    gy_trace *other;
    assert_int_equal(
        gy_trace_new(gy_trace_context(t), GY_OPTIONS(gy_trace_options, .eager = eager), &other),
        GY_OK);
    return other;
}

FN(never_called) {
    fail();
    return in;
}

TEST(the_first_error_sticks) {
    for (int eager = 0; eager < 2; eager++) {
        gy_trace *t = lone_trace(eager);
        gy_value x = gy_scalar(t, 1);
        assert_string_equal(gy_trace_message(t), "");
        char message[] = "first %s %n";
        gy_value poison = gy_fail(t, message);
        message[0] = 'x';
        gy_fail(t, "second");
        gy_value later[] = {poison,
                            x,
                            gy_add(x, x),
                            gy_scalar(t, 2),
                            GY_TUPLE(t, GY_NONE),
                            gy_while(t, never_called, never_called, x, NULL, NULL),
                            gy_cond(t, x, never_called, never_called, x, NULL),
                            gy_grad(x, x, NULL)};
        for (int i = 0; i < LENGTH(later); i++)
            assert_int_equal(gy_kind_of(later[i]), GY_KIND_POISON);
        gy_program *program;
        gy_tensor tensor;
        assert_int_equal(gy_compile(t, x, NULL, &program), GY_INVALID);
        assert_null(program);
        assert_int_equal(gy_fetch(x, &tensor), GY_INVALID);
        assert_mentions(gy_context_message(gy_trace_context(t)), "first");
        assert_null(strstr(gy_trace_message(t), "second"));
        assert_trace_failed(t, GY_INVALID, "first %s %n");
    }
}

TEST(a_null_trace_acts_as_one_that_failed) {
    gy_program *program;
    gy_value x = gy_scalar(NULL, 1);
    assert_int_equal(gy_kind_of(x), GY_KIND_POISON);
    assert_int_equal(gy_kind_of(gy_tanh(x)), GY_KIND_POISON);
    assert_int_equal(gy_kind_of(gy_tanh(GY_NONE)), GY_KIND_POISON);
    assert_int_equal(gy_kind_of(gy_map(NULL, never_called, x, NULL, NULL)), GY_KIND_POISON);
    assert_int_equal(gy_kind_of(gy_array(NULL, GY_F32, 1, NULL)), GY_KIND_POISON);
    assert_null(gy_parameter(NULL, "w", GY_F32, GY_SCALAR, NULL));
    gy_scope_enter(NULL, "scope");
    gy_scope_leave(NULL);
    assert_int_not_equal(gy_trace_status(NULL), GY_OK);
    assert_int_not_equal(gy_trace_commit(NULL), GY_OK);
    assert_int_not_equal(gy_compile(NULL, x, NULL, &program), GY_OK);
    assert_non_null(gy_trace_message(NULL));
    gy_trace_free(NULL);
    gy_program_free(NULL);
    gy_run_free(NULL);
}

TEST(a_handle_of_a_freed_trace_is_stale_though_its_place_is_taken) {
    for (int eager = 0; eager < 2; eager++) {
        gy_trace *keeper = lone_trace(eager), *old = sibling(keeper, eager);
        gy_value stale = gy_scalar(old, 1);
        assert_ptr_equal(gy_trace_of(stale), old);
        gy_trace_free(old);
        gy_trace *t = sibling(keeper, eager);
        gy_value fresh = gy_scalar(t, 2);
        assert_null(gy_trace_of(stale));
        assert_int_equal(gy_kind_of(stale), GY_KIND_POISON);
        assert_int_equal(gy_kind_of(gy_neg(stale)), GY_KIND_POISON);
        assert_int_equal(gy_trace_status(t), GY_OK);
        gy_add(stale, fresh);
        assert_trace_failed(t, GY_INVALID, "add", "trace");
        gy_trace_free(keeper);
    }
}

TEST(a_handle_of_another_trace_or_context_is_refused) {
    for (int i = 0; i < 4; i++) {
        gy_trace *t = lone_trace(i & 1), *other = i & 2 ? sibling(t, i & 1) : lone_trace(i & 1);
        gy_add(gy_scalar(t, 1), gy_scalar(other, 2));
        assert_trace_failed(t, GY_INVALID, "add", "another trace");
        t = sibling(other, i & 1);
        GY_TUPLE(t, gy_scalar(other, 2));
        assert_trace_failed(t, GY_INVALID, "another trace");
        gy_trace_free(other);
    }
}

TEST(a_size_token_of_another_trace_is_refused) {
    gy_trace *other = lone_trace(false), *t = sibling(other, false);
    int64_t token = gy_dim(gy_input(other, "x", GY_F32, GY_SHAPE(GY_ANY), NULL), 0);
    assert_true(token < GY_ANY);
    gy_input(t, "x", GY_F32, GY_SHAPE(GY_ANY), NULL);
    gy_zeros(t, GY_F32, GY_SHAPE(token));
    assert_trace_failed(t, GY_INVALID, "size");
    gy_trace_free(other);
}

FN(leak) { return *(gy_value *)user = gy_neg(in); }

FN(leak_from_a_loop) {
    gy_value x = gy_at(in, 0), leaked;
    gy_value y = repeat(t, gy_int(t, 2), leak, x, &leaked);
    return gy_add(y, leaked);
}

FN(leak_into_a_later_branch) {
    gy_value x = gy_at(in, 0), leaked;
    gy_cond(t, is_positive(x), leak, identity, x, &leaked);
    return gy_cond(t, is_positive(x), times_captured, identity, x, &leaked);
}

FN(leak_as_an_output) {
    gy_value x = gy_at(in, 0), leaked;
    gy_cond(t, is_positive(x), leak, identity, x, &leaked);
    return leaked;
}

FN(leak_size) {
    *(int64_t *)user = gy_dim_from(gy_trip(t), GY_ANY);
    return in;
}

FN(leak_a_size_from_a_loop) {
    int64_t size = 0;
    repeat(t, gy_int(t, 2), leak_size, gy_at(in, 0), &size);
    return gy_zeros(t, GY_F32, GY_SHAPE(size));
}

TEST(a_handle_ends_with_its_callback) {
    assert_fails(TRIAL(leak_from_a_loop, TENSORS(REAL(1))), GY_INVALID, "add", "escaped");
    assert_fails(TRIAL(leak_into_a_later_branch, TENSORS(REAL(1))), GY_INVALID, "mul", "escaped");
    assert_fails(TRIAL(leak_as_an_output, TENSORS(REAL(1))), GY_INVALID, "escaped");
    assert_fails(TRIAL(leak_a_size_from_a_loop, TENSORS(REAL(1)), .modes = COMPILED), GY_INVALID,
                 "size");
}

FN(give_up) { return gy_fail(t, "the model is wrong"); }

FN(fail_in_a_body) { return gy_while(t, always, give_up, in, NULL, NULL); }

FN(no_callback) { return gy_while(t, always, NULL, in, NULL, NULL); }

TEST(a_callback_can_fail_its_trace) {
    assert_fails(TRIAL(fail_in_a_body), GY_INVALID, "the model is wrong");
    assert_fails(TRIAL(no_callback), GY_INVALID, "while");
}

TEST(a_discarded_handle_ends_but_what_was_made_from_it_lasts) {
    gy_trace *t = lone_trace(true);
    gy_value x = gy_constant(t, REAL(3)), square = gy_square(x), y = GY_TUPLE(t, gy_mul(square, x));
    gy_discard(square);
    gy_discard(square);
    gy_discard(GY_NONE);
    gy_tensor slope;
    assert_int_equal(gy_fetch(gy_grad(gy_at(y, 0), x, NULL), &slope), GY_OK);
    assert_tensor(slope, REAL(27), 0);
    assert_int_equal(gy_kind_of(square), GY_KIND_POISON);
    gy_neg(square);
    assert_trace_failed(t, GY_INVALID, "neg", "discarded");
}

TEST(a_context_has_255_traces_at_a_time) {
    gy_trace *traces[255] = {lone_trace(false)}, *extra;
    for (int i = 1; i < LENGTH(traces); i++) traces[i] = sibling(traces[0], false);
    assert_int_not_equal(gy_trace_new(gy_trace_context(traces[0]), NULL, &extra), GY_OK);
    assert_null(extra);
    assert_mentions(gy_context_message(gy_trace_context(traces[0])), "255");
    gy_trace_free(traces[7]);
    traces[7] = sibling(traces[0], true);
    for (int i = 0; i < LENGTH(traces); i++) {
        assert_ptr_equal(gy_trace_of(gy_int(traces[i], i)), traces[i]);
        gy_trace_free(traces[i]);
    }
}

TEST(handles_tell_their_kind_type_and_shape) {
    gy_trace *t = lone_trace(false);
    gy_value x = gy_input(t, "x", GY_F32, GY_SHAPE(GY_ANY, 3), NULL);
    gy_value array = gy_array(t, GY_U8, 1, NULL), ref = gy_ref(t, real_variable(t, "w", 0));
    assert_int_equal(gy_kind_of(x), GY_KIND_TENSOR);
    assert_int_equal(gy_kind_of(array), GY_KIND_ARRAY);
    assert_int_equal(gy_kind_of(ref), GY_KIND_VARIABLE);
    assert_int_equal(gy_dtype_of(array), GY_U8);
    assert_int_equal(gy_dtype_of(ref), GY_F64);
    assert_int_equal(gy_dim(x, -1), 3);
    assert_int_equal(gy_shape_of(gy_transpose(gy_tanh(x), NULL)).dims[1], gy_dim(x, 0));
    assert_false(gy_trace_is_training(t));
    assert_null(gy_trace_of(GY_NONE));
    gy_dim(x, 2);
    assert_trace_failed(t, GY_INVALID, "axis 2");
}

TEST(constants_are_copied_and_checked) {
    gy_trace *t = lone_trace(true);
    gy_tensor data = REALS(1, 2), seen;
    gy_value x = gy_constant(t, data);
    set_element(data, 0, 9);
    assert_int_equal(gy_fetch(x, &seen), GY_OK);
    assert_tensor(seen, REALS(1, 2), 0);
    gy_trace_free(t);

    const gy_tensor bad[] = {{GY_F32, GY_SHAPE(2), NULL},
                             {GY_F32, GY_SHAPE(GY_ANY), data.data},
                             {GY_F32, {9}, data.data},
                             {(gy_dtype)17, GY_SCALAR, data.data}};
    for (int i = 0; i < LENGTH(bad); i++) {
        t = lone_trace(false);
        gy_constant(t, bad[i]);
        assert_trace_failed(t, GY_INVALID, "constant");
    }
}

TEST(only_an_eager_trace_has_values_and_only_a_compiled_one_inputs) {
    gy_trace *t = lone_trace(false);
    gy_tensor seen;
    assert_int_equal(gy_fetch(gy_input(t, "x", GY_F32, GY_SCALAR, NULL), &seen), GY_INVALID);
    assert_mentions(gy_context_message(gy_trace_context(t)), "eager");
    gy_trace_free(t);
    t = lone_trace(true);
    gy_input(t, "x", GY_F32, GY_SCALAR, NULL);
    assert_trace_failed(t, GY_INVALID, "input", "eager");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_error_sticks),
        cmocka_unit_test(a_null_trace_acts_as_one_that_failed),
        cmocka_unit_test(a_handle_of_a_freed_trace_is_stale_though_its_place_is_taken),
        cmocka_unit_test(a_handle_of_another_trace_or_context_is_refused),
        cmocka_unit_test(a_size_token_of_another_trace_is_refused),
        cmocka_unit_test(a_handle_ends_with_its_callback),
        cmocka_unit_test(a_callback_can_fail_its_trace),
        cmocka_unit_test(a_discarded_handle_ends_but_what_was_made_from_it_lasts),
        cmocka_unit_test(a_context_has_255_traces_at_a_time),
        cmocka_unit_test(handles_tell_their_kind_type_and_shape),
        cmocka_unit_test(constants_are_copied_and_checked),
        cmocka_unit_test(only_an_eager_trace_has_values_and_only_a_compiled_one_inputs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
