/* Maps and copies. Vectors run along the last axis. What is left of a row of fixed length is
   covered by ever narrower ones, or if the ops are costly by one that is put together from such. So
   nothing is masked and no byte beyond the row is touched. */
#include <stddef.h>

#include "cpu/emitter/translate.h"
#include "cpu/nest.h"

enum {
    MOST_SCATTERED = 256, /* nodes for elements one at a time, beyond which the VM's tiles win */
    NODES_PER_COST = 3,
};

/* The pieces of a nest that wait to be computed together. */
typedef struct sweep {
    translator *t;
    const nest *n;
    int size, lanes; /* of the widest vector */
    int together;
    int axis;
    ref strides[GY_MAX_RANK][NEST_MOST_ACCESSES]; /* in bytes */
    int count;
    struct piece {
        int lanes, count; /* the lanes beyond `count` repeat the last element */
        walk places;
    } pieces[MOST_IN_BUNDLE];
    bundle values[NEST_MOST_TERMS];
} sweep;

/* The one size of all the nest's numbers, if it can run on vectors; else 0. */
static int lane_size(const nest *n, bool may_call) {
    int size = 0;
    for (const term *t = n->terms; t < n->terms + n->count; t++) {
        int own = t->dtype == GY_BOOL ? size : (int)gy_dtype_size(t->dtype);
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

static bool is_costly(const nest *n) { return n->cost - nest_op_count(n) >= COSTLY - 1; }

static bool is_adjacent(const translator *t, const nest *n, const term *access) {
    return fixed_size(t, access->at.strides[n->rank - 1]) == 1;
}

static bool is_level(const translator *t, const nest *n, const term *access) {
    return plan_knows_as(t->plan, access->at.strides[n->rank - 1], 0);
}

/* Whether every access of that kind, bools or not, takes a row as it lies. */
static bool lies_in_rows(const translator *t, const nest *n, bool only_bools) {
    for (int i = 0; i < nest_access_count(n); i++) {
        const term *access = nest_access(n, i);
        if (only_bools && access->dtype != GY_BOOL) continue;
        if (!is_adjacent(t, n, access) && !is_level(t, n, access)) return false;
    }
    return true;
}

/* A large body runs out of registers with more than two pieces at once. */
static void sweep_init(sweep *s, translator *t, const nest *n, int size) {
    enum { CROWDED = 12 };
    s->t = t;
    s->n = n;
    s->size = size;
    s->lanes = size ? t->vector_bytes / size : 1;
    s->together = n->count > CROWDED ? 2 : MOST_IN_BUNDLE;
    s->axis = s->count = 0;
}

static int64_t nodes_per_piece(const nest *n) {
    return nest_access_count(n) + nest_op_count(n) + NODES_PER_COST * (n->cost - nest_op_count(n));
}

/* ---- A bundle of pieces */

static ref load_piece(const sweep *s, const struct piece *p, int access) {
    const term *t = &s->n->terms[access];
    body *b = s->t->b;
    int r = register_at(t->at.base, t->at.offset);
    form f = form_for(t->dtype, p->lanes, s->size);
    if (r && plan_knows(s->t->plan, r)) {
        int64_t bits = s->t->plan->registers.at[r].i;
        if (t->dtype == GY_I32) bits = (int32_t)bits;
        return constant(b, f, t->dtype == GY_BOOL && f.lanes ? -bits : bits);
    }
    return load_elements(b, p->places.at[access], t->dtype, f, s->strides[s->n->rank - 1][access],
                         p->count);
}

/* Each load waits until it is needed, which is safe since all stores come last. */
static bundle value_of(sweep *s, int number) {
    bundle *x = &s->values[number];
    for (; number < s->n->load_count && x->count < s->count; x->count++)
        x->at[x->count] = load_piece(s, &s->pieces[x->count], number);
    return *x;
}

static void compute(sweep *s) {
    const nest *n = s->n;
    for (int i = 0; i < n->load_count; i++) s->values[i] = (bundle){s->t->b};
    for (int i = n->load_count; i < n->count; i++) {
        const term *t = &n->terms[i];
        bundle in[3];
        for (int k = 0; k < t->in_count; k++) in[k] = value_of(s, t->in[k]);
        s->values[i] = t->kind == TERM_STORE ? in[0] : apply(s->t->isa, typed_op_of(n, t), in);
    }
}

static void store_piece(const sweep *s, const walk *places, const bundle *values, int piece,
                        int count) {
    const nest *n = s->n;
    for (int i = 0, access = n->load_count; i < n->store_count; i++, access++)
        store_elements(s->t->b, places->at[access], nest_stores(n)[i].dtype, values[i].at[piece],
                       s->strides[n->rank - 1][access], count);
}

static const bundle *results_of(const sweep *s) {
    return s->values + s->n->count - s->n->store_count;
}

static void flush(void *user) {
    sweep *s = user;
    if (s->count) compute(s);
    for (int i = 0; i < s->count; i++)
        store_piece(s, &s->pieces[i].places, results_of(s), i, s->pieces[i].count);
    s->count = 0;
}

static void add_piece(sweep *s, const walk *places, int count) {
    s->pieces[s->count].lanes = lanes_within(2 * count - 1, s->lanes);
    s->pieces[s->count].count = count;
    s->pieces[s->count++].places = *places;
    if (s->count == s->together) flush(s);
}

static walk along_row(const sweep *s, const walk *from, int64_t elements) {
    walk w = {from->count};
    for (int i = 0; i < w.count; i++)
        w.at[i] = advance_by(s->t->b, from->at[i], s->strides[s->n->rank - 1][i], elements);
    return w;
}

/* ---- A nest of fixed sizes, in place */

/* In the axes from that one on. */
static int64_t piece_count(const sweep *s, int axis) {
    int64_t columns = fixed_size(s->t, s->n->dims[s->n->rank - 1]);
    int rest = (int)(columns % s->lanes);
    int64_t count = columns / s->lanes + (is_costly(s->n) ? rest > 0 : __builtin_popcount(rest));
    for (int i = axis; i < s->n->rank - 1; i++) count *= fixed_size(s->t, s->n->dims[i]);
    return count;
}

static void add_vector(void *user, const walk *w) { add_piece(user, w, ((sweep *)user)->lanes); }

static void sweep_row(sweep *s, const walk *w) {
    const nest *n = s->n;
    body *b = s->t->b;
    int64_t columns = fixed_size(s->t, n->dims[n->rank - 1]);
    ref steps[NEST_MOST_ACCESSES];
    for (int i = 0; i < w->count; i++)
        steps[i] = binary(b, P_MUL, s->strides[n->rank - 1][i], integer(b, s->lanes));
    walk_along(b, w, steps, columns / s->lanes,
               &(stepper){add_vector, flush, s, n->load_count, nodes_per_piece(n), s->together});
    for (int64_t done = columns / s->lanes * s->lanes; done < columns;) {
        int count = is_costly(n) ? (int)(columns - done) : lanes_within(columns - done, s->lanes);
        walk rest = along_row(s, w, done);
        add_piece(s, &rest, count);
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
               &(stepper){sweep_axis, flush, s, s->n->load_count, pieces * nodes_per_piece(s->n),
                          size_max(1, s->together / pieces)});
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
    flush(&s);
    return true;
}

/* ---- The routine for a rectangle of any size */

static ref field(body *b, size_t offset) {
    return load(b, address_in(b, AREA_STEADY, argument(b, 0), (int64_t)offset), INTEGER);
}

static walk row_at(const sweep *s, ref row) {
    body *b = s->t->b;
    walk w = {nest_access_count(s->n)};
    for (int i = 0; i < w.count; i++) {
        size_t own = offsetof(rectangle, of) + (size_t)i * sizeof(struct rectangle_rows);
        ref skip = binary(b, P_MUL, row, field(b, own + offsetof(struct rectangle_rows, bytes)));
        ref first = field(b, own + offsetof(struct rectangle_rows, first));
        w.at[i] = (address){binary(b, P_ADD, first, skip),
                            .area = i < s->n->load_count ? AREA_STEADY : AREA_SHARED};
    }
    return w;
}

static walk column_at(const sweep *s, const walk *row, ref column) {
    body *b = s->t->b;
    walk w = {row->count};
    for (int i = 0; i < w.count; i++)
        w.at[i] = advance(b, row->at[i], binary(b, P_MUL, column, s->strides[s->n->rank - 1][i]));
    return w;
}

/* Takes `count` pieces at a time while the column is less than `end`, and returns where it stops.
 */
static ref sweep_columns(sweep *s, const walk *row, ref first, ref end, int lanes, int count) {
    body *b = s->t->b;
    open_loop(b, (test){IS_LESS, first, end});
    ref column = carry_new(b, first);
    walk start = column_at(s, row, column);
    for (int i = 0; i < count; i++) {
        walk w = along_row(s, &start, (int64_t)i * lanes);
        add_piece(s, &w, lanes);
    }
    flush(s);
    close_counted_loop(b, column, (int64_t)count * lanes, end);
    return column;
}

/* The last vector may overlap the one before. It is computed first, since a store may replace what
   a load reads. */
static void sweep_long_row(sweep *s, const walk *row, ref columns) {
    body *b = s->t->b;
    ref whole = binary(b, P_AND, columns, integer(b, -s->lanes));
    ref last = binary(b, P_ADD, columns, integer(b, -s->lanes));
    ref end = binary(b, P_ADD, whole, integer(b, -(int64_t)(s->together - 1) * s->lanes));
    if (s->n->code->has_whole_rows) {
        ref done = sweep_columns(s, row, integer(b, 0), end, s->lanes, s->together);
        sweep_columns(s, row, done, columns, s->lanes, 1);
        return;
    }
    walk tail = column_at(s, row, last);
    bundle held[NEST_MOST_ACCESSES];
    add_piece(s, &tail, s->lanes);
    compute(s);
    s->count = 0;
    for (int i = 0; i < s->n->store_count; i++) held[i] = results_of(s)[i];
    ref done = sweep_columns(s, row, integer(b, 0), end, s->lanes, s->together);
    sweep_columns(s, row, done, last, s->lanes, 1);
    store_piece(s, &tail, held, 0, s->lanes);
}

static void sweep_rows(sweep *s, bool are_long) {
    body *b = s->t->b;
    ref rows = field(b, offsetof(rectangle, rows)),
        columns = field(b, offsetof(rectangle, columns));
    open_loop(b, (test){ALWAYS});
    ref row = carry_new(b, integer(b, 0));
    walk w = row_at(s, row);
    if (are_long)
        sweep_long_row(s, &w, columns);
    else
        sweep_columns(s, &w, integer(b, 0), columns, 1, 1);
    close_counted_loop(b, row, 1, rows);
}

bool translate_rectangle(translator *t, const nest *n) {
    body *b = t->b;
    sweep s;
    sweep_init(&s, t, n, lane_size(n, false));
    if (!s.size) return false;
    nest_code *c = n->code;
    int64_t columns = fixed_size(t, n->dims[n->rank - 1]);
    bool wastes_work = is_costly(n) && !c->is_flat && columns % s.lanes && columns < 4 * s.lanes;
    c->takes_rows =
        lies_in_rows(t, n, false) && (columns < 0 || (columns >= s.lanes && !wastes_work));
    c->has_whole_rows = c->takes_rows && !c->is_flat && columns > 0 && columns % s.lanes == 0;
    c->lanes = s.lanes;
    c->takes_any_width = c->takes_rows && columns < 0;
    for (int i = 0; i < nest_access_count(n); i++) {
        const term *access = nest_access(n, i);
        bool stays = c->takes_rows && is_level(t, n, access);
        s.strides[n->rank - 1][i] = integer(b, stays ? 0 : gy_dtype_size(access->dtype));
    }
    int wide = label_new(b), end = label_new(b);
    if (c->takes_any_width) {
        jump(b, (test){IS_AT_LEAST, field(b, offsetof(rectangle, columns)), integer(b, s.lanes)},
             wide);
        sweep_rows(&s, false);
        jump(b, (test){ALWAYS}, end);
    }
    label(b, wide);
    sweep_rows(&s, true);
    label(b, end);
    finish(b);
    return true;
}
