/* Reads the time of each row of a table. */
#ifndef CLI_TIMELINE_H
#define CLI_TIMELINE_H

#include "read/time_columns.h"

typedef struct timeline {
    time_columns columns;
    const char *name;
    groups texts;    /* rows whose times are spelled alike */
    double *times;   /* for each group: a plain number, or seconds on the local clock */
    double *offsets; /* for each group, how far that clock is ahead of UTC; NULL without zones */
    bool is_dates;
    bool lacks_day; /* they are written like 2024-01 */
} timeline;

/* `line->columns` has been found, and is not empty. */
bool timeline_read(const table *t, timeline *line);

static inline double timeline_time(const timeline *line, int64_t row) {
    return line->times[line->texts.of_row[row]];
}

static inline double timeline_offset(const timeline *line, int64_t row) {
    return line->offsets ? line->offsets[line->texts.of_row[row]] : 0;
}

/* For a message: the place of a row's time, and after a colon the time as the file spells it. */
char *timeline_place(const table *t, const timeline *line, int64_t row);

#endif
