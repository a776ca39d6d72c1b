/* Reads one time series as the recurrent forecaster takes it: row after row, with no gaps. */
#ifndef CLI_TIME_SERIES_H
#define CLI_TIME_SERIES_H

#include "model/task_model.h"
#include "read/panel.h"

typedef struct filled_series {
    calendar calendar; /* slot i is row i, and later slots continue the times */
    const char *time_name;
    int64_t rows, columns;
    double *values; /* [rows, columns], oldest first; a missing value holds the one before it */
    double *truth;  /* [rows]: the target, with NaN where it is missing */
} filled_series;

/* If it `learns`, chooses the model's columns; otherwise it reads those. */
bool series_read(model *m, const char *path, bool learns, filled_series *s);

#endif
