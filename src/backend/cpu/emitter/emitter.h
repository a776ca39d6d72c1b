/* The emitter turns a plan into machine code that gives the same bits as the VM, to which it hands
   what it does not do itself. docs/architecture.md tells how it works.

   These become machine code:
   - scalars, loops and branches; a loop without branches keeps its state in registers;
   - elementwise ops, gathers and scatters, and the short reductions that are fused with them;
   - small matrix products and, in a loop, solves, factorisations and determinants of one matrix of
     up to 6 rows.

   These are handed over:
   - large products and copies, long or variable-length reductions, sorting, random draws and
     arrays;
   - large elementwise work that mixes element sizes, or uses pow, mod, u8 or integer products;
   - input, host calls, the commit and error messages. */
#ifndef GYRE_CPU_EMITTER_EMITTER_H
#define GYRE_CPU_EMITTER_EMITTER_H

#include "backend/cpu/emitter/routine.h"
#include "base/cpu.h"
#include "plan/plan.h"

/* Empty when zeroed. */
typedef struct machine_code {
    void *pages;
    size_t bytes;
    routine whole, *of_step; /* any may be NULL; the latter is by number, in the plan's arena */
    int64_t frame_bytes;     /* that any routine needs */
    const char *why_not;     /* if there is none at all */
} machine_code;

typedef struct emit_options {
    cpu_isa isa;
    performer perform;
    bool keeps_steps_apart;      /* the VM walks the plan, so that it can time each step */
    const struct target *target; /* NULL for that of `isa`; tests make theirs scarcer */
} emit_options;

/* A thread's own memory lies behind its slots, so many bytes from their start. */
static inline int64_t local_start(const plan *p) {
    return size_aligned(p->slots.count * (int64_t)sizeof(slot));
}

/* False only if the plan's arena ran out of memory. */
bool emit_machine_code(machine_code *out, plan *p, emit_options options);
void machine_code_free(machine_code *emitted);

/* ---- pages.c */

/* A copy that can be run and not written; NULL if the system refuses. */
void *pages_new(const void *bytes, size_t size);
void pages_free(void *pages, size_t size);

#endif
