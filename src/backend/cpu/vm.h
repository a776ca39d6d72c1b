/* The insides of programs and runs, and the parts of the virtual machine. */
#ifndef GYRE_CPU_VM_H
#define GYRE_CPU_VM_H

#include "backend/cpu/nest.h"
#include "backend/cpu/run.h"
#include "plan/plan.h"
#include "trace/keeper.h"
#include "trace/settings.h"
#include "variables/draws.h"

struct gy_program {
    atomic_int references;
    gy_context *context;
    keeper *keeper;
    settler_vec settlers;
    assumption_vec assumptions;
    ir_graph *graph;
    plan plan;
    machine_code code;
    int most_slots;               /* of any nest */
    atomic_bool states_are_taken; /* by a run that keeps them in the variables */
    profile_line **lines;         /* by instruction; NULL if the context has no profile */
};

typedef struct growable {
    char *data;
    int64_t capacity;
} growable;

/* Keeps the first `kept` bytes. */
bool buffer_grow(growable *b, const gy_allocator *allocator, int64_t bytes, int64_t kept, error *e);

/* One thread's view of a run. */
typedef struct machine {
    gy_run *run;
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

struct gy_run {
    gy_program *program;
    gy_context *context;
    error error;
    bool is_running;
    unsigned long changes_seen; /* the context's `setting_changes` when the program was current */
    atomic_bool own_cancel, *cancel;
    cpu_float_mode host_mode, own_mode;

    reg *regs; /* a file for each thread if the plan forks */
    char *arena, *gemm_scratch;
    char *scratch; /* for maps: `scratch_bytes` for each thread */
    frame *frame;  /* for the routine of the whole plan */
    growable *buffers;
    void **retired; /* by buffer: what `gy_run_reserve` replaced while it held a result */
    list_pool *lists;

    struct input {
        gy_tensor tensor;
        bool bound;
        growable copy; /* of one of the run's own results */
    } * inputs;
    gy_tensor *tensors; /* scratch for a call_work */
    gy_field *outputs;
    int64_t output_count;
    growable queue; /* of host calls */
    int64_t queued;

    draw_lease draws;
    int counter_register; /* 0 if the program does not draw */
    bool has_variables;   /* for its kept states; any other run has them in `states` */
    char *states;
};

/* Callbacks run in the floating-point mode of the run's caller. */
static inline void use_host_mode(const gy_run *run) {
    cpu_switch_float_state(run->own_mode, run->host_mode);
}
static inline void use_own_mode(const gy_run *run) {
    cpu_switch_float_state(run->host_mode, run->own_mode);
}

static inline char *address_of(const reg *regs, const strided *at) {
    return regs[at->base].p + at->offset;
}

/* In registers, and in whole cache lines so that threads share none. */
static inline int64_t register_file_size(const plan *p) {
    return size_aligned(p->registers.count * (int64_t)sizeof(reg)) / (int64_t)sizeof(reg);
}

static inline int64_t scratch_bytes(const gy_program *p) {
    return p->code.frame_bytes + (int64_t)p->most_slots * TILE_BYTES;
}

/* ---- vm.c */

/* The `performer` for a plan's routine. */
const void *vm_perform(frame *f, const void *handed);

/* Runs a whole call. False after setting the run's error. */
bool vm_run(gy_run *run);

/* The machine's share of a nest or a product. */
void run_share(const machine *m, const instruction *i);

/* The first row of a share, such that all shares have about as many trips to make. */
int64_t first_of_share(const int64_t *lengths, int64_t rows, int64_t trips, int part, int parts);

/* ---- streams.c */

bool streams_open(gy_run *run);
void streams_close(gy_run *run);

/* Around the time in which the run may draw. */
void streams_resume(gy_run *run);
void streams_pause(gy_run *run);

/* Whether the run uses the variable itself, and not a copy. */
bool streams_share(const gy_run *run, const struct gy_var *var);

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

bool program_attach_profile(gy_program *p, error *e);
int64_t operations_of(const reg *r, const instruction *i);

/* ---- host.c */

/* Describes the tensors of `w` in the run's scratch. */
const gy_tensor *call_tensors_of(const machine *m, const call_work *w);
gy_tensor call_tensor_of(const reg *regs, const call_tensor *t);

bool run_source(const machine *m, const call_work *w, int input);
bool queue_host_call(const machine *m, const call_work *w);
void note_outputs(const machine *m, const call_work *w);
bool finish_step(gy_run *run, const commit_targets *targets);

#endif
