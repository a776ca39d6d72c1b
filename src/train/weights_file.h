/* Finds the weights that a path stands for. */
#ifndef GYRE_TRAIN_WEIGHTS_FILE_H
#define GYRE_TRAIN_WEIGHTS_FILE_H

#include "gyre/checkpoint.h"

/* As `gy_checkpoint_read`, but the path may also be a controller's folder. */
gy_status read_weights_file(gy_context *context, const char *path, gy_checkpoint **out);

#endif
