/* Optimizers, learning-rate schedules and gradient clipping, all computed inside the program.

   An optimizer only holds settings. Its state is in frozen variables, where checkpoints find it:
   "NAME/step", the i64 count of its updates, and slots such as "NAME/hidden/kernel/m". So, like
   layers, optimizers of one name share their state. Each model has its own. If two optimizers of
   one name exist at once, they must train the same variables. */
#ifndef GYRE_OPTIMIZER_H
#define GYRE_OPTIMIZER_H

#include "gyre/trace.h"

typedef struct gy_optimizer gy_optimizer;

/* Update number k, from 1, is w -= rate * (d + weight_decay * w). For the gradient g, d is:

       SGD      g
       Adam     (m / (1 - beta1^k)) / (sqrt(v / (1 - beta2^k)) + epsilon)
       RMSProp  g / (sqrt(v) + epsilon)
       Adagrad  g / (sqrt(a) + epsilon)

   Here m = beta1 m + (1 - beta1) g, v = beta2 v + (1 - beta2) g^2 and a = a + g^2. With momentum,
   u = momentum u + d, and d is replaced by u, or with `nesterov` by d + momentum u. The slots that
   hold m, v, a and u are called "m", "v", "accumulator" and "velocity".

   The formulas, the global norm and clipping work for any finite gradient. If v or a would
   overflow, its slot stores it negated, in units of 2^128 for f32 and 2^1024 for f64. Adagrad's a
   stops growing when its root would overflow too. In f32, epsilon is at least 2^-63, because
   smaller squares underflow.

   Given a gradient that is slices, plain SGD, Adagrad and lazy Adam touch only the rows that it
   has. The others treat it as the dense tensor. Repeated rows always count as their sum, which is
   taken before any square or clamp. */
typedef enum gy_method {
    GY_SGD = 0,
    GY_ADAM = 1, /* AdamW, given a `weight_decay` */
    GY_LAZY_ADAM = 2,
    GY_RMSPROP = 3,
    GY_ADAGRAD = 4,
} gy_method;

/* A factor on the rate, at p = (steps since the warm-up) / decay_steps, with f = decay_to. */
typedef enum gy_decay {
    GY_DECAY_NONE = 0,
    GY_DECAY_COSINE = 1,      /* half a wave from 1 to f, where it stays */
    GY_DECAY_LINEAR = 2,      /* a line from 1 to f, where it stays */
    GY_DECAY_EXPONENTIAL = 3, /* f^p */
    GY_DECAY_STAIRCASE = 4,   /* f^floor(p) */
} gy_decay;

/* Whether to follow PyTorch's or Keras's formulas, where the two differ. This does not change the
   default of any setting. */
typedef enum gy_formulas {
    GY_FORMULAS_PYTORCH = 0,
    /* Those of Keras 3. The rate scales a gradient as it joins the velocity, and not the whole
       velocity. Adam adds epsilon before the correction for bias, and RMSProp and Adagrad add it
       under the root. Weight decay reaches every row, except under lazy Adam. */
    GY_FORMULAS_KERAS = 1,
} gy_formulas;

typedef struct gy_optimizer_options {
    size_t size;

    double momentum; /* for SGD and RMSProp */
    bool nesterov;
    const double *beta1; /* Adam's decay of the mean; default 0.9 */
    const double *beta2; /* the decay of the mean square; default 0.999, but 0.9 for RMSProp */
    double epsilon;      /* added to the root of the squares; default 1e-8 */
    double initial_accumulator; /* for Adagrad */

    /* Each update also takes rate * weight_decay of the weights that it touches. */
    double weight_decay;
    bool decay_matrices_only; /* spare biases, scales and anything else of rank below 2 */

    /* Applied in this order, as by `gy_clip_values` and `gy_clip_global_norm`; default: none. */
    double clip_value, clip_norm;

    int64_t warmup_steps; /* update k, from 0, has (k + 1) / warmup_steps of the rate */
    gy_decay decay;
    int64_t decay_steps;
    double decay_to;
    /* A further factor of your own, from the count of updates so far as an f64 scalar. `release`
       runs when the optimizer is freed, or cannot be made. */
    gy_fn schedule;
    void *user;
    gy_release_fn release;

    gy_formulas formulas;

    /* A gradient that holds NaN or an infinity fails its step with GY_CHECK_FAILED, and nothing
       changes. If this is true, the step goes on instead, without the update and without what it
       has assigned to float variables before that. */
    int64_t skip_nonfinite;
} gy_optimizer_options;

/* Copies the name and the options. A setting that is out of range, or that the method has no use
   for, is an error. */
GY_API gy_status gy_optimizer_new(gy_context *context, const char *name, gy_method method,
                                  double rate, const gy_optimizer_options *options,
                                  gy_optimizer **out);

/* Call this for an optimizer whose name was made up, such as "adam" or "adam_3", before it is used.
   Its state then lasts only while the optimizer does, while a program uses it, or while it is the
   latest that a model was fitted with. A model's checkpoints leave the number out of the name. */
GY_API void gy_optimizer_make_temporary(gy_optimizer *optimizer);

/* The programs that were traced with the optimizer, and its variables, stay usable after this. */
GY_API void gy_optimizer_free(gy_optimizer *optimizer);

/* Sets the base rate, which the warm-up, the decay and the schedule multiply. It counts from the
   next step on, in compiled programs too, and is cheap enough for every step. Call it between
   steps, or from a hook or a host call. Replicas must all set the same rate.

   A checkpoint notes a rate that was set. Restoring gives it to an optimizer that was made with the
   same name and rate, unless that has been set too. In an exported step, the rate is a member of
   the state, which the program may assign. */
GY_API gy_status gy_optimizer_set_learning_rate(gy_optimizer *optimizer, double rate);
GY_API double gy_optimizer_learning_rate(const gy_optimizer *optimizer);

/* One update of every trainable variable that the scalar `loss` depends on; when compiling, an
   error if there is none. It is `gy_apply_gradients` of the `gy_grad` by `gy_trainable`, with
   `unconnected_zeros` off.

   An eager trace sees only what ran, so it skips a variable that only an untaken branch uses.
   Compiled code gives that variable a zero gradient, so momentum and weight decay still move it. */
GY_API void gy_minimize(const gy_optimizer *optimizer, gy_value loss);

/* The same for some variables only: a nest of `gy_ref`s, in which Nones, repeats and frozen
   variables are passed over. No other gradient is computed. */
GY_API void gy_minimize_over(const gy_optimizer *optimizer, gy_value loss, gy_value variables);

/* Clips, updates and counts one step. `gradients` is a dict from the names of variables to tensors
   or slices. None leaves a variable and its slots as they are, and so does any gradient of a
   frozen variable, which does not count in the norm for clipping either. */
GY_API void gy_apply_gradients(const gy_optimizer *optimizer, gy_value gradients);

/* The rate of the next update, as an f64 scalar. */
GY_API gy_value gy_learning_rate(gy_trace *t, const gy_optimizer *optimizer);

/* These three take a nest of float tensors, slices and Nones. Slices stay sparse. */

/* The root of the sum of all squares: an f32 scalar, or f64 if any leaf is. */
GY_API gy_value gy_global_norm(gy_value nest);

/* Scales all leaves alike, so that their global norm is at most the positive scalar `limit`. */
GY_API gy_value gy_clip_global_norm(gy_value nest, gy_value limit);

/* Clamps each element to within the positive scalar `limit` of 0. */
GY_API gy_value gy_clip_values(gy_value nest, gy_value limit);

#endif
