#include <gyre/gyre.h>
#include <stdio.h>
#include <stdlib.h>

static gy_context *context;

static void check(gy_status status) {
    if (status == GY_OK) return;
    fprintf(stderr, "%s\n", gy_context_message(context));
    exit(1);
}

enum { TRAINING = 9000, ALL = 10000, LONGEST = 8 };
static int32_t digits[ALL][LONGEST], lengths[ALL], remainders[ALL];

static void make_examples(void) {
    for (int row = 0; row < ALL; row++) {
        lengths[row] = 1 + rand() % LONGEST;
        for (int i = 0; i < lengths[row]; i++) {
            digits[row][i] = rand() % 10;
            remainders[row] = (10 * remainders[row] + digits[row][i]) % 3;
        }
    }
}

static gy_iterator *make_batches(int first, int count, int64_t passes) {
    const gy_field arrays[] = {
        {"digits", {GY_I32, GY_SHAPE(count, LONGEST), &digits[first]}},
        {"length", {GY_I32, GY_SHAPE(count), &lengths[first]}},
        {"remainder", {GY_I32, GY_SHAPE(count), &remainders[first]}},
    };
    gy_dataset *dataset;
    check(gy_dataset_from_arrays(context, arrays, 3, NULL, NULL, &dataset));
    gy_dataset_shuffle(dataset, NULL);
    gy_dataset_batch(dataset, 50, NULL);
    gy_dataset_repeat(dataset, passes);

    gy_iterator *batches;
    check(gy_iterator_new(dataset, &batches));
    gy_dataset_free(dataset);
    return batches;
}

/* From digits [B, T] and lengths [B] to a score for each remainder, [B, 3]. */
static gy_value scores_of(gy_trace *t, gy_value numbers, gy_value length) {
    gy_value x = gy_embedding(numbers, "digit", 10, 16, NULL);
    gy_value outputs_and_state = gy_dynamic_rnn(t, gy_gru_cell(t, "gru", 32, NULL), x, GY_NONE,
                                                GY_OPTIONS(gy_rnn_options, .lengths = length));
    return gy_dense(gy_at(outputs_and_state, 1), "scores", 3, NULL);
}

static gy_value test_step(gy_trace *t, gy_value batch, void *unused) {
    gy_value scores = scores_of(t, gy_get(batch, "digits"), gy_get(batch, "length"));
    gy_metric_accuracy("accuracy", scores, gy_get(batch, "remainder"), NULL);
    return gy_cross_entropy(scores, gy_get(batch, "remainder"), NULL);
}

static gy_value train_step(gy_trace *t, gy_value batch, void *optimizer) {
    gy_value loss = test_step(t, batch, NULL);
    gy_minimize(optimizer, loss);
    return loss;
}

static void train(void) {
    gy_iterator *training = make_batches(0, TRAINING, GY_ENDLESS);
    gy_iterator *held_out = make_batches(TRAINING, ALL - TRAINING, 1);
    gy_optimizer *adam;
    gy_trainer *trainer;
    gy_evaluator *evaluator;
    gy_controller *controller;
    check(gy_optimizer_new(context, "adam", GY_ADAM, 0.01, NULL, &adam));
    check(gy_trainer_new(context, training, train_step, adam, NULL, &trainer));
    check(gy_evaluator_new(context, held_out, test_step, NULL, NULL, &evaluator));
    check(gy_controller_new(context, trainer, evaluator,
                            GY_OPTIONS(gy_controller_options, .iterations_per_loop = {100, GY_STEPS},
                                       .checkpoint_dir = "remainders-run"),
                            &controller));

    printf("starting at step %d\n", (int)*(int64_t *)gy_var_get(gy_global_step(context)).data);
    check(gy_controller_train(controller, 2000, NULL));
    check(gy_controller_evaluate(controller, -1)); /* on all the batches */
    int64_t count;
    const gy_field *results = gy_evaluator_outputs(evaluator, &count);
    printf("held-out accuracy %.2f\n", gy_field_number(results, count, "accuracy"));

    gy_controller_free(controller);
    gy_evaluator_free(evaluator);
    gy_trainer_free(trainer);
    gy_optimizer_free(adam);
    gy_iterator_free(held_out);
    gy_iterator_free(training);
}

static gy_run *make_predictor(void) {
    gy_trace *t;
    gy_program *program;
    gy_run *run;
    check(gy_trace_new(context, NULL, &t));
    gy_value number = gy_input(t, "number", GY_I32, GY_SHAPE(1, GY_ANY), NULL);
    check(gy_compile(t, gy_argmax(scores_of(t, number, GY_NONE), 1), NULL, &program));
    check(gy_run_new(program, &run));
    gy_program_free(program); /* the run keeps it alive */
    gy_trace_free(t);
    return run;
}

static void answer(gy_run *predictor, const char *text) {
    int32_t number[100];
    int length = 0;
    for (; length < 100 && text[length]; length++) number[length] = text[length] - '0';

    gy_tensor result;
    check(gy_run_bind(predictor, "number", (gy_tensor){GY_I32, GY_SHAPE(1, length), number}));
    check(gy_run_call(predictor));
    check(gy_run_output(predictor, "", &result));
    printf("%.*s leaves %d\n", length, text, (int)*(int64_t *)result.data);
}

int main(int argc, char **argv) {
    check(gy_context_new(NULL, &context));
    make_examples();
    train();
    gy_run *predictor = make_predictor();
    for (int i = 1; i < argc; i++) answer(predictor, argv[i]);
    gy_run_free(predictor);
    gy_context_free(context);
}
