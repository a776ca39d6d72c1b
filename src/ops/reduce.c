/* Sums, extremes, running sums and linear recurrences along axes. */
#include "ops/kernel.h"

#if EXPORTABLE
fold_box lanes_of(const op_call *c) {
    const gy_shape *shape = &c->in->shape;
    int from = c->node->attrs.axis, to = from + c->node->attrs.span;
    return LITERAL(fold_box){shape_product(shape, 0, from), shape_product(shape, from, to),
                             shape_product(shape, to, shape->rank)};
}

/* Defines name_T, which takes each lane's elements `x` into `so_far` by `step`. A running fold
   stores every step's value, and any other only the last. */
#define FOLD(name, T, Acc, start, step, running)                                                   \
    static void name##_##T(fold_box l, void *out, const void *in) {                                \
        for (int64_t o = 0; l.inner && (l.n || !(running)) && o < l.outer; o++)                    \
            for (int64_t i = 0; i < l.inner; i++) {                                                \
                Acc so_far = (start);                                                              \
                for (int64_t k = 0, at = o * l.n * l.inner + i; k < l.n; k++, at += l.inner) {     \
                    const T x = ((const T *)in)[at];                                               \
                    so_far = (step);                                                               \
                    if (running) ((T *)out)[at] = (T)so_far;                                       \
                }                                                                                  \
                if (!(running)) ((T *)out)[o * l.inner + i] = (T)so_far;                           \
            }                                                                                      \
    }

#define SUMS(T)                                                                                    \
    FOLD(sum, T, T##_sum, 0, so_far + (T##_sum)x, false)                                           \
    FOLD(cumsum, T, T##_sum, 0, so_far + (T##_sum)x, true)
EACH_TYPE(SUMS)

#define EXTREMES(T, low, high)                                                                     \
    FOLD(max, T, T, low, x > so_far || isnan((double)x) ? x : so_far, false)                       \
    FOLD(min, T, T, high, x < so_far || isnan((double)x) ? x : so_far, false)
EXTREMES(f32, -INFINITY, INFINITY)
EXTREMES(f64, -INFINITY, INFINITY)
EXTREMES(i32, INT32_MIN, INT32_MAX)
EXTREMES(i64, INT64_MIN, INT64_MAX)
EXTREMES(u8, 0, UINT8_MAX)
FOLD(all, u8, u8, 1, so_far &&x, false)

#define EVAL(name, ...)                                                                            \
    static bool name##_eval(const op_call *c) {                                                    \
        static void (*const kernels[DTYPE_COUNT])(fold_box, void *, const void *) = {__VA_ARGS__}; \
        kernels[c->in->dtype](lanes_of(c), c->out.data, c->in->data);                              \
        return true;                                                                               \
    }

EVAL(sum, NUMBERS(sum))
EVAL(max, ALL_TYPES(max))
EVAL(min, NUMBERS(min), all_u8)
EVAL(cumsum, NUMBERS(cumsum))
#endif

static ir_value *sum_vjp(vjp *v, int operand) {
    return ir_broadcast(v->g, v->dy, vjp_type(v, operand));
}
const op_def op_sum = {
    "sum", FOLDS, .combines = &op_add, .linear = FIRST, OP_EVAL(sum_eval), .vjp = sum_vjp};

static ir_value *extreme_vjp(vjp *v, int operand) {
    ir_graph *g = v->g;
    unsigned axes = ((1U << v->node->attrs.span) - 1) << v->node->attrs.axis;
    ir_value *wins = ir_equal(g, vjp_in(v, operand), vjp_out(v));
    ir_value *ties = ir_reduce(g, &op_sum, ir_cast(g, wins, v->dy->type.dtype), axes);
    return ir_where(g, wins, ir_div(g, v->dy, ties), ir_like(g, ties, 0));
}

const op_def op_reduce_max = {"reduce_max", FOLDS, .combines = &op_maximum, OP_EVAL(max_eval),
                              .vjp = extreme_vjp};

const op_def op_reduce_min = {"reduce_min", FOLDS, .combines = &op_minimum, OP_EVAL(min_eval),
                              .vjp = extreme_vjp};

static ir_value *refuse_bools(ir_graph *g) {
    return ir_fail(g, "it does not take bool; convert with cast");
}

static ir_value *reduce_run(ir_graph *g, const op_def *op, ir_value *x, int from, int to) {
    ir_type type = x->type;
    for (int i = from; i < to; i++) type.dims[i] = dim_fixed(1);
    if (type_same_shape(&type, &x->type)) return x;
    return IR_EMIT(g, op, ATTRS(.axis = from, .span = (int16_t)(to - from)), &type, x);
}

/* Ties of an extreme are counted over all its axes at once, so they are brought together. */
static ir_value *reduce_scattered(ir_graph *g, const op_def *op, ir_value *x, unsigned axes) {
    uint8_t order[GY_MAX_RANK] = {0};
    ir_type type = x->type;
    int kept = 0;
    for (int i = 0; i < type.rank; i++)
        if (!(axes >> i & 1)) order[kept++] = (uint8_t)i;
    for (int i = 0, at = kept; i < type.rank; i++)
        if (axes >> i & 1) {
            order[at++] = (uint8_t)i;
            type.dims[i] = dim_fixed(1);
        }
    return ir_reshape(g, reduce_run(g, op, ir_transpose(g, x, order), kept, type.rank), type);
}

ir_value *ir_reduce(ir_graph *g, const op_def *op, ir_value *x, unsigned axes) {
    if (op == &op_sum && x->type.dtype == GY_BOOL) return refuse_bools(g);
    for (int from = 0, to; from < x->type.rank; from = to + 1) {
        for (to = from; to < x->type.rank && axes >> to & 1;) to++;
        if (to > from && axes >> to && op != &op_sum) return reduce_scattered(g, op, x, axes);
        x = reduce_run(g, op, x, from, to);
    }
    return x;
}

ir_value *ir_reduce_all(ir_graph *g, const op_def *op, ir_value *x) {
    return ir_reshape(g, ir_reduce(g, op, x, (1U << x->type.rank) - 1), type_scalar(x->type.dtype));
}

static ir_value *cumsum_vjp(vjp *v, int operand) {
    (void)operand;
    int axis = v->node->attrs.axis;
    return ir_reverse(v->g, ir_cumsum(v->g, ir_reverse(v->g, v->dy, axis), axis), axis);
}
const op_def op_cumsum = {"cumsum",
                          .linear = FIRST,
                          .axis = mixes_own_axis,
                          .batch = batch_along_axis,
                          OP_EVAL(cumsum_eval),
                          .vjp = cumsum_vjp};

ir_value *ir_cumsum(ir_graph *g, ir_value *x, int axis) {
    if (x->type.dtype == GY_BOOL) return refuse_bools(g);
    return IR_EMIT(g, &op_cumsum, ATTRS(.axis = axis, .span = 1), &x->type, x);
}

/* ---- recurrence(a, b), in which a[i] links entry i - 1 to entry i. With its flag it runs back
   over the same links, y[i - 1] = a[i] y[i] + b[i - 1]. Each direction is the other's gradient, so
   a running product has gradients of every order without a division. */

#if EXPORTABLE
#define RECURRENCE(T, As)                                                                          \
    static void recurrence_##T(fold_box l, bool back, void *out, const void *factors,              \
                               const void *terms) {                                                \
        T *y = (T *)out;                                                                           \
        const T *a = (const T *)factors, *b = (const T *)terms;                                    \
        int64_t lane = l.n * l.inner, step = back ? -l.inner : l.inner;                            \
        for (int64_t o = 0; lane && o < l.outer; o++) {                                            \
            int64_t at = o * lane + (back ? lane - l.inner : 0);                                   \
            for (int64_t i = at; i < at + l.inner; i++) y[i] = b[i];                               \
            for (int64_t k = 1; k < l.n; k++, at += step)                                          \
                for (int64_t i = at; i < at + l.inner; i++)                                        \
                    y[i + step] = (T)((As)a[back ? i : i + step] * (As)y[i] + (As)b[i + step]);    \
        }                                                                                          \
    }
RECURRENCE(f32, f32)
RECURRENCE(f64, f64)
RECURRENCE(i64, uint64_t)

static bool recurrence_eval(const op_call *c) {
    bool back = c->node->attrs.flag;
    const void *a = c->in[0].data, *b = c->in[1].data;
    if (c->out.dtype == GY_F32) recurrence_f32(lanes_of(c), back, c->out.data, a, b);
    if (c->out.dtype == GY_F64) recurrence_f64(lanes_of(c), back, c->out.data, a, b);
    if (c->out.dtype == GY_I64) recurrence_i64(lanes_of(c), back, c->out.data, a, b);
    return true;
}
#endif

static ir_value *recurrence_vjp(vjp *v, int operand) {
    ir_graph *g = v->g;
    ir_attrs attrs = v->node->attrs;
    bool back = attrs.flag;
    attrs.flag = !back;
    ir_value *a = vjp_in(v, 0), *dy = ir_refine(g, v->dy, a->type);
    ir_value *db = IR_EMIT(g, v->node->op, &attrs, &a->type, a, dy);
    if (operand == 1) return db;

    /* A link's gradient is the product of what stands at its two ends. Entry 0 is no link. */
    ir_value *y = vjp_out(v), *zero = ir_int(g, 0), *n = ir_dim_value(g, a->type.dims[attrs.axis]);
    ir_value *first = ir_minimum(g, n, ir_int(g, 1));
    ir_dim links = ir_dim_of(ir_sub(g, n, first));
    ir_value *earlier = ir_slice(g, back ? db : y, attrs.axis, zero, links);
    ir_value *later = ir_slice(g, back ? y : db, attrs.axis, first, links);
    return ir_update_slice(g, ir_zeros(g, a->type), attrs.axis, first, ir_mul(g, earlier, later),
                           false);
}

static const op_def op_recurrence = {"recurrence",
                                     .linear = SECOND,
                                     .axis = mixes_own_axis,
                                     .batch = batch_along_axis,
                                     OP_EVAL(recurrence_eval),
                                     .vjp = recurrence_vjp};

ir_value *ir_recurrence(ir_graph *g, ir_value *a, ir_value *b, int axis) {
    return IR_EMIT(g, &op_recurrence, ATTRS(.axis = axis, .span = 1), &a->type, a,
                   ir_refine(g, b, a->type));
}
