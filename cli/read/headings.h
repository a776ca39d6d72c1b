/* Finds and reads the headings of a table that are times, or months of a year. */
#ifndef CLI_HEADINGS_H
#define CLI_HEADINGS_H

#include "read/timeline.h"

/* Lists the `columns`, beside the `keys`, whose headings are dates, or else numbers after one and
   the same prefix. Returns the date or number of each. */
text_list find_time_headings(const table *t, const column_list *keys, column_list *columns);

/* Gives the time of each of those columns. `kind` has no times, and only tells of what kind they
 * are.
 */
bool read_time_headings(const table *t, const column_list *keys, timeline *kind, double *times);

/* The columns of months, or else those of quarters: a table of months may have their sums as well.
 */
column_list find_month_headings(const table *t);

/* The month in which the period of a heading such as "Mar" or "Q2" begins, or 0. */
int64_t month_of_heading(const char *name);

bool is_year(const char *cell);

#endif
