/* A timeline is the time axis of a table: which column it is, the order of the rows, and the step
   between them. */
#ifndef CLI_TIMELINE_H
#define CLI_TIMELINE_H

#include "read/table.h"

typedef struct instant {
    double time;
    int64_t row;
} instant;

typedef struct timeline {
    int64_t column;       /* -1 if there is none: then the times count the rows, from 1 */
    int64_t clock_column; /* times of day that go with the dates, or -1 */
    instant *at;          /* every row, oldest first */
    int64_t count;
    bool is_dates, has_zone;

    /* From one row to the next. */
    double step;
    int64_t months; /* if not 0, this many instead */
    bool month_ends, weekdays_only;
} timeline;

/* `name` is that of the time column, NULL to look for one beside `target`, or "" for none. */
bool timeline_read(const table *t, const char *name, int64_t target, timeline *line);

/* When the row after one at `time` is due. */
double timeline_next(const timeline *line, double time);

/* As a number, or in ISO 8601. */
char *timeline_text(const timeline *line, double time);

#endif
