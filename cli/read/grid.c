/* Keeps all the cells' text in one buffer, and a row as a run of offsets into it. Rows are as long
   as their last value, so that empty rows and short ones cost next to nothing. The cells' text may
   take 256 MiB. A workbook or JSON whose cells are nearly all empty may have only 20,000,000 of
   them. */
#include "read/grid.h"

#include <string.h>

#include "base/message.h"
#include "base/unicode.h"
#include "read/decode.h"
#include "read/numerals.h"

table grid_new(const char *path, const dialect *d) {
    table t = {path, *d, ','};
    append(&t.text, "", 1);
    if (d->missing) t.missing.at = split_list(d->missing, &t.missing.count);
    double value;
    for (int64_t i = 0; i < t.missing.count; i++)
        if (number_parse(t.missing.at[i], '.', &value)) PUSH(t.missing_numbers, value);
    return t;
}

void grid_release(table *t) {
    release(t->text.at);
    release(t->cells.at);
    release(t->spans.at);
    release(t->lines.at);
}

/* The limit on a file's size keeps every offset below EXACT_CELL. */
uint32_t grid_store(table *t, const char *text, int64_t size) {
    const char *end = text + size;
    trim_spaces(&text, &end);
    if (text == end) return 0;
    int64_t start = t->text.count;
    append(&t->text, text, end - text);
    t->text.count++;
    return (uint32_t)start;
}

uint32_t grid_store_raw(table *t, const char *text) {
    const char *at = text;
    while (*at && *at != '\r' && (uint8_t)*at < 0x80) at++;
    if (!*at) return grid_store(t, text, at - text);
    buffer clean = {0};
    append_normalised(&clean, text);
    uint32_t entry = grid_store(t, clean.at, clean.count);
    release(clean.at);
    return entry;
}

bool grid_add_row(table *t, int64_t line, int64_t blanks_above) {
    /* The header and what stands above it are rows at first, so the exact check comes later. */
    enum { SPARE = 100 };
    if (t->rows == MOST_ROWS + SPARE)
        return fail("%s: has more than %d rows, which is the limit", t->path, MOST_ROWS);
    t->rows++;
    PUSH(t->lines, (int32_t)line);
    PUSH(t->spans, (row_span){(uint32_t)t->cells.count, .blanks_above = (int32_t)blanks_above});
    return true;
}

/* A small workbook or JSON file can spread a few values over a vast area. */
static bool has_room(const table *t, int64_t more) {
    enum { FREE_CELLS = 20000000, CELLS_PER_BYTE = 10 };
    return t->cells.count + more <=
               least(FREE_CELLS + CELLS_PER_BYTE * t->text.count, MOST_CELLS) ||
           fail("%s: has more than %d cells, and nearly all are empty, which is past the limit; "
                "keep only the columns that are needed",
                t->path, FREE_CELLS);
}

bool grid_set(table *t, int64_t row, int64_t column, uint32_t entry) {
    row_span *span = &t->spans.at[row];
    if (column >= span->filled) {
        if (!entry) return true;
        if (column >= MOST_COLUMNS)
            return fail("%s: a row may have at most %d columns", table_place(t, row, column),
                        MOST_COLUMNS);
        bool is_last = span->first + span->filled == t->cells.count;
        int64_t more = column + 1 - (is_last ? span->filled : 0);
        if (!has_room(t, more)) return false;
        RESERVE(t->cells, more);
        uint32_t *fresh = t->cells.at + t->cells.count;
        memset(fresh, 0, (size_t)more * sizeof *fresh);
        if (!is_last) {
            memcpy(fresh, t->cells.at + span->first, span->filled * sizeof *fresh);
            span->first = (uint32_t)t->cells.count;
        }
        t->cells.count += more;
        span->filled = (uint16_t)(column + 1);
    }
    t->cells.at[span->first + column] = entry;
    return true;
}

static bool is_within_limits(const table *t, int64_t rows) {
    if (rows > MOST_ROWS)
        return fail("%s: has more than %d rows, which is the limit", t->path, MOST_ROWS);
    return rows * t->columns <= MOST_CELLS ||
           fail("%s: its %s and %s make more than %d cells, which is the limit", t->path,
                counted(rows, "row"), counted(t->columns, "column"), MOST_CELLS);
}

bool grid_name_columns(table *t, int64_t columns, const char *const *names, int64_t named) {
    t->columns = columns;
    t->names = allocate(columns, sizeof *t->names);
    t->is_named = allocate(columns, sizeof *t->is_named);
    bool *is_taken = allocate(columns + 1, sizeof *is_taken);
    for (int64_t i = 0; i < named; i++)
        if (column_number(names[i]) <= columns) is_taken[column_number(names[i])] = true;
    for (int64_t i = 0; i < columns; i++) {
        t->is_named[i] = i < named && *names[i];
        t->names[i] = t->is_named[i]
                          ? format("%s", names[i])
                          : format("%s%" PRId64, is_taken[i + 1] ? "column " : "", i + 1);
    }
    return is_within_limits(t, t->rows);
}

void grid_mark_lists(table *t, int64_t column) {
    if (!t->has_lists) t->has_lists = allocate(MOST_COLUMNS, sizeof *t->has_lists);
    t->has_lists[column] = true;
}

int64_t grid_widest(const table *t) {
    int64_t widest = 0;
    for (int64_t row = 0; row < t->rows; row++) widest = most(widest, t->spans.at[row].filled);
    return widest;
}

static void move_row(table *t, int64_t from, int64_t to) {
    t->spans.at[to] = t->spans.at[from];
    t->lines.at[to] = t->lines.at[from];
}

static void set_rows(table *t, int64_t rows) { t->rows = t->spans.count = t->lines.count = rows; }

void grid_drop_range(table *t, int64_t start, int64_t end) {
    for (int64_t row = end; row < t->rows; row++) move_row(t, row, row - end + start);
    set_rows(t, t->rows - end + start);
}

void grid_drop(table *t, const bool *is_dropped) {
    int64_t kept = 0;
    for (int64_t row = 0; row < t->rows; row++)
        if (!is_dropped[row]) move_row(t, row, kept++);
    set_rows(t, kept);
}

bool grid_restore_blanks(table *t) {
    int64_t blanks = 0, rows = t->rows;
    for (int64_t row = 0; row < rows; row++) blanks += t->spans.at[row].blanks_above;
    if (!is_within_limits(t, rows + blanks)) return false;
    RESERVE(t->spans, blanks);
    RESERVE(t->lines, blanks);
    set_rows(t, rows + blanks);
    for (int64_t row = rows - 1, to = t->rows - 1; row >= 0; row--) {
        int32_t above = t->spans.at[row].blanks_above, line = t->lines.at[row];
        t->spans.at[row].blanks_above = 0;
        move_row(t, row, to--);
        for (int32_t i = 1; i <= above; i++, to--) {
            t->spans.at[to] = (row_span){0};
            t->lines.at[to] = line - i;
        }
    }
    return true;
}
