/* Fit, evaluate and predict: the common case, over a trainer, an evaluator and a controller. */
#ifndef GYRE_FIT_H
#define GYRE_FIT_H

#include "gyre/controller.h"
#include "gyre/data.h"
#include "gyre/losses.h"
#include "gyre/metrics.h"
#include "gyre/optimizer.h"
#include "gyre/weights.h"

typedef struct gy_model gy_model;

typedef struct gy_model_options {
    size_t size;
    /* From (outputs, batch) to the mask of the losses and metrics: one tensor for all outputs, or a
       nest with their paths. */
    gy_fn mask;
    gy_fn regularizer; /* from (outputs, batch) to a scalar that is added to the loss */
    bool eager;
    bool check_numerics;   /* as in `gy_trace_options` */
    gy_release_fn release; /* gets `user` when the model is freed, or cannot be made */
    gy_weights *weights;   /* weights to share, such as another model's; default: a new set */
} gy_model_options;

/* `forward` maps x to the outputs, a nest of tensors whose first axis is the batch. All the
   callbacks get `user`. `gy_model_evaluate` and `gy_model_predict` reuse their last eight programs,
   until the next `gy_model_fit`, loss or metric. To predict without allocating, compile `forward`
   yourself. */
GY_API gy_status gy_model_new(gy_context *context, gy_fn forward, void *user,
                              const gy_model_options *options, gy_model **out);
GY_API void gy_model_free(gy_model *model);

/* The variables of its layers, its global step and its optimizers' state. They are borrowed. */
GY_API gy_weights *gy_model_weights(const gy_model *model);

/* `gy_save_weights` and `gy_load_weights` inside the model's weights. The model need not have run
   before it is loaded; its first call then sets the variables that it captures, and fails if the
   file does not fit.

   In such a model, each variable gets its value when the model first uses it, unless you have
   assigned it since. The first call fails if a trainable variable is missing from the file or has
   another shape. In a compiled model, it also fails if the saved model used weights that this one
   does not. To load a part on purpose, enter the model's weights and restore a checkpoint with
   `for_inference` and GY_EXTRA_IGNORE. */
GY_API gy_status gy_model_save(gy_model *model, const char *path);
GY_API gy_status gy_model_load(gy_model *model, const char *path);

/* The types of functions such as `gy_cross_entropy` and `gy_metric_accuracy`. */
typedef gy_value (*gy_loss_fn)(gy_value output, gy_value target, const gy_loss_options *options);
typedef gy_value (*gy_metric_fn)(const char *name, gy_value output, gy_value target,
                                 const gy_metric_options *options);

/* Adds `weight` times the loss of the output at this path, which is "" for a lone tensor. Its
   target and sample weights have the same path; for outputs in a dict, they may instead stand in
   the order of the losses. A target that is None gives no loss. One that is absent is an error.

   Targets are cast to the type of a float output, unless they are class labels, which are integers.
   A last axis of size 1 is added or dropped as needed, so targets [N] suit outputs [N, 1]. */
GY_API gy_status gy_model_add_loss(gy_model *model, const char *output, gy_loss_fn loss,
                                   double weight);

/* If `weighted`, the metric takes the sample weights into account. For the accuracy of a single
   logit, give a function of your own that passes `gy_greater(logit, zero)` to
   `gy_metric_accuracy`. */
GY_API gy_status gy_model_add_metric(gy_model *model, const char *output, const char *name,
                                     gy_metric_fn measure, bool weighted);

typedef struct gy_fit_options {
    size_t size;
    const gy_data *validation; /* evaluated, whole, after each epoch */
    /* Options for checkpoints, summaries, progress and early stopping. Unlike a plain controller,
       `gy_model_fit` runs each loop for one second by default, ends each epoch with a checkpoint,
       and restores the best variables at the end. The `best_metric` is a number of the validation,
       and may be written as "loss" or as "validation/loss". The `patience` counts epochs. */
    const gy_controller_options *controller;
    gy_host_fn after_epoch; /* gets the output; its status counts as that of an action */
    void *user;
} gy_fit_options;

/* Trains for `batching->epochs` epochs; those in a restored checkpoint count. A ready iterator
   gives (x, y) or (x, y, w), and without `steps_per_epoch` each epoch is one pass over it. If the
   data ends too soon, so does the training, with a warning.

   The output is that of the last epoch: "epoch", from 1; "loss", as one batch of all the rows would
   give it; with several losses, "PATH/loss" for each; the metrics; and the same again under
   "validation/". The numbers of an epoch that was resumed cover only its remaining steps.

   To report that loss whatever the batch size, this and `gy_model_evaluate` split each loss and the
   regularizer into their added terms, and accumulate each term:
   - One of Gyre's losses, a mean, or a sum divided by a number, a size or another sum is reported
     as the total of the sums over the total of the divisors. A divisor is read as a count, so write
     half of a sum as 0.5 * sum, and a mean as sum / rows.
   - A sum over rows, or a loss with GY_LOSS_SUM, is reported as the sum over the data.
   - Anything else, such as a root, a branch or a penalty on weights, is reported as its mean over
     the batches, weighted by their unmasked entries, or else by their rows. */
GY_API gy_status gy_model_fit(gy_model *model, const gy_optimizer *optimizer, const gy_data *data,
                              const gy_data_options *batching, const gy_fit_options *options);

/* Both make one pass in order, from the start; `steps_per_epoch` cuts it short only for a ready
   iterator. Arrays go in batches of 128 rows for each replica, unless `batching` says otherwise.
   The output of `gy_model_evaluate` is the losses and metrics. That of `gy_model_predict` is the
   model's outputs for all rows; where batches differ in a size other than the first, they are
   padded with zeros. */
GY_API gy_status gy_model_evaluate(gy_model *model, const gy_data *data,
                                   const gy_data_options *batching);
GY_API gy_status gy_model_predict(gy_model *model, const gy_data *data,
                                  const gy_data_options *batching);

/* The output of the latest fit, evaluate or predict. The fields last until the next such call ends,
   so they can be passed to it as data. */
GY_API const gy_field *gy_model_outputs(const gy_model *model, int64_t *count);

/* One of those as a number; NaN if there is none at `path`, or if it is not a single element. */
GY_API double gy_model_number(const gy_model *model, const char *path);

/* Cancels a fit, evaluate or predict, in the way of `gy_controller_cancel`. */
GY_API void gy_model_cancel(gy_model *model);

#endif
