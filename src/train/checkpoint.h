/* What a controller needs of checkpoints, beyond the public API. */
#ifndef GYRE_TRAIN_CHECKPOINT_H
#define GYRE_TRAIN_CHECKPOINT_H

#include "base/error.h"
#include "gyre/checkpoint.h"

/* `gy_checkpoint_new`, with further tensors, whose paths begin with "gyre/". A step without
   variables still has its count to save, so it is no error if there is nothing else. */
gy_status checkpoint_new_with(gy_context *context, const gy_checkpoint_options *options,
                              const gy_field *tensors, int64_t count, gy_checkpoint **out);

/* `gy_checkpoint_restore`, which likewise accepts that there may be only counters to restore. With
   `any_rows`, the checkpoint may come from another number of replicas: a frozen variable that
   differs only in its rows, as a kept state then does, stays as it is. */
gy_status checkpoint_resume(const gy_checkpoint *c, const gy_checkpoint_options *options,
                            bool any_rows);

/* Fails if the context has a fixed seed and the checkpoint another, so that its run cannot go on.
 */
bool checkpoint_check_seed(const gy_checkpoint *c, error *e);

#endif
