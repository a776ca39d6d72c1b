/* Variables in traces: reads, assignments, updates, their gradients, and steps as transactions. */
#include "support/functions.h"

static gy_value add_to(gy_trace *t, gy_var *var, gy_value x) {
    return gy_assign(t, var, gy_add(gy_read(t, var), x));
}

FN(accumulate) {
    gy_var *w = real_variable(t, "w", 1);
    gy_value before = gy_read(t, w), assigned = add_to(t, w, gy_at(in, 0));
    return GY_TUPLE(t, before, assigned, gy_read(t, w));
}

TEST(a_step_sees_its_assignments_and_the_next_one_goes_on) {
    FOR_EACH_MODE (mode, EVERY_MODE) {
        runner *r = runner_new(TRIAL(accumulate, TENSORS(REAL(0))), mode);
        assert_call_gives(r, TENSORS(REAL(2)), TENSORS(REAL(1), REAL(3), REAL(3)));
        assert_call_gives(r, TENSORS(REAL(4)), TENSORS(REAL(3), REAL(7), REAL(7)));
        assert_int_equal(gy_var_set(gy_var_find(r->context, "w"), REAL(10)), GY_OK);
        assert_call_gives(r, TENSORS(REAL(1)), TENSORS(REAL(10), REAL(11), REAL(11)));
        runner_free(r);
    }
}

static gy_var *matrix(gy_trace *t, const char *name, gy_tensor initial) {
    return gy_parameter(t, name, initial.dtype, initial.shape,
                        GY_OPTIONS(gy_var_options, .data = initial.data));
}

FN(exchange) {
    gy_var *a = matrix(t, "a", MATRIX(2, 2, 1, 2, 3, 4)),
           *b = matrix(t, "b", MATRIX(2, 2, 5, 6, 7, 8));
    gy_var *c = matrix(t, "c", MATRIX(2, 2, 1, 2, 3, 4));
    gy_value old_a = gy_read(t, a), old_c = gy_read(t, c);
    gy_assign(t, a, gy_read(t, b));
    gy_assign(t, b, gy_neg(old_a));
    gy_update(t, c, gy_transpose(old_c, NULL));
    return gy_reverse(old_a, 0);
}

TEST(stores_do_not_disturb_each_other_or_the_outputs) {
    outcome o = assert_modes_agree(TRIAL(exchange));
    assert_tensor(o.outputs[0].tensor, MATRIX(2, 2, 3, 4, 1, 2), 0);
    assert_tensor(variable_after(o, "a"), MATRIX(2, 2, 5, 6, 7, 8), 0);
    assert_tensor(variable_after(o, "b"), MATRIX(2, 2, -1, -2, -3, -4), 0);
    assert_tensor(variable_after(o, "c"), MATRIX(2, 2, 2, 5, 5, 8), 0);
}

FN(multiply_by_w) { return gy_matmul(in, gy_read(t, matrix(t, "w", MATRIX(2, 2, 1, 1, 0, 1)))); }

FN(use_and_train) {
    gy_value y = repeat(t, gy_int(t, 3), multiply_by_w, gy_at(in, 0), NULL);
    gy_var *w = gy_var_find(gy_trace_context(t), "w");
    if (user) gy_update(t, w, gy_read(t, w));
    return y;
}

TEST(a_loop_never_sees_weights_of_an_earlier_call) {
    tensors x = TENSORS(MATRIX(1, 2, 1, 0));
    FOR_EACH_MODE (mode, EVERY_MODE) {
        runner *r = runner_new(TRIAL(use_and_train, x, "trains"), mode);
        assert_call_gives(r, x, TENSORS(MATRIX(1, 2, 1, 3)));
        assert_call_gives(r, x, TENSORS(MATRIX(1, 2, 8, 24)));
        runner_free(r);
        r = runner_new(TRIAL(use_and_train, x), mode);
        assert_call_gives(r, x, TENSORS(MATRIX(1, 2, 1, 3)));
        assert_int_equal(gy_var_set(gy_var_find(r->context, "w"), MATRIX(2, 2, 0, 1, 1, 0)), GY_OK);
        assert_call_gives(r, x, TENSORS(MATRIX(1, 2, 0, 1)));
        runner_free(r);
    }
}

FN(add_to_gains) { return add_to(t, real_variable(t, "gains", 0), in); }

FN(add_to_losses) { return add_to(t, real_variable(t, "losses", 0), gy_square(in)); }

FN(book_entry) { return gy_cond(t, is_positive(in), add_to_gains, add_to_losses, in, NULL); }

FN(book) {
    gy_map(t, book_entry, gy_at(in, 0), NULL, NULL);
    return GY_TUPLE(t, gy_read(t, real_variable(t, "gains", 0)),
                    gy_read(t, real_variable(t, "losses", 0)));
}

TEST(only_the_branch_that_runs_assigns) {
    trial c = TRIAL(book, TENSORS(REALS(1, -2, 3, -4)));
    assert_gives(c, TENSORS(REAL(4), REAL(20)));
    assert_gives(TRIAL(book, TENSORS(REALS(5))), TENSORS(REAL(5), REAL(0)));
    assert_gives(TRIAL(book, TENSORS(zero_tensor(GY_F64, GY_SHAPE(0)))), TENSORS(REAL(0), REAL(0)));
}

/* w is 3, then 27, then 5. The loss is 3^2 + 27^2 + 5^2, and owes nothing to the input. */
FN(before_and_after_an_update) {
    gy_var *w = real_variable(t, "w", 3);
    gy_value loss = gy_square(gy_read(t, w));
    loss = gy_add(loss, gy_square(gy_assign(t, w, gy_mul(loss, gy_read(t, w)))));
    gy_update(t, w, gy_neg(gy_at(in, 0)));
    loss = gy_add(loss, gy_square(gy_read(t, w)));
    return gy_grad(loss, GY_TUPLE(t, gy_ref(t, w), gy_at(in, 0)), NULL);
}

FN(double_w_and_add_its_square) {
    gy_var *w = real_variable(t, "w", 1);
    return gy_add(in, gy_square(gy_assign(t, w, gy_mul(gy_read(t, w), gy_int(t, 2)))));
}

/* The loss is 2^2 + 4^2 + 8^2. */
FN(reads_in_a_loop) {
    gy_value loss = repeat(t, gy_int(t, 3), double_w_and_add_its_square, gy_scalar(t, 0), NULL);
    gy_value w = gy_ref(t, real_variable(t, "w", 1)), slope = gy_grad(loss, w, NULL);
    return GY_TUPLE(t, slope, gy_grad(slope, w, NULL));
}

TEST(a_gradient_sums_over_all_reads_and_passes_no_assignment) {
    assert_gives(TRIAL(before_and_after_an_update, TENSORS(REAL(22))), TENSORS(REAL(70)));
    assert_gives(TRIAL(reads_in_a_loop), TENSORS(REAL(28), REAL(6)));
}

FN(scale_by_w) { return gy_mul(in, gy_read(t, real_variable(t, "w", 2))); }

FN(first_used_in_a_loop) {
    gy_value y = repeat(t, gy_at(in, 0), scale_by_w, gy_at(in, 1), NULL);
    return gy_grad(y, gy_ref(t, real_variable(t, "w", 2)),
                   GY_OPTIONS(gy_grad_options, .unconnected_zeros = GY_ON));
}

TEST(a_variable_first_read_in_a_loop_has_a_gradient_outside) {
    for (int n = 0; n < 4; n++)
        assert_gives(TRIAL(first_used_in_a_loop, TENSORS(INDEX(n), REAL(5))),
                     TENSORS(REAL(5 * n * pow(2, n - 1))));
}

FN(bounded_update) {
    gy_var *w = matrix(t, "w", REALS(0, 0, 0));
    assert_int_equal(gy_var_bound(w, -1, 2), GY_OK);
    gy_value change = gy_at(in, 0);
    gy_update(t, w, gy_length(in) > 1 ? gy_slices(change, gy_at(in, 1), gy_int(t, 3)) : change);
    return gy_read(t, w);
}

TEST(an_update_is_clamped_after_repeated_rows_are_summed) {
    assert_gives(TRIAL(bounded_update, TENSORS(REALS(-5, 1, 5))), TENSORS(REALS(-1, 1, 2)));
    assert_gives(TRIAL(bounded_update, TENSORS(REALS(5, -3, -4), INDICES(2, 0, 2))),
                 TENSORS(REALS(-1, 0, 1)));
    assert_fails(TRIAL(bounded_update, TENSORS(REALS(5), INDICES(3))), GY_OUT_OF_RANGE, "3");
    assert_fails(TRIAL(bounded_update, TENSORS(REALS(5, 5))), GY_INVALID, "2", "3");
}

TEST(parameters_are_named_by_scope_and_trainable_if_used) {
    gy_trace *t = lone_trace(false);
    gy_scope_enter(t, "encoder");
    gy_scope_enter(t, "bw");
    gy_var *kernel = real_variable(t, "kernel", 0), *frozen = real_variable(t, "frozen", 0),
           *unused;
    assert_ptr_equal(real_variable(t, "kernel", 5), kernel);
    gy_scope_leave(t);
    gy_scope_leave(t);
    assert_string_equal(gy_var_name(kernel), "encoder/bw/kernel");
    assert_int_equal(gy_var_create(gy_trace_context(t), "unused", GY_F64, GY_SCALAR, NULL, &unused),
                     GY_OK);
    gy_var_freeze(frozen, true);
    gy_add(gy_read(t, kernel), gy_read(t, frozen));
    gy_read(t, matrix(t, "count", INDEX(0)));
    gy_random_uniform(t, GY_F32, GY_SCALAR);
    gy_value trainable = gy_trainable(t);
    assert_int_equal(gy_length(trainable), 1);
    assert_ptr_equal(gy_var_of(gy_get(trainable, "encoder/bw/kernel")), kernel);
    assert_null(gy_parameter(t, "unused", GY_F32, GY_SHAPE(2), NULL));
    assert_trace_failed(t, GY_INVALID, "unused", "f64[]", "f32[2]");
}

FN(assign_input) { return gy_assign(t, matrix(t, "weights", REALS(1, 2)), gy_at(in, 0)); }

FN(read_given) { return gy_read(t, user); }

TEST(an_assignment_must_fit_a_variable_of_the_same_context) {
    assert_fails(TRIAL(assign_input, TENSORS(VECTOR(GY_F32, 1, 2))), GY_INVALID, "weights", "f32",
                 "f64");
    assert_fails(TRIAL(assign_input, TENSORS(REALS(1, 2, 3))), GY_INVALID, "assign", "2", "3");
    assert_fails(TRIAL(read_given), GY_INVALID, "read");
    gy_trace *other = lone_trace(false);
    assert_fails(TRIAL(read_given, .user = real_variable(other, "w", 0)), GY_INVALID, "context");
    gy_trace_free(other);
}

FN(risky_trip) {
    gy_var *table = matrix(t, "table", REALS(1, 2));
    gy_update(
        t, table,
        gy_slices(gy_random_uniform(t, GY_F64, GY_SHAPE(1)), gy_expand_dims(in, 0), gy_int(t, 2)));
    return add_to(t, real_variable(t, "trips", 0), gy_int(t, 1));
}

FN(risky_step) {
    gy_update(t, real_variable(t, "steps", 0), gy_int(t, 1));
    gy_map(t, risky_trip, gy_at(in, 0), NULL, NULL);
    gy_update(t, matrix(t, "rows", REALS(0, 0)),
              gy_slices(gy_cast(gy_at(in, 1), GY_F64), gy_at(in, 1), gy_int(t, 2)));
    return GY_NONE;
}

TEST(a_failed_step_changes_nothing) {
    tensors good = TENSORS(INDICES(0, 1, 0), INDICES(1, 1));
    tensors bad[] = {TENSORS(INDICES(0, 1, 2), INDICES(1, 1)),
                     TENSORS(INDICES(0, 1, 0), INDICES(1, 2))};
    FOR_EACH_MODE (mode, EVERY_MODE) {
        runner *r = runner_new(TRIAL(risky_step, good), mode);
        outcome before = runner_call(r, good);
        for (int k = 0; k < LENGTH(bad); k++) {
            outcome after = runner_call(r, bad[k]);
            assert_int_equal(after.status, GY_OUT_OF_RANGE);
            for (int64_t i = 0; i < before.variable_count; i++)
                assert_tensor(after.variables[i].tensor, before.variables[i].tensor, 0);
        }
        outcome next = runner_call(r, good);
        assert_tensor(variable_after(next, "trips"), REAL(6), 0);
        assert_tensor(variable_after(next, "steps"), REAL(2), 0);
        assert_tensor(variable_after(next, "rows"), REALS(0, 4), 0);
        assert_tensor(variable_after(next, "random/counter"), INDEX(6), 0);
        runner_free(r);
    }
}

TEST(an_eager_trace_stores_only_when_it_commits) {
    gy_trace *t = lone_trace(true);
    gy_var *w = real_variable(t, "w", 1);
    gy_value first = gy_read(t, w);
    for (int step = 1; step < 4; step++) {
        add_to(t, w, gy_int(t, 1));
        assert_tensor(gy_var_get(w), REAL(step), 0);
        assert_int_equal(gy_trace_commit(t), GY_OK);
        assert_tensor(gy_var_get(w), REAL(step + 1), 0);
    }
    gy_tensor seen;
    assert_int_equal(gy_fetch(first, &seen), GY_OK);
    assert_tensor(seen, REAL(1), 0);
    assert_int_equal(gy_var_set(w, REAL(9)), GY_OK);
    assert_int_equal(gy_fetch(add_to(t, w, gy_int(t, 1)), &seen), GY_OK);
    assert_tensor(seen, REAL(10), 0);
    gy_fail(t, "too late");
    assert_int_equal(gy_trace_commit(t), GY_INVALID);
    assert_tensor(gy_var_get(w), REAL(9), 0);
    gy_trace_free(t);
}

FN(update_first_row) {
    gy_var *w = gy_parameter(t, "w", GY_F64, GY_SHAPE(2), NULL);
    gy_update(t, w, gy_slices(gy_at(in, 0), gy_range(t, GY_I64, 0, 1), gy_at(in, 1)));
    return gy_read(t, w);
}

TEST(slices_must_have_the_rows_of_the_variable_that_they_update) {
    assert_gives(TRIAL(update_first_row, TENSORS(REALS(5), INDEX(2))), TENSORS(REALS(5, 0)));
    assert_fails(TRIAL(update_first_row, TENSORS(REALS(5), INDEX(3))), GY_INVALID, "update",
                 "slices");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_sees_its_assignments_and_the_next_one_goes_on),
        cmocka_unit_test(stores_do_not_disturb_each_other_or_the_outputs),
        cmocka_unit_test(a_loop_never_sees_weights_of_an_earlier_call),
        cmocka_unit_test(only_the_branch_that_runs_assigns),
        cmocka_unit_test(a_gradient_sums_over_all_reads_and_passes_no_assignment),
        cmocka_unit_test(a_variable_first_read_in_a_loop_has_a_gradient_outside),
        cmocka_unit_test(an_update_is_clamped_after_repeated_rows_are_summed),
        cmocka_unit_test(parameters_are_named_by_scope_and_trainable_if_used),
        cmocka_unit_test(an_assignment_must_fit_a_variable_of_the_same_context),
        cmocka_unit_test(a_failed_step_changes_nothing),
        cmocka_unit_test(an_eager_trace_stores_only_when_it_commits),
        cmocka_unit_test(slices_must_have_the_rows_of_the_variable_that_they_update),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
