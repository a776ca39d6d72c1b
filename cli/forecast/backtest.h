/* Runs a trained forecaster: for the rows after each series, or for rows that are then scored. */
#ifndef CLI_BACKTEST_H
#define CLI_BACKTEST_H

#include "forecast/facts.h"

/* For each of some origins, `horizon` values of each part of a `band`. */
typedef struct forecasts {
    double *middle, *below, *above;
} forecasts;

/* A forecast of rows that the final copy has learned from is made by the witness. */
bool forecasts_make(model *m, const collection *c, origin_list origins, forecasts *out);

/* The factor on a band's distances that gives an interval with this share of the outcomes. */
double interval_width(const model *m, double level);

typedef struct interval {
    double lower, upper;
} interval;

interval interval_of(const forecasts *f, int64_t index, double width, double floor);

/* The task's `calibrate` and `measure`. */
bool backtest_calibrate(model *m, const examples *data);
bool backtest_measure(model *m, const examples *data, cJSON *results, buffer *page);

/* The forecasts of the backtest, which are made once. */
typedef struct forecast_data {
    collection collection;
    forecasts scored;
    int64_t *chances; /* [series + 1]: running sums of how often training draws each series */
} forecast_data;

#endif
