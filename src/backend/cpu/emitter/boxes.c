/* Goes over a nest's box, and cuts its rows into pieces. What is left of a row of fixed length is
   covered by ever narrower vectors, or by one that is put together from such. What is left of an
   open one goes by scalars. So nothing is masked, and no byte beyond the row is touched. */
#include "backend/cpu/emitter/pieces.h"

static bool has_one_tail(const sweep *s) { return is_costly(s->n) || s->folds == FOLD_VECTORS; }

/* In the axes from that one on. An open axis is a loop, whose code is that of a few entries. */
static int64_t piece_count(const sweep *s, int axis) {
    enum { OPEN = 8 };
    int64_t columns = row_of(s)->size.fixed, rest = columns % s->lanes;
    int64_t count = columns < 0
                        ? OPEN
                        : columns / s->lanes +
                              (has_one_tail(s) ? rest > 0 : __builtin_popcountll((uint64_t)rest));
    for (int i = axis; i < s->rank - 1; i++)
        count = size_mul(count, s->axes[i].size.fixed < 0 ? OPEN : s->axes[i].size.fixed);
    return count;
}

static int64_t nodes_of(const sweep *s, int64_t pieces) {
    return size_mul(size_mul(pieces, nodes_per_piece(s->n)),
                    s->folds == FOLD_DOWN ? s->down.size.fixed : 1);
}

/* ---- A row */

static void add_vector(void *user, const walk *w) { sweep_add(user, w, ((sweep *)user)->lanes, 0); }
static void add_scalar(void *user, const walk *w) { sweep_add(user, w, 1, 0); }

static void sweep_vectors(sweep *s, const walk *w, extent count) {
    body *b = s->t->b;
    ref steps[NEST_MOST_ACCESSES];
    for (int i = 0; i < w->count; i++)
        steps[i] = binary(b, P_MUL, row_of(s)->strides[i], integer(b, s->lanes));
    walk_along(
        b, w, steps, count,
        &(stepper){add_vector, sweep_flush, s, s->n->load_count, nodes_of(s, 1), s->together});
}

static void sweep_open_row(sweep *s, const walk *w) {
    body *b = s->t->b;
    extent columns = row_of(s)->size;
    ref vectors = shift(b, P_SHIFT_RIGHT, columns.count, __builtin_ctz((unsigned)s->lanes));
    sweep_vectors(s, w, (extent){vectors, -1, size_max(1, columns.multiple / s->lanes)});
    if (columns.multiple % s->lanes == 0) return;
    walk rest =
        walk_on(b, w, row_of(s)->strides, binary(b, P_AND, columns.count, integer(b, -s->lanes)));
    extent left = {binary(b, P_AND, columns.count, integer(b, s->lanes - 1)), -1, 1};
    walk_along(b, &rest, row_of(s)->strides, left,
               &(stepper){add_scalar, sweep_flush, s, s->n->load_count, nodes_of(s, 1), 1});
}

/* Takes whole groups of vectors in a loop if the row is long, and gives the column where it stops.
   The last piece is never among them. */
static int64_t loop_over_groups(sweep *s, const walk *w) {
    const nest *n = s->n;
    body *b = s->t->b;
    int64_t width = (int64_t)FOLD_GROUP * s->lanes, groups = (row_of(s)->size.fixed - 1) / width;
    if (groups < 2 || nodes_of(s, groups * FOLD_GROUP) <= MOST_UNROLLED) return 0;
    sweep_flush(s);
    ref column = open_walk(b, (test){ALWAYS}, w, n->load_count, integer(b, 0)),
        carries[NEST_MOST_ACCESSES] = {0};
    for (int i = 0; i < n->store_count; i++)
        if (nest_stores(n)[i].kind == TERM_FOLD)
            s->totals[i] = carries[i] =
                carry_new(b, fold_identity(s, nest_stores(n) + i, s->lanes));
    walk start = walk_on(b, w, row_of(s)->strides, column);
    for (int64_t at = 0; at < width; at += s->lanes) {
        walk piece = sweep_advance(s, &start, at);
        sweep_add(s, &piece, s->lanes, at);
    }
    sweep_flush(s);
    for (int i = 0; i < n->store_count; i++) {
        if (carries[i]) carry_set_next(b, carries[i], s->totals[i]);
        s->totals[i] = carries[i];
    }
    close_counted_loop(b, column, width, integer(b, groups * width));
    return groups * width;
}

static void sweep_fixed_row(sweep *s, const walk *w) {
    int64_t columns = row_of(s)->size.fixed, done = 0;
    if (s->folds == FOLD_VECTORS) done = loop_over_groups(s, w);
    if (s->folds == FOLD_NONE || s->folds == FOLD_DOWN) {
        sweep_vectors(s, w, fixed_extent(s->t->b, columns / s->lanes));
        done = columns / s->lanes * s->lanes;
    }
    while (done < columns) {
        int count = has_one_tail(s) ? (int)size_min(columns - done, s->lanes)
                                    : lanes_within(columns - done, s->lanes);
        walk rest = sweep_advance(s, w, done);
        sweep_add(s, &rest, count, done);
        done += count;
    }
}

/* ---- The box */

static void sweep_from_axis(void *user, const walk *w) {
    sweep *s = user;
    if (s->axis == s->rank - 1) {
        (row_of(s)->size.fixed < 0 ? sweep_open_row : sweep_fixed_row)(s, w);
        return;
    }
    const sweep_axis *own = &s->axes[s->axis++];
    int64_t pieces = piece_count(s, s->axis);
    walk_along(s->t->b, w, own->strides, own->size,
               &(stepper){sweep_from_axis, sweep_flush, s, s->n->load_count, nodes_of(s, pieces),
                          size_max(1, s->together / pieces)});
    s->axis--;
}

bool translate_nest(translator *t, const nest *n) {
    for (int axis = 0; axis < n->rank; axis++)
        if (fixed_size(t, n->dims[axis]) == 0 && axis != n->fold_axis) return true;
    if (n->is_long_fold) return false;
    walk w = {nest_access_count(n)};
    for (int i = 0; i < w.count; i++)
        w.at[i] = locate(t, nest_access(n, i)->at.base, nest_access(n, i)->at.offset);
    sweep s;
    if (!sweep_init(&s, t, n, &w)) return false;
    sweep_from_axis(&s, &w);
    sweep_flush(&s);
    return true;
}
