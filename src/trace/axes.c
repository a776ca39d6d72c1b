/* The public ops that work along axes: reductions, orders and products. */
#include <math.h>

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

/* The result of a reduction, which still has the reduced axes. */
static gy_value reduced(const call *c, ir_value *y, unsigned mask, const gy_axes *axes) {
    ir_type type = y->type;
    for (int i = type.rank - 1; i >= 0 && !(axes && axes->keep); i--)
        if (mask >> i & 1) type = type_remove(type, i);
    return call_result(c, ir_reshape(c->g, y, type));
}

static gy_value reduce(const char *name, const op_def *op, gy_value x, const gy_axes *axes) {
    call c;
    if (!call_tensors(&c, name, &x, 1)) return c.failure;
    unsigned mask = axes_mask(&c, axes);
    return reduced(&c, ir_reduce(c.g, op, c.in[0], mask), mask, axes);
}

gy_value gy_reduce_sum(gy_value x, const gy_axes *axes) {
    return reduce("reduce_sum", &op_sum, x, axes);
}
gy_value gy_reduce_max(gy_value x, const gy_axes *axes) {
    return reduce("reduce_max", &op_reduce_max, x, axes);
}
gy_value gy_reduce_min(gy_value x, const gy_axes *axes) {
    return reduce("reduce_min", &op_reduce_min, x, axes);
}

static bool begin_floats(call *c, const char *name, gy_value x) {
    if (!call_tensors(c, name, &x, 1)) return false;
    call_float(c, 0);
    return true;
}

/* Rounds towards zero, and gives 0 for no elements. */
static ir_value *whole_mean(ir_graph *g, ir_value *x, unsigned mask, ir_value *count) {
    ir_value *sum = ir_reduce(g, &op_sum, ir_cast(g, x, GY_I64), mask), *one = ir_int(g, 1);
    count = ir_maximum(g, count, one);
    ir_value *raised = ir_add(g, sum, ir_sub(g, count, one));
    sum = ir_where(g, ir_less(g, sum, ir_int(g, 0)), raised, sum);
    return ir_cast(g, ir_floor_div(g, sum, count), x->type.dtype);
}

gy_value gy_reduce_mean(gy_value x, const gy_axes *axes) {
    call c;
    if (!call_tensors(&c, "reduce_mean", &x, 1)) return c.failure;
    bool whole = !c.weak && dtype_is_integer(c.in[0]->type.dtype);
    if (!whole) call_float(&c, 0);
    unsigned mask = axes_mask(&c, axes);
    const ir_type *type = &c.in[0]->type;
    ir_dim count = dim_fixed(1);
    for (int i = 0; i < type->rank; i++)
        if (mask >> i & 1) count = dim_mul(c.g, count, type->dims[i]);
    ir_value *n = ir_dim_value(c.g, count);
    if (whole) return reduced(&c, whole_mean(c.g, c.in[0], mask, n), mask, axes);
    ir_value *sum = ir_reduce(c.g, &op_sum, c.in[0], mask);
    return reduced(&c, ir_div(c.g, sum, ir_cast(c.g, n, type->dtype)), mask, axes);
}

/* ---- Softmax and its kin subtract the maximum, which changes neither value nor gradient */

static ir_value *peak_of(ir_graph *g, ir_value *x, unsigned mask) {
    return ir_reduce(g, &op_reduce_max, ir_alias(g, &op_stop_gradient, x), mask);
}

static ir_value *sum_of_exp(ir_graph *g, ir_value *x, unsigned mask) {
    return ir_reduce(g, &op_sum, ir_unary(g, &op_exp, x), mask);
}

gy_value gy_logsumexp(gy_value x, const gy_axes *axes) {
    call c;
    if (!begin_floats(&c, "logsumexp", x)) return c.failure;
    unsigned mask = axes_mask(&c, axes);
    ir_value *peak = peak_of(c.g, c.in[0], mask);
    peak = ir_where(c.g, ir_is_finite(c.g, peak), peak, ir_like(c.g, peak, 0));
    ir_value *sum = sum_of_exp(c.g, ir_sub(c.g, c.in[0], peak), mask);

    /* Where every term is minus infinity, the log's gradient would be NaN even under a cotangent
       of zero, and would spoil that of a whole recursion over impossible states. */
    ir_value *none = ir_equal(c.g, sum, ir_like(c.g, sum, 0));
    ir_value *rest = ir_unary(c.g, &op_log, ir_where(c.g, none, ir_like(c.g, sum, 1), sum));
    ir_value *y = ir_where(c.g, none, ir_like(c.g, sum, -INFINITY), ir_add(c.g, rest, peak));
    return reduced(&c, y, mask, axes);
}

static gy_value normalise(const char *name, gy_value x, int64_t axis, bool logarithm) {
    call c;
    if (!begin_floats(&c, name, x)) return c.failure;
    unsigned mask = 1U << as_axis(c.t, axis, c.in[0]->type.rank);
    ir_value *shifted = ir_sub(c.g, c.in[0], peak_of(c.g, c.in[0], mask));
    if (logarithm) {
        ir_value *log_sum = ir_unary(c.g, &op_log, sum_of_exp(c.g, shifted, mask));
        return call_result(&c, ir_sub(c.g, shifted, log_sum));
    }
    ir_value *weights = ir_unary(c.g, &op_exp, shifted);
    return call_result(&c, ir_div(c.g, weights, ir_reduce(c.g, &op_sum, weights, mask)));
}

gy_value gy_softmax(gy_value x, int64_t axis) { return normalise("softmax", x, axis, false); }
gy_value gy_log_softmax(gy_value x, int64_t axis) {
    return normalise("log_softmax", x, axis, true);
}

gy_value gy_cumsum(gy_value x, int64_t axis) {
    call c;
    if (!call_tensors(&c, "cumsum", &x, 1)) return c.failure;
    return call_result(&c, ir_cumsum(c.g, c.in[0], as_axis(c.t, axis, c.in[0]->type.rank)));
}

gy_value gy_argmax(gy_value x, int64_t axis) {
    call c;
    if (!call_tensors(&c, "argmax", &x, 1)) return c.failure;
    int along = as_axis(c.t, axis, c.in[0]->type.rank);
    c.weak = false;
    return reduced(&c, ir_argmax(c.g, c.in[0], along), 1U << along, NULL);
}

gy_value gy_argsort(gy_value x, int64_t axis, bool descending) {
    call c;
    if (!call_tensors(&c, "argsort", &x, 1)) return c.failure;
    c.weak = false;
    return call_result(
        &c, ir_argsort(c.g, c.in[0], as_axis(c.t, axis, c.in[0]->type.rank), descending));
}

gy_value gy_matmul(gy_value a, gy_value b) {
    call c;
    if (!call_tensors(&c, "matmul", VALUES(a, b))) return c.failure;
    call_meet(&c, 0, 2);
    ir_value *left = c.in[0], *right = c.in[1];
    if (!left->type.rank || !right->type.rank)
        ir_fail(c.g, "%s by %s: a scalar is no matrix", type_name(&left->type).text,
                type_name(&right->type).text);
    bool row = left->type.rank == 1, column = right->type.rank == 1;
    if (row) left = ir_expand(c.g, left, 0);
    if (column) right = ir_expand(c.g, right, 1);
    ir_value *y = ir_matmul(c.g, left, right);
    unsigned added = ir_failed(c.g) ? 0 : (unsigned)(column << 1 | row) << (y->type.rank - 2);
    return reduced(&c, y, added, NULL);
}
