/* Chooses where a result goes: straight to the carry, stack, concat or variable that wants it, or
   over an operand that is no longer needed, or else to storage of its own. */
#include "plan/planner.h"

static bool is_writable(const planner *p, const storage *s) {
    return s->kind != STORAGE_FOREIGN && (s->kind != STORAGE_VARIABLE || p->task->late);
}

bool may_take(const planner *p, place at) {
    return p->options.reuse && at.storage->kind != STORAGE_VARIABLE && is_writable(p, at.storage) &&
           at.storage->busy_until <= p->now;
}

/* Whether the instruction may write there, given what it reads and what will be read later. */
static bool is_free(planner *p, place at, const ir_type *type, const writer *w) {
    if (!is_writable(p, at.storage) || at.storage->busy_until > p->now) return false;
    for (int i = 0; i < w->read_count; i++) {
        place read = place_of(p, w->reads[i]);
        bool replaces = i >= w->in_place_from && i < w->in_place_to && place_same(read, at, type);
        if (read.storage == at.storage && !replaces) return false;
    }
    return w->read_count || at.storage->busy_until < p->now;
}

static bool suits(planner *p, place at, const ir_type *type, const writer *w) {
    if (w->layout == WRITES_ROWS && reg_is(p, at.at.strides[type->rank - 1], 1)) return true;
    return w->layout == WRITES_ANY || place_is_dense(p, at, type);
}

static bool sizes_are_known(const planner *p, const ir_type *type) {
    for (int i = 0; i < type->rank; i++)
        if (type->dims[i].of && !fact_of(p, type->dims[i].of)->reg) return false;
    return true;
}

place concat_part(planner *p, const ir_node *concat, int part) {
    const ir_value *whole = concat->results;
    int axis = concat->attrs.axis, start = reg_int(p, 0);
    if (!fact_of(p, whole)->place.storage) destination(p, whole, &(writer){.layout = WRITES_ANY});
    for (int i = 0; i < part; i++)
        start = reg_apply(p, I_ADD, start, reg_of_dim(p, concat->operands[i]->type.dims[axis]));
    return place_advance(p, place_of(p, whole), &whole->type, axis, start);
}

/* Its storage is NULL if the wish cannot be granted. `exclusive` says that the place is set aside
   for x; otherwise it may still be in use. */
static place wished(planner *p, const ir_value *x, bool *exclusive) {
    const wish *w = &fact_of(p, x)->wish;
    const place none = {0};
    *exclusive = w->kind == WISH_PORT || w->kind == WISH_PART;
    if (w->kind == WISH_VARIABLE) return place_of_variable(p, w->var);
    if (w->kind == WISH_CARRY) return fact_of(p, w->as)->place;
    if (w->kind == WISH_PORT)
        return w->as->port->kind == PORT_STACK ? fact_of(p, w->as)->part : fact_of(p, w->as)->place;
    if (w->kind == WISH_NONE || !sizes_are_known(p, &w->as->type)) return none;
    if (w->kind == WISH_PART) {
        for (int i = 0; i < w->part; i++)
            if (!sizes_are_known(p, &ir_operand(w->as, i)->type)) return none;
        return concat_part(p, w->as->node, w->part);
    }
    place at = wished(p, w->as, exclusive);
    if (!at.storage || !place_is_dense(p, at, &w->as->type)) return none;
    return place_dense(p, at.storage, at.at.base, at.at.offset, &x->type);
}

static bool grant(planner *p, const ir_value *x, const writer *w, place *at) {
    bool exclusive;
    *at = wished(p, x, &exclusive);
    fact *f = fact_of(p, x);
    f->granted =
        at->storage && suits(p, *at, &x->type, w) && (exclusive || is_free(p, *at, &x->type, w));
    return f->granted;
}

/* Threads are at different points of a forked loop. But tensors of one type have each thread's rows
   in the same bytes, so they can take turns in one storage, which then stays in the cache. */
static place own_place(planner *p, const ir_value *x, const writer *w) {
    enum { MOST_TRIED = 64 };
    if (!p->forked || !p->options.reuse) return place_new(p, &x->type);
    writer apart = {w->layout, w->reads, w->read_count, 0, 0};
    for (int i = 0; i < size_min(p->spares.count, MOST_TRIED); i++) {
        const ir_value *earlier = p->spares.at[i];
        place at = place_of(p, earlier);
        if (type_same(&earlier->type, &x->type) && is_free(p, at, &x->type, &apart)) return at;
    }
    VEC_PUSH(p->scratch, p->spares, x);
    return place_new(p, &x->type);
}

place destination(planner *p, const ir_value *x, const writer *w) {
    return destination_over(p, x, w, NULL);
}

static bool can_replace(planner *p, const ir_value *old, const ir_value *x, const writer *w) {
    place at = place_of(p, old);
    return may_take(p, at) && place_is_dense(p, at, &x->type) && is_free(p, at, &x->type, w);
}

place destination_over(planner *p, const ir_value *x, const writer *w, const ir_value *old) {
    if (in_register(x)) return place_of(p, x);
    place at;
    if (!grant(p, x, w, &at))
        at = old && can_replace(p, old, x, w) ? place_of(p, old) : own_place(p, x, w);
    settle(p, x, at);
    return at;
}
