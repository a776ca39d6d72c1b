/* Places that move along an axis together, in code that is unrolled or is a loop. */
#ifndef GYRE_CPU_EMITTER_WALKS_H
#define GYRE_CPU_EMITTER_WALKS_H

#include "backend/cpu/emitter/body.h"
#include "plan/nest.h"

/* About how many nodes are unrolled, where a loop could do instead. Longer code no longer stays
   in the processor's cache of decoded instructions. */
enum { MOST_UNROLLED = 160 };

typedef struct extent {
    ref count;
    int64_t fixed;    /* or -1 */
    int64_t multiple; /* an open count is known to be a multiple of this */
} extent;

static inline extent fixed_extent(body *b, int64_t n) { return (extent){integer(b, n), n, 1}; }

typedef struct walk {
    int count;
    address at[NEST_MOST_ACCESSES];
} walk;

typedef struct stepper {
    void (*take)(void *user, const walk *w);
    void (*pause)(void *user); /* before and after the trip of a loop; may be NULL */
    void *user;
    int first_written; /* the places from this one on are stored to */
    int64_t each;      /* about the nodes of a step */
    int64_t together;  /* steps to a trip */
} stepper;

/* The places `count` strides on. */
walk walk_on(body *b, const walk *from, const ref *strides, ref count);

/* Opens a loop that stores to the places from `first_written` on, and gives its counter. */
ref open_walk(body *b, test enter, const walk *w, int first_written, ref first);

/* Takes that many steps, with each place its stride further in each. */
void walk_along(body *b, const walk *from, const ref *strides, extent count, const stepper *s);

#endif
