/* The CPU's loaded code and the state of a run, and the parts of the virtual machine. */
#ifndef GYRE_CPU_VM_H
#define GYRE_CPU_VM_H

#include "backend/cpu/host.h"
#include "backend/cpu/nest.h"
#include "base/context.h"
#include "base/growable.h"

/* A plan that is ready to run. */
typedef struct cpu_code {
    gy_context *context;
    const plan *plan;
    machine_code emitted;
    int most_slots;       /* of any nest */
    profile_line **lines; /* by instruction; NULL if the context has no profile */
} cpu_code;

typedef struct cpu_run {
    const cpu_code *code;
    gy_context *context;

    reg *regs; /* a file for each thread if the plan forks */
    char *arena, *gemm_scratch;
    char *scratch; /* for maps: `scratch_bytes` for each thread */
    frame *frame;  /* for the routine of the whole plan */
    growable *buffers;
    void **retired; /* by buffer: what reserving replaced while it held an output */
    list_pool *lists;
    gy_tensor *tensors; /* scratch for a call_work */

    /* `host_begin` sets these for each call. */
    error *error;
    atomic_bool *cancel;
    host_side host;
} cpu_run;

/* One thread's view of a run. */
typedef struct machine {
    cpu_run *run;
    reg *regs;
    pool *pool;                       /* NULL in a forked loop, as all threads are busy */
    int worker;                       /* picks the scratch memory */
    int64_t first_row, end_row, rows; /* its share of each tensor; all of it is 0 to 1 of 1 */
    /* Unless NULL, work is only for the rows that are longer than `position`, or for the others. */
    const int64_t *lengths;
    int64_t position;
    bool finished;
} machine;

static inline bool row_is_chosen(const machine *m, int64_t row) {
    return (m->lengths[row] <= m->position) == m->finished;
}

static inline char *address_of(const reg *regs, const strided *at) {
    return regs[at->base].p + at->offset;
}

/* In registers, and in whole cache lines so that threads share none. */
static inline int64_t register_file_size(const plan *p) {
    return size_aligned(p->registers.count * (int64_t)sizeof(reg)) / (int64_t)sizeof(reg);
}

static inline int64_t scratch_bytes(const cpu_code *code) {
    return code->emitted.frame_bytes + (int64_t)code->most_slots * TILE_BYTES;
}

static inline void describe_tensor(gy_tensor *out, const reg *regs, const call_tensor *t) {
    out->dtype = t->dtype;
    out->shape.rank = t->rank;
    for (int i = 0; i < t->rank; i++) out->shape.dims[i] = regs[t->dims[i]].i;
    out->data = regs[t->base].p + t->offset;
}

/* Describes the tensors of `w` in the run's scratch. */
static inline const gy_tensor *describe_tensors(cpu_run *run, const reg *regs, const call_work *w) {
    for (int i = 0; i < w->count; i++) describe_tensor(&run->tensors[i], regs, &w->in[i]);
    return run->tensors;
}

/* ---- vm.c */

/* The `performer` for a plan's routine. */
const void *vm_perform(frame *f, const void *handed);

/* The back end's `call`. */
int64_t vm_call(void *state, run_io *io, int64_t steps, error *e);

/* The machine's share of a nest or a product. */
void run_share(const machine *m, const instruction *i);

/* The first row of a share, such that all shares have about as many trips to make. */
int64_t first_of_share(const int64_t *lengths, int64_t rows, int64_t trips, int part, int parts);

/* ---- tiles.c */

void run_tiled(const machine *m, const instruction *i);

/* ---- map.c, fold.c, product.c and padded.c */

void run_map(const machine *m, const nest *n);
void run_fold(const machine *m, const nest *n);

/* Whether the float operands of a check hold no NaN and no infinity. */
bool all_finite(const machine *m, const call_work *w);

/* For each thread: what the kernels need, and then room to gather the rows that are not padding. */
enum { PRODUCT_SCRATCH_BYTES = GEMM_SCRATCH_BYTES + GATHER_BYTES };

/* Does a product with `padding` and is true, unless every row is there. */
bool multiply_padded(const machine *m, const gemm_work *w, const gemm *g);

/* Does a product of two matrices for the machine's chosen rows, and is true, if gathering pays. */
bool run_gemm_gathered(const machine *m, const gemm_work *w);
bool multiply_chosen(const machine *m, const gemm_work *w, const gemm *g);

void run_gemm(const machine *m, const gemm_work *w);
void run_pack(const machine *m, const gemm_work *w);

static inline bool has_all_rows(const machine *m) { return m->end_row - m->first_row == m->rows; }

/* Where the machine's share of `total` things begins, or ends. */
static inline int64_t share_at(const machine *m, int64_t total, int64_t row) {
    return m->rows == 1 ? total * row : total / m->rows * row;
}

/* ---- profiling.c */

/* Takes memory from `a`, and leaves a failure there. */
bool attach_profile(cpu_code *code, arena *a);
int64_t operations_of(const reg *r, const instruction *i);

#endif
