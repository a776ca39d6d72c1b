/* Both steps start from the weights that training kept, and depend on nothing but those, the data
   and the seed. So a resumed run ends as an unbroken one does.

   The first step weights the two paths to fit the held-out rows. That calibrates the probabilities,
   and puts the final loss a little below the learning curves. The second trains for four passes on
   the held-out rows, mixed with twice as many others. If it is interrupted, the same command
   repeats it. */
#include "classify/finishing.h"

#include "base/message.h"
#include "classify/networks.h"
#include "classify/row_batches.h"
#include "classify/verdicts.h"

/* Takes `count` rows at even distances, which repeats them if there are fewer. Rows are in order of
   class, and shuffled within it, so each class keeps its share. */
static void append_sample(example_list rows, int64_t count, example_list *out) {
    for (int64_t i = 0; i < count; i++) out->at[out->count++] = rows.at[i * rows.count / count];
}

/* ---- Calibrating */

typedef struct observations {
    const model *model;
    int64_t rows;
    float *paths, *weights, *answers;
    int32_t *labels;
} observations;

static void observe(void *user, const verdict *v) {
    observations *o = user;
    int64_t classes = o->model->classes.count, row = o->rows++;
    memcpy(o->paths + row * 2 * classes, v->paths, (size_t)(2 * classes) * sizeof *v->paths);
    o->weights[row] = v->example->weight;
    o->labels[row] = v->example->label;
    if (v->example->labels) mark_labels(v->example, classes, o->answers + row * classes);
}

bool classifier_calibrate(model *m, const examples *data) {
    /* Three numbers need no more logits than these. */
    enum { MOST_LOGITS = 1 << 18, FEWEST_ROWS = 500 };
    example_list held_out = ((const labelled *)data->content)->parts[HELD_OUT];
    int64_t classes = m->classes.count;
    int64_t count = least(held_out.count, most(MOST_LOGITS / classes, FEWEST_ROWS));
    example_list rows = {allocate(count, sizeof *rows.at)};
    append_sample(held_out, count, &rows);
    observations o = {m,
                      0,
                      allocate(count * 2 * classes, sizeof(float)),
                      allocate(count, sizeof(float)),
                      allocate(count * classes, sizeof(float)),
                      allocate(count, sizeof(int32_t))};
    if (!verdicts_give(m, rows, observe, &o)) return false;
    gy_tensor labels = has_several_labels(m)
                           ? (gy_tensor){GY_F32, GY_SHAPE(count, classes), o.answers}
                           : (gy_tensor){GY_I32, GY_SHAPE(count), o.labels};
    return succeeded(m,
                     blend_fit_mixture(m, (gy_tensor){GY_F32, GY_SHAPE(count, 2, classes), o.paths},
                                       labels, (gy_tensor){GY_F32, GY_SHAPE(count), o.weights}));
}

/* ---- Learning the held-out rows */

typedef struct lesson {
    const model *model;
    gy_optimizer *optimizer;
} lesson;

static gy_value take_step(gy_trace *t, gy_value batch, void *user) {
    (void)t;
    const lesson *l = user;
    blend_learn(l->model, l->optimizer, batch);
    return GY_NONE;
}

static gy_status learn_once(const model *m, example_list rows) {
    int64_t steps = batches_count(m, rows), warmup = steps / 10;
    lesson l = {m};
    gy_dataset *dataset = NULL;
    gy_iterator *batches = NULL;
    gy_trainer *trainer = NULL;
    gy_status status = gy_optimizer_new(
        m->context, "finishing", m->task->method, 0.3 * m->options.rate,
        GY_OPTIONS(gy_optimizer_options, .beta2 = &(double){0.99}, .clip_norm = 1,
                   .warmup_steps = warmup, .decay = GY_DECAY_LINEAR, .decay_steps = steps - warmup),
        &l.optimizer);
    if (status == GY_OK) status = batches_make(m, &rows, true, &dataset);
    if (status == GY_OK) status = gy_iterator_new(dataset, &batches);
    if (status == GY_OK)
        status = gy_trainer_new(m->context, batches, take_step, &l, NULL, &trainer);
    if (status == GY_OK) status = gy_trainer_train(trainer, steps);
    gy_trainer_free(trainer);
    gy_iterator_free(batches);
    gy_dataset_free(dataset);
    gy_optimizer_free(l.optimizer);
    return status;
}

/* The held-out rows come several times, to catch up with the others, and twice as many of the
   others come between them, so that those are not forgotten. */
bool classifier_complete(model *m, const examples *data) {
    enum { PASSES = 4, FEWEST_STEPS = 20, MOST_STEPS = 6000 };
    const example_list *parts = ((const labelled *)data->content)->parts;
    /* Someone who asks for a short run does not want this to make it long. */
    const options *o = &m->options;
    int64_t steps = o->steps ? least(o->steps / 2, MOST_STEPS) : MOST_STEPS;
    if (o->epochs) steps = least(steps, o->epochs * data->steps_per_epoch / 2);
    int64_t allowed = most(steps, FEWEST_STEPS) * o->batch / 3;
    int64_t fresh = least(PASSES * parts[HELD_OUT].count, allowed), old = 2 * fresh;
    example_list rows = {allocate(fresh + old, sizeof *rows.at)};
    append_sample(parts[HELD_OUT], fresh, &rows);
    append_sample(parts[TRAINING], old, &rows);
    return succeeded(m, learn_once(m, rows));
}
