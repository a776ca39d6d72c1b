/* The live nodes of a body in order, and where each value is used. Positions count those nodes. */
#ifndef GYRE_CPU_EMITTER_LIFETIMES_H
#define GYRE_CPU_EMITTER_LIFETIMES_H

#include "backend/cpu/emitter/body.h"

typedef struct lifetime {
    int start; /* -1 for a constant or an argument */
    int end;   /* its last use, or the end of the outermost loop around that which it is not in */
    ref next_ended; /* another value with the same end */
    int *uses;      /* their positions in order, and then INT_MAX; NULL if it is not live */
    int use_count;
    ref carry; /* that it is the next value of, or 0 */
} lifetime;

/* A carry's operands count as used at the start and the end of its loop. */
typedef struct lifetimes {
    VEC(ref) order;
    lifetime *of; /* by node */
    ref *ended;   /* by position: the first value that ends there */
    int *repeat;  /* by position of a P_LOOP: that of its P_REPEAT */
} lifetimes;

bool lifetimes_find(lifetimes *l, const body *b);

/* Runs `x` over the carries of the loop that starts at that position. */
#define FOR_EACH_CARRY(x, l, b, loop)                                                              \
    for (ref x##_at = (loop) + 1, x; (b)->nodes.at[x = (l)->order.at[x##_at]].op == P_CARRY;       \
         x##_at++)

#endif
