/* Checks a program: compiled against eager, eager gradients against finite differences, vmap
   against a loop, and jvp against reverse mode. */
#ifndef GYRE_TESTS_RANDOM_CHECK_H
#define GYRE_TESTS_RANDOM_CHECK_H

#include "random/program.h"

typedef enum fault {
    NO_FAULT,
    EAGER_FAILS,
    COMPILED_FAILS,
    RESULTS_DIFFER,
    GRADIENT_DIFFERS,
    MEMORY_MISUSED,
    CRASH,
} fault;

typedef struct verdict {
    fault fault;
    bool unsteady; /* results differed, but eager ones do too if the inputs are rounded otherwise */
    bool exported;
    int probes, skipped_probes;
    char message[1024];
} verdict;

/* With `exported`, also as exported code. Leaves much lasting memory behind. */
verdict check_program(const program *p, bool exported);

#endif
