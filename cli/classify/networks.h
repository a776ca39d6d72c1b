/* The classifier's two networks, and their losses. A model with a cell is a bidirectional RNN. One
   without adds up the logits of a convolutional network and of a linear function of weighted terms.
 */
#ifndef CLI_NETWORKS_H
#define CLI_NETWORKS_H

#include "classify/labelled.h"

/* Makes what the network without a cell needs from the data, for `m->initial` and the facts. */
void blend_prepare(model *m, const labelled *data);

/* From features [B, T, FEATURES] and lengths [B] to a dict with "log_probabilities" [B, classes]
   and, without a cell, the logits of the two "paths" [B, 2, classes]. `most_tokens` bounds B T, or
   is GY_ANY. */
gy_value classifier_outputs(const model *m, gy_value features, gy_value lengths,
                            int64_t most_tokens);

/* A task's `loss`, for both networks; and its `learn` for the one without a cell. */
gy_value classifier_loss(gy_trace *t, gy_value batch, void *user);
void blend_learn(const model *m, const gy_optimizer *optimizer, gy_value batch);

/* Sets how much each path counts, from their logits on rows that they have not learned. The labels
   and weights are as in a batch. */
gy_status blend_fit_mixture(const model *m, gy_tensor paths, gy_tensor labels, gy_tensor weights);

#endif
