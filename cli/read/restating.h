/* Tells the columns that only say again what the time or the number of the row is. */
#ifndef CLI_RESTATING_H
#define CLI_RESTATING_H

#include "read/timeline.h"

/* The timeline has no times if the table has none. */
bool restates_time(const table *t, const timeline *line, int64_t column);

#endif
