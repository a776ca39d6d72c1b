/* Training on several replicas: the flags as a run configuration, and each replica's batches. */
#ifndef CLI_REPLICAS_H
#define CLI_REPLICAS_H

#include "model/task_model.h"

/* Fails if the flags break one of its rules. */
bool replicas_configure(const model *m, gy_replica_config *config);

/* As `succeeded`, but a fault in the run configuration is a misuse of the flags that set it. */
bool replicas_succeeded(const model *m, gy_status status);

/* Of the model's context, which is the only one unless it is training. */
int64_t replicas_count(const model *m);
bool replicas_led_by(const model *m);

/* For all to call: makes `*flag` true if it is for any of them. */
gy_status replicas_any(const model *m, bool *flag);

/* Each host reads the file for itself. This tells all whether any found other data in it. */
gy_status replicas_compare_data(const model *m, const examples *data, bool *differs);

/* This replica's rows of the batches of a part: endless for training, and otherwise one pass. */
gy_status replicas_iterator(const model *m, const examples *data, part p, gy_iterator **out);

#endif
