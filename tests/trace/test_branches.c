/* cond, switch_case and cond_rows. */
#include "support/functions.h"

typedef struct pair {
    gy_fn if_true, if_false;
} pair;

/* The inputs are the predicate and the operand. */
FN(choose) {
    const pair *p = user;
    return gy_cond(t, gy_at(in, 0), p->if_true, p->if_false, gy_at(in, 1), NULL);
}

#define COND(truth, x, if_true, if_false, modes)                                                   \
    TRIAL(choose, TENSORS(SCALAR(GY_BOOL, truth), x), &(pair){if_true, if_false}, modes)

FN(squared) { return gy_square(in); }
FN(sine) { return gy_sin(in); }
FN(twice_over) { return gy_tile(gy_square(in), 0, 2); }
FN(out_of_range) { return gy_gather(in, 0, gy_constant(t, INDICES(99))); }
FN(root) { return gy_sqrt(in); }

TEST(one_branch_runs) {
    gy_tensor x = REALS(-2, 3);
    assert_gives(COND(1, x, squared, identity, EVERY_MODE), TENSORS(REALS(4, 9)));
    assert_gives(COND(0, x, squared, identity, EVERY_MODE), TENSORS(x));
    assert_gives(COND(1, x, squared, out_of_range, EVERY_MODE), TENSORS(REALS(4, 9)));
    assert_fails(COND(0, x, squared, out_of_range, EVERY_MODE), GY_OUT_OF_RANGE, "gather", "99");
    for (int truth = 0; truth < 2; truth++)
        assert_derivatives(COND(truth, x, squared, sine, EVERY_MODE), 3);
    assert_derivatives(COND(0, x, root, sine, EVERY_MODE), 2);
}

TEST(sizes_that_differ_become_run_time_sizes) {
    gy_tensor x = REALS(-2, 3);
    assert_gives(COND(1, x, twice_over, identity, EVERY_MODE), TENSORS(REALS(4, 9, 4, 9)));
    assert_gives(COND(0, x, twice_over, identity, EVERY_MODE), TENSORS(x));
    for (int truth = 0; truth < 2; truth++)
        assert_derivatives(COND(truth, x, twice_over, sine, EVERY_MODE), 2);
}

TEST(the_predicate_is_one_bool) {
    pair p = {squared, identity};
    assert_gives(TRIAL(choose, TENSORS(VECTOR(GY_BOOL, 1), REAL(3)), &p), TENSORS(REAL(9)));
    assert_fails(TRIAL(choose, TENSORS(VECTOR(GY_BOOL, 1, 1), REAL(3)), &p), GY_INVALID, "cond",
                 "2");
    assert_fails(TRIAL(choose, TENSORS(REAL(1), REAL(3)), &p), GY_INVALID, "cond", "bool", "f64");
}

static gy_value keyed(gy_trace *t, gy_value x, gy_value last) {
    return GY_DICT(t, {"a", GY_NONE}, {"b", GY_TUPLE(t, x, last)});
}

FN(plain) { return keyed(t, in, in); }
FN(negated) { return keyed(t, in, gy_neg(in)); }
FN(narrower) { return keyed(t, in, gy_cast(in, GY_F32)); }
FN(deeper) { return keyed(t, in, gy_expand_dims(in, 0)); }
FN(absent) { return keyed(t, in, GY_NONE); }
FN(renamed) { return GY_DICT(t, {"a", GY_NONE}, {"other", GY_TUPLE(t, in, in)}); }
FN(as_tuple) { return GY_TUPLE(t, GY_NONE, GY_TUPLE(t, in, in)); }
FN(longer) { return GY_DICT(t, {"a", GY_NONE}, {"b", GY_TUPLE(t, in, in, in)}); }

TEST(results_must_agree_in_structure_and_type) {
    gy_tensor x = REAL(2);
    assert_gives(COND(0, x, plain, negated, EVERY_MODE), TENSORS(x, REAL(-2)));
    assert_fails(COND(1, x, plain, narrower, COMPILED), GY_INVALID, "cond", "position 2", "b/1",
                 "f64", "f32");
    assert_fails(COND(1, x, plain, deeper, COMPILED), GY_INVALID, "cond", "position 2", "b/1", "[]",
                 "[1]");
    assert_fails(COND(1, x, plain, absent, COMPILED), GY_INVALID, "cond", "position 2", "b/1",
                 "None");
    assert_fails(COND(1, x, plain, renamed, COMPILED), GY_INVALID, "cond", "other");
    assert_fails(COND(1, x, plain, as_tuple, COMPILED), GY_INVALID, "cond", "dict", "tuple");
    assert_fails(COND(1, x, plain, longer, COMPILED), GY_INVALID, "cond", "2", "3");
    assert_gives(COND(1, x, plain, narrower, EAGER), TENSORS(x, x));
}

FN(constant_predicate) { return gy_cond(t, gy_bool(t, true), plain, narrower, gy_at(in, 0), NULL); }

TEST(a_branch_that_cannot_run_is_still_traced) {
    assert_fails(TRIAL(constant_predicate, TENSORS(REAL(1)), .modes = COMPILED), GY_INVALID, "f32");
}

FN(negative) { return gy_neg(in); }

typedef struct table {
    int64_t count;
    gy_fn fallback;
} table;

FN(dispatch) {
    const table *s = user;
    return gy_switch_case(t, gy_at(in, 0), (gy_fn[]){identity, squared, sine}, s->count,
                          s->fallback, gy_at(in, 1), NULL);
}

TEST(any_other_index_runs_the_fallback_or_the_last_branch) {
    const double indices[] = {0, 1, 2, 3, -1, 0x1p32}, results[] = {3, 9, sin(3)};
    for (int i = 0; i < LENGTH(indices); i++) {
        tensors inputs = TENSORS(SCALAR(i % 2 ? GY_I64 : GY_I32, indices[i]), REAL(3));
        assert_gives(TRIAL(dispatch, inputs, &(table){3, negative}),
                     TENSORS(REAL(i < 3 ? results[i] : -3)));
        assert_gives(TRIAL(dispatch, inputs, &(table){3, NULL}),
                     TENSORS(REAL(results[i < 3 ? i : 2])));
        assert_gives(TRIAL(dispatch, inputs, &(table){1, NULL}), TENSORS(REAL(3)));
        assert_derivatives(TRIAL(dispatch, inputs, &(table){3, negative}), 2);
    }
}

TEST(a_switch_needs_an_integer_and_a_branch) {
    tensors inputs = TENSORS(INDEX(0), REAL(3));
    assert_fails(TRIAL(dispatch, inputs, &(table){0, negative}), GY_INVALID, "switch_case",
                 "branch");
    assert_fails(TRIAL(dispatch, inputs, &(table){3, plain}, COMPILED), GY_INVALID, "switch_case",
                 "dict");
    assert_fails(TRIAL(dispatch, TENSORS(REAL(0), REAL(3)), &(table){3}), GY_INVALID, "switch_case",
                 "f64");
}

FN(step_by_sign) {
    gy_value w = captured(t, in, user);
    return gy_cond(t, is_positive(in), times_captured, sine, gy_sub(in, gy_square(w)), user);
}

FN(loop_of_branches) { return repeat(t, gy_int(t, 4), step_by_sign, in, user); }

FN(branch_of_loops) {
    gy_value x = gy_at(in, 0), w = gy_at(in, 1);
    return gy_cond(t, is_positive(w), loop_of_branches, times_captured, x, &w);
}

TEST(branches_and_loops_nest_in_each_other) {
    double x = 1;
    for (int i = 0; i < 4; i++) x = x > 0 ? (x - 0.49) * 0.7 : sin(x - 0.49);
    assert_gives(TRIAL(branch_of_loops, TENSORS(REAL(1), REAL(0.7))), TENSORS(REAL(x)));
    assert_derivatives(TRIAL(branch_of_loops, TENSORS(REAL(1), REAL(0.7))), 3);
    assert_derivatives(TRIAL(branch_of_loops, TENSORS(REAL(1), REAL(-0.7))), 2);
}

FN(scaled_log) { return times_captured(t, gy_log(in), user); }

FN(root_of_negated) { return gy_sqrt(gy_neg(in)); }

FN(by_rows) {
    gy_value x = gy_at(in, 0), w = gy_at(in, 1);
    gy_value positive = is_positive(gy_reduce_sum(x, GY_AXES(1)));
    return gy_cond_rows(t, positive, scaled_log, root_of_negated, x, &w);
}

TEST(a_row_gives_nothing_on_the_side_that_it_did_not_choose) {
    const gy_tensor cases[][2] = {
        {MATRIX(3, 2, -4, -9, 1, 2, -1, -16), MATRIX(3, 2, 2, 3, 0, 3 * log(2), 1, 4)},
        {MATRIX(1, 2, 1, 2), MATRIX(1, 2, 0, 3 * log(2))},
        {MATRIX(2, 1, -4, -9), MATRIX(2, 1, 2, 3)},
        {zero_tensor(GY_F64, GY_SHAPE(0, 2)), zero_tensor(GY_F64, GY_SHAPE(0, 2))},
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        trial c = TRIAL(by_rows, TENSORS(cases[i][0], REAL(3)));
        assert_gives(c, TENSORS(cases[i][1]));
        assert_derivatives(c, 2);
    }
}

FN(look_up) { return gy_gather(captured(t, in, user), 0, gy_get(in, "id")); }

FN(take_default) { return gy_get(in, "default"); }

FN(guarded_lookup) {
    gy_value values = gy_at(in, 0), ids = gy_at(in, 1);
    gy_value known = gy_less(ids, gy_dim_value(t, gy_dim(values, 0)));
    return gy_cond_rows(t, known, look_up, take_default,
                        GY_DICT(t, {"id", ids}, {"default", gy_at(in, 2)}), &values);
}

TEST(an_index_that_a_row_guards_is_never_used) {
    gy_tensor defaults = REALS(-1, -2, -3), none = zero_tensor(GY_F64, GY_SHAPE(0));
    trial c = TRIAL(guarded_lookup, TENSORS(REALS(5, 6), INDICES(9, 1, 2), defaults));
    assert_gives(c, TENSORS(REALS(-1, 6, -3)));
    assert_derivatives(c, 1);
    assert_gives(TRIAL(guarded_lookup, TENSORS(none, INDICES(0, 0, 0), defaults)),
                 TENSORS(defaults));
}

FN(choose_rows) {
    const pair *p = user;
    return gy_cond_rows(t, gy_at(in, 0), p->if_true, p->if_false, gy_at(in, 1), NULL);
}

FN(seven) { return gy_int(t, 7); }

TEST(a_scalar_result_counts_for_every_row) {
    trial c = TRIAL(choose_rows, TENSORS(VECTOR(GY_BOOL, 1, 0), REALS(4, 0)), &(pair){root, seven});
    assert_gives(c, TENSORS(REALS(2, 7)));
    assert_gives(gradient_of(c), TENSORS(REALS(0.25, 0)));
    assert_gives(TRIAL(choose_rows, TENSORS(VECTOR(GY_BOOL, 0, 0), REALS(4, 0)), c.user, COMPILED),
                 TENSORS(REALS(7, 7)));
}

TEST(cond_rows_needs_rows_everywhere) {
    gy_tensor both = VECTOR(GY_BOOL, 1, 0), x = REALS(1, 2);
    pair p = {squared, sine};
    assert_fails(TRIAL(choose_rows, TENSORS(SCALAR(GY_BOOL, 1), x), &p), GY_INVALID, "cond_rows");
    assert_fails(TRIAL(choose_rows, TENSORS(x, x), &p), GY_INVALID, "cond_rows", "bool");
    assert_fails(TRIAL(choose_rows, TENSORS(both, REALS(1, 2, 3)), &p), GY_INVALID, "2", "3");
    assert_fails(TRIAL(choose_rows, TENSORS(both, x), &(pair){twice_over, twice_over}), GY_INVALID,
                 "cond_rows");
    assert_fails(TRIAL(choose_rows, TENSORS(both, x), &(pair){plain, narrower}), GY_INVALID,
                 "cond_rows", "b/1", "f32");
}

FN(first_columns) { return gy_slice(in, 1, 0, gy_dim_from(*(gy_value *)user, 2)); }

FN(last_columns) {
    return gy_slice(gy_square(in), 1, 1, gy_dim_from(gy_abs(*(gy_value *)user), 2));
}

FN(columns_by_row) {
    gy_value count = gy_at(in, 2);
    return gy_cond_rows(t, gy_at(in, 0), first_columns, last_columns, gy_at(in, 1), &count);
}

TEST(a_side_without_rows_takes_the_sizes_of_the_other) {
    gy_tensor x = {GY_F64, GY_SHAPE(2, 3), (double[]){1, 2, 3, 4, 5, 6}};
    for (int sides = 0; sides < 4; sides++) {
        int a = sides & 1, b = sides >> 1;
        trial c = TRIAL(columns_by_row, TENSORS(VECTOR(GY_BOOL, a, b), x, INDEX(1)));
        gy_tensor expected = {GY_F64, GY_SHAPE(2, 1), (double[]){a ? 1 : 4, b ? 4 : 25}};
        assert_gives(c, TENSORS(expected));
        assert_derivatives(c, 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_branch_runs),
        cmocka_unit_test(sizes_that_differ_become_run_time_sizes),
        cmocka_unit_test(the_predicate_is_one_bool),
        cmocka_unit_test(results_must_agree_in_structure_and_type),
        cmocka_unit_test(a_branch_that_cannot_run_is_still_traced),
        cmocka_unit_test(any_other_index_runs_the_fallback_or_the_last_branch),
        cmocka_unit_test(a_switch_needs_an_integer_and_a_branch),
        cmocka_unit_test(branches_and_loops_nest_in_each_other),
        cmocka_unit_test(a_row_gives_nothing_on_the_side_that_it_did_not_choose),
        cmocka_unit_test(an_index_that_a_row_guards_is_never_used),
        cmocka_unit_test(a_scalar_result_counts_for_every_row),
        cmocka_unit_test(cond_rows_needs_rows_everywhere),
        cmocka_unit_test(a_side_without_rows_takes_the_sizes_of_the_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
