/* Shared datasets, through which several replicas read one that only one of them has made.

   Each has the positions of the dataset behind it. So its iterator is an ordinary one, and steps,
   rewinds and checkpoints need to know nothing of the sharing. */
#ifndef GYRE_REPLICAS_SHARING_H
#define GYRE_REPLICAS_SHARING_H

#include "data/dataset.h"
#include "replicas/replica.h"

/* How the readers divide what is read. */
typedef enum dealing {
    DEAL_WHOLE,   /* each gets every batch */
    DEAL_ROWS,    /* each gets a run of every batch's rows */
    DEAL_IN_TURN, /* each gets one of every so many batches */
    DEAL_APART,   /* the same, but each reads its own, at the same time as the others */
} dealing;

/* For all replicas to call. Each run of `readers` of them, which are those of a host or all, shares
   the dataset of its first; the others give NULL. Announces a failure in `e`, and then gives NULL.
 */
gy_dataset *share_dataset(replica *r, const gy_dataset *dataset, int64_t readers, dealing how,
                          error *e);

#endif
