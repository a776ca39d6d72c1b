/* Metrics add up in a table on the host. A trainer or an evaluator collects them by making a table
   the attachment of its trace. */
#ifndef GYRE_NN_METRICS_H
#define GYRE_NN_METRICS_H

#include "base/memory.h"
#include "trace/terms.h"

/* Which values are the better ones. */
typedef enum direction { DIRECTION_UNKNOWN, DIRECTION_LOWER, DIRECTION_HIGHER } direction;

typedef struct metric_sums {
    double total, weight, calls;
} metric_sums;

/* Most metrics are one mean. A scalar that is made of several terms needs the sums of each. */
typedef struct metric_tally {
    metric_sums sum, means[MAX_MEANS];
} metric_tally;

typedef struct metric {
    const char *name;
    bool exponential; /* report e to the power of the mean */
    metric_tally tally;
    double value; /* as of the latest `metric_settle` */
    direction direction;
} metric;

/* Must outlive the programs that add to it. */
typedef struct metric_table {
    arena arena;
    VEC(metric *) metrics;
    reductions reductions;
} metric_table;

/* Finds the metric of that name, or adds it. NULL if memory runs out. */
metric *metric_declare(metric_table *table, const char *name, bool exponential);

/* Sets the value: from the metric's own sums, or from those of all the replicas. */
void metric_settle(metric *m, const metric_tally *tally);
void metric_tally_add(metric_tally *tally, const metric_tally *more);
void metrics_reset(metric_table *table);

/* Tells the metrics of the trace, if it has any, what a loss's result is made of. */
void metrics_note_reduction(gy_value result, mean_term parts);

/* Has the metric of that name add up these terms of a loss, in a trace that has a table. */
void metric_report_loss(gy_trace *t, const char *name, const term_list *all);

#endif
