/* Registers, and the arithmetic on sizes and strides that places need. Equal constants and equal
   products share a register, so comparing registers is how the planner compares numbers. */
#include <string.h>

#include "plan/planner.h"

int emit(planner *p, instruction i) {
    plan *out = p->plan;
    if (VEC_PUSH(&out->arena, out->origins, p->task ? p->task->node : NULL))
        VEC_PUSH(&out->arena, out->code, i);
    return out->code.count - 1;
}

void land(planner *p, int jump) {
    if (!planner_failed(p)) p->plan->code.at[jump].n = p->plan->code.count;
}

static int add_register(planner *p, reg value, reg_info about) {
    bool added = !planner_failed(p) && VEC_PUSH(&p->plan->arena, p->plan->about, about) &&
                 VEC_PUSH(&p->plan->arena, p->plan->registers, value);
    return added ? p->plan->registers.count - 1 : REG_SELF;
}

int reg_new(planner *p, const ir_type *type) {
    int r =
        add_register(p, (reg){0}, (reg_info){type->depth ? HOLDS_LIST : HOLDS_NUMBER, type->dtype});
    if (type->depth) VEC_PUSH(&p->plan->arena, p->plan->list_registers, r);
    return r;
}

int reg_new_address(planner *p) { return add_register(p, (reg){0}, (reg_info){HOLDS_ADDRESS}); }

typedef struct known {
    int reg;
    const ir_region *region;
} known;

static int remember(planner *p, map *m, uint64_t key, int r) {
    known *entry = arena_copy(p->scratch, &(known){r, p->region}, sizeof *entry);
    if (entry) map_put(m, p->scratch, key, entry);
    return r;
}

int reg_constant(planner *p, reg value) {
    const known *old = map_get(&p->constants, (uint64_t)value.i);
    return old ? old->reg
               : remember(p, &p->constants, (uint64_t)value.i,
                          add_register(p, value, (reg_info){HOLDS_NUMBER, GY_I64, true}));
}

int reg_address(planner *p, void *data, const struct gy_var *var, const ir_value *literal) {
    return add_register(
        p, (reg){.p = data},
        (reg_info){HOLDS_ADDRESS, .constant = true, .var = var, .literal = literal});
}

int reg_int(planner *p, int64_t n) { return reg_constant(p, (reg){.i = n}); }

bool reg_is_constant(const planner *p, int r) {
    return r != REG_SELF && p->plan->about.at[r].constant;
}
static int64_t value_of(const planner *p, int r) { return p->plan->registers.at[r].i; }

bool reg_is(const planner *p, int r, int64_t n) {
    return reg_is_constant(p, r) && value_of(p, r) == n;
}

int reg_of(planner *p, const ir_value *x) {
    fact *f = fact_of(p, x);
    if (f->reg) return f->reg;
    if (x->data) {
        reg value = {0};
        memcpy(&value, x->data, (size_t)type_bytes(&x->type));
        return f->reg = reg_constant(p, value);
    }
    return f->reg = reg_new(p, &x->type);
}

int reg_of_dim(planner *p, ir_dim dim) { return dim.of ? reg_of(p, dim.of) : reg_int(p, dim.n); }

static uint64_t key_of(opcode op, int a, int b) {
    return (uint64_t)op << 56 | (uint64_t)size_min(a, b) << 28 | (uint64_t)size_max(a, b);
}

/* The register that holds the result already, or -1. */
static int find(planner *p, opcode op, int a, int b) {
    if (reg_is_constant(p, a) && reg_is_constant(p, b)) {
        uint64_t x = (uint64_t)value_of(p, a), y = (uint64_t)value_of(p, b);
        if (op == I_SIZE_MUL) return reg_int(p, size_mul((int64_t)x, (int64_t)y));
        return reg_int(p, (int64_t)(op == I_ADD ? x + y : x * y));
    }
    int64_t neutral = op != I_ADD;
    if (reg_is(p, a, neutral) || reg_is(p, b, neutral)) return reg_is(p, a, neutral) ? b : a;
    if (reg_is(p, a, 0) || reg_is(p, b, 0)) return reg_int(p, 0);
    const known *old = map_get(&p->arithmetic, key_of(op, a, b));
    return old && region_holds(old->region, p->region) ? old->reg : -1;
}

int reg_apply(planner *p, opcode op, int a, int b) {
    int r = find(p, op, a, b);
    if (r >= 0) return r;
    r = reg_new(p, &(ir_type){.dtype = GY_I64});
    emit(p, (instruction){op, r, a, b});
    return remember(p, &p->arithmetic, key_of(op, a, b), r);
}

bool reg_is_product(planner *p, int r, int a, int b) { return find(p, I_MUL, a, b) == r; }

int reg_product(planner *p, const ir_type *type, int from, int to) {
    int product = reg_int(p, 1);
    for (int i = to - 1; i >= from; i--)
        product = reg_apply(p, I_MUL, product, reg_of_dim(p, type->dims[i]));
    return product;
}

int reg_bytes(planner *p, const ir_type *type) {
    int bytes = reg_int(p, gy_dtype_size(type->dtype));
    for (int i = type->rank - 1; i >= 0; i--)
        bytes = reg_apply(p, I_SIZE_MUL, bytes, reg_of_dim(p, type->dims[i]));
    return bytes;
}

void emit_move(planner *p, const ir_type *type, int to, int from) {
    if (to != from) emit(p, (instruction){type->depth ? I_MOVE_LIST : I_MOVE, to, from});
}
