/* Positions by order of value. NaN counts as larger than any number. */
#include "ops/kernel.h"

#if EXPORTABLE
/* One lane of a tensor. */
typedef struct keys {
    gy_dtype dtype;
    const void *data;
    int64_t first, stride;
    bool descending;
} keys;

static keys keys_of(const op_call *c, fold_box l, int64_t lane) {
    int64_t first = lane / l.inner * l.n * l.inner + lane % l.inner;
    return (keys){c->in->dtype, c->in->data, first, l.inner, c->node->attrs.flag};
}

/* The sign of key a minus key b. */
static int compare(const keys *k, int64_t a, int64_t b) {
    a = k->first + a * k->stride;
    b = k->first + b * k->stride;
    if (k->dtype == GY_I64) {
        const int64_t *data = k->data;
        return (data[a] > data[b]) - (data[a] < data[b]);
    }
    double x = number_get(k->dtype, k->data, a), y = number_get(k->dtype, k->data, b);
    return isnan(x) || isnan(y) ? !isnan(y) - !isnan(x) : (x > y) - (x < y);
}

static bool argmax_check(const op_call *c) {
    return lanes_of(c).n > 0 || error_set(c->error, GY_INVALID, "the axis is empty");
}

#define ARGMAX(T, least)                                                                           \
    static void argmax_##T(fold_box l, int64_t *out, const void *in) {                             \
        for (int64_t lane = 0; lane < l.outer * l.inner; lane++) {                                 \
            const T *x = (const T *)in + lane / l.inner * l.n * l.inner + lane % l.inner;          \
            T most = (least);                                                                      \
            out[lane] = 0;                                                                         \
            for (int64_t i = 0; i < l.n; i++)                                                      \
                if (!(x[i * l.inner] <= most)) {                                                   \
                    most = x[i * l.inner];                                                         \
                    out[lane] = i;                                                                 \
                    if (isnan((double)most)) break;                                                \
                }                                                                                  \
        }                                                                                          \
    }
ARGMAX(f32, -INFINITY)
ARGMAX(f64, -INFINITY)
ARGMAX(i32, INT32_MIN)
ARGMAX(i64, INT64_MIN)
ARGMAX(u8, 0)

static bool argmax_eval(const op_call *c) {
    static void (*const kernels[DTYPE_COUNT])(fold_box, int64_t *,
                                              const void *) = {ALL_TYPES(argmax)};
    kernels[c->in->dtype](lanes_of(c), c->out.data, c->in->data);
    return true;
}
#endif

static bool argmax_is_safe(const ir_node *node) {
    return node->operands[0]->type.dims[node->attrs.axis].n > 0;
}

static const op_def op_argmax = {"argmax", FOLDS, OP_CHECK(argmax_check), .is_safe = argmax_is_safe,
                                 OP_EVAL(argmax_eval)};

ir_value *ir_argmax(ir_graph *g, ir_value *x, int axis) {
    ir_type type = type_with(x->type, axis, dim_fixed(1));
    type.dtype = GY_I64;
    return IR_EMIT(g, &op_argmax, ATTRS(.axis = axis, .span = 1), &type, x);
}

#if EXPORTABLE
/* Breaking ties by position makes the sort stable. */
static bool precedes(const keys *k, int64_t a, int64_t b) {
    int order = compare(k, a, b);
    return order ? (order < 0) != k->descending : a < b;
}

static void sift_down(const keys *k, int64_t *heap, int64_t root, int64_t count) {
    int64_t step = k->stride, sinking = heap[root * step];
    for (int64_t child; (child = 2 * root + 1) < count; root = child) {
        if (child + 1 < count && precedes(k, heap[child * step], heap[(child + 1) * step])) child++;
        if (!precedes(k, sinking, heap[child * step])) break;
        heap[root * step] = heap[child * step];
    }
    heap[root * step] = sinking;
}

/* Heapsort, because a kernel has no memory but its result and qsort may allocate. */
static bool argsort_eval(const op_call *c) {
    fold_box l = lanes_of(c);
    for (int64_t lane = 0; l.n && lane < l.outer * l.inner; lane++) {
        keys k = keys_of(c, l, lane);
        int64_t *heap = (int64_t *)c->out.data + k.first;
        for (int64_t i = 0; i < l.n; i++) heap[i * k.stride] = i;
        for (int64_t i = l.n / 2 - 1; i >= 0; i--) sift_down(&k, heap, i, l.n);
        for (int64_t end = l.n - 1; end > 0; end--) {
            int64_t last = heap[0];
            heap[0] = heap[end * k.stride];
            heap[end * k.stride] = last;
            sift_down(&k, heap, 0, end);
        }
    }
    return true;
}
#endif

static const op_def op_argsort = {"argsort", .axis = mixes_own_axis, .batch = batch_along_axis,
                                  OP_EVAL(argsort_eval)};

ir_value *ir_argsort(ir_graph *g, ir_value *x, int axis, bool descending) {
    ir_type type = x->type;
    type.dtype = GY_I64;
    return IR_EMIT(g, &op_argsort, ATTRS(.axis = axis, .span = 1, .flag = descending), &type, x);
}
