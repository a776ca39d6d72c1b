/* The best value so far of a metric, which the controller keeps too. */
#ifndef GYRE_TRAIN_BEST_H
#define GYRE_TRAIN_BEST_H

#include "base/error.h"

struct metric_table;

typedef struct best_value {
    const char *metric;
    bool lower_is_better;
    double value; /* NaN until there is one */
    double min_delta;
} best_value;

/* Sets `lower_is_better`: as the user says, or else by the function that made the metric, or else
   by its name. `metrics` may be NULL. */
bool best_choose_direction(best_value *best, bool lower, bool higher,
                           const struct metric_table *metrics, error *e);

bool best_check_delta(double min_delta, error *e);

/* Finds the metric in an output, and compares it. */
bool best_compare(const best_value *best, const gy_field *output, int64_t count, double *value,
                  bool *better, error *e);

#endif
