/* The smallest forms of faults that random programs have found. */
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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_merged_size_stays_one_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
