/* Reads labelled texts, and learns their classes and vocabulary. Rows are ordered by a hash of
   their content before they are split, so the order in the file does not matter.

   The same share of each class is held out, so a class with a single row is learned but cannot be
   measured. With several labels, that share and --balance go by each row's rarest label. --balance
   applies after --weight. Both affect training, the learning curves, the choice of the best weights
   and the probabilities.

   The vocabulary keeps the 50,000 commonest words and parts of words. */
#include "classify/labelled.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "base/unicode.h"
#include "read/numbers.h"

/* ---- Rows */

typedef struct reading {
    const table *table;
    int64_t text, weight; /* columns, or -1 */
    label_source labels;
    double *weights;
    word_reader words;
    purpose purpose;
} reading;

static bool read_weights(reading *r) {
    if (r->weight < 0) return true;
    const table *t = r->table;
    if (!numbers_read(t, r->weight, &r->weights)) return false;
    double largest = 0;
    for (int64_t row = 0; row < t->rows; row++) {
        if (r->weights[row] < 0)
            return fail("%s: the weight %s is negative", table_place(t, row, r->weight),
                        quoted(table_cell(t, row, r->weight)));
        largest = fmax(largest, r->weights[row]);
    }
    /* Only their ratios count, and they must fit a float. */
    for (int64_t row = 0; largest > 0 && row < t->rows; row++) r->weights[row] /= largest;
    return true;
}

enum { WINDOW_STEP = 400, WIDEST_WINDOW = 10 * WINDOW_STEP };

/* One that takes in 19 of 20 texts whole. A few very long ones would only make an export larger. */
static int64_t choose_window(example_list all) {
    for (int64_t window = WINDOW_STEP; window < WIDEST_WINDOW; window += WINDOW_STEP) {
        int64_t longer = 0;
        for (int64_t i = 0; i < all.count; i++) longer += all.at[i].length > window;
        if (20 * longer <= all.count) return window;
    }
    return WIDEST_WINDOW;
}

static void cut_to_window(const reading *r, example_list all, int64_t window) {
    incidents cut = {0};
    for (example *e = all.at; e < all.at + all.count; e++) {
        if (e->length > window) incident(&cut, e->row);
        e->length = (int32_t)least(e->length, window);
    }
    table_warn(r->table, cut, r->text,
               format("only the first %s are read, as the model's --window says",
                      counted(window, "word")));
}

static example_list read_rows(reading *r, int64_t *window) {
    const table *t = r->table;
    example_list all = {allocate(t->rows, sizeof *all.at)};
    feature_list features = {0};
    incidents no_label = {0}, no_weight = {0}, no_text = {0};
    /* One token more than the window shows that a text is cut. */
    int64_t limit = (*window ? *window : WIDEST_WINDOW) + 1, first_gap = 0;
    for (int32_t row = 0; row < t->rows; row++) {
        float weight = r->weights ? (float)r->weights[row] : 1;
        int64_t gap = labels_missing_in(&r->labels, row);
        if (gap >= 0 && !no_label.count) first_gap = gap;
        if (gap >= 0 || !(weight > 0)) {
            incident(gap >= 0 ? &no_label : &no_weight, row);
            continue;
        }
        int64_t start = features.count;
        const char *text = table_cell(t, row, r->text);
        words_read(&r->words, table_is_missing(t, text) ? "" : text, limit, &features);
        int32_t length = (int32_t)((features.count - start) / FEATURES);
        if (length == 0 && !table_is_blank(t, row)) incident(&no_text, row);
        if (length > 0 || r->purpose == TO_PREDICT)
            all.at[all.count++] = (example){NULL, length, 0, weight, row};
    }
    RESERVE(features, 1);
    for (int64_t i = 0, start = 0; i < all.count; start += all.at[i++].length * FEATURES)
        all.at[i].features = features.at + start;

    table_warn(t, no_label, first_gap, "the label is missing, so the row is left out");
    table_warn(t, no_weight, r->weight, "the weight is 0 or missing, so the row is left out");
    table_warn(t, no_text, r->text,
               r->purpose == TO_PREDICT ? "there is no text, so the row gets no label"
                                        : "there is no text, so the row is left out");
    if (*window == 0) *window = choose_window(all);
    cut_to_window(r, all, *window);
    return all;
}

/* ---- Learning */

static int by_class_and_hash(const void *first, const void *second) {
    const example *a = first, *b = second;
    return a->label != b->label ? a->label - b->label : (a->hash > b->hash) - (a->hash < b->hash);
}

/* Shuffles each class by its content. Copies of a row end up together. */
static void put_in_order(const model *m, const names *features, example_list all) {
    for (example *e = all.at; e < all.at + all.count; e++) {
        e->hash = (uint64_t)m->options.seed;
        if (!e->labels) e->hash = hash_text(e->hash, m->classes.at[e->label]);
        for (int32_t i = 1; e->labels && i <= e->labels[0]; i++)
            e->hash = hash_text(e->hash, m->classes.at[e->labels[i]]);
        for (int64_t i = 0; i < e->length; i++)
            e->hash = hash_text(e->hash, features->at[e->features[i * FEATURES] - 1]);
        e->hash = hash_bytes(e->hash, &e->weight, sizeof e->weight);
    }
    qsort(all.at, (size_t)all.count, sizeof *all.at, by_class_and_hash);
}

/* Holds out a share of each class. What rounding takes from one class is given to the next, so that
   many small ones also get their share. Copies of a row stay in one part, unless they are so many
   that training would miss them. */
static void split(const model *m, example_list all, example_list *parts) {
    parts[TRAINING] = (example_list){all.at};
    parts[HELD_OUT] = (example_list){allocate(all.count, sizeof *all.at)};
    for (int64_t start = 0, end = 0; start < all.count; start = end) {
        while (end < all.count && all.at[end].label == all.at[start].label) end++;
        int64_t due =
            most((int64_t)((double)end * m->options.holdout + 0.5), 1) - parts[HELD_OUT].count;
        int64_t border = start + least(due, end - start - 1), past = border;
        while (past > start && past < end && all.at[past].hash == all.at[past - 1].hash) past++;
        if (past < end && past - border <= due) border = past;
        for (int64_t i = start; i < end; i++) {
            example_list *to = &parts[i < border ? HELD_OUT : TRAINING];
            to->at[to->count++] = all.at[i];
        }
    }
    example *rest = all.at + parts[TRAINING].count;
    memcpy(rest, parts[HELD_OUT].at, (size_t)parts[HELD_OUT].count * sizeof *rest);
    release(parts[HELD_OUT].at);
    parts[HELD_OUT].at = rest;
}

static void learn_vocabulary(model *m, const names *seen, const labelled *data) {
    /* Only a model without a cell goes on to learn from the held-out rows. */
    example_list all = labelled_rows(data);
    int64_t counted_rows = m->options.cell == CELL_NONE ? all.count : data->parts[TRAINING].count;
    int64_t *uses = allocate(seen->count + 1, sizeof *uses);
    for (const example *e = all.at; e < all.at + counted_rows; e++)
        for (int64_t i = 0; i < e->length * FEATURES; i++) uses[e->features[i]]++;
    m->vocabulary = names_commonest(seen, uses + 1, MOST_FEATURES);
    release(uses);

    int32_t *numbers = allocate(seen->count + 1, sizeof *numbers);
    for (int32_t i = 0; i < m->vocabulary.count; i++)
        numbers[names_find(seen, m->vocabulary.at[i]) + 1] = i + 1;
    for (const example *e = all.at; e < all.at + all.count; e++)
        for (int64_t i = 0; i < e->length * FEATURES; i++) e->features[i] = numbers[e->features[i]];
    release(numbers);
}

/* Balances the classes if that is asked for, and gives the training part a mean weight of 1. */
static void scale_weights(const model *m, const example_list *parts) {
    double *totals = allocate(m->classes.count + 1, sizeof *totals), total = 0, classes = 0;
    for (const example *e = parts[TRAINING].at; e < parts[TRAINING].at + parts[TRAINING].count;
         e++) {
        classes += totals[e->label] == 0;
        totals[e->label] += e->weight;
        total += e->weight;
    }
    for (int p = TRAINING; p <= HELD_OUT; p++)
        for (example *e = parts[p].at; e < parts[p].at + parts[p].count; e++)
            e->weight = (float)(e->weight * (double)parts[TRAINING].count /
                                (m->options.balance ? totals[e->label] * classes : total));
}

static bool learn(model *m, const reading *r, example_list all, labelled *data) {
    example_list *parts = data->parts;
    labels_warn_of_lonely(m, &r->labels, all);
    put_in_order(m, r->words.known, all);
    split(m, all, parts);
    if (parts[HELD_OUT].count == 0)
        return fail("%s: %s have %s, too few of each to learn from; is this the right column?",
                    table_place(r->table, all.at[0].row, r->labels.columns.at[0]),
                    counted(all.count, "row"), counted(m->classes.count, "different label"));
    learn_vocabulary(m, r->words.known, data);
    scale_weights(m, parts);
    return true;
}

/* ---- The file */

static bool need_flags(const options *o, const table *t) {
    enum { SHOWN = 12 };
    buffer columns = {0};
    for (int64_t i = 0; i < least(t->columns, SHOWN); i++)
        append_format(&columns, "%s%s", i ? ", " : "",
                      table_has_name(t, i) ? quoted(t->names[i]) : t->names[i]);
    return misuse("`gyre train classify` needs %s%s%s; the columns of %s are %s%s",
                  o->text ? "" : "--text COLUMN", o->text || o->label ? "" : " and ",
                  o->label ? "" : "--label COLUMN", t->path, columns.at,
                  t->columns > SHOWN ? format(" and %" PRId64 " more", t->columns - SHOWN) : "");
}

static bool read_table(options *o, const char *path, purpose p, table *t) {
    /* A --label with a comma may name one column or several, and only the header can tell. */
    bool has_label = p != TO_PREDICT && o->label && !strchr(o->label, ',');
    const char *wanted[] = {o->text, has_label ? o->label : NULL, p == TO_LEARN ? o->weight : NULL};
    dialect d = o->dialect;
    d.keeps_rows = d.may_be_lines = p == TO_PREDICT;
    /* fastText's form suits any model, whatever the columns that it was trained on were called. */
    d.may_lack_wanted = p != TO_LEARN;
    if (!table_read(path, &d, wanted, COUNT(wanted), t)) return false;
    if (t->is_fasttext && (!o->text || p != TO_LEARN)) o->text = "text";
    if (t->is_fasttext && (!o->label || p != TO_LEARN)) o->label = "label";
    return (o->text && o->label) || need_flags(o, t);
}

static bool find_columns(model *m, reading *r) {
    const options *o = &m->options;
    if (!table_column(r->table, o->text, &r->text)) {
        if (r->purpose == TO_PREDICT)
            said.failure =
                format("%s\nName the column of the texts with --text NAME. If the file is no "
                       "table, and each line is a text, pass --text ''",
                       said.failure);
        return false;
    }
    if (r->purpose == TO_PREDICT) return true;
    if (r->purpose == TO_LEARN && o->weight && !table_column(r->table, o->weight, &r->weight))
        return false;
    return labels_find(m, r->table, r->text, r->purpose == TO_LEARN, &r->labels);
}

bool labelled_read(model *m, const char *path, purpose p, labelled *data) {
    names seen = {0};
    reading r = {&data->table, .weight = -1,
                 .words = {p == TO_LEARN ? &seen : &m->vocabulary, p == TO_LEARN}, .purpose = p};
    if (p == TO_LEARN) m->facts = cJSON_CreateObject();
    if (!read_table(&m->options, path, p, &data->table) || !find_columns(m, &r) ||
        !read_weights(&r))
        return false;
    example_list all = read_rows(&r, &m->options.window);
    if (all.count == 0) return fail("%s: no row is left to use", path);
    if (p == TO_LEARN && !labels_learn(m, &r.labels, all)) return false;
    if (p != TO_PREDICT && !labels_number(m, &r.labels, all)) return false;
    data->text_column = r.text;
    data->parts[HELD_OUT] = all;
    return p != TO_LEARN || learn(m, &r, all, data);
}
