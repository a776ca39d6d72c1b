#include "backend/cpu/emitter/sweep.h"

int lane_size(const nest *n, bool may_call) {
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

bool is_costly(const nest *n) { return n->cost - nest_op_count(n) >= COSTLY - 1; }

static bool is_adjacent(const translator *t, const nest *n, const term *access) {
    return fixed_size(t, access->at.strides[n->rank - 1]) == 1;
}

bool is_level(const translator *t, const nest *n, const term *access) {
    return plan_knows_as(t->plan, access->at.strides[n->rank - 1], 0);
}

bool lies_in_rows(const translator *t, const nest *n, bool only_bools) {
    for (int i = 0; i < nest_access_count(n); i++) {
        const term *access = nest_access(n, i);
        if (only_bools && access->dtype != GY_BOOL) continue;
        if (!is_adjacent(t, n, access) && !is_level(t, n, access)) return false;
    }
    return true;
}

/* A large body runs out of registers with more than two pieces at once. */
void sweep_init(sweep *s, translator *t, const nest *n, int size) {
    enum { CROWDED = 12 };
    s->t = t;
    s->n = n;
    s->size = size;
    s->lanes = size ? t->vector_bytes / size : 1;
    s->together = n->count > CROWDED ? 2 : MOST_IN_BUNDLE;
    s->axis = s->count = 0;
}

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

void sweep_compute(sweep *s) {
    const nest *n = s->n;
    for (int i = 0; i < n->load_count; i++) s->values[i] = (bundle){s->t->b};
    for (int i = n->load_count; i < n->count; i++) {
        const term *t = &n->terms[i];
        bundle in[3];
        for (int k = 0; k < t->in_count; k++) in[k] = value_of(s, t->in[k]);
        s->values[i] = t->kind == TERM_STORE ? in[0] : apply(s->t->isa, typed_op_of(n, t), in);
    }
}

void sweep_store(const sweep *s, const walk *places, const bundle *values, int piece, int count) {
    const nest *n = s->n;
    for (int i = 0, access = n->load_count; i < n->store_count; i++, access++)
        store_elements(s->t->b, places->at[access], nest_stores(n)[i].dtype, values[i].at[piece],
                       s->strides[n->rank - 1][access], count);
}

const bundle *sweep_results(const sweep *s) { return s->values + s->n->count - s->n->store_count; }

void sweep_flush(void *user) {
    sweep *s = user;
    if (s->count) sweep_compute(s);
    for (int i = 0; i < s->count; i++)
        sweep_store(s, &s->pieces[i].places, sweep_results(s), i, s->pieces[i].count);
    s->count = 0;
}

void sweep_add(sweep *s, const walk *places, int count) {
    s->pieces[s->count].lanes = lanes_within(2 * count - 1, s->lanes);
    s->pieces[s->count].count = count;
    s->pieces[s->count++].places = *places;
    if (s->count == s->together) sweep_flush(s);
}

walk sweep_advance(const sweep *s, const walk *from, int64_t elements) {
    walk w = {from->count};
    for (int i = 0; i < w.count; i++)
        w.at[i] = advance_by(s->t->b, from->at[i], s->strides[s->n->rank - 1][i], elements);
    return w;
}
