/* Metrics over all the replicas. They go by name, as an eager step has only those that it came to.
 */
#ifndef GYRE_TRAIN_TALLY_H
#define GYRE_TRAIN_TALLY_H

#include "nn/metrics.h"
#include "replicas/replica.h"

/* Gives each metric its value: from the sums of all the replicas, or with NULL from its own. If
   they all had the same batches, a total counts each row only once. */
bool metrics_settle(metric_table *table, replica *r, bool had_same_batches, scratch *memory,
                    error *e);

#endif
