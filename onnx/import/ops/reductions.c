/* Reductions, running sums, and order. */
#include <math.h>

#include "import/node.h"

static gy_value reduce(node *n) {
    gy_axes axes = reduced_axes(n);
    return n->step->op->reduce(operand(n, 0), &axes);
}

/* Of no elements, the result is the far end of the model's type, and not of the one that holds it.
 */
static gy_value extreme(node *n) {
    const element_type *e = element_type_of(operand_value(n, 0)->type);
    gy_value y = reduce(n);
    return e->highest ? gy_clip(y, gy_int(n->t, e->lowest), gy_int(n->t, e->highest)) : y;
}

gy_value root_of_sum(gy_value sum, int64_t p) {
    gy_value is_zero = gy_equal(sum, int_beside(sum, 0)),
             x = gy_where(is_zero, int_beside(sum, 1), sum);
    return gy_where(is_zero, int_beside(sum, 0),
                    p == 2 ? gy_sqrt(x) : gy_pow(x, real_beside(x, 1 / (double)p)));
}

static gy_value as_floats(gy_value x) {
    return holds_floats(gy_dtype_of(x)) ? x : gy_cast(x, GY_F64);
}
static gy_value sum_of_sizes(gy_value x, const gy_axes *axes) {
    return gy_reduce_sum(gy_abs(x), axes);
}
static gy_value sum_of_squares(gy_value x, const gy_axes *axes) {
    return gy_reduce_sum(gy_square(x), axes);
}
static gy_value length(gy_value x, const gy_axes *axes) {
    return root_of_sum(sum_of_squares(as_floats(x), axes), 2);
}
static gy_value log_of_sum(gy_value x, const gy_axes *axes) {
    return gy_log(gy_reduce_sum(as_floats(x), axes));
}
static gy_value log_sum_exp(gy_value x, const gy_axes *axes) {
    return gy_logsumexp(as_floats(x), axes);
}

static gy_value position_by(node *n, gy_value (*first)(gy_value x, int64_t axis)) {
    int64_t axis = axis_attribute(n, 0);
    gy_value x = operand(n, 0);
    gy_value at = int_attribute(n, "select_last_index", 0)
                      ? gy_sub(plus(length_along(x, axis), -1), first(gy_reverse(x, axis), axis))
                      : first(x, axis);
    return int_attribute(n, "keepdims", 1) ? gy_expand_dims(at, axis) : at;
}

static gy_value arg_max(node *n) { return position_by(n, gy_argmax); }
static gy_value arg_min(node *n) { return position_by(n, gy_argmin); }

static gy_value running(node *n, gy_value (*f)(gy_value x, int64_t axis), int64_t of_nothing) {
    integer_list given = known_list(n, "axis", 1);
    check_length(n, &given, "axis", 1);
    int64_t axis = axis_among(n, known_at(&given, 0, 0), operand_rank(n, 0));
    bool is_reversed = int_attribute(n, "reverse", 0);
    gy_value x = is_reversed ? gy_reverse(operand(n, 0), axis) : operand(n, 0);
    if (int_attribute(n, "exclusive", 0))
        x = gy_slice(gy_pad(x, axis, 1, 0, gy_int(n->t, of_nothing)), axis, 0, gy_dim(x, axis));
    return is_reversed ? gy_reverse(f(x, axis), axis) : f(x, axis);
}

static gy_value running_sum(node *n) { return running(n, gy_cumsum, 0); }
static gy_value running_product(node *n) { return running(n, gy_cumprod, 1); }

static gy_value add_as_logarithms(gy_trace *t, gy_value both, void *user) {
    (void)user;
    gy_value sum = gy_logaddexp(gy_at(both, 0), gy_at(both, 1));
    return GY_TUPLE(t, sum, sum);
}

static gy_value running_log_sum_exp(node *n) {
    int64_t axis = axis_attribute(n, 0);
    gy_value x = gy_moveaxis(operand(n, 0), axis, 0);
    gy_value nothing =
        gy_add(gy_zeros_like(gy_reduce_sum(x, GY_AXES(0))), gy_scalar(n->t, -INFINITY));
    return gy_moveaxis(gy_at(gy_scan(n->t, add_as_logarithms, nothing, x, NULL, NULL), 1), 0, axis);
}

/* The results are sorted even if they need not be. */
static gy_value top_k(node *n) {
    int64_t axis = axis_attribute(n, -1);
    integer_list k = list_of(n, "K", 1);
    check_length(n, &k, "K", 1);
    gy_value x = operand(n, 0), order = gy_argsort(x, axis, int_attribute(n, "largest", 1));
    order = gy_slice(order, axis, 0, size_of_integer(n, list_at(n, &k, 0, 0)));
    return GY_TUPLE(n->t, gy_gather_along(x, axis, order), order);
}

#define OVER_AXES 1, 2, "axes keepdims noop_with_empty_axes", .known = OPERAND(1)

const op reduction_ops[] = {
    {"ReduceSum", reduce, OVER_AXES, .reduce = gy_reduce_sum},
    {"ReduceMean", reduce, OVER_AXES, .reduce = gy_reduce_mean},
    {"ReduceProd", reduce, OVER_AXES, .reduce = gy_reduce_prod},
    {"ReduceMax", extreme, OVER_AXES, .reduce = gy_reduce_max},
    {"ReduceMin", extreme, OVER_AXES, .reduce = gy_reduce_min},
    {"ReduceL1", reduce, OVER_AXES, .reduce = sum_of_sizes},
    {"ReduceL2", reduce, OVER_AXES, .reduce = length},
    {"ReduceSumSquare", reduce, OVER_AXES, .reduce = sum_of_squares},
    {"ReduceLogSum", reduce, OVER_AXES, .reduce = log_of_sum},
    {"ReduceLogSumExp", reduce, OVER_AXES, .reduce = log_sum_exp},
    {"ArgMax", arg_max, 1, 1, "axis keepdims select_last_index", OWN_TYPE},
    {"ArgMin", arg_min, 1, 1, "axis keepdims select_last_index", OWN_TYPE},
    {"CumSum", running_sum, 2, 2, "exclusive reverse", .known = OPERAND(1)},
    {"CumProd", running_product, 2, 2, "exclusive reverse", .known = OPERAND(1)},
    {"LogCumSumExp", running_log_sum_exp, 1, 1, "axis"},
    {"TopK", top_k, 2, 2, "axis largest sorted", .since = 10},
    {0},
};
