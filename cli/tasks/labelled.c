/* Reads labelled texts, and learns their classes and vocabulary. Rows are ordered by a hash of
   their content before they are split, so the order in the file does not matter. */
#include "tasks/labelled.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "base/unicode.h"
#include "read/numbers.h"

/* ---- Labels */

/* Equal for "Billing" and "billing", and for "1" and "1.0". */
static char *label_key(const char *label) {
    char *key = folded(label), *point = key + (*key == '-');
    point += strspn(point, "0123456789");
    if (point > key && (*point == '.' || *point == ',') && strcmp(point + 1, "0") == 0)
        *point = '\0';
    return key;
}

static int32_t number_label(names *keys, const char *label, bool learns) {
    char *key = label_key(label);
    int32_t number = learns ? names_add(keys, key) : names_find(keys, key);
    release(key);
    return number;
}

/* "NA" may be North America, and "-" the opposite of "+". */
static bool markers_are_rare(const table *t, int64_t column) {
    incidents marked = {0};
    for (int64_t row = 0; !t->dialect.missing && row < t->rows; row++) {
        const char *cell = table_cell(t, row, column);
        if (*cell && table_is_missing(t, cell)) incident(&marked, row);
    }
    if (marked.count < 5 || 10 * marked.count <= t->rows) return true;
    const char *cell = table_cell(t, marked.first_row, column);
    return fail("%s: %s have a label such as %s, which may be a class or a missing value; pass "
                "--missing '' to keep them, or --missing=%s to leave them out",
                table_place(t, marked.first_row, column), counted(marked.count, "row"),
                quoted(cell), quoted(cell));
}

static int by_text(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Each class goes by its commonest spelling. */
static bool learn_classes(model *m, const table *t, int64_t column, example_list all) {
    names spellings = {0}, keys = {0};
    int64_t *uses = allocate(MOST_CLASSES + 1, sizeof *uses);
    for (const example *e = all.at; e < all.at + all.count; e++) {
        uses[names_add(&spellings, table_cell(t, e->row, column))]++;
        if (spellings.count > MOST_CLASSES)
            return fail("%s: there are more than %d different labels, which is the limit",
                        table_place(t, e->row, column), MOST_CLASSES);
    }
    spellings = names_commonest(&spellings, uses, MOST_CLASSES);
    const char **chosen = allocate(spellings.count, sizeof *chosen);
    for (int64_t i = 0; i < spellings.count; i++) {
        int32_t number = number_label(&keys, spellings.at[i], true);
        if (chosen[number])
            warn("%s: the label %s is taken as %s", t->path, quoted(spellings.at[i]),
                 quoted(chosen[number]));
        else
            chosen[number] = spellings.at[i];
    }
    qsort(chosen, (size_t)keys.count, sizeof *chosen, by_text);
    for (int64_t i = 0; i < keys.count; i++) names_add(&m->classes, chosen[i]);
    if (keys.count < 2)
        return fail("%s: every row has the label %s, and a classifier needs two classes or more",
                    table_place(t, all.at[0].row, column), quoted(chosen[0]));
    return 2 * keys.count <= all.count ||
           fail("%s: %s have %s, too few of each to learn from; is this the right column?",
                table_place(t, all.at[0].row, column), counted(all.count, "row"),
                counted(keys.count, "different label"));
}

static void number_labels(const model *m, const table *t, int64_t column, example_list all) {
    names keys = {0};
    for (int64_t i = 0; i < m->classes.count; i++) number_label(&keys, m->classes.at[i], true);
    incidents unknown = {0};
    for (example *e = all.at; e < all.at + all.count; e++)
        if ((e->label = number_label(&keys, table_cell(t, e->row, column), false)) < 0)
            incident(&unknown, e->row);
    if (unknown.count)
        table_warn(
            t, unknown, column,
            format("the model has no class %s, so the row counts as wrong, and not in the loss",
                   quoted(table_cell(t, unknown.first_row, column))));
}

/* Whether a text of several lines has a class standing as a field of its own. */
static bool holds_labelled_row(const model *m, const char *text, char separator) {
    if (!strchr(text, '\n') || !strchr(text, separator)) return false;
    bool found = false;
    for (const char *at = text; !found && *at; at += *at != '\0') {
        size_t size = strcspn(at, (char[]){separator, '\n', '\0'});
        bool is_field = at[size] == separator || (at > text && at[-1] == separator);
        char *piece = format("%.*s", (int)size, at);
        found = is_field && names_find(&m->classes, piece) >= 0;
        release(piece);
        at += size;
    }
    return found;
}

/* Two stray quotes make one valid field of all the rows between them. */
static void warn_of_joined_rows(const model *m, const table *t, int64_t column) {
    incidents joined = {0};
    for (int64_t row = 0; row < t->rows; row++)
        if (holds_labelled_row(m, table_cell(t, row, column), t->separator)) incident(&joined, row);
    table_warn(
        t, joined, column,
        "the quotes make one text of lines that look like rows; remove them if they are stray");
}

/* ---- Rows */

typedef struct reading {
    const table *table;
    int64_t text, label, weight; /* columns, or -1 */
    double *weights;
    names *features;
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

static example_list read_rows(const reading *r, int64_t window) {
    const table *t = r->table;
    example_list all = {allocate(t->rows, sizeof *all.at)};
    feature_list features = {0};
    incidents no_label = {0}, no_weight = {0}, no_text = {0}, cut = {0};
    for (int32_t row = 0; row < t->rows; row++) {
        float weight = r->weights ? (float)r->weights[row] : 1;
        bool lacks_label = r->label >= 0 && table_is_missing(t, table_cell(t, row, r->label));
        if (lacks_label || !(weight > 0)) {
            incident(lacks_label ? &no_label : &no_weight, row);
            continue;
        }
        int64_t start = features.count;
        const char *text = table_cell(t, row, r->text);
        if (words_append(table_is_missing(t, text) ? "" : text, window, r->features,
                         r->purpose == TO_LEARN, &features))
            incident(&cut, row);
        int32_t length = (int32_t)((features.count - start) / FEATURES);
        if (length == 0) incident(&no_text, row);
        if (length > 0 || r->purpose == TO_PREDICT)
            all.at[all.count++] = (example){NULL, length, 0, weight, row};
    }
    RESERVE(features, 1);
    for (int64_t i = 0, start = 0; i < all.count; start += all.at[i++].length * FEATURES)
        all.at[i].features = features.at + start;

    table_warn(t, no_label, r->label, "the label is missing, so the row is left out");
    table_warn(t, no_weight, r->weight, "the weight is 0 or missing, so the row is left out");
    table_warn(t, no_text, r->text,
               r->purpose == TO_PREDICT ? "there is no text, so the row gets no label"
                                        : "there is no text, so the row is left out");
    table_warn(t, cut, r->text,
               format("only the first %s are read, as the model's --window says",
                      counted(window, "word")));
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
        e->hash = hash_text((uint64_t)m->options.seed, m->classes.at[e->label]);
        for (int64_t i = 0; i < e->length; i++)
            e->hash = hash_text(e->hash, features->at[e->features[i * FEATURES] - 1]);
        e->hash = hash_bytes(e->hash, &e->weight, sizeof e->weight);
    }
    qsort(all.at, (size_t)all.count, sizeof *all.at, by_class_and_hash);
}

/* Holds out a share of each class. What rounding takes from one class is given to the next, so that
   many small ones also get their share. Copies of a row stay in one part, unless they are so many
   that training would miss them. */
static void split(const model *m, const reading *r, example_list all, example_list *parts) {
    parts[TRAINING] = (example_list){all.at};
    parts[HELD_OUT] = (example_list){allocate(all.count, sizeof *all.at)};
    incidents lonely = {0};
    for (int64_t start = 0, end = 0; start < all.count; start = end) {
        while (end < all.count && all.at[end].label == all.at[start].label) end++;
        if (end - start == 1) incident(&lonely, all.at[start].row);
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
    if (lonely.count)
        table_warn(r->table, lonely, r->label,
                   format("no other row has the label %s",
                          quoted(table_cell(r->table, lonely.first_row, r->label))));
}

static void learn_vocabulary(model *m, const names *seen, const example_list *parts) {
    int64_t *uses = allocate(seen->count + 1, sizeof *uses);
    for (const example *e = parts[TRAINING].at; e < parts[TRAINING].at + parts[TRAINING].count; e++)
        for (int64_t i = 0; i < e->length * FEATURES; i++) uses[e->features[i]]++;
    m->vocabulary = names_commonest(seen, uses + 1, MOST_FEATURES);

    int32_t *numbers = allocate(seen->count + 1, sizeof *numbers);
    for (int64_t i = 0; i < seen->count; i++)
        numbers[i + 1] = names_find(&m->vocabulary, seen->at[i]) + 1;
    for (int p = TRAINING; p <= HELD_OUT; p++)
        for (const example *e = parts[p].at; e < parts[p].at + parts[p].count; e++)
            for (int64_t i = 0; i < e->length * FEATURES; i++)
                e->features[i] = numbers[e->features[i]];
}

/* Balances the classes if that is asked for, and gives the training part a mean weight of 1. */
static void scale_weights(const model *m, const example_list *parts) {
    double *totals = allocate(m->classes.count, sizeof *totals), total = 0;
    for (const example *e = parts[TRAINING].at; e < parts[TRAINING].at + parts[TRAINING].count;
         e++) {
        totals[e->label] += e->weight;
        total += e->weight;
    }
    for (int p = TRAINING; p <= HELD_OUT; p++)
        for (example *e = parts[p].at; e < parts[p].at + parts[p].count; e++)
            e->weight =
                (float)(e->weight * (double)parts[TRAINING].count /
                        (m->options.balance ? totals[e->label] * (double)m->classes.count : total));
}

bool labelled_read(model *m, const char *path, purpose p, labelled *data) {
    const options *o = &m->options;
    const char *wanted[] = {o->text, o->label, o->weight};
    int64_t count = p == TO_PREDICT              ? 1
                    : p == TO_LEARN && o->weight ? 3
                                                 : 2,
            columns[] = {-1, -1, -1};
    const table *t = &data->table;
    if (!table_read(path, &o->dialect, wanted, count, &data->table)) return false;
    for (int64_t i = 0; i < count; i++)
        if (!table_column(t, wanted[i], &columns[i])) return false;
    if (columns[0] == columns[1]) return misuse("--text and --label name the same column");
    names seen = {0};
    reading r = {
        t, columns[0], columns[1], columns[2], NULL, p == TO_LEARN ? &seen : &m->vocabulary, p};
    if (!read_weights(&r) || (p == TO_LEARN && !markers_are_rare(t, r.label))) return false;

    example_list all = read_rows(&r, o->window);
    if (all.count == 0) return fail("%s: no row is left to use", path);
    if (p == TO_LEARN && !learn_classes(m, t, r.label, all)) return false;
    if (p != TO_PREDICT) number_labels(m, t, r.label, all);
    warn_of_joined_rows(m, t, r.text);
    data->text_column = r.text;
    data->parts[HELD_OUT] = all;
    if (p != TO_LEARN) return true;

    put_in_order(m, &seen, all);
    split(m, &r, all, data->parts);
    learn_vocabulary(m, &seen, data->parts);
    scale_weights(m, data->parts);
    return true;
}
