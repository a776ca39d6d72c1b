/* The best value so far of a metric, which the controller keeps too. */
#ifndef GYRE_TRAIN_BEST_H
#define GYRE_TRAIN_BEST_H

#include "base/error.h"

typedef struct best_value {
    const char *metric;
    bool lower_is_better;
    double value; /* NaN until there is one */
} best_value;

/* Finds the metric in an output, and compares it. */
bool best_compare(const best_value *best, const gy_field *output, int64_t count, double *value,
                  bool *better, error *e);

#endif
