/* Chooses the axis of a nest along which vectors run. That is usually the last, but where it is
   short, it can pay to unroll it and to put the vectors of another together from single elements.
 */
#include <string.h>

#include "backend/cpu/emitter/pieces.h"

enum {
    OPEN_SIZE = 256,    /* the guess */
    MOST_SCALAR = 256,  /* nodes for a nest without vectors, beyond which the VM's tiles win */
    MOST_COPIED = 2048, /* elements, beyond which the VM's copies do */
    SCALARS = -1,       /* in place of an axis */
};

static int64_t guess_size(const translator *t, int r) {
    return plan_knows(t->plan, r) ? fixed_size(t, r) : OPEN_SIZE;
}

/* The one size of all the nest's numbers, if it can run on vectors; else 0. With `may_call`, an op
   on floats needs no primitives for that. */
static int lane_size(const nest *n, bool may_call) {
    int size = 0;
    for (const term *t = n->terms; t < n->terms + n->count; t++) {
        int own =
            t->dtype == GY_BOOL || t->kind == TERM_POSITION ? size : (int)gy_dtype_size(t->dtype);
        if (own == 1 || (size && own != size)) return 0;
        size = own;
    }
    if (!size) size = 4;
    for (const term *t = n->terms + n->load_count; t < nest_stores(n); t++) {
        typed_op op = typed_op_of(n, t);
        if (!works_on_lanes(op, size) && !(may_call && op.from == op.to && dtype_is_float(op.to)))
            return 0;
    }
    return size;
}

static bool has_stride(const translator *t, const term *access, int axis, int64_t stride) {
    return plan_knows_as(t->plan, access->at.strides[axis], stride);
}

/* About the instructions for that many elements of an access, or -1 if they cannot be a vector. */
static int64_t access_cost(const translator *t, const nest *n, const term *access, int axis,
                           int64_t count) {
    bool is_level = has_stride(t, access, axis, 0);
    bool lanes_differ = access->shift_stride && !has_stride(t, &n->terms[access->shift], axis, 0);
    if (access->kind == TERM_POSITION) return 0;
    if (access->kind == TERM_FOLD && is_level) return 1;
    if (lanes_differ)
        return access->kind == TERM_SCATTER || access->dtype == GY_BOOL ? -1 : 4 * count;
    if (has_stride(t, access, axis, 1) || (is_level && access->kind == TERM_LOAD)) return 1;
    if (access->dtype == GY_BOOL || is_level) return -1;
    return (access->kind == TERM_LOAD ? 2 : 3) * count;
}

/* For each element; or -1. */
static double axis_cost(const translator *t, const nest *n, int axis, int lanes) {
    int64_t size = guess_size(t, n->dims[axis]), pieces = (size - 1) / lanes + 1;
    bool folds = axis == n->fold_axis;
    if (folds
            ? axis < n->rank - 1
            : n->fold_axis == n->rank - 1 && guess_size(t, n->dims[n->fold_axis]) >= FOLD_SHORT_ROW)
        return -1;
    int64_t each = nodes_per_piece(n) - nest_access_count(n);
    for (int i = 0; i < nest_access_count(n); i++) {
        int64_t own = access_cost(t, n, nest_access(n, i), axis, size_min(size, lanes));
        if (own < 0) return -1;
        each += own + (size < lanes && size & (size - 1)); /* a ragged piece takes two accesses */
    }
    double finishing = folds ? 2.0 * (double)size_min(size, lanes) : 0;
    return ((double)each * (double)pieces + finishing) / (double)size;
}

static int best_axis(const translator *t, const nest *n, int lanes) {
    int best = SCALARS;
    double least = 0;
    for (int axis = n->rank - 1; axis >= 0; axis--) {
        double cost = fixed_size(t, n->dims[axis]) == 1 ? -1 : axis_cost(t, n, axis, lanes);
        if (cost < 0 || (best != SCALARS && cost > 0.8 * least)) continue;
        best = axis;
        least = cost;
    }
    return best;
}

/* A few elements are often a state that is put together from scalars, and taken apart again. */
static bool is_for_scalars(const translator *t, const nest *n, const walk *w, int64_t count) {
    enum { MOST = 4 };
    if (count == 1 || count > MOST || is_costly(n)) return count == 1;
    for (int i = 0; i < n->load_count; i++)
        if (!has_stride(t, &n->terms[i], n->rank - 1, 0) && holds_scalar(t->b, w->at[i]))
            return true;
    return count == 3;
}

static bool handles_positions(const nest *n) {
    for (const term *t = n->terms; t < n->terms + n->count; t++)
        if (t->dtype == GY_I64) return true;
    return false;
}

/* The VM copies long runs with the C library, and transposes by blocks. Its kernels also run on
   vectors where the types in a nest are mixed, but none that it has is for i64. */
static bool is_better_here(const sweep *s, int axis, int64_t count) {
    const nest *n = s->n;
    if (nest_is_copy(n) && count > MOST_COPIED) {
        int64_t columns = guess_size(s->t, n->dims[n->rank - 1]);
        return axis == n->rank - 1 && columns <= MOST_COPIED / 4 &&
               has_stride(s->t, &n->terms[1], axis, 1) &&
               (has_stride(s->t, n->terms, axis, 1) || has_stride(s->t, n->terms, axis, 0));
    }
    if (axis != SCALARS) return true;
    if (n->fold_axis == n->rank - 1 && fixed_size(s->t, n->dims[n->fold_axis]) >= FOLD_SHORT_ROW)
        return false;
    return size_mul(count, nodes_per_piece(n)) <= MOST_SCALAR ||
           (handles_positions(n) && !is_costly(n));
}

static sweep_axis axis_of(translator *t, const nest *n, int axis) {
    sweep_axis own = {read_extent(t, n->dims[axis])};
    for (int i = 0; i < nest_access_count(n); i++)
        own.strides[i] =
            stride_bytes(t, nest_access(n, i)->at.strides[axis], nest_access(n, i)->dtype);
    return own;
}

/* The other axes keep their order, on which that of a scatter's additions depends. */
static void order_axes(sweep *s, int row) {
    const nest *n = s->n;
    s->rank = 0;
    for (int axis = 0; axis < n->rank; axis++)
        if (axis != row && axis != n->fold_axis) s->axes[s->rank++] = axis_of(s->t, n, axis);
    s->axes[s->rank++] = axis_of(s->t, n, row);
    s->folds = n->fold_axis < 0                         ? FOLD_NONE
               : row != n->fold_axis                    ? FOLD_DOWN
               : row_of(s)->size.fixed < FOLD_SHORT_ROW ? FOLD_LANES
                                                        : FOLD_VECTORS;
    if (s->folds == FOLD_DOWN) s->down = axis_of(s->t, n, n->fold_axis);
}

/* Many terms leave registers for only two pieces at once. But a chain of several costly ops is
   slowed more by waiting for each result than by spilling. */
static int bundle_size(const nest *n) {
    enum { CROWDED = 12 };
    bool is_long_chain = n->cost - nest_op_count(n) > 2 * (COSTLY - 1);
    return n->count > CROWDED && !is_long_chain ? 2 : MOST_IN_BUNDLE;
}

bool sweep_init(sweep *s, translator *t, const nest *n, const walk *places) {
    int64_t count = 1;
    for (int i = 0; i < n->rank; i++) count = size_mul(count, guess_size(t, n->dims[i]));
    s->t = t;
    s->n = n;
    s->size = is_for_scalars(t, n, places, count) ? 0 : lane_size(n, count < OPEN_SIZE);
    int axis = s->size ? best_axis(t, n, t->vector_bytes / s->size) : SCALARS;
    if (!is_better_here(s, axis, count)) return false;
    if (axis == SCALARS) s->size = 0;
    s->lanes = s->size ? t->vector_bytes / s->size : 1;
    s->together = bundle_size(n);
    s->axis = s->count = 0;
    memset(s->totals, 0, sizeof s->totals);
    order_axes(s, axis == SCALARS ? n->rank - 1 : axis);
    return true;
}
