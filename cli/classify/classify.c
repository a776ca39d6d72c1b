/* The task `classify`, a text classifier: its batches, the inputs of its programs, and its
   defaults. With --cell the network is another, and all else is the same.

   The default window without a cell is 400 words, or the multiple of that up to 4,000 which covers
   95% of the texts. The tasks at the end of this file have the other defaults.

   With 12 random words a row and 20 classes, a run with `--steps 1 --holdout 0.001` takes 1.7 s and
   270 MB on one core of an AMD EPYC for 50,000 rows, and 4.7 s and 480 MB for 500,000. */
#include "classify/finishing.h"
#include "classify/networks.h"
#include "classify/row_batches.h"
#include "classify/tf_idf.h"
#include "classify/verdicts.h"
#include "tasks/tasks.h"

/* ---- Data */

static bool read_rows(model *m, const char *path, bool learns, examples *data) {
    labelled *rows = allocate(1, sizeof *rows);
    if (!labelled_read(m, path, learns ? TO_LEARN : TO_EVALUATE, rows)) return false;
    if (learns && m->options.cell == CELL_NONE) blend_prepare(m, rows);
    const example_list *parts = rows->parts;
    *data = (examples){rows, parts[TRAINING].count, parts[HELD_OUT].count,
                       batches_count(m, parts[TRAINING]), batches_count(m, parts[HELD_OUT])};
    for (int p = TRAINING; p <= HELD_OUT; p++)
        for (int64_t i = 0; i < parts[p].count; i++) data->fingerprint += parts[p].at[i].hash;
    return true;
}

static bool is_whole(const model *m) {
    return m->classes.count >= (has_several_labels(m) ? 1 : 2) && m->vocabulary.count > 0 &&
           m->options.text && m->options.label &&
           (m->options.cell != CELL_NONE || terms_are_whole(m));
}

static gy_status batches(const model *m, const examples *data, part p, gy_dataset **out) {
    return batches_make(m, &((labelled *)data->content)->parts[p], p == TRAINING, out);
}

/* On little data, the few held-out rows would often pick weights that have hardly learned yet,
   since those are never confidently wrong. Calibration mends the confidence of later ones. */
static schedule plan(const model *m, const examples *data) {
    enum { SHORTEST_INTERVAL = 100 };
    bool has_length = m->options.steps || m->options.epochs;
    return (schedule){.interval = !has_length && data->steps_per_epoch < SHORTEST_INTERVAL
                                      ? SHORTEST_INTERVAL
                                      : 0};
}

/* ---- Programs */

static gy_value infer(gy_trace *t, gy_value none, void *user) {
    (void)none;
    gy_value features = gy_input(t, "features", GY_I32, GY_SHAPE(GY_ANY, GY_ANY, FEATURES), NULL);
    gy_value lengths = gy_input(t, "lengths", GY_I32, GY_SHAPE(gy_dim(features, 0)), NULL);
    return classifier_outputs(user, features, lengths, GY_ANY);
}

static gy_value classify_one(gy_trace *t, gy_value none, void *user) {
    (void)none;
    const model *m = user;
    gy_value features =
        gy_input(t, "features", GY_I32, GY_SHAPE(GY_ANY, FEATURES),
                 GY_OPTIONS(gy_input_options, .bounds = GY_SHAPE(m->options.window, FEATURES)));
    gy_value length = gy_dim_value(t, gy_dim(features, 0));
    gy_check(gy_greater(length, gy_int(t, 0)), "the text has no tokens");
    gy_value outputs =
        classifier_outputs(m, gy_expand_dims(features, 0),
                           gy_expand_dims(gy_cast(length, GY_I32), 0), m->options.window);
    return GY_DICT(t, {"log_probabilities", gy_squeeze(gy_get(outputs, "log_probabilities"), 0)});
}

/* clang-format off */
static const char exported_usage[] =
    "   Each run gives the classes' `log_probabilities` for one text. Its `features` are a row of\n"
    "   four numbers in the vocabulary for each of its first WINDOW tokens, after folding case.\n"
    "   A run of letters and digits has \"w:\" with its first 32, \"b:\" with its first 3, \"c:\" with\n"
    "   its first 5 and \"e:\" with its last 3. Any other character but a blank has \"w:\" with\n"
    "   itself, and three zeros. Gyre's docs/export.md has the rules beyond ASCII.\n\n"
    "   If the model was trained on rows with several labels, each class has a probability of its\n"
    "   own, and the text gets those above a half. Otherwise the probabilities add up to 1.";

#define SHARED_BY_BOTH_NETWORKS                                                                    \
    .name = "classify", .title = "Classifier", .unit = "row", .loss_unit = "nats per row",         \
    .command = CLASSIFY, .method = GY_LAZY_ADAM, .input = "features", .input_rank = 3,             \
    .read = read_rows, .is_whole = is_whole, .batches = batches, .infer = infer,                   \
    .exported = classify_one, .exported_usage = exported_usage,                                    \
    .loss = classifier_loss, .measure = classifier_measure, .predict = classifier_predict
/* clang-format on */

static const task recurrent_classify_task = {
    SHARED_BY_BOTH_NETWORKS,
    .defaults =
        {.size = 128, .window = 400, .dropout = 0.3, .rate = 0.005, .batch = 32, .holdout = 0.1},
    .epochs = 12,
};

const task classify_task = {
    SHARED_BY_BOTH_NETWORKS,
    .defaults = {.cell = CELL_NONE,
                 .size = 128,
                 .dropout = 0.2,
                 .rate = 0.005,
                 .batch = 32,
                 .holdout = 0.1},
    .with_cell = &recurrent_classify_task,
    .epochs = 8,
    .plan = plan,
    .learn = blend_learn,
    .calibrate = classifier_calibrate,
    .complete = classifier_complete,
};
