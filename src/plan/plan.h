/* A plan is what every back end is given: a tree of steps over an array of slots. Scalars, sizes,
   strides and the places of tensors all live in slots, and constants are slots that are
   set beforehand. Order, fusion and memory are settled here; kernels and instructions are not. */
#ifndef GYRE_PLAN_PLAN_H
#define GYRE_PLAN_PLAN_H

#include "base/text.h"
#include "ops/ops.h"
#include "plan/nest.h"

typedef union slot {
    int64_t i;
    double f64;
    float f32;
    bool b;
    char *p;
    list *list;
} slot;

/* What a slot holds. The VM need not know, but C does. */
typedef struct slot_info {
    enum { HOLDS_NUMBER, HOLDS_ADDRESS, HOLDS_LIST } holds;
    gy_dtype dtype; /* of the number, or of the elements that `room` counts */
    bool constant, is_relocated;
    const struct gy_var
        *var; /* a constant address is that of this variable, or else of `literal` */
    const ir_value *literal;
    int64_t multiple; /* a size is known to be a multiple of this, unless it is 0 */
    int64_t room;     /* if not 0, it points to this many elements that last only for the call */
} slot_info;

/* Holds the address of the slots, so that a scalar can be read as a tensor. */
enum { SLOT_SELF = 0 };

/* The slot that a place is in, or 0 if it is in memory. */
static inline int slot_at(int base, int64_t offset) {
    return base == SLOT_SELF ? (int)(offset / (int64_t)sizeof(slot)) : 0;
}

/* ---- Steps */

typedef enum step_kind {
    /* These have `scalar`, whose operands are called a, b and c here. */
    STEP_MOVE,   /* to = a, which may be a list */
    STEP_APPLY,  /* to = op(a, b, c) */
    STEP_OFFSET, /* to = the place b * c bytes on from a */
    STEP_LOAD,   /* to = the element `offset` + b * c bytes on from a */
    STEP_STORE,  /* and the reverse */

    STEP_ALLOCATE,

    /* Tensor work. */
    STEP_NEST,
    STEP_PRODUCT,
    STEP_PACK,  /* a `product` whose b goes to c, in the layout that the back end likes best */
    STEP_CHECK, /* a `call` of the op's check */
    STEP_CALL,  /* and of its reference kernel */

    /* These have blocks. */
    STEP_LOOP,
    STEP_CASE,
    STEP_ROWS,

    /* These deal with the host, and all but the last two have `call`. */
    STEP_RECEIVE,   /* fills in its tensors' places and open sizes */
    STEP_SEND,      /* hands over a copy of its tensors */
    STEP_EXCHANGE,  /* receives its results, in return for the operands that follow them */
    STEP_OUTPUT,    /* notes where the results are */
    STEP_DECIDE,    /* the last chance to cancel the step; nothing from here on can fail */
    STEP_COMMITTED, /* its origin's variables have been written */
} step_kind;

typedef struct scalar_work {
    int to, in[3];
    typed_op op; /* only an APPLY has more than the type `to` */
    int64_t offset;
} scalar_work;

/* Points `to` at a buffer, which gets room for that many bytes. */
typedef struct allocation {
    int to, bytes, buffer;
    bool keeps; /* what the buffer holds */
} allocation;

/* c = addend + a b over `rank` axes, the last two of which are the matrices'. */
typedef struct product_work {
    gy_dtype dtype;
    int rank, dims[GY_MAX_RANK], k;
    bool packed, has_addend;
    strided a, b, addend, c;

    /* A PACK of a variable or a constant is skipped while the slot `version` holds the number that
       lies at the address in the slot `latest`. For other work, those are 0. */
    const struct gy_var *var;
    int version, latest;
} product_work;

/* The version of what never changes, as an address for `latest`. */
int64_t unchanging_version(void);

/* A dense tensor, or a list's slot. */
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

/* Makes trips while `index` is below `limit` and the bool `enter`, or after a trip `again`, is
   true. The index is set beforehand. In reverse, it counts down to 0. */
typedef struct loop_work {
    int index, limit, enter, again;
    bool reverse;
    int first_step; /* numbers the trips of the step loop in messages; 0 for any other loop */
} loop_work;

/* Runs its block on each part of `count` rows, in any order or all at once. See `ir_parts`. Each
   thread has its own copy of the slots and of the memory that belong to the block. */
typedef struct rows_work {
    int count, work;
    int64_t most, unit;
    int part, first, size; /* for the block to read */
} rows_work;

typedef struct step step;

struct step {
    step_kind kind;
    int number; /* counts the plan's steps in their order */
    const ir_node *origin;
    step *next, *outer; /* in its block, and the step which that belongs to */
    step **blocks;      /* the first step of each, or NULL for an empty one */
    int block_count;
    union {
        scalar_work scalar;
        allocation allocation;
        const nest *nest;
        const product_work *product;
        struct {
            const call_work *call;
            int result; /* the slot of a CALL's list, or the number of the input to RECEIVE */
        };
        loop_work loop;
        int selector; /* of a case, as in the IR */
        rows_work rows;
    };
};

static inline bool is_tensor_work(const step *s) {
    return s->kind >= STEP_NEST && s->kind <= STEP_CALL;
}

/* ---- The plan */

/* A slot that starts out as a place in the arena, or in each thread's own memory. */
typedef struct relocation {
    int slot;
    int64_t offset, bytes;
    bool is_local;
} relocation;

typedef struct plan_buffer {
    int64_t bound; /* on its bytes */
    bool is_local;
} plan_buffer;

typedef struct plan_variable {
    struct gy_var *var;
    int address; /* the one slot through which the plan reaches it */
    bool is_written;
} plan_variable;

typedef struct plan {
    arena arena;
    step *first;
    VEC(step *) steps; /* all of them, by number */

    VEC(slot) slots;
    VEC(slot_info) about;
    VEC(relocation) relocations;
    VEC(int) list_slots;
    VEC(const product_work *) kept_packs; /* those that have a `version` */
    int64_t arena_bytes, local_bytes;
    int most_tensors; /* of any call_work */
    bool multiplies, has_rows, has_lists_in_rows;

    /* The most that a call can need; INT64_MAX where there is no bound, as `unbounded` says. */
    VEC(plan_buffer) buffers;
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
    ir_machine machine;
    int longest_row;  /* in bytes, of a fold along the last axis that may join other work; or 0 */
    int pack_columns; /* a PACK needs room for so many more columns; with 0, there are none */
    bool has_fma;
} plan_target;

typedef struct plan_options {
    plan_target target;
    bool fuse, reuse, split;
} plan_options;

/* The plan points into the graph. Fill in `out->arena` and zero the rest; free it in any case. */
bool plan_build(plan *out, const ir_graph *g, plan_options options);

static inline bool plan_knows(const plan *p, int r) { return p->about.at[r].constant; }

static inline bool plan_knows_as(const plan *p, int r, int64_t n) {
    return plan_knows(p, r) && p->slots.at[r].i == n;
}

/* Lists the steps as text. */
void plan_print(const plan *p, text *out);

/* Checks what the back ends rely on. A failure is an internal error, which it leaves in `scratch`.
 */
bool plan_verify(const plan *p, arena *scratch);

/* Fails with a message that names what has no bound. */
bool plan_is_bounded(const plan *p, error *e);

/* What a queued host call takes besides its data, which is aligned like any allocation. */
static inline int64_t queued_call_bytes(int tensor_count) {
    return size_aligned((int64_t)(2 * sizeof(int64_t) + (size_t)tensor_count * sizeof(gy_field)));
}

#endif
