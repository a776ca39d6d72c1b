/* Exact gradients, in reverse mode, through every op, loop and branch, and to any order. */
#ifndef GYRE_GRAD_H
#define GYRE_GRAD_H

#include "gyre/trace.h"

typedef struct gy_grad_options {
    size_t size;
    /* A nest like y, with the weight of each of its elements. Without it y must be one scalar. */
    gy_value cotangent;
    /* Whether a float that y does not depend on gets zeros instead of None. By default that happens
       only inside a loop. If a value is used only in trips or branches that did not run, its
       gradient is zeros in a compiled trace. An eager trace sees only what ran, so there y does not
       depend on it. */
    gy_switch unconnected_zeros;
} gy_grad_options;

/* The gradient of y, as a nest like `wrt`, whose leaves are tensors or come from `gy_ref`. It is
   None for an integer or a bool, and slices with i64 indices for a tensor that was only gathered
   from.

   The gradient by a variable is the sum over all reads of it in this step that y depends on, before
   and after any assignment. Inside a body or a branch, gradients stop at its argument, and a
   capture that was computed from `wrt` outside is an error.

   A loop's gradient uses values that the loop has saved. The loop does not run again, unless it has
   a `gradient_memory`. */
GY_API gy_value gy_grad(gy_value y, gy_value wrt, const gy_grad_options *options);

/* Returns the same values, but no gradient passes back through them. */
GY_API gy_value gy_stop_gradient(gy_value nest);

/* Returns the tensor `value`, whose derivatives, in both modes and of any order, are those of
   `surrogate`. The two have one type and shape. A compiled program computes the surrogate only as
   far as a derivative needs it. */
GY_API gy_value gy_straight_through(gy_value value, gy_value surrogate);

/* Returns the nest of tensors y, with a gradient rule of your own that leads only to the nest x.
   `gy_grad` calls `backward` with (x, y, dy), and expects a nest like x, in which None is zero. The
   rule may use any op, loop or gradient, but assigns no variable and draws nothing; it can capture
   only what is still valid where `gy_grad` is called. `release` is as in `gy_host_call`.

   Higher derivatives differentiate the rule. tests/grad/test_custom_gradient.c has an example: the
   implicit gradient of a fixed point. */
GY_API gy_value gy_custom_gradient(gy_value x, gy_value y, gy_fn backward, void *user,
                                   gy_release_fn release);

#endif
