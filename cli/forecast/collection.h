/* The series of a file as the forecaster sees them: where each is held out, what the model has
   learned of it, and the windows from which forecasts are made. */
#ifndef CLI_COLLECTION_H
#define CLI_COLLECTION_H

#include "forecast/anniversaries.h"
#include "forecast/scores.h"
#include "read/panel.h"

typedef struct track {
    const series *series;
    int64_t number; /* in the model's vocabulary; 0 if the model has not seen the series */

    /* The witness has learned from the rows before `border`, and the final copy from those before
       `end`. In another file than the training data, they may lie outside the series. */
    int64_t border, end;
    double unit;  /* the usual change, by which the loss is divided; above 0 */
    double floor; /* as in `evidence` */
} track;

/* A forecast of the rows of a series from `row` on. The row before has a target. */
typedef struct origin {
    const track *track;
    int64_t row;
} origin;

typedef LIST(origin) origin_list;

typedef struct collection {
    panel panel;
    design design;
    anniversaries anniversaries;
    track *tracks;        /* one for each series, in order of name */
    origin_list backtest; /* the forecasts that are scored, series by series */
} collection;

static inline record targets_of(const collection *c, const track *e) {
    return (record){e->series->values, e->series->rows, c->design.columns};
}

/* To learn, it sets all that the model keeps of its data, and any options that were left open. */
bool collection_learn(model *m, const char *path, collection *c);
bool collection_read(model *m, const char *path, collection *c);

/* Lists the forecasts of rows that the model has not been trained on. Fails if there are none. */
bool collection_plan_backtest(const model *m, collection *c);

/* Copies `count` rows from `first` on, which may lie outside the series: those rows are NaN. */
void collection_copy(const collection *c, const track *e, int64_t first, int64_t count,
                     int64_t first_column, int64_t columns, double *out);

/* Writes the `same_dates` of a forecast, if the design has a `leap_year`. */
void collection_same_dates(const collection *c, origin at, int64_t *out);

#endif
