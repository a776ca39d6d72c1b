/* Metrics over all the replicas. They go by name, as an eager step has only those that it came to.
 */
#ifndef GYRE_TRAIN_TALLY_H
#define GYRE_TRAIN_TALLY_H

#include "nn/metrics.h"
#include "replicas/replica.h"

/* Gives each metric its value: from the sums of all the replicas, or with NULL from its own. */
bool metrics_settle(metric_table *table, replica *r, scratch *memory, error *e);

#endif
