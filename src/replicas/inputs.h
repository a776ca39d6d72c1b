/* Comparing the replicas' data. Every replica must call these, and they fail for all or none. */
#ifndef GYRE_REPLICAS_INPUTS_H
#define GYRE_REPLICAS_INPUTS_H

#include "data/dataset.h"
#include "gyre/iterator.h"
#include "replicas/replica.h"

/* For the datasets that an input function has made, one for each run of `readers` replicas. The
   first of a run gives its dataset, and the rest NULL. Fails if they are shards of different data,
   or are all the same and so no shards at all. Announces a failure in `e`. */
bool inputs_compare_shards(replica *r, const gy_dataset *dataset, int64_t readers, error *e);

/* Before the first step that reads the iterators. Fails if they take their shares of different
   data. Otherwise it gives those that have not begun one order, and notes in each whether all give
   the same batches. */
bool inputs_compare(replica *r, gy_iterator *iterator, error *e);

#endif
