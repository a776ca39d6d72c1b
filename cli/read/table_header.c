/* If the user names a column, the header is the row that has that name. If columns go by number, it
   is known only by differing from the rows below it: a word over numbers or dates, a word that a
   column of labels never has again, or numbers that count along the row, as years do. A usual
   heading such as "text" also makes a header, and a row that resembles the others is data. Weak
   evidence gets a warning, and conflicting evidence an error. */
#include "read/table_header.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/message.h"
#include "base/string_set.h"
#include "base/unicode.h"
#include "read/cell_kinds.h"
#include "read/time_columns.h"

static bool is_digits(const char *text) { return *text && !text[strspn(text, "0123456789")]; }

/* Such as "2", or the list "2,3". */
static bool is_numbers(const char *name) { return !name[strspn(name, "0123456789, ")]; }

bool wants_names(const wanted_columns *wanted) {
    for (int64_t i = 0; i < wanted->count; i++)
        if (!is_numbers(wanted->at[i])) return true;
    return false;
}

int64_t usual_fields(const table *t, int64_t first_row, int64_t end, int64_t *rows) {
    int64_t *counts = allocate(MOST_COLUMNS + 2, sizeof *counts), usual = 0;
    for (int64_t row = first_row; row < end; row++) {
        int64_t fields = t->is_sheet ? t->spans.at[row].filled : t->spans.at[row].fields;
        if (++counts[fields] >= counts[usual]) usual = fields;
    }
    *rows = counts[usual];
    release(counts);
    return usual;
}

/* ---- By name */

bool is_better_match(const heading_match *a, const heading_match *b, int merits) {
    for (int i = 0; i < merits; i++)
        if (a->merits[i] != b->merits[i]) return a->merits[i] > b->merits[i];
    return false;
}

/* A name that is wanted twice counts twice. */
static heading_match weigh(const table *t, int64_t row, const names *keys, const int64_t *weights) {
    enum { LONGEST_NAME = 1000 };
    heading_match m = {row};
    int64_t columns = t->spans.at[row].filled;
    bool *is_found = allocate(keys->count, sizeof *is_found);
    for (int64_t i = 0; i < columns; i++) {
        const char *cell = table_cell(t, row, i);
        if (!*cell || strnlen(cell, LONGEST_NAME) == LONGEST_NAME) continue;
        m.merits[HAS_WORDS] += !is_digit(*cell) && !strchr("+-.", *cell);
        char *key = name_key(cell);
        int32_t number = names_find(keys, key);
        release(key);
        if (number < 0 || is_found[number]) continue;
        is_found[number] = true;
        m.merits[HAS_WANTED] += weights[number];
    }
    release(is_found);
    int64_t tried = least(t->rows - 1 - row, TOP_ROWS - HEADER_WITHIN);
    for (const row_span *s = t->spans.at + row + 1; s <= t->spans.at + row + tried; s++)
        m.merits[FITTING_ROWS] += s->filled <= columns && (t->is_sheet || s->fields >= columns);
    m.merits[ROWS_FIT] = 2 * m.merits[FITTING_ROWS] > tried;
    return m;
}

heading_match header_match(const table *t, const wanted_columns *wanted) {
    names keys = {0};
    int64_t *weights = allocate(wanted->count, sizeof *weights);
    for (int64_t i = 0; i < wanted->count; i++)
        if (!is_numbers(wanted->at[i])) weights[names_add(&keys, name_key(wanted->at[i]))]++;
    heading_match best = {0};
    for (int64_t row = 0; row < least(t->rows, HEADER_WITHIN); row++) {
        heading_match m = weigh(t, row, &keys, weights);
        if (row == 0 || is_better_match(&m, &best, FITTING_ROWS)) best = m;
    }
    return best;
}

/* ---- By content */

enum { COLUMNS_JUDGED = 64, ROWS_JUDGED = 5000 };

/* What speaks for a row's being the header, and for its being data. */
enum { NOT, FAINTLY, LIKELY, SURELY };
typedef struct verdict {
    int header, data;
} verdict;

static void at_least(int *level, int other) { *level = (int)most(*level, other); }

static bool is_copy(const table *t, int64_t a, int64_t b) {
    for (int64_t i = 0; i < least(t->spans.at[a].filled, COLUMNS_JUDGED); i++)
        if (strcasecmp(table_cell(t, a, i), table_cell(t, b, i)) != 0) return false;
    return true;
}

/* A copy of the whole row proves nothing, since joined files repeat their header. */
static bool comes_again(const table *t, int64_t row, int64_t column) {
    const char *cell = table_cell(t, row, column);
    for (int64_t below = row + 1; below < least(t->rows, ROWS_JUDGED); below++)
        if (strcasecmp(cell, table_cell(t, below, column)) == 0 &&
            (t->spans.at[row].filled == 1 || !is_copy(t, row, below)))
            return true;
    return false;
}

/* The share of values that occur once estimates how often a row brings a new one. */
bool has_few_values(const table *t, int64_t first_row, int64_t column) {
    int64_t rows = least(t->rows - first_row, ROWS_JUDGED), single = 0;
    int64_t *uses = allocate(rows, sizeof *uses);
    names seen = {0};
    for (int64_t i = 0; i < rows; i++) {
        int64_t used = ++uses[names_add(&seen, table_cell(t, first_row + i, column))];
        single += used == 1 ? 1 : used == 2 ? -1 : 0;
    }
    release(uses);
    names_release(&seen);
    return 8 * (single + 1) <= rows;
}

static void judge_text(const table *t, int64_t row, int64_t column, cell_kind below, verdict *v) {
    static const char usual[] = " text label labels class category sentence review message comment "
                                "tweet title content body topic intent tag tags sentiment target "
                                "id name series item store product country value ";
    const char *cell = table_cell(t, row, column);
    cell_kind kind = kind_of_cell(t, row, column);
    if (comes_again(t, row, column))
        v->data = SURELY;
    else if (kind == SENTENCE_KIND && below == SENTENCE_KIND)
        at_least(&v->data, LIKELY);
    else if (kind == NAME_KIND && !strpbrk(cell, " 0123456789") && has_word(cell, usual))
        at_least(&v->header, below == NO_KIND || v->header == LIKELY ? SURELY : LIKELY);
    else if (has_few_values(t, row + 1, column))
        at_least(&v->header, LIKELY);
}

/* How many whole numbers count up along the row, as 0, 1, 2 and 2000, 2005, 2010 do; or 0. */
static int64_t counting_cells(const table *t, int64_t row) {
    int64_t count = 0;
    double latest = 0, step = 1;
    bool is_even = true;
    for (int64_t i = 0; i < least(t->spans.at[row].filled, COLUMNS_JUDGED); i++) {
        if (kind_of_cell(t, row, i) != NUMBER_KIND) continue;
        double value = rough_number(table_cell(t, row, i));
        if (!is_digits(table_cell(t, row, i)) || (count && value <= latest)) return 0;
        is_even = is_even && (count < 2 || value - latest == step);
        if (count++) step = value - latest;
        latest = value;
    }
    /* pandas writes ",0" over an index and one column. */
    if (count == 1) return latest == 0 && !*table_cell(t, row, 0);
    return (count == 2 ? step == 1 : is_even || count >= 8) ? count : 0;
}

/* Whether a whole number would stand out in its column, by being whole or by its size. */
static bool stands_out(const table *t, int64_t row, int64_t column) {
    double low = INFINITY, high = -INFINITY, value = rough_number(table_cell(t, row, column));
    int64_t numbers = 0, whole = 0;
    for (int64_t below = row + 1; below < least(t->rows, row + TOP_ROWS); below++) {
        double other = rough_number(table_cell(t, below, column));
        if (isnan(other)) continue;
        numbers++;
        whole += is_digits(table_cell(t, below, column));
        low = fmin(low, other);
        high = fmax(high, other);
    }
    return numbers == 0 || 10 * whole < numbers || value < 2 * low - high || value > 2 * high - low;
}

static void judge_numbers(const table *t, int64_t row, const wanted_columns *wanted, verdict *v) {
    int64_t filled = t->spans.at[row].filled, counting = counting_cells(t, row), alike = 0;
    for (int64_t i = 0; i < wanted->count; i++) {
        int64_t number = column_number(wanted->at[i]);
        for (int64_t j = 0; (number < 1 || number > filled) && j < filled; j++)
            if (strcmp(table_cell(t, row, j), wanted->at[i]) == 0) v->header = SURELY;
    }
    if (!counting) return;
    int64_t tried = least(t->rows - row - 1, 10);
    for (int64_t i = 1; i <= tried; i++) alike += counting_cells(t, row + i) > 0;
    if (2 * alike >= tried) return;
    bool is_odd = counting != 2 && counting != 3;
    for (int64_t i = 0; !is_odd && i < least(filled, COLUMNS_JUDGED); i++)
        is_odd = is_digits(table_cell(t, row, i)) && stands_out(t, row, i);
    at_least(&v->header, is_odd ? SURELY : FAINTLY);
}

static verdict judge(const table *t, int64_t row, const wanted_columns *wanted) {
    verdict v = {NOT, NOT};
    for (int64_t i = 0; i < least(t->spans.at[row].filled, COLUMNS_JUDGED); i++) {
        cell_kind kind = kind_of_cell(t, row, i);
        if (kind == NO_KIND) continue;
        cell_kind below = kind_of_column(t, row + 1, i);
        if (below != NUMBER_KIND && below != DATE_KIND)
            judge_text(t, row, i, below, &v);
        else if (kind != below)
            v.header = SURELY;
        else
            at_least(&v.data, kind == DATE_KIND ? SURELY : FAINTLY);
    }
    if (v.data < SURELY) judge_numbers(t, row, wanted, &v);
    return v;
}

/* A title has fewer fields than the table, or nothing but its first cell. */
static bool is_title(const table *t, int64_t row) {
    int64_t end = least(t->rows, row + TOP_ROWS), alike, wide = 0, first = 0;
    int64_t usual = usual_fields(t, row + 1, end, &alike), filled = t->spans.at[row].filled;
    while (first < filled - 1 && !*table_cell(t, row, first)) first++;
    if (kind_of_cell(t, row, first) == NUMBER_KIND &&
        kind_of_column(t, row + 1, first) == NUMBER_KIND)
        return false;
    for (int64_t below = row + 1; below < end; below++) wide += t->spans.at[below].filled > filled;
    bool is_short = !t->is_sheet && t->spans.at[row].fields < usual && 2 * alike > end - row - 1;
    return 2 * wide > end - row - 1 && (is_short || first == filled - 1);
}

typedef struct finding {
    int64_t row; /* the header, or else the first row that is no title */
    verdict verdict;
} finding;

/* Facts such as "Station,1234" may stand above the header and look like one, so the last counts. */
static finding find_by_content(const table *t, const wanted_columns *wanted) {
    finding found = {-1};
    for (int64_t row = 0; row < least(t->rows, HEADER_WITHIN); row++) {
        verdict v = judge(t, row, wanted);
        if (v.data < SURELY && is_title(t, row)) continue;
        bool is_header =
            v.header > v.data && (v.header == SURELY || t->spans.at[row].blanks_above > 0);
        if (found.row < 0 || (is_header && row < t->rows - 1)) found = (finding){row, v};
        if (v.header < LIKELY || v.header < v.data) break;
    }
    return found.row < 0 ? (finding){0} : found;
}

/* ---- Taking it */

static char *line_of(const table *t, int64_t row) {
    return format("%s %" PRId32, t->is_sheet ? "row" : "line", t->lines.at[row]);
}

/* Goes by the flag, then by the content, and then by the flag of the training. */
static bool decide(const table *t, finding f, header *h, bool *is_header) {
    const verdict v = f.verdict;
    int64_t told = t->dialect.named.header;
    if (told == HEADER_AUTO && (v.header == v.data || most(v.header, v.data) < SURELY))
        told = t->dialect.trained.header;
    *is_header = told == HEADER_AUTO ? v.header > v.data : told == HEADER_YES;
    if (told != HEADER_AUTO) return true;
    const char *line = line_of(t, f.row);
    if (v.header == v.data && v.header > NOT)
        return fail("%s, %s: may be a header or a row of data; say which, with --header yes or "
                    "--header no",
                    t->path, line);
    if (*is_header && v.header < SURELY)
        PUSH(h->warnings, format("%s: %s is taken as the header; if it is data, pass --header no",
                                 t->path, line));
    else if (*is_header)
        PUSH(h->notes, format("%s: %s is the header", t->path, line));
    else if (v.data == NOT)
        PUSH(h->warnings, format("%s: %s is taken as data; if it is a header, pass --header yes",
                                 t->path, line));
    else
        PUSH(h->notes, format("%s: has no header, so %s is a row of data", t->path, line));
    return true;
}

static bool locate(const table *t, const wanted_columns *wanted, header *h, int64_t *row,
                   bool *is_header) {
    bool by_name = wants_names(wanted) && t->dialect.named.header != HEADER_NO;
    heading_match match = by_name ? header_match(t, wanted) : (heading_match){0};
    *row = match.row;
    *is_header = true;
    if (match.merits[HAS_WANTED]) return true;
    finding f = find_by_content(t, wanted);
    *row = f.row;
    /* Someone who names a column expects a header, even if the name is wrong. */
    if (by_name && f.verdict.header >= f.verdict.data) return true;
    return decide(t, f, h, is_header);
}

bool header_take(table *t, const wanted_columns *wanted, header *h) {
    *h = (header){0};
    int64_t row;
    bool is_header;
    if (t->rows == 0) return fail("%s: is empty", t->path);
    if (!locate(t, wanted, h, &row, &is_header)) return false;
    if (row > 0)
        PUSH(h->warnings, format("%s: %s is taken as the %s, and what stands above it is left out",
                                 t->path, line_of(t, row), is_header ? "header" : "first row"));
    if (is_header) {
        t->header_line = t->lines.at[row];
        h->named = t->spans.at[row].filled;
        h->fields = t->spans.at[row].fields;
        h->names = allocate(h->named, sizeof *h->names);
        for (int64_t i = 0; i < h->named; i++) h->names[i] = table_cell(t, row, i);
    }
    grid_drop_range(t, 0, row + is_header);
    return true;
}
