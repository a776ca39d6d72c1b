/* A term's value in a text is its TF-IDF: (1 + the log of its count) times its rarity, which grows
   with the log of how few texts have it. Term 0 stands for an unknown pair, and has the rarity 0.
   The words and their runs of letters come next, and the pairs last.

   Runs have 2 to 5 letters, and a new word has the runs of its beginning and its ending. There is
   room for 16,384 to 524,288 terms, more for much text and few classes, and rarer ones are
   ignored. */
#include "classify/tf_idf.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/unicode.h"
#include "classify/words.h"
#include "model/folder.h"

typedef LIST(int32_t) number_list;

struct term_tables {
    /* Feature i has the terms spellings[starts[i]] up to spellings[starts[i + 1] - 1]. */
    number_list starts, spellings;
    LIST(int64_t) pairs; /* in rising order, as `pair_key` gives them */
    LIST(float) rarities, shares;
};

static int64_t pair_key(const model *m, int64_t first, int64_t second) {
    return first * (m->vocabulary.count + 1) + second;
}

/* ---- Choosing the terms */

enum { SHORTEST_RUN = 2, LONGEST_RUN = 5, MOST_LETTERS = 20 };

/* A word has many runs, which would drown the word itself and its pairs without these factors. */
static const double word_factor = 1.5, pair_factor = 1.8;

/* Appends the runs of a feature's letters. A space marks where a word begins or ends. Only whole
   words add to `runs`; a beginning or an ending uses those that are there. */
static void spell(const char *feature, names *runs, number_list *out) {
    char kind = *feature;
    char *text = format("%s%s%s", kind == 'e' ? "" : " ", feature + 2,
                        kind == 'w' || kind == 'e' ? " " : "");
    const char *borders[MOST_LETTERS + 3] = {text};
    int count = 0;
    for (const char *at = text; *at && count < MOST_LETTERS + 2; borders[++count] = at)
        next_character(&at);
    bool is_one_letter = kind == 'w' && count <= 3;
    for (int length = SHORTEST_RUN; kind != 'p' && !is_one_letter && length <= LONGEST_RUN;
         length++)
        for (int i = 0; i + length <= count; i++) {
            char run[4 * LONGEST_RUN + 1] = "";
            memcpy(run, borders[i], (size_t)(borders[i + length] - borders[i]));
            int32_t number = kind == 'w' ? names_add(runs, run) : names_find(runs, run);
            if (number >= 0) PUSH(*out, number);
        }
    release(text);
}

/* Every term that the vocabulary can give, and for each feature the list of its terms. A whole word
   is entered as its feature with a tab in front, which no run has. */
typedef struct candidates {
    names terms;
    number_list *lists;
} candidates;

static candidates list_candidates(const model *m) {
    candidates c = {.lists = allocate(m->vocabulary.count + 1, sizeof *c.lists)};
    for (int words = 1; words >= 0; words--)
        for (int64_t i = 0; i < m->vocabulary.count; i++) {
            const char *feature = m->vocabulary.at[i];
            if ((*feature == 'w') != words) continue;
            char *whole = format("\t%s", feature);
            if (words) PUSH(c.lists[i + 1], names_add(&c.terms, whole));
            release(whole);
            spell(feature, &c.terms, &c.lists[i + 1]);
        }
    return c;
}

/* The features whose terms a token has: its word if that is known, and otherwise its longer known
   beginning and its ending. `spelled_features` does the same in the network. */
static void choose_features(const int32_t *token, int32_t *chosen) {
    chosen[0] = token[WORD] ? token[WORD] : token[LONG_START] ? token[LONG_START] : token[START];
    chosen[1] = token[WORD] ? 0 : token[ENDING];
}

/* In how many of a sample of the texts each term occurs. */
typedef struct frequencies {
    int64_t texts;
    LIST(int64_t) counts; /* of the candidates, and then of the pairs */
    LIST(int64_t) pairs;
} frequencies;

static int by_key(const void *first, const void *second) {
    int64_t a = *(const int64_t *)first, b = *(const int64_t *)second;
    return (a > b) - (a < b);
}

static frequencies count_texts(const model *m, const candidates *c, example_list rows) {
    /* So many tokens are enough to tell which terms are worth keeping. */
    enum { SAMPLED_TOKENS = 1 << 21, ROW_BITS = 24 };
    _Static_assert(MOST_ROWS < 1 << ROW_BITS, "a pair's key and its row share a number");
    int64_t tokens = 0;
    for (int64_t row = 0; row < rows.count; row++) tokens += rows.at[row].length;
    frequencies f = {0};
    RESERVE(f.counts, c->terms.count);
    for (int64_t i = 0; i < c->terms.count; i++) PUSH(f.counts, 0);
    int64_t *last_text = allocate(c->terms.count, sizeof *last_text);
    LIST(int64_t) found = {0};
    for (int64_t row = 0; row < rows.count; row += divide_up(tokens, SAMPLED_TOKENS)) {
        f.texts++;
        for (int64_t i = 0; i < rows.at[row].length; i++) {
            const int32_t *token = rows.at[row].features + i * FEATURES;
            if (i > 0 && token[WORD] && token[WORD - FEATURES])
                PUSH(found, pair_key(m, token[WORD - FEATURES], token[WORD]) << ROW_BITS | row);
            int32_t chosen[2];
            choose_features(token, chosen);
            for (int k = 0; k < 2; k++)
                for (int64_t n = 0; n < c->lists[chosen[k]].count; n++) {
                    int32_t term = c->lists[chosen[k]].at[n];
                    f.counts.at[term] += last_text[term] != f.texts;
                    last_text[term] = f.texts;
                }
        }
    }
    if (found.count) qsort(found.at, (size_t)found.count, sizeof *found.at, by_key);
    for (int64_t i = 0; i < found.count; i++) {
        if (i == 0 || found.at[i] >> ROW_BITS != found.at[i - 1] >> ROW_BITS) {
            PUSH(f.pairs, found.at[i] >> ROW_BITS);
            PUSH(f.counts, 0);
        }
        f.counts.at[f.counts.count - 1] += i == 0 || found.at[i] != found.at[i - 1];
    }
    release(found.at);
    release(last_text);
    return f;
}

/* Sets the counts of all but the `limit` commonest terms to 0. Of equally common ones the first
   stay, so pairs give way to the rest. */
static void keep_commonest(frequencies *f, int64_t limit) {
    int64_t *having = allocate(f->texts + 1, sizeof *having), fewest = f->texts;
    for (int64_t i = 0; i < f->counts.count; i++) having[f->counts.at[i]]++;
    for (; fewest > 0 && having[fewest] <= limit; fewest--) limit -= having[fewest];
    for (int64_t *count = f->counts.at; count < f->counts.at + f->counts.count; count++)
        if (*count < fewest || (*count == fewest && limit-- <= 0)) *count = 0;
    release(having);
}

const term_tables *terms_learn(model *m, example_list rows, int64_t limit) {
    candidates c = list_candidates(m);
    frequencies f = count_texts(m, &c, rows);
    keep_commonest(&f, limit);

    term_tables *tables = allocate(1, sizeof *tables);
    int32_t *numbers = allocate(c.terms.count, sizeof *numbers);
    PUSH(tables->rarities, 0);
    PUSH(tables->shares, 1);
    for (int64_t i = 0; i < f.counts.count; i++) {
        if (f.counts.at[i] == 0) continue;
        bool is_pair = i >= c.terms.count;
        if (is_pair) PUSH(tables->pairs, f.pairs.at[i - c.terms.count]);
        if (!is_pair) numbers[i] = (int32_t)tables->rarities.count;
        PUSH(tables->shares, (float)f.counts.at[i] / (float)f.texts);
        double factor = is_pair ? pair_factor : *c.terms.at[i] == '\t' ? word_factor : 1;
        PUSH(tables->rarities,
             (float)(factor * (1 + log((double)(f.texts + 1) / (double)(f.counts.at[i] + 1)))));
    }
    int64_t longest = 1;
    for (int64_t i = 0; i <= m->vocabulary.count; i++) {
        PUSH(tables->starts, (int32_t)tables->spellings.count);
        for (const int32_t *n = c.lists[i].at; n && n < c.lists[i].at + c.lists[i].count; n++)
            if (numbers[*n]) PUSH(tables->spellings, numbers[*n]);
        longest = most(longest, tables->spellings.count - tables->starts.at[i]);
        release(c.lists[i].at);
    }
    PUSH(tables->starts, (int32_t)tables->spellings.count);
    /* With these last entries, no table is empty and every search ends within its table. */
    PUSH(tables->spellings, 0);
    PUSH(tables->pairs, INT64_MAX);
    release(f.counts.at);
    release(f.pairs.at);

    cJSON_AddNumberToObject(m->facts, "terms", (double)tables->rarities.count);
    cJSON_AddNumberToObject(m->facts, "pairs", (double)tables->pairs.count);
    cJSON_AddNumberToObject(m->facts, "spellings", (double)tables->spellings.count);
    cJSON_AddNumberToObject(m->facts, "longest_spelling", (double)longest);
    return tables;
}

/* ---- The network */

/* 0 if the fact is no size. */
static int64_t size_called(const model *m, const char *name) {
    double size = json_number(m->facts, name);
    return size >= 1 && size <= 1 << 24 ? (int64_t)size : 0;
}

int64_t terms_count(const model *m) { return size_called(m, "terms"); }

bool terms_are_whole(const model *m) {
    return size_called(m, "pairs") && size_called(m, "pairs") <= terms_count(m) &&
           size_called(m, "spellings") && size_called(m, "longest_spelling");
}

static gy_value fixed(gy_trace *t, const char *name, gy_dtype dtype, int64_t size,
                      const void *data) {
    return gy_read(t, gy_parameter(t, name, dtype, GY_SHAPE(size),
                                   GY_OPTIONS(gy_var_options, .data = data, .frozen = true)));
}

static gy_value feature(gy_value features, int kind) {
    return gy_squeeze(gy_slice(features, 2, kind, 1), 2);
}

/* [B, T, 2]: what `choose_features` gives for each token. */
static gy_value spelled_features(gy_trace *t, gy_value features) {
    gy_value zero = gy_int(t, 0), word = feature(features, WORD), is_known = gy_greater(word, zero);
    gy_value longer = feature(features, LONG_START);
    gy_value start = gy_where(gy_greater(longer, zero), longer, feature(features, START));
    return gy_stack(GY_TUPLE(t, gy_where(is_known, word, start),
                             gy_where(is_known, zero, feature(features, ENDING))),
                    2);
}

/* Each occurrence of a term is one i64: its text's number times the count of terms, plus the term.
   `firsts` [B, 1] has that of term 0 in each text. */
static gy_value find_spellings(gy_trace *t, const model *m, const term_tables *tables,
                               gy_value features, gy_value firsts, int64_t most_tokens) {
    gy_value starts =
        fixed(t, WEIGHTS "/terms/starts", GY_I32, m->vocabulary.count + 2, tables->starts.at);
    gy_value spellings = fixed(t, WEIGHTS "/terms/spellings", GY_I32, size_called(m, "spellings"),
                               tables->spellings.at);
    gy_value grid = spelled_features(t, features), chosen = gy_reshape(grid, GY_SHAPE(GY_ANY));
    firsts = gy_broadcast(gy_expand_dims(firsts, 2), gy_shape_of(grid));

    /* Lay the features' lists end to end, and find for each place the list that it lies in. */
    gy_value list_ends = gy_cast(gy_gather(starts, 0, gy_add(chosen, gy_int(t, 1))), GY_I64);
    gy_value counts = gy_sub(list_ends, gy_cast(gy_gather(starts, 0, chosen), GY_I64));
    gy_value ends = gy_cumsum(counts, 0);
    /* A beginning and an ending together have 20 runs at most. */
    int64_t most_terms = most(size_called(m, "longest_spelling"), 20);
    int64_t total = gy_dim_from(gy_reduce_sum(counts, NULL),
                                most_tokens == GY_ANY ? GY_ANY : most_tokens * most_terms + 1);
    gy_value places = gy_range(t, GY_I64, 0, total), lists = gy_searchsorted(ends, places, true);
    gy_value terms =
        gy_gather(spellings, 0, gy_add(places, gy_gather(gy_sub(list_ends, ends), 0, lists)));
    return gy_add(gy_gather(gy_reshape(firsts, gy_shape_of(chosen)), 0, lists),
                  gy_cast(terms, GY_I64));
}

static gy_value find_pairs(gy_trace *t, const model *m, const term_tables *tables,
                           gy_value features, gy_value firsts) {
    int64_t count = size_called(m, "pairs");
    gy_value pairs = fixed(t, WEIGHTS "/terms/pairs", GY_I64, count, tables->pairs.at);
    gy_value words = gy_cast(feature(features, WORD), GY_I64);
    gy_value before = gy_slice(gy_pad(words, 1, 1, 0, GY_NONE), 1, 0, gy_dim(words, 1));
    gy_value keys = gy_add(gy_mul(before, gy_int(t, pair_key(m, 1, 0))), words);
    gy_value places = gy_searchsorted(pairs, keys, false);
    gy_value terms = gy_where(gy_equal(gy_gather(pairs, 0, places), keys),
                              gy_add(places, gy_int(t, terms_count(m) - count + 1)), gy_int(t, 0));
    return gy_reshape(gy_add(firsts, terms), GY_SHAPE(GY_ANY));
}

bag terms_of(const model *m, gy_value features, int64_t most_tokens) {
    gy_trace *t = gy_trace_of(features);
    const term_tables *tables = m->initial ? m->initial : &(const term_tables){0};
    int64_t texts = gy_dim(features, 0);
    gy_value count = gy_int(t, terms_count(m));
    gy_value firsts = gy_expand_dims(gy_mul(gy_range(t, GY_I64, 0, texts), count), 1);
    gy_value found =
        gy_concat(GY_TUPLE(t, find_spellings(t, m, tables, features, firsts, most_tokens),
                           find_pairs(t, m, tables, features, firsts)),
                  0);
    /* Merging slices of ones counts how often each index occurs. */
    gy_value ones = gy_add(gy_zeros(t, GY_F32, gy_shape_of(found)), gy_scalar(t, 1));
    gy_value counted = gy_slices_merge(gy_slices(ones, found, GY_NONE));
    bag b = {texts, gy_floor_div(gy_slices_indices(counted), count)};
    b.terms = gy_sub(gy_slices_indices(counted), gy_mul(b.rows, count));

    gy_value rarities =
        fixed(t, WEIGHTS "/terms/rarities", GY_F32, terms_count(m), tables->rarities.at);
    gy_value values = gy_mul(gy_add(gy_log(gy_slices_values(counted)), gy_scalar(t, 1)),
                             gy_gather(rarities, 0, b.terms));
    gy_value squares =
        gy_scatter_add(gy_zeros(t, GY_F32, GY_SHAPE(texts)), 0, b.rows, gy_square(values));
    b.values = gy_mul(values, gy_gather(gy_rsqrt(gy_maximum(squares, gy_scalar(t, 1))), 0, b.rows));
    return b;
}

gy_value terms_shares(const model *m, bag b) {
    const term_tables *tables = m->initial;
    gy_tensor shares = {GY_F32, GY_SHAPE(tables->shares.count), tables->shares.at};
    return gy_gather(gy_constant(gy_trace_of(b.terms), shares), 0, b.terms);
}
