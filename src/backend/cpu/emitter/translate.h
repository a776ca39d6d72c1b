/* What the parts share that turn a plan's steps into a body.

   A routine does a whole plan, the block of a ROWS step, or a single step. It takes a thread's
   slots, its frame and the arena, and keeps all state where the VM does. So it can hand any
   step over, as it does with large products, long folds and all that deals with the host. */
#ifndef GYRE_CPU_EMITTER_TRANSLATE_H
#define GYRE_CPU_EMITTER_TRANSLATE_H

#include "backend/cpu/emitter/primitives.h"
#include "backend/cpu/emitter/routine.h"
#include "backend/cpu/emitter/walks.h"

enum { ARGUMENT_SLOTS, ARGUMENT_FRAME, ARGUMENT_ARENA };

typedef struct slot_note {
    int root;                /* of a place: the slot that it was computed from */
    const relocation *fixed; /* if it is a fixed place */
    bool is_local;           /* it is in a thread's own memory */
    int number;              /* among those that the routine names */
} slot_note;

typedef struct translator {
    body *b;
    const plan *plan;
    cpu_isa isa;
    int vector_bytes;
    const step *owner; /* of the routine; NULL for the whole plan */
    slot_note *notes;  /* by slot */
    bool *is_settled;  /* by step: it has been done in place, or is better left to the VM */
    VEC(int) named;
} translator;

static inline int vector_bytes_of(cpu_isa isa) { return 4 * kernels_for(isa, GY_F32)->lanes; }

/* A fixed size, or -1. */
static inline int64_t fixed_size(const translator *t, int r) {
    return plan_knows(t->plan, r) ? t->plan->slots.at[r].i : -1;
}

/* The lanes of the widest vector that is no longer than `count`. */
static inline int lanes_within(int64_t count, int most) {
    while (most > count) most /= 2;
    return most;
}

/* ---- areas.c */

slot_note *slot_notes(const plan *p, arena *a);

/* Fill in all but `named` first. */
bool translator_init(translator *t, arena *a);

ref read_slot(translator *t, int r, gy_dtype dtype);
void write_slot(translator *t, int r, gy_dtype dtype, ref value);
static inline ref read_integer(translator *t, int r) { return read_slot(t, r, GY_I64); }

extent read_extent(translator *t, int r);

/* That of a place, which may be a slot. */
address locate(translator *t, int base, int64_t offset);

ref stride_bytes(translator *t, int stride, gy_dtype dtype);

/* Has the VM do the step, if the test holds. */
void hand_over(translator *t, test when, const step *s);

/* ---- Each of these translates the work and is true, or adds nothing that has an effect. */

bool translate_routine(translator *t);
bool translate_nest(translator *t, const nest *n);
bool translate_product(translator *t, const product_work *w);
bool translate_call(translator *t, const step *s); /* of a check or a reference kernel */

/* Combines all lanes as `vec_fold` does. */
ref fold_lanes(translator *t, typed_op op, ref x);

#endif
