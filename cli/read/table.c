/* Finds a table's columns, tells missing values, and names places for messages. table_file.c reads
   a table, and grid.c holds its cells.

   A name matches a heading whatever its case, spacing, hyphens and underscores. If a heading is
   itself the number that a flag gives, such as 2020 or pandas' 0, the heading wins.

   The spreadsheet errors #N/A, #DIV/0!, #VALUE!, #NUM! and #REF! are missing values. Among numbers,
   so are #NAME?, #NULL!, #SPILL! and #CALC!. A number in --missing matches by value, so -200 also
   matches -200.0 and -200,0. */
#include "read/table.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/message.h"
#include "base/unicode.h"
#include "read/numerals.h"

/* ---- Columns */

int64_t column_number(const char *name) {
    size_t digits = strspn(name, "0123456789");
    return digits <= 9 && !name[digits] ? strtol(name, NULL, 10) : 0;
}

static bool lacks_column(const table *t, const char *name) {
    enum { LISTED = 20 };
    bool has_names = false;
    for (int64_t i = 0; i < t->columns; i++) has_names = has_names || table_has_name(t, i);
    buffer list = {0};
    append(&list, "", 0);
    for (int64_t i = 0; i < least(t->columns, LISTED); i++)
        append_format(&list, "%s%s", i ? ", " : "",
                      has_names || t->rows == 0
                          ? quoted(t->names[i])
                          : format("%" PRId64 " (%s)", i + 1, quoted(table_cell(t, 0, i))));
    return misuse(
        "%s%s: there is no column %s%s\n%s %s%s", t->path,
        t->header_line ? format(", %s %" PRId64, t->is_sheet ? "row" : "line", t->header_line) : "",
        quoted(name),
        has_names && !is_digit(*name) ? suggestion("", name, t->names, t->columns) : "",
        has_names ? "The columns are" : "There is no header, so the columns go by number:", list.at,
        t->columns > LISTED ? " and more" : "");
}

bool table_column(const table *t, const char *name, int64_t *column) {
    int64_t number = column_number(name);
    for (int exact = 1; exact >= 0; exact--) {
        *column = -1;
        for (int64_t i = 0; i < t->columns; i++) {
            if (exact ? strcmp(t->names[i], name) != 0 : !same_name(t->names[i], name)) continue;
            if (*column >= 0)
                return fail("%s, %s %" PRId64 ": columns %" PRId64 " and %" PRId64
                            " are both called %s; rename one",
                            t->path, t->is_sheet ? "row" : "line", most(t->header_line, 1),
                            *column + 1, i + 1, quoted(name));
            *column = i;
        }
        if (*column >= 0) return true;
    }
    *column = number - 1;
    return (number >= 1 && number <= t->columns) || lacks_column(t, name);
}

/* ---- Missing values */

/* Stored models depend on this list for their labels and texts, so it cannot grow. */
static bool is_marker_among_texts(const char *cell) {
    static const char *const usual[] = {"NA",      "N/A",     "NaN",    "null", "-",
                                        "--",      "\u2013",  "\u2014", "?",    "#N/A",
                                        "#DIV/0!", "#VALUE!", "#NUM!",  "#REF!"};
    if (!*cell || !strchr("Nn-?#\xe2", *cell)) return false;
    for (int i = 0; i < COUNT(usual); i++)
        if (strcasecmp(cell, usual[i]) == 0) return true;
    return false;
}

bool is_usual_marker(const char *cell) {
    static const char *const errors[] = {"#NAME?", "#NULL!", "#SPILL!", "#CALC!"};
    for (int i = 0; *cell == '#' && i < COUNT(errors); i++)
        if (strcasecmp(cell, errors[i]) == 0) return true;
    return is_marker_among_texts(cell);
}

/* A cell such as 1,000 has two readings, and only its column tells which holds. So it is left to
   `numbers_read`. */
static bool is_missing_number(const table *t, const char *cell) {
    double with_point, with_comma;
    bool point = number_parse(cell, '.', &with_point), comma = number_parse(cell, ',', &with_comma);
    if (point && comma ? with_point != with_comma : !point && !comma) return false;
    for (int64_t i = 0; i < t->missing_numbers.count; i++)
        if (t->missing_numbers.at[i] == (point ? with_point : with_comma)) return true;
    return false;
}

bool table_is_missing(const table *t, const char *cell) {
    if (!*cell) return true;
    if (!t->dialect.missing) return is_marker_among_texts(cell);
    for (int64_t i = 0; i < t->missing.count; i++)
        if (strcasecmp(cell, t->missing.at[i]) == 0) return true;
    return t->missing_numbers.count && is_missing_number(t, cell);
}

/* ---- Messages */

static char *column_letters(int64_t column) {
    return format("%s%c", column < 26 ? "" : column_letters(column / 26 - 1),
                  (char)('A' + column % 26));
}

char *table_place(const table *t, int64_t row, int64_t column) {
    const char *name = column < t->columns && table_has_name(t, column)
                           ? format(" (%s)", quoted(t->names[column]))
                           : "";
    return t->is_sheet ? format("%s, cell %s%" PRId32 "%s", t->path, column_letters(column),
                                t->lines.at[row], name)
                       : format("%s, line %" PRId32 ", column %" PRId64 "%s", t->path,
                                t->lines.at[row], column + 1, name);
}

void table_warn(const table *t, incidents i, int64_t column, const char *what) {
    if (i.count == 0) return;
    warn("%s: %s%s", table_place(t, i.first_row, column), what,
         i.count > 1 ? format(" (and likewise in %s)", counted(i.count - 1, "more row")) : "");
}
