/* A table is rows of trimmed cells in named columns, whichever form the file had: delimited text, a
   workbook, JSON or fastText's lines. */
#ifndef CLI_TABLE_H
#define CLI_TABLE_H

#include "base/allocation.h"

enum { MOST_ROWS = 5000000, MOST_COLUMNS = 4096, MOST_CELLS = 250000000 };

enum { DECIMAL_AUTO, DECIMAL_POINT, DECIMAL_COMMA };
enum { DATES_AUTO, DATES_DMY, DATES_MDY, DATES_YMD };
enum { HEADER_AUTO, HEADER_YES, HEADER_NO };

typedef struct notation {
    const char *encoding;
    int64_t decimal, dates, header;
    const char *sheet;
    const char *real; /* numbers that only look like markers of missing values, between commas */
} notation;

/* What the user may say about a file. */
typedef struct dialect {
    const char *missing; /* the spellings of a missing value, between commas */
    notation named;      /* for this file, whatever its content */
    notation trained; /* named for the training data: it counts where the content does not tell */

    /* Set this in a copy of the options' dialect to print a line for every row of a file. Empty
       rows and repeated headers then stay in the table, without a warning, as rows for which
       `table_is_blank` holds. So row i is the i-th below the header (or of the file, if
       `header_line` is 0). Only empty rows and footnotes at the very end are left out. */
    bool keeps_rows;

    /* The file may be one text on each line, which is read like fastText's form. It surely is if no
       column is wanted. */
    bool may_be_lines;

    bool may_lack_wanted; /* it is no error if a name that `table_read` is given is not there */
    bool reads_arrays;    /* so a lone JSON object of arrays is a row, and not a table by columns */
} dialect;

/* Where a row's cells are. The empty ones at its end are not stored. */
typedef struct row_span {
    uint32_t first;
    uint16_t filled;      /* the cells up to the last that is not empty */
    uint16_t fields;      /* in delimited text, the cells that were written */
    int32_t blanks_above; /* the empty rows between it and the one before */
} row_span;

typedef struct table {
    const char *path; /* for messages; with the sheet, if it is a workbook's */
    dialect dialect;
    char separator; /* a comma if the file has none */
    int64_t columns, rows;
    int64_t header_line; /* 0 if the file has no header, as JSON and fastText's form have not */
    const char **names;  /* a column without one is called by its number: see `table_has_name` */
    bool is_fasttext;    /* the columns are "label" and "text", so the user need not name them */
    LIST(int32_t) lines; /* on which each row begins */

    /* The rest is for the readers only. Use `table_cell`. */
    bool is_sheet;
    bool *is_named;
    bool *has_lists;
    buffer text;          /* the cells, each ending with a NUL; the first is the empty one */
    LIST(uint32_t) cells; /* where each begins in the text, perhaps with EXACT_CELL */
    LIST(row_span) spans;
    LIST(char *) missing;
    LIST(double) missing_numbers;
} table;

/* The `wanted` columns help to tell the header from what stands above it, and to choose a sheet.
   Each is a name or a number. A NULL among them is passed over. */
bool table_read(const char *path, const dialect *d, const char *const *wanted, int64_t count,
                table *t);

/* The two halves of `table_read`, for a caller that must look at the content first. That is the
   bytes of a workbook, or else text. The second takes it over. */
bool table_source(const char *path, const dialect *d, buffer *content);
bool table_parse(const char *path, buffer content, const dialect *d, const char *const *wanted,
                 int64_t count, table *t);

/* Finds a column by name, whatever its case and spacing, or else by its number, from 1. */
bool table_column(const table *t, const char *name, int64_t *column);

/* Marks a cell that the file itself says is a number. Its decimal mark is always a point. */
#define EXACT_CELL UINT32_C(0x80000000)

static inline uint32_t table_entry(const table *t, int64_t row, int64_t column) {
    const row_span *span = &t->spans.at[row];
    return column < span->filled ? t->cells.at[span->first + column] : 0;
}

static inline const char *table_cell(const table *t, int64_t row, int64_t column) {
    return t->text.at + (table_entry(t, row, column) & ~EXACT_CELL);
}

/* Whether the file gives the column a name. */
static inline bool table_has_name(const table *t, int64_t column) { return t->is_named[column]; }

/* Whether the file itself has lists in the column. Their items stand on the lines of a cell. */
static inline bool table_has_lists(const table *t, int64_t column) {
    return t->has_lists && t->has_lists[column];
}

/* An invisible character that keeps the place of an item that is empty or null. An empty list is
   this alone, and so differs from a missing one. */
#define EMPTY_ITEM "\u2063"

/* Whether every cell of the row is empty, which happens only under `keeps_rows`. */
static inline bool table_is_blank(const table *t, int64_t row) {
    return t->spans.at[row].filled == 0;
}

/* Leaves out rows of totals and subtotals, a row of units under the header, and footnotes under the
   table, with a warning. Call it for a series right after `table_read`, since it renumbers the
   rows. */
void table_drop_totals(table *t);

/* Whether a cell is empty, or spells a missing value. */
bool table_is_missing(const table *t, const char *cell);

/* Whether it is NA, any error of a spreadsheet, or the like, whatever --missing says. */
bool is_usual_marker(const char *cell);

/* For a message: the file, line and column of a cell. */
char *table_place(const table *t, int64_t row, int64_t column);

/* Counts rows of some kind, in order to warn of them once. */
typedef struct incidents {
    int64_t count, first_row;
} incidents;

static inline void incident(incidents *i, int64_t row) {
    if (i->count++ == 0) i->first_row = row;
}

void table_warn(const table *t, incidents i, int64_t column, const char *what);

/* Splits a flag's value at commas, into trimmed items. An item with a comma goes in quotes. */
char **split_list(const char *list, int64_t *count);

/* The column's number that a name such as "2" spells, or else 0. */
int64_t column_number(const char *name);

#endif
