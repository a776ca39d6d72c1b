/* The chores of with_gyre.py, in C. chore.py describes how they are asked for. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

enum { CLASSES = 10, READ_AHEAD = 4 };

typedef struct bench {
    gy_context *context;
    gy_tensor x, y, tokens, offsets, weights;
    int64_t batch, units;

    /* What the chore in hand has prepared. */
    gy_model *model;
    gy_optimizer *adam;
    gy_dataset *dataset;
    gy_context *holder; /* of the weights that are saved and loaded */
    int64_t epochs;
} bench;

static void check(const bench *b, gy_status status) { require(b->context, status); }

static void put_away(bench *b) {
    gy_model_free(b->model);
    gy_optimizer_free(b->adam);
    gy_dataset_free(b->dataset);
    gy_context_free(b->holder);
    b->model = NULL, b->adam = NULL, b->dataset = NULL, b->holder = NULL;
}

/* ---- Models */

static gy_value forward(gy_trace *t, gy_value x, void *user) {
    (void)t;
    const bench *b = user;
    return gy_dense(gy_relu(gy_dense(x, "hidden", b->units, NULL)), "out", CLASSES, NULL);
}

static void new_model(bench *b) {
    put_away(b);
    check(b, gy_model_new(b->context, forward, b, NULL, &b->model));
    check(b, gy_model_add_loss(b->model, "", gy_cross_entropy, 1));
    check(b, gy_model_add_metric(b->model, "", "accuracy", gy_metric_accuracy, false));
    check(b, gy_optimizer_new(b->context, "adam", GY_ADAM, 1e-3, NULL, &b->adam));
}

#define LABELLED(b)                                                                                \
    GY_OPTIONS(gy_data, .x = &(gy_field){"", (b)->x}, .x_count = 1, .y = &(gy_field){"", (b)->y},  \
               .y_count = 1)

static int64_t train(bench *b, int64_t epochs, const gy_controller_options *control) {
    check(b, gy_model_fit(b->model, b->adam, LABELLED(b),
                          GY_OPTIONS(gy_data_options, .batch_size = b->batch, .epochs = epochs,
                                     .shuffle = true),
                          GY_OPTIONS(gy_fit_options, .controller = control)));
    return b->x.shape.dims[0];
}

static int64_t fit(bench *b) { return train(b, 1, NULL); }

static int64_t first_fit(bench *b) {
    new_model(b);
    return fit(b);
}

static int64_t resume(bench *b) {
    new_model(b);
    return train(b, ++b->epochs,
                 GY_OPTIONS(gy_controller_options, .checkpoint_dir = "c", .max_to_keep = 1));
}

static int64_t evaluate(bench *b) {
    int64_t count;
    check(b, gy_model_evaluate(b->model, LABELLED(b),
                               GY_OPTIONS(gy_data_options, .batch_size = b->batch)));
    gy_model_outputs(b->model, &count);
    return count;
}

static int64_t predict_first(bench *b, int64_t rows) {
    gy_field x = {"", b->x};
    x.tensor.shape.dims[0] = rows;
    check(b, gy_model_predict(b->model, GY_OPTIONS(gy_data, .x = &x, .x_count = 1),
                              GY_OPTIONS(gy_data_options, .batch_size = b->batch)));
    return gy_model_outputs(b->model, NULL)->tensor.shape.dims[0];
}

static int64_t predict(bench *b) { return predict_first(b, b->x.shape.dims[0]); }

static int64_t predict_row(bench *b) { return predict_first(b, 1); }

/* ---- Datasets. A failure sticks to one, and shows when it is read. */

static gy_dataset *rows(bench *b) {
    const gy_field arrays[] = {{"0", b->x}, {"1", b->y}};
    check(b, gy_dataset_from_arrays(b->context, arrays, 2, NULL, NULL, &b->dataset));
    return b->dataset;
}

static gy_value rescale(gy_trace *t, gy_value pair, void *user) {
    (void)user;
    gy_value x = gy_add(gy_mul(gy_at(pair, 0), gy_scalar(t, 0.5)), gy_scalar(t, 1));
    return GY_TUPLE(t, x, gy_at(pair, 1));
}

static gy_status give_row(void *user, void **state, int64_t pass, int64_t index, gy_tensor *row) {
    (void)state, (void)pass;
    const bench *b = user;
    if (index >= b->x.shape.dims[0]) return GY_END_OF_DATA;
    row[0].data = (float *)b->x.data + index * b->x.shape.dims[1];
    row[1].data = (int64_t *)b->y.data + index;
    return GY_OK;
}

static void batch(bench *b) { gy_dataset_batch(rows(b), b->batch, NULL); }

static void shuffle(bench *b) {
    gy_dataset_shuffle(rows(b), NULL);
    gy_dataset_batch(b->dataset, b->batch, NULL);
}

static void padded_batch(bench *b) {
    const gy_field words = {"", b->tokens};
    check(b, gy_dataset_from_ragged(b->context, &words, 1, b->offsets, NULL, NULL, &b->dataset));
    gy_dataset_shuffle(b->dataset, NULL);
    gy_dataset_padded_batch(b->dataset, b->batch, NULL, 0, NULL);
}

static void map_rows(bench *b) {
    gy_dataset_map(rows(b), rescale, NULL);
    gy_dataset_batch(b->dataset, b->batch, NULL);
}

static void map_batches(bench *b) {
    batch(b);
    gy_dataset_map(b->dataset, rescale, NULL);
}

static void prefetch(bench *b) {
    shuffle(b);
    gy_dataset_prefetch(b->dataset, READ_AHEAD);
}

static void generator(bench *b) {
    const gy_spec spec[] = {{"0", GY_F32, GY_SHAPE(b->x.shape.dims[1]), {0}},
                            {"1", GY_I64, GY_SCALAR, {0}}};
    check(b, gy_dataset_from_callback(b->context, spec, 2, give_row, b, NULL, NULL, &b->dataset));
    gy_dataset_batch(b->dataset, b->batch, NULL);
}

static int64_t one_pass(bench *b) {
    gy_iterator *iterator;
    check(b, gy_iterator_new(b->dataset, &iterator));
    const gy_field *fields;
    int64_t batches = 0, count;
    gy_status status;
    while ((status = gy_iterator_next(iterator, &fields, &count)) == GY_OK) batches++;
    if (status != GY_END_OF_DATA) check(b, status);
    gy_iterator_free(iterator);
    return batches;
}

/* ---- Checkpoints */

static int64_t save(bench *b) {
    gy_checkpoint *checkpoint;
    require(b->holder, gy_checkpoint_new(b->holder, NULL, &checkpoint));
    require(b->holder, gy_checkpoint_write(checkpoint, "c.safetensors"));
    gy_checkpoint_free(checkpoint);
    return b->weights.shape.dims[0];
}

static int64_t load(bench *b) {
    gy_checkpoint *checkpoint;
    require(b->holder, gy_checkpoint_read(b->holder, "c.safetensors", &checkpoint));
    require(b->holder, gy_checkpoint_restore(checkpoint, NULL));
    gy_checkpoint_free(checkpoint);
    return b->weights.shape.dims[0];
}

static void saved_weights(bench *b) {
    b->holder = open_context(NULL);
    const int64_t *sizes = b->weights.shape.dims;
    for (int i = 0; i < sizes[0]; i++) {
        char name[16];
        snprintf(name, sizeof name, "w%d", i);
        const float *data = (const float *)b->weights.data + i * sizes[1] * sizes[2];
        require(b->holder, gy_var_create(b->holder, name, GY_F32, GY_SHAPE(sizes[1], sizes[2]),
                                         GY_OPTIONS(gy_var_options, .data = data), NULL));
    }
    save(b);
}

/* ---- Serving */

static const struct chore {
    const char *name;
    void (*prepare)(bench *);
    int64_t (*run)(bench *);
} chores[] = {
    {"first_fit", new_model, first_fit},
    {"fit", new_model, fit},
    {"resume", new_model, resume},
    {"evaluate", new_model, evaluate},
    {"predict", new_model, predict},
    {"predict_row", new_model, predict_row},
    {"batch", batch, one_pass},
    {"shuffle", shuffle, one_pass},
    {"padded_batch", padded_batch, one_pass},
    {"map_rows", map_rows, one_pass},
    {"map_batches", map_batches, one_pass},
    {"prefetch", prefetch, one_pass},
    {"generator", generator, one_pass},
    {"save", saved_weights, save},
    {"load", saved_weights, load},
};

static const struct chore *find_chore(const char *name) {
    for (size_t i = 0; i < sizeof chores / sizeof *chores; i++)
        if (strcmp(chores[i].name, name) == 0) return &chores[i];
    die("there is no chore \"%s\"", name);
}

static gy_tensor array_of(const gy_file *file, const char *name) {
    int64_t count;
    const gy_field *fields = gy_file_tensors(file, &count);
    const gy_tensor *found = gy_field_tensor(fields, count, name);
    if (!found) die("inputs.npz has no \"%s\"", name);
    return *found;
}

int main(void) {
    gy_context *context = open_context(NULL);
    gy_file *file;
    require(context, gy_file_read(context, "inputs.npz", NULL, &file));
    bench b = {.context = context,
               .x = array_of(file, "x"),
               .y = array_of(file, "y"),
               .tokens = array_of(file, "tokens"),
               .offsets = array_of(file, "offsets"),
               .weights = array_of(file, "weights"),
               .batch = *(const int64_t *)array_of(file, "batch").data,
               .units = *(const int64_t *)array_of(file, "units").data};
    const struct chore *prepared = NULL;
    for (char name[64]; scanf("%63s", name) == 1; fflush(stdout)) {
        const struct chore *chore = find_chore(name);
        if (!prepared || chore != prepared) {
            put_away(&b);
            chore->prepare(&b);
            prepared = chore;
        }
        double start = seconds();
        long long count = chore->run(&b);
        printf("%g %lld\n", seconds() - start, count);
    }
    put_away(&b);
    gy_file_free(file);
    gy_context_free(context);
    return 0;
}
