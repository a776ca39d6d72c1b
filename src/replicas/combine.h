/* Collectives in a trace. With fewer than two replicas, each gives back the nest that it gets. */
#ifndef GYRE_REPLICAS_COMBINE_H
#define GYRE_REPLICAS_COMBINE_H

#include "base/dial.h"
#include "gyre/trace.h"

/* The weighted mean of a dict of gradients. Slices stay sparse, and None stays. `tag` stands for
   the optimizer, which all must agree on, as they must at each step on its `rate`. The caller has
   the trace keep that dial. */
gy_value combine_gradients(gy_value gradients, uint64_t tag, const dial *rate);

/* A step's result, for all replicas or if `only_first` for replica 0 alone. Tensors are joined
   along axis 0, and padded with zeros on the others. Float scalars give their weighted mean, and
   other scalars the first replica's. */
gy_value combine_results(gy_trace *t, gy_value nest, bool only_first);

/* These two are for layers and losses. They act only right in the step of a trainer or an
   evaluator, outside its loops and branches, where all replicas are sure to pass. */

/* As `gy_replica_mean`. */
gy_value combine_statistics(gy_value nest);

/* Sums of floats, whose gradients are scaled so that their mean over the replicas is that of the
   sums. So a function of them, such as a ratio, gets the gradient that a single replica would. */
gy_value combine_totals(gy_value nest);

#endif
