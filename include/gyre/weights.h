/* These functions say which variable a name means. Each model keeps its variables in a `gy_weights`
   of its own, so two models may both have an "out/kernel". All other variables are loose in the
   context, and last as long as it does.

   In a model's `forward`, a name means that model's variable. In a callback of `gy_model_fit` it
   does too, if the model has one of that name. Elsewhere, a name means the loose variable, or else
   that of the model which has it. If several models have the name, it means the newest one's. But
   if an older one has been used since, Gyre does not guess: a layer or a checkpoint then fails, and
   asks for `gy_weights_enter`. `gy_var_find` and `gy_var_at` choose the newest even then. Trainers,
   evaluators and programs keep the variables that they were traced with.

   The first model that asks for a loose variable by name takes it. The context keeps a copy, so
   that later models, such as the folds of a cross-validation, start from the values that it had
   then. To load just one model and avoid that copy, enter its weights first. */
#ifndef GYRE_WEIGHTS_H
#define GYRE_WEIGHTS_H

#include "gyre/context.h"

typedef struct gy_weights gy_weights;

/* An empty set, for `gy_model_options`. The models that get one set share their layers by name. */
GY_API gy_status gy_weights_new(gy_context *context, gy_weights **out);

/* Returns another reference, to be freed with `gy_weights_free`. */
GY_API gy_weights *gy_weights_retain(gy_weights *weights);

/* The variables go with the last reference, except that programs keep those that they use. Those
   of the newest set can still be found by name, until another set is made. */
GY_API void gy_weights_free(gy_weights *weights);

/* Between these two calls, names on this thread are looked up in these weights: by layers, by
   checkpoints, and by `gy_var_create`, `gy_var_find` and the like. A trainer or an evaluator that
   is made in between goes on using them for good. The pairs nest, and may be used while tracing. */
GY_API gy_status gy_weights_enter(gy_weights *weights);
GY_API gy_status gy_weights_leave(gy_weights *weights);

#endif
