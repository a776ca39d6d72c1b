/* Each allocation of a training job is refused in turn. The call that fails is then made again,
   and the job must end as it does with all the memory that it asks for. */
#include <unistd.h>

#include "support/folder.h"
#include "support/training.h"

/* Stands in for the system's, or the thousands of checkpoints here would wait a minute for a disk.
 */
int fsync(int fd) { return fd < 0 ? -1 : 0; }

typedef struct job {
    int mode;
    bool (*work)(struct job *j); /* false if it gave up */
    double result;

    const char *folder;
    gy_context *context;
    gy_status first_failure;
    gy_optimizer *sgd;
} job;

/* Makes the call, and once more if it fails. */
#define PERSISTS(j, call) (succeeds(j, call) || succeeds(j, call))

static bool succeeds(job *j, gy_status status) {
    if (j->first_failure == GY_OK) j->first_failure = status;
    if (status != GY_OK) assert_mentions(gy_context_message(j->context), "out of memory");
    return status == GY_OK;
}

static gy_status do_job(const gy_allocator *allocator, void *user) {
    job *expected = user, j = {expected->mode, .folder = expected->folder};
    const counting_allocator *memory = allocator->user;
    const gy_context_options *options =
        GY_OPTIONS(gy_context_options, .threads = 1, .allocator = allocator);
    empty_folder(j.folder);
    bool done = PERSISTS(&j, gy_context_new(options, &j.context)) &&
                PERSISTS(&j, gy_optimizer_new(j.context, "sgd", GY_SGD, 0.01, NULL, &j.sgd)) &&
                expected->work(&j);
    if (!memory->refuse) expected->result = j.result;
    if (!memory->refuse_rest && !(done && j.result == expected->result))
        fail_msg("after request %d: %g, not %g: %s", (int)memory->refuse, j.result,
                 expected->result, gy_context_message(j.context));
    gy_optimizer_free(j.sgd), gy_context_free(j.context);
    return j.first_failure;
}

static void assert_persists(int mode, bool (*work)(job *j)) {
    job expected = {mode, work, .folder = temporary_folder()};
    refuse_each_allocation(do_job, &expected);
    assert_true(expected.result != 0);
}

/* ---- A trainer and an evaluator under a controller */

static gy_status open_rows(gy_context *context, gy_iterator **out) {
    static double rows[] = {1, 2, 3};
    gy_dataset *d;
    gy_status status = gy_dataset_from_arrays(context, &(gy_field){"", {GY_F64, GY_SHAPE(3), rows}},
                                              1, NULL, NULL, &d);
    if (status == GY_OK) gy_dataset_shuffle(d, NULL), gy_dataset_batch(d, 2, NULL);
    if (status == GY_OK) status = gy_iterator_new(d, out);
    gy_dataset_free(d);
    return status;
}

FN(step) {
    gy_value x = gy_mul(in, gy_random_uniform(t, GY_F64, GY_SCALAR));
    gy_summary(GY_SUMMARY_HISTOGRAM, "x", x);
    return halve_and_add(t, x, NULL);
}

FN(measure) { return gy_metric_mean("w", gy_read(t, scalar_weight(t)), NULL); }
FN(keep_latest) { return gy_at(in, 1); }
FN(pass_on) { return in; }

static gy_status ignore(void *user, const gy_field *fields, int64_t count) {
    (void)user, (void)fields, (void)count;
    return GY_OK;
}

static bool control(job *j) {
    gy_switch function = j->mode == STEP_EAGERLY ? GY_OFF : GY_ON,
              loop = j->mode == STEP_IN_COMPILED_LOOP ? GY_ON : GY_OFF;
    const gy_trainer_options *training =
        GY_OPTIONS(gy_trainer_options, .use_function = function, .use_while_loop = loop,
                   .end = pass_on, .host_call = ignore);
    const gy_evaluator_options *evaluating =
        GY_OPTIONS(gy_evaluator_options, .use_function = function, .use_while_loop = loop,
                   .reduce = keep_latest);
    const gy_controller_options *controlling =
        GY_OPTIONS(gy_controller_options, .iterations_per_loop = {1}, .checkpoint_dir = j->folder,
                   .summary_dir = j->folder, .summary_interval = 1, .best_metric = "w",
                   .higher_is_better = true);
    gy_iterator *rows = NULL;
    gy_trainer *trainer = NULL;
    gy_evaluator *evaluator = NULL;
    gy_controller *c = NULL;
    bool done =
        PERSISTS(j, open_rows(j->context, &rows)) &&
        PERSISTS(j, gy_trainer_new(j->context, rows, step, NULL, training, &trainer)) &&
        PERSISTS(j, gy_evaluator_new(j->context, rows, measure, NULL, evaluating, &evaluator)) &&
        PERSISTS(j, gy_controller_new(j->context, trainer, evaluator, controlling, &c)) &&
        PERSISTS(j, gy_controller_train_and_evaluate(c, 2, 1, 0)) &&
        PERSISTS(j, gy_controller_restore_best(c));
    if (done) j->result = value_of(j->context, "w") + value_of(j->context, "global_step");
    gy_controller_free(c), gy_evaluator_free(evaluator), gy_trainer_free(trainer);
    gy_iterator_free(rows);
    return done;
}

TEST(a_controller_goes_on_in_each_mode) { FOR_EACH_STEP_MODE(mode) assert_persists(mode, control); }

/* ---- A model */

FN(scaled) { return gy_mul(in, gy_read(t, scalar_weight(t))); }

static bool fit(job *j) {
    const gy_field x = {"", {GY_F64, GY_SHAPE(2), (double[]){1, 2}}};
    const gy_data data = {sizeof data, &x, 1, &x, 1};
    const gy_data_options *batching = GY_OPTIONS(gy_data_options, .batch_size = 2);
    const gy_fit_options *options =
        GY_OPTIONS(gy_fit_options, .validation = &data,
                   .controller = GY_OPTIONS(gy_controller_options, .checkpoint_dir = j->folder));
    gy_model *m = NULL;
    bool done = PERSISTS(j, gy_model_new(j->context, scaled, NULL, NULL, &m)) &&
                PERSISTS(j, gy_model_add_loss(m, "", gy_squared_error, 1)) &&
                PERSISTS(j, gy_model_fit(m, j->sgd, &data, batching, options)) &&
                PERSISTS(j, gy_model_predict(m, &data, batching));
    if (done)
        j->result = element_at(gy_model_outputs(m, NULL)->tensor, 1) / value_of(j->context, "w");
    gy_model_free(m);
    return done;
}

TEST(a_model_goes_on) { assert_persists(STEP_IN_COMPILED_LOOP, fit); }

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_controller_goes_on_in_each_mode),
        cmocka_unit_test(a_model_goes_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
