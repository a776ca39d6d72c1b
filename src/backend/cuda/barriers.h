/* Finds where a team must wait: between two accesses to the same memory by different threads, if
   either of them writes. */
#ifndef GYRE_CUDA_BARRIERS_H
#define GYRE_CUDA_BARRIERS_H

#include "plan/plan.h"

/* All memory that a kernel writes is laid along one line. This is a stretch of it, which may be
 * empty. */
typedef struct stretch {
    int64_t begin, end;
} stretch;

typedef struct barriers {
    const plan *plan;
    arena *arena;
    stretch *reach; /* by slot: all that it may ever point into */
    bool *before;   /* by step: whether a barrier precedes it */
} barriers;

/* A failure is left in the arena. */
barriers barriers_place(const plan *p, arena *a);

/* Whether the step, or any within it, may write where the slot points. */
bool may_write(const barriers *b, const step *s, int address);

#endif
