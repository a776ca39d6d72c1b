/* Runs a function of host tensors, eagerly or compiled, in a context of its own. */
#ifndef GYRE_TESTS_RUNNER_H
#define GYRE_TESTS_RUNNER_H

#include "support/allocator.h"
#include "support/tensors.h"

/* Bits, so that they make sets. "Open" inputs have GY_ANY for every size, and "plain" programs are
   compiled without any pass. A reserved run is an open one after `gy_run_reserve`, if that finds
   all the bounds it needs; each input may then be 2 larger on each axis. EAGER is the oracle, with
   the reference kernels, and FAST_EAGER is what users get. */
enum {
    EAGER = 1,
    FIXED_PLAIN = 2,
    FIXED = 4,
    OPEN_PLAIN = 8,
    OPEN = 16,
    RESERVED = 32,
    FAST_EAGER = 64,
    ANY_EAGER = EAGER | FAST_EAGER,
    ANY_FIXED = FIXED | FIXED_PLAIN,
    ANY_OPEN = OPEN | OPEN_PLAIN | RESERVED,
    COMPILED = ANY_FIXED | ANY_OPEN,
    EVERY_MODE = ANY_EAGER | COMPILED,
};

typedef struct trial {
    const char *file;
    int line;
    gy_fn fn; /* gets the inputs as a tuple */
    tensors inputs;
    void *user;
    int modes;        /* default: every one */
    bool broadcasts;  /* sizes of 1 stay fixed in open inputs */
    double tolerance; /* default: ROUNDING */
    bool training, check_numerics;
    uint64_t seed;
    int threads;       /* default: 1 */
    const char *label; /* for the message of a failure */
} trial;

/* TRIAL(fn, TENSORS(x, y), .user = &model) */
#define TRIAL(...) ((trial){__FILE__, __LINE__, __VA_ARGS__})
#define NO_INPUTS ((tensors){0})

/* Copies, in lasting memory. Slices come out dense, and None has no field. */
typedef struct outcome {
    gy_status status;
    const char *message;
    const gy_field *outputs, *variables;
    int64_t output_count, variable_count;
    int64_t allocations; /* made by `gy_run_call` */
} outcome;

typedef struct runner {
    trial trial;
    int mode;
    counting_allocator memory;
    gy_context *context;
    gy_status compiled;
    gy_run *run; /* NULL if eager, or if compiling failed */
    bool reserved;
} runner;

/* Compiles, unless the mode is eager. A failure shows in each call's outcome. */
runner *runner_new(trial c, int mode);

/* One step. Variables and the random stream go on from the one before. */
outcome runner_call(runner *r, tensors inputs);

const gy_field *copy_variables(gy_context *context, int64_t *count);

/* Fails the test if any memory is left. */
void runner_free(runner *r);

/* Fails the test, and names the trial and the mode. */
_Noreturn void fail_trial(const trial *c, int mode, const char *what, const char *detail);

#endif
