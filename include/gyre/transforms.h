/* Functions that transform a callback: `gy_vmap`, forward mode, Jacobians and Hessians. They work
   through every op, loop, branch and array, and combine in any order with `gy_grad` and with each
   other. As in a loop's body, `f` captures outer values just by using them. */
#ifndef GYRE_TRANSFORMS_H
#define GYRE_TRANSFORMS_H

#include "gyre/trace.h"

/* In place of an axis: the value has no rows, but is the same for all of them. */
enum { GY_UNMAPPED = -1000 };

/* Says which axis has the rows, in the tensor at `path` or in all the tensors below it. "" is the
   whole nest, and the longest path that fits a tensor counts. */
typedef struct gy_mapped_axis {
    const char *path;
    int64_t axis;
} gy_mapped_axis;

/* Any tensor that these do not name has its rows on axis 0. It is an error if a result without an
   axis differs between the rows. */
typedef struct gy_vmap_options {
    size_t size;
    const gy_mapped_axis *in_axes, *out_axes;
    int64_t in_axis_count, out_axis_count;
} gy_vmap_options;

/* Calls f on each row of the nest `xs`, and stacks the results. It means the same as `gy_map`, so
   each row makes its own trips and takes its own branches, but a compiled program works on many
   rows at once. Sizes inside f may differ between the rows, but those of its results may not. Each
   row draws from a random stream of its own, which does not depend on what the other rows do.

   `gy_trip` is the row's number, and an index error or a failed check names it, as in "at trip 30".
   If several rows fail, compiled code may name any of them.

   Exported code always works row by row, which needs the least memory. A compiled program does so
   too, on one core and with the same results, if f or its gradient does any of the following.

   - It assigns a variable or makes a host call. The rows then take their turns in order. Return the
     value instead.
   - It uses an array at a slot that differs between the rows, an array whose elements change shape,
     or an array from outside. Use a tensor instead, with `gy_gather`, `gy_scatter_add` and
     `gy_update_slice`.
   - It has a loop whose state changes shape differently in each row. Give the state its largest
     shape, and mask it.
   - Along an axis whose size differs between the rows, it does more than elementwise work,
     indexing, joins, products, sums and extremes. Use the largest size and a mask here too.
   - It has a gradient by a shared table, of which each row reads a different number of entries.
     Take the gradient inside f, and sum the results.
   - It uses `check_numerics`, `gradient_memory`, or a tensor of more than six axes. */
GY_API gy_value gy_vmap(gy_trace *t, gy_fn f, gy_value xs, void *user,
                        const gy_vmap_options *options);

/* Returns the tuple (y, dy): y is f(primals), and dy is its derivative along `tangents`, in forward
   mode. `primals` is a nest whose leaves may come from `gy_ref`. `tangents` nests like it, and None
   stands for zero there. dy has None for an integer or a bool. It is an error if the derivative
   would have to pass through a custom gradient, whose rule only leads backwards. A tangent of zero
   stays zero through an infinite slope, such as that of a root at 0. */
GY_API gy_value gy_jvp(gy_trace *t, gy_fn f, gy_value primals, gy_value tangents, void *user);

/* The derivative of f(x) by x. The result nests like f(x), and each of its leaves nests like x in
   turn. A block has the axes of that result, and then those of that input; it is None if either
   holds no floats. f runs once. Forward mode is used unless there are fewer results than inputs, or
   there is a custom gradient on the way. */
GY_API gy_value gy_jacobian(gy_trace *t, gy_fn f, gy_value x, void *user);

/* The Jacobian of f's Jacobian. For a scalar and a vector x, that is the usual matrix. */
GY_API gy_value gy_hessian(gy_trace *t, gy_fn f, gy_value x, void *user);

#endif
