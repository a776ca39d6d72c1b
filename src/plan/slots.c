#include "plan/slots.h"

#include <string.h>

step *emit(planner *p, step s) {
    plan *out = p->plan;
    s.number = out->steps.count;
    s.origin = p->task ? p->task->node : NULL;
    s.outer = p->outer;
    if (s.block_count) s.blocks = ARENA_NEW(&out->arena, step *, s.block_count);
    step *made = arena_copy(&out->arena, &s, sizeof s);
    if (planner_failed(p) || !VEC_PUSH(&out->arena, out->steps, made)) return NULL;
    *p->end = made;
    p->end = &made->next;
    return made;
}

void enter_block(planner *p, step *owner, int number) {
    p->outer = owner;
    p->end = &owner->blocks[number];
}

void leave_blocks(planner *p, step *owner) {
    p->outer = owner->outer;
    p->end = &owner->next;
}

static int add_slot(planner *p, slot value, slot_info about) {
    bool added = !planner_failed(p) && VEC_PUSH(&p->plan->arena, p->plan->about, about) &&
                 VEC_PUSH(&p->plan->arena, p->plan->slots, value);
    return added ? p->plan->slots.count - 1 : SLOT_SELF;
}

int slot_new(planner *p, const ir_type *type) {
    int r =
        add_slot(p, (slot){0}, (slot_info){type->depth ? HOLDS_LIST : HOLDS_NUMBER, type->dtype});
    if (type->depth) VEC_PUSH(&p->plan->arena, p->plan->list_slots, r);
    return r;
}

int slot_new_address(planner *p) { return add_slot(p, (slot){0}, (slot_info){HOLDS_ADDRESS}); }

typedef struct known {
    int slot;
    const ir_region *region;
} known;

static int remember(planner *p, map *m, uint64_t key, int r) {
    known *entry = arena_copy(p->scratch, &(known){r, p->region}, sizeof *entry);
    if (entry) map_put(m, p->scratch, key, entry);
    return r;
}

int slot_constant(planner *p, slot value) {
    const known *old = map_get(&p->constants, (uint64_t)value.i);
    return old ? old->slot
               : remember(p, &p->constants, (uint64_t)value.i,
                          add_slot(p, value, (slot_info){HOLDS_NUMBER, GY_I64, true}));
}

int slot_address(planner *p, void *data, const struct gy_var *var, const ir_value *literal) {
    return add_slot(p, (slot){.p = data},
                    (slot_info){HOLDS_ADDRESS, .constant = true, .var = var, .literal = literal});
}

int slot_int(planner *p, int64_t n) { return slot_constant(p, (slot){.i = n}); }

bool slot_is_constant(const planner *p, int r) {
    return r != SLOT_SELF && p->plan->about.at[r].constant;
}
static int64_t value_of(const planner *p, int r) { return p->plan->slots.at[r].i; }

bool slot_is(const planner *p, int r, int64_t n) {
    return slot_is_constant(p, r) && value_of(p, r) == n;
}

int slot_of(planner *p, const ir_value *x) {
    fact *f = fact_of(p, x);
    if (f->slot) return f->slot;
    if (x->data) {
        slot value = {0};
        memcpy(&value, x->data, (size_t)type_bytes(&x->type));
        return f->slot = slot_constant(p, value);
    }
    return f->slot = slot_new(p, &x->type);
}

int slot_of_dim(planner *p, ir_dim dim) { return dim.of ? slot_of(p, dim.of) : slot_int(p, dim.n); }

static uint64_t key_of(const op_def *op, int a, int b) {
    return (uint64_t)(op == &op_add   ? 1
                      : op == &op_mul ? 2
                                      : 3)
               << 56 |
           (uint64_t)size_min(a, b) << 28 | (uint64_t)size_max(a, b);
}

/* The slot that holds the result already, or -1. */
static int find(planner *p, const op_def *op, int a, int b) {
    if (slot_is_constant(p, a) && slot_is_constant(p, b)) {
        uint64_t x = (uint64_t)value_of(p, a), y = (uint64_t)value_of(p, b);
        if (op == &op_size_mul) return slot_int(p, size_mul((int64_t)x, (int64_t)y));
        return slot_int(p, (int64_t)(op == &op_add ? x + y : x * y));
    }
    int64_t neutral = op != &op_add;
    if (slot_is(p, a, neutral) || slot_is(p, b, neutral)) return slot_is(p, a, neutral) ? b : a;
    if (slot_is(p, a, 0) || slot_is(p, b, 0)) return slot_int(p, 0);
    const known *old = map_get(&p->arithmetic, key_of(op, a, b));
    return old && region_holds(old->region, p->region) ? old->slot : -1;
}

static int64_t known_factor(const planner *p, int r) {
    enum { MOST = 1 << 10 };
    uint64_t n =
        (uint64_t)(slot_is_constant(p, r) ? value_of(p, r) : p->plan->about.at[r].multiple);
    return n ? (int64_t)((n | MOST) & -(n | MOST)) : 1;
}

/* A product that saturates is the size of nothing that exists, so it may count as a multiple. */
void emit_apply(planner *p, typed_op op, int to, const int *in) {
    step s = {STEP_APPLY, .scalar = {to, {0}, op}};
    for (int i = 0; i < 3; i++) s.scalar.in[i] = in[i < op.in_count ? i : 0];
    if (emit(p, s) && op.to == GY_I64 && (op.op == &op_mul || op.op == &op_size_mul))
        p->plan->about.at[to].multiple = known_factor(p, in[0]) * known_factor(p, in[1]);
}

int slot_apply(planner *p, const op_def *op, int a, int b) {
    int r = find(p, op, a, b);
    if (r >= 0) return r;
    r = slot_new(p, &(ir_type){.dtype = GY_I64});
    emit_apply(p, (typed_op){op, GY_I64, GY_I64, 2}, r, (int[]){a, b});
    return remember(p, &p->arithmetic, key_of(op, a, b), r);
}

bool slot_is_product(planner *p, int r, int a, int b) { return find(p, &op_mul, a, b) == r; }

int slot_product(planner *p, const ir_type *type, int from, int to) {
    int product = slot_int(p, 1);
    for (int i = to - 1; i >= from; i--)
        product = slot_apply(p, &op_mul, product, slot_of_dim(p, type->dims[i]));
    return product;
}

int slot_bytes(planner *p, const ir_type *type) {
    int bytes = slot_int(p, gy_dtype_size(type->dtype));
    for (int i = type->rank - 1; i >= 0; i--)
        bytes = slot_apply(p, &op_size_mul, bytes, slot_of_dim(p, type->dims[i]));
    return bytes;
}

void emit_move(planner *p, const ir_type *type, int to, int from) {
    if (to != from) emit(p, (step){STEP_MOVE, .scalar = {to, {from}, {.to = type->dtype}}});
}
