/* The CPU's loaded code and the state of a run, and the parts of the virtual machine. */
#ifndef GYRE_CPU_VM_H
#define GYRE_CPU_VM_H

#include "backend/cpu/emitter/emitter.h"
#include "backend/cpu/governor.h"
#include "backend/cpu/host.h"
#include "backend/cpu/tiling.h"
#include "backend/stops.h"
#include "base/context.h"
#include "base/growable.h"
#include "base/lock.h"

/* What the CPU has chosen for a step. */
typedef struct step_code {
    union {
        op_map kernel;             /* of an APPLY */
        const tile_code *tiles;    /* of a NEST */
        const kernel_set *kernels; /* of a PRODUCT or a PACK */
        const int *inputs;         /* of a ROWS: the slots that each thread needs, up to a 0 */
    };
    routine run;        /* if not NULL, machine code for the step, or for the block of a ROWS */
    profile_line *line; /* if it is timed */
} step_code;

/* A plan that is ready to run. */
typedef struct cpu_code {
    gy_context *context;
    const plan *plan;
    step_code *steps; /* by number */
    machine_code emitted;
    int most_tiles; /* of any nest */
} cpu_code;

typedef struct cpu_run cpu_run;

/* All that one thread needs to run steps. The first is the caller's, and any others serve ROWS. */
typedef struct machine {
    _Alignas(MEMORY_ALIGNMENT) cpu_run *run;
    slot *slots; /* followed by the thread's own memory: see `local_start` */
    pool *pool;  /* NULL while all threads are busy */
    frame *frame;
    char *tiles, *gemm_scratch;
    growable *buffers;
    list_pool *lists;   /* no list enters or leaves a ROWS step */
    gy_tensor *tensors; /* scratch for a call_work */
    error *error, own_error;
    const step *failed; /* in its share of a ROWS step */
} machine;

struct cpu_run {
    const cpu_code *code;
    gy_context *context;
    machine *machines;
    int machine_count;
    governor governor;
    int64_t step_start; /* 0 unless the step is timed for the governor */
    lock allocating;    /* the user's allocator is called by one thread at a time */

    char *arena, *gemm_scratch;
    void **retired;      /* by buffer: what reserving replaced while it held an output */
    gy_allocator locked; /* the context's, behind that lock */

    /* Those of the first machine. */
    slot *slots;
    gy_tensor *tensors;

    /* `host_begin` sets these for each call. */
    error *error;
    atomic_bool *cancel;
    host_side host;
};

static inline const step_code *code_for(const machine *m, const step *s) {
    return &m->run->code->steps[s->number];
}

static inline char *address_of(const slot *slots, const strided *at) {
    return slots[at->base].p + at->offset;
}

/* ---- vm.c. A function that gives a step gives the one that stopped the call, or NULL. */

const step *run_block(machine *m, const step *first);

/* The `performer` for all routines. */
const void *vm_perform(frame *f, const void *handed);

/* The back end's `call`. */
int64_t vm_call(void *state, run_io *io, int64_t steps, error *e);

/* ---- shares.c */

/* The threads that may share a job of so many additions, or NULL. */
pool *threads_for(const machine *m, int64_t work);

/* Tells the governor how long the step took, if it had such a job, and starts to time the next. */
void time_step(cpu_run *run);

const step *run_rows(machine *m, const step *s);

/* For `step_code`. The memory of `seen` is for this function, zeroed, and a slot each. */
const int *find_inputs(const plan *p, const step *rows, int *seen, arena *a);

/* ---- multiply.c and finite.c */

void run_product(const machine *m, const step *s);
void run_pack(const machine *m, const step *s);

/* Whether the float operands of a check hold no NaN and no infinity. */
bool all_finite(const machine *m, const call_work *w);

/* ---- profiling.c */

#endif
