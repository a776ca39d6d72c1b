/* A calendar numbers the times at which a file can have a row. These are its slots. Times that the
   data never keeps, such as a shop's Sundays or its nights, have no slot, so a season is always the
   same number of slots long. */
#ifndef CLI_CALENDAR_H
#define CLI_CALENDAR_H

#include <cJSON.h>

#include "read/dates.h"

enum { MOST_SEASONS = 3 };

/* A pattern of open and closed places that repeats. If `length` is 0, all places are open. */
typedef struct cycle {
    int64_t length, open;
    int32_t *rank;  /* [length + 1]: how many open places come before each place */
    int32_t *place; /* [open]: where each open one is */
} cycle;

cycle cycle_of(const bool *is_open, int64_t length);

/* Which day of its month a row falls on. 1 to 31 are those days, or the last of a shorter month.
   NTH_WEEKDAY + 7 * n + w is weekday w of the month's week n, from 0, where week 4 is the last. */
enum { MONTH_END = 31, FIRST_WORKDAY, LAST_WORKDAY, NTH_WEEKDAY, DAY_RULES = NTH_WEEKDAY + 35 };

int64_t day_by_rule(int64_t rule, int64_t days_in_month, int64_t first_weekday);

/* There are two layers. Ticks are evenly spaced, by `step` or by `months`, and the slots are the
   ticks that are open. Dates are seconds on the local clock. */
typedef struct calendar {
    bool counts_rows;  /* the file has no times, so slot 0 is the first row of each series */
    bool is_dates;     /* otherwise the times are plain numbers */
    bool is_irregular; /* each row is a slot, and `step` is only the usual distance */

    double origin, step; /* the time of tick 0, and the distance between ticks, or its mean */

    /* If `months` is not 0, ticks are that many months apart, from the January of `origin`. */
    int64_t months, month_phase; /* the second says which month of a quarter or year it is */
    int64_t day, second_day;     /* rules; the second is 0 unless there are two ticks a month */
    double clock;
    int64_t early_days; /* a row this many days before a month begins belongs to that month */

    cycle ticks;           /* of a week from Monday, or with `months` of a year */
    int64_t closed_months; /* a bit for each, where ticks are at most a week apart */
    cycle weeks;           /* follows from the closed months */

    int64_t origin_slot; /* if irregular: the slot of a series' last row at or before `origin` */

    /* Times with a zone are kept on their local clock, unless they are spaced evenly only on one
       that is never changed. The clock is `offset` seconds ahead of UTC at the newest row. */
    bool has_zone, has_fixed_offset;
    double offset;

    /* The rest tells of one file or series, and is not stored. */
    bool lacks_day;       /* the times are written like 2024-01 */
    const double *listed; /* the times of slots that each stand for a row */
    int64_t first_listed, listed_count;
} calendar;

/* The lengths in slots of the day, the week and the year, as far as they apply, shortest first.
   Returns how many there are. */
int calendar_seasons(const calendar *c, int64_t lengths[MOST_SEASONS]);

/* The time of a slot, as a number or in ISO 8601. For a slot of a series, pass its own calendar. */
char *calendar_text(const calendar *c, int64_t slot);

/* The first slot at or after a time that the user gave as the value of `flag`. */
bool calendar_find(const calendar *c, const dialect *d, const char *flag, const char *text,
                   int64_t *slot);

/* For a model folder. A slot keeps its number in every file that is read with a stored calendar.
   If the JSON is no calendar, the second returns false and leaves the message to its caller. */
cJSON *calendar_to_json(const calendar *c);
bool calendar_from_json(const cJSON *json, calendar *c);

/* Such as "1 hour" or "3 months". */
char *calendar_step_text(const calendar *c);

/* The tick that a time belongs to, and the time of a tick. */
int64_t calendar_tick(const calendar *c, double time);
double calendar_tick_time(const calendar *c, int64_t tick);

/* Whether the tick is open. Its slot is given, or else that of the next open one. */
bool calendar_slot(const calendar *c, int64_t tick, int64_t *slot);
int64_t calendar_slot_tick(const calendar *c, int64_t slot);
double calendar_time(const calendar *c, int64_t slot);

/* Closed months lose their slots in whole weeks, so that the days of the week keep their places.
   This is false for the few slots that are left at the edges of those months. */
bool calendar_keeps(const calendar *c, int64_t slot);
void calendar_close_months(calendar *c, int64_t closed_months);

#endif
