/* What other languages lean on: eager steps that can be abandoned, inputs that act as numbers, and
   messages that name a place in the user's source. */
#include "support/functions.h"

static gy_status count_call(void *user, const gy_field *fields, int64_t count) {
    (void)fields, (void)count;
    ++*(int *)user;
    return GY_OK;
}

TEST(a_rollback_forgets_the_step_and_keeps_the_handles) {
    gy_trace *t = lone_trace(true);
    gy_var *w = gy_parameter(t, "w", GY_F64, GY_SCALAR, NULL);
    gy_value kept = gy_constant(t, REALS(1, 2));
    int calls = 0;
    gy_assign(t, w, gy_scalar(t, 5));
    gy_host_call(t, count_call, kept, &calls, NULL);
    gy_scope_enter(t, "abandoned");
    gy_gather(kept, 0, gy_int(t, 2));
    assert_int_equal(gy_trace_status(t), GY_OUT_OF_RANGE);

    assert_int_equal(gy_trace_rollback(t), GY_OK);
    assert_ptr_equal(gy_parameter(t, "w", GY_F64, GY_SCALAR, NULL), w);
    gy_assign(t, w, gy_add(gy_read(t, w), gy_reduce_sum(kept, NULL)));
    assert_int_equal(gy_trace_commit(t), GY_OK);
    assert_tensor(gy_var_get(w), REAL(3), 0);
    assert_int_equal(calls, 0);
    gy_trace_free(t);
}

FN(roll_back) {
    gy_trace_rollback(t);
    return in;
}

TEST(only_a_whole_eager_step_rolls_back) {
    gy_trace *t = lone_trace(false);
    gy_trace_rollback(t);
    assert_trace_failed(t, GY_INVALID, "trace_rollback", "eager");
    t = lone_trace(true);
    gy_cond(t, gy_bool(t, true), roll_back, roll_back, GY_NONE, NULL);
    assert_trace_failed(t, GY_INVALID, "trace_rollback", "branch");
}

FN(scale_by_number) {
    gy_value number = gy_literal(gy_at(in, 0));
    assert_true(gy_is_literal(number));
    assert_false(gy_is_literal(gy_at(in, 0)));
    assert_false(gy_is_literal(gy_literal(gy_at(in, 1))));
    return gy_mul(number, gy_at(in, 1));
}

TEST(an_input_can_be_a_literal) {
    assert_gives(TRIAL(scale_by_number, TENSORS(REAL(2), VECTOR(GY_F32, 1, 3))),
                 TENSORS(VECTOR(GY_F32, 2, 6)));
}

FN(located_gather) {
    gy_trace_locate(t, "model.py:12");
    gy_value y = gy_gather(gy_at(in, 0), 0, gy_at(in, 1));
    gy_trace_locate(t, "model.py:13");
    return gy_neg(y);
}

TEST(a_message_names_the_place_of_the_call_that_failed) {
    assert_fails(TRIAL(located_gather, TENSORS(REALS(1, 2), INDEX(2))), GY_OUT_OF_RANGE,
                 "model.py:12: gather");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rollback_forgets_the_step_and_keeps_the_handles),
        cmocka_unit_test(only_a_whole_eager_step_rolls_back),
        cmocka_unit_test(an_input_can_be_a_literal),
        cmocka_unit_test(a_message_names_the_place_of_the_call_that_failed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
