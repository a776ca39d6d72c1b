/* A controller's folder of format 1 opens whole, and its run goes on to the end that it had then.

   It runs in its own folder. Given the name of a new folder, it makes the files instead, and prints
   the numbers to expect; that is for adding a later format beside this one. */
#include <stdio.h>

#include "support/folder.h"

enum { ROWS = 10, TIMES = 4, BATCH = 3, SAVED_STEP = 6, LAST_STEP = 18, INTERVAL = 3 };

static const double saved_loss = 0.18412064030154324, last_loss = 0.082750764431133758;

typedef struct job {
    double x[ROWS][TIMES], y[ROWS];
    gy_context *context;
    gy_optimizer *adam;
    gy_trainer *trainer;
    gy_evaluator *evaluator;
    gy_controller *controller;
} job;

static gy_value measure(gy_trace *t, gy_value batch, void *user) {
    (void)user;
    gy_value result =
        gy_dynamic_rnn(t, gy_gru_cell(t, "gru", 3, NULL), gy_get(batch, "x"), GY_NONE, NULL);
    gy_value y = gy_dense(gy_dropout(gy_at(result, 1), 0.25, NULL), "output", 1, NULL);
    gy_metric_squared_error("error", y, gy_get(batch, "y"), NULL);
    return gy_mean_squared_error(y, gy_get(batch, "y"));
}

static gy_value learn(gy_trace *t, gy_value batch, void *user) {
    gy_minimize(((job *)user)->adam, measure(t, batch, user));
    return GY_NONE;
}

static void require(const job *j, gy_status status) {
    if (status != GY_OK) fail_msg("%s", gy_context_message(j->context));
}

static gy_iterator *batches(job *j, bool training) {
    const gy_field arrays[] = {{"x", {GY_F64, GY_SHAPE(ROWS, TIMES), j->x}},
                               {"y", {GY_F64, GY_SHAPE(ROWS, 1), j->y}}};
    gy_dataset *dataset;
    gy_iterator *iterator;
    gy_dataset_from_arrays(j->context, arrays, 2, NULL, NULL, &dataset);
    if (training) gy_dataset_shuffle(dataset, NULL);
    gy_dataset_batch(dataset, BATCH, NULL);
    if (training) gy_dataset_repeat(dataset, GY_ENDLESS);
    require(j, gy_iterator_new(dataset, &iterator));
    gy_dataset_free(dataset);
    return iterator;
}

static void job_open(job *j, const char *folder) {
    *j = (job){0};
    for (int row = 0; row < ROWS; row++)
        for (int i = 0; i < TIMES; i++)
            j->y[row] += j->x[row][i] = (row * 7 + i * 3) % 11 / 8. - .6;
    const gy_context_options *setting = GY_OPTIONS(gy_context_options, .threads = 1, .seed = 7);
    const gy_optimizer_options *warming = GY_OPTIONS(gy_optimizer_options, .warmup_steps = 10);
    const gy_controller_options *saving =
        GY_OPTIONS(gy_controller_options, .iterations_per_loop = {2}, .checkpoint_dir = folder,
                   .max_to_keep = 1, .best_metric = "error", .lower_is_better = true);
    require(j, gy_context_new(setting, &j->context));
    require(j, gy_optimizer_new(j->context, "adam", GY_ADAM, 0.05, warming, &j->adam));
    gy_iterator *training = batches(j, true), *all = batches(j, false);
    require(j, gy_trainer_new(j->context, training, learn, j, NULL, &j->trainer));
    require(j, gy_evaluator_new(j->context, all, measure, j, NULL, &j->evaluator));
    require(j, gy_controller_new(j->context, j->trainer, j->evaluator, saving, &j->controller));
    gy_iterator_free(training);
    gy_iterator_free(all);
}

static void job_close(job *j) {
    gy_controller_free(j->controller);
    gy_evaluator_free(j->evaluator);
    gy_trainer_free(j->trainer);
    gy_optimizer_free(j->adam);
    gy_context_free(j->context);
}

static double loss_now(job *j) {
    int64_t count;
    require(j, gy_evaluator_evaluate(j->evaluator, -1));
    const gy_field *outputs = gy_evaluator_outputs(j->evaluator, &count);
    return gy_field_number(outputs, count, "error");
}

static double loss_at(job *j, int64_t step) {
    require(j, gy_controller_train_and_evaluate(j->controller, step, -1, INTERVAL));
    return loss_now(j);
}

/* A trainer writes to its folder. */
static const char *copy_of_release(void) {
    static const char *const names[] = {"ckpt-6.safetensors", "best.safetensors"};
    const char *folder = temporary_folder();
    for (int i = 0; i < LENGTH(names); i++) {
        contents file = read_file(path_in("checkpoints", names[i]));
        write_file(path_in(folder, names[i]), file.bytes, file.size);
    }
    return folder;
}

TEST(every_tensor_and_note_is_read) {
    job j;
    job_open(&j, copy_of_release());
    gy_checkpoint *checkpoint;
    require(&j, gy_checkpoint_read(j.context, "checkpoints/ckpt-6.safetensors", &checkpoint));
    int64_t count;
    const gy_field *tensors = gy_checkpoint_tensors(checkpoint, &count);
    assert_int_equal(count, 22);
    for (const gy_field *f = tensors; f < tensors + count; f++) {
        if (strcmp(f->path, "gyre/iterator") == 0) continue;
        const gy_var *var = gy_var_find(j.context, f->path);
        assert_non_null(var);
        assert_memory_equal(gy_var_get(var).data, f->tensor.data,
                            gy_shape_count(f->tensor.shape) * gy_dtype_size(f->tensor.dtype));
    }
    assert_true(gy_field_number(tensors, count, "global_step") == SAVED_STEP);
    assert_true(gy_field_number(tensors, count, "adam/step") == SAVED_STEP);
    assert_string_equal(gy_checkpoint_note(checkpoint, "gyre.format"), "1");
    assert_string_equal(gy_checkpoint_note(checkpoint, "gyre.rounds"), "2");
    gy_checkpoint_free(checkpoint);
    job_close(&j);
}

/* The end depends on Adam's slots and step, the dropout's counter and the place in the shuffle. */
TEST(the_run_ends_as_it_did_unbroken) {
    job j;
    job_open(&j, copy_of_release());
    assert_close(loss_now(&j), saved_loss, 1e-12);
    assert_close(loss_at(&j, LAST_STEP), last_loss, 1e-9);
    job_close(&j);
}

TEST(the_best_weights_are_restored) {
    job j;
    job_open(&j, copy_of_release());
    require(&j, gy_trainer_train(j.trainer, 2));
    assert_false(is_close(loss_now(&j), saved_loss, 1e-6));
    require(&j, gy_controller_restore_best(j.controller));
    assert_close(loss_now(&j), saved_loss, 1e-12);
    job_close(&j);
}

static int record(const char *folder) {
    job j;
    job_open(&j, folder);
    printf("saved_loss = %.17g", loss_at(&j, SAVED_STEP));
    job_close(&j);
    job_open(&j, temporary_folder());
    printf(", last_loss = %.17g\n", loss_at(&j, LAST_STEP));
    job_close(&j);
    return 0;
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_tensor_and_note_is_read),
        cmocka_unit_test(the_run_ends_as_it_did_unbroken),
        cmocka_unit_test(the_best_weights_are_restored),
    };
    return argc > 1 ? record(argv[1]) : cmocka_run_group_tests(tests, NULL, NULL);
}
