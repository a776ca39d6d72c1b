/* What the emitter needs of an instruction set: how to spell each primitive, once its operands have
   been given registers. Integer and vector registers are numbered apart, each from 0.

   A routine is a C function of three pointers. It keeps them in registers of their own. */
#ifndef GYRE_CPU_EMITTER_TARGET_H
#define GYRE_CPU_EMITTER_TARGET_H

#include "backend/cpu/emitter/body.h"
#include "backend/cpu/emitter/routine.h"
#include "base/cpu.h"

/* The bytes of all the routines of a program, with each one's constants in front of it. */
typedef struct code {
    arena *arena;
    VEC(uint8_t) bytes;
    int pool;        /* where the current routine's constants start */
    int saver;       /* for the target: where the code of `begin` starts */
    bool is_too_far; /* set by the target, if a jump or a constant is out of its reach */
} code;

static inline void put_byte(code *c, unsigned byte) {
    if (c->bytes.count < c->bytes.capacity)
        c->bytes.at[c->bytes.count++] = (uint8_t)byte;
    else
        VEC_PUSH(c->arena, c->bytes, (uint8_t)byte);
}

/* The low `count` bytes, least first. */
static inline void put_bytes(code *c, uint64_t bits, int count) {
    for (int i = 0; i < count; i++) put_byte(c, (bits >> 8 * i) & 0xff);
}

enum { NO_REGISTER = -1 };

typedef struct location {
    enum {
        IN_REGISTER,
        IMMEDIATE, /* the integer n */
        IN_MEMORY, /* at reg + index + n, where n is within 2^30 and the index may be NO_REGISTER */
        IN_POOL,   /* n bytes from the start of the code, and aligned to its size */
    } kind;
    int reg, index;
    int64_t n;
} location;

static inline location in_register(int r) { return (location){IN_REGISTER, r, NO_REGISTER}; }
static inline location immediate(int64_t n) { return (location){IMMEDIATE, .n = n}; }
static inline location in_memory(int base, int64_t n) {
    return (location){IN_MEMORY, base, NO_REGISTER, n};
}

/* The lanes of a register beyond a value's own may hold anything. */
typedef struct target {
    int vector_bytes;
    uint32_t integers, vectors; /* a bit for each register that may be given out */
    uint32_t wide_vectors;      /* the same, for values that fill a vector */
    int arguments[ARGUMENT_COUNT];
    int result; /* an integer register that is never given out */

    /* A bit for each operand that may be in memory, one at a time. Such a read takes the operand's
       own bytes, but at least 16 unless the node is a P_SPLAT. */
    unsigned (*reads_memory)(const body_node *n);

    /* Any primitive from P_ADD to P_CONVERT. The result may take any operand's register. The second
       of two operands of an integer op may be an immediate. */
    void (*compute)(code *c, const body_node *n, int to, const location *in);

    /* These two touch exactly the value's bytes, and leave the outcome of `compare` alone. */
    void (*load)(code *c, form f, int to, location from); /* from anywhere, a register included */
    void (*store)(code *c, form f, location to, int from);

    void (*compare)(code *c, int a, location b);

    /* A jump if that held in the latest comparison. Returns what `aim` needs to finish it. */
    int (*branch)(code *c, relation when);
    void (*aim)(code *c, int branch, int destination);

    /* Once, ahead of all routines: what their calls share. */
    void (*begin)(code *c, const struct target *t);

    /* The start of a routine, and its end, which returns `result`. */
    void (*enter)(code *c);
    void (*leave)(code *c);

    /* result = function(argument 1, n). Unless it `preserves`, all other registers that can be
       given out are lost. */
    void (*call)(code *c, uintptr_t function, int64_t n, bool preserves);
} target;

/* NULL if this build has none for that instruction set. x86.c or arm.c defines it. */
#if defined(__x86_64__) || defined(__aarch64__)
const target *target_for(cpu_isa isa);
#else
static inline const target *target_for(cpu_isa isa) { return (void)isa, NULL; }
#endif

/* ---- encode.c */

/* Appends the routine, and returns where it starts. Raises `*frame_bytes` to what it needs. */
int encode(code *c, const target *t, const body *b, performer perform, int64_t *frame_bytes);

#endif
