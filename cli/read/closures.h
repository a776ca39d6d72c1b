/* Finds the weekdays, hours and months in which the data has no rows. */
#ifndef CLI_CLOSURES_H
#define CLI_CLOSURES_H

#include "read/calendar.h"

/* The calendar has its ticks, and the times are in order. */
void closures_learn(const double *times, int64_t count, calendar *c);

#endif
