#include "plan/place.h"

#include "plan/bounds.h"
#include "plan/nests.h"
#include "plan/slots.h"
#include "variables/variable.h"

storage *storage_new(planner *p, bool fixed_size, int64_t bytes) {
    storage *s = ARENA_NEW(p->scratch, storage, 1);
    if (!s || !VEC_PUSH(p->scratch, p->storages, s)) return &p->foreign;
    *s = (storage){.kind = fixed_size ? STORAGE_ARENA : STORAGE_BUFFER,
                   .base = slot_new_address(p),
                   .bytes = bytes,
                   .start = p->now,
                   .end = p->now,
                   .is_local = p->is_in_rows};
    return s;
}

void storage_allocate(planner *p, storage *s, int bytes, int64_t bound, bool keeps) {
    if (s->kind != STORAGE_BUFFER) return;
    s->bytes = size_max(s->bytes, bound_needed(p, bound));
    step *made = emit(p, (step){STEP_ALLOCATE, .allocation = {s->base, bytes, .keeps = keeps}});
    VEC_PUSH(p->scratch, s->allocators, made);
    touch(p, (place){s, {0}});
}

strided touch(planner *p, place at) {
    storage *s = at.storage;
    int time = p->now;
    FOR_EACH (const task *, loop, p->loops)
        if (s->start <= (*loop)->position && time < (*loop)->end) time = (*loop)->end;
    if (time > s->end) s->end = time;
    return at.at;
}

place place_dense(planner *p, storage *s, int base, int64_t offset, const ir_type *type) {
    place at = {s, {base, offset, {0}}};
    for (int i = 0; i < type->rank; i++)
        at.at.strides[i] = slot_product(p, type, i + 1, type->rank);
    return at;
}

/* Only for pairing buffers of like sizes. */
static int64_t guess_size(ir_dim dim) {
    enum { UNKNOWN = 16 };
    if (!dim.of) return dim.n;
    for (int i = 0; ir_is(dim.of, &op_size_mul) && i < 2; i++)
        if (ir_operand(dim.of, i)->data)
            return size_mul(UNKNOWN, ir_dim_of(ir_operand(dim.of, i)).n);
    return ir_is(dim.of, &op_size_mul) ? UNKNOWN * UNKNOWN : UNKNOWN;
}

place place_new(planner *p, const ir_type *type) {
    bool fixed = type_is_static(type);
    storage *s = storage_new(p, fixed, fixed ? type_bytes(type) : 0);
    if (fixed && !planner_failed(p))
        p->plan->about.at[s->base] =
            (slot_info){HOLDS_ADDRESS, type->dtype, .room = type_count(type)};
    s->guess = gy_dtype_size(type->dtype);
    for (int i = 0; i < type->rank; i++) s->guess = size_mul(s->guess, guess_size(type->dims[i]));
    if (!fixed) storage_allocate(p, s, slot_bytes(p, type), bound_of_bytes(p, type), false);
    return place_dense(p, s, s->base, 0, type);
}

place place_of_variable(planner *p, gy_var *var) {
    storage *s = map_get(&p->variables, (uintptr_t)var);
    if (!s) {
        s = ARENA_NEW(p->scratch, storage, 1);
        if (!s || !map_put(&p->variables, p->scratch, (uintptr_t)var, s))
            return (place){&p->foreign, {0}};
        *s = (storage){.kind = STORAGE_VARIABLE,
                       .base = slot_address(p, var->tensor.data, var, NULL),
                       .variable = p->plan->variables.count};
        if (!VEC_PUSH(&p->plan->arena, p->plan->variables, (plan_variable){var, s->base}))
            return (place){&p->foreign, {0}};
    }
    ir_type type = type_from_shape(var->tensor.dtype, var->tensor.shape);
    return place_dense(p, s, s->base, 0, &type);
}

place place_of(planner *p, const ir_value *x) {
    if (in_slot(x))
        return (place){&p->foreign, {SLOT_SELF, slot_of(p, x) * (int64_t)sizeof(slot), {0}}};
    fact *f = fact_of(p, x);
    if (x->data && !f->address) f->address = slot_address(p, x->data, NULL, x);
    if (x->data) return place_dense(p, &p->foreign, f->address, 0, &x->type);
    return f->place.storage ? f->place : (place){&p->foreign, {0}}; /* after a failure */
}

void settle(planner *p, const ir_value *x, place at) {
    fact *f = fact_of(p, x);
    f->place = at;
    int last_use = fact_of(p, f->root)->last_use;
    if (last_use > at.storage->busy_until) at.storage->busy_until = last_use;
}

bool place_is_dense(planner *p, place at, const ir_type *type) {
    int stride = slot_int(p, 1), size = stride;
    for (int i = type->rank - 1; i >= 0; i--) {
        if (dim_is(type->dims[i], 1)) continue;
        if (!slot_is_product(p, at.at.strides[i], stride, size)) return false;
        stride = at.at.strides[i];
        size = slot_of_dim(p, type->dims[i]);
    }
    return true;
}

bool place_same(place a, place b, const ir_type *type) {
    for (int i = 0; i < type->rank; i++)
        if (a.at.strides[i] != b.at.strides[i] && !dim_is(type->dims[i], 1)) return false;
    return a.storage == b.storage && a.at.base == b.at.base && a.at.offset == b.at.offset;
}

place place_advance(planner *p, place at, const ir_type *type, int axis, int start) {
    int apart =
        slot_apply(p, &op_mul, at.at.strides[axis], slot_int(p, gy_dtype_size(type->dtype)));
    if (planner_failed(p) || at.at.base == SLOT_SELF || slot_is(p, apart, 0) ||
        slot_is(p, start, 0))
        return at;
    if (slot_is_constant(p, apart) && slot_is_constant(p, start)) {
        int bytes = slot_apply(p, &op_mul, start, apart);
        at.at.offset = (int64_t)((uint64_t)at.at.offset + (uint64_t)p->plan->slots.at[bytes].i);
        return at;
    }
    int moved = slot_new_address(p);
    emit(p, (step){STEP_OFFSET, .scalar = {moved, {touch(p, at).base, start, apart}}});
    at.at.base = moved;
    return at;
}

place place_entry(planner *p, place at, const ir_type *type, int index) {
    at = place_advance(p, at, type, 0, index);
    for (int i = 1; i < type->rank; i++) at.at.strides[i - 1] = at.at.strides[i];
    return at;
}

place dense_place_of(planner *p, const ir_value *x) {
    place at = place_of(p, x);
    if (place_is_dense(p, at, &x->type)) return at;
    place copy = place_new(p, &x->type);
    emit_copy(p, &x->type, copy, at);
    return copy;
}

/* ---- Views */

static ir_type axes_between(const ir_type *type, int first, int end) {
    ir_type part = {.rank = end - first};
    for (int i = first; i < end; i++) part.dims[i - first] = type->dims[i];
    return part;
}

/* Where the run of new axes that ends at `end` must start to have as many elements as those old
   ones; or -1. */
static int matching_run(const ir_type *old, const ir_type *to, int end) {
    for (int first = end - 1; first >= 0; first--) {
        ir_type run = axes_between(to, first, end);
        if (same_count(old, &run)) return first;
    }
    return -1;
}

/* Takes the old axes from the back, in runs that step like one axis, and shows each as new ones. */
static bool restride(planner *p, place *at, const ir_type *from, const ir_type *to) {
    strided old = at->at, shown = old;
    int end = from->rank, new_end = to->rank, inner = -1, stride = 0;
    for (int i = 0; i < to->rank; i++) shown.strides[i] = slot_int(p, 1);
    for (int axis = from->rank - 1; axis >= 0; axis--) {
        if (dim_is(from->dims[axis], 1)) continue;
        if (inner < 0) stride = old.strides[axis];
        if (inner >= 0 && !slot_is_product(p, old.strides[axis], old.strides[inner],
                                           slot_of_dim(p, from->dims[inner])))
            return false;
        inner = axis;
        ir_type run = axes_between(from, axis, end);
        int first = matching_run(&run, to, new_end);
        if (first < 0) continue;
        for (int i = new_end - 1; i >= first; i--) {
            shown.strides[i] = stride;
            if (i > first) stride = slot_apply(p, &op_mul, stride, slot_of_dim(p, to->dims[i]));
        }
        end = axis, new_end = first, inner = -1;
    }
    while (new_end && dim_is(to->dims[new_end - 1], 1)) new_end--;
    if (inner < 0 && !new_end) at->at = shown;
    return inner < 0 && !new_end;
}

place place_of_view(planner *p, const ir_node *node) {
    const ir_value *x = node->operands[0];
    const ir_type *from = &x->type, *to = &node->results->type;
    place source = place_of(p, x), at = source;
    int axis = node->attrs.axis;
    if (node->op == &op_slice)
        return place_advance(p, at, from, axis, slot_of(p, node->operands[1]));
    if (node->op == &op_transpose)
        for (int i = 0; i < to->rank; i++)
            at.at.strides[i] = source.at.strides[node->attrs.order[i]];
    if (node->op == &op_broadcast)
        for (int i = 0, old = from->rank - to->rank; i < to->rank; i++, old++)
            at.at.strides[i] =
                old < 0 || dim_is(from->dims[old], 1) ? slot_int(p, 0) : source.at.strides[old];
    if (node->op == &op_reverse) {
        int back = slot_int(p, -1);
        at = place_advance(p, at, from, axis,
                           slot_apply(p, &op_add, slot_of_dim(p, from->dims[axis]), back));
        at.at.strides[axis] = slot_apply(p, &op_mul, at.at.strides[axis], back);
    }
    bool restrides = node->op == &op_refine
                         ? place_is_dense(p, at, from)
                         : node->op == &op_reshape &&
                               (place_is_dense(p, at, from) || !restride(p, &at, from, to));
    if (!restrides) return at;
    at = dense_place_of(p, x);
    return place_dense(p, at.storage, at.at.base, at.at.offset, to);
}
