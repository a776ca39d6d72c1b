/* Finds the columns that tell apart series which the user has taken for one, and says so. */
#ifndef CLI_HIDDEN_SERIES_H
#define CLI_HIDDEN_SERIES_H

#include "read/sheet.h"

/* The entries of the sheet are in order for these. Each gives a message, which advises --series
   only if that would make a right model. */

/* For an entry that has the time of the one before it. */
const char *explain_repeat(const sheet *s, const entry *second);

/* The same, but NULL unless there are columns to advise. */
const char *advise_on_repeat(const sheet *s, const entry *second);

/* For a sheet in which no time repeats, or which has none. NULL if it seems to be one series. */
const char *find_joined_series(const sheet *s);

#endif
