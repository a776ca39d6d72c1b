/* Collectives in a trace. With fewer than two replicas, each gives back the nest that it gets.

   All dense gradients of one type share a buffer for one all-reduce (sum.h), and sparse ones are
   gathered in the order of the replicas. Communication does not overlap the backward pass.

   A sum over all replicas passes its gradient to the replica's own part, scaled so that the
   weighted mean of the gradients is right. A summed or masked loss costs one more collective, a
   maximum two, and a batch norm five. */
#ifndef GYRE_REPLICAS_COMBINE_H
#define GYRE_REPLICAS_COMBINE_H

#include "gyre/trace.h"
#include "trace/survey.h"
#include "variables/dial.h"

/* The weighted mean of a dict of gradients. Slices stay sparse, and None stays. `tag` stands for
   the optimizer, which all must agree on, as they must at each step on its `rate`. The caller has
   the trace keep that dial. */
gy_value combine_gradients(gy_value gradients, uint64_t tag, const dial *rate);

/* Whose results count. */
typedef enum joining {
    JOIN_ALL,
    JOIN_FIRST,
    JOIN_DISTINCT, /* all, but the first alone in a step in which all have the same batch */
} joining;

/* A step's result, for the replicas together. Tensors are joined
   along axis 0, and padded with zeros on the others. A scalar that was summed over rows gives the
   sum over all rows. Other float scalars give their weighted mean, and the rest the first
   replica's. Host calls after this are made even by a replica that has no rows. */
gy_value combine_results(gy_trace *t, gy_value nest, joining joins);

/* The rest give what a single context would compute from the whole batch, with gradients that
   become that context's when an optimizer combines them. */

/* For the tuple of a step's tensors. `numbers` is NULL unless the step has been surveyed. */
void combine_begin_step(gy_value tensors, bool is_cut, survey *numbers);

/* The tensor, of which a layer wants only what this replica's rows give. */
gy_value combine_nothing(gy_value x);

/* For the sum of these losses. It stays as it is unless they hold this replica's rows. */
gy_value combine_sum(gy_value losses, gy_value sum);

/* For their sum and what it is to be divided by. A plain mean divides by their number, which is in
   proportion to the rows that replicas are weighted by anyway. */
void combine_mean(gy_value losses, gy_value *sum, gy_value *weight, bool is_plain);

/* For a loss that is about to be minimized, and may have sums over rows of the user's own in it. */
gy_value combine_loss(gy_value loss);

/* For a tuple of sums over rows that a layer goes on to use in every row. It acts only right in the
   step of a trainer or an evaluator, where all replicas are sure to pass. */
gy_value combine_statistics(gy_value sums);

#endif
