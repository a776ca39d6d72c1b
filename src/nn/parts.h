/* Small compositions of ops that layers, losses, cells and optimizers share. */
#ifndef GYRE_NN_PARTS_H
#define GYRE_NN_PARTS_H

#include "gyre/layers.h"

/* The value of the parameter `name`, made as `given` says. Where that gives no initial values, they
   are those of `usual`. Either may be NULL. */
gy_value nn_weight(gy_trace *t, const char *name, gy_dtype dtype, gy_shape shape,
                   const gy_var_options *given, const gy_var_options *usual);

/* A parameter that a layer assigns by itself, such as a moving mean. An optimizer would spoil it,
   so this freezes it again if the user has thawed it along with the weights. */
gy_var *nn_state(gy_trace *t, const char *name, gy_dtype dtype, gy_shape shape, double initial);

/* "kernel", which is Glorot uniform unless given. */
gy_value nn_kernel(gy_trace *t, gy_dtype dtype, gy_shape shape, const gy_var_options *given);

/* x plus the parameter `name`, a vector along its last axis that is zero unless given. */
gy_value nn_add_bias(gy_value x, const char *name, const gy_var_options *given);

/* `gy_layer_norm` for the cells, which can have its weights frozen. It is in norm.c. */
gy_value nn_layer_norm(gy_value x, const char *name, const gy_layer_norm_options *options,
                       bool frozen);

/* x times a literal. */
gy_value nn_times(gy_value x, double factor);

/* The lowest finite float. Unlike minus infinity, it does not trip `check_numerics`. */
gy_value nn_lowest(gy_trace *t, gy_dtype dtype);

/* x with trailing axes of size 1, so that it broadcasts over the leading axes of `whole`. */
gy_value nn_align(gy_value x, gy_shape whole);

/* x where `mask`, which lines up with its leading axes, is true, and elsewhere zero. This selects
   rather than multiplies, so that a NaN is dropped too. A mask of None keeps everything. */
gy_value nn_mask(gy_value x, gy_value mask);

/* How many elements of x lie under such a mask, as a scalar of x's type. */
gy_value nn_count(gy_value x, gy_value mask);

gy_value nn_swap_axes(gy_value x, int64_t a, int64_t b);

/* The nest with `fn` applied to each leaf but None. */
typedef gy_value (*nn_leaf_fn)(gy_value leaf, int64_t position, void *user);
gy_value nn_map(gy_trace *t, gy_value nest, nn_leaf_fn fn, void *user);

#endif
