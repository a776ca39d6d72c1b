/* Some of the programs, written again in C. */
#ifndef BENCH_LOSSES_H
#define BENCH_LOSSES_H

#include <gyre/gyre.h>

typedef struct program {
    const char *name; /* that of its Python form */
    /* `p` is the dict of parameters, and `data` the tuple of the other arguments. */
    gy_value (*loss)(gy_trace *t, gy_value p, gy_value data);
} program;

/* It ends with an entry that has no name. */
extern const program programs[];

#endif
