/* Learns from the times of one or many series which calendar they keep. */
#ifndef CLI_SPACING_H
#define CLI_SPACING_H

#include "read/calendar.h"

/* One value of one series: its time, and the cell of the table that holds it. */
typedef struct entry {
    double time;
    int32_t series, row, column;
    bool counts; /* it has a say in the calendar, which a row without a target has not */
} entry;

/* In the functions here they are in order of series, and in each series in order of time. */
typedef LIST(entry) entries;

typedef LIST(double) time_list;

/* The times of the entries that count, in order and each once. */
time_list distinct_times(const entries *e);

/* Sets the step, the origin and what is closed. The caller has set `is_dates`. Returns the number
   of steps that were there to go by, up to some thousands. */
int64_t spacing_learn(const entries *e, calendar *c);

/* Moves the ticks, but not their numbers, to where the newest of a series' entries lie. So one
   series can be dated by Mondays and another by Fridays, or one by month ends. */
void spacing_adapt(const entry *first, int64_t count, calendar *c);

#endif
