/* Positions by order of value. NaN counts as larger than any number. */
#include "ops/kernel.h"

#if EXPORTABLE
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
    kernels[c->in->dtype](lanes_of(c), (int64_t *)c->out.data, c->in->data);
    return true;
}
#endif

static bool argmax_is_safe(const ir_node *node) {
    return node->operands[0]->type.dims[node->attrs.axis].n > 0;
}

const op_def op_argmax = {"argmax", FOLDS, OP_CHECK(argmax_check), .is_safe = argmax_is_safe,
                          OP_EVAL(argmax_eval)};

ir_value *ir_argmax(ir_graph *g, ir_value *x, int axis) {
    ir_type type = type_with(x->type, axis, dim_fixed(1));
    type.dtype = GY_I64;
    return IR_EMIT(g, &op_argmax, ATTRS(.axis = axis, .span = 1), &type, x);
}

#if EXPORTABLE
/* One lane of a tensor, and the positions that are being sorted for it. Both have the same stride.
 */
typedef struct sort_lane {
    gy_dtype dtype;
    const void *data;
    int64_t *positions, stride;
    int64_t flip; /* all ones to sort downwards, or else 0 */
} sort_lane;

/* An integer that is ordered like the number. Adding 0 makes the two zeros one. */
static inline int64_t ordered_bits(double x) {
    union {
        double number;
        int64_t bits;
    } u = {x + 0.0};
    return isnan(x) ? INT64_MAX : u.bits < 0 ? u.bits ^ INT64_MAX : u.bits;
}

static inline int64_t sort_key(const sort_lane *l, int64_t position) {
    int64_t at = position * l->stride;
    if (l->dtype == GY_F32) return l->flip ^ ordered_bits(((const float *)l->data)[at]);
    if (l->dtype == GY_F64) return l->flip ^ ordered_bits(((const double *)l->data)[at]);
    if (l->dtype == GY_I64) return l->flip ^ ((const int64_t *)l->data)[at];
    if (l->dtype == GY_I32) return l->flip ^ ((const int32_t *)l->data)[at];
    return l->flip ^ ((const uint8_t *)l->data)[at];
}

/* Breaking ties by position makes the sort stable, and leaves no two entries equal. */
static inline bool precedes_key(const sort_lane *l, int64_t a, int64_t b, int64_t key_of_b) {
    int64_t key = sort_key(l, a);
    return (key < key_of_b) | ((key == key_of_b) & (a < b));
}

static bool entry_precedes(const sort_lane *l, int64_t i, int64_t k) {
    int64_t other = l->positions[k * l->stride];
    return precedes_key(l, l->positions[i * l->stride], other, sort_key(l, other));
}

static void swap_entries(const sort_lane *l, int64_t i, int64_t k) {
    int64_t kept = l->positions[i * l->stride];
    l->positions[i * l->stride] = l->positions[k * l->stride];
    l->positions[k * l->stride] = kept;
}

static void sift_down(const sort_lane *l, int64_t root, int64_t count) {
    for (int64_t child; (child = 2 * root + 1) < count; root = child) {
        if (child + 1 < count && entry_precedes(l, child, child + 1)) child++;
        if (!entry_precedes(l, root, child)) break;
        swap_entries(l, root, child);
    }
}

static void heap_sort(const sort_lane *l, int64_t count) {
    for (int64_t i = count / 2 - 1; i >= 0; i--) sift_down(l, i, count);
    for (int64_t end = count - 1; end > 0; end--) {
        swap_entries(l, 0, end);
        sift_down(l, 0, end);
    }
}

/* Puts the entries on either side of the median of three, and returns its place. The loop has no
   branch on a comparison, since the processor would guess half of those wrong. */
static int64_t partition_lane(sort_lane l, int64_t count) {
    int64_t low = count / 4, middle = count / 2, high = count - 1 - low, below = 0;
    if (entry_precedes(&l, middle, low)) swap_entries(&l, middle, low);
    if (entry_precedes(&l, high, middle)) swap_entries(&l, high, middle);
    swap_entries(&l, entry_precedes(&l, middle, low) ? low : middle, count - 1);
    int64_t pivot = l.positions[(count - 1) * l.stride], key = sort_key(&l, pivot);
    for (int64_t i = 0; i < count - 1; i++) {
        bool is_below = precedes_key(&l, l.positions[i * l.stride], pivot, key);
        swap_entries(&l, i, below);
        below += is_below;
    }
    swap_entries(&l, below, count - 1);
    return below;
}

/* It sorts in place, because a kernel has no memory but its result. After `splits` levels it turns
   to heapsort, so that no input takes quadratic time. The larger side of each split waits, so few
   ever do. It does not call itself, since a GPU could then not tell how much stack it needs. */
static void quick_sort(sort_lane l, int64_t count, int splits) {
    struct {
        int64_t *first, count;
    } waiting[48];
    uint8_t splits_left[48];
    for (int depth = 0;; depth--) {
        for (; count > 2 && splits-- > 0; depth++) {
            int64_t below = partition_lane(l, count), above = count - below - 1;
            int64_t *upper = l.positions + (below + 1) * l.stride;
            waiting[depth].first = below < above ? upper : l.positions;
            waiting[depth].count = size_max(below, above);
            splits_left[depth] = (uint8_t)splits;
            if (below >= above) l.positions = upper;
            count = size_min(below, above);
        }
        heap_sort(&l, count);
        if (!depth) return;
        l.positions = waiting[depth - 1].first;
        count = waiting[depth - 1].count;
        splits = splits_left[depth - 1];
    }
}

static sort_lane sort_lane_at(const op_call *c, fold_box box, int64_t lane) {
    int64_t first = lane / box.inner * box.n * box.inner + lane % box.inner;
    return LITERAL(sort_lane){c->in->dtype,
                              (const char *)c->in->data + first * gy_dtype_size(c->in->dtype),
                              (int64_t *)c->out.data + first, box.inner, -c->node->attrs.flag};
}

static void sort_whole_lane(sort_lane l, int64_t count) {
    int splits = 0;
    int64_t rising = 1;
    for (int64_t n = count; n > 1; n /= 2) splits += 2;
    for (int64_t i = 0; i < count; i++) l.positions[i * l.stride] = i;
    while (rising < count && entry_precedes(&l, rising - 1, rising)) rising++;
    if (rising < count) quick_sort(l, count, splits);
}

/* Sorts only the first `few`. They are kept in a heap with the last on top, which most of the other
   entries need only be compared with. The rest of the result is 0. */
static void sort_start_of_lane(sort_lane l, int64_t count, int64_t few) {
    for (int64_t i = 0; i < count; i++) l.positions[i * l.stride] = i < few ? i : 0;
    for (int64_t i = few / 2 - 1; i >= 0; i--) sift_down(&l, i, few);
    int64_t last = sort_key(&l, l.positions[0]);
    for (int64_t i = few; i < count; i++) {
        if (sort_key(&l, i) >= last) continue;
        l.positions[0] = i;
        sift_down(&l, 0, few);
        last = sort_key(&l, l.positions[0]);
    }
    heap_sort(&l, few);
}

/* If the attribute `n` is positive, only so many positions at the start will be read. */
static bool argsort_eval(const op_call *c) {
    fold_box box = lanes_of(c);
    int64_t few = c->node->attrs.n;
    for (int64_t lane = 0; box.n && lane < box.outer * box.inner; lane++)
        if (few > 0 && few <= box.n / 4)
            sort_start_of_lane(sort_lane_at(c, box, lane), box.n, few);
        else
            sort_whole_lane(sort_lane_at(c, box, lane), box.n);
    return true;
}
#endif

const op_def op_argsort = {"argsort", .axis = mixes_own_axis, .batch = batch_along_axis,
                           OP_EVAL(argsort_eval)};

ir_value *ir_argsort_start(ir_graph *g, ir_value *x, int axis, bool descending, int64_t few) {
    ir_type type = x->type;
    type.dtype = GY_I64;
    return IR_EMIT(g, &op_argsort, ATTRS(.axis = axis, .span = 1, .flag = descending, .n = few),
                   &type, x);
}

ir_value *ir_argsort(ir_graph *g, ir_value *x, int axis, bool descending) {
    return ir_argsort_start(g, x, axis, descending, 0);
}
