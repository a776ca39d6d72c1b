/* Metrics against values worked out by hand, for every batch size and with NaN in the padding. */
#include "support/training.h"

typedef struct sample {
    gy_metric_fn metric;
    gy_tensor predictions, targets, weights, mask; /* the last two may be zeroed */
} sample;

static gy_value mean_of_first(const char *name, gy_value values, gy_value ignored,
                              const gy_metric_options *options) {
    (void)ignored;
    return gy_metric_mean(name, values, options);
}

FN(measure) {
    const sample *s = user;
    return s->metric("m", gy_at(in, 0), gy_at(in, 1),
                     GY_OPTIONS(gy_metric_options, .weights = gy_at(in, 2), .mask = gy_at(in, 3)));
}

static gy_status evaluate(gy_context *context, int mode, sample s, int64_t batch_size,
                          double *value) {
    const gy_field columns[] = {
        {"0", s.predictions}, {"1", s.targets}, {"2", s.weights}, {"3", s.mask}};
    gy_dataset *dataset;
    gy_iterator *iterator;
    gy_dataset_from_arrays(context, columns, LENGTH(columns), NULL, NULL, &dataset);
    gy_dataset_batch(dataset, batch_size, NULL);
    assert_done(context, gy_iterator_new(dataset, &iterator));
    gy_evaluator *evaluator = evaluator_in(mode, context, iterator, measure, &s, NULL);
    gy_status status = gy_evaluator_evaluate(evaluator, -1);
    *value = gy_evaluator_number(evaluator, "m");
    gy_evaluator_free(evaluator), gy_dataset_free(dataset);
    return status;
}

static void assert_measures(sample s, double expected) {
    gy_context *context = small_context(NULL);
    FOR_EACH_STEP_MODE(mode)
    for (int64_t size = 1; size <= s.predictions.shape.dims[0]; size++) {
        double value;
        assert_done(context, evaluate(context, mode, s, size, &value));
        assert_close(value, expected, 1e-12);
    }
    gy_context_free(context);
}

TEST(a_batch_without_weight_is_no_nan) {
    gy_tensor losses = VECTOR(GY_F32, 1, 3, 5, 7);
    assert_measures((sample){mean_of_first, losses, .weights = VECTOR(GY_F32, 0, 0, 1, 4)}, 6.6);
    assert_measures((sample){mean_of_first, losses, .weights = INDICES(0, 0, 0, 0)}, 0);
    assert_measures((sample){mean_of_first, losses, .mask = VECTOR(GY_BOOL, 0, 0, 0, 0)}, 0);
}

TEST(a_short_last_batch_counts_by_its_rows) {
    assert_measures((sample){mean_of_first, INDICES(1, 2, 3, 4, 10)}, 4);
}

/* In f32, the small terms would vanish beside the first. */
TEST(sums_are_kept_in_f64) {
    assert_measures((sample){mean_of_first, VECTOR(GY_F32, 0x1p30, 1, 1, 2)}, 0x1p28 + 1);
}

TEST(errors_leave_out_the_padding) {
    sample s = {gy_metric_squared_error, MATRIX(3, 2, 1, NAN, 2, 3, NAN, NAN),
                MATRIX(3, 2, 0, 0, 4, 6, INFINITY, 0),
                .mask = TENSOR(GY_BOOL, GY_SHAPE(3, 2), 1, 0, 1, 1, 0, 0)};
    assert_measures(s, (1 + 4 + 9) / 3.0);
    s.metric = gy_metric_absolute_error;
    assert_measures(s, (1 + 2 + 3) / 3.0);
    s.weights = REALS(4, 1, NAN);
    assert_measures(s, (4 + 2 + 3) / 6.0);
}

TEST(accuracy_takes_scores_or_classes_and_labels_or_probabilities) {
    gy_tensor scores = MATRIX(4, 3, 9, 1, 1, 0, 2, 1, 0, 1, 5, 3, 4, 0);
    assert_measures((sample){gy_metric_accuracy, scores, VECTOR(GY_U8, 0, 1, 0, 1)}, 0.75);
    assert_measures(
        (sample){gy_metric_accuracy, scores, MATRIX(4, 3, 1, 0, 0, .2, .1, .7, 0, 0, 1, 1, 0, 0)},
        0.5);
    assert_measures((sample){gy_metric_accuracy, VECTOR(GY_BOOL, 1, 0, 1, 1), REALS(1, 1, 0, 0)},
                    0.25);
    assert_measures((sample){gy_metric_accuracy, scores, INDICES(0, -1, 0, 1), REALS(3, 1, 1, 1),
                             VECTOR(GY_BOOL, 1, 0, 1, 1)},
                    0.8);
}

/* The right tokens get probabilities 1/2, 1/4 and 1/8. */
TEST(perplexity_is_the_inverse_geometric_mean) {
    gy_tensor logits = TENSOR(GY_F64, GY_SHAPE(2, 2, 2), 0, 0, log(3), 0, 0, log(7), NAN, NAN);
    gy_tensor labels = TENSOR(GY_I32, GY_SHAPE(2, 2), 1, 1, 0, -1);
    assert_measures((sample){gy_metric_perplexity, logits, labels,
                             .mask = TENSOR(GY_BOOL, GY_SHAPE(2, 2), 1, 1, 1, 0)},
                    4);
}

TEST(shapes_that_would_broadcast_are_refused) {
    const sample cases[] = {
        {gy_metric_squared_error, MATRIX(2, 1, 1, 2), REALS(1, 2)},
        {gy_metric_accuracy, INDICES(1, 2), TENSOR(GY_I64, GY_SHAPE(2, 1), 1, 2)},
        {gy_metric_accuracy, MATRIX(2, 1, -1, 2), INDICES(0, 1)},
        {gy_metric_accuracy, REALS(-1, 2), REALS(0, 1)},
    };
    gy_context *context = small_context(NULL);
    double value;
    FOR_EACH_STEP_MODE(mode)
    for (int i = 0; i < LENGTH(cases); i++)
        assert_int_equal(evaluate(context, mode, cases[i], 2, &value), GY_INVALID);
    gy_context_free(context);
}

FN(measure_entry) { return gy_metric_mean("entries", in, NULL); }

FN(measure_in_a_loop) {
    gy_map(t, measure_entry, in, NULL, NULL);
    gy_metric_mean("loss", in, NULL);
    return gy_reduce_max(in, NULL);
}

TEST(a_trainer_starts_each_loop_afresh_and_counts_inner_loops) {
    FOR_EACH_STEP_MODE(mode) {
        gy_context *context = small_context(NULL);
        gy_trainer *trainer =
            trainer_in(mode, context, iterator_over(context, counting_to(7), 2, 1),
                       measure_in_a_loop, NULL, NULL);
        assert_done(context, gy_trainer_train(trainer, 2));
        assert_true(gy_trainer_number(trainer, "entries") == 2.5);
        assert_done(context, gy_trainer_train(trainer, 2));
        assert_true(gy_trainer_number(trainer, "entries") == 6 &&
                    gy_trainer_number(trainer, "loss") == 6);
        gy_trainer_free(trainer), gy_context_free(context);
    }
}

TEST(in_any_other_trace_a_metric_is_just_a_value) {
    gy_trace *t = lone_trace(true);
    gy_value x = gy_constant(t, VECTOR(GY_F32, 1, 2));
    gy_tensor mean;
    assert_int_equal(gy_fetch(gy_metric_mean("m", x, NULL), &mean), GY_OK);
    assert_tensor(mean, REAL(1.5), 0);
    gy_metric_mean("", x, NULL);
    assert_trace_failed(t, GY_INVALID, "metric", "name");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_batch_without_weight_is_no_nan),
        cmocka_unit_test(a_short_last_batch_counts_by_its_rows),
        cmocka_unit_test(sums_are_kept_in_f64),
        cmocka_unit_test(errors_leave_out_the_padding),
        cmocka_unit_test(accuracy_takes_scores_or_classes_and_labels_or_probabilities),
        cmocka_unit_test(perplexity_is_the_inverse_geometric_mean),
        cmocka_unit_test(shapes_that_would_broadcast_are_refused),
        cmocka_unit_test(a_trainer_starts_each_loop_afresh_and_counts_inner_loops),
        cmocka_unit_test(in_any_other_trace_a_metric_is_just_a_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
