#include "plan/destination.h"

#include "plan/slots.h"

static bool is_writable(const planner *p, const storage *s) {
    return s->kind != STORAGE_FOREIGN && (s->kind != STORAGE_VARIABLE || p->task->late);
}

bool may_take(const planner *p, place at) {
    return p->options.reuse && at.storage->kind != STORAGE_VARIABLE && is_writable(p, at.storage) &&
           at.storage->busy_until <= p->now;
}

/* Whether the step may write there, given what it reads and what will be read later. */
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
    if (w->layout == WRITES_ROWS && slot_is(p, at.at.strides[type->rank - 1], 1)) return true;
    if (w->layout == WRITES_ENTRIES) {
        ir_type entry = type_remove(*type, 0);
        return place_is_dense(p, place_entry(p, at, type, slot_int(p, 0)), &entry);
    }
    return w->layout == WRITES_ANY || place_is_dense(p, at, type);
}

static bool sizes_are_known(const planner *p, const ir_type *type) {
    for (int i = 0; i < type->rank; i++)
        if (type->dims[i].of && !fact_of(p, type->dims[i].of)->slot) return false;
    return true;
}

place concat_part(planner *p, const ir_node *concat, int part) {
    const ir_value *whole = concat->results;
    int axis = concat->attrs.axis, start = slot_int(p, 0);
    if (!fact_of(p, whole)->place.storage) destination(p, whole, &(writer){.layout = WRITES_ANY});
    for (int i = 0; i < part; i++)
        start = slot_apply(p, &op_add, start, slot_of_dim(p, concat->operands[i]->type.dims[axis]));
    return place_advance(p, place_of(p, whole), &whole->type, axis, start);
}

place port_part(planner *p, const ir_port *port) {
    fact *whole = fact_of(p, port->result);
    if (!whole->part.storage)
        whole->part = place_advance(p, whole->place, &port->result->type, port->axis,
                                    slot_of(p, port->start));
    return whole->part;
}

static place place_for_port(planner *p, const ir_port *port) {
    const fact *result = fact_of(p, port->result);
    if (port->kind != PORT_PART) return port->kind == PORT_STACK ? result->part : result->place;
    return port->start->data || fact_of(p, port->start)->slot ? port_part(p, port) : (place){0};
}

/* Its storage is NULL if the wish cannot be granted. `exclusive` says that the place is set aside
   for x; otherwise it may still be in use. */
static place wished(planner *p, const ir_value *x, bool *exclusive) {
    const wish *w = &fact_of(p, x)->wish;
    const place none = {0};
    *exclusive = w->kind == WISH_PORT || w->kind == WISH_PART;
    if (w->kind == WISH_VARIABLE) return place_of_variable(p, w->var);
    if (w->kind == WISH_CARRY) return fact_of(p, w->as)->place;
    if (w->kind == WISH_PORT) return place_for_port(p, w->as->port);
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

place destination(planner *p, const ir_value *x, const writer *w) {
    return destination_over(p, x, w, NULL);
}

static bool can_replace(planner *p, const ir_value *old, const ir_value *x, const writer *w) {
    place at = place_of(p, old);
    return may_take(p, at) && place_is_dense(p, at, &x->type) && is_free(p, at, &x->type, w);
}

place destination_over(planner *p, const ir_value *x, const writer *w, const ir_value *old) {
    if (in_slot(x)) return place_of(p, x);
    place at;
    if (!grant(p, x, w, &at))
        at = old && can_replace(p, old, x, w) ? place_of(p, old) : place_new(p, &x->type);
    settle(p, x, at);
    return at;
}
