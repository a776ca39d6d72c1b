#include "backend/cpu/emitter/pieces.h"

/* ---- Accesses */

/* Where a lane of a shifted access lies. */
static address shifted(const sweep *s, const walk *places, int access, int lane) {
    body *b = s->t->b;
    const term *t = nest_access(s->n, access);
    const ref *strides = row_of(s)->strides;
    ref position = load(b, advance_by(b, places->at[t->shift], strides[t->shift], lane), INTEGER);
    return advance(b, advance_by(b, places->at[access], strides[access], lane),
                   binary(b, P_MUL, position, stride_bytes(s->t, t->shift_stride, t->dtype)));
}

/* Lanes that each have a position of their own. */
static ref gather_lanes(const sweep *s, const struct piece *p, int access, int first, int lanes) {
    body *b = s->t->b;
    if (lanes == 1)
        return load(b, shifted(s, &p->places, access, (int)size_min(first, p->count - 1)),
                    (form){(uint8_t)s->size, 1});
    ref low = gather_lanes(s, p, access, first, lanes / 2);
    return join(b, low, gather_lanes(s, p, access, first + lanes / 2, lanes / 2));
}

static ref load_piece(const sweep *s, const struct piece *p, int access) {
    const term *t = &s->n->terms[access];
    const ref *strides = row_of(s)->strides;
    body *b = s->t->b;
    int r = slot_at(t->at.base, t->at.offset);
    form f = form_for(t->dtype, p->lanes, s->size);
    if (r && plan_knows(s->t->plan, r)) {
        int64_t bits = s->t->plan->slots.at[r].i;
        if (t->dtype == GY_I32) bits = (int32_t)bits;
        return constant(b, f, t->dtype == GY_BOOL && f.lanes ? -bits : bits);
    }
    if (t->shift_stride && p->lanes > 1 && !is_integer(b, strides[t->shift], 0))
        return gather_lanes(s, p, access, 0, p->lanes);
    address at = t->shift_stride ? shifted(s, &p->places, access, 0) : p->places.at[access];
    return load_elements(b, at, t->dtype, f, strides[access], p->count);
}

/* Two pieces may have one position, so each adds to what the one before has left. */
static void write_piece(const sweep *s, const struct piece *p, int access, ref value) {
    body *b = s->t->b;
    const term *t = nest_access(s->n, access);
    ref stride = row_of(s)->strides[access];
    address at = t->shift_stride ? shifted(s, &p->places, access, 0) : p->places.at[access];
    if (t->kind == TERM_SCATTER) {
        ref old =
            load_elements(b, at, t->dtype, form_for(t->dtype, p->lanes, s->size), stride, p->count);
        value = apply_one(b, s->t->isa, typed_op_of(s->n, t), old, value, value);
    }
    store_elements(b, at, t->dtype, value, stride, p->count);
}

/* ---- Bundles */

/* Each load waits until it is needed, which is safe since all stores come last. */
static bundle value_of(sweep *s, int number) {
    bundle *x = &s->values[number];
    for (; number < s->n->load_count && x->count < s->count; x->count++)
        x->at[x->count] = load_piece(s, &s->pieces[x->count], number);
    return *x;
}

void sweep_pieces(sweep *s) {
    const nest *n = s->n;
    for (int i = 0; i < n->load_count; i++) s->values[i] = (bundle){s->t->b};
    for (int i = n->load_count; i < n->count; i++) {
        const term *t = &n->terms[i];
        bundle in[3];
        for (int k = 0; k < t->in_count; k++) in[k] = value_of(s, t->in[k]);
        s->values[i] = t->kind == TERM_APPLY ? apply(s->t->isa, typed_op_of(n, t), in) : in[0];
    }
    for (int piece = 0; piece < s->count; piece++)
        for (int i = 0; i < n->store_count; i++)
            if (nest_stores(n)[i].kind != TERM_FOLD)
                write_piece(s, &s->pieces[piece], n->load_count + i, sweep_result(s, i)->at[piece]);
}

void sweep_flush(void *user) {
    sweep *s = user;
    if (!s->count) return;
    if (s->folds == FOLD_NONE)
        sweep_pieces(s);
    else if (s->folds == FOLD_DOWN)
        fold_down(s);
    else
        fold_along(s);
    s->count = 0;
}

void sweep_add(sweep *s, const walk *places, int count, int64_t column) {
    struct piece *p = &s->pieces[s->count++];
    p->lanes = lanes_within(2 * count - 1, s->lanes);
    p->count = count;
    p->column = column;
    p->places = *places;
    if (s->count == s->together) sweep_flush(s);
}

walk sweep_advance(const sweep *s, const walk *from, int64_t elements) {
    walk w = {from->count};
    for (int i = 0; i < w.count; i++)
        w.at[i] = advance_by(s->t->b, from->at[i], row_of(s)->strides[i], elements);
    return w;
}
