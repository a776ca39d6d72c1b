/* A plan: straight-line code with jumps, over a file of registers. Scalars, sizes, strides and
   addresses all live in registers, and constants are registers that are set beforehand. Kernels and
   the place of every tensor are settled here, so that running a plan takes no decisions. */
#ifndef GYRE_PLAN_PLAN_H
#define GYRE_PLAN_PLAN_H

#include "backend/cpu/kernels/kernels.h"
#include "ops/ops.h"
#include "plan/nest.h"

typedef union reg {
    int64_t i;
    double f64;
    float f32;
    bool b;
    char *p;
    list *list;
} reg;

/* What a register holds. The VM need not know, but C does. */
typedef struct reg_info {
    enum { HOLDS_NUMBER, HOLDS_ADDRESS, HOLDS_LIST } holds;
    gy_dtype dtype; /* of the number, or of the elements that `room` counts */
    bool constant;
    const struct gy_var *var; /* a constant address is that of this, or else of the next */
    const ir_value *literal;
    int64_t room; /* if not 0, it points to this many elements that last only for the call */
} reg_info;

/* Holds the address of the register file, so that a scalar can be read as a tensor. */
enum { REG_SELF = 0 };

/* The register that a place is in, or 0 if it is in memory. */
static inline int register_at(int base, int64_t offset) {
    return base == REG_SELF ? (int)(offset / (int64_t)sizeof(reg)) : 0;
}

/* With fewer, a product is better shared by columns, so that each core holds part of the weights.
 */
enum { ROWS_PER_THREAD = 4 };

/* Below, o, a, b and c are the registers that an instruction names. */
typedef enum opcode {
    I_MOVE, /* o = a */
    I_ADD_F32,
    I_SUB_F32,
    I_MUL_F32,
    I_DIV_F32, /* o = a . b */
    I_ADD_F64,
    I_SUB_F64,
    I_MUL_F64,
    I_DIV_F64,
    I_ADD,
    I_SUB,
    I_MUL,      /* the same for i64, wrapping */
    I_SIZE_MUL, /* o = a * b, saturating */
    I_SCALAR,   /* o = kernel(a, b, c) */
    I_OFFSET,   /* o = a + b * c, an address */
    I_LOAD_1,
    I_LOAD_4,
    I_LOAD_8, /* o = that many bytes at a + n + b * c */
    I_STORE_1,
    I_STORE_4,
    I_STORE_8, /* and the reverse */

    I_JUMP,       /* go to n */
    I_UNLESS,     /* go to n unless a */
    I_UNLESS_IS,  /* go to n unless a == b */
    I_ENTER,      /* go to n unless a and b > 0 */
    I_NEXT,       /* o += 1; go to n if a and o < b, unless cancelled */
    I_PREVIOUS,   /* o -= 1; go to n if o >= 0, unless cancelled */
    I_IF_CHANGED, /* o = the version of the variable at a; go to n if it was that already */
    I_FORK,       /* run the b trips up to n on several threads, each with a share of the a rows */

    /* Up to I_END, tensor work covers only some of the c rows, by their lengths at a + n. */
    I_ACTIVE_ROWS,   /* those that are longer than b */
    I_FINISHED_ROWS, /* the others */

    I_END,

    I_BY_ROWS,   /* run a loop that forks or chooses rows, up to the I_END before n */
    I_MOVE_LIST, /* o = a, where each holds a reference */
    I_ALLOCATE,  /* o = the address of buffer n, which gets room for a bytes */
    I_GROW,      /* the same, keeping what the buffer holds */

    /* A nest or a product goes by tiling number a - 1, unless a is 0. */
    I_NEST,  /* a nest */
    I_GEMM,  /* a gemm_work */
    I_PACK,  /* a gemm_work: b goes to c in the layout of the kernels */
    I_CHECK, /* a call_work: the op's `check` */
    I_EVAL,  /* a call_work: its reference kernel */

    /* backend/cpu/host.h has the host's side of these. */
    I_RECEIVE, /* a call_work: fills in its results' addresses and open sizes; o numbers an input */
    I_SEND,    /* a call_work: hands over a copy of its tensors */
    I_EXCHANGE,  /* a call_work: its results as for I_RECEIVE, and then its operands */
    I_OUTPUT,    /* a call_work: notes where the results are */
    I_DECIDE,    /* the last chance to cancel the step */
    I_COMMITTED, /* the commit_targets have been written */
} opcode;

static inline bool is_tensor_work(opcode op) { return op >= I_NEST && op <= I_EVAL; }

typedef struct instruction {
    opcode op;
    int o, a, b, c;
    union {
        int64_t n;
        const void *work;
        op_map kernel;
    };
} instruction;

/* Which matrix has a row for each trip and row of a ragged loop, of which only some are there. */
typedef enum padding {
    PADDING_NONE,
    PADDING_IN_A, /* the others count as zeros */
    PADDING_IN_B, /* the same, and a's columns for them are not read either */
    PADDING_IN_C, /* nothing will read the others */
} padding;

/* Rows are gathered a block at a time, into this much room for each thread. */
enum { GATHER_BYTES = 512 * 1024, LEAST_ROW_WORK = 4096 /* multiply-adds */ };

/* For a row that meets an `other` by n matrix. */
static inline bool gathering_pays(int64_t other, int64_t n, int element_size) {
    enum { FEWEST_ROWS = 12 };
    return other >= 2 && n >= 2 && size_mul(other, n) >= LEAST_ROW_WORK &&
           size_add(other, n) <= GATHER_BYTES / FEWEST_ROWS / element_size;
}

/* c = addend + a b over `rank` axes, the last two of which are the matrices'. */
typedef struct gemm_work {
    const kernel_set *kernels;
    int rank, dims[GY_MAX_RANK], k, element_size;
    bool packed, has_addend;
    strided a, b, addend, c;
    padding padding;
    strided lengths;
    int length_count;
} gemm_work;

/* Work whose first `rank` axes are those of a tensor that is cut into tiles. The `spare` cores
   whose tiles differ only on later axes, such as one that is summed over, divide those entries. */
typedef struct tiling {
    int rank, cut_rank, dims[GY_MAX_RANK], parts[GY_MAX_RANK], spare;
    bool direct; /* it reads the tensor itself */
} tiling;

/* A dense tensor, or a list's register. */
typedef struct call_tensor {
    gy_dtype dtype;
    int rank, dims[GY_MAX_RANK];
    int base;
    int64_t offset;
} call_tensor;

typedef struct call_work {
    const ir_node *node;
    call_tensor out;
    int count;
    call_tensor in[];
} call_work;

/* ---- The plan */

/* A register that starts out as an address in the arena. */
typedef struct relocation {
    int reg;
    int64_t offset;
} relocation;

/* For messages: the registers that number a loop's trips, and whether it forks. */
typedef struct loop_site {
    int index, first_step; /* the latter is -1 but for the step loop */
    const char *why_not_split;
    bool skips_rows;
} loop_site;

typedef struct plan_variable {
    struct gy_var *var;
    int address; /* the one register through which the plan reaches it */
    bool is_written;
} plan_variable;

typedef struct plan {
    arena arena;
    VEC(instruction) code;
    VEC(const ir_node *) origins; /* of each instruction; may be NULL */
    map loops;                    /* from a loop's node to its loop_site */

    VEC(tiling) tilings;

    VEC(reg) registers;
    VEC(reg_info) about;
    VEC(relocation) relocations;
    VEC(int) list_registers;
    int64_t arena_bytes;
    int most_tensors; /* of any call_work */
    bool multiplies, forks;

    /* The most that a call can need; INT64_MAX where there is no bound, as `unbounded` says. */
    VEC(int64_t) buffer_bounds;
    int64_t list_bound;
    const ir_node *unbounded;

    /* The summary, which is all that a program looks at. */
    const ir_graph *graph;
    VEC(const host_source *) inputs;
    const host_callback *outputs;
    VEC(plan_variable) variables;
    int64_t output_bound; /* the most bytes of any one output */
    int64_t queue_bound;  /* and of a step's host calls */
} plan;

/* What planning may know of a back end. */
typedef struct plan_target {
    int cores;
    int64_t cache_bytes; /* of each core's nearest cache */
    bool has_fma;
} plan_target;

typedef struct plan_options {
    cpu_isa isa;
    plan_target target;
    bool fuse, reuse, split, ragged;
} plan_options;

/* The plan points into the graph. Fill in `out->arena` and zero the rest; free it in any case. */
bool plan_build(plan *out, const ir_graph *g, plan_options options);

static inline bool plan_knows(const plan *p, int r) { return p->about.at[r].constant; }

static inline bool plan_knows_as(const plan *p, int r, int64_t n) {
    return plan_knows(p, r) && p->registers.at[r].i == n;
}

/* What an instruction from I_ADD_F32 to I_SCALAR computes. */
typed_op scalar_op_of(const plan *p, const instruction *i);

/* Scalars and tensors go through the same kernel, so a value does not depend on its shape. */
op_map kernel_for(cpu_isa isa, typed_op op);

/* Fails with a message that names what has no bound. */
bool plan_is_bounded(const plan *p, error *e);

/* What a queued host call takes besides its data, which is aligned like any allocation. */
static inline int64_t queued_call_bytes(int tensor_count) {
    return size_aligned((int64_t)(2 * sizeof(int64_t) + (size_t)tensor_count * sizeof(gy_field)));
}

#endif
