/* What a controller needs of checkpoints, beyond the public API. */
#ifndef GYRE_TRAIN_CHECKPOINT_H
#define GYRE_TRAIN_CHECKPOINT_H

#include "gyre/checkpoint.h"

/* `gy_checkpoint_new`, with further tensors. Their paths begin with "gyre/". */
gy_status checkpoint_new_with(gy_context *context, const gy_checkpoint_options *options,
                              const gy_field *tensors, int64_t count, gy_checkpoint **out);

#endif
