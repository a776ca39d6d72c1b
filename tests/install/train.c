/* A user's program: a GRU learns whether a sequence of bits has more ones than zeros.

   `train FILE` trains and saves a checkpoint or, if the file is there, restores it. Either way it
   succeeds only if the model then gets every sequence right. */
#include <gyre/gyre.h>
#include <stdio.h>

enum { BITS = 5, ROWS = 1 << BITS };

static gy_value forward(gy_trace *t, gy_value bits, void *user) {
    (void)user;
    gy_value run = gy_dynamic_rnn(t, gy_gru_cell(t, "gru", 8, NULL), bits, GY_NONE, NULL);
    return gy_dense(gy_at(run, 1), "out", 2, NULL);
}

static gy_status restore(gy_context *context, const char *path) {
    gy_checkpoint *checkpoint = NULL;
    gy_status status = gy_checkpoint_read(context, path, &checkpoint);
    if (status == GY_OK)
        status = gy_checkpoint_restore(checkpoint,
                                       GY_OPTIONS(gy_checkpoint_options, .extra = GY_EXTRA_CREATE));
    gy_checkpoint_free(checkpoint);
    return status;
}

static gy_status train(gy_context *context, gy_model *model, const gy_data *data,
                       const char *path) {
    gy_optimizer *adam = NULL;
    gy_checkpoint *checkpoint = NULL;
    gy_status status = gy_optimizer_new(context, "adam", GY_ADAM, 0.03, NULL, &adam);
    if (status == GY_OK)
        status = gy_model_fit(model, adam, data,
                              GY_OPTIONS(gy_data_options, .batch_size = ROWS, .epochs = 100), NULL);
    if (status == GY_OK) status = gy_checkpoint_new(context, NULL, &checkpoint);
    if (status == GY_OK) status = gy_checkpoint_write(checkpoint, path);
    gy_checkpoint_free(checkpoint);
    gy_optimizer_free(adam);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    float bits[ROWS][BITS];
    int32_t majority[ROWS];
    for (int row = 0; row < ROWS; row++) {
        int ones = 0;
        for (int i = 0; i < BITS; i++) ones += (int)(bits[row][i] = (float)(row >> i & 1));
        majority[row] = ones > BITS / 2;
    }
    const gy_field x = {"", {GY_F32, GY_SHAPE(ROWS, BITS, 1), bits}};
    const gy_field y = {"", {GY_I32, GY_SHAPE(ROWS), majority}};
    const gy_data data = {sizeof data, .x = &x, .x_count = 1, .y = &y, .y_count = 1};

    FILE *saved = fopen(argv[1], "rb");
    bool resume = saved && fclose(saved) == 0;
    gy_context *context = NULL;
    gy_model *model = NULL;
    gy_status status = gy_context_new(GY_OPTIONS(gy_context_options, .threads = 2), &context);
    if (status == GY_OK) status = gy_model_new(context, forward, NULL, NULL, &model);
    if (status == GY_OK) status = gy_model_add_loss(model, "", gy_cross_entropy, 1);
    if (status == GY_OK)
        status = gy_model_add_metric(model, "", "accuracy", gy_metric_accuracy, false);
    if (status == GY_OK)
        status = resume ? restore(context, argv[1]) : train(context, model, &data, argv[1]);
    if (status == GY_OK)
        status = gy_model_evaluate(model, &data, GY_OPTIONS(gy_data_options, .batch_size = ROWS));

    double accuracy = 0;
    if (status == GY_OK) {
        int64_t count;
        const gy_field *output = gy_model_outputs(model, &count);
        accuracy = gy_field_number(output, count, "accuracy");
        printf("%s with %s: accuracy %g\n", resume ? "restored" : "trained",
               gy_context_instruction_set(context), accuracy);
    } else {
        puts(gy_context_message(context));
    }
    gy_model_free(model);
    gy_context_free(context);
    return accuracy != 1;
}
