/* The VM's registers and memory, as a body sees them. Each register is an area, and so is the
   memory behind each address that is not computed from another. */
#include "backend/cpu/emitter/translate.h"
#include "plan/operands.h"

static int area_of_register(int r) { return FIRST_OWN_AREA + 2 * r; }

static int area_behind(const translator *t, int r) {
    return area_of_register(t->origins[r].root) + 1;
}

bool translator_init(translator *t, body *b, arena *a, const plan *p, cpu_isa isa) {
    *t = (translator){b, p, isa, vector_bytes_of(isa)};
    t->origins = ARENA_NEW(a, struct origin, p->registers.count);
    t->labels = ARENA_NEW(a, int, p->code.count);
    if (!body_init(b, a, 2 * p->registers.count) || body_failed(b)) return false;
    for (int r = 0; r < p->registers.count; r++) {
        t->origins[r] = (struct origin){r, -1};
        area_state *memory = &b->areas[area_behind(t, r)];
        const ir_value *literal = p->about.at[r].literal;
        memory->is_visible = p->about.at[r].var != NULL;
        memory->literal = literal ? literal->data : NULL;
        memory->literal_bytes = literal ? type_bytes(&literal->type) : 0;
    }
    FOR_EACH (relocation, r, p->relocations) t->origins[r->reg].offset = r->offset;
    FOR_EACH (instruction, i, p->code)
        if (i->op == I_OFFSET) t->origins[i->o].root = t->origins[i->a].root;
    return true;
}

static address address_of_register(translator *t, int r) {
    return address_in(t->b, area_of_register(r), argument(t->b, ARGUMENT_REGISTERS),
                      r * (int64_t)sizeof(reg));
}

/* A run may point a variable's register at a copy of its own, so that one is no constant. */
ref read_register(translator *t, int r, gy_dtype dtype) {
    body *b = t->b;
    form f = form_for(dtype, 1, 0);
    int64_t bits = t->plan->registers.at[r].i;
    if (t->origins[r].offset >= 0)
        return binary(b, P_ADD, argument(b, ARGUMENT_ARENA), integer(b, t->origins[r].offset));
    if (plan_knows(t->plan, r) && !t->plan->about.at[r].var)
        return constant(b, f, dtype == GY_I32 ? (int32_t)bits : bits);
    return load(b, address_of_register(t, r), f);
}

void write_register(translator *t, int r, gy_dtype dtype, ref value) {
    store(t->b, address_of_register(t, r), form_for(dtype, 1, 0), value);
}

address locate(translator *t, int base, int64_t offset) {
    if (base == REG_SELF) return address_of_register(t, register_at(base, offset));
    return address_in(t->b, area_behind(t, base), read_integer(t, base), offset);
}

ref stride_bytes(translator *t, int stride, gy_dtype dtype) {
    return binary(t->b, P_MUL, read_integer(t, stride), integer(t->b, gy_dtype_size(dtype)));
}

static void expose_register(void *user, int r) {
    const translator *t = user;
    expose(t->b, area_of_register(r));
    expose(t->b, area_behind(t, r));
}

/* A message names the trips of the loops around the instruction. */
void hand_over(translator *t, test when, const instruction *i) {
    if (when.relation == NEVER) return;
    each_operand(t->plan, i, expose_register, t);
    FOR_EACH (const loop_site *, site, t->loops) {
        expose_register(t, (*site)->index);
        if ((*site)->first_step >= 0) expose_register(t, (*site)->first_step);
    }
    call(t->b, when, i);
}

/* ---- Walking along an axis */

static void take_steps(body *b, const walk *from, const ref *strides, int64_t first, int64_t end,
                       const stepper *s) {
    walk w = {from->count};
    for (int64_t k = first; k < end; k++) {
        for (int i = 0; i < w.count; i++) w.at[i] = advance_by(b, from->at[i], strides[i], k);
        s->step(s->user, &w);
    }
}

void walk_along(body *b, const walk *from, const ref *strides, int64_t count, const stepper *s) {
    int64_t looped = count / s->together * s->together;
    if (looped < 2 * s->together || count * s->each <= MOST_UNROLLED) looped = 0;
    if (looped) {
        if (s->pause) s->pause(s->user);
        open_loop(b, (test){ALWAYS});
        for (int i = s->first_written; i < from->count; i++) loop_writes(b, from->at[i].area);
        ref k = carry_new(b, integer(b, 0));
        walk w = {from->count};
        for (int i = 0; i < w.count; i++)
            w.at[i] = advance(b, from->at[i], binary(b, P_MUL, k, strides[i]));
        take_steps(b, &w, strides, 0, s->together, s);
        if (s->pause) s->pause(s->user);
        close_counted_loop(b, k, s->together, integer(b, looped));
    }
    take_steps(b, from, strides, looped, count, s);
}
