/* conllu-tagger TRAIN TEST: a bidirectional LSTM learns parts of speech from one CoNLL-U file, and
   is tested on another. Sentences are ragged rows, padded batch by batch; one compiled loop serves
   all their lengths. */
#include <inttypes.h>
#include <locale.h>
#include <wctype.h>

#include <gyre/gyre.h>

#include "conllu.h"

enum { WIDTH = 64, UNITS = 96, BATCH = 16, EPOCHS = 12 };

/* ---- Features. Most of what tells the tag of an unknown word is in its ending and its case. */

enum { WORD, LAST_THREE, LAST_TWO, SHAPE, FEATURES };

/* Numbers the features of the training file from 1, by their hashes. All others are 0. */
enum { SLOTS = 1 << 20 };
typedef struct vocabulary {
    uint64_t hashes[SLOTS];
    int32_t numbers[SLOTS], count;
} vocabulary;

static int32_t number_of(vocabulary *v, uint64_t hash, bool learns) {
    size_t slot = (size_t)(hash >> 32) % SLOTS;
    while (v->numbers[slot] && v->hashes[slot] != hash) slot = (slot + 1) % SLOTS;
    if (!v->numbers[slot] && learns && v->count < SLOTS / 2) {
        v->hashes[slot] = hash;
        v->numbers[slot] = ++v->count;
    }
    return v->numbers[slot];
}

static uint64_t mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

static void describe(vocabulary *v, const wchar_t *form, bool learns, int32_t *features) {
    uint64_t hashes[FEATURES];
    for (int f = 0; f < FEATURES; f++) hashes[f] = mix(1, (uint64_t)f << 32);
    wint_t last_kind = 0;
    for (size_t left = wcslen(form); left > 0; left--) {
        wint_t c = (wint_t)*form++, kind = iswupper(c)   ? 'X'
                                           : iswalpha(c) ? 'x'
                                           : iswdigit(c) ? '0'
                                                         : c;
        hashes[WORD] = mix(hashes[WORD], towlower(c));
        if (left <= 3) hashes[LAST_THREE] = mix(hashes[LAST_THREE], towlower(c));
        if (left <= 2) hashes[LAST_TWO] = mix(hashes[LAST_TWO], towlower(c));
        if (kind != last_kind) hashes[SHAPE] = mix(hashes[SHAPE], kind); /* "McCoy" is XxXx */
        last_kind = kind;
    }
    for (int f = 0; f < FEATURES; f++) features[f] = number_of(v, hashes[f], learns);
}

/* ---- A file as ragged rows */

typedef struct corpus {
    int32_t *features, *tags;
    int64_t *offsets; /* where each sentence starts, and where the last one ends */
    int64_t words, sentences, capacity;
} corpus;

static void *resize(void *memory, int64_t count, size_t size) {
    memory = realloc(memory, (size_t)count * size);
    if (memory) return memory;
    (void)fputs("conllu-tagger: out of memory\n", stderr);
    exit(1);
}

static bool read_corpus(const char *path, vocabulary *v, bool learns, corpus *c) {
    static conllu_reader reader;
    conllu_open(&reader, path);
    for (conllu_word word; conllu_next(&reader, &word);) {
        if (c->words == c->capacity) {
            c->capacity = 2 * c->capacity + 1024;
            c->features = resize(c->features, c->capacity * FEATURES, sizeof *c->features);
            c->tags = resize(c->tags, c->capacity, sizeof *c->tags);
            c->offsets = resize(c->offsets, c->capacity + 1, sizeof *c->offsets);
        }
        if (word.starts_sentence) c->offsets[c->sentences++] = c->words;
        describe(v, word.form, learns, c->features + c->words * FEATURES);
        c->tags[c->words++] = word.tag;
        c->offsets[c->sentences] = c->words;
    }
    conllu_close(&reader);
    if (reader.error[0])
        (void)fprintf(stderr, "conllu-tagger: %s\n", reader.error);
    else if (c->words == 0)
        (void)fprintf(stderr, "conllu-tagger: %s: has no words\n", path);
    return !reader.error[0] && c->words > 0;
}

static void corpus_free(corpus *c) {
    free(c->features);
    free(c->tags);
    free(c->offsets);
}

/* Batches of ({"features": [B, T, FEATURES], "lengths": [B]}, tags [B, T]). */
static gy_status batches_of(gy_context *context, const corpus *c, bool shuffled,
                            gy_iterator **out) {
    const gy_field values[] = {{"0/features", {GY_I32, GY_SHAPE(c->words, FEATURES), c->features}},
                               {"1", {GY_I32, GY_SHAPE(c->words), c->tags}}};
    gy_tensor offsets = {GY_I64, GY_SHAPE(c->sentences + 1), c->offsets};
    gy_dataset *sentences;
    gy_status status = gy_dataset_from_ragged(context, values, 2, offsets, NULL, NULL, &sentences);
    if (status != GY_OK) return status;
    if (shuffled) gy_dataset_shuffle(sentences, NULL);
    gy_dataset_padded_batch(sentences, BATCH, &(gy_pad_rule){"0/features", "0/lengths"}, 1, NULL);
    status = gy_iterator_new(sentences, out);
    gy_dataset_free(sentences);
    return status;
}

/* ---- The model */

static gy_value tag_scores(gy_trace *t, gy_value x, void *user) {
    const vocabulary *v = user;
    gy_value each = gy_embedding(gy_get(x, "features"), "features", v->count + 1, WIDTH, NULL);
    /* Dropping whole features in training prepares it for those that it has never seen. */
    each = gy_dropout(each, 0.3, GY_OPTIONS(gy_dropout_options, .shared = GY_AXES(-1)));
    gy_value both = gy_bidirectional_dynamic_rnn(
        t, gy_lstm_cell(t, "forward", UNITS, NULL), gy_lstm_cell(t, "backward", UNITS, NULL),
        gy_reduce_sum(each, GY_AXES(2)), GY_NONE, GY_NONE,
        GY_OPTIONS(gy_rnn_options, .lengths = gy_get(x, "lengths")));
    return gy_dense(gy_dropout(gy_concat(gy_at(both, 0), -1), 0.3, NULL), "tags", CONLLU_TAGS,
                    NULL);
}

static gy_value real_words(gy_trace *t, gy_value scores_and_batch, void *user) {
    (void)t, (void)user;
    gy_value x = gy_at(gy_at(scores_and_batch, 1), 0);
    return gy_sequence_mask(gy_get(x, "lengths"), gy_dim(gy_at(scores_and_batch, 0), 1));
}

static bool train_and_test(vocabulary *v, const corpus *train, const corpus *test) {
    gy_context *context;
    gy_data training = {sizeof training}, testing = {sizeof testing};
    gy_optimizer *adam = NULL;
    gy_model *model = NULL;
    const gy_optimizer_options *schedule =
        GY_OPTIONS(gy_optimizer_options, .decay = GY_DECAY_COSINE,
                   .decay_steps = EPOCHS * ((train->sentences + BATCH - 1) / BATCH));
    const gy_fit_options *show_progress = GY_OPTIONS(
        gy_fit_options, .controller = GY_OPTIONS(gy_controller_options, .progress = true));

    gy_status s = gy_context_new(NULL, &context);
    if (s == GY_OK) s = batches_of(context, train, true, &training.iterator);
    if (s == GY_OK) s = batches_of(context, test, false, &testing.iterator);
    if (s == GY_OK) s = gy_optimizer_new(context, "adam", GY_LAZY_ADAM, 5e-3, schedule, &adam);
    if (s == GY_OK)
        s = gy_model_new(context, tag_scores, v, GY_OPTIONS(gy_model_options, .mask = real_words),
                         &model);
    if (s == GY_OK) s = gy_model_add_loss(model, "", gy_cross_entropy, 1);
    if (s == GY_OK) s = gy_model_add_metric(model, "", "accuracy", gy_metric_accuracy, false);
    if (s == GY_OK)
        s = gy_model_fit(model, adam, &training, GY_OPTIONS(gy_data_options, .epochs = EPOCHS),
                         show_progress);
    if (s == GY_OK) s = gy_model_evaluate(model, &testing, NULL);

    if (s == GY_OK)
        printf("tested on %" PRId64 " words in %" PRId64 " sentences\ntest accuracy %.4f\n",
               test->words, test->sentences, gy_model_number(model, "accuracy"));
    else
        (void)fprintf(stderr, "conllu-tagger: %s\n", gy_context_message(context));
    gy_model_free(model);
    gy_optimizer_free(adam);
    gy_iterator_free(training.iterator);
    gy_iterator_free(testing.iterator);
    gy_context_free(context);
    return s == GY_OK;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        (void)fputs("usage: conllu-tagger TRAIN.conllu[.gz] TEST.conllu[.gz]\n", stderr);
        return 2;
    }
    if (!setlocale(LC_CTYPE, "C.UTF-8") && !setlocale(LC_CTYPE, "en_US.UTF-8")) {
        (void)fputs("conllu-tagger: the system has no UTF-8 locale\n", stderr);
        return 1;
    }
    static vocabulary v;
    corpus train = {0}, test = {0};
    bool done = read_corpus(argv[1], &v, true, &train) && read_corpus(argv[2], &v, false, &test) &&
                train_and_test(&v, &train, &test);
    corpus_free(&train);
    corpus_free(&test);
    return !done;
}
