/* Metrics: weighted means over all the steps of a training loop or an evaluation.

   Call one in the step of a trainer or an evaluator, whose output then has an f64 scalar called
   `name`. Sums and weights are kept apart, in f64, so the result depends on neither batch size nor
   padding. Calls with one name share a mean, and a mean without any weight is 0.

   Each returns the metric of this batch alone, as an f64 scalar without a gradient. In any other
   trace, that is all that it does.

   With weights w and a mask m, the mean of x is sum(w m x) / sum(w m). Metrics are not variables,
   and are not saved. */
#ifndef GYRE_METRICS_H
#define GYRE_METRICS_H

#include "gyre/trace.h"

/* Both line up with the leading axes, as those of a loss do. */
typedef struct gy_metric_options {
    size_t size;
    gy_value weights; /* of any numeric type */
    gy_value mask;    /* bools; where it is false, the other tensors may hold anything */
} gy_metric_options;

/* Of a tensor of any type. A scalar that is a mean, such as a batch's loss, counts by that mean's
   divisor unless it is given weights or a mask. Any other scalar counts once for each call. */
GY_API gy_value gy_metric_mean(const char *name, gy_value values, const gy_metric_options *options);

/* The share of `predictions` that are right. They are either classes (integers or bools) in the
   shape of `targets`, or float scores [..., classes] with targets as for `gy_cross_entropy`.
   A row of probabilities that counts must add up to 1. */
GY_API gy_value gy_metric_accuracy(const char *name, gy_value predictions, gy_value targets,
                                   const gy_metric_options *options);

/* Both take tensors of one shape. */
GY_API gy_value gy_metric_squared_error(const char *name, gy_value predictions, gy_value targets,
                                        const gy_metric_options *options);
GY_API gy_value gy_metric_absolute_error(const char *name, gy_value predictions, gy_value targets,
                                         const gy_metric_options *options);

/* The exponential of the mean `gy_cross_entropy`. */
GY_API gy_value gy_metric_perplexity(const char *name, gy_value logits, gy_value targets,
                                     const gy_metric_options *options);

#endif
