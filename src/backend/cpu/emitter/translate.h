/* What the parts share that turn a plan's instructions into a body.

   The routine of a whole plan takes the VM's registers, a frame and the arena. It keeps all state
   where the VM does, so it can hand any instruction over. Tensor work whose sizes are fixed and too
   small for threads is done in place. The rest is handed over, and then each map has a routine of
   its own. */
#ifndef GYRE_CPU_EMITTER_TRANSLATE_H
#define GYRE_CPU_EMITTER_TRANSLATE_H

#include "backend/cpu/emitter/ops.h"
#include "backend/cpu/emitter/routine.h"

enum { ARGUMENT_REGISTERS, ARGUMENT_FRAME, ARGUMENT_ARENA };

/* About how many nodes are unrolled, where a loop could do instead. Longer code no longer stays
   in the processor's cache of decoded instructions. */
enum { MOST_UNROLLED = 160 };

typedef struct translator {
    body *b;
    const plan *plan;
    cpu_isa isa;
    int vector_bytes;

    struct origin {
        int root;       /* of an address: the register that it was computed from */
        int64_t offset; /* in the arena, if it is a fixed place there; else -1 */
    } * origins;        /* by register */
    int *labels;        /* by instruction: 1 more than its label, if a jump goes there */
    VEC(const loop_site *) loops;
    bool *is_inlined; /* by instruction */
} translator;

static inline int vector_bytes_of(cpu_isa isa) { return 4 * kernels_for(isa, GY_F32)->lanes; }

/* A fixed size, or -1. */
static inline int64_t fixed_size(const translator *t, int r) {
    return plan_knows(t->plan, r) ? t->plan->registers.at[r].i : -1;
}

/* The lanes of the widest vector that is no longer than `count`. */
static inline int lanes_within(int64_t count, int most) {
    while (most > count) most /= 2;
    return most;
}

/* ---- state.c */

bool translator_init(translator *t, body *b, arena *a, const plan *p, cpu_isa isa);

ref read_register(translator *t, int r, gy_dtype dtype);
void write_register(translator *t, int r, gy_dtype dtype, ref value);
static inline ref read_integer(translator *t, int r) { return read_register(t, r, GY_I64); }

/* That of a place, which may be a register. */
address locate(translator *t, int base, int64_t offset);

ref stride_bytes(translator *t, int stride, gy_dtype dtype);

/* Has the VM do the instruction, if the test holds. */
void hand_over(translator *t, test when, const instruction *i);

/* Places that move along an axis together. */
typedef struct walk {
    int count;
    address at[NEST_MOST_ACCESSES];
} walk;

typedef struct stepper {
    void (*step)(void *user, const walk *w);
    void (*pause)(void *user); /* before and after the trip of a loop; may be NULL */
    void *user;
    int first_written; /* the places from this one on are stored to */
    int64_t each;      /* about the nodes of a step */
    int64_t together;  /* steps to a trip */
} stepper;

/* Takes `count` steps, unrolled or in a loop, with each place its stride further in each. */
void walk_along(body *b, const walk *from, const ref *strides, int64_t count, const stepper *s);

/* ---- Each of these translates the work and is true, or adds nothing that has an effect. */

bool translate_map(translator *t, const nest *n);
bool translate_fold(translator *t, const nest *n);
bool translate_product(translator *t, const gemm_work *w);
bool translate_call(translator *t, const instruction *i); /* of a check or a reference kernel */

/* ---- fold.c */

/* The first `count` of that many lanes are loaded, and the rest are the scalar `filler`. */
ref load_padded(body *b, address at, ref stride, int lanes, int64_t count, ref filler);

/* Combines all lanes as `vec_fold` does. */
ref fold_lanes(translator *t, typed_op op, ref x);

/* ---- flow.c */

void translate_plan(translator *t);

/* ---- rectangle.c */

/* The routine for a map that the VM runs. Fills in the map's `code`, all but for `run`. */
bool translate_rectangle(translator *t, const nest *n);

#endif
