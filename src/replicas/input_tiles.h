/* The tiles of `input_partition_dims`: each core of a replica loads the part that it works on. */
#ifndef GYRE_REPLICAS_INPUT_TILES_H
#define GYRE_REPLICAS_INPUT_TILES_H

#include "data/layout.h"
#include "replicas/replica.h"

/* Fails unless each partition suits the rank of its leaf. Only in training must it have one, since
   batches for predictions have no labels. */
bool tiles_check(const replica *r, const layout *batch, bool trains, error *e);

/* The parts of each axis of that leaf; of rank 0 if it is not partitioned. */
gy_shape tiles_of(const replica *r, const gy_spec *leaf);

/* Moves the partitioned leaves of a batch to `memory`. */
bool tiles_load(const replica *r, const layout *batch, gy_tensor *tensors, scratch *memory,
                error *e);

#endif
