/* The folds of a nest, whose running results stay in registers. Combining with the identity changes
   no bit, so the terms that a kernel fills up with it are simply left out here. */
#include <math.h>

#include "backend/cpu/emitter/pieces.h"

/* The stores of a nest come before its folds. */
static int first_fold(const nest *n) {
    int first = 0;
    while (nest_stores(n)[first].kind != TERM_FOLD) first++;
    return first;
}

ref fold_identity(const sweep *s, const term *fold, int lanes) {
    double identity = fold->op == &op_add ? -0.0 : fold->op == &op_maximum ? -INFINITY : INFINITY;
    return real_constant(s->t->b, form_for(fold->dtype, lanes, s->size), identity);
}

/* Either may be 0. */
static ref combine(const sweep *s, const term *fold, ref x, ref y) {
    return !x ? y : !y ? x : apply_one(s->t->b, s->t->isa, typed_op_of(s->n, fold), x, y, y);
}

ref fold_lanes(translator *t, typed_op op, ref x) {
    while (form_of(t->b, x).lanes > 1) {
        ref low = half(t->b, x, false), high = half(t->b, x, true);
        x = apply_one(t->b, t->isa, op, low, high, high);
    }
    return x;
}

/* ---- Down an axis */

typedef struct descent {
    sweep *s;
    walk tops[MOST_IN_BUNDLE];
    int count; /* of the totals: one for each fold of each piece */
    struct total {
        int piece, store;
        ref value, carry;
    } totals[MOST_IN_BUNDLE * NEST_MOST_ACCESSES];
} descent;

#define FOR_EACH_TOTAL(t, d) for (struct total *t = (d)->totals; t < (d)->totals + (d)->count; t++)

/* The pieces lie `row` entries down the axis, and `more` beyond that. */
static void fold_row(descent *d, ref row, int64_t more) {
    sweep *s = d->s;
    body *b = s->t->b;
    for (int p = 0; p < s->count; p++)
        for (int i = 0; i < d->tops[p].count; i++) {
            ref stride = s->down.strides[i];
            s->pieces[p].places.at[i] = advance_by(
                b, advance(b, d->tops[p].at[i], binary(b, P_MUL, row, stride)), stride, more);
        }
    sweep_pieces(s);
    FOR_EACH_TOTAL (t, d)
        t->value = combine(s, nest_stores(s->n) + t->store, t->value,
                           sweep_result(s, t->store)->at[t->piece]);
}

static void loop_down(descent *d, int64_t end, int64_t together) {
    sweep *s = d->s;
    body *b = s->t->b;
    ref row = open_walk(b, (test){ALWAYS}, &d->tops[0], s->n->load_count, integer(b, 0));
    FOR_EACH_TOTAL (t, d)
        t->value = t->carry =
            carry_new(b, fold_identity(s, nest_stores(s->n) + t->store, s->pieces[t->piece].lanes));
    for (int64_t more = 0; more < together; more++) fold_row(d, row, more);
    FOR_EACH_TOTAL (t, d) {
        carry_set_next(b, t->carry, t->value);
        t->value = t->carry;
    }
    close_counted_loop(b, row, together, integer(b, end));
}

void fold_down(sweep *s) {
    enum { SHORT_TRIP = 24 }; /* nodes, beside which counting the trips would show */
    body *b = s->t->b;
    const nest *n = s->n;
    descent d = {s};
    for (int p = 0; p < s->count; p++) {
        d.tops[p] = s->pieces[p].places;
        for (int i = first_fold(n); i < n->store_count; i++)
            d.totals[d.count++] = (struct total){p, i};
    }
    int64_t length = s->down.size.fixed, each = s->count * nodes_per_piece(n);
    int64_t together = size_max(1, SHORT_TRIP / each),
            looped = length * each > MOST_UNROLLED ? length / together * together : 0;
    if (looped) loop_down(&d, looped, together);
    for (int64_t row = looped; row < length; row++) fold_row(&d, integer(b, 0), row);
    FOR_EACH_TOTAL (t, &d) {
        int access = n->load_count + t->store;
        store_elements(b, d.tops[t->piece].at[access], nest_access(n, access)->dtype, t->value,
                       row_of(s)->strides[access], s->pieces[t->piece].count);
    }
}

/* ---- Along a row */

static ref add_lanes(const sweep *s, const term *fold, ref total, ref x, int count) {
    int low = form_of(s->t->b, x).lanes / 2;
    if (!low) return combine(s, fold, total, x);
    total = add_lanes(s, fold, total, half(s->t->b, x, false), (int)size_min(count, low));
    return count > low ? add_lanes(s, fold, total, half(s->t->b, x, true), count - low) : total;
}

/* The first `count` lanes of x, and then the identity, up to that many lanes. */
static ref padded(const sweep *s, const term *fold, ref x, int count, int lanes) {
    body *b = s->t->b;
    if (count <= 0) return fold_identity(s, fold, lanes);
    if (count == lanes) return x;
    bool is_narrow = form_of(b, x).lanes < lanes;
    ref low = padded(s, fold, is_narrow ? x : half(b, x, false), (int)size_min(count, lanes / 2),
                     lanes / 2);
    return join(
        b, low,
        padded(s, fold, count > lanes / 2 ? half(b, x, true) : 0, count - lanes / 2, lanes / 2));
}

static void add_vector(sweep *s, int store, const struct piece *p, ref x, bool is_last) {
    const term *fold = nest_stores(s->n) + store;
    int place = (int)(p->column / s->lanes % FOLD_GROUP);
    s->group[place][store] = padded(s, fold, x, p->count, p->column ? s->lanes : p->lanes);
    if (place < FOLD_GROUP - 1 && !is_last) return;
    while (++place < FOLD_GROUP) s->group[place][store] = 0;
    ref low = combine(s, fold, s->group[0][store], s->group[1][store]);
    ref all = combine(s, fold, low, combine(s, fold, s->group[2][store], s->group[3][store]));
    s->totals[store] = combine(s, fold, s->totals[store], all);
}

void fold_along(sweep *s) {
    sweep_pieces(s);
    for (const struct piece *p = s->pieces; p < s->pieces + s->count; p++)
        for (int i = first_fold(s->n); i < s->n->store_count; i++) {
            const term *fold = nest_stores(s->n) + i;
            ref x = sweep_result(s, i)->at[p - s->pieces];
            bool is_last = p->column + p->count == row_of(s)->size.fixed;
            if (s->folds == FOLD_LANES)
                s->totals[i] = add_lanes(s, fold, s->totals[i], x, p->count);
            else
                add_vector(s, i, p, x, is_last);
            if (!is_last) continue;
            store(s->t->b, p->places.at[s->n->load_count + i], form_for(fold->dtype, 1, 0),
                  fold_lanes(s->t, typed_op_of(s->n, fold), s->totals[i]));
            s->totals[i] = 0;
        }
}
