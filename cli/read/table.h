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
} dialect;

typedef struct table {
    const char *path;
    dialect dialect;
    char separator;
    int64_t columns, rows, header_line;
    const char **names; /* "" for a column without one */

    char *text;
    LIST(uint32_t) cells; /* where each begins in the text */
    LIST(int32_t) lines;  /* on which each row begins */
    LIST(char *) missing;
} table;

/* The `wanted` names help to tell the header from what stands above it. */
bool table_read(const char *path, const dialect *d, const char *const *wanted, int64_t count,
                table *t);

/* Finds a column by name, whatever its case and spacing. */
bool table_column(const table *t, const char *name, int64_t *column);

static inline const char *table_cell(const table *t, int64_t row, int64_t column) {
    return t->text + t->cells.at[row * t->columns + column];
}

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
