/* Losses against closed forms, and the rules for weights and masks. */
#include "support/layers.h"

typedef enum kind { OWN, CROSS, BINARY, SQUARED, HUBER } kind;

typedef struct setting {
    kind kind;
    gy_reduction reduction;
    int weights, mask, class_weights; /* positions among the inputs; 0 for none */
    double smoothing;
} setting;

static gy_value optional(gy_value in, int position) {
    return position ? gy_at(in, position) : GY_NONE;
}

FN(loss) {
    const setting *s = user;
    const gy_loss_options *o =
        GY_OPTIONS(gy_loss_options, .reduction = s->reduction, .weights = optional(in, s->weights),
                   .mask = optional(in, s->mask), .class_weights = optional(in, s->class_weights),
                   .label_smoothing = s->smoothing);
    gy_value a = gy_at(in, 0);
    switch (s->kind) {
    case OWN: return gy_reduce_loss(a, o);
    case CROSS: return gy_cross_entropy(a, gy_at(in, 1), o);
    case BINARY: return gy_binary_cross_entropy(a, gy_at(in, 1), o);
    case SQUARED: return gy_squared_error(a, gy_at(in, 1), o);
    default: return gy_huber(a, gy_at(in, 1), 2, o);
    }
}

#define LOSS(in, ...) TRIAL(loss, in, &(setting){__VA_ARGS__})

TEST(each_reduction_has_its_divisor) {
    tensors in = TENSORS(REALS(1, 2, 3), VECTOR(GY_I32, 1, 0, 3), VECTOR(GY_BOOL, 0, 1, 1));
    assert_gives(LOSS(in, OWN, GY_LOSS_MEAN, 1), TENSORS(REAL(10.0 / 3)));
    assert_gives(LOSS(in, OWN, GY_LOSS_WEIGHTED_MEAN, 1), TENSORS(REAL(2.5)));
    assert_gives(LOSS(in, OWN, GY_LOSS_SUM, 1), TENSORS(REAL(10)));
    assert_gives(LOSS(in, OWN, GY_LOSS_EACH, 1, 2), TENSORS(REALS(0, 0, 9)));
    assert_gives(LOSS(in, OWN, GY_LOSS_MEAN, 1, 2), TENSORS(REAL(4.5)));
    assert_gives(LOSS(in, OWN, GY_LOSS_WEIGHTED_MEAN, 1, 2), TENSORS(REAL(3)));
    assert_gives(LOSS(in, OWN, GY_LOSS_WEIGHTED_MEAN), TENSORS(REAL(2)));
}

TEST(weights_and_masks_line_up_with_the_leading_axes) {
    tensors in = TENSORS(MATRIX(2, 2, 1, 2, 3, 4), REALS(10, 1),
                         TENSOR(GY_BOOL, GY_SHAPE(2, 2), 1, 0, 1, 1), VECTOR(GY_BOOL, 0, 1));
    assert_gives(LOSS(in, OWN, GY_LOSS_MEAN, 1, 2), TENSORS(REAL(17.0 / 3)));
    assert_gives(LOSS(in, OWN, GY_LOSS_WEIGHTED_MEAN, 1, 2), TENSORS(REAL(17.0 / 12)));
    assert_gives(LOSS(in, OWN, GY_LOSS_MEAN, 0, 3), TENSORS(REAL(3.5)));
}

TEST(a_mean_over_nothing_is_zero) {
    tensors in = TENSORS(REALS(1, 3), REALS(0, 0), VECTOR(GY_BOOL, 0, 0));
    assert_gives(LOSS(in, OWN, GY_LOSS_MEAN, 0, 2), TENSORS(REAL(0)));
    assert_gives(LOSS(in, OWN, GY_LOSS_WEIGHTED_MEAN, 1), TENSORS(REAL(0)));
    assert_gives(gradient_of(LOSS(in, OWN, GY_LOSS_WEIGHTED_MEAN, 1)),
                 TENSORS(REALS(0, 0), REALS(0, 0)));
    assert_gives(LOSS(TENSORS(zero_tensor(GY_F32, GY_SHAPE(0, 2))), OWN),
                 TENSORS(SCALAR(GY_F32, 0)));
}

TEST(cross_entropy_takes_labels_or_probabilities) {
    gy_tensor logits = MATRIX(2, 2, 0, log(3), 1000, 1000); /* (1/4, 3/4) and (1/2, 1/2) */
    tensors labels = TENSORS(logits, VECTOR(GY_U8, 1, 0), REALS(2, 5), REALS(1, 10));
    assert_gives(LOSS(labels, CROSS, GY_LOSS_EACH), TENSORS(REALS(-log(0.75), log(2))));
    assert_gives(LOSS(labels, CROSS, GY_LOSS_EACH, .weights = 3, .class_weights = 2),
                 TENSORS(REALS(-5 * log(0.75), 20 * log(2))));
    double smoothed = -0.1 * log(0.25) - 0.9 * log(0.75);
    assert_gives(LOSS(labels, CROSS, GY_LOSS_EACH, .smoothing = 0.2),
                 TENSORS(REALS(smoothed, log(2))));

    tensors soft = TENSORS(logits, MATRIX(2, 2, 0.1, 0.9, 1, 0), REALS(2, 5));
    assert_gives(LOSS(soft, CROSS, GY_LOSS_EACH, .class_weights = 2),
                 TENSORS(REALS(5 * smoothed, 2 * log(2))));
    assert_gives(LOSS(TENSORS(REALS(0, -INFINITY, 0), REALS(1, 0, 0)), CROSS),
                 TENSORS(REAL(log(2))));
    assert_derivatives(LOSS(labels, CROSS, .weights = 3, .class_weights = 2, .smoothing = 0.1), 2);
    assert_derivatives(LOSS(soft, CROSS), 2);
    assert_fails(LOSS(TENSORS(logits, INDICES(0, 2)), CROSS), GY_OUT_OF_RANGE, "2");
}

TEST(binary_cross_entropy_is_finite_and_smooth) {
    tensors in = TENSORS(REALS(0, log(3), -1000, 1000), VECTOR(GY_BOOL, 1, 0, 1, 1), REALS(2, 3));
    assert_gives(LOSS(in, BINARY, GY_LOSS_EACH), TENSORS(REALS(log(2), log(4), 1000, 0)));
    assert_gives(LOSS(in, BINARY, GY_LOSS_EACH, .class_weights = 2, .smoothing = 0.5),
                 TENSORS(REALS(3 * log(2), -0.5 * log(0.75) + 1.5 * log(4), 2250, 750)));
    assert_gives(gradient_of(LOSS(in, BINARY, GY_LOSS_SUM)),
                 TENSORS(REALS(-0.5, 0.75, -1, 0), REALS(0, 0)));
    assert_derivatives(LOSS(TENSORS(REALS(0, 2, -1), REALS(0.2, 1, 0)), BINARY), 2);

    outcome sure = assert_modes_agree(LOSS(TENSORS(SCALAR(GY_F32, 30), SCALAR(GY_F32, 1)), BINARY));
    assert_close(element_at(sure.outputs[0].tensor, 0) / exp(-30), 1, 1e-5);
}

FN(mean_squared_error) { return gy_mean_squared_error(gy_at(in, 0), gy_at(in, 1)); }

TEST(squared_error_and_huber) {
    tensors in = TENSORS(REALS(1, 2, -4, 5), REALS(1, 1, 1, 2));
    assert_gives(TRIAL(mean_squared_error, in), TENSORS(REAL(35.0 / 4)));
    assert_gives(LOSS(in, HUBER, GY_LOSS_EACH), TENSORS(REALS(0, 0.5, 8, 4)));
    assert_derivatives(LOSS(in, HUBER), 2);
    assert_derivatives(LOSS(in, SQUARED), 2);
}

TEST(what_is_masked_may_hold_anything) {
    gy_tensor mask = VECTOR(GY_BOOL, 1, 0), weights = REALS(2, NAN);
    tensors in = TENSORS(REALS(0, NAN), REALS(1, INFINITY), weights, mask);
    const double values[] = {[BINARY] = 2 * log(2), [SQUARED] = 2, [HUBER] = 1};
    for (kind k = BINARY; k <= HUBER; k++) {
        assert_gives(LOSS(in, k, GY_LOSS_MEAN, 2, 3), TENSORS(REAL(values[k])));
        assert_derivatives(LOSS(in, k, GY_LOSS_WEIGHTED_MEAN, 2, 3), 1);
    }
    in = TENSORS(MATRIX(2, 2, 0, 0, NAN, 1), INDICES(1, -1), weights, mask, REALS(1, 3));
    assert_gives(LOSS(in, CROSS, GY_LOSS_MEAN, 2, 3, 4), TENSORS(REAL(6 * log(2))));
    assert_derivatives(LOSS(in, CROSS, GY_LOSS_MEAN, 2, 3, 4), 1);
}

TEST(bad_arguments_are_named) {
    assert_refused(gy_mean_squared_error(BLANK(t, 3, 1), BLANK(t, 3)), "squared_error", "[3,1]",
                   "[3]");
    assert_refused(gy_cross_entropy(BLANK(t, 3, 2), BLANK(t, 3), NULL), "float targets", "[3,2]");
    assert_refused(gy_cross_entropy(BLANK(t, 3, 2), GY_NONE, NULL), "targets", "None");
    assert_refused(gy_huber(BLANK(t, 1), BLANK(t, 1), 0, NULL), "huber", "delta");
    assert_refused(
        gy_reduce_loss(BLANK(t, 3, 2), GY_OPTIONS(gy_loss_options, .weights = BLANK(t, 2))),
        "weights", "leading axes", "[3,2]");
    assert_refused(gy_reduce_loss(BLANK(t, 3), GY_OPTIONS(gy_loss_options, .mask = BLANK(t, 3))),
                   "mask", "bools");
    assert_refused(gy_reduce_loss(BLANK(t, 3), GY_OPTIONS(gy_loss_options, .label_smoothing = 0.1)),
                   "cross-entropies");
    assert_refused(
        gy_binary_cross_entropy(BLANK(t, 3), BLANK(t, 3),
                                GY_OPTIONS(gy_loss_options, .class_weights = BLANK(t, 3))),
        "class weights", "[2]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_reduction_has_its_divisor),
        cmocka_unit_test(weights_and_masks_line_up_with_the_leading_axes),
        cmocka_unit_test(a_mean_over_nothing_is_zero),
        cmocka_unit_test(cross_entropy_takes_labels_or_probabilities),
        cmocka_unit_test(binary_cross_entropy_is_finite_and_smooth),
        cmocka_unit_test(squared_error_and_huber),
        cmocka_unit_test(what_is_masked_may_hold_anything),
        cmocka_unit_test(bad_arguments_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
