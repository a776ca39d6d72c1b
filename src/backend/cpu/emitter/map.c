/* Maps and copies of fixed sizes, in place. Vectors run along the last axis. What is left of a row
   is covered by ever narrower ones or, if the ops are costly, by one that is put together from
   such. So nothing is masked, and no byte beyond the row is touched. */
#include "backend/cpu/emitter/sweep.h"
#include "backend/cpu/nest.h"

enum {
    MOST_SCATTERED = 256, /* nodes for elements one at a time, beyond which the VM's tiles win */
    NODES_PER_COST = 3,
};

static int64_t nodes_per_piece(const nest *n) {
    return nest_access_count(n) + nest_op_count(n) + NODES_PER_COST * (n->cost - nest_op_count(n));
}

/* In the axes from that one on. */
static int64_t piece_count(const sweep *s, int axis) {
    int64_t columns = fixed_size(s->t, s->n->dims[s->n->rank - 1]);
    int rest = (int)(columns % s->lanes);
    int64_t count = columns / s->lanes + (is_costly(s->n) ? rest > 0 : __builtin_popcount(rest));
    for (int i = axis; i < s->n->rank - 1; i++) count *= fixed_size(s->t, s->n->dims[i]);
    return count;
}

static void add_vector(void *user, const walk *w) { sweep_add(user, w, ((sweep *)user)->lanes); }

static void sweep_row(sweep *s, const walk *w) {
    const nest *n = s->n;
    body *b = s->t->b;
    int64_t columns = fixed_size(s->t, n->dims[n->rank - 1]);
    ref steps[NEST_MOST_ACCESSES];
    for (int i = 0; i < w->count; i++)
        steps[i] = binary(b, P_MUL, s->strides[n->rank - 1][i], integer(b, s->lanes));
    walk_along(
        b, w, steps, columns / s->lanes,
        &(stepper){add_vector, sweep_flush, s, n->load_count, nodes_per_piece(n), s->together});
    for (int64_t done = columns / s->lanes * s->lanes; done < columns;) {
        int count = is_costly(n) ? (int)(columns - done) : lanes_within(columns - done, s->lanes);
        walk rest = sweep_advance(s, w, done);
        sweep_add(s, &rest, count);
        done += count;
    }
}

static void sweep_axis(void *user, const walk *w) {
    sweep *s = user;
    if (s->axis == s->n->rank - 1) {
        sweep_row(s, w);
        return;
    }
    int axis = s->axis++;
    int64_t pieces = piece_count(s, s->axis);
    walk_along(s->t->b, w, s->strides[axis], fixed_size(s->t, s->n->dims[axis]),
               &(stepper){sweep_axis, sweep_flush, s, s->n->load_count,
                          pieces * nodes_per_piece(s->n), size_max(1, s->together / pieces)});
    s->axis--;
}

/* The VM copies long runs with the C library, and gathers short or strided rows into tiles. */
static bool is_better_in_place(const sweep *s, int64_t count) {
    enum { MOST_COPIED = 2048 };
    const nest *n = s->n;
    if (count * n->cost >= SHARED_NEST / 2 || (nest_is_copy(n) && count > MOST_COPIED))
        return false;
    int64_t pieces = piece_count(s, 0), nodes = pieces * nodes_per_piece(n);
    if (!lies_in_rows(s->t, n, false)) return count * nest_access_count(n) <= 4 * MOST_SCATTERED;
    if (!s->size) return nodes <= MOST_SCATTERED;
    return nodes <= 8 * MOST_SCATTERED || !is_costly(n) || count * 2 >= pieces * s->lanes;
}

/* A few elements are often a state that is put together from scalars, and taken apart again. */
static bool is_for_scalars(const translator *t, const nest *n, const walk *w, int64_t count) {
    enum { MOST = 4 };
    if (count == 1 || count > MOST || is_costly(n)) return count == 1;
    for (int i = 0; i < n->load_count; i++)
        if (!is_level(t, n, &n->terms[i]) && holds_scalar(t->b, w->at[i])) return true;
    return count == 3;
}

bool translate_map(translator *t, const nest *n) {
    int64_t count = 1;
    for (int i = 0; i < n->rank; i++) {
        if (fixed_size(t, n->dims[i]) < 0) return false;
        count = size_mul(count, fixed_size(t, n->dims[i]));
    }
    if (count == 0 || count >= SHARED_NEST) return count == 0;
    sweep s;
    walk w = {nest_access_count(n)};
    for (int i = 0; i < w.count; i++) {
        const term *access = nest_access(n, i);
        w.at[i] = locate(t, access->at.base, access->at.offset);
        for (int axis = 0; axis < n->rank; axis++)
            s.strides[axis][i] = stride_bytes(t, access->at.strides[axis], access->dtype);
    }
    bool has_lanes = !is_for_scalars(t, n, &w, count) && lies_in_rows(t, n, true);
    sweep_init(&s, t, n, has_lanes ? lane_size(n, count <= MOST_SCATTERED) : 0);
    if (!is_better_in_place(&s, count)) return false;
    sweep_axis(&s, &w);
    sweep_flush(&s);
    return true;
}
