/* Knows the rows that are about a table and no part of it: totals and footnotes. table.h declares
   `table_drop_totals`, which leaves them out. */
#ifndef CLI_TOTALS_H
#define CLI_TOTALS_H

#include "read/table.h"

/* The first of the footnotes at the end of the table, or else the number of rows. */
int64_t footnotes_start(const table *t);

/* Leaves out the rows from there on, with a warning. */
void footnotes_drop(table *t, int64_t start);

/* Whether one of the row's first cells has a word such as "total". */
bool speaks_of_totals(const table *t, int64_t row);

#endif
