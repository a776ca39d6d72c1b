/* The all-reduce of dense tensors.

   Each element is summed by one thread, over a host's replicas in order and then over the hosts in
   order, and copied to the rest. So all get the same bits, in every run and on any network. Between
   hosts, this takes an all-to-all and an all-gather for each 2^23 elements. */
#ifndef GYRE_REPLICAS_SUM_H
#define GYRE_REPLICAS_SUM_H

#include "replicas/replica.h"

/* The tensors are all f32, all f64 or all i64. Their sums lie end to end in `into`, which is grown
   as needed. Replicas of weight 0 are left out, and if `weighted` the rest count by their share. */
bool replica_sum(replica *r, offer o, const gy_tensor *tensors, int count, bool weighted,
                 scratch *into, error *e);

#endif
