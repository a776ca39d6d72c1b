/* Calls of a program, eager or compiled, in a context of their own. */
#ifndef GYRE_TESTS_RANDOM_SESSION_H
#define GYRE_TESTS_RANDOM_SESSION_H

#include "random/program.h"
#include "support/exported.h"

/* A tensor for each source. Those of variables count only at the start of a session. */
typedef struct arguments {
    gy_tensor at[MAX_SOURCES];
} arguments;

typedef struct setting {
    bool eager, without_gradient;
    bool fast;           /* eager, but not on the reference kernels */
    bool open, reserved; /* as in support/runner.h */
    bool interpreted;    /* by the VM, with no machine code */
    bool exported;       /* it must be reserved; without bounds, the library stands in */
    const char *skip_passes;
    int threads;
    const char *device; /* NULL for the CPU */
} setting;

typedef struct session {
    const program *p;
    setting setting;
    counting_allocator memory;
    gy_context *context;
    gy_status compiled;
    gy_run *run;
    const gy_program *running; /* which the run keeps alive */
    exported_program *exported;
    bool reserved, reserving;
    uint64_t path; /* of the latest eager call */
} session;

/* The input symbols take their sizes from one seed, and the elements come from the other. */
arguments *random_arguments(const program *p, uint64_t size_seed, uint64_t data_seed);

/* A failure to compile shows in each call's outcome. */
session *session_new(const program *p, setting how, const arguments *first);
outcome session_call(session *s, const arguments *a);

/* Returns whether all memory came back. */
bool session_free(session *s);

#endif
