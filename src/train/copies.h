/* The replicas' copies of the variables. Trainable ones are the same everywhere. Others, such as
   the kept state of an RNN, may be each replica's own, as its iterator's position is. */
#ifndef GYRE_TRAIN_COPIES_H
#define GYRE_TRAIN_COPIES_H

#include "gyre/checkpoint.h"
#include "replicas/replica.h"

/* Fails, for all, unless all have the same trainable variables with the same bits. */
bool copies_check(replica *r, error *e);

typedef VEC(gy_field) copy_list;

/* For all to call. Gives replica 0 what the others have of their own, as tensors for a checkpoint,
   which last until its next meeting. Errors go where the arena's do. */
bool copies_collect(replica *r, gy_iterator *iterator, int64_t step, arena *a, copy_list *out);

/* After a replica other than 0 has restored the variables: takes its own part of those tensors. */
bool copies_restore(const replica *r, const gy_checkpoint *c, gy_iterator *iterator, error *e);

/* For all to call. Gives the others a copy of replica 0's checkpoint, if that is not NULL. */
bool copies_hand_round(replica *r, gy_checkpoint **c, error *e);

#endif
