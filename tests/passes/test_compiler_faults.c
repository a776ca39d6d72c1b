/* The smallest forms of faults that generated programs have found. */
#include <stdlib.h>

#include "support/functions.h"

FN(six_ones) { return gy_broadcast(gy_cast(gy_scalar(t, 1), GY_F64), GY_SHAPE(6)); }

/* Sizes are equal only as the same value, so the i64 6 must stay one constant, whichever others
   come between its uses. Here that is the f64 0, which a weak hash confuses with it. */
FN(size_beside_zero) {
    gy_value x = gy_at(in, 0), is_short = gy_less(gy_dim_value(t, gy_dim(x, 0)), gy_int(t, 6));
    gy_value y = gy_cond(t, is_short, identity, six_ones, gy_maximum(x, gy_scalar(t, 0)), NULL);
    return gy_mul(y, gy_range(t, GY_F64, 1, gy_dim(y, 0)));
}

TEST(a_merged_size_stays_one_value) {
    assert_gives(TRIAL(size_beside_zero, TENSORS(REALS(3, -1, 2))), TENSORS(REALS(3, 0, 6)));
}

/* The gradient of sum(x y) by y is x, even where y is x unchanged. */
static gy_value gradient_by_copy(gy_value x, gy_value y) {
    return gy_grad(total(gy_mul(x, y)), y, NULL);
}

FN(gradients_by_copies) {
    gy_value x = gy_at(in, 0), none = gy_at(in, 1);
    const gy_value copies[] = {
        repeat(t, none, identity, x, NULL),
        gy_cond(t, gy_equal(none, gy_int(t, 0)), captured, captured, GY_NONE, &x),
        gy_ensure_shape(x, GY_SHAPE(2)),
        gy_slice(x, 0, gy_dim_from(none, GY_ANY), GY_ANY),
        gy_concat(GY_TUPLE(t, x), 0),
        gy_at(gy_split(x, 0, 1), 0),
        gy_grad(x, x, GY_OPTIONS(gy_grad_options, .cotangent = x)),
    };
    gy_value gradients[LENGTH(copies)];
    for (int i = 0; i < LENGTH(copies); i++) gradients[i] = gradient_by_copy(x, copies[i]);
    return gy_tuple(t, gradients, LENGTH(copies));
}

TEST(an_unchanged_result_has_a_gradient_of_its_own) {
    gy_tensor x = REALS(3, 4);
    assert_gives(TRIAL(gradients_by_copies, TENSORS(x, INDEX(0))), TENSORS(x, x, x, x, x, x, x));
}

FN(all_by_count) { return gy_slice(in, 0, 0, gy_dim_from(*(gy_value *)user, GY_ANY)); }

FN(rows_counted_inside) {
    gy_value x = gy_at(in, 0), count = gy_at(in, 1);
    return gy_cond_rows(t, is_positive(x), identity, all_by_count, x, &count);
}

TEST(a_side_without_rows_need_not_count_them) {
    gy_tensor x = REALS(1, 2);
    assert_gives(TRIAL(rows_counted_inside, TENSORS(x, INDEX(2))), TENSORS(x));
}

FN(add_turned_product) {
    const gy_value *w = user;
    return gy_add(in, gy_matmul(w[0], gy_transpose(w[1], NULL)));
}

FN(turned_products) {
    gy_value w[] = {gy_at(in, 0), gy_at(in, 1)};
    return repeat(t, gy_int(t, 3), add_turned_product, w[0], w);
}

/* If neither operand leaves the loop, each looks like the one that changes. */
TEST(a_product_is_turned_once) {
    gy_tensor w = random_tensor(GY_F64, GY_SHAPE(4, 4), 1),
              v = random_tensor(GY_F64, GY_SHAPE(4, 4), 2);
    assert_int_equal(setenv("GYRE_SKIP_PASSES", "hoist", 1), 0);
    assert_modes_agree(TRIAL(turned_products, TENSORS(w, v), .modes = EAGER | FIXED));
    assert_int_equal(unsetenv("GYRE_SKIP_PASSES"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_product_is_turned_once),
        cmocka_unit_test(a_merged_size_stays_one_value),
        cmocka_unit_test(an_unchanged_result_has_a_gradient_of_its_own),
        cmocka_unit_test(a_side_without_rows_need_not_count_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
