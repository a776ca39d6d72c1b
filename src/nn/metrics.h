/* Where metrics add up. The owner of a trace collects them by making a table its attachment. */
#ifndef GYRE_NN_METRICS_H
#define GYRE_NN_METRICS_H

#include "base/memory.h"

/* Which values are the better ones. */
typedef enum direction { DIRECTION_UNKNOWN, DIRECTION_LOWER, DIRECTION_HIGHER } direction;

typedef struct metric {
    const char *name;
    bool exponential; /* report e to the power of the mean */
    double total, weight;
    double value; /* as of the latest `metric_settle` */
    direction direction;
} metric;

/* Must outlive the programs that add to it. */
typedef struct metric_table {
    arena arena;
    VEC(metric *) metrics;
} metric_table;

/* Finds the metric of that name, or adds it. NULL if memory runs out. */
metric *metric_declare(metric_table *table, const char *name, bool exponential);

/* Sets the value: from the metric's own sums, or from those of all the replicas. */
void metric_settle(metric *m, double total, double weight);
void metrics_reset(metric_table *table);

#endif
