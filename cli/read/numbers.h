/* Reads a column of a table as numbers. */
#ifndef CLI_NUMBERS_H
#define CLI_NUMBERS_H

#include "read/numerals.h"
#include "read/table.h"

/* Whether most of the values in a column, missing ones aside, are numbers. */
bool numbers_fill(const table *t, int64_t column);

/* One value for each row, NaN where it is missing; true and false are 1 and 0. Anything else that
 * is no number is an error. */
bool numbers_read(const table *t, int64_t column, double **values);

/* Looks in what `numbers_read` gave for a marker of missing values, such as -999. If the user named
   the column (`is_named`), a marker is an error that names --missing. Otherwise it becomes NaN in
   `values`, with a warning. Call it for each column that a model reads, but not for times. */
bool numbers_check_markers(const table *t, int64_t column, bool is_named, double *values);

#endif
