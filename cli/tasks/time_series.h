/* Reads the numeric columns of a table as a time series. */
#ifndef CLI_TIME_SERIES_H
#define CLI_TIME_SERIES_H

#include "model/task_model.h"
#include "read/timeline.h"

enum { MOST_INPUTS = 1000 };

typedef struct series {
    timeline line;
    const char *time_name;
    int64_t rows, columns;
    double *values; /* [rows, columns], oldest first; a gap holds the value before it */
    double *truth;  /* [rows]: the target, with NaN where it is missing */
} series;

/* If it `learns`, chooses the model's columns; otherwise it reads those. */
bool series_read(model *m, const char *path, bool learns, series *s);

#endif
