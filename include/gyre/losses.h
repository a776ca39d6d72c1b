/* Losses. Each works out one loss l for every element or label, and reduces them as its options
   say: by default, to their mean.

   Predictions and targets must have one shape, so that [N] against [N, 1] is an error and not an
   [N, N] table. Weights and masks line up with the leading axes of the losses: [B] and [B, T]
   both suit losses of [B, T, D]. */
#ifndef GYRE_LOSSES_H
#define GYRE_LOSSES_H

#include "gyre/trace.h"

/* With weights w and mask m. A mean whose divisor is 0 is 0. */
typedef enum gy_reduction {
    GY_LOSS_MEAN = 0,          /* sum(w m l) / sum(m) */
    GY_LOSS_WEIGHTED_MEAN = 1, /* sum(w m l) / sum(w m) */
    GY_LOSS_SUM = 2,           /* sum(w m l) */
    GY_LOSS_EACH = 3,          /* w m l, not reduced */
} gy_reduction;

typedef struct gy_loss_options {
    size_t size;
    gy_reduction reduction;
    gy_value weights; /* of any numeric type */
    /* Bools. Where it is false, predictions, targets and weights may hold anything, such as NaN or
       the label -1, and the gradient is exactly zero. */
    gy_value mask;

    /* For the two cross-entropies only. */
    gy_value class_weights; /* [classes]: multiplies w by the entry of the likeliest target class */
    double label_smoothing; /* the share of each target that is spread evenly over the classes */
} gy_loss_options;

/* -log softmax(logits) along the last axis, taken at integer `targets` [...], or averaged under
   probabilities [..., classes]. The losses are [...]. A single class is an error. So are
   probabilities that do not add up to 1, if there are class weights or no other axes.

   Both cross-entropies accept infinite logits, and stay accurate for predictions that are almost
   certain. */
GY_API gy_value gy_cross_entropy(gy_value logits, gy_value targets, const gy_loss_options *options);

/* Between sigmoid(logits) and targets in [0, 1], of any type. Any other target is an error. Finite
   for all finite logits, and 0 for an infinite one that is right. The class weights are those of
   the labels 0 and 1. */
GY_API gy_value gy_binary_cross_entropy(gy_value logits, gy_value targets,
                                        const gy_loss_options *options);

/* Connectionist temporal classification: -log of the probability that frames drawn from
   softmax(logits) [B, T, classes] spell the integer `labels` [B, U], once repeats are merged and
   the class `blank` is dropped. A negative `blank` counts from the end. The losses are [B].

   The lengths are [B], or None if all rows are full, and what lies beyond them may hold anything. A
   length out of range is an error, and so is a label that is out of range or is the blank. A row
   whose frames cannot spell its labels has an infinite loss, and a gradient of zero. A row needs a
   frame for each label, and one more between repeated labels.

   Unlike in PyTorch's mean, a row's loss is not divided by its number of labels. For that, pass
   weights of 1 / length. */
GY_API gy_value gy_ctc_loss(gy_value logits, gy_value labels, gy_value logit_lengths,
                            gy_value label_lengths, int64_t blank, const gy_loss_options *options);

GY_API gy_value gy_squared_error(gy_value a, gy_value b, const gy_loss_options *options);

/* `gy_squared_error` without options. */
GY_API gy_value gy_mean_squared_error(gy_value a, gy_value b);

/* With e = |a - b|: e^2 / 2 up to `delta`, and delta * (e - delta / 2) beyond it. */
GY_API gy_value gy_huber(gy_value a, gy_value b, double delta, const gy_loss_options *options);

/* Weights, masks and reduces losses of your own. */
GY_API gy_value gy_reduce_loss(gy_value losses, const gy_loss_options *options);

#endif
