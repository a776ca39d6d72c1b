/* Reads delimited text as rows of trimmed cells under a header. */
#ifndef CLI_TABLE_H
#define CLI_TABLE_H

#include "base/allocation.h"

enum { MOST_ROWS = 5000000, MOST_COLUMNS = 4096 };

enum { DECIMAL_AUTO, DECIMAL_POINT, DECIMAL_COMMA };
enum { DATES_AUTO, DATES_DMY, DATES_MDY, DATES_YMD };

typedef struct notation {
    const char *encoding;
    int64_t decimal, dates;
} notation;

/* What the user may say about a file. */
typedef struct dialect {
    const char *missing; /* the spellings of a missing value, between commas */
    notation named;      /* for this file, whatever its content */
    notation trained; /* named for the training data: it counts where the content does not tell */

    /* Set this in a copy of the options' dialect to print a line for every row of a file. Empty
       rows and repeated headers then stay in the table, without a warning, as rows for which
       `table_is_blank` holds. So row i is the i-th below the header (or of the file, if
       `header_line` is 0). Only the empty rows at the very end are left out. */
    bool keeps_rows;

    bool may_lack_wanted; /* it is no error if a name that `table_read` is given is not there */
} dialect;

typedef struct table {
    const char *path;
    dialect dialect;
    char separator;
    int64_t columns, rows;
    int64_t header_line; /* 0 if the file has no header */
    const char **names;  /* a column without one is called by its number: see `table_has_name` */
    bool has_lists;      /* a line break in a cell of labels separates several labels */
    bool is_fasttext;    /* the columns are "label" and "text", so the user need not name them */
    LIST(int32_t) lines; /* on which each row begins */

    /* The rest is private. Use `table_cell`. */
    char *text;
    LIST(uint32_t) cells; /* where each begins in the text */
    LIST(char *) missing;
} table;

/* The `wanted` names help to tell the header from what stands above it. A NULL among them is
   passed over. */
bool table_read(const char *path, const dialect *d, const char *const *wanted, int64_t count,
                table *t);

/* Finds a column by name, whatever its case and spacing. */
bool table_column(const table *t, const char *name, int64_t *column);

static inline const char *table_cell(const table *t, int64_t row, int64_t column) {
    return t->text + t->cells.at[row * t->columns + column];
}

/* Whether the header gives the column a name. */
bool table_has_name(const table *t, int64_t column);

/* Whether every cell of the row is empty, which happens only under `keeps_rows`. */
bool table_is_blank(const table *t, int64_t row);

/* Leaves out rows of totals and subtotals, and footnotes under the table, with a note. Call it for
   a series right after `table_read`, since it renumbers the rows. */
void table_drop_totals(table *t);

/* Whether a cell is empty, or spells a missing value. */
bool table_is_missing(const table *t, const char *cell);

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

/* Splits a flag's value at commas, into trimmed items. */
char **split_list(const char *list, int64_t *count);

#endif
