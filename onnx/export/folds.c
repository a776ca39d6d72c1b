/* Translates the ops that work along an axis. To Gyre a NaN is larger than any number, and an
   extreme keeps it. ONNX does not say, and onnxruntime may skip it, so NaNs are found apart. */
#include "export/translator.h"

static ox_tensor *fold(const ox_site *s, const char *op, ox_tensor *x) {
    return ox_reduce(op, x, s->node->axis, s->node->span);
}

/* The sizes of operand 0 as three: before the node's axes, in them, and after them. */
typedef struct lanes {
    ox_tensor *outer, *count, *inner, *shape;
} lanes;

static lanes lanes_of(const ox_site *s) {
    const gy_graph_value *x = s->node->operands[0];
    int64_t from = s->node->axis, to = from + s->node->span;
    lanes l = {ox_size_product(s->t, x, 0, from), ox_size_product(s->t, x, from, to),
               ox_size_product(s->t, x, to, x->shape.rank)};
    l.shape = OX_VECTOR(s->t->draft, l.outer, l.count, l.inner);
    return l;
}

/* onnxruntime sums integers as doubles, which loses low bits and does not wrap. Its products are
   exact. */
static ox_tensor *sum(const ox_site *s) {
    if (ox_is_float(s->x)) return fold(s, "ReduceSum", s->x);
    lanes l = lanes_of(s);
    ox_tensor *x = ox_reshape(ox_widened(s->x), l.shape);
    ox_tensor *ones =
        ox_expand(ox_like(x, 1), OX_VECTOR(x->draft, l.outer, ox_int(x->draft, 1), l.count));
    ox_tensor *sums = ox_reshape(ox_binary("MatMul", ones, x), ox_sizes(s->t, s->result));
    return ox_cast(sums, s->result->dtype);
}

static ox_tensor *cumsum(const ox_site *s) {
    ox_tensor *sums = ox_binary("CumSum", ox_widened(s->x), ox_int(s->t->draft, s->node->axis));
    return ox_cast(sums, s->result->dtype);
}

/* The extreme of no elements is the far end of an i32, whose sign or low bits are also right for a
   bool or a u8. */
static ox_tensor *extreme(const ox_site *s) {
    ox_tensor *x = s->x, *y = fold(s, s->op, ox_widened(x));
    if (x->dtype == GY_BOOL) return ox_above(y, 0);
    if (!ox_is_float(x)) return ox_cast(y, x->dtype);
    return ox_add(y, fold(s, "ReduceSum", ox_where(ox_is_nan(x), x, ox_like(x, 0))));
}

static ox_tensor *argmax(const ox_site *s) {
    int64_t axis = s->node->axis;
    ox_check(s, ox_is(ox_size(s->t, s->node->operands[0], axis), 0), "the axis is empty");
    ox_tensor *largest = ox_argmax(ox_widened(s->x), axis);
    if (!ox_is_float(s->x)) return largest;
    ox_tensor *nans = ox_cast(ox_is_nan(s->x), GY_I32);
    return ox_where(ox_above(fold(s, "ReduceSum", nans), 0), ox_argmax(nans, axis), largest);
}

/* TopK of a whole axis is a stable sort. The node's flag asks for a descending one. */
static ox_tensor *order_by(const ox_site *s, ox_tensor *keys) {
    ox_draft *d = s->t->draft;
    ox_tensor *inputs[] = {keys, OX_VECTOR(d, ox_size(s->t, s->result, s->node->axis))};
    ox_tensor *outputs[] = {ox_tensor_new(d, keys->dtype), ox_tensor_new(d, GY_I64)};
    ox_append(d, (ox_node){"TopK", NULL, inputs, outputs, 2, 2,
                           OX_WITH({"axis", s->node->axis}, {"largest", s->node->flag})});
    return outputs[1];
}

/* A NaN comes even after infinity, so no number can stand in for it. A second sort moves it. */
static ox_tensor *argsort(const ox_site *s) {
    int64_t axis = s->node->axis;
    if (s->result->shape.dims[axis] == 0) return ox_cast(s->x, GY_I64); /* which TopK refuses */
    if (!ox_is_float(s->x)) return order_by(s, ox_widened(s->x));
    ox_tensor *is_nan = ox_is_nan(s->x);
    ox_tensor *order = order_by(s, ox_where(is_nan, ox_like(s->x, 0), s->x));
    ox_tensor *nans = ox_gather_elements(ox_cast(is_nan, GY_I32), axis, order);
    return ox_gather_elements(order, axis, order_by(s, nans));
}

/* y[0] = b[0] and y[i] = a[i] y[i - 1] + b[i]. With the flag it runs back over the same links, so
   the entry that is made at step i of the reversed b is linked by entry i - 1 of the reversed a. */
static ox_tensor *recurrence(const ox_site *s) {
    ox_draft *d = s->t->draft;
    bool back = s->node->flag;
    lanes box = lanes_of(s);
    ox_tensor *a = ox_reshape(s->x, box.shape), *b = ox_reshape(s->y, box.shape);
    if (back) a = ox_reverse(a, 1), b = ox_reverse(b, 1);
    ox_tensor *zeros = ox_expand(ox_like(b, 0), OX_VECTOR(d, box.outer, box.inner));

    ox_loop l = ox_loop_open(d, box.count, NULL);
    ox_tensor *so_far = ox_loop_carry(&l, zeros), *term = ox_gather(b, 1, l.trip);
    ox_tensor *factor = ox_gather(a, 1, back ? ox_plus(l.trip, -1) : l.trip);
    ox_tensor *next = ox_where(ox_is(l.trip, 0), term, ox_add(ox_mul(factor, so_far), term));
    ox_loop_yield(&l, next, NULL);
    ox_tensor *y = ox_loop_stack(&l, next, NULL);
    ox_loop_close(&l, NULL);

    y = ox_reshape(y, OX_VECTOR(d, box.count, box.outer, box.inner));
    y = ox_transpose(y, GY_SHAPE(1, 0, 2));
    return ox_reshape(back ? ox_reverse(y, 1) : y, ox_sizes(s->t, s->result));
}

const ox_row ox_folds[] = {
    {"sum", sum},
    {"cumsum", cumsum},
    {"reduce_max", extreme, "ReduceMax"},
    {"reduce_min", extreme, "ReduceMin"},
    {"argmax", argmax},
    {"argsort", argsort},
    {"recurrence", recurrence},
    {NULL},
};
