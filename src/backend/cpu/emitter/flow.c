/* Translates a plan's scalars and jumps, and decides who does each piece of tensor work. */
#include <stddef.h>

#include "backend/cpu/emitter/translate.h"
#include "backend/cpu/vm.h"
#include "variables/variable.h"

/* Nodes of a body, beyond which tensor work is handed over: outside the loops, where it runs once
   a step, and anywhere. */
enum { MOST_OUTSIDE_LOOPS = 20000, MOST_NODES = 100000 };

static const instruction *instruction_at(const translator *t, int at) {
    return &t->plan->code.at[at];
}

/* ---- Scalars */

static void translate_scalar(translator *t, const instruction *i) {
    typed_op op = scalar_op_of(t->plan, i);
    const int regs[] = {i->a, i->b, i->c};
    ref in[3] = {0};
    for (int k = 0; k < 3 && k < op.in_count; k++)
        in[k] = read_register(t, regs[k], operand_type(op, k));
    write_register(t, i->o, op.to, apply_one(t->b, t->isa, op, in[0], in[1], in[2]));
}

static ref displacement(translator *t, const instruction *i) {
    ref index = read_integer(t, i->b);
    return binary(t->b, P_MUL, index, read_integer(t, i->c));
}

/* A constant's register does not know its type, but its bits are all that a store needs. */
static void translate_transfer(translator *t, const instruction *i) {
    gy_dtype dtype = !plan_knows(t->plan, i->o) ? t->plan->about.at[i->o].dtype
                     : i->op == I_STORE_1       ? GY_U8
                     : i->op == I_STORE_4       ? GY_I32
                                                : GY_I64;
    int held = register_at(i->a, i->n);
    address at = locate(t, i->a, i->n);
    if (!held) at = advance(t->b, at, displacement(t, i));
    form f = form_for(dtype, 1, 0);
    if (i->op >= I_STORE_1)
        store(t->b, at, f, read_register(t, i->o, dtype));
    else
        write_register(t, i->o, dtype, held ? read_register(t, held, dtype) : load(t->b, at, f));
}

/* ---- What others change */

static ref from_frame(body *b, size_t offset) {
    return load(b, address_in(b, AREA_STEADY, argument(b, ARGUMENT_FRAME), (int64_t)offset),
                INTEGER);
}

static ref shared_at(body *b, ref pointer, size_t offset, form f) {
    return load(b, address_in(b, AREA_SHARED, pointer, (int64_t)offset), f);
}

static test is_cancelled(body *b) {
    return test_nonzero(b, shared_at(b, from_frame(b, offsetof(frame, cancel)), 0, (form){1, 0}));
}

/* A buffer that has no memory yet has no capacity either. */
static void translate_allocation(translator *t, const instruction *i) {
    body *b = t->b;
    ref buffers = from_frame(b, offsetof(frame, buffers)), bytes = read_integer(t, i->a);
    size_t own = (size_t)i->n * sizeof(growable);
    ref capacity = shared_at(b, buffers, own + offsetof(growable, capacity), INTEGER);
    ref is_small = binary(b, P_LESS, bytes, integer(b, 1));
    hand_over(t, test_nonzero(b, binary(b, P_OR, binary(b, P_LESS, capacity, bytes), is_small)), i);
    write_register(t, i->o, GY_I64, shared_at(b, buffers, own + offsetof(growable, data), INTEGER));
}

/* ---- Control */

static void jump_to(translator *t, test when, int64_t at) {
    if (when.relation == NEVER) return;
    if (!t->labels[at]) t->labels[at] = label_new(t->b) + 1;
    jump(t->b, when, t->labels[at] - 1);
}

static test equality(body *b, ref x, ref y) { return test_nonzero(b, binary(b, P_EQUAL, x, y)); }
static test is_false(translator *t, int r) {
    return test_not(test_nonzero(t->b, read_register(t, r, GY_BOOL)));
}

static void translate_jump(translator *t, const instruction *i) {
    body *b = t->b;
    if (i->op == I_JUMP) jump_to(t, (test){ALWAYS}, i->n);
    if (i->op == I_UNLESS || i->op == I_ENTER) jump_to(t, is_false(t, i->a), i->n);
    if (i->op == I_ENTER)
        jump_to(t, test_nonzero(b, binary(b, P_LESS, read_integer(t, i->b), integer(b, 1))), i->n);
    if (i->op == I_UNLESS_IS) {
        ref selector = read_integer(t, i->a);
        jump_to(t, test_not(equality(b, selector, read_integer(t, i->b))), i->n);
    }
    if (i->op == I_IF_CHANGED) {
        ref version = shared_at(b, read_integer(t, i->a), offsetof(gy_var, version), INTEGER);
        jump_to(t, equality(b, version, read_integer(t, i->o)), i->n);
        write_register(t, i->o, GY_I64, version);
    }
}

static void translate_range(translator *t, int at, int end);

typedef struct trip {
    translator *t;
    int first, last;
} trip;

/* Only the VM decides what a cancel means, since the last trip ignores one. */
static test translate_trip(void *user) {
    const trip *r = user;
    translator *t = r->t;
    body *b = t->b;
    translate_range(t, r->first, r->last);
    const instruction *i = instruction_at(t, r->last);
    ref index = binary(b, P_ADD, read_integer(t, i->o), integer(b, i->op == I_NEXT ? 1 : -1));
    write_register(t, i->o, GY_I64, index);
    hand_over(t, is_cancelled(b), i);
    if (i->op == I_PREVIOUS) return (test){IS_AT_LEAST, index, integer(b, 0)};
    ref is_within = binary(b, P_LESS, index, read_integer(t, i->b));
    return test_nonzero(
        b, ternary(b, P_SELECT, read_register(t, i->a, GY_BOOL), is_within, integer(b, 0)));
}

/* Spares the rehearsal of a trip that is sure to have a label or a call. */
static bool may_be_straight(const translator *t, const trip *r) {
    for (int at = r->first; at < r->last; at++) {
        opcode op = instruction_at(t, at)->op;
        if ((op >= I_JUMP && op <= I_MOVE_LIST) || op >= I_RECEIVE) return false;
    }
    return true;
}

static void translate_loop(translator *t, int first, int last) {
    const ir_node *origin = t->plan->origins.at[last];
    if (!VEC_PUSH(t->b->arena, t->loops, map_get(&t->plan->loops, (uintptr_t)origin))) return;
    trip r = {t, first, last};
    if (!may_be_straight(t, &r) || !loop_in_registers(t->b, translate_trip, &r)) {
        int top = label_new(t->b);
        label(t->b, top);
        jump(t->b, translate_trip(&r), top);
    }
    t->loops.count--;
}

/* ---- Any instruction */

static bool has_room(const translator *t) {
    bool repeats = t->loops.count && t->loops.at[t->loops.count - 1]->first_step < 0;
    return t->b->nodes.count < (repeats ? MOST_NODES : MOST_OUTSIDE_LOOPS);
}

static bool translate_work(translator *t, const instruction *i) {
    if (i->op == I_CHECK || i->op == I_EVAL) return translate_call(t, i);
    if (i->a || !has_room(t)) return false;
    if (i->op == I_GEMM) return translate_product(t, i->work);
    if (i->op != I_NEST) return false;
    return nest_is_fold(i->work) ? translate_fold(t, i->work) : translate_map(t, i->work);
}

static void translate_instruction(translator *t, const instruction *i) {
    const reg_info *result = &t->plan->about.at[i->op <= I_OFFSET ? i->o : 0];
    if (i->op == I_MOVE) {
        write_register(t, i->o, result->dtype, read_register(t, i->a, result->dtype));
    } else if (i->op <= I_SCALAR) {
        translate_scalar(t, i);
    } else if (i->op == I_OFFSET) {
        ref base = read_integer(t, i->a);
        write_register(t, i->o, GY_I64, binary(t->b, P_ADD, base, displacement(t, i)));
    } else if (i->op <= I_STORE_8) {
        translate_transfer(t, i);
    } else if (i->op <= I_IF_CHANGED) {
        translate_jump(t, i);
    } else if (i->op == I_ALLOCATE || i->op == I_GROW) {
        translate_allocation(t, i);
    } else if (i->op == I_DECIDE) {
        hand_over(t, is_cancelled(t->b), i);
    } else {
        bool *is_inlined = &t->is_inlined[i - t->plan->code.at];
        *is_inlined = is_tensor_work(i->op) && translate_work(t, i);
        if (!*is_inlined) hand_over(t, (test){ALWAYS}, i);
    }
}

static void land_at(translator *t, int at) {
    if (t->labels[at]) label(t->b, t->labels[at] - 1);
    t->labels[at] = 0;
}

static void translate_range(translator *t, int at, int end) {
    for (land_at(t, at); at < end && !body_failed(t->b); land_at(t, at)) {
        const instruction *i = instruction_at(t, at);
        translate_instruction(t, i);
        at = i->op == I_BY_ROWS ? (int)i->n : at + 1;
        if (i->op != I_ENTER) continue;
        translate_loop(t, at, (int)i->n - 1);
        at = (int)i->n;
    }
}

void translate_plan(translator *t) {
    translate_range(t, 0, t->plan->code.count - 1);
    finish(t->b);
}
