/* `tagger`: a bidirectional LSTM that tags parts of speech. Its batches are ragged, and its
   embedding is large enough that only a sparse gradient will do. */
#include <stdlib.h>
#include <string.h>

#include "workload.h"

enum { WORDS = 50000, TAGS = 17, EMBEDDING = 64, UNITS = 128, BATCH = 32 };

static lstm_weights forward = {"wxf", "whf", "bf"}, backward = {"wxb", "whb", "bb"};

/* Numbers strings in the order in which they first come. */
enum { SLOTS = 2 * WORDS };

typedef struct vocabulary {
    int32_t count;
    const char *strings[SLOTS];
    int32_t numbers[SLOTS];
} vocabulary;

static int32_t number_of(vocabulary *v, const char *string, int32_t limit) {
    uint32_t slot = 0;
    for (const char *c = string; *c; c++) slot = (slot * 131 + (uint8_t)*c) % SLOTS;
    while (v->strings[slot] && strcmp(v->strings[slot], string) != 0) slot = (slot + 1) % SLOTS;
    if (!v->strings[slot]) {
        if (v->count == limit) die("the treebank has more than %d words or %d tags", WORDS, TAGS);
        v->strings[slot] = string;
        v->numbers[slot] = v->count++;
    }
    return v->numbers[slot];
}

/* Cuts a line of CoNLL-U into columns. False if it is a comment, or stands for no single word. */
static bool parse_word(char *line, const char **word, const char **tag) {
    char *rest, *id = strtok_r(line, "\t", &rest);
    if (!id || id[strspn(id, "0123456789")]) return false;
    *word = strtok_r(NULL, "\t", &rest);
    strtok_r(NULL, "\t", &rest);
    *tag = strtok_r(NULL, "\t", &rest);
    if (!*tag) die("a word of the treebank has no tag");
    return true;
}

static gy_dataset *read_sentences(gy_context *context) {
    char *text = read_data("ewt-dev.conllu.gz"), *rest;
    int64_t lines = 1, tokens = 0, sentences = 0;
    for (const char *c = text; *c; c++) lines += *c == '\n';
    int32_t *x = allocate(2 * lines, sizeof *x), *y = x + lines;
    int64_t *offsets = allocate(lines + 1, sizeof *offsets);
    vocabulary *words = allocate(1, sizeof *words), *tags = allocate(1, sizeof *tags);

    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        const char *word, *tag;
        if (!parse_word(line, &word, &tag)) continue;
        if (strcmp(line, "1") == 0) offsets[sentences++] = tokens;
        x[tokens] = number_of(words, word, WORDS);
        y[tokens++] = number_of(tags, tag, TAGS);
    }
    offsets[sentences] = tokens;

    gy_field fields[] = {{"x", {GY_I32, GY_SHAPE(tokens), x}},
                         {"y", {GY_I32, GY_SHAPE(tokens), y}}};
    gy_tensor starts = {GY_I64, GY_SHAPE(sentences + 1), offsets};
    gy_dataset *dataset;
    require(context, gy_dataset_from_ragged(context, fields, 2, starts, x, free, &dataset));
    free(tags);
    free(words);
    free(offsets);
    free(text);
    return dataset;
}

static gy_iterator *load(gy_context *context) {
    add_uniform(context, "emb", 1, GY_SHAPE(WORDS, EMBEDDING), 1);
    add_lstm(context, &forward, 2, EMBEDDING, UNITS);
    add_lstm(context, &backward, 4, EMBEDDING, UNITS);
    add_matrix(context, "wo", 6, 2 * UNITS, TAGS, 1);
    add_filled(context, "bo", TAGS, 0);

    gy_dataset *sentences = read_sentences(context);
    gy_dataset_padded_batch(sentences, BATCH, &(gy_pad_rule){"x", "lengths"}, 1,
                            GY_OPTIONS(gy_batch_options, .drop_remainder = true));
    return cycle_dataset(context, sentences);
}

static gy_value loss(gy_trace *t, gy_value batch) {
    gy_value x = gy_gather(weight(t, "emb"), 0, gy_get(batch, "x"));
    gy_value lengths = gy_get(batch, "lengths");
    gy_value both =
        gy_bidirectional_dynamic_rnn(t, lstm_cell(&forward), lstm_cell(&backward), x, GY_NONE,
                                     GY_NONE, GY_OPTIONS(gy_rnn_options, .lengths = lengths));
    gy_value logits = affine(t, gy_concat(gy_at(both, 0), -1), "wo", "bo");
    gy_value real = gy_sequence_mask(lengths, gy_dim(x, 1));
    return gy_cross_entropy(logits, gy_get(batch, "y"), GY_OPTIONS(gy_loss_options, .mask = real));
}

const workload tagger_workload = {"tagger", load, loss, GY_SGD, 0.5, 62};
