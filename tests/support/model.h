/* A small training step that uses most of the engine, for tests of memory. */
#ifndef GYRE_TESTS_MODEL_H
#define GYRE_TESTS_MODEL_H

#include "support/functions.h"

/* Takes i64 ids [T,B], each below 10, and gives the loss. The step has an embedding, a scan with a
   branch and a limited while loop inside, an array, draws, and dense and sparse updates. */
gy_value training_step(gy_trace *t, gy_value in, void *user);

gy_tensor training_ids(int64_t length, int64_t batch, uint64_t seed);

#endif
