/* The trainer and the replicas need these parts of `gy_data_iterator`, beyond the public API. */
#ifndef GYRE_DATA_DATA_H
#define GYRE_DATA_DATA_H

#include "base/error.h"
#include "gyre/data.h"
#include "gyre/replicas.h"

/* `gy_data_iterator`, for training or for an evaluation, whose input modes may differ. */
gy_status data_iterator(gy_context *context, const gy_data *data, const gy_data_options *options,
                        bool evaluates, gy_iterator **out, int64_t *steps_per_epoch);

/* How batches reach this context's replica. It is GY_BROADCAST for a context that is not a
   replica's. */
gy_input_mode input_mode_of(const gy_context *context, bool evaluates);

/* Fails unless the replicas can share out batches of that size in that mode. */
bool check_global_batch(const gy_context *context, gy_input_mode mode, int64_t size, error *e);

#endif
