/* Lines up the years of a window by their dates. A year is no fixed number of rows, so counting
   rows back would put a holiday a day early after each leap day. */
#ifndef CLI_ANNIVERSARIES_H
#define CLI_ANNIVERSARIES_H

#include "forecast/evidence.h"

/* The same date and time in some year: its tick, and its slot, or INT64_MIN if it was closed. */
typedef struct anniversary {
    int64_t tick, slot;
} anniversary;

typedef struct anniversaries {
    int64_t first_slot, *ticks; /* the tick of each slot from that one on */
    int64_t first_tick, years;
    anniversary *earlier; /* [ticks from that one on, years]: 0, 1, 2, ... years before */
} anniversaries;

/* The `leap_year` that suits a design. It is 0 unless the longest season is the calendar's year,
   and there is a tick or more in each day. */
int64_t leap_year_of(const design *d, const calendar *c);

/* For the forecasts that begin at any slot from `first` to `last`. */
anniversaries anniversaries_of(const design *d, const calendar *c, int64_t first, int64_t last);

/* The number of entries in one forecast's `same_dates`; 0 if the design has no `leap_year`. */
int64_t same_dates_size(const design *d);

/* Writes `same_dates`, as evidence.h describes it, for the forecast that begins at `slot`. */
void same_dates_at(const anniversaries *a, const design *d, int64_t slot, int64_t *out);

#endif
