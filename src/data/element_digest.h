/* Hashes the data that a pipeline gives. With these, replicas compare their data without sending
   it, and a controller compares its data with that of a checkpoint. */
#ifndef GYRE_DATA_ELEMENT_DIGEST_H
#define GYRE_DATA_ELEMENT_DIGEST_H

#include "data/stage.h"

/* Each is 0 where there is nothing to compare. */
typedef struct digests {
    uint64_t own;   /* of its elements; 0 if they come from a callback, which cannot be foreseen */
    uint64_t whole; /* of the data that it takes its share of, which all readers should have */
} digests;

/* For one of that many readers. The first call on a source reads its arrays. */
digests digests_of(stage *s, int64_t readers);

/* These two are stored in checkpoints, so they hash nothing but the data. They are not negative. */

/* The first hashes the arrays that a pipeline reads, anew at each call, and is 0 if there are none.
   The second hashes one element. */
int64_t digest_of_arrays(const stage *s);
int64_t digest_of_element(const stage *s, const cell *cells);

/* Adds an array to a hash. Of a huge one it reads only pieces, spread over all of it. */
uint64_t digest_bytes(uint64_t hash, const void *data, int64_t bytes);

#endif
