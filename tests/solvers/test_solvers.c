/* The solvers from C: in every mode of running, and as exported code. Their numerics are compared
   with SciPy's in tests/python. */
#include "support/exported.h"
#include "support/layers.h"

/* dy/dt = -rate y^2, whose solution from 1 is 1 / (1 + rate t). */
FN(slope) { return gy_neg(gy_mul(*(gy_value *)user, gy_square(gy_at(in, 1)))); }

static gy_value path(gy_value rate, gy_value times, bool stiff) {
    gy_trace *t = gy_trace_of(rate);
    return gy_odeint(t, slope, gy_scalar(t, 1), times, &rate,
                     GY_OPTIONS(gy_odeint_options, .rtol = gy_scalar(t, 1e-8),
                                .maximum_steps = gy_int(t, 200), .stiff = stiff));
}

FN(path_and_gradient) {
    gy_value ys = path(gy_at(in, 0), gy_at(in, 1), user != NULL);
    return GY_TUPLE(t, ys, gy_grad(gy_reduce_sum(ys, NULL), gy_at(in, 0), NULL));
}

TEST(both_methods_follow_a_closed_form) {
    for (int stiff = 0; stiff < 2; stiff++)
        assert_gives(TRIAL(path_and_gradient, TENSORS(REAL(0.5), REALS(0, 2, 6)),
                           .user = stiff ? &stiff : NULL, .tolerance = 1e-5),
                     TENSORS(REALS(1, 0.5, 0.25), REAL(-2.0 / 4 - 6.0 / 16)));
}

FN(distances) { return gy_sub(gy_exp(in), *(gy_value *)user); }
FN(squares) { return gy_reduce_sum(gy_square(distances(t, in, user)), NULL); }

/* The minimum is the logarithm of the data's mean. */
FN(minimum_and_gradient) {
    gy_value data = gy_at(in, 0), start = gy_scalar(t, 0);
    gy_value found = user ? gy_least_squares(t, distances, start, &data, NULL)
                          : gy_lbfgs(t, squares, start, &data, NULL);
    gy_value x = gy_get(found, "x");
    return GY_TUPLE(t, x, gy_get(found, "converged"), gy_grad(x, data, NULL));
}

TEST(both_searches_find_a_closed_form) {
    for (int which = 0; which < 2; which++)
        assert_gives(TRIAL(minimum_and_gradient, TENSORS(REALS(1, 3, 4)),
                           .user = which ? &which : NULL, .tolerance = 1e-7),
                     TENSORS(REAL(log(8.0 / 3)), SCALAR(GY_BOOL, 1), REALS(0.125, 0.125, 0.125)));
}

typedef struct measurements {
    gy_value times, ys;
} measurements;

FN(stiff_misses) {
    const measurements *m = user;
    return gy_sub(path(in, m->times, true), m->ys);
}

FN(loss) {
    const measurements *m = user;
    return gy_reduce_sum(gy_square(gy_sub(path(in, m->times, false), m->ys)), NULL);
}

TEST(fits_through_odeint_can_be_exported) {
    gy_trace *t = lone_trace(false);
    measurements m = {gy_constant(t, REALS(0, 2, 6)), gy_input(t, "ys", GY_F64, GY_SHAPE(3), NULL)};
    gy_value start = gy_constant(t, REAL(2));
    gy_value first =
        gy_lbfgs(t, loss, start, &m, GY_OPTIONS(gy_lbfgs_options, .lower = gy_int(t, 0)));
    gy_value second = gy_least_squares(t, stiff_misses, start, &m, NULL);
    gy_program *program = NULL;
    assert_int_equal(
        gy_compile(t, GY_TUPLE(t, gy_get(first, "x"), gy_get(second, "x")), NULL, &program), GY_OK);
    exported_program *exported = export_and_load(program);
    assert_non_null(exported);
    gy_tensor ys = REALS(1, 0.5, 0.25);
    outcome o = exported_call(exported, gy_trace_context(t), &ys);
    assert_int_equal(o.status, GY_OK);
    for (int i = 0; i < 2; i++) assert_tensor(o.outputs[i].tensor, REAL(0.5), 1e-6);
    gy_program_free(program);
    gy_trace_free(t);
}

FN(bad_switch) { return gy_lbfgs(t, squares, in, &in, GY_OPTIONS(gy_lbfgs_options, .hessian = 7)); }
FN(no_function) { return gy_odeint(t, NULL, gy_at(in, 0), gy_at(in, 0), NULL, NULL); }

TEST(mistakes_that_only_c_can_make) {
    assert_fails(TRIAL(bad_switch, TENSORS(REALS(1))), GY_INVALID, "lbfgs", "hessian");
    assert_fails(TRIAL(no_function, TENSORS(REALS(1))), GY_INVALID, "odeint", "NULL");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_methods_follow_a_closed_form),
        cmocka_unit_test(both_searches_find_a_closed_form),
        cmocka_unit_test(fits_through_odeint_can_be_exported),
        cmocka_unit_test(mistakes_that_only_c_can_make),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
