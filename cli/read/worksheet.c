/* Turns each cell of a sheet into text: a date as ISO 8601 writes it, a number with a decimal
   point, and a formula as the value that the spreadsheet stored for it.

   Text loses its formatting, a boolean becomes TRUE or FALSE, and an error is a missing value.
   Hidden rows and columns are read. A cell that is merged over several rows gives its value in
   each, but a number is repeated only in the first two columns. */
#include "read/worksheet.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/message.h"
#include "base/string_set.h"
#include "base/unicode.h"
#include "read/decode.h"
#include "read/grid.h"
#include "read/number_formats.h"

static bool is(const char *name, const char *other) { return strcmp(name, other) == 0; }

/* A whole number of at most nine digits, or else -1. */
static int64_t index_in(const char *text) {
    size_t digits = strspn(text, "0123456789");
    return digits > 0 && digits <= 9 && !text[digits] ? strtol(text, NULL, 10) : -1;
}

/* ---- Strings */

/* A character that XML cannot hold is written like _x000D_. */
static void append_unescaped(buffer *b, const char *text) {
    for (const char *at; (at = strstr(text, "_x"));) {
        bool is_escape = strspn(at + 2, "0123456789abcdefABCDEF") == 4 && at[6] == '_';
        int32_t c = is_escape ? (int32_t)strtol(at + 2, NULL, 16) : 0;
        append(b, text, at - text + (is_escape ? 0 : 2));
        if (is_escape) append_character(b, c == 0 ? ' ' : c >= 0xd800 && c < 0xe000 ? 0xfffd : c);
        text = at + (is_escape ? 7 : 2);
    }
    append(b, text, (int64_t)strlen(text));
}

/* A string is one <t>, or runs of them. That in an <rPh> tells how to pronounce Japanese. */
static bool is_part_of_string(const xml_element *e) {
    return is(e->name, "t") && !is(e->parent, "rPh");
}

static xml_step start_string(void *user, const xml_element *e) {
    book *b = user;
    if (!is(e->name, "si")) return XML_GO_ON;
    append(&b->string_text, "", 1);
    PUSH(b->strings, (uint32_t)b->string_text.count);
    return XML_GO_ON;
}

static xml_step end_string(void *user, const xml_element *e) {
    if (is_part_of_string(e)) append_unescaped(&((book *)user)->string_text, e->text);
    return XML_GO_ON;
}

bool book_read_strings(book *b, const char *part) {
    return archive_read(&b->archive, part, true, start_string, end_string, b);
}

/* ---- Styles */

typedef struct style_reader {
    names ids; /* of the custom formats */
    LIST(uint8_t) formats;
    book *book;
} style_reader;

static xml_step start_style(void *user, const xml_element *e) {
    style_reader *r = user;
    const char *id = xml_attribute(e, "numFmtId");
    if (is(e->name, "numFmt") && is(e->parent, "numFmts")) {
        if (names_add(&r->ids, id) == r->formats.count)
            PUSH(r->formats, custom_format(xml_attribute(e, "formatCode")));
    } else if (is(e->name, "xf") && is(e->parent, "cellXfs")) {
        int32_t custom = names_find(&r->ids, id);
        PUSH(r->book->styles, custom < 0 ? built_in_format(index_in(id)) : r->formats.at[custom]);
    }
    return XML_GO_ON;
}

bool book_read_styles(book *b, const char *part) {
    style_reader r = {.book = b};
    return archive_read(&b->archive, part, true, start_style, NULL, &r);
}

/* ---- Cells */

typedef struct position {
    int64_t line, column; /* from 1 and from 0 */
} position;

/* Reads a reference such as "B7". */
static bool take_position(const char **at, position *p) {
    size_t letters = strspn(*at, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"),
           digits = strspn(*at + letters, "0123456789");
    if (letters < 1 || letters > 3 || digits < 1 || digits > 9) return false;
    *p = (position){strtol(*at + letters, NULL, 10), -1};
    for (size_t i = 0; i < letters; i++) p->column = 26 * (p->column + 1) + (*at)[i] - 'A';
    *at += letters + digits;
    return true;
}

typedef enum cell_type { NUMBER_CELL, SHARED_CELL, TRUTH_CELL, ERROR_CELL, TEXT_CELL } cell_type;

typedef struct sheet_reader {
    book *book;
    table *table;
    int64_t most_rows;
    int64_t merged_bytes; /* of text that merged cells repeat */

    /* The latest cell. */
    position at;
    cell_type type;
    uint8_t shows;
    bool has_formula;
    buffer value;

    /* Formulas without a stored value, and those with 0 as long as none has another. */
    int64_t uncalculated;
    position first_uncalculated;
    LIST(position) zeros;
    bool has_results;
} sheet_reader;

static bool damaged(const sheet_reader *r, const char *cause) {
    return archive_is_damaged(&r->book->archive, format("row %" PRId64 " %s", r->at.line, cause));
}

static bool has_room(const sheet_reader *r) {
    return r->table->text.count + r->merged_bytes <= (int64_t)LARGEST_FILE_MIB << 20 ||
           fail("%s: its cells hold more than %d MiB of text, which is the limit", r->table->path,
                LARGEST_FILE_MIB);
}

/* Excel writes 1.1 as 1.1000000000000001, and a label or a heading should be the 1.1 that it shows.
 */
static uint32_t store_number(sheet_reader *r) {
    char *end, shorter[32];
    double number = strtod(r->value.at, &end);
    if (*end || end == r->value.at || !isfinite(number))
        return grid_store_raw(r->table, r->value.at);
    if (r->shows) {
        buffer time = {0};
        bool is_time = append_serial_time(&time, number, r->shows, r->book->counts_from_1904);
        uint32_t entry = is_time ? grid_store(r->table, time.at, time.count) : 0;
        release(time.at);
        if (is_time) return entry;
    }
    bool is_shorter = r->value.count > 15 && strchr(r->value.at, '.') &&
                      snprintf(shorter, sizeof shorter, "%.15g", number) > 0 &&
                      strtod(shorter, NULL) == number;
    return grid_store_raw(r->table, is_shorter ? shorter : r->value.at) | EXACT_CELL;
}

static bool store_value(sheet_reader *r, uint32_t *entry) {
    const book *b = r->book;
    const char *text = r->value.at;
    if (r->type == SHARED_CELL) {
        int64_t index = index_in(text);
        if (index < 0 || index >= b->strings.count)
            return damaged(r, "names a string that is not there");
        text = b->string_text.at + b->strings.at[index];
    } else if (r->type == TRUTH_CELL) {
        text = is(text, "0") || is(text, "false") ? "FALSE" : "TRUE";
    } else if (r->type == ERROR_CELL && !r->table->dialect.missing &&
               !table_is_missing(r->table, text)) {
        text = "#N/A";
    }
    *entry = r->type == NUMBER_CELL ? store_number(r) : grid_store_raw(r->table, text);
    return has_room(r);
}

static void count_uncalculated(sheet_reader *r, position p) {
    if (r->uncalculated++ == 0) r->first_uncalculated = p;
}

static bool end_cell(sheet_reader *r) {
    table *t = r->table;
    if (r->has_formula && r->value.count == 0 && r->type == NUMBER_CELL)
        count_uncalculated(r, r->at);
    if (r->has_formula && r->value.count > 0) {
        r->has_results = r->has_results || !is(r->value.at, "0");
        if (!r->has_results) PUSH(r->zeros, r->at);
    }
    uint32_t entry = 0;
    if (r->value.count > 0 && !store_value(r, &entry)) return false;
    if (!entry) return true;
    int64_t latest = t->rows ? t->lines.at[t->rows - 1] : 0;
    if (r->at.line < latest || r->at.line < 1) return damaged(r, "is out of order");
    return (r->at.line == latest || grid_add_row(t, r->at.line, r->at.line - latest - 1)) &&
           grid_set(t, t->rows - 1, r->at.column, entry);
}

/* A row or a cell without a reference follows the one before. */
static bool start_cell(sheet_reader *r, const xml_element *e) {
    const char *reference = xml_attribute(e, "r"), *type = xml_attribute(e, "t");
    if (!*reference)
        r->at.column++;
    else if (!take_position(&reference, &r->at) || *reference)
        return damaged(r, "has a cell without a valid reference");
    int64_t style = *xml_attribute(e, "s") ? index_in(xml_attribute(e, "s")) : 0;
    r->shows = style >= 0 && style < r->book->styles.count ? r->book->styles.at[style] : 0;
    r->type = !*type || is(type, "n") ? NUMBER_CELL
              : is(type, "s")         ? SHARED_CELL
              : is(type, "b")         ? TRUTH_CELL
              : is(type, "e")         ? ERROR_CELL
                                      : TEXT_CELL;
    r->has_formula = false;
    r->value.at[r->value.count = 0] = '\0';
    return true;
}

/* The first row on this line or below it. */
static int64_t row_from(const table *t, int64_t line) {
    int64_t low = 0, high = t->rows;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (t->lines.at[middle] < line)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A name that is merged over several rows belongs to each, as pandas writes an index. A merged
   amount must not count several times, though, so only the first two columns repeat numbers, such
   as years. */
static bool merge(sheet_reader *r, const char *range) {
    enum { INDEX_COLUMNS = 2 };
    table *t = r->table;
    position first, last;
    if (!take_position(&range, &first) || *range++ != ':' || !take_position(&range, &last))
        return true;
    int64_t row = row_from(t, first.line);
    if (row == t->rows || t->lines.at[row] != first.line) return true;
    uint32_t entry = table_entry(t, row, first.column);
    if (!entry || ((entry & EXACT_CELL) && first.column >= INDEX_COLUMNS)) return true;
    int64_t size = (int64_t)strlen(table_cell(t, row, first.column)) + 1;
    for (r->merged_bytes += size; ++row < t->rows && t->lines.at[row] <= last.line;) {
        r->merged_bytes += size;
        if (!has_room(r) || !grid_set(t, row, first.column, entry)) return false;
    }
    return has_room(r);
}

static xml_step start_element(void *user, const xml_element *e) {
    sheet_reader *r = user;
    bool is_good = true;
    if (is(e->name, "c") && is(e->parent, "row")) {
        is_good = start_cell(r, e);
    } else if (is(e->name, "row") && is(e->parent, "sheetData")) {
        if (r->most_rows && r->table->rows >= r->most_rows) return XML_ENOUGH;
        int64_t line = index_in(xml_attribute(e, "r"));
        r->at = (position){line < 0 ? r->at.line + 1 : line, -1};
    } else if (is(e->name, "mergeCell")) {
        is_good = merge(r, xml_attribute(e, "ref"));
    }
    return is_good ? XML_GO_ON : XML_FAILED;
}

static xml_step end_element(void *user, const xml_element *e) {
    sheet_reader *r = user;
    if ((is(e->name, "v") && is(e->parent, "c")) || is_part_of_string(e))
        append_unescaped(&r->value, e->text);
    else if (is(e->name, "f"))
        r->has_formula = true;
    else if (is(e->name, "c") && is(e->parent, "row") && !end_cell(r))
        return XML_FAILED;
    return XML_GO_ON;
}

/* Libraries that write workbooks cannot work out formulas. They store no value, or 0 for every one.
 */
static void settle_formulas(sheet_reader *r) {
    table *t = r->table;
    bool are_false = r->book->awaits_calculation && !r->has_results;
    for (int64_t i = 0; are_false && i < r->zeros.count; i++) {
        position p = r->zeros.at[i];
        count_uncalculated(r, p);
        int64_t row = row_from(t, p.line);
        if (row < t->rows) (void)grid_set(t, row, p.column, 0); /* emptying a cell cannot fail */
    }
    if (r->uncalculated)
        warn("%s, row %" PRId64 ", column %" PRId64 ": the formula has not been worked out, so the "
             "cell is taken as empty (%s in all); open the workbook in a spreadsheet, recalculate "
             "it, and save it",
             t->path, r->first_uncalculated.line, r->first_uncalculated.column + 1,
             counted(r->uncalculated, "cell"));
}

bool worksheet_read(book *b, const char *part, int64_t most_rows, table *t) {
    sheet_reader r = {b, t, most_rows};
    t->is_sheet = true;
    append(&r.value, "", 0);
    bool read = archive_read(&b->archive, part, !most_rows, start_element, end_element, &r);
    if (read && !most_rows) settle_formulas(&r);
    release(r.zeros.at);
    return read;
}
