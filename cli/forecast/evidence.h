/* The two models that forecast from a window of rows: a small neural net for much data, and a
   smoother for little. Each is a pure function of the window, so it serves any series at any time.

   Each is trained in two copies at once. The *witness* is never asked to forecast a held-out row,
   so its errors on those are honest, and they set the width of the intervals. The *final* copy
   learns from all the rows, and makes the forecasts. */
#ifndef CLI_EVIDENCE_H
#define CLI_EVIDENCE_H

#include "model/task_model.h"
#include "read/calendar.h"

/* The sizes that a forecaster's networks are built for. */
typedef struct design {
    int64_t window, horizon;
    int64_t columns, known;        /* as in a panel */
    int64_t seasons[MOST_SEASONS]; /* in rows, shortest first; the first is 1 if there is none */
    int season_count;
    int64_t leap_year;  /* the ticks in one, if the last season is lined up by dates; or else 0 */
    bool has_few_weeks; /* the first two seasons are the day and the week, and the data is short */
} design;

/* The number of latest rows that the net reads one by one. */
static inline int64_t view_of(const design *d) {
    enum { SHORTEST_VIEW = 12, LONGEST_VIEW = 192 };
    return least(least(most(2 * d->seasons[0], SHORTEST_VIEW), LONGEST_VIEW), d->window);
}

/* What is known when B forecasts are made. NaN stands for a missing value, and for the rows before
   a series began, but the last row has a target. */
typedef struct evidence {
    gy_value past;   /* f64 [B, window, columns] */
    gy_value known;  /* f64 [B, horizon, known], or None */
    gy_value series; /* i64 [B]: its number in the model's vocabulary */
    gy_value floor;  /* f64 [B, 1]: 0 for a series that is never negative, or minus infinity */

    /* i64 [B, years * leap_year + view + horizon], if there is a `leap_year`. Take the last
       `leap_year` ticks of the window. For each year of the window, oldest first, this has the rows
       with their dates: counted from 1, and 0 where there is none. Then for each row of the view
       and the horizon, it has the one of those ticks that has its date, counted from 0. */
    gy_value same_dates;
} evidence;

/* f64 [B, horizon] in the data's units: the median, and the distances from it to the values that
   one outcome in ten falls below and above. */
typedef struct band {
    gy_value middle, below, above;
} band;

/* Member 0 of the net is the witness. The mean of the others is the final copy. */
enum { NET_MEMBERS = 4 };
void net_forecast(const model *m, const design *d, const evidence *e, band members[NET_MEMBERS]);

/* `is_final` is bools [B]. The loss is that of the whole window, and needs no future. */
band smoother_forecast(const model *m, const design *d, const evidence *e, gy_value is_final);
gy_value smoother_loss(const model *m, const design *d, const evidence *e, gy_value is_final);

#endif
