/* Translates a plan's scalars and control, and decides who does each piece of tensor work. */
#include <stddef.h>

#include "backend/cpu/emitter/translate.h"
#include "base/growable.h"
#include "variables/variable.h"

/* Nodes of a body, beyond which tensor work is handed over: outside the loops, where it runs once
   a step, and anywhere. */
enum { MOST_OUTSIDE_LOOPS = 20000, MOST_NODES = 100000 };

/* ---- Scalars */

static void translate_apply(translator *t, const scalar_work *w) {
    ref in[3] = {0};
    for (int k = 0; k < 3 && k < w->op.in_count; k++)
        in[k] = read_slot(t, w->in[k], operand_type(w->op, k));
    write_slot(t, w->to, w->op.to, apply_one(t->b, t->isa, w->op, in[0], in[1], in[2]));
}

static ref displacement(translator *t, const scalar_work *w) {
    ref index = read_integer(t, w->in[1]);
    return binary(t->b, P_MUL, index, read_integer(t, w->in[2]));
}

static void translate_transfer(translator *t, const step *s) {
    const scalar_work *w = &s->scalar;
    gy_dtype dtype = w->op.to;
    int held = slot_at(w->in[0], w->offset);
    address at = locate(t, w->in[0], w->offset);
    if (!held) at = advance(t->b, at, displacement(t, w));
    form f = form_for(dtype, 1, 0);
    if (s->kind == STEP_STORE)
        store(t->b, at, f, read_slot(t, w->to, dtype));
    else
        write_slot(t, w->to, dtype, held ? read_slot(t, held, dtype) : load(t->b, at, f));
}

static void translate_offset(translator *t, const scalar_work *w) {
    ref base = read_integer(t, w->in[0]);
    write_slot(t, w->to, GY_I64, binary(t->b, P_ADD, base, displacement(t, w)));
}

static bool moves_list(const translator *t, const step *s) {
    return s->kind == STEP_MOVE && t->plan->about.at[s->scalar.to].holds == HOLDS_LIST;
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

static test equality(body *b, ref x, ref y) { return test_nonzero(b, binary(b, P_EQUAL, x, y)); }

/* A buffer that has no memory yet has no capacity either. */
static void translate_allocation(translator *t, const step *s) {
    body *b = t->b;
    ref buffers = from_frame(b, offsetof(frame, buffers)),
        bytes = read_integer(t, s->allocation.bytes);
    size_t own = (size_t)s->allocation.buffer * sizeof(growable);
    ref capacity = shared_at(b, buffers, own + offsetof(growable, capacity), INTEGER);
    ref is_small = binary(b, P_LESS, bytes, integer(b, 1));
    hand_over(t, test_nonzero(b, binary(b, P_OR, binary(b, P_LESS, capacity, bytes), is_small)), s);
    write_slot(t, s->allocation.to, GY_I64,
               shared_at(b, buffers, own + offsetof(growable, data), INTEGER));
}

static void translate_pack(translator *t, const step *s) {
    body *b = t->b;
    const product_work *w = s->product;
    int done = w->version ? label_new(b) : 0;
    if (w->version) {
        ref latest = shared_at(b, read_integer(t, w->latest), 0, INTEGER);
        jump(b, equality(b, latest, read_integer(t, w->version)), done);
    }
    hand_over(t, (test){ALWAYS}, s);
    if (w->version) label(b, done);
}

/* ---- Control */

static void translate_block(translator *t, const step *first);

static test is_false(translator *t, int r) {
    return test_not(test_nonzero(t->b, read_slot(t, r, GY_BOOL)));
}

typedef struct trip {
    translator *t;
    const step *loop;
} trip;

/* Only the VM decides what a cancel means, since the last trip ignores one. */
static test translate_trip(void *user) {
    translator *t = ((const trip *)user)->t;
    const step *s = ((const trip *)user)->loop;
    body *b = t->b;
    translate_block(t, s->blocks[0]);
    ref index =
        binary(b, P_ADD, read_integer(t, s->loop.index), integer(b, s->loop.reverse ? -1 : 1));
    write_slot(t, s->loop.index, GY_I64, index);
    hand_over(t, is_cancelled(b), s);
    if (s->loop.reverse) return (test){IS_AT_LEAST, index, integer(b, 0)};
    ref is_within = binary(b, P_LESS, index, read_integer(t, s->loop.limit));
    return test_nonzero(
        b, ternary(b, P_SELECT, read_slot(t, s->loop.again, GY_BOOL), is_within, integer(b, 0)));
}

static bool is_large(const translator *t, const int *dims, int rank, int64_t most) {
    int64_t count = 1;
    for (int i = 0; i < rank; i++)
        count = size_mul(count, plan_knows(t->plan, dims[i]) ? fixed_size(t, dims[i]) : INT64_MAX);
    return count > most;
}

/* Spares the rehearsal of a trip that is sure to have a label or a call, or that has so much work
   that a few values in registers make no difference. */
static bool is_worth_rehearsing(const translator *t, const step *loop) {
    enum { MOST_ELEMENTS = 512 };
    for (const step *s = loop->blocks[0]; s; s = s->next) {
        if (s->kind >= STEP_LOOP || s->kind == STEP_PACK || moves_list(t, s)) return false;
        if (s->kind == STEP_NEST && is_large(t, s->nest->dims, s->nest->rank, MOST_ELEMENTS))
            return false;
        if (s->kind == STEP_PRODUCT &&
            is_large(t, s->product->dims, s->product->rank, MOST_ELEMENTS))
            return false;
    }
    return true;
}

static void translate_loop(translator *t, const step *s) {
    body *b = t->b;
    test skips[] = {
        is_false(t, s->loop.enter),
        test_nonzero(b, binary(b, P_LESS, read_integer(t, s->loop.limit), integer(b, 1)))};
    bool may_skip = skips[0].relation != NEVER || skips[1].relation != NEVER;
    int done = may_skip ? label_new(b) : 0;
    for (int i = 0; i < 2; i++) jump(b, skips[i], done);
    trip r = {t, s};
    if (!is_worth_rehearsing(t, s) || !loop_in_registers(b, translate_trip, &r)) {
        int top = label_new(b);
        label(b, top);
        jump(b, translate_trip(&r), top);
    }
    if (may_skip) label(b, done);
}

static void translate_case(translator *t, const step *s) {
    body *b = t->b;
    bool is_bool = s->origin->control->selector->type.dtype == GY_BOOL;
    int done = label_new(b);
    for (int i = 0; i < s->block_count - 1; i++) {
        int next = label_new(b);
        jump(b,
             is_bool ? is_false(t, s->selector)
                     : test_not(equality(b, read_integer(t, s->selector), integer(b, i))),
             next);
        translate_block(t, s->blocks[i]);
        jump(b, (test){ALWAYS}, done);
        label(b, next);
    }
    translate_block(t, s->blocks[s->block_count - 1]);
    label(b, done);
}

/* ---- Any step */

static bool has_room(const translator *t, const step *s) {
    while (s->outer && s->outer->kind == STEP_CASE) s = s->outer;
    bool repeats = s->outer && (s->outer->kind == STEP_ROWS || !s->outer->loop.first_step);
    return t->b->nodes.count < (repeats ? MOST_NODES : MOST_OUTSIDE_LOOPS);
}

static bool translate_work(translator *t, const step *s) {
    t->is_settled[s->number] = has_room(t, s);
    if (!t->is_settled[s->number]) return false;
    return s->kind == STEP_NEST ? translate_nest(t, s->nest) : translate_product(t, s->product);
}

/* False if the VM is to do it. */
static bool translate_step(translator *t, const step *s) {
    const scalar_work *w = &s->scalar;
    switch (s->kind) {
    case STEP_MOVE:
        if (moves_list(t, s)) return false;
        write_slot(t, w->to, w->op.to, read_slot(t, w->in[0], w->op.to));
        return true;
    case STEP_APPLY: translate_apply(t, w); return true;
    case STEP_OFFSET: translate_offset(t, w); return true;
    case STEP_LOAD:
    case STEP_STORE: translate_transfer(t, s); return true;
    case STEP_ALLOCATE: translate_allocation(t, s); return true;
    case STEP_NEST:
    case STEP_PRODUCT: return translate_work(t, s);
    case STEP_PACK: translate_pack(t, s); return true;
    case STEP_CHECK:
    case STEP_CALL: return translate_call(t, s);
    case STEP_LOOP: translate_loop(t, s); return true;
    case STEP_CASE: translate_case(t, s); return true;
    case STEP_DECIDE: hand_over(t, is_cancelled(t->b), s); return true;
    default: return false;
    }
}

static void translate_block(translator *t, const step *first) {
    for (const step *s = first; s && !body_failed(t->b); s = s->next)
        if (!translate_step(t, s)) hand_over(t, (test){ALWAYS}, s);
}

bool translate_routine(translator *t) {
    const step *owner = t->owner;
    if (!owner || owner->kind == STEP_ROWS)
        translate_block(t, owner ? owner->blocks[0] : t->plan->first);
    else if (!translate_work(t, owner))
        return false;
    finish(t->b);
    return true;
}
