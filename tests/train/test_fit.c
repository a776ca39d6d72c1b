/* Fit, evaluate and predict: weighted losses by hand, epochs, resuming, and the progress lines. */
#include <fcntl.h>
#include <unistd.h>

#include "support/allocator.h"
#include "support/folder.h"
#include "support/training.h"

#define FIELDS(...) ((const gy_field[]){__VA_ARGS__}), GY_COUNT(gy_field, __VA_ARGS__)
#define BATCHING(...) GY_OPTIONS(gy_data_options, __VA_ARGS__)
#define CONTROL(...) GY_OPTIONS(gy_controller_options, __VA_ARGS__)

typedef struct setup {
    diary diary;
    gy_context *context;
    gy_model *model;
    gy_optimizer *sgd;
} setup;

static void set_up(setup *s, gy_fn forward, gy_model_options options, double rate) {
    options.size = sizeof options;
    *s = (setup){.context = small_context(NULL)};
    assert_done(s->context, gy_model_new(s->context, forward, s, &options, &s->model));
    assert_done(s->context, gy_optimizer_new(s->context, "sgd", GY_SGD, rate, NULL, &s->sgd));
}

static void tear_down(setup *s) {
    gy_context_free(s->context), gy_optimizer_free(s->sgd), gy_model_free(s->model);
}

static double number(const setup *s, const char *path) { return gy_model_number(s->model, path); }

/* With w = 0 and this loss, the targets are the losses. */
FN(constant_w) { return gy_broadcast(gy_read(t, scalar_weight(t)), gy_shape_of(in)); }

static gy_value distance(gy_value output, gy_value target, const gy_loss_options *options) {
    return gy_reduce_loss(gy_abs(gy_sub(output, target)), options);
}

static void assert_epoch_loss(gy_tensor losses, gy_tensor weights, double loss,
                              double weighted_mean) {
    gy_data data = {sizeof data, FIELDS({"", losses}), FIELDS({"", losses}), FIELDS({"", weights})};
    for (int eager = 0; eager < 2; eager++)
        for (int64_t size = 1; size <= losses.shape.dims[0]; size++) {
            setup s;
            set_up(&s, constant_w, (gy_model_options){.eager = eager}, 1e-300);
            assert_done(s.context, gy_model_add_loss(s.model, "", distance, 1));
            assert_done(s.context,
                        gy_model_add_metric(s.model, "", "error", gy_metric_absolute_error, true));
            assert_done(s.context, gy_model_evaluate(s.model, &data, BATCHING(.batch_size = size)));
            assert_close(number(&s, "loss"), loss, 1e-12);
            assert_close(number(&s, "error"), weighted_mean, 1e-12);
            assert_done(
                s.context,
                gy_model_fit(s.model, s.sgd, &data, BATCHING(.batch_size = size, .epochs = 2),
                             GY_OPTIONS(gy_fit_options, .validation = &data,
                                        .controller = CONTROL(.iterations_per_loop = {2}))));
            assert_close(number(&s, "loss"), loss, 1e-12);
            assert_close(number(&s, "validation/loss"), loss, 1e-12);
            assert_true(number(&s, "epoch") == 2);
            tear_down(&s);
        }
}

TEST(the_loss_divides_by_the_count_for_any_batch_size) {
    assert_epoch_loss(REALS(1, 3, 5, 7), REALS(0, 0, 1, 4), 8.25, 6.6);
    assert_epoch_loss(REALS(1, 2, 3), REALS(1, 0, 3), 10.0 / 3, 2.5);
    assert_epoch_loss(REALS(1, 2, 3, 4, 10), (gy_tensor){0}, 4, 4);
}

FN(two_heads) {
    return GY_DICT(t, {"b", constant_w(t, in, NULL)}, {"a", constant_w(t, in, NULL)}, {"x", in});
}
FN(penalty) { return gy_square(gy_add(gy_read(t, scalar_weight(t)), gy_scalar(t, 10))); }

static void set_up_two_heads(setup *s, bool eager) {
    set_up(s, two_heads, (gy_model_options){.regularizer = penalty, .eager = eager}, 0.5);
    assert_done(s->context, gy_model_add_loss(s->model, "b", distance, 2));
    assert_done(s->context, gy_model_add_loss(s->model, "a", gy_squared_error, 0.5));
}

TEST(the_total_weighs_each_output_and_adds_the_regularizer) {
    gy_tensor a = REALS(1, 3), b = REALS(2, 6), none = {0};
    const struct {
        gy_data data;
        double a, b;
    } cases[] = {
        {{.y = FIELDS({"a", a}, {"b", b}, {"unused", a})}, 5, 4},
        {{.y = FIELDS({"0", b}, {"1", a})}, 5, 4},
        {{.y = FIELDS({"a", a}, {"b", b}), FIELDS({"a", none}, {"b", REALS(3, 0)})}, 5, 3},
        {{.y = FIELDS({"0", b}, {"1", a}), FIELDS({"0", none}, {"1", REALS(2, 0)})}, 1, 4},
        {{.y = FIELDS({"a", none}, {"b", b})}, NAN, 4},
        {{.y = FIELDS({"a", INDICES(0, 1)}, {"b", none}),
          FIELDS({"a", REALS(1, 2)}),
          FIELDS({"a", REALS(7, 3)})},
         3,
         NAN},
    };
    for (int eager = 0; eager < 2; eager++)
        for (int i = 0; i < LENGTH(cases); i++) {
            setup s;
            set_up_two_heads(&s, eager);
            gy_data data = cases[i].data;
            data.size = sizeof data;
            data.x = &(gy_field){"", a};
            data.x_count = 1;
            assert_done(s.context, gy_model_evaluate(s.model, &data, BATCHING(.batch_size = 2)));
            assert_close(number(&s, "a/loss"), cases[i].a, 0);
            assert_close(number(&s, "b/loss"), cases[i].b, 0);
            assert_true(number(&s, "loss") ==
                        0.5 * fmax(cases[i].a, 0) + 2 * fmax(cases[i].b, 0) + 100);
            if (i == 0) {
                /* The total's derivative is 0.5 * -4 + 2 * -1 + 20. */
                assert_done(s.context,
                            gy_model_fit(s.model, s.sgd, &data, BATCHING(.batch_size = 2), NULL));
                assert_true(value_of(s.context, "w") == -8);
            }
            tear_down(&s);
        }
}

FN(positive_inputs) { return gy_greater(gy_at(gy_at(in, 1), 0), gy_scalar(t, 0)); }

FN(as_given) { return in; }

TEST(labels_may_be_a_column_and_one_out_of_range_is_named) {
    setup s;
    set_up(&s, as_given, (gy_model_options){0}, 1);
    assert_done(s.context, gy_model_add_loss(s.model, "", gy_cross_entropy, 1));
    assert_done(s.context, gy_model_add_metric(s.model, "", "accuracy", gy_metric_accuracy, false));
    gy_field labels = {"", TENSOR(GY_I32, GY_SHAPE(2, 1), 1, 0)};
    gy_data data = {sizeof data, FIELDS({"", MATRIX(2, 2, 0, log(3), 0, log(7))}), &labels, 1};
    assert_done(s.context, gy_model_evaluate(s.model, &data, BATCHING(.batch_size = 2)));
    assert_close(number(&s, "loss"), -log(3.0 / 4 / 8) / 2, 1e-12);
    assert_true(number(&s, "accuracy") == 0.5);
    labels.tensor = INDICES(1, 2);
    assert_ends(s.context, gy_model_evaluate(s.model, &data, BATCHING(.batch_size = 1)),
                GY_OUT_OF_RANGE, "index 2", "cross_entropy", "step 2");
    tear_down(&s);
}

TEST(a_mask_divides_by_what_it_keeps_and_an_empty_one_gives_zero) {
    gy_data data = {sizeof data,
                    FIELDS({"", MATRIX(2, 3, 1, 1, 0, 0, 0, 0)}),
                    FIELDS({"", MATRIX(2, 3, 1, 5, NAN, NAN, NAN, NAN)}),
                    FIELDS({"", MATRIX(2, 3, 3, 1, 9, 9, 9, 9)}),
                    .weight_modes = (gy_weight_mode[]){GY_WEIGHT_TEMPORAL},
                    1};
    setup s;
    set_up(&s, constant_w, (gy_model_options){.mask = positive_inputs}, 1);
    assert_done(s.context, gy_model_add_loss(s.model, "", distance, 1));
    assert_done(s.context,
                gy_model_add_metric(s.model, "", "error", gy_metric_absolute_error, false));
    for (int size = 1; size <= 2; size++) {
        assert_done(s.context, gy_model_evaluate(s.model, &data, BATCHING(.batch_size = size)));
        assert_true(number(&s, "loss") == 4 && number(&s, "error") == 3);
    }
    tear_down(&s);
}

FN(line) { return gy_dense(in, "line", 1, NULL); }

static gy_status note_epoch(void *user, const gy_field *output, int64_t count) {
    setup *s = user;
    note_in(s, "%g@%g ", gy_field_number(output, count, "epoch"),
            value_of(s->context, "global_step"));
    return GY_OK;
}

static void set_up_line(setup *s) {
    set_up(s, line, (gy_model_options){0}, 0.2);
    assert_done(s->context, gy_model_add_loss(s->model, "", gy_squared_error, 1));
}

/* y = 2 x + 1, with f64 targets of [N] for f32 outputs of [N, 1]. */
static gy_data line_data(void) {
    static gy_field x, y;
    x = (gy_field){"", TENSOR(GY_F32, GY_SHAPE(5, 1), -1, -.5, 0, .5, 1)};
    y = (gy_field){"", REALS(-1, 0, 1, 2, 3)};
    return (gy_data){sizeof(gy_data), &x, 1, &y, 1};
}

TEST(a_fitted_line_predicts_every_row_in_order) {
    setup s;
    set_up_line(&s);
    gy_data data = line_data();
    const gy_data_options *batching = BATCHING(.batch_size = 2, .epochs = 60, .shuffle = true);
    assert_done(s.context, gy_model_fit(s.model, s.sgd, &data, batching, NULL));
    assert_true(number(&s, "loss") < 1e-8 && value_of(s.context, "global_step") == 180);
    assert_done(s.context, gy_model_predict(s.model, &data, batching));
    assert_tensor(gy_model_outputs(s.model, NULL)->tensor,
                  TENSOR(GY_F32, GY_SHAPE(5, 1), -1, 0, 1, 2, 3), 1e-4);

    gy_data own = {sizeof own, gy_model_outputs(s.model, NULL), 1};
    assert_done(s.context, gy_model_predict(s.model, &own, batching));
    assert_tensor(gy_model_outputs(s.model, NULL)->tensor,
                  TENSOR(GY_F32, GY_SHAPE(5, 1), -1, 1, 3, 5, 7), 1e-4);
    data.y = gy_model_outputs(s.model, NULL);
    assert_done(s.context, gy_model_fit(s.model, s.sgd, &data, batching, NULL));
    assert_close(value_of(s.context, "line/kernel"), 4, 1e-3);
    tear_down(&s);
}

static gy_status note_rows(void *user, const gy_field *fields, int64_t count) {
    for (int64_t i = 0; count && i < fields->tensor.shape.dims[0]; i++)
        note_in(user, "%g ", element_at(fields->tensor, i));
    return GY_OK;
}

FN(watched_w) {
    gy_host_call(t, note_rows, in, user, NULL);
    return constant_w(t, in, NULL);
}

TEST(steps_per_epoch_do_not_rewind_and_running_dry_is_a_warning) {
    setup s;
    set_up(&s, watched_w, (gy_model_options){0}, 0.1);
    assert_done(s.context, gy_model_add_loss(s.model, "", distance, 1));
    gy_data data = {sizeof data, FIELDS({"", counting_to(5)}), FIELDS({"", counting_to(5)})};
    const gy_fit_options *options =
        GY_OPTIONS(gy_fit_options, .after_epoch = note_epoch, .user = &s,
                   .controller = CONTROL(.log = note_warnings, .user = &s));
    assert_done(s.context,
                gy_model_fit(s.model, s.sgd, &data,
                             BATCHING(.batch_size = 2, .steps_per_epoch = 2, .epochs = 2),
                             options));
    assert_string_equal(s.diary.message, "1 2 3 4 1@2 5 1 2 2@4 ");
    error_clear(&s.diary);
    assert_done(s.context,
                gy_model_fit(s.model, s.sgd, &data,
                             BATCHING(.batch_size = 2, .steps_per_epoch = 4, .epochs = 2),
                             options));
    assert_string_equal(
        s.diary.message,
        "1 2 3 4 5 1 2 1@8 3 4 5 2@10 training ends early: the data ended after step 10\n");
    tear_down(&s);
}

TEST(a_pass_covers_all_rows_and_an_endless_iterator_needs_steps) {
    setup s;
    set_up(&s, constant_w, (gy_model_options){0}, 1e-300);
    assert_done(s.context, gy_model_add_loss(s.model, "", distance, 1));
    gy_data data = {sizeof data, FIELDS({"", counting_to(5)}), FIELDS({"", counting_to(5)})};
    const gy_data_options *batching = BATCHING(.batch_size = 2, .steps_per_epoch = 1);
    assert_done(s.context, gy_model_evaluate(s.model, &data, batching));
    assert_true(number(&s, "loss") == 3);
    assert_done(s.context, gy_model_predict(s.model, &data, batching));
    assert_tensor(gy_model_outputs(s.model, NULL)->tensor, REALS(0, 0, 0, 0, 0), 0);

    gy_data endless = {sizeof endless};
    assert_done(s.context,
                gy_data_iterator(s.context, &data, BATCHING(.batch_size = 2, .epochs = GY_ENDLESS),
                                 &endless.iterator, NULL));
    assert_ends(s.context, gy_model_fit(s.model, s.sgd, &endless, NULL, NULL), GY_INVALID,
                "steps_per_epoch");
    assert_ends(s.context, gy_model_evaluate(s.model, &endless, NULL), GY_INVALID,
                "steps_per_epoch");
    assert_ends(s.context, gy_model_predict(s.model, &endless, NULL), GY_INVALID,
                "steps_per_epoch");
    assert_ends(s.context,
                gy_model_fit(s.model, s.sgd, &data, batching,
                             GY_OPTIONS(gy_fit_options, .validation = &endless)),
                GY_INVALID, "validation", "for ever");
    assert_done(s.context, gy_model_evaluate(s.model, &endless, batching));
    assert_true(number(&s, "loss") == 1.5);
    assert_done(s.context, gy_model_fit(s.model, s.sgd, &endless, batching, NULL));
    assert_true(number(&s, "loss") == 1.5);
    gy_iterator_free(endless.iterator), tear_down(&s);
}

TEST(one_fit_after_another_shuffles_anew) {
    setup s;
    set_up(&s, watched_w, (gy_model_options){0}, 0.1);
    assert_done(s.context, gy_model_add_loss(s.model, "", distance, 1));
    gy_data data = {sizeof data, FIELDS({"", counting_to(20)}), FIELDS({"", counting_to(20)})};
    const char *orders[2];
    for (int i = 0; i < 2; i++) {
        error_clear(&s.diary);
        assert_done(s.context, gy_model_fit(s.model, s.sgd, &data,
                                            BATCHING(.batch_size = 20, .shuffle = true), NULL));
        orders[i] = lasting_string(s.diary.message);
    }
    assert_int_equal(strlen(orders[0]), strlen(orders[1]));
    assert_string_not_equal(orders[0], orders[1]);
    tear_down(&s);
}

static gy_iterator *shuffled_line(gy_context *context) {
    gy_data data = line_data();
    gy_iterator *iterator;
    assert_done(context,
                gy_data_iterator(context, &data, BATCHING(.batch_size = 2, .shuffle = true),
                                 &iterator, NULL));
    return iterator;
}

static void cancel_at_step_7(void *user, gy_log_level level, const char *text) {
    (void)level;
    if (strstr(text, "train | step 7 ")) gy_model_cancel(((setup *)user)->model);
}

static gy_status fit_line(setup *s, bool ready, const gy_controller_options *control) {
    set_up_line(s);
    gy_data data =
        ready ? (gy_data){sizeof data, .iterator = shuffled_line(s->context)} : line_data();
    gy_status status = gy_model_fit(
        s->model, s->sgd, &data, BATCHING(.batch_size = 2, .epochs = 4, .shuffle = true),
        GY_OPTIONS(gy_fit_options, .controller = control, .after_epoch = note_epoch, .user = s));
    gy_iterator_free(data.iterator);
    return status;
}

TEST(a_cancelled_fit_resumes_within_its_epoch) {
    for (int ready = 0; ready < 2; ready++) {
        setup unbroken, s;
        assert_int_equal(fit_line(&unbroken, ready, NULL), GY_OK);
        assert_string_equal(unbroken.diary.message, "1@3 2@6 3@9 4@12 ");

        const char *folder = temporary_folder();
        assert_int_equal(fit_line(&s, ready,
                                  CONTROL(.iterations_per_loop = {1}, .checkpoint_dir = folder,
                                          .log = cancel_at_step_7, .user = &s)),
                         GY_CANCELLED);
        assert_string_equal(folder_listing(folder, "ckpt"),
                            "ckpt-3.safetensors ckpt-6.safetensors ckpt-7.safetensors");
        for (int again = 0; again < 2; again++) {
            tear_down(&s);
            assert_int_equal(fit_line(&s, ready, CONTROL(.checkpoint_dir = folder)), GY_OK);
            assert_string_equal(s.diary.message, again ? "" : "3@9 4@12 ");
            assert_true(number(&s, "epoch") == 4);
            assert_same_variables(s.context, unbroken.context, 0);
        }
        tear_down(&s), tear_down(&unbroken);
    }
}

/* w climbs by 1 an epoch, past the 3 that the validation data wants. */
TEST(early_stopping_ends_with_the_best_weights) {
    setup s;
    set_up(&s, constant_w, (gy_model_options){0}, 1);
    assert_done(s.context, gy_model_add_loss(s.model, "", distance, 1));
    gy_data data = {sizeof data, FIELDS({"", REALS(0)}), FIELDS({"", REALS(100)})};
    gy_data validation = {sizeof data, FIELDS({"", REALS(0, 0)}), FIELDS({"", REALS(3, 3)})};
    assert_done(
        s.context,
        gy_model_fit(s.model, s.sgd, &data, BATCHING(.steps_per_epoch = 1, .epochs = GY_ENDLESS),
                     GY_OPTIONS(gy_fit_options, .validation = &validation,
                                .controller = CONTROL(.best_metric = "loss",
                                                      .lower_is_better = true, .patience = 2))));
    assert_true(number(&s, "epoch") == 5 && number(&s, "validation/loss") == 2 &&
                value_of(s.context, "w") == 3);
    tear_down(&s);
}

FN(doubled) { return GY_TUPLE(t, gy_add(gy_get(in, "x"), gy_get(in, "x")), gy_get(in, "n")); }

FN(counted_w) {
    note_in(user, "traced ");
    return gy_add(in, gy_read(t, scalar_weight(t)));
}

TEST(evaluate_and_predict_trace_once_and_keep_no_data) {
    setup s;
    set_up(&s, counted_w, (gy_model_options){0}, 1);
    gy_var *w = variable_of(s.context, "w", REAL(0));
    assert_done(s.context, gy_model_add_loss(s.model, "", distance, 1));
    gy_field rows = {""};
    gy_data data = {sizeof data, &rows, 1, &rows, 1, .user = &s, .release = note_release};
    for (int n = 1; n <= 3; n++) {
        rows.tensor = counting_to(n);
        assert_done(s.context, gy_var_set(w, REAL(10 * n)));
        assert_done(s.context, gy_model_evaluate(s.model, &data, BATCHING(.batch_size = 4)));
        assert_true(number(&s, "loss") == 10 * n);
        assert_done(s.context, gy_model_predict(s.model, &data, BATCHING(.batch_size = 4)));
        assert_true(element_at(gy_model_outputs(s.model, NULL)->tensor, n - 1) == 11 * n);
    }
    assert_string_equal(s.diary.message,
                        "traced released traced released released released released released ");

    /* Another batch size each time, and so more programs than are kept. */
    for (int n = 0; n < 20; n++) {
        rows.tensor = counting_to(1 + n % 10);
        assert_done(s.context, gy_model_predict(s.model, &data, BATCHING(.steps_per_epoch = 1)));
        assert_true(element_at(gy_model_outputs(s.model, NULL)->tensor, n % 10) == 31 + n % 10);
    }
    assert_done(s.context, gy_model_evaluate(s.model, &data, BATCHING(.batch_size = 4)));
    assert_done(s.context,
                gy_model_add_metric(s.model, "", "error", gy_metric_squared_error, false));
    assert_done(s.context, gy_model_evaluate(s.model, &data, BATCHING(.batch_size = 4)));
    assert_true(number(&s, "error") == 900);
    tear_down(&s);
}

TEST(predictions_of_ragged_batches_are_padded) {
    for (int eager = 0; eager < 2; eager++) {
        setup s;
        set_up(&s, doubled, (gy_model_options){.eager = eager}, 1);
        gy_dataset *rows;
        gy_data data = {sizeof data};
        gy_dataset_from_ragged(s.context, FIELDS({"x", counting_to(6)}), INDICES(0, 1, 3, 6), NULL,
                               NULL, &rows);
        gy_dataset_padded_batch(rows, 2, &(gy_pad_rule){"x", "n"}, 1, NULL);
        assert_done(s.context, gy_iterator_new(rows, &data.iterator));
        assert_done(s.context, gy_model_predict(s.model, &data, NULL));
        const gy_field *output = gy_model_outputs(s.model, NULL);
        assert_tensor(output[0].tensor, MATRIX(3, 3, 2, 0, 0, 4, 6, 0, 8, 10, 12), 0);
        assert_tensor(output[1].tensor, VECTOR(GY_I32, 1, 2, 3), 0);
        gy_iterator_free(data.iterator), gy_dataset_free(rows), tear_down(&s);
    }
}

static const char *standard_error_of_fit(bool progress) {
    const char *path = path_in(temporary_folder(), "stderr");
    int original = dup(STDERR_FILENO), file = open(path, O_WRONLY | O_CREAT, 0600);
    assert_true(dup2(file, STDERR_FILENO) >= 0);
    setup s;
    set_up_line(&s);
    gy_model_add_metric(s.model, "", "error\033[2J", gy_metric_absolute_error, false);
    gy_data data = line_data();
    gy_status status = gy_model_fit(s.model, s.sgd, &data, BATCHING(.batch_size = 2, .epochs = 2),
                                    GY_OPTIONS(gy_fit_options, .validation = &data,
                                               .controller = CONTROL(.progress = progress)));
    assert_true(dup2(original, STDERR_FILENO) >= 0 && close(original) == 0 && close(file) == 0);
    assert_done(s.context, status);
    tear_down(&s);
    return (const char *)read_file(path).bytes;
}

TEST(progress_is_shown_only_on_request_and_in_plain_lines_off_a_terminal) {
    assert_string_equal(standard_error_of_fit(false), "");
    const char *shown = standard_error_of_fit(true);
    assert_mentions(shown, "epoch 1/2 step 3/6 |", "epoch 2/2 step 6/6 |",
                    "\neval | step 6 | loss ", "error?[2J");
    assert_null(strpbrk(shown, "\r\033"));
}

TEST(mistakes_are_named_and_the_data_is_released) {
    setup s;
    set_up_two_heads(&s, false);
    const gy_data_options *batching = BATCHING(.batch_size = 2);
    gy_data data = {sizeof data, FIELDS({"", REALS(1, 2)}),
                    FIELDS({"a", REALS(1, 2)}, {"B", REALS(1, 2)}), .user = &s,
                    .release = note_release};
    assert_ends(s.context, gy_model_evaluate(s.model, &data, batching), GY_INVALID,
                "no target has the path \"b\"", "\"B\"");
    assert_ends(s.context,
                gy_model_fit(s.model, NULL, &data, batching,
                             GY_OPTIONS(gy_fit_options, .validation = &data)),
                GY_INVALID, "optimizer");
    assert_ends(s.context, gy_model_predict(s.model, &data, BATCHING(.batch_size = -1)), GY_INVALID,
                "batch_size");
    assert_int_equal(gy_model_predict(NULL, &data, batching), GY_INVALID);
    assert_string_equal(s.diary.message, "released released released released released ");

    data = (gy_data){sizeof data, FIELDS({"", REALS(1, 2)}), FIELDS({"", REALS(1, 2)})};
    assert_ends(s.context, gy_model_evaluate(s.model, &data, batching), GY_INVALID,
                "2 losses, but 1 targets");
    assert_ends(s.context, gy_model_add_loss(s.model, "a", distance, 1), GY_INVALID,
                "has a loss already");
    assert_ends(s.context, gy_model_add_metric(s.model, "a", "loss", gy_metric_accuracy, false),
                GY_INVALID, "taken");
    tear_down(&s);

    set_up(&s, constant_w, (gy_model_options){0}, 1);
    assert_ends(s.context, gy_model_fit(s.model, s.sgd, &data, batching, NULL), GY_INVALID,
                "no loss");
    assert_done(s.context, gy_model_add_loss(s.model, "logits", distance, 1));
    assert_ends(s.context, gy_model_fit(s.model, s.sgd, &data, batching, NULL), GY_INVALID,
                "no output has the path \"logits\"");
    tear_down(&s);

    set_up(&s, penalty, (gy_model_options){0}, 1);
    assert_ends(s.context, gy_model_predict(s.model, &data, batching), GY_INVALID, "no batch axis");
    tear_down(&s);
}

static gy_status fit_and_predict(const gy_allocator *allocator, void *user) {
    const gy_data *data = user;
    gy_context *context;
    gy_model *model = NULL;
    gy_optimizer *sgd = NULL;
    gy_status s = gy_context_new(
        GY_OPTIONS(gy_context_options, .threads = 1, .allocator = allocator), &context);
    if (s == GY_OK) s = gy_optimizer_new(context, "sgd", GY_SGD, 1, NULL, &sgd);
    if (s == GY_OK)
        s = gy_model_new(context, constant_w, NULL, GY_OPTIONS(gy_model_options, .eager = true),
                         &model);
    if (s == GY_OK) s = gy_model_add_loss(model, "", distance, 1);
    if (s == GY_OK) s = gy_model_fit(model, sgd, data, BATCHING(.batch_size = 1), NULL);
    if (s == GY_OK) s = gy_model_predict(model, data, BATCHING(.batch_size = 1));
    gy_model_free(model), gy_optimizer_free(sgd), gy_context_free(context);
    return s;
}

TEST(running_out_of_memory_is_a_status) {
    refuse_each_allocation(fit_and_predict, &(gy_data){sizeof(gy_data), FIELDS({"", REALS(1)}),
                                                       FIELDS({"", REALS(1)})});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_loss_divides_by_the_count_for_any_batch_size),
        cmocka_unit_test(the_total_weighs_each_output_and_adds_the_regularizer),
        cmocka_unit_test(labels_may_be_a_column_and_one_out_of_range_is_named),
        cmocka_unit_test(a_mask_divides_by_what_it_keeps_and_an_empty_one_gives_zero),
        cmocka_unit_test(a_fitted_line_predicts_every_row_in_order),
        cmocka_unit_test(steps_per_epoch_do_not_rewind_and_running_dry_is_a_warning),
        cmocka_unit_test(a_pass_covers_all_rows_and_an_endless_iterator_needs_steps),
        cmocka_unit_test(one_fit_after_another_shuffles_anew),
        cmocka_unit_test(a_cancelled_fit_resumes_within_its_epoch),
        cmocka_unit_test(early_stopping_ends_with_the_best_weights),
        cmocka_unit_test(evaluate_and_predict_trace_once_and_keep_no_data),
        cmocka_unit_test(predictions_of_ragged_batches_are_padded),
        cmocka_unit_test(progress_is_shown_only_on_request_and_in_plain_lines_off_a_terminal),
        cmocka_unit_test(mistakes_are_named_and_the_data_is_released),
        cmocka_unit_test(running_out_of_memory_is_a_status),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
