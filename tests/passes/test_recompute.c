/* The pass that computes cheap values again in a backward loop, instead of stacking them. */
#include "support/functions.h"

FN(normalised_step) {
    gy_value x = gy_add(gy_at(in, 0), gy_at(in, 1));
    gy_value scale = gy_rsqrt(gy_expand_dims(gy_reduce_mean(gy_square(x), GY_AXES(1)), 1));
    return gy_tanh(gy_mul(gy_mul(x, scale), *(const gy_value *)user));
}

FN(normalised_gradients) {
    gy_value gain = gy_at(in, 2);
    gy_value last = gy_fold(t, normalised_step, gy_at(in, 0), gy_at(in, 1), &gain, NULL);
    return gy_grad(total(gy_square(last)), in, NULL);
}

static int stacks_without(const char *passes, tensors inputs) {
    static char listing[1 << 16];
    gy_trace *t = lone_trace(false);
    gy_value in[3];
    for (int i = 0; i < 3; i++)
        in[i] = gy_input(t, (char[]){(char)('a' + i), '\0'}, GY_F64, inputs.at[i].shape, NULL);
    gy_program *program;
    assert_int_equal(gy_compile(t, normalised_gradients(t, gy_tuple(t, in, 3), NULL),
                                GY_OPTIONS(gy_compile_options, .skip_passes = passes), &program),
                     GY_OK);
    gy_program_print(program, GY_FORMAT_TEXT, listing, sizeof listing);
    gy_program_free(program);
    gy_trace_free(t);
    int count = 0;
    for (const char *at = listing; (at = strstr(at, "= stack")); at++) count++;
    return count;
}

TEST(a_product_of_stacked_values_is_not_stacked) {
    tensors inputs = TENSORS(random_tensor(GY_F64, GY_SHAPE(3, 80), 1),
                             random_tensor(GY_F64, GY_SHAPE(5, 3, 80), 2),
                             random_tensor(GY_F64, GY_SHAPE(80), 3));
    assert_modes_agree(TRIAL(normalised_gradients, inputs));
    assert_int_equal(stacks_without("", inputs), stacks_without("recompute", inputs) - 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_product_of_stacked_values_is_not_stacked)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
