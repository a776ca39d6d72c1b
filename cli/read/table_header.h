/* Finds the header among the first rows of a table, or finds that there is none. */
#ifndef CLI_TABLE_HEADER_H
#define CLI_TABLE_HEADER_H

#include "read/grid.h"

/* The header is among the first HEADER_WITHIN rows, and the first TOP_ROWS are enough to weigh it.
 */
enum { HEADER_WITHIN = 50, TOP_ROWS = 70 };

/* The merits of a row as the header count in this order. */
enum { HAS_WANTED, ROWS_FIT, HAS_WORDS, FITTING_ROWS, MERITS };

typedef struct heading_match {
    int64_t row, merits[MERITS];
} heading_match;

/* Whether any column is wanted by a name that is no number, which needs a header. */
bool wants_names(const wanted_columns *wanted);

/* The row that has most of the wanted names. */
heading_match header_match(const table *t, const wanted_columns *wanted);

/* Whether `a` beats `b` by the first `merits` of them. */
bool is_better_match(const heading_match *a, const heading_match *b, int merits);

/* The commonest number of fields in the rows from `first_row` up to `end`, and how many have it. */
int64_t usual_fields(const table *t, int64_t first_row, int64_t end, int64_t *rows);

/* Whether a column repeats its values from `first_row` on, as one of labels does. */
bool has_few_values(const table *t, int64_t first_row, int64_t column);

typedef struct header {
    const char **names;
    int64_t named;                /* the cells up to the last name; 0 if there is no header */
    int64_t fields;               /* in delimited text, with the empty ones at its end */
    LIST(char *) warnings, notes; /* to be given once the columns turn out to be there */
} header;

/* Takes the header, and what stands above it, out of the rows. */
bool header_take(table *t, const wanted_columns *wanted, header *h);

#endif
