/* Trains on several replicas: turns the flags into a run configuration, and gives each replica its
   batches. */
#ifndef CLI_REPLICAS_H
#define CLI_REPLICAS_H

#include "model/task_model.h"

/* Fails if the flags break one of its rules. */
bool replicas_configure(const model *m, gy_replica_config *config);

/* As `succeeded`, but a fault in the run configuration is a misuse of the flags that set it. */
bool replicas_succeeded(const model *m, gy_status status);

/* The number of replicas, which is 1 except in training; and whether this is the first of them. */
int64_t replicas_count(const model *m);
bool replicas_led_by(const model *m);

/* Makes `*flag` true if it is true on any replica. Every replica must call this. */
gy_status replicas_any(const model *m, bool *flag);

/* Each host reads the file for itself. This tells all whether any found other data in it. */
gy_status replicas_compare_data(const model *m, const examples *data, bool *differs);

/* This replica's rows of the batches of a part: endless for training, and otherwise one pass. */
gy_status replicas_iterator(const model *m, const examples *data, part p, gy_iterator **out);

#endif
