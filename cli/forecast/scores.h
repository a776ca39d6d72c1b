/* Scores forecasts against what came true, beside two baselines that need no model. */
#ifndef CLI_SCORES_H
#define CLI_SCORES_H

#include <cJSON.h>

#include "read/calendar.h"

/* The values of one column, with NaN for those that are missing. */
typedef struct record {
    const double *values;
    int64_t rows, stride;
} record;

static inline double record_at(record r, int64_t row) { return r.values[row * r.stride]; }

/* The mean change over one season in the first `rows`, which is the unit of MASE. If those rows
   hold no such pair, it is the mean change between neighbours, and else 0. */
double usual_change(record r, int64_t rows, int64_t season);

typedef struct errors {
    double count, squared, absolute;
} errors;

/* There is a seasonal naive forecast for each season, which repeats its last cycle. */
enum { OWN, LAST_VALUE, SEASONAL_NAIVE, FORECASTERS = SEASONAL_NAIVE + MOST_SEASONS };

typedef struct scores {
    int64_t horizon, seasons[MOST_SEASONS];
    errors all[FORECASTERS], (*ahead)[FORECASTERS]; /* the second for each distance */
    errors current[FORECASTERS];                    /* of the series that is being scored */
    double scaled[FORECASTERS], scaled_count;       /* sums of MASE over the series before it */
} scores;

/* Seasons that do not apply are 0. */
scores scores_new(int64_t horizon, const int64_t seasons[MOST_SEASONS]);

/* Adds the forecast of the rows from `origin` on. */
void scores_add(scores *s, record truth, int64_t origin, const double *forecast);

/* Closes a series, so that each counts the same in MASE. One with a `unit` of 0 has no MASE. */
void scores_end_series(scores *s, double unit);

/* Adds the figures to `results`, and says how they compare with the better baseline. */
void scores_report(const scores *s, cJSON *results);
void scores_chart(const scores *s, buffer *page);

#endif
