/* The emitter turns a plan into machine code that gives the same bits as the VM, to which it hands
   what it does not do itself. docs/architecture.md tells how it works. */
#ifndef GYRE_CPU_EMITTER_EMITTER_H
#define GYRE_CPU_EMITTER_EMITTER_H

#include "backend/cpu/emitter/routine.h"
#include "plan/plan.h"

/* Empty when zeroed. */
typedef struct machine_code {
    void *pages;
    size_t bytes;
    routine whole;       /* NULL if only the maps have routines */
    int64_t frame_bytes; /* that any routine needs */
    const char *why_not; /* if there is none at all */
} machine_code;

typedef struct emit_options {
    cpu_isa isa;
    performer perform;           /* NULL leaves the plan itself to the VM */
    const struct target *target; /* NULL for that of `isa`; tests make theirs scarcer */
} emit_options;

/* Gives routines to the plan's nests too, which must have their `code`. False only if the plan's
   allocator ran out of memory. */
bool emit_machine_code(machine_code *out, const plan *p, emit_options options, error *e);
void machine_code_free(machine_code *emitted);

/* ---- pages.c */

/* A copy that can be run and not written; NULL if the system refuses. */
void *pages_new(const void *bytes, size_t size);
void pages_free(void *pages, size_t size);

#endif
