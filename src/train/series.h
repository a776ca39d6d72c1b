/* Numbered files, BASE-ID.safetensors: a controller's checkpoints, and exports. */
#ifndef GYRE_TRAIN_SERIES_H
#define GYRE_TRAIN_SERIES_H

#include "base/memory.h"
#include "io/output.h"

typedef VEC(int64_t) id_list;

bool series_path(const char *base, int64_t id, path_buffer *path, error *e);

/* In rising order, in the arena. A folder that does not exist has none. */
bool series_list(const char *base, arena *a, id_list *ids);

/* Leaves `keep` files: the one called `newest`, and the highest of the others. */
bool series_prune(const char *base, int64_t newest, int64_t keep, const gy_allocator *allocator,
                  error *e);

/* Removes what killed writers left of files whose paths begin with `prefix`. */
bool series_sweep(const char *prefix, error *e);

bool series_remove(const char *base, int64_t id, error *e);

#endif
