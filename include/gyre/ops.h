/* Operations on tensors. Each finds its trace through its operands, and fails it on bad input.

   Operands broadcast as in NumPy, but only a size that is 1 while tracing stretches; run-time sizes
   that meet must be equal. Integer arithmetic wraps. An index that is negative or out of range is
   an error.

   Two typed operands must have one type, with two exceptions in arithmetic, comparisons,
   `gy_where`, `gy_clip`, `gy_searchsorted` and products. A bool beside a number is 0 or 1 of that
   number's type, and is a literal if the number is. Integers beside a float literal become floats,
   of the type that `gy_div` gives. Two bools can be multiplied, also in a product, which means
   "and"; other arithmetic on two bools is an error.

   Compiled code rounds a b + c once, where the processor has a fused multiply-add and nothing else
   needs a b. The exception is a difference between a square and a computed value, as in a variance.
   That is rounded as in NumPy, so that its square root does not become NaN. */
#ifndef GYRE_OPS_H
#define GYRE_OPS_H

#include "gyre/trace.h"

/* ---- Making tensors */

GY_API gy_value gy_zeros(gy_trace *t, gy_dtype dtype, gy_shape shape);
GY_API gy_value gy_zeros_like(gy_value x);

/* start, start + 1, ... : `count` integers of that type, or floats. */
GY_API gy_value gy_range(gy_trace *t, gy_dtype dtype, int64_t start, int64_t count);

/* `count` evenly spaced floats from start to stop, along a new first axis. Without `endpoint`, they
   end one step short of stop. Two literals give a literal, and integers give f64. */
GY_API gy_value gy_linspace(gy_value start, gy_value stop, int64_t count, bool endpoint);

/* Adds a last axis of `depth`, with 1 at each index. One out of range is an error. */
GY_API gy_value gy_one_hot(gy_value indices, int64_t depth, gy_dtype dtype);

/* ---- Random draws. Each advances the context's random stream by one, and depends on nothing but
   the seed and its place in that stream. */

GY_API gy_value gy_random_uniform(gy_trace *t, gy_dtype dtype, gy_shape shape); /* in [0, 1) */
GY_API gy_value gy_random_normal(gy_trace *t, gy_dtype dtype, gy_shape shape);

/* One i64 index for each row along the last axis, with probabilities softmax(logits). */
GY_API gy_value gy_random_categorical(gy_value logits);

/* The i64 vector 0, 1, ... count - 1, shuffled. */
GY_API gy_value gy_random_permutation(gy_trace *t, int64_t count);

/* The rest take parameters, which broadcast with each other and with `shape`, so GY_SCALAR gives
   one draw for each. A parameter out of its range is an error. */

/* Integers in [low, high), which must not be empty and must fit in the type. All are equally
   likely, over any range of i64. */
GY_API gy_value gy_random_integers(gy_value low, gy_value high, gy_dtype dtype, gy_shape shape);

/* Standard normal draws, given that they lie in [low, high]. A bound may be infinite, or far out in
   a tail. Gradients reach the bounds. */
GY_API gy_value gy_random_truncated_normal(gy_value low, gy_value high, gy_dtype dtype,
                                           gy_shape shape);

/* Gamma draws of scale 1, whose mean is the concentration. Their gradient by it is that of the
   quantile that was drawn. A second derivative by it is refused. With a small concentration many
   draws round to 0, above all in f32. */
GY_API gy_value gy_random_gamma(gy_value concentration, gy_dtype dtype, gy_shape shape);

/* Poisson counts, as i64, for rates from 0 to 9e18. The time does not grow with the rate. */
GY_API gy_value gy_random_poisson(gy_value rate, gy_shape shape);

/* ---- Arithmetic, on floats and integers */

GY_API gy_value gy_add(gy_value a, gy_value b);
GY_API gy_value gy_sub(gy_value a, gy_value b);
GY_API gy_value gy_mul(gy_value a, gy_value b); /* of two bools, it is `gy_and` */

/* The quotient of i32s or i64s is f64, and that of u8s is f32. */
GY_API gy_value gy_div(gy_value a, gy_value b);

/* These round down, so a remainder has the sign of b. An integer divisor of 0 is an error. The two
   agree on floats as well: 1 by 0.1 gives 9, and a remainder of just under 0.1. */
GY_API gy_value gy_floor_div(gy_value a, gy_value b);
GY_API gy_value gy_mod(gy_value a, gy_value b);

/* For a negative x, the gradient by the exponent is 0. An integer's exponent must not be negative;
   two literals count as floats. */
GY_API gy_value gy_pow(gy_value x, gy_value exponent);

/* If either operand is NaN, so is the result. A tie splits the gradient equally. */
GY_API gy_value gy_maximum(gy_value a, gy_value b);
GY_API gy_value gy_minimum(gy_value a, gy_value b);

/* Passes the gradient to x on the closed range. A bound may be None. If the bounds cross, `high`
   wins. */
GY_API gy_value gy_clip(gy_value x, gy_value low, gy_value high);

GY_API gy_value gy_neg(gy_value x);
GY_API gy_value gy_square(gy_value x);
GY_API gy_value gy_sign(gy_value x);

/* Both have gradient 0 at 0. */
GY_API gy_value gy_abs(gy_value x);
GY_API gy_value gy_relu(gy_value x);

/* ---- Functions of floats. They refuse typed integers.

   With AVX2, AVX-512 or NEON, the largest errors in f32 and f64, in units in the last place, are 1
   for log, 1.1 for exp, 1.6 for log1p, 2 for sin, cos and pow, 2.3 for expm1, 2.5 for erf and
   atan2, and 2.6 for tanh and sigmoid. tests/backend/cpu/kernels/test_kernels_accuracy.c checks
   them. Some cases go to SLEEF, and are slower: sin and cos beyond 2^17 in f32 and 2^40 in
   f64, and `gy_pow` of a negative base, with an exponent beyond 64, or where it may be exact.
   Other processors use libm. */

GY_API gy_value gy_floor(gy_value x);
GY_API gy_value gy_ceil(gy_value x);
GY_API gy_value gy_round(gy_value x); /* halves go to the even neighbour */
GY_API gy_value gy_sqrt(gy_value x);
GY_API gy_value gy_rsqrt(gy_value x);
GY_API gy_value gy_exp(gy_value x);
GY_API gy_value gy_expm1(gy_value x);
GY_API gy_value gy_log(gy_value x);
GY_API gy_value gy_log1p(gy_value x);
GY_API gy_value gy_sin(gy_value x);
GY_API gy_value gy_cos(gy_value x);
GY_API gy_value gy_tan(gy_value x);
GY_API gy_value gy_atan2(gy_value y, gy_value x);
GY_API gy_value gy_tanh(gy_value x);
GY_API gy_value gy_sigmoid(gy_value x);
GY_API gy_value gy_softplus(gy_value x);
GY_API gy_value gy_erf(gy_value x);

/* log |Gamma(x)|, which is infinite at 0, -1, -2 and so on; and its derivative. Both take negative
   arguments, but are much slower for those. They are computed in f64. There, for a positive x,
   lgamma is out by at most 8 units in the last place, and digamma by 2e-15 times the larger of its
   size and 1. */
GY_API gy_value gy_lgamma(gy_value x);
GY_API gy_value gy_digamma(gy_value x);

/* x times the normal distribution function of x, or else times its approximation by tanh. */
GY_API gy_value gy_gelu(gy_value x, bool approximate);
GY_API gy_value gy_silu(gy_value x); /* x sigmoid(x) */

/* log(exp(a) + exp(b)). If both are minus infinity, so is the result, and their gradient is 0. */
GY_API gy_value gy_logaddexp(gy_value a, gy_value b);

/* ---- Comparisons, logic and selection */

GY_API gy_value gy_equal(gy_value a, gy_value b);
GY_API gy_value gy_not_equal(gy_value a, gy_value b);
GY_API gy_value gy_less(gy_value a, gy_value b);
GY_API gy_value gy_less_equal(gy_value a, gy_value b);
GY_API gy_value gy_greater(gy_value a, gy_value b);
GY_API gy_value gy_greater_equal(gy_value a, gy_value b);
GY_API gy_value gy_is_finite(gy_value x);
GY_API gy_value gy_isnan(gy_value x);
GY_API gy_value gy_isinf(gy_value x);

GY_API gy_value gy_and(gy_value a, gy_value b);
GY_API gy_value gy_or(gy_value a, gy_value b);
GY_API gy_value gy_not(gy_value x);

/* Passes exactly zero to the side not chosen, but zero times an infinite derivative there is
   still NaN. `gy_cond_rows` has no such trap. */
GY_API gy_value gy_where(gy_value condition, gy_value if_true, gy_value if_false);

/* A float becomes an integer by dropping its fraction, and saturates; NaN becomes 0. */
GY_API gy_value gy_cast(gy_value x, gy_dtype dtype);

/* ---- Reductions */

/* The axes to reduce. Where a function takes a pointer to these, NULL stands for all axes. */
typedef struct gy_axes {
    bool keep; /* leave them in the result, with size 1 */
    int64_t count;
    int64_t axes[GY_MAX_RANK];
} gy_axes;

/* The sum of integers or bools is i64. */
GY_API gy_value gy_reduce_sum(gy_value x, const gy_axes *axes);

/* The mean of integers is f64, and that of bools is f32. The mean of no elements is NaN. */
GY_API gy_value gy_reduce_mean(gy_value x, const gy_axes *axes);

/* The squares of the distances from the mean, added up and divided by their count less `ddof`; and
   the root of that, whose gradient is 0 where it is 0. Their type is that of the mean. */
GY_API gy_value gy_reduce_var(gy_value x, const gy_axes *axes, double ddof);
GY_API gy_value gy_reduce_std(gy_value x, const gy_axes *axes, double ddof);

/* The product of integers or bools is i64. Gradients are exact with zeros among the factors. */
GY_API gy_value gy_reduce_prod(gy_value x, const gy_axes *axes);

/* Given no elements, these return the type's lowest and highest values. On bools they are "any" and
   "all". Ties share the gradient equally. */
GY_API gy_value gy_reduce_max(gy_value x, const gy_axes *axes);
GY_API gy_value gy_reduce_min(gy_value x, const gy_axes *axes);

/* If all the terms are minus infinity, so is the result, and their gradient is 0. */
GY_API gy_value gy_logsumexp(gy_value x, const gy_axes *axes);

/* Logits of infinity share all the probability. A row of nothing but minus infinity gives NaN. */
GY_API gy_value gy_softmax(gy_value x, int64_t axis);
GY_API gy_value gy_log_softmax(gy_value x, int64_t axis);

/* Running sums and products. Those of integers or bools are i64. Gradients are exact with zeros
   among the factors. */
GY_API gy_value gy_cumsum(gy_value x, int64_t axis);
GY_API gy_value gy_cumprod(gy_value x, int64_t axis);

/* ---- Order, in which NaN comes after every number */

/* The i64 position of the first maximum or minimum, but for both that of the first NaN if there is
   one. They drop the axis, which must not be empty. */
GY_API gy_value gy_argmax(gy_value x, int64_t axis);
GY_API gy_value gy_argmin(gy_value x, int64_t axis);

/* The i64 positions that sort the axis, and the values at them. Equal values keep their order. */
GY_API gy_value gy_argsort(gy_value x, int64_t axis, bool descending);
GY_API gy_value gy_sort(gy_value x, int64_t axis, bool descending);

/* For each of `values`, how many entries of the rising vector `sorted` are below it, or with
   `right` are not above it, as i64. It takes logarithmic time, and does not check the order. */
GY_API gy_value gy_searchsorted(gy_value sorted, gy_value values, bool right);

/* ---- Products */

/* As in NumPy: leading axes broadcast, and a vector acts as a row on the left and as a column on
   the right. A transposed operand costs no copy. */
GY_API gy_value gy_matmul(gy_value a, gy_value b);

/* The matrix of each element of a times each element of b. Both are flattened first. */
GY_API gy_value gy_outer(gy_value a, gy_value b);

/* NumPy's einsum of a tuple of tensors, as in "bij,bjk->bik", with letters as labels and "..." for
   axes that broadcast. Labels may repeat, and the result may be left implicit. The tensors are
   contracted two at a time, as batched matrix products. The pair that shrinks the operands most
   goes first, on the assumption that a run-time size is 64. */
GY_API gy_value gy_einsum(const char *equation, gy_value tuple);

/* ---- Diagonals. Diagonal k lies k places above the main one, or below it if k is negative. */

/* These keep what lies on and below, or on and above, diagonal k of the last two axes, and make the
   rest 0. k is an integer scalar, or None for 0. A vector stands for each row of a square. */
GY_API gy_value gy_tril(gy_value x, gy_value k);
GY_API gy_value gy_triu(gy_value x, gy_value k);

/* Diagonal k of a matrix; or for a vector, the square matrix that has it there and is else 0. */
GY_API gy_value gy_diag(gy_value x, int64_t k);

/* ---- Shapes. Reshaping, broadcasting, transposing, reversing and slicing give views. */

/* One size may be GY_ANY. */
GY_API gy_value gy_reshape(gy_value x, gy_shape shape);
GY_API gy_value gy_broadcast(gy_value x, gy_shape shape);

/* Returns x, after checking that it has this shape, whose sizes its type then takes on. GY_ANY
   matches any size. */
GY_API gy_value gy_ensure_shape(gy_value x, gy_shape shape);

GY_API gy_value gy_expand_dims(gy_value x, int64_t axis);
GY_API gy_value gy_squeeze(gy_value x, int64_t axis);

/* Axis i of the result is axis order->axes[i] of x. NULL swaps the last two. */
GY_API gy_value gy_transpose(gy_value x, const gy_axes *order);
GY_API gy_value gy_moveaxis(gy_value x, int64_t source, int64_t destination);
GY_API gy_value gy_reverse(gy_value x, int64_t axis);

/* Moves each entry `shift` places on, and those that pass the end to the start. The shift is an
   integer scalar of any size and sign. */
GY_API gy_value gy_roll(gy_value x, int64_t axis, gy_value shift);

/* `count` entries from `start` on; GY_ANY takes the rest. A range that does not fit is an error. */
GY_API gy_value gy_slice(gy_value x, int64_t axis, int64_t start, int64_t count);

/* Returns x with `update` in place of its entries from `start` on. */
GY_API gy_value gy_update_slice(gy_value x, int64_t axis, int64_t start, gy_value update);

/* These join the tensors of a tuple: along an axis that they have, or along a new one. */
GY_API gy_value gy_concat(gy_value tuple, int64_t axis);
GY_API gy_value gy_stack(gy_value tuple, int64_t axis);

/* A tuple of `parts` equal slices. */
GY_API gy_value gy_split(gy_value x, int64_t axis, int64_t parts);

/* A tuple of the `count` + 1 slices before, between and after the positions. As in NumPy, a
   negative position counts from the end, and one beyond an end stands for that end. */
GY_API gy_value gy_split_at(gy_value x, int64_t axis, const int64_t *positions, int64_t count);

/* Adds entries of the scalar `fill`, or of zero if that is None, at both ends of an axis. */
GY_API gy_value gy_pad(gy_value x, int64_t axis, int64_t before, int64_t after, gy_value fill);

/* Repeats x `times` times along an axis. */
GY_API gy_value gy_tile(gy_value x, int64_t axis, int64_t times);

/* ---- Indexing, by tensors of any integer type */

/* Picks entries of x along an axis, which the axes of `indices` replace in the result. Along axis
   0, the gradient is slices. */
GY_API gy_value gy_gather(gy_value x, int64_t axis, gy_value indices);

/* NumPy's take_along_axis: `indices` has the sizes of x on every other axis. */
GY_API gy_value gy_gather_along(gy_value x, int64_t axis, gy_value indices);

/* Returns x with `updates` added where `gy_gather` would read. Repeated indices add up. */
GY_API gy_value gy_scatter_add(gy_value x, int64_t axis, gy_value indices, gy_value updates);

/* The same, but the updates replace what is there. Of repeated indices the last one wins, and only
   its update gets a gradient. In a compiled loop, one index is written in place, while several cost
   a pass over the tensor. */
GY_API gy_value gy_scatter(gy_value x, int64_t axis, gy_value indices, gy_value updates);

/* Shorthands for axes, as in GY_AXES(0, -1). GY_KEEP_AXES also sets `keep`. */
#ifndef __cplusplus
#define GY_AXES(...) (&(gy_axes){false, GY_COUNT(int64_t, __VA_ARGS__), {__VA_ARGS__}})
#define GY_KEEP_AXES(...) (&(gy_axes){true, GY_COUNT(int64_t, __VA_ARGS__), {__VA_ARGS__}})
#endif

#endif
