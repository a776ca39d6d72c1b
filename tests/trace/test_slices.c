/* IndexedSlices as values, as branch results and as gradients. */
#include "support/functions.h"

/* The values and indices of what must be slices. */
static gy_value parts(gy_value x) {
    gy_trace *t = gy_trace_of(x);
    if (gy_kind_of(x) != GY_KIND_SLICES) return gy_fail(t, "the value is not sparse");
    return GY_TUPLE(t, gy_slices_values(x), gy_slices_indices(x));
}

static gy_value of_inputs(gy_trace *t, gy_value in) {
    return gy_slices(gy_at(in, 0), gy_at(in, 1), gy_int(t, 4));
}

FN(forms) {
    gy_value s = of_inputs(t, in);
    return GY_TUPLE(t, gy_to_dense(s), parts(gy_slices_merge(s)), gy_slices_rows(s),
                    gy_to_dense(gy_at(in, 0)));
}

TEST(repeated_indices_add_up) {
    gy_tensor values = MATRIX(3, 2, 1, 2, 3, 4, 5, 6), none = zero_tensor(GY_F64, GY_SHAPE(0, 2));
    for (gy_dtype d = GY_I32; d <= GY_I64; d++) {
        trial c = TRIAL(forms, TENSORS(values, VECTOR(d, 3, 0, 3)));
        assert_gives(c, TENSORS(MATRIX(4, 2, 3, 4, 0, 0, 0, 0, 6, 8), MATRIX(2, 2, 3, 4, 6, 8),
                                VECTOR(d, 0, 3), INDEX(4), values));
        assert_derivatives(c, 2);
        gy_tensor no_indices = zero_tensor(d, GY_SHAPE(0));
        assert_gives(
            TRIAL(forms, TENSORS(none, no_indices)),
            TENSORS(zero_tensor(GY_F64, GY_SHAPE(4, 2)), none, no_indices, INDEX(4), none));
    }
}

FN(without_rows) { return gy_to_dense(gy_slices(gy_at(in, 0), gy_at(in, 1), GY_NONE)); }

TEST(bad_slices_are_errors) {
    assert_fails(TRIAL(without_rows, TENSORS(REALS(1), INDICES(0))), GY_INVALID, "rows");
    assert_fails(TRIAL(forms, TENSORS(REALS(1), INDICES(4))), GY_OUT_OF_RANGE, "4");
    assert_fails(TRIAL(forms, TENSORS(REALS(1), VECTOR(GY_U8, 0))), GY_INVALID, "slices", "u8");
    assert_fails(TRIAL(forms, TENSORS(REALS(1), INDEX(0))), GY_INVALID, "slices");
    assert_fails(TRIAL(forms, TENSORS(REALS(1), INDICES(0, 1))), GY_INVALID, "slices", "1", "2");
}

FN(arithmetic) {
    gy_value s = of_inputs(t, in), two = gy_int(t, 2);
    gy_value wide = gy_slices(gy_at(in, 0), gy_cast(gy_at(in, 1), GY_I64), gy_int(t, 4));
    gy_value mixed = gy_add(s, gy_range(t, GY_F64, 0, 4));
    assert_int_equal(gy_kind_of(mixed), GY_KIND_TENSOR);
    return GY_TUPLE(t, parts(gy_add(gy_neg(s), gy_mul(two, wide))), parts(gy_div(s, two)), mixed,
                    gy_square(s), gy_add(s, two));
}

TEST(sums_and_scalings_stay_sparse_and_the_rest_is_dense) {
    trial c = TRIAL(arithmetic, TENSORS(REALS(2, 4), VECTOR(GY_I32, 1, 1)));
    assert_gives(c, TENSORS(REALS(-2, -4, 4, 8), INDICES(1, 1, 1, 1), REALS(1, 2),
                            VECTOR(GY_I32, 1, 1), REALS(0, 7, 2, 3), REALS(0, 36, 0, 0),
                            REALS(2, 8, 2, 2)));
    assert_derivatives(c, 2);
}

FN(add_itself) { return gy_add(in, in); }

FN(narrow_indices) {
    return gy_slices(gy_slices_values(in), gy_cast(gy_slices_indices(in), GY_I32),
                     gy_slices_rows(in));
}

FN(carry_slices) {
    gy_invariant open = {"", GY_SHAPE(GY_ANY)};
    return parts(gy_while(t, always, *(gy_fn *)user, of_inputs(t, in), NULL,
                          GY_OPTIONS(gy_while_options, .maximum_iterations = gy_int(t, 2),
                                     .invariants = &open, .invariant_count = 1)));
}

TEST(slices_can_be_a_loop_variable) {
    tensors inputs = TENSORS(REALS(5), INDICES(2));
    assert_gives(TRIAL(carry_slices, inputs, &(gy_fn){add_itself}),
                 TENSORS(REALS(5, 5, 5, 5), INDICES(2, 2, 2, 2)));
    assert_derivatives(TRIAL(carry_slices, inputs, &(gy_fn){add_itself}), 1);
    assert_fails(TRIAL(carry_slices, inputs, &(gy_fn){narrow_indices}), GY_INVALID, "while", "i32",
                 "i64");
}

/* Branches on a vector of three, whose results are (None, dense, something). */
typedef struct pair {
    gy_fn if_true, if_false;
} pair;

static gy_value sparse(gy_trace *t, gy_value x, gy_tensor indices, gy_value rows) {
    return GY_TUPLE(
        t, GY_NONE, x,
        gy_slices(gy_slice(x, 0, 0, indices.shape.dims[0]), gy_constant(t, indices), rows));
}

FN(sparse_32) { return sparse(t, in, VECTOR(GY_I32, 2), gy_int(t, 3)); }
FN(sparse_64) { return sparse(t, in, INDICES(1, 0), gy_int(t, 3)); }
FN(rowless) { return sparse(t, in, INDICES(1), GY_NONE); }
FN(dense) { return GY_TUPLE(t, GY_NONE, in, in); }
FN(absent) { return GY_TUPLE(t, GY_NONE, in, GY_NONE); }

FN(branch) {
    const pair *p = user;
    gy_value result = gy_cond(t, gy_at(in, 0), p->if_true, p->if_false, gy_at(in, 1), NULL);
    return GY_TUPLE(t, gy_at(result, 0), parts(gy_at(result, 2)));
}

#define BRANCH(fn, truth, if_true, if_false, modes)                                                \
    TRIAL(fn, TENSORS(SCALAR(GY_BOOL, truth), REALS(5, 6, 7)), &(pair){if_true, if_false}, modes)

TEST(branches_keep_slices_and_widen_their_indices) {
    assert_gives(BRANCH(branch, 1, sparse_32, sparse_32, EVERY_MODE),
                 TENSORS(REALS(5), VECTOR(GY_I32, 2)));
    assert_gives(BRANCH(branch, 1, sparse_32, sparse_64, COMPILED), TENSORS(REALS(5), INDICES(2)));
    assert_gives(BRANCH(branch, 0, sparse_32, sparse_64, EVERY_MODE),
                 TENSORS(REALS(5, 6), INDICES(1, 0)));
    assert_gives(BRANCH(branch, 0, rowless, rowless, EVERY_MODE), TENSORS(REALS(5), INDICES(1)));
    assert_derivatives(BRANCH(branch, 0, sparse_32, sparse_64, EVERY_MODE), 1);
}

TEST(slices_against_anything_else_name_the_leaf) {
    assert_fails(BRANCH(branch, 1, sparse_64, dense, COMPILED), GY_INVALID, "cond", "position 2",
                 "slices");
    assert_fails(BRANCH(branch, 1, absent, sparse_64, COMPILED), GY_INVALID, "cond", "position 2",
                 "None");
    assert_fails(BRANCH(branch, 1, sparse_64, rowless, COMPILED), GY_INVALID, "cond", "position 2",
                 "rows");
}

static gy_value picked(gy_value x, gy_tensor indices) {
    return total(gy_gather(x, 0, gy_constant(gy_trace_of(x), indices)));
}

FN(pick_32) { return picked(in, VECTOR(GY_I32, 2, 2)); }
FN(pick_64) { return picked(in, INDICES(1)); }
FN(use_all) { return total(gy_square(in)); }
FN(use_none) { return gy_zeros(t, GY_F64, GY_SCALAR); }

FN(branch_gradient) {
    const pair *p = user;
    gy_value x = gy_at(in, 1);
    return parts(gy_grad(gy_cond(t, gy_at(in, 0), p->if_true, p->if_false, x, NULL), x, NULL));
}

TEST(a_gradient_stays_sparse_through_branches) {
    assert_gives(BRANCH(branch_gradient, 1, pick_32, pick_32, EVERY_MODE),
                 TENSORS(REALS(1, 1), INDICES(2, 2)));
    assert_gives(BRANCH(branch_gradient, 1, pick_32, pick_64, COMPILED),
                 TENSORS(REALS(1, 1), INDICES(2, 2)));
    assert_gives(BRANCH(branch_gradient, 0, pick_32, pick_64, EVERY_MODE),
                 TENSORS(REALS(1), INDICES(1)));
    assert_gives(BRANCH(branch_gradient, 0, pick_64, use_all, COMPILED),
                 TENSORS(REALS(10, 12, 14), INDICES(0, 1, 2)));
    assert_gives(BRANCH(branch_gradient, 0, pick_64, use_none, COMPILED),
                 TENSORS(zero_tensor(GY_F64, GY_SHAPE(0)), zero_tensor(GY_I64, GY_SHAPE(0))));
}

FN(add_row) {
    gy_value row = gy_gather(captured(t, in, user), 0, gy_at(in, 1));
    return gy_add(gy_at(in, 0), total(gy_square(row)));
}

FN(sum_rows) {
    gy_value table = gy_at(in, 0);
    return gy_fold(t, add_row, gy_zeros(t, GY_F64, GY_SCALAR), gy_at(in, 1), &table, NULL);
}

FN(loop_gradient) {
    gy_value g = gy_grad(sum_rows(t, in, user), gy_at(in, 0), NULL);
    return GY_TUPLE(t, parts(gy_slices_merge(g)), gy_dim_value(t, gy_dim(gy_slices_indices(g), 0)));
}

TEST(a_loop_joins_the_slices_of_its_trips) {
    gy_tensor table = MATRIX(3, 2, 1, 2, 3, 4, 5, 6), none = zero_tensor(GY_I64, GY_SHAPE(0));
    tensors inputs = TENSORS(table, INDICES(2, 0, 2));
    assert_gives(TRIAL(loop_gradient, inputs),
                 TENSORS(MATRIX(2, 2, 2, 4, 20, 24), INDICES(0, 2), INDEX(3)));
    assert_gives(TRIAL(loop_gradient, TENSORS(table, none), .modes = COMPILED),
                 TENSORS(zero_tensor(GY_F64, GY_SHAPE(0, 2)), none, INDEX(0)));
    assert_derivatives(TRIAL(sum_rows, inputs), 2);
}

FN(add_row_if_even) {
    gy_value id = gy_at(in, 1), even = gy_equal(gy_mod(id, gy_int(t, 2)), gy_int(t, 0));
    return gy_switch_case(t, gy_cast(even, GY_I32), (gy_fn[]){use_none, add_row}, 2, NULL, in,
                          user);
}

FN(sum_sentence) {
    return gy_fold(t, add_row_if_even, gy_zeros(t, GY_F64, GY_SCALAR), in, user, NULL);
}

FN(train_embedding) {
    gy_var *var = gy_parameter(t, "table", GY_F64, GY_SHAPE(*(int64_t *)user, 2),
                               GY_OPTIONS(gy_var_options, .scale = 1));
    gy_value table = gy_read(t, var), ids = gy_at(in, 0);
    gy_value loss = total(gy_map(t, sum_sentence, ids, &table, NULL));
    loss = gy_add(loss, total(gy_gather(table, 0, gy_int(t, 3))));
    gy_value g = gy_grad(loss, gy_ref(t, var), NULL);
    gy_update(t, var, gy_mul(g, gy_scalar(t, -0.25)));
    return parts(gy_slices_merge(g));
}

TEST(an_embedding_stays_sparse_from_the_gather_to_the_update) {
    gy_tensor ids = TENSOR(GY_I64, GY_SHAPE(2, 3), 1, 2, 0, 1, 1, 2);
    trial c = TRIAL(train_embedding, TENSORS(ids), &(int64_t){4});
    assert_gives(c, TENSORS(MATRIX(3, 2, 2, 2, 4, 4, 1, 1), INDICES(0, 2, 3)));
    assert_tensor(variable_after(assert_modes_agree(c), "table"),
                  MATRIX(4, 2, 0.5, 0.5, 1, 1, 0, 0, 0.75, 0.75), 0);

    /* Neither a dense gradient nor a copy of the table fits in this. */
    int64_t rows = 200000, table_bytes = rows * 16;
    c.user = &rows;
    FOR_EACH_MODE (mode, FIXED | OPEN) {
        runner *r = runner_new(c, mode);
        assert_int_equal(runner_call(r, c.inputs).status, GY_OK);
        assert_true(r->memory.peak_bytes < 2 * table_bytes);
        runner_free(r);
    }
}

FN(gather_state) { return gy_gather(in, 0, gy_constant(t, INDICES(1, 1))); }

FN(gradient_kinds) {
    gy_value x = gy_at(in, 0);
    gy_value carried = gy_grad(total(repeat(t, gy_int(t, 2), gather_state, x, NULL)), x, NULL);
    gy_value mixed = gy_grad(gy_add(pick_64(t, x, NULL), total(x)), x, NULL);
    assert_int_equal(gy_kind_of(mixed), GY_KIND_TENSOR);
    return GY_TUPLE(t, carried, mixed);
}

TEST(a_gather_of_loop_state_or_beside_a_dense_use_has_the_dense_gradient) {
    assert_gives(TRIAL(gradient_kinds, TENSORS(REALS(3, 4))), TENSORS(REALS(0, 2), REALS(1, 2)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(repeated_indices_add_up),
        cmocka_unit_test(bad_slices_are_errors),
        cmocka_unit_test(sums_and_scalings_stay_sparse_and_the_rest_is_dense),
        cmocka_unit_test(slices_can_be_a_loop_variable),
        cmocka_unit_test(branches_keep_slices_and_widen_their_indices),
        cmocka_unit_test(slices_against_anything_else_name_the_leaf),
        cmocka_unit_test(a_gradient_stays_sparse_through_branches),
        cmocka_unit_test(a_loop_joins_the_slices_of_its_trips),
        cmocka_unit_test(an_embedding_stays_sparse_from_the_gather_to_the_update),
        cmocka_unit_test(a_gather_of_loop_state_or_beside_a_dense_use_has_the_dense_gradient),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
