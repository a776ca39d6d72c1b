/* The task `tag`, which gives each word of a sentence a tag. It sums the embeddings of each word's
   features, and runs bidirectional layers over them.

   In training, a feature that occurs n times is hidden with the probability 2 / (2 + n), which
   prepares the model for words that it has not seen, and half of --dropout applies to whole
   features. There are no pretrained embeddings. For span tags, the network also learns whether a
   span continues after each word, and decoding uses that too. The held-out part is evaluated in
   every second epoch, and its Brier score chooses the best weights and decides early stopping.

   The probability that `predict` prints is the network's for that tag, whatever the scheme of spans
   allows. Targets are smoothed by 0.03, so it seldom passes 0.99. Sentences are numbered from 1. If
   each row of a table is a sentence, the number is that of the row below the header, and an empty
   row gets no line. */
#include <math.h>

#include "base/message.h"
#include "tag/tag_report.h"
#include "tag/word_features.h"
#include "tasks/like_lengths.h"
#include "tasks/tasks.h"
#include "write/kept_columns.h"
#include "write/results.h"

/* ---- Batches */

static int64_t count_tagged(const tagged *data, part p) {
    int64_t count = 0;
    for (const passage *at = data->parts[p].at; at < data->parts[p].at + data->parts[p].count; at++)
        for (int32_t i = at->start; i < at->start + at->length; i++)
            count += data->classes[i] != NO_TAG;
    return count;
}

static bool read_sentences(model *m, const char *path, bool learns, examples *out) {
    tagged *data = allocate(1, sizeof *data);
    if (!tagged_read(m, path, learns ? FOR_LEARNING : FOR_EVALUATING, data)) return false;
    batch_count counts[] = {{m->options.batch}, {m->options.batch}};
    uint64_t fingerprint = 0;
    for (int p = TRAINING; p <= HELD_OUT; p++)
        for (int64_t i = 0; i < data->parts[p].count; i++) {
            batch_count_add(&counts[p], data->parts[p].at[i].length);
            fingerprint += data->parts[p].at[i].full_hash;
        }
    *out = (examples){data,
                      learns ? count_tagged(data, TRAINING) : 0,
                      count_tagged(data, HELD_OUT),
                      counts[TRAINING].batches,
                      counts[HELD_OUT].batches,
                      fingerprint};
    return true;
}

static bool is_whole(const model *m) {
    return m->classes.count >= 2 && m->classes.count <= MOST_TAGS + 1 && m->vocabulary.count > 0 &&
           lexicon_open(m, &(lexicon){0});
}

/* A tagger gains most in the last steps, when the rate is low, and until then its held-out figures
   are noisy. With an evaluation in every second epoch, that noise seldom ends a run early. */
static schedule plan(const model *m, const examples *data) {
    enum { SHORTEST = 40, LONGEST = 3000 };
    bool has_length = m->options.steps || m->options.epochs;
    return (schedule){
        .interval = has_length ? 0 : least(most(2 * data->steps_per_epoch, SHORTEST), LONGEST)};
}

static gy_status give_passage(const tagged *data, passage p, gy_tensor *tensors) {
    tensors[0].shape.dims[0] = tensors[1].shape.dims[0] = p.length;
    tensors[0].data = data->corpus.words.at + p.start;
    tensors[1].data = data->states + p.start;
    return GY_OK;
}

static gy_status give_training(void *user, void **state, int64_t pass, int64_t index,
                               gy_tensor *tensors) {
    (void)state, (void)pass;
    return give_passage(user, ((const tagged *)user)->parts[TRAINING].at[index], tensors);
}

static gy_status give_held_out(void *user, void **state, int64_t pass, int64_t index,
                               gy_tensor *tensors) {
    (void)state, (void)pass;
    return give_passage(user, ((const tagged *)user)->parts[HELD_OUT].at[index], tensors);
}

typedef struct lookup {
    const model *model;
    const tagged *data;
    part part;
} lookup;

/* New text has words that the model has not seen, and training has none. So in training, a feature
   that occurs n times is hidden with the probability a / (a + n). One draw serves all features of a
   word, so the rarest go first, and what is left looks like a new word. */
static gy_value hide_rare(gy_trace *t, const lookup *l, gy_value features) {
    gy_value uses = gy_constant(
        t, (gy_tensor){GY_F32, GY_SHAPE(l->model->vocabulary.count + 1), l->data->uses});
    gy_value a = gy_scalar(t, 2);
    gy_value draws =
        gy_random_uniform(t, GY_F32, GY_SHAPE(gy_dim(features, 0), gy_dim(features, 1), 1));
    gy_value chances = gy_div(a, gy_add(a, gy_gather(uses, 0, features)));
    return gy_where(gy_less(draws, chances), gy_int(t, 0), features);
}

static gy_value look_up_features(gy_trace *t, gy_value batch, void *user) {
    const lookup *l = user;
    gy_value all =
        gy_constant(t, (gy_tensor){GY_I32, GY_SHAPE(l->data->corpus.spellings.count, WORD_FEATURES),
                                   l->data->features});
    gy_value features = gy_gather(all, 0, gy_get(batch, "words"));
    return GY_DICT(t, {"features", l->part == TRAINING ? hide_rare(t, l, features) : features},
                   {"lengths", gy_get(batch, "lengths")}, {"states", gy_get(batch, "states")});
}

static gy_status batches(const model *m, const examples *all, part p, gy_dataset **out) {
    tagged *data = all->content;
    const gy_spec spec[] = {{"words", GY_I32, GY_SHAPE(GY_ANY)},
                            {"states", GY_I32, GY_SHAPE(GY_ANY)}};
    const gy_pad_rule padding[] = {{"words", "lengths"}, {"states", NULL, NO_TAG}};
    gy_status status = gy_dataset_from_callback(
        m->context, spec, COUNT(spec), p == TRAINING ? give_training : give_held_out, data, NULL,
        GY_OPTIONS(gy_callback_options, .length = data->parts[p].count), out);
    if (status == GY_OK && p == TRAINING) status = gy_dataset_shuffle(*out, NULL);
    if (status == GY_OK)
        status = batch_like_lengths(*out, m->options.batch, padding, COUNT(padding));
    return status == GY_OK ? gy_dataset_map(*out, look_up_features, &(lookup){m, data, p}) : status;
}

/* ---- The network */

static gy_value embed(gy_trace *t, const model *m, gy_value features) {
    int64_t size = m->options.size;
    const gy_var_options *initial =
        GY_OPTIONS(gy_var_options, .initializer = GY_INIT_NORMAL, .scale = 0.05);
    gy_value each = gy_embedding(features, WEIGHTS "/embedding", m->vocabulary.count + 1, size,
                                 GY_OPTIONS(gy_embedding_options, .table = initial));
    gy_value known = gy_cast(gy_greater(features, gy_int(t, 0)), GY_F32);
    gy_value counts = gy_dropout(known, m->options.dropout / 2, NULL);
    gy_value sum = gy_reduce_sum(gy_mul(each, gy_expand_dims(counts, -1)), GY_AXES(2));
    /* That a word is unknown tells something too: it is more often a name than a preposition. */
    return gy_add(sum, gy_dense(known, WEIGHTS "/known", size, NULL));
}

/* Describes each word by its own embedding, and by what the layers make of its sentence. */
static gy_value in_context(gy_trace *t, const model *m, gy_value features, gy_value lengths) {
    const options *o = &m->options;
    gy_value words = gy_dropout(embed(t, m, features), o->dropout, NULL), x = words;
    for (int64_t i = 0; i < o->layers; i++) {
        gy_value both = gy_bidirectional_dynamic_rnn(
            t, model_cell(t, m, "forward", i), model_cell(t, m, "backward", i), x, GY_NONE, GY_NONE,
            GY_OPTIONS(gy_rnn_options, .lengths = lengths));
        x = gy_dropout(gy_concat(gy_at(both, 0), -1), o->dropout, NULL);
    }
    return gy_concat(GY_TUPLE(t, x, words), -1);
}

/* The log-probabilities of the states, which `tagged_states` explains. */
static gy_value state_logs(const model *m, gy_value context) {
    gy_value logits = gy_dense(context, WEIGHTS "/output", tagged_states(m), NULL);
    return gy_log_softmax(logits, -1);
}

static gy_value class_logs(const model *m, gy_value logs) {
    if (!tagged_scheme(m)) return logs;
    gy_value halves = gy_split(logs, -1, 2);
    return gy_logaddexp(gy_at(halves, 0), gy_at(halves, 1));
}

/* The loss rises with a few confident mistakes while the tags are still getting better. Brier's
   score, the squared error of the probabilities, is bounded, and so follows the accuracy. */
static void record_metrics(const model *m, gy_value logs, gy_value tags, gy_value has_tag) {
    const gy_metric_options *tagged_only = GY_OPTIONS(gy_metric_options, .mask = has_tag);
    const gy_loss_options *each =
        GY_OPTIONS(gy_loss_options, .reduction = GY_LOSS_EACH, .mask = has_tag);
    gy_value errors = gy_sub(gy_exp(logs), gy_one_hot(tags, m->classes.count, GY_F32));
    gy_metric_mean("loss", gy_cross_entropy(logs, tags, each), tagged_only);
    gy_metric_mean("brier", gy_reduce_sum(gy_square(errors), GY_AXES(-1)), tagged_only);
    gy_metric_accuracy("accuracy", logs, tags, tagged_only);
}

static gy_value loss(gy_trace *t, gy_value batch, void *user) {
    enum { USUAL_LENGTH = 16 };
    const model *m = user;
    gy_value logs =
        state_logs(m, in_context(t, m, gy_get(batch, "features"), gy_get(batch, "lengths")));
    gy_value states = gy_get(batch, "states"), has_tag = gy_greater_equal(states, gy_int(t, 0));
    record_metrics(m, class_logs(m, logs), gy_mod(states, gy_int(t, m->classes.count)), has_tag);
    /* Not the mean: a word in a batch of short sentences should count no more than any other. */
    gy_value sum = gy_cross_entropy(logs, states,
                                    GY_OPTIONS(gy_loss_options, .reduction = GY_LOSS_SUM,
                                               .mask = has_tag, .label_smoothing = 0.03));
    return gy_div(sum, gy_scalar(t, (double)(m->options.batch * USUAL_LENGTH)));
}

/* From "features" [B, T, WORD_FEATURES] and "lengths" [B] to "state_logs" [B, T, states]. */
static gy_value infer(gy_trace *t, gy_value none, void *user) {
    (void)none;
    gy_value features =
        gy_input(t, "features", GY_I32, GY_SHAPE(GY_ANY, GY_ANY, WORD_FEATURES), NULL);
    gy_value lengths = gy_input(t, "lengths", GY_I32, GY_SHAPE(gy_dim(features, 0)), NULL);
    return GY_DICT(t, {"state_logs", state_logs(user, in_context(t, user, features, lengths))});
}

static gy_value tag_one(gy_trace *t, gy_value none, void *user) {
    (void)none;
    const model *m = user;
    gy_value features = gy_input(
        t, "features", GY_I32, GY_SHAPE(GY_ANY, WORD_FEATURES),
        GY_OPTIONS(gy_input_options, .bounds = GY_SHAPE(m->options.window, WORD_FEATURES)));
    gy_value length = gy_cast(gy_dim_value(t, gy_dim(features, 0)), GY_I32);
    gy_value context = in_context(t, m, gy_expand_dims(features, 0), gy_expand_dims(length, 0));
    return GY_DICT(t, {"log_probabilities", class_logs(m, state_logs(m, gy_squeeze(context, 0)))});
}

/* ---- Using a model */

static bool measure(model *m, const examples *all, cJSON *results, buffer *page) {
    const tagged *data = all->content;
    chosen_tag *chosen;
    if (!tag_held_out(m, data, &chosen)) return false;
    tag_scores counts = score_tags(m, data, chosen);
    add_tag_figures(m, data, chosen, &counts, results);
    if (page)
        add_tag_report(m, data, chosen, &counts, page);
    else
        add_type_figures(&counts, results);
    return true;
}

static bool predict(model *m, const char *path) {
    tagged data = {0};
    chosen_tag *chosen;
    const corpus *c = &data.corpus;
    kept_columns kept;
    if (!tagged_read(m, path, FOR_PREDICTING, &data) ||
        !kept_choose(c->table, m->options.keep, &kept) || !tag_held_out(m, &data, &chosen))
        return false;
    static const char *const headings[] = {"sentence", "word", "tag", "probability"};
    kept_print_header(&kept, headings, COUNT(headings));
    for (int64_t sentence = 0, i = 0; sentence < c->ends.count; sentence++)
        for (; i < c->ends.at[sentence]; i++) {
            if (c->table) kept_print_row(&kept, c->rows.at[i]);
            printf("%" PRId64 ",", 1 + (c->is_numbered_by_row ? c->rows.at[i] : sentence));
            print_cell(corpus_word(c, i), ',');
            print_cell(m->classes.at[chosen[i].class], ',');
            printf("%.6f\n", (double)expf(chosen[i].chosen_log));
        }
    return true;
}

const task tag_task = {
    .name = "tag",
    .title = "Tagger",
    .unit = "word",
    .loss_unit = "nats per word",
    .command = TAG,
    .defaults = {.cell = CELL_GRU,
                 .size = 96,
                 .window = 128,
                 .dropout = 0.4,
                 .rate = 0.005,
                 .batch = 16,
                 .holdout = 0.1},
    .epochs = 20,
    .best_metric = "brier",
    .method = GY_LAZY_ADAM,
    .read = read_sentences,
    .is_whole = is_whole,
    .input = "features",
    .input_rank = 3,
    .plan = plan,
    .batches = batches,
    .loss = loss,
    .infer = infer,
    .exported = tag_one,
    .exported_usage =
        "   Each run gives the classes' `log_probabilities` for each word of a sentence of up to\n"
        "   WINDOW words. Its `features` are a row of 12 numbers in the vocabulary for each word:\n"
        "   \"w:\" with the word, if it is not in lower case; \"l:\" with its lower case; \"s:\" "
        "with\n"
        "   its shape; \"b:\" with the first 1 to 4 characters of its lower case; and \"e:\" with "
        "the\n"
        "   last 1 to 5. Gyre's docs/tag.md has the exact rules.",
    .measure = measure,
    .predict = predict,
};
