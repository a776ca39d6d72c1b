/* Solves, Cholesky and determinants against closed forms and finite differences. */
#include "support/layers.h"

FN(solve) { return gy_solve(gy_at(in, 0), gy_at(in, 1)); }
FN(solve_lower) { return gy_triangular_solve(gy_at(in, 0), gy_at(in, 1), false); }
FN(solve_upper) { return gy_triangular_solve(gy_at(in, 0), gy_at(in, 1), true); }
FN(cholesky) { return gy_cholesky(gy_at(in, 0)); }
FN(log_det) { return gy_log_determinant(gy_at(in, 0)); }
FN(log_abs_det) { return gy_log_abs_determinant(gy_at(in, 0)); }

/* Both steps of its elimination swap rows. Its determinant is 3 * 4 - 1 = 11. */
static gy_tensor awkward(gy_dtype dtype) {
    return TENSOR(dtype, GY_SHAPE(3, 3), 0, 3, 1, 1, 1, 2, 2, 1, 0);
}

TEST(solves_pivot_and_read_only_their_triangle) {
    for (gy_dtype d = GY_F32; d <= GY_F64; d++) {
        assert_gives(TRIAL(solve, TENSORS(awkward(d), VECTOR(d, 9, 9, 4))),
                     TENSORS(VECTOR(d, 1, 2, 3)));
        gy_shape square = GY_SHAPE(2, 2);
        assert_gives(TRIAL(solve, TENSORS(TENSOR(d, square, 1e-20, 1, 1, 1), VECTOR(d, 1, 2))),
                     TENSORS(VECTOR(d, 1, 1)));
        gy_tensor b = TENSOR(d, square, 2, 4, 9, 14);
        assert_gives(TRIAL(solve_lower, TENSORS(TENSOR(d, square, 2, NAN, 1, 4), b)),
                     TENSORS(TENSOR(d, square, 1, 2, 2, 3)));
        assert_gives(TRIAL(solve_upper, TENSORS(TENSOR(d, square, 2, 4, NAN, 1), b)),
                     TENSORS(TENSOR(d, square, -17, -26, 9, 14)));
    }
}

TEST(cholesky_and_determinants_match_closed_forms) {
    for (gy_dtype d = GY_F32; d <= GY_F64; d++) {
        assert_gives(
            TRIAL(cholesky, TENSORS(TENSOR(d, GY_SHAPE(3, 3), 4, 9, NAN, 2, 10, 9, -2, 5, 6))),
            TENSORS(TENSOR(d, GY_SHAPE(3, 3), 2, 0, 0, 1, 3, 0, -1, 2, 1)));
        assert_gives(TRIAL(log_det, TENSORS(awkward(d))), TENSORS(SCALAR(d, log(11))));
    }
    /* The signs come from swaps, from pivots, and from both. */
    gy_tensor signs =
        TENSOR(GY_F64, GY_SHAPE(4, 2, 2), 0, 2, 3, 0, -2, 0, 0, 3, 0, -2, 3, 0, -2, 0, 0, -3);
    assert_gives(TRIAL(log_det, TENSORS(signs)), TENSORS(REALS(NAN, NAN, log(6), log(6))));
    assert_gives(TRIAL(log_abs_det, TENSORS(signs)),
                 TENSORS(REALS(log(6), log(6), log(6), log(6))));
    assert_gives(TRIAL(log_det, TENSORS(MATRIX(2, 2, 1e300, 0, 0, 1e300))),
                 TENSORS(REAL(600 * log(10))));
}

TEST(a_matrix_that_cannot_be_factored_gives_nan_alone) {
    gy_shape batch = GY_SHAPE(3, 2, 2);
    gy_tensor a = TENSOR(GY_F64, batch, 1, 0, 0, 0, 4, 0, 0, 1, NAN, 0, 0, 1);
    gy_tensor x = MATRIX(3, 2, NAN, NAN, 0.5, 3, NAN, NAN);
    const gy_fn solvers[] = {solve, solve_lower, solve_upper};
    for (int i = 0; i < LENGTH(solvers); i++)
        assert_gives(TRIAL(solvers[i], TENSORS(a, REALS(2, 3))), TENSORS(x));
    assert_gives(TRIAL(cholesky, TENSORS(a)), TENSORS(TENSOR(GY_F64, batch, NAN, NAN, NAN, NAN, 2,
                                                             0, 0, 1, NAN, NAN, NAN, NAN)));
    assert_gives(TRIAL(cholesky, TENSORS(MATRIX(2, 2, 1, 2, 2, 1))),
                 TENSORS(MATRIX(2, 2, NAN, NAN, NAN, NAN)));
    assert_gives(TRIAL(log_abs_det, TENSORS(a)), TENSORS(REALS(-INFINITY, log(4), NAN)));
    assert_gives(TRIAL(log_det, TENSORS(MATRIX(2, 2, 1, 2, 2, 4))), TENSORS(REAL(-INFINITY)));
}

static gy_tensor dominant(gy_shape shape) {
    gy_tensor a = random_reals(shape, 1);
    int64_t n = shape.dims[shape.rank - 1];
    for (int64_t row = 0; row < gy_shape_count(shape) / n; row++)
        reals(a)[row * n + row % n] += (double)n;
    return a;
}

TEST(gradients_of_any_order_with_broadcasting) {
    gy_tensor batch = dominant(GY_SHAPE(2, 3, 3)), b = random_reals(GY_SHAPE(3, 2), 2);
    const gy_fn solvers[] = {solve, solve_lower, solve_upper};
    for (int i = 0; i < LENGTH(solvers); i++) {
        assert_derivatives(TRIAL(solvers[i], TENSORS(batch, b)), 3);
        assert_derivatives(TRIAL(solvers[i], TENSORS(dominant(GY_SHAPE(2, 2)),
                                                     random_reals(GY_SHAPE(3, 2, 1), 3))),
                           1);
    }
    assert_derivatives(TRIAL(solve, TENSORS(awkward(GY_F64), REALS(1, 2, 3))), 3);
    assert_derivatives(TRIAL(cholesky, TENSORS(batch)), 3);
    assert_reservable(TRIAL(cholesky, TENSORS(batch)));
    assert_reservable(TRIAL(solve, TENSORS(batch, b)));
    assert_derivatives(TRIAL(log_det, TENSORS(batch)), 3);
    assert_derivatives(TRIAL(log_abs_det, TENSORS(MATRIX(2, 2, 1, 2, 3, 1))), 3);
}

FN(residuals) {
    gy_value a = gy_at(in, 0), identity = gy_identity(t, GY_F64, gy_dim(a, 0));
    gy_value gram = gy_matmul(a, gy_transpose(a, NULL)), l = gy_cholesky(gram);
    return GY_TUPLE(t, gy_sub(gy_matmul(a, gy_solve(a, identity)), identity),
                    gy_sub(gy_matmul(l, gy_transpose(l, NULL)), gram),
                    gy_sub(gy_log_abs_determinant(a), gy_reduce_sum(gy_log(gy_diagonal(l)), NULL)));
}

TEST(factors_multiply_back_at_every_size) {
    for (int64_t n = 0; n < 40; n += n + 1) {
        gy_tensor zeros = zero_tensor(GY_F64, GY_SHAPE(n, n));
        assert_gives(TRIAL(residuals, TENSORS(random_reals(zeros.shape, 4)), .tolerance = 1e-9),
                     TENSORS(zeros, zeros, REAL(0)));
    }
}

FN(step_with_matrix) {
    gy_value a = gy_add(*(gy_value *)user, gy_mul(gy_at(in, 0), gy_transpose(gy_at(in, 0), NULL)));
    gy_value x = gy_triangular_solve(gy_cholesky(a), gy_solve(a, gy_at(in, 1)), false);
    return GY_TUPLE(t, x, gy_log_determinant(a));
}

FN(in_a_loop) {
    gy_value a = gy_ensure_shape(gy_at(in, 0), GY_SHAPE(2, 2));
    gy_value xs = gy_ensure_shape(gy_at(in, 1), GY_SHAPE(GY_ANY, 2, 1));
    return gy_scan(t, step_with_matrix, BLANK(t, 2, 1), xs, &a, NULL);
}

TEST(gradients_pass_through_a_loop) {
    assert_derivatives(
        TRIAL(in_a_loop, TENSORS(dominant(GY_SHAPE(2, 2)), random_reals(GY_SHAPE(3, 2, 1), 5))), 2);
}

FN(diagonal) { return GY_TUPLE(t, gy_diagonal(gy_at(in, 0)), gy_identity(t, GY_BOOL, 2)); }

TEST(diagonals_of_any_type) {
    assert_gives(
        TRIAL(diagonal, TENSORS(TENSOR(GY_I32, GY_SHAPE(2, 2, 2), 1, 2, 3, 4, 5, 6, 7, 8))),
        TENSORS(TENSOR(GY_I32, GY_SHAPE(2, 2), 1, 4, 5, 8),
                TENSOR(GY_BOOL, GY_SHAPE(2, 2), 1, 0, 0, 1)));
    assert_derivatives(TRIAL(diagonal, TENSORS(awkward(GY_F64))), 1);
}

TEST(bad_operands_are_named) {
    assert_refused(gy_cholesky(BLANK(t, 2, 3)), "cholesky", "[2,3]", "square");
    assert_refused(gy_diagonal(BLANK(t, 2)), "diagonal", "square");
    assert_refused(gy_log_determinant(gy_identity(t, GY_I32, 2)), "log_determinant", "floats");
    assert_refused(gy_solve(BLANK(t, 2, 2), BLANK(t, 3, 1)), "solve", "[2,2]", "[3,1]", "rows");
    assert_refused(gy_solve(BLANK(t, 2, 2, 2), BLANK(t, 3, 2, 1)), "solve", "leading sizes");
    assert_refused(gy_triangular_solve(BLANK(t, 2, 2), gy_identity(t, GY_F32, 2), true),
                   "one type");
    assert_fails(TRIAL(cholesky, TENSORS(MATRIX(1, 2, 1, 2))), GY_INVALID, "[1,2]");
    assert_fails(TRIAL(solve, TENSORS(awkward(GY_F64), MATRIX(2, 1, 1, 2))), GY_INVALID, "[2,1]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(solves_pivot_and_read_only_their_triangle),
        cmocka_unit_test(cholesky_and_determinants_match_closed_forms),
        cmocka_unit_test(a_matrix_that_cannot_be_factored_gives_nan_alone),
        cmocka_unit_test(gradients_of_any_order_with_broadcasting),
        cmocka_unit_test(factors_multiply_back_at_every_size),
        cmocka_unit_test(gradients_pass_through_a_loop),
        cmocka_unit_test(diagonals_of_any_type),
        cmocka_unit_test(bad_operands_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
