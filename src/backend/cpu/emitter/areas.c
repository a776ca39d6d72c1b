/* The VM's slots and memory, as a body sees them. Each slot is an area, and so is the
   memory behind each place that is not computed from another. A routine numbers only those that it
   names, so that many routines take no longer to write than one with all their steps. */
#include "backend/cpu/emitter/emitter.h"
#include "backend/cpu/emitter/translate.h"
#include "plan/operands.h"

slot_note *slot_notes(const plan *p, arena *a) {
    slot_note *notes = ARENA_NEW(a, slot_note, p->slots.count);
    if (!notes) return NULL;
    for (int r = 0; r < p->slots.count; r++) notes[r].root = r;
    FOR_EACH (relocation, r, p->relocations) notes[r->slot].fixed = r;
    FOR_EACH (step *, s, p->steps) {
        if ((*s)->kind == STEP_OFFSET) notes[(*s)->scalar.to].root = notes[(*s)->scalar.in[0]].root;
        if ((*s)->kind == STEP_ALLOCATE)
            notes[(*s)->allocation.to].is_local = p->buffers.at[(*s)->allocation.buffer].is_local;
    }
    FOR_EACH (relocation, r, p->relocations) notes[r->slot].is_local = r->is_local;
    return notes;
}

/* ---- Areas */

static int area_of_slot(const translator *t, int r) {
    return FIRST_OWN_AREA + 2 * t->notes[r].number;
}

static int area_behind(const translator *t, int r) { return area_of_slot(t, t->notes[r].root) + 1; }

static void number_slot(void *user, int r, operand_role role) {
    translator *t = user;
    slot_note *note = &t->notes[r];
    if (note->number < t->named.count && t->named.at[note->number] == r) return;
    note->number = t->named.count;
    if (VEC_PUSH(t->b->arena, t->named, r)) number_slot(t, note->root, role);
}

/* A routine for part of a plan leaves its results to others, all but for a thread's own memory. */
static bool is_seen_outside(const translator *t, int r) {
    if (!t->owner) return t->plan->about.at[r].var != NULL;
    return t->owner->kind != STEP_ROWS || !t->notes[r].is_local;
}

bool translator_init(translator *t, arena *a) {
    t->b->arena = a;
    number_slot(t, SLOT_SELF, ROLE_NUMBER);
    if (t->owner) each_operand(t->owner, number_slot, t);
    for (int r = 0; !t->owner && r < t->plan->slots.count; r++) number_slot(t, r, ROLE_NUMBER);
    if (body_failed(t->b) || !body_init(t->b, a, 2 * t->named.count)) return false;
    FOR_EACH (int, r, t->named) {
        area_state *memory = &t->b->areas[area_of_slot(t, *r) + 1];
        const ir_value *literal = t->plan->about.at[*r].literal;
        memory->is_visible = is_seen_outside(t, *r);
        memory->literal = literal ? literal->data : NULL;
        memory->literal_bytes = literal ? type_bytes(&literal->type) : 0;
    }
    return true;
}

/* ---- Slots */

static address address_of_slot(translator *t, int r) {
    return address_in(t->b, area_of_slot(t, r), argument(t->b, ARGUMENT_SLOTS),
                      r * (int64_t)sizeof(slot));
}

/* A run may point a variable's slot at a copy of its own, so that one is no constant. */
ref read_slot(translator *t, int r, gy_dtype dtype) {
    body *b = t->b;
    form f = form_for(dtype, 1, 0);
    int64_t bits = t->plan->slots.at[r].i;
    const relocation *fixed = t->notes[r].fixed;
    if (fixed && fixed->is_local)
        return binary(b, P_ADD, argument(b, ARGUMENT_SLOTS),
                      integer(b, size_add(local_start(t->plan), fixed->offset)));
    if (fixed) return binary(b, P_ADD, argument(b, ARGUMENT_ARENA), integer(b, fixed->offset));
    if (plan_knows(t->plan, r) && !t->plan->about.at[r].var)
        return constant(b, f, dtype == GY_I32 ? (int32_t)bits : bits);
    return load(b, address_of_slot(t, r), f);
}

void write_slot(translator *t, int r, gy_dtype dtype, ref value) {
    store(t->b, address_of_slot(t, r), form_for(dtype, 1, 0), value);
}

extent read_extent(translator *t, int r) {
    return (extent){read_integer(t, r), fixed_size(t, r),
                    size_max(1, t->plan->about.at[r].multiple)};
}

address locate(translator *t, int base, int64_t offset) {
    if (base == SLOT_SELF) return address_of_slot(t, slot_at(base, offset));
    return address_in(t->b, area_behind(t, base), read_integer(t, base), offset);
}

ref stride_bytes(translator *t, int stride, gy_dtype dtype) {
    return binary(t->b, P_MUL, read_integer(t, stride), integer(t->b, gy_dtype_size(dtype)));
}

/* ---- Handing over */

static void expose_slot(void *user, int r, operand_role role) {
    (void)role;
    const translator *t = user;
    expose(t->b, area_of_slot(t, r));
    expose(t->b, area_behind(t, r));
}

/* A message names the trips of the loops around the step. The VM only asks of a loop whether it
   would go on. */
void hand_over(translator *t, test when, const step *s) {
    if (when.relation == NEVER) return;
    (s->kind == STEP_LOOP ? each_own_operand : each_operand)(s, expose_slot, t);
    if (s->kind == STEP_LOOP) expose_slot(t, s->loop.again, ROLE_NUMBER);
    for (const step *outer = s->outer; outer != t->owner; outer = outer->outer) {
        if (outer->kind != STEP_LOOP) continue;
        expose_slot(t, outer->loop.index, ROLE_NUMBER);
        expose_slot(t, outer->loop.first_step, ROLE_NUMBER);
    }
    call(t->b, when, s);
}
