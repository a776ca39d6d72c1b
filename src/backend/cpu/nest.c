#include "backend/cpu/nest.h"

typedef struct slots {
    int of[NEST_MOST_TERMS];
    int last_read[NEST_MOST_TERMS]; /* a term's number */
    int busy_until[NEST_MOST_TERMS];
} slots;

/* Whether the store replaces what is still to be read once its value has been computed. */
static bool comes_too_soon(const nest *n, const slots *s, const term *store) {
    for (int i = 0; i < n->load_count; i++) {
        const strided *read = &n->terms[i].at;
        if (read->base == store->at.base && read->offset == store->at.offset &&
            s->last_read[i] > store->in[0])
            return true;
    }
    return false;
}

/* A result that is stored is computed in the store's slot. A temporary is reused once it has been
   read for the last time, which keeps the tiles in L1. */
static void add_steps(const nest *n, nest_code *c, cpu_isa isa) {
    slots s = {0};
    int end = n->count - n->store_count, accesses = c->slot_count = nest_access_count(n);
    for (int i = 0; i < end; i++) {
        s.of[i] = i < n->load_count ? i : -1;
        for (int k = 0; k < n->terms[i].in_count; k++) s.last_read[n->terms[i].in[k]] = i;
    }
    for (int i = n->load_count; i < accesses; i++) {
        s.of[nest_access(n, i)->in[0]] = i;
        c->buffered |= (uint64_t)comes_too_soon(n, &s, nest_access(n, i)) << i;
    }
    for (int i = n->load_count; i < end; i++) {
        const term *t = &n->terms[i];
        if (s.of[i] < 0) {
            int slot = accesses;
            while (slot < c->slot_count && s.busy_until[slot] >= i) slot++;
            c->slot_count += slot == c->slot_count;
            s.busy_until[s.of[i] = slot] = s.last_read[i];
        }
        tile_step *step = &c->steps[i - n->load_count];
        *step = (tile_step){kernel_for(isa, typed_op_of(n, t)), (uint8_t)s.of[i]};
        for (int k = 0; k < 3; k++) step->in[k] = (uint8_t)s.of[t->in[k < t->in_count ? k : 0]];
    }
}

int nests_prepare(plan *p, cpu_isa isa) {
    int most_slots = 0;
    FOR_EACH (instruction, i, p->code) {
        if (i->op != I_NEST) continue;
        nest *n = (nest *)i->work;
        nest_code *c = n->code = ARENA_NEW(&p->arena, nest_code, 1);
        if (c) c->steps = ARENA_NEW(&p->arena, tile_step, nest_op_count(n));
        if (!c || !c->steps) return 0;
        c->is_flat = n->rank == 2 && plan_knows_as(p, n->dims[0], 1);
        if (nest_is_fold(n))
            c->fold = kernels_for(isa, n->terms->dtype)
                          ->find_reduce(p->origins.at[i - p->code.at]->op->name);
        else if (!nest_is_copy(n))
            add_steps(n, c, isa);
        most_slots = (int)size_max(most_slots, c->slot_count);
    }
    return most_slots;
}
