/* Places: where a tensor's elements are. A view is only another place in the same storage. */
#include "plan/planner.h"
#include "variables/variable.h"

storage *storage_new(planner *p, bool fixed_size, int64_t bytes) {
    storage *s = ARENA_NEW(p->scratch, storage, 1);
    if (!s || !VEC_PUSH(p->scratch, p->storages, s)) return &p->foreign;
    *s = (storage){.kind = fixed_size ? STORAGE_ARENA : STORAGE_BUFFER,
                   .base = reg_new_address(p),
                   .bytes = bytes,
                   .start = p->now,
                   .end = p->now};
    /* Threads are at different points of a forked loop, so nothing in it can share memory. */
    if (p->forked) s->start = p->forked->position;
    return s;
}

void storage_allocate(planner *p, storage *s, opcode op, int bytes, int64_t bound) {
    if (s->kind != STORAGE_BUFFER) return;
    s->bytes = size_max(s->bytes, bound_needed(p, bound));
    int at = emit(p, (instruction){op, s->base, bytes});
    VEC_PUSH(p->scratch, s->allocators, at);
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
    for (int i = 0; i < type->rank; i++) at.at.strides[i] = reg_product(p, type, i + 1, type->rank);
    return at;
}

int64_t guess_size(ir_dim dim) {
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
            (reg_info){HOLDS_ADDRESS, type->dtype, .room = type_count(type)};
    s->guess = gy_dtype_size(type->dtype);
    for (int i = 0; i < type->rank; i++) s->guess = size_mul(s->guess, guess_size(type->dims[i]));
    if (!fixed && p->forked)
        VEC_PUSH(p->scratch, p->requests, (struct request){s, *type});
    else if (!fixed)
        storage_allocate(p, s, I_ALLOCATE, reg_bytes(p, type), bound_of_bytes(p, type));
    return place_dense(p, s, s->base, 0, type);
}

place place_of_variable(planner *p, gy_var *var) {
    storage *s = map_get(&p->variables, (uintptr_t)var);
    if (!s) {
        s = ARENA_NEW(p->scratch, storage, 1);
        if (!s || !map_put(&p->variables, p->scratch, (uintptr_t)var, s))
            return (place){&p->foreign, {0}};
        *s = (storage){.kind = STORAGE_VARIABLE,
                       .base = reg_address(p, var->tensor.data, var, NULL),
                       .variable = p->plan->variables.count};
        if (!VEC_PUSH(&p->plan->arena, p->plan->variables, (plan_variable){var, s->base}))
            return (place){&p->foreign, {0}};
    }
    ir_type type = type_from_shape(var->tensor.dtype, var->tensor.shape);
    return place_dense(p, s, s->base, 0, &type);
}

place place_of(planner *p, const ir_value *x) {
    if (in_register(x))
        return (place){&p->foreign, {REG_SELF, reg_of(p, x) * (int64_t)sizeof(reg), {0}}};
    fact *f = fact_of(p, x);
    if (x->data && !f->address) f->address = reg_address(p, x->data, NULL, x);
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
    int stride = reg_int(p, 1), size = stride;
    for (int i = type->rank - 1; i >= 0; i--) {
        if (dim_is(type->dims[i], 1)) continue;
        if (!reg_is_product(p, at.at.strides[i], stride, size)) return false;
        stride = at.at.strides[i];
        size = reg_of_dim(p, type->dims[i]);
    }
    return true;
}

bool place_same(place a, place b, const ir_type *type) {
    for (int i = 0; i < type->rank; i++)
        if (a.at.strides[i] != b.at.strides[i] && !dim_is(type->dims[i], 1)) return false;
    return a.storage == b.storage && a.at.base == b.at.base && a.at.offset == b.at.offset;
}

place place_advance(planner *p, place at, const ir_type *type, int axis, int start) {
    int step = reg_apply(p, I_MUL, at.at.strides[axis], reg_int(p, gy_dtype_size(type->dtype)));
    if (planner_failed(p) || at.at.base == REG_SELF || reg_is(p, step, 0) || reg_is(p, start, 0))
        return at;
    if (reg_is_constant(p, step) && reg_is_constant(p, start)) {
        int bytes = reg_apply(p, I_MUL, start, step);
        at.at.offset = (int64_t)((uint64_t)at.at.offset + (uint64_t)p->plan->registers.at[bytes].i);
        return at;
    }
    int moved = reg_new_address(p);
    emit(p, (instruction){I_OFFSET, moved, touch(p, at).base, start, step});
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

/* A reshape that only adds and drops axes of size 1 suits any strides. */
static bool keeps_strides(planner *p, place *at, const ir_type *from, const ir_type *to) {
    place same = *at;
    int old = 0;
    for (int i = 0; i <= to->rank; i++) {
        while (old < from->rank && dim_is(from->dims[old], 1)) old++;
        if (i == to->rank) break;
        if (dim_is(to->dims[i], 1))
            same.at.strides[i] = reg_int(p, 1);
        else if (old < from->rank && dim_same(to->dims[i], from->dims[old]))
            same.at.strides[i] = at->at.strides[old++];
        else
            return false;
    }
    if (old == from->rank) *at = same;
    return old == from->rank;
}

bool view_may_copy(const ir_node *node) {
    return !in_register(node->operands[0]) && !in_register(node->results) &&
           (node->op == &op_reshape || node->op == &op_refine);
}

static place view_place(planner *p, const ir_node *node) {
    const ir_value *x = node->operands[0];
    const ir_type *from = &x->type, *to = &node->results->type;
    place source = place_of(p, x), at = source;
    int axis = node->attrs.axis;
    if (node->op == &op_slice)
        return place_advance(p, at, from, axis, reg_of(p, node->operands[1]));
    if (node->op == &op_transpose)
        for (int i = 0; i < to->rank; i++)
            at.at.strides[i] = source.at.strides[node->attrs.order[i]];
    if (node->op == &op_broadcast)
        for (int i = 0, old = from->rank - to->rank; i < to->rank; i++, old++)
            at.at.strides[i] =
                old < 0 || dim_is(from->dims[old], 1) ? reg_int(p, 0) : source.at.strides[old];
    if (node->op == &op_reverse) {
        int back = reg_int(p, -1);
        at = place_advance(p, at, from, axis,
                           reg_apply(p, I_ADD, reg_of_dim(p, from->dims[axis]), back));
        at.at.strides[axis] = reg_apply(p, I_MUL, at.at.strides[axis], back);
    }
    bool restrides = node->op == &op_refine
                         ? place_is_dense(p, at, from)
                         : node->op == &op_reshape && !keeps_strides(p, &at, from, to);
    if (!restrides) return at;
    at = dense_place_of(p, x);
    return place_dense(p, at.storage, at.at.base, at.at.offset, to);
}

void lower_view(planner *p, const ir_node *node) {
    const ir_value *y = node->results;
    int zero = reg_int(p, 0);
    if (in_register(y)) {
        emit_transfer(p, I_LOAD_1, &y->type, reg_of(p, y), place_of(p, node->operands[0]), zero,
                      zero);
        return;
    }
    place shown = view_place(p, node), at = shown;
    if (fact_of(p, y)->root == y) { /* see `shown_by` */
        at = place_new(p, &y->type);
        emit_copy(p, &y->type, at, shown);
    }
    settle(p, y, at);
}
