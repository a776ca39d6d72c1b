/* Gradients by the user's own rule. */
#include "support/functions.h"

FN(tenfold) { return gy_mul(gy_at(in, 2), gy_int(t, 10)); }

FN(overridden) {
    gy_value x = gy_at(in, 0), y = gy_mul(gy_round(x), gy_at(in, 1));
    return gy_custom_gradient(x, y, *(gy_fn *)user, NULL, NULL);
}

TEST(the_rule_replaces_every_other_path) {
    trial c = TRIAL(overridden, TENSORS(REAL(2.2), REAL(3)), &(gy_fn){tenfold});
    assert_gives(c, TENSORS(REAL(6)));
    assert_gives(gradient_of(c), TENSORS(REAL(10), REAL(0)));
}

/* y = (a b, exp a). */
FN(product_rule) {
    gy_value x = gy_at(in, 0), y = gy_at(in, 1), dy = gy_at(in, 2);
    gy_value by_a = gy_add(gy_mul(gy_at(dy, 0), gy_get(x, "b")), gy_mul(gy_at(dy, 1), gy_at(y, 1)));
    return GY_DICT(t, {"a", by_a}, {"b", gy_mul(gy_at(dy, 0), gy_get(x, "a"))}, {"idle", GY_NONE});
}

FN(custom_product) {
    gy_value a = gy_at(in, 0), b = gy_at(in, 1), x = GY_DICT(t, {"a", a}, {"b", b}, {"idle", b});
    return gy_custom_gradient(x, GY_TUPLE(t, gy_mul(a, b), gy_exp(a)), product_rule, NULL, NULL);
}

FN(only_the_product) { return gy_at(custom_product(t, in, user), 0); }

FN(custom_in_a_loop) { return repeat(t, gy_int(t, 3), custom_product, in, NULL); }

TEST(a_true_rule_gives_true_derivatives_of_any_order) {
    tensors inputs = TENSORS(REALS(0.3, -0.4), REALS(0.5, 0.6));
    assert_derivatives(TRIAL(custom_product, inputs), 3);
    assert_derivatives(TRIAL(only_the_product, inputs), 2);
    assert_derivatives(TRIAL(custom_in_a_loop, inputs), 2);
}

static gy_value contraction(gy_value z, gy_value x) {
    return gy_tanh(gy_add(gy_matmul(z, gy_at(x, 0)), gy_at(x, 1)));
}

FN(forward_step) { return contraction(in, captured(t, in, user)); }

/* u = dz + u df/dz, at the fixed point. */
FN(adjoint_step) {
    gy_value rule = captured(t, in, user), z = gy_at(in, 1);
    gy_value pulled = gy_grad(contraction(z, gy_at(rule, 0)), z,
                              GY_OPTIONS(gy_grad_options, .cotangent = gy_at(in, 0)));
    return GY_TUPLE(t, gy_add(gy_at(rule, 2), pulled), z);
}

FN(implicit_rule) {
    gy_value x = gy_at(in, 0), z = gy_at(in, 1);
    gy_value u =
        gy_at(repeat(t, gy_int(t, 40), adjoint_step, GY_TUPLE(t, gy_at(in, 2), z), &in), 0);
    return gy_grad(contraction(gy_stop_gradient(z), x), x,
                   GY_OPTIONS(gy_grad_options, .cotangent = u));
}

FN(fixed_point) {
    gy_value z = repeat(t, gy_int(t, 40), forward_step, gy_zeros_like(gy_at(in, 1)), &in);
    return gy_custom_gradient(in, z, implicit_rule, NULL, NULL);
}

TEST(a_fixed_point_has_an_implicit_gradient) {
    assert_derivatives(
        TRIAL(fixed_point, TENSORS(MATRIX(2, 2, 0.3, -0.2, 0.1, 0.4), REALS(0.5, -0.7))), 1);
}

FN(as_f32) { return gy_cast(gy_at(in, 2), GY_F32); }
FN(as_vector) { return gy_expand_dims(gy_at(in, 2), 0); }
FN(as_pair) { return GY_TUPLE(t, gy_at(in, 2), gy_at(in, 2)); }
FN(drawing) { return gy_random_uniform(t, GY_F64, GY_SCALAR); }
FN(assigning) { return gy_assign(t, real_variable(t, "w", 0), gy_at(in, 2)); }

TEST(a_rule_must_be_pure_and_give_a_nest_like_x) {
    struct {
        gy_fn rule;
        const char *phrase;
    } cases[] = {{as_f32, "f32"},
                 {as_vector, "[1]"},
                 {as_pair, "tuple"},
                 {drawing, "draw"},
                 {assigning, "assign"}};
    for (int i = 0; i < LENGTH(cases); i++)
        assert_fails(gradient_of(TRIAL(overridden, TENSORS(REAL(2), REAL(3)), &cases[i].rule)),
                     GY_INVALID, "custom", cases[i].phrase);
}

static void count_release(void *user) { ++*(int *)user; }

TEST(the_rule_is_released_once_even_after_a_failure) {
    for (int i = 0; i < 4; i++) {
        int released = 0;
        gy_trace *t = lone_trace(i & 1);
        gy_value x = gy_scalar(t, 1);
        if (i & 2) gy_fail(t, "earlier");
        gy_value y = gy_custom_gradient(x, x, tenfold, &released, count_release);
        if (!(i & 2)) assert_int_equal(released, 0);
        gy_grad(y, x, NULL);
        gy_trace_free(t);
        assert_int_equal(released, 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rule_replaces_every_other_path),
        cmocka_unit_test(a_true_rule_gives_true_derivatives_of_any_order),
        cmocka_unit_test(a_fixed_point_has_an_implicit_gradient),
        cmocka_unit_test(a_rule_must_be_pure_and_give_a_nest_like_x),
        cmocka_unit_test(the_rule_is_released_once_even_after_a_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
