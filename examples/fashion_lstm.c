/* fashion-lstm [DATA [RUN]]: an LSTM reads the pictures of Fashion-MNIST row by row, and learns to
   name the clothes in them.

   DATA is the folder of the four IDX files. RUN gets checkpoints and events for TensorBoard; by
   default it lies beside this program. After Ctrl-C or a kill, the same command resumes. */
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#include <gyre/gyre.h>

enum { UNITS = 128, CLASSES = 10, BATCH = 64, EPOCHS = 4, PATH_SIZE = 4200 };

/* ---- The model */

static gy_value classify(gy_trace *t, gy_value batch) {
    gy_value pixels = gy_cast(gy_get(batch, "image"), GY_F32);
    gy_value rows = gy_div(gy_sub(pixels, gy_scalar(t, 73)), gy_scalar(t, 90)); /* standardised */
    gy_value state =
        gy_at(gy_dynamic_rnn(t, gy_lstm_cell(t, "lstm", UNITS, NULL), rows, GY_NONE, NULL), 1);
    gy_value logits = gy_dense(gy_at(state, 0), "classes", CLASSES, NULL);
    gy_metric_accuracy("accuracy", logits, gy_get(batch, "label"), NULL);
    return logits;
}

static gy_value train_step(gy_trace *t, gy_value batch, void *adam) {
    gy_value loss = gy_cross_entropy(classify(t, batch), gy_get(batch, "label"), NULL);
    gy_minimize(adam, loss);
    return gy_metric_mean("loss", loss, NULL);
}

static gy_value test_step(gy_trace *t, gy_value batch, void *user) {
    (void)user;
    return classify(t, batch);
}

/* ---- The data */

/* `part` is "train" or "t10k". Gives the batches of one pass in `*steps`. */
static gy_status read_batches(gy_context *context, const char *folder, const char *part,
                              bool training, gy_iterator **out, int64_t *steps) {
    char path[PATH_SIZE];
    gy_dataset *images = NULL, *labels = NULL, *pairs = NULL;
    (void)snprintf(path, sizeof path, "%s/%s-images-idx3-ubyte.gz", folder, part);
    gy_status status = gy_dataset_from_file(context, path, NULL, &images);
    (void)snprintf(path, sizeof path, "%s/%s-labels-idx1-ubyte.gz", folder, part);
    if (status == GY_OK) status = gy_dataset_from_file(context, path, NULL, &labels);
    if (status == GY_OK)
        status = gy_dataset_zip(context, (gy_zip_part[]){{"image", images}, {"label", labels}}, 2,
                                &pairs);
    if (status == GY_OK) {
        if (training) gy_dataset_shuffle(pairs, NULL);
        gy_dataset_batch(pairs, BATCH, NULL);
        *steps = gy_dataset_length(pairs);
        if (training) gy_dataset_repeat(pairs, EPOCHS);
        status = gy_iterator_new(pairs, out);
    }
    gy_dataset_free(images);
    gy_dataset_free(labels);
    gy_dataset_free(pairs);
    return status;
}

/* ---- The run */

typedef struct run {
    const char *data, *folder;
    gy_context *context;
    gy_iterator *train_batches, *test_batches;
    int64_t epoch_steps, test_steps;
    gy_optimizer *adam;
    gy_trainer *trainer;
    gy_evaluator *evaluator;
    gy_controller *controller;
} run;

static gy_status set_up(run *r) {
    gy_status s = gy_context_new(NULL, &r->context);
    if (s == GY_OK)
        s = read_batches(r->context, r->data, "train", true, &r->train_batches, &r->epoch_steps);
    if (s == GY_OK)
        s = read_batches(r->context, r->data, "t10k", false, &r->test_batches, &r->test_steps);
    if (s != GY_OK) return s;
    printf("An LSTM of %d units on Fashion-MNIST: %d epochs, %s kernels, %" PRId64 " threads\n",
           UNITS, EPOCHS, gy_context_instruction_set(r->context), gy_context_threads(r->context));
    (void)fflush(stdout);

    const gy_optimizer_options *schedule =
        GY_OPTIONS(gy_optimizer_options, .clip_norm = 1, .decay = GY_DECAY_COSINE,
                   .decay_steps = EPOCHS * r->epoch_steps);
    const gy_controller_options *control =
        GY_OPTIONS(gy_controller_options, .iterations_per_loop = {50}, .checkpoint_dir = r->folder,
                   .checkpoint_interval = r->epoch_steps, .max_to_keep = 1,
                   .summary_dir = r->folder, .progress = true);
    s = gy_optimizer_new(r->context, "adam", GY_ADAM, 5e-3, schedule, &r->adam);
    if (s == GY_OK)
        s = gy_trainer_new(r->context, r->train_batches, train_step, r->adam, NULL, &r->trainer);
    if (s == GY_OK)
        s = gy_evaluator_new(r->context, r->test_batches, test_step, NULL, NULL, &r->evaluator);
    if (s == GY_OK)
        s = gy_controller_new(r->context, r->trainer, r->evaluator, control, &r->controller);
    return s;
}

static _Atomic(gy_controller *) running;

static void interrupt(int signal_number) {
    (void)signal_number;
    gy_controller_cancel(running);
}

static double now(void) {
    struct timespec time;
    (void)clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static gy_status train(const run *r) {
    int64_t steps = EPOCHS * r->epoch_steps, count;
    double started = now();
    gy_status status = gy_controller_train_and_evaluate(r->controller, steps, -1, r->epoch_steps);
    /* A run that was killed at its very end has nothing left to do, and so has not evaluated. */
    gy_evaluator_outputs(r->evaluator, &count);
    if (status == GY_OK && count == 0) status = gy_controller_evaluate(r->controller, -1);
    if (status != GY_OK) return status;

    /* The last checkpoint becomes the model, so that the next run starts afresh. */
    char checkpoint[PATH_SIZE], model[PATH_SIZE];
    (void)snprintf(checkpoint, sizeof checkpoint, "%s/ckpt-%" PRId64 ".safetensors", r->folder,
                   steps);
    (void)snprintf(model, sizeof model, "%s/model.safetensors", r->folder);
    printf("trained in %.1f s; the model is %s\n", now() - started,
           rename(checkpoint, model) == 0 ? model : checkpoint);
    printf("test accuracy %.4f\n", gy_evaluator_number(r->evaluator, "accuracy"));
    return GY_OK;
}

int main(int argc, char **argv) {
    if (argc > 3 || (argc > 1 && argv[1][0] == '-')) {
        (void)fputs("usage: fashion-lstm [FOLDER OF THE DATA [FOLDER FOR THE RUN]]\n", stderr);
        return 2;
    }
    char folder[PATH_SIZE - 100];
    (void)snprintf(folder, sizeof folder, "%s-run", argv[0]);
    run r = {argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist", argc > 2 ? argv[2] : folder};

    gy_status status = set_up(&r);
    if (status == GY_OK) {
        running = r.controller;
        struct sigaction action = {.sa_handler = interrupt, .sa_flags = SA_RESTART};
        (void)sigaction(SIGINT, &action, NULL);
        (void)sigaction(SIGTERM, &action, NULL);
        status = train(&r);
        running = NULL;
    }
    if (status == GY_CANCELLED)
        (void)fprintf(stderr, "Stopped and saved. The same command resumes from %s.\n", r.folder);
    else if (status != GY_OK)
        (void)fprintf(stderr, "fashion-lstm: %s\n", gy_context_message(r.context));

    gy_controller_free(r.controller);
    gy_trainer_free(r.trainer);
    gy_evaluator_free(r.evaluator);
    gy_optimizer_free(r.adam);
    gy_iterator_free(r.train_batches);
    gy_iterator_free(r.test_batches);
    gy_context_free(r.context);
    return status == GY_OK ? 0 : status == GY_CANCELLED ? 130 : 1;
}
