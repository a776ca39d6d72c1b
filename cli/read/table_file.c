/* Reads a table from a file. The content tells its form, whatever the file is called. Each form has
   a reader that fills the rows and names the columns, and what they have in common is done here.

   Every form gives the same model as clean CSV. Reading takes time and memory in proportion to the
   file. On an AMD EPYC, `gyre train forecast FILE --target a --horizon 1 --steps 1 --threads 1`
   takes this CPU time and peak memory, for hourly dates and four columns of random numbers:

                   50,000 rows     500,000 rows
       CSV         0.34 s, 50 MB   1.4 s, 117 MB
       JSON Lines  0.45 s, 51 MB   2.3 s, 110 MB
       Workbook    0.56 s, 51 MB   3.5 s, 111 MB */
#include <string.h>
#include <strings.h>

#include "base/message.h"
#include "base/unicode.h"
#include "read/decode.h"
#include "read/delimited.h"
#include "read/fasttext.h"
#include "read/json_rows.h"
#include "read/plain_lines.h"
#include "read/workbook.h"

/* Many programs give the name .xls to such files. */
static bool is_markup(const char *text) {
    static const char *const starts[] = {"<?xml", "<!doctype html", "<html", "<table"};
    text += strspn(text, " \t\n");
    for (int i = 0; i < COUNT(starts); i++)
        if (strncasecmp(text, starts[i], strlen(starts[i])) == 0) return true;
    return false;
}

static bool read_text(table *t, const char *text, const wanted_columns *wanted, header *h) {
    bool may_be_lines = t->dialect.may_be_lines && t->dialect.named.header != HEADER_YES;
    if (may_be_lines && !wanted->count) return fasttext_read(t, text);
    if (is_markup(text))
        return fail("%s: is an XML or HTML page; open it in a spreadsheet, and save it as CSV or "
                    ".xlsx",
                    t->path);
    if (is_json(text)) return json_rows_read(t, text);
    if (is_fasttext(text)) return fasttext_read(t, text);
    if (!may_be_lines || !is_plain_lines(t, text, wanted)) {
        if (delimited_read(t, text, wanted, h)) return true;
        if (may_be_lines)
            said.failure =
                format("%s\nIf the file is no table, and each line is a text, pass --text ''",
                       said.failure);
        return false;
    }
    note("%s: is no table, so each line is one text", t->path);
    return fasttext_read(t, text);
}

bool table_source(const char *path, const dialect *d, buffer *content) {
    return source_read_bytes(path, content) &&
           (is_zip(content) ||
            source_decode(path, *content, d->named.encoding, d->trained.encoding, content));
}

static bool read_form(table *t, buffer text, const wanted_columns *wanted, header *h) {
    if (is_zip(&text)) {
        bool read = workbook_read(t, &text, wanted, h);
        release(text.at);
        return read;
    }
    bool read = read_text(t, text.at, wanted, h);
    release(text.at);
    return read;
}

static bool find_wanted(const table *t, const wanted_columns *wanted) {
    for (int64_t i = 0, column; !t->dialect.may_lack_wanted && i < wanted->count; i++)
        if (!table_column(t, wanted->at[i], &column)) return false;
    for (int64_t i = 0; i < wanted->count; i++) {
        int64_t number = column_number(wanted->at[i]);
        for (int64_t j = 0; number >= 1 && number <= t->columns && j < t->columns; j++)
            if (j != number - 1 && strcmp(t->names[j], wanted->at[i]) == 0)
                note("%s: %s means the column with that heading, which is column %" PRId64, t->path,
                     quoted(wanted->at[i]), j + 1);
    }
    return true;
}

/* Files that were joined each bring their header, perhaps after a byte-order mark. */
static bool repeats_header(const table *t, const header *h, int64_t row) {
    if (h->named < 2 || t->spans.at[row].filled != h->named) return false;
    bool has_word = false;
    for (int64_t i = h->named - 1; i >= 0; i--) {
        const char *cell = table_cell(t, row, i);
        if (i ? strcasecmp(cell, h->names[i]) != 0 : !same_name(cell, h->names[i])) return false;
        has_word = has_word || !is_digit(*cell);
    }
    return has_word;
}

static bool settle_empty_rows(table *t, const header *h) {
    incidents repeats = {0}, empty = {0}, gaps = {0};
    bool *is_dropped = allocate(t->rows, sizeof *is_dropped);
    for (int64_t row = 0; row < t->rows; row++) {
        if (t->spans.at[row].blanks_above && (row > 0 || t->header_line)) incident(&gaps, row);
        if (table_is_blank(t, row))
            incident(&empty, row);
        else if (repeats_header(t, h, row))
            incident(&repeats, row);
        else
            continue;
        is_dropped[row] = true;
        t->spans.at[row].filled = 0;
    }
    if (!t->dialect.keeps_rows) {
        table_warn(t, gaps, 0,
                   t->columns == 1
                       ? "the empty line above it is left out; write NA for a missing value"
                       : "the empty row above it is left out");
        table_warn(t, empty, 0, "the row is empty, and is left out");
        table_warn(t, repeats, 0, "the row repeats the header, and is left out");
        grid_drop(t, is_dropped);
    }
    release(is_dropped);
    return !t->dialect.keeps_rows || grid_restore_blanks(t);
}

bool table_read(const char *path, const dialect *d, const char *const *wanted, int64_t count,
                table *t) {
    buffer content;
    return table_source(path, d, &content) && table_parse(path, content, d, wanted, count, t);
}

bool table_parse(const char *path, buffer content, const dialect *d, const char *const *wanted,
                 int64_t count, table *t) {
    wanted_columns given = {0};
    for (int64_t i = 0; i < count; i++)
        if (wanted[i] && *wanted[i]) PUSH(given, wanted[i]);
    header h = {0};
    *t = grid_new(path, d);
    if (!read_form(t, content, &given, &h)) return false;
    if (t->columns == 0) return fail("%s: has no rows with values", t->path);
    if (!find_wanted(t, &given)) return false;
    for (int64_t i = 0; i < h.notes.count; i++) note("%s", h.notes.at[i]);
    for (int64_t i = 0; i < h.warnings.count; i++) warn("%s", h.warnings.at[i]);
    if (!settle_empty_rows(t, &h)) return false;
    if (t->rows > 0) return true;
    return t->header_line ? fail("%s: has no rows below the header on %s %" PRId64, t->path,
                                 t->is_sheet ? "row" : "line", t->header_line)
                          : fail("%s: has no rows with values", t->path);
}
