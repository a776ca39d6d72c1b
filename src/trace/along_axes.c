/* Implements the public ops that work along axes: reductions, softmax and its kin, running sums
   and products, and matrix products. */
#include <math.h>

#include "ops/ops.h"
#include "trace/call.h"
#include "trace/literals.h"
#include "trace/marker.h"
#include "trace/marks.h"
#include "trace/tracer.h"

static unsigned axes_mask(const call *c, const gy_axes *axes) {
    int rank = c->in[0]->type.rank;
    if (!axes) return (1U << rank) - 1;
    unsigned mask = 0;
    if (axes->count < 0 || axes->count > GY_MAX_RANK) ir_fail(c->g, "the count of axes is wrong");
    for (int i = 0; i < axes->count && !ir_failed(c->g); i++) {
        int axis = as_axis(c->t, axes->axes[i], rank);
        if (mask >> axis & 1) ir_fail(c->g, "axis %d is repeated", axis);
        mask |= 1U << axis;
    }
    return mask;
}

/* y is the result of a reduction, and still has the reduced axes. */
static ir_value *drop_axes(ir_graph *g, ir_value *y, unsigned mask, const gy_axes *axes) {
    ir_type type = y->type;
    for (int i = type.rank - 1; i >= 0 && !(axes && axes->keep); i--)
        if (mask >> i & 1) type = type_remove(type, i);
    return ir_reshape(g, y, type);
}

static gy_value reduced(const call *c, ir_value *y, unsigned mask, const gy_axes *axes) {
    return call_result(c, drop_axes(c->g, y, mask, axes));
}

static bool is_given(gy_value x) { return gy_kind_of(x) != GY_KIND_NONE; }

static gy_value reduce(const char *name, const op_def *op, gy_value x, const gy_axes *axes) {
    call c;
    if (!call_tensors(&c, name, &x, 1)) return c.failure;
    unsigned mask = axes_mask(&c, axes);
    gy_value whole = whole_extreme(x, mask, axes && axes->keep, op == &op_reduce_min);
    if (is_given(whole)) return whole;
    ir_value *y = mark_mixing(c.g, ir_reduce(c.g, op, c.in[0], mask), c.in[0], mask);
    return reduced(&c, y, mask, axes);
}

/* Integers and bools are added up or multiplied as i64, since the result soon outgrows a narrower
   type. */
static bool begin_sum(call *c, const char *name, gy_value x) {
    if (!call_tensors(c, name, &x, 1)) return false;
    gy_dtype dtype = c->in[0]->type.dtype;
    if (dtype == GY_BOOL) c->weak = false;
    if (!dtype_is_float(dtype)) c->in[0] = ir_cast(c->g, c->in[0], GY_I64);
    return true;
}

gy_value gy_reduce_sum(gy_value x, const gy_axes *axes) {
    call c;
    if (!begin_sum(&c, "reduce_sum", x)) return c.failure;
    unsigned mask = axes_mask(&c, axes);
    ir_value *sum = drop_axes(c.g, ir_reduce(c.g, &op_sum, c.in[0], mask), mask, axes);
    return call_result(&c, mark_sum(c.g, sum, c.in[0], mask));
}

gy_value gy_reduce_max(gy_value x, const gy_axes *axes) {
    return reduce("reduce_max", &op_reduce_max, x, axes);
}
gy_value gy_reduce_min(gy_value x, const gy_axes *axes) {
    return reduce("reduce_min", &op_reduce_min, x, axes);
}

gy_value gy_reduce_mean(gy_value x, const gy_axes *axes) {
    call c;
    if (!call_tensors(&c, "reduce_mean", &x, 1)) return c.failure;
    gy_dtype dtype = c.in[0]->type.dtype;
    if (dtype == GY_BOOL) c.weak = false;
    if (!dtype_is_float(dtype)) dtype = dtype == GY_BOOL ? GY_F32 : GY_F64;
    unsigned mask = axes_mask(&c, axes);
    ir_dim count = dim_fixed(1);
    for (int i = 0; i < c.in[0]->type.rank; i++)
        if (mask >> i & 1) count = dim_mul(c.g, count, c.in[0]->type.dims[i]);
    ir_value *n = ir_cast(c.g, ir_dim_value(c.g, count), dtype);
    ir_value *sum = ir_reduce(c.g, &op_sum, ir_cast(c.g, c.in[0], dtype), mask);
    /* The division comes last, where terms.c can tell a mean by it. */
    ir_value *mean = ir_div(c.g, drop_axes(c.g, sum, mask, axes), n);
    return call_result(&c, mark_mean(c.g, mean, c.in[0], mask));
}

/* How many elements of x a reduction takes together. A replica counts its rows by a sum, which is
   made whole along with the others, since its own count less `ddof` may be 0. */
static gy_value count_of(const call *c, gy_value x, const gy_axes *axes, unsigned mask) {
    gy_value count = gy_int(c->t, 1);
    if (folds_rows(c->g, c->in[0], mask))
        return gy_reduce_sum(gy_add(gy_zeros_like(x), count), axes);
    for (int i = 0; i < GY_MAX_RANK; i++)
        if (mask >> i & 1) count = gy_mul(count, gy_dim_value(c->t, gy_dim(x, i)));
    return count;
}

/* This is made of public ops, since those know how to take a mean over the rows of all replicas. */
static gy_value variance(const char *name, gy_value x, const gy_axes *axes, double ddof) {
    call c;
    if (!call_tensors(&c, name, &x, 1)) return c.failure;
    unsigned mask = axes_mask(&c, axes);
    if (!isfinite(ddof)) ir_fail(c.g, "ddof must be finite, not %g", ddof);
    gy_axes kept = {.keep = true};
    for (int i = 0; i < GY_MAX_RANK; i++)
        if (mask >> i & 1) kept.axes[kept.count++] = i;
    if (dtype_is_integer(c.in[0]->type.dtype) && !c.weak) x = gy_cast(x, GY_F64);
    gy_value squares = gy_square(gy_sub(x, gy_reduce_mean(x, &kept)));
    if (ddof == 0) return gy_reduce_mean(squares, axes);
    gy_value count = count_of(&c, squares, axes, mask);
    gy_value freedom = gy_relu(gy_sub(count, gy_scalar(c.t, ddof)));
    return gy_div(gy_reduce_sum(squares, axes), freedom);
}

gy_value gy_reduce_var(gy_value x, const gy_axes *axes, double ddof) {
    return variance("reduce_var", x, axes, ddof);
}

/* The root is kept away from 0, where its slope is infinite. */
gy_value gy_reduce_std(gy_value x, const gy_axes *axes, double ddof) {
    gy_value square = variance("reduce_std", x, axes, ddof);
    call c;
    if (!call_tensors(&c, "reduce_std", &square, 1)) return c.failure;
    ir_value *zero = ir_like(c.g, c.in[0], 0), *is_flat = ir_equal(c.g, c.in[0], zero);
    ir_value *positive = ir_where(c.g, is_flat, ir_like(c.g, zero, 1), c.in[0]);
    return call_result(&c, ir_where(c.g, is_flat, zero, ir_unary(c.g, &op_sqrt, positive)));
}

/* 1, x[0], x[0] x[1] and so on. The recurrence adds minus zero, which keeps the sign of any zero.
 */
static ir_value *products_from_one(ir_graph *g, ir_value *x, int axis) {
    ir_value *one = ir_broadcast(g, ir_like(g, x, 1), type_with(x->type, axis, dim_fixed(1)));
    ir_value *nothing = ir_broadcast(g, ir_like(g, x, -0.0), x->type);
    ir_value *factors = ir_concat(g, (ir_value *[]){one, x}, 2, axis);
    return ir_recurrence(g, factors, ir_concat(g, (ir_value *[]){one, nothing}, 2, axis), axis);
}

/* Up to this many factors are multiplied one by one, since that can be fused with other work. */
enum { FEW_FACTORS = 8 };

static ir_value *product_along(ir_graph *g, ir_value *x, int axis) {
    ir_dim n = x->type.dims[axis], one = dim_fixed(1);
    if (n.of || n.n < 1 || n.n > FEW_FACTORS)
        return ir_slice(g, products_from_one(g, x, axis), axis, ir_dim_value(g, n), one);
    ir_value *product = ir_slice(g, x, axis, ir_int(g, 0), one);
    for (int i = 1; i < n.n; i++)
        product = ir_mul(g, product, ir_slice(g, x, axis, ir_int(g, i), one));
    return product;
}

gy_value gy_reduce_prod(gy_value x, const gy_axes *axes) {
    call c;
    if (!begin_sum(&c, "reduce_prod", x)) return c.failure;
    unsigned mask = axes_mask(&c, axes);
    ir_value *y = c.in[0];
    for (int i = y->type.rank - 1; i >= 0; i--)
        if (mask >> i & 1) y = product_along(c.g, y, i);
    return reduced(&c, mark_mixing(c.g, y, c.in[0], mask), mask, axes);
}

/* ---- Softmax and its kin measure each row from its peak, so that no exponential overflows */

static bool begin_floats(call *c, const char *name, gy_value x) {
    if (!call_tensors(c, name, &x, 1)) return false;
    call_float(c, 0);
    return true;
}

/* sum(exp(x - peak)) - 1. The peak's own 1 is left out of the sum rather than taken from it
   afterwards, because a sum that holds it has no digits left for terms below the rounding error. */
static ir_value *weight_beside_peak(ir_graph *g, ir_value *x, ir_value *peak, ir_value *shifted,
                                    unsigned mask) {
    ir_value *at_peak = ir_cast(g, ir_equal(g, x, peak), x->type.dtype);
    ir_value *ties = ir_sub(g, ir_reduce(g, &op_sum, at_peak, mask), ir_like(g, x, 1));
    ir_value *others = ir_sub(g, ir_unary(g, &op_exp, shifted), at_peak);
    return ir_add(g, ir_reduce(g, &op_sum, others, mask), ties);
}

gy_value gy_logsumexp(gy_value x, const gy_axes *axes) {
    call c;
    if (!begin_floats(&c, "logsumexp", x)) return c.failure;
    ir_graph *g = c.g;
    unsigned mask = axes_mask(&c, axes);
    gy_value whole = whole_logsumexp(x, mask, axes && axes->keep);
    if (is_given(whole)) return whole;
    ir_value *peak = ir_reduce(g, &op_reduce_max, ir_alias(g, &op_stop_gradient, c.in[0]), mask);

    /* Where every term is minus infinity, the gradient would be NaN even under a cotangent of zero,
       and would spoil that of a whole recursion over impossible states. */
    ir_value *none = ir_equal(g, peak, ir_like(g, peak, -INFINITY)), *zero = ir_like(g, peak, 0);
    ir_value *shifted = ir_binary(g, &op_sub_peak, c.in[0], ir_where(g, none, zero, peak));
    ir_value *rest = ir_where(g, none, zero, weight_beside_peak(g, c.in[0], peak, shifted, mask));
    ir_value *y = ir_add(g, peak, ir_unary(g, &op_log1p, rest));
    return reduced(&c, mark_mixing(g, y, c.in[0], mask), mask, axes);
}

/* The result does not depend on the peak, and yet the gradient is let through it. The gradient of a
   row adds up to zero, so what takes that path is just the rounding error of the peak's own
   gradient, which it cancels. Without it, 1 - p would be 0 for a class that is all but certain. */
static gy_value normalise(const char *name, gy_value x, int64_t axis, bool logarithm) {
    call c;
    if (!begin_floats(&c, name, x)) return c.failure;
    ir_graph *g = c.g;
    unsigned mask = 1U << as_axis(c.t, axis, c.in[0]->type.rank);
    gy_value whole = whole_log_softmax(x, mask);
    if (is_given(whole)) return logarithm ? whole : gy_exp(whole);
    ir_value *peak = mark_mixing(g, ir_reduce(g, &op_reduce_max, c.in[0], mask), c.in[0], mask);
    ir_value *shifted = ir_binary(g, &op_sub_peak, c.in[0], peak);
    if (logarithm) {
        ir_value *rest = weight_beside_peak(g, c.in[0], peak, shifted, mask);
        return call_result(&c, ir_sub(g, shifted, ir_unary(g, &op_log1p, rest)));
    }
    ir_value *weights = ir_unary(g, &op_exp, shifted);
    return call_result(&c, ir_div(g, weights, ir_reduce(g, &op_sum, weights, mask)));
}

gy_value gy_softmax(gy_value x, int64_t axis) { return normalise("softmax", x, axis, false); }
gy_value gy_log_softmax(gy_value x, int64_t axis) {
    return normalise("log_softmax", x, axis, true);
}

gy_value gy_cumsum(gy_value x, int64_t axis) {
    call c;
    if (!begin_sum(&c, "cumsum", x)) return c.failure;
    int along = as_axis(c.t, axis, c.in[0]->type.rank);
    return call_result(&c, mark_mixing(c.g, ir_cumsum(c.g, c.in[0], along), c.in[0], 1U << along));
}

gy_value gy_cumprod(gy_value x, int64_t axis) {
    call c;
    if (!begin_sum(&c, "cumprod", x)) return c.failure;
    int along = as_axis(c.t, axis, c.in[0]->type.rank);
    ir_value *y = ir_slice(c.g, products_from_one(c.g, c.in[0], along), along, ir_int(c.g, 1),
                           c.in[0]->type.dims[along]);
    return call_result(&c, mark_mixing(c.g, y, c.in[0], 1U << along));
}

/* A product of bools is true where any pair is. */
static ir_value *product_of(ir_graph *g, ir_value *a, ir_value *b) {
    if (a->type.dtype != GY_BOOL || b->type.dtype != GY_BOOL) return ir_matmul(g, a, b);
    return ir_cast(g, ir_matmul(g, ir_cast(g, a, GY_F32), ir_cast(g, b, GY_F32)), GY_BOOL);
}

gy_value gy_matmul(gy_value a, gy_value b) {
    call c;
    if (!call_tensors(&c, "matmul", VALUES(a, b))) return c.failure;
    call_promote(&c, 0, 2);
    ir_value *left = c.in[0], *right = c.in[1];
    if (!left->type.rank || !right->type.rank)
        ir_fail(c.g, "%s by %s: a scalar is no matrix", type_name(&left->type).text,
                type_name(&right->type).text);
    bool row = left->type.rank == 1, column = right->type.rank == 1;
    if (row) left = ir_expand(c.g, left, 0);
    if (column) right = ir_expand(c.g, right, 1);
    ir_value *y = product_of(c.g, left, right);
    unsigned added = ir_failed(c.g) ? 0 : (unsigned)(column << 1 | row) << (y->type.rank - 2);
    return call_result(&c, mark_product(c.g, drop_axes(c.g, y, added, NULL), c.in[0], c.in[1]));
}
