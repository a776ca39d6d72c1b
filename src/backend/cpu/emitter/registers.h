/* Who is in which register, as code is written from top to bottom. When none is free, the value
   whose next use is farthest makes room, and waits in the frame. */
#ifndef GYRE_CPU_EMITTER_REGISTERS_H
#define GYRE_CPU_EMITTER_REGISTERS_H

#include "backend/cpu/emitter/lifetimes.h"
#include "backend/cpu/emitter/target.h"

enum { BANKS = 2, BANK_SIZE = 32 }; /* the integer registers, and the vector ones */

typedef struct occupancy {
    ref of[BANKS][BANK_SIZE];
} occupancy;

typedef struct home {
    int reg;
    int offset;    /* in the frame, or 0; of a vector constant, in the code */
    bool is_saved; /* it can be loaded from there */
} home;

/* Each trip starts with the same values in the same registers, and so does what follows it. */
typedef struct loop_head {
    int start, end;
    occupancy wanted;
} loop_head;

typedef struct allocator {
    code *code;
    const target *target;
    const body *body;
    lifetimes lives;
    home *homes; /* by node */
    occupancy now;
    uint32_t locked[BANKS]; /* hold operands of the node at hand */
    VEC(int) free_offsets;
    int frame_bytes;
    int at;                /* the position of that node */
    const loop_head *loop; /* the innermost around it, or NULL */
} allocator;

/* Also puts the body's vector constants in the code. */
bool allocator_init(allocator *a, code *c, const target *t, const body *b);

static inline const body_node *node_at(const allocator *a, int position) {
    return &a->body->nodes.at[a->lives.order.at[position]];
}

/* Where the value is, without moving it. */
location whereabouts(const allocator *a, ref x);

/* Whether an operand that can be read from memory had best be left there. */
bool stays_in_memory(allocator *a, ref x);

/* Brings an operand into a register, which it keeps up to `give_register` or `move_on`. */
int use(allocator *a, ref x);

/* A register for the value of the node at hand. It takes `heir`'s, if that is used no more. */
int give_register(allocator *a, ref x, ref heir);

/* Frees what the node at hand was the last to use, and goes to the next. */
void move_on(allocator *a);

/* Empties all registers. */
void vacate(allocator *a);

/* At a P_LOOP: decides what its trips find in registers. */
void plan_loop(allocator *a, loop_head *loop);

/* Moves all to where the loop wants it. The carries get their first or their next values. */
void arrive(allocator *a, const loop_head *loop, bool is_first);

#endif
