/* Inputs are kept in order of name, so that their order in the file does not matter. A column of
   text that is known ahead becomes one input for each of its values, called "COLUMN=value".

   A column without a name is not chosen as an input. In a table with a column for each series, only
   --inputs and --known are inputs, and all series share them.

   A known column of yes and no, y and n, or true and false is one input of 1 or 0, and its empty
   cells are missing, as among numbers. A single mark, such as 1 or x beside empty cells, counts as
   text. An empty cell of text gives 0 for all the column's inputs. */
#include "read/input_columns.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/message.h"
#include "base/unicode.h"
#include "read/numbers.h"
#include "read/restating.h"

typedef struct keyed {
    const char *key;
    int64_t number;
} keyed;

static int by_key(const void *a, const void *b) {
    return strcmp(((const keyed *)a)->key, ((const keyed *)b)->key);
}

static void sort_by_name(const table *t, column_list *columns) {
    keyed *all = allocate(columns->count, sizeof *all);
    for (int64_t i = 0; i < columns->count; i++)
        all[i] = (keyed){name_key(t->names[columns->at[i]]), columns->at[i]};
    qsort(all, (size_t)columns->count, sizeof *all, by_key);
    for (int64_t i = 0; i < columns->count; i++) columns->at[i] = all[i].number;
}

/* ---- Inputs that are not known ahead */

static bool is_mostly_missing(const sheet *s, int64_t column, bool by_rows) {
    const table *t = &s->table;
    int64_t lead = 0;
    for (const entry *e = s->entries.at; e < s->entries.at + s->entries.count; e++)
        if (e->counts || by_rows)
            lead += table_is_missing(t, table_cell(t, e->row, column)) ? 1 : -1;
    return lead > 0;
}

static bool is_constant(const sheet *s, int64_t column) {
    const table *t = &s->table;
    const char *before = NULL;
    for (const entry *e = s->entries.at; e < s->entries.at + s->entries.count; e++) {
        const char *cell = table_cell(t, e->row, column);
        if (e > s->entries.at && e->series != e[-1].series) before = NULL;
        if (table_is_missing(t, cell)) continue;
        if (before && strcmp(before, cell) != 0 && rough_number(before) != rough_number(cell))
            return false;
        before = cell;
    }
    return true;
}

/* Why a column is no input, or NULL if it is one. */
static const char *flaw_of(const sheet *s, int64_t column, bool by_rows) {
    const table *t = &s->table;
    if (t->header_line && !table_has_name(t, column)) return "it has no name";
    if (is_mostly_missing(s, column, by_rows)) return "most of its values are missing";
    if (!numbers_fill(t, column)) return "it is not numeric";
    if (restates_time(t, &s->line, column)) return "it restates the time";
    if (!is_constant(s, column)) return NULL;
    return s->keys.count ? "it is constant within each series" : "it is constant";
}

static void find_inputs(const sheet *s, const panel_layout *layout, const column_list *known,
                        column_list *found) {
    const table *t = &s->table;
    for (int64_t i = 0; i < t->columns; i++) {
        if (has_column(&s->targets, i) || has_column(&s->keys, i) || has_column(known, i)) continue;
        bool was_input = layout->resumed && names_find(layout->resumed, t->names[i]) > 0;
        if (!was_input && has_column(&s->line.columns.all, i)) continue;
        const char *flaw = was_input ? NULL : flaw_of(s, i, layout->by_rows);
        if (flaw)
            note("%s: column %" PRId64 " (%s) is not an input: %s", t->path, i + 1,
                 quoted(t->names[i]), flaw);
        else
            PUSH(*found, i);
    }
}

/* ---- Inputs that are known ahead */

/* The distinct texts of a column, whatever their case. */
typedef struct kinds {
    names texts;
    int32_t *of_row; /* -1 where it is missing */
} kinds;

static kinds kinds_of(const table *t, int64_t column) {
    groups g = groups_find(t, &column, 1);
    kinds k = {.of_row = g.of_row};
    int32_t *of_group = allocate(g.first_rows.count, sizeof *of_group);
    for (int64_t i = 0; i < g.first_rows.count; i++) {
        const char *cell = table_cell(t, g.first_rows.at[i], column);
        char *plain = folded(cell);
        of_group[i] = table_is_missing(t, cell) ? -1 : names_add(&k.texts, plain);
        release(plain);
    }
    for (int64_t row = 0; row < t->rows; row++) k.of_row[row] = of_group[g.of_row[row]];
    release(of_group);
    return k;
}

/* 1 for yes, 0 for no, and NaN for another text. */
static double truth_of(const char *plain) {
    static const char *const words[] = {"no", "yes", "n", "y", "false", "true", "f", "t", "0", "1"};
    for (int i = 0; i < COUNT(words); i++)
        if (strcmp(plain, words[i]) == 0) return i % 2;
    return NAN;
}

/* Whether the column holds only yes and no, in words. */
static bool holds_truths(const kinds *k) {
    bool has_word = false;
    for (int64_t i = 0; i < k->texts.count; i++) {
        if (isnan(truth_of(k->texts.at[i]))) return false;
        has_word |= !is_digit(*k->texts.at[i]);
    }
    return has_word;
}

static bool read_numbers_or_truths(sheet *s, int64_t column) {
    const table *t = &s->table;
    if (numbers_fill(t, column)) return sheet_numbers(s, column, true);
    kinds k = kinds_of(t, column);
    if (!k.texts.count || !holds_truths(&k)) return sheet_numbers(s, column, true);
    s->cells[column] = allocate(t->rows, sizeof(double));
    for (int64_t row = 0; row < t->rows; row++)
        s->cells[column][row] = k.of_row[row] < 0 ? NAN : truth_of(k.texts.at[k.of_row[row]]);
    return true;
}

/* Whether the column marks some rows with "1" or "yes", and leaves the others empty. That is read
   as text, since an empty cell then means none and not unknown. */
static bool only_marks(const table *t, int64_t column) {
    const char *mark = NULL;
    bool has_empty = false;
    for (int64_t row = 0; row < t->rows; row++) {
        const char *cell = table_cell(t, row, column);
        if (!*cell)
            has_empty = true;
        else if (!mark)
            mark = cell;
        else if (strcasecmp(mark, cell) != 0)
            return false;
    }
    return has_empty && mark && truth_of(folded(mark)) == 1;
}

/* Adds a name for each text that occurs beside a target, since nothing can be learned of others. */
static bool name_kinds(const sheet *s, int64_t column, const kinds *k, names *columns) {
    enum { MOST_KINDS = 100 };
    const table *t = &s->table;
    if (k->texts.count > MOST_KINDS)
        return fail("%s: the column has %" PRId64 " different texts, and --known takes at most %d",
                    table_place(t, 0, column), k->texts.count, MOST_KINDS);
    bool *is_seen = allocate(k->texts.count, sizeof *is_seen);
    LIST(keyed) seen = {0};
    for (const entry *e = s->entries.at; e < s->entries.at + s->entries.count; e++) {
        int32_t kind = k->of_row[e->row];
        if (!e->counts || kind < 0 || is_seen[kind]) continue;
        is_seen[kind] = true;
        PUSH(seen, (keyed){k->texts.at[kind], kind});
    }
    if (!seen.count)
        return fail("%s: the column has no values beside those of the target",
                    table_place(t, 0, column));
    qsort(seen.at, (size_t)seen.count, sizeof *seen.at, by_key);
    for (int64_t i = 0; i < seen.count; i++)
        names_add(columns, format("%s=%s", t->names[column], seen.at[i].key));
    return true;
}

/* The value in a name such as "holiday=easter" if that is a name for this column, and else NULL. */
static const char *kind_in(const char *name, const char *heading) {
    for (const char *sign = strchr(name, '='); sign; sign = strchr(sign + 1, '='))
        if (same_name(format("%.*s", (int)(sign - name), name), heading)) return sign + 1;
    return NULL;
}

/* Reads the column into the places of `in` that the model's `columns` give it. */
static bool read_known(sheet *s, int64_t column, const names *columns, inputs *in) {
    const table *t = &s->table;
    kinds k = {0};
    bool *is_used = NULL;
    for (int64_t i = 1; i < columns->count; i++) {
        const char *kind = kind_in(columns->at[i], t->names[column]);
        input *own = &in->all.at[i - 1];
        if (own->cells || own->kinds) continue;
        if (same_name(columns->at[i], t->names[column])) {
            if (!read_numbers_or_truths(s, column)) return false;
            *own = (input){column, s->cells[column]};
            in->known++;
        } else if (kind && column_called(t, columns->at[i]) < 0) {
            if (!is_used) k = kinds_of(t, column), is_used = allocate(k.texts.count, sizeof(bool));
            int32_t number = names_find(&k.texts, kind);
            *own = (input){column, NULL, k.of_row, number < 0 ? INT32_MAX : number};
            if (number >= 0) is_used[number] = true;
            in->known++;
        }
    }
    incidents unseen = {0};
    for (int64_t row = 0; is_used && row < t->rows; row++)
        if (k.of_row[row] >= 0 && !is_used[k.of_row[row]]) incident(&unseen, row);
    table_warn(t, unseen, column, "the model has not learned of this value, so it counts as none");
    return true;
}

/* ---- All of them */

static bool name_column(const table *t, int64_t column, names *columns) {
    int64_t only;
    if (!table_column(t, t->names[column], &only)) return false; /* another has the same name */
    int64_t before = columns->count;
    return names_add(columns, t->names[column]) == before ||
           fail("%s: the input has the name of the target; rename it", table_place(t, 0, column));
}

static bool name_known(const sheet *s, int64_t column, names *columns) {
    const table *t = &s->table;
    bool marks = only_marks(t, column);
    if (!marks && numbers_fill(t, column)) return name_column(t, column, columns);
    kinds k = kinds_of(t, column);
    return !marks && holds_truths(&k) ? name_column(t, column, columns)
                                      : name_kinds(s, column, &k, columns);
}

static bool choose_columns(sheet *s, const panel_layout *layout, const column_list *known,
                           names *columns) {
    const table *t = &s->table;
    column_list plain = {0};
    RESERVE(plain, 1);
    if (layout->inputs && !columns_named(t, layout->inputs, &plain)) return false;
    if (!layout->inputs && s->shape == LONG) find_inputs(s, layout, known, &plain);
    sort_by_name(t, &plain);
    names_add(columns, s->target_name);
    for (const int64_t *i = plain.at; i < plain.at + plain.count; i++)
        if (!has_column(&s->targets, *i) && !has_column(known, *i) && !name_column(t, *i, columns))
            return false;
    for (int64_t i = 0; i < known->count; i++)
        if (!name_known(s, known->at[i], columns)) return false;
    return columns->count <= MOST_INPUTS || fail("%s: has more than %d numeric columns, which is "
                                                 "the limit; choose some with --inputs",
                                                 t->path, MOST_INPUTS);
}

bool inputs_read(sheet *s, const panel_layout *layout, names *columns, inputs *in) {
    const table *t = &s->table;
    column_list known = {0};
    *in = (inputs){0};
    if (layout->known && !columns_named(t, layout->known, &known)) return false;
    sort_by_name(t, &known);
    for (int64_t i = 0; i < known.count; i++)
        if (has_column(&s->targets, known.at[i]))
            return misuse("--target and --known name the same column");
    if (!columns->count && !choose_columns(s, layout, &known, columns)) return false;
    if (columns->count > 1 && s->shape > COLUMN_A_SERIES)
        return fail("%s: has its times as headings, so it cannot hold the input %s; give it a row "
                    "for each time",
                    t->path, quoted(columns->at[1]));

    for (int64_t i = 1; i < columns->count; i++) PUSH(in->all, (input){0});
    for (int64_t i = 0; i < known.count; i++)
        if (!read_known(s, known.at[i], columns, in)) return false;
    for (int64_t i = 1, column; i < columns->count; i++) {
        input *own = &in->all.at[i - 1];
        if (own->cells || own->kinds) continue;
        if (!table_column(t, columns->at[i], &column) ||
            !sheet_numbers(s, column, layout->inputs != NULL))
            return false;
        *own = (input){column, s->cells[column]};
    }
    return true;
}
