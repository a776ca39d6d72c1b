/* A permutation is a random order of the indices 0, 1, ..., as a shuffle needs. */
#ifndef GYRE_DATA_PERMUTATION_H
#define GYRE_DATA_PERMUTATION_H

#include "data/stage.h"

/* Empty when zeroed; `at` is for `memory_free`. */
typedef struct permutation {
    int64_t *at, count, capacity;
} permutation;

/* Draws a uniform order of `count` indices, which depends only on the three numbers before it.
   After a failure it is empty. */
bool permutation_draw(permutation *p, uint64_t seed, int64_t pass, int64_t block, int64_t count,
                      const reader *r);

#endif
