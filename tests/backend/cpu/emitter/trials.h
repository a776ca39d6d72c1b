/* Seeded trials of the emitter, on each instruction set that can run here. */
#ifndef GYRE_TESTS_EMITTER_TRIALS_H
#define GYRE_TESTS_EMITTER_TRIALS_H

#include <stdlib.h>

#include "base/cpu.h"
#include "support/testing.h"

/* Calls `trial` with `count` seeds for each set. For longer runs, the environment's GYRE_TRIALS
   replaces the count, GYRE_SEED is the first seed, and GYRE_ISA names the one set to try. */
void run_trials(int count, void (*trial)(cpu_isa isa, uint64_t *random));

/* Names the seed if the trial failed or crashed. It is a test's teardown. */
int report_trial(void **state);
#define TRIALS(test) cmocka_unit_test_teardown(test, report_trial)

uint64_t random_word(uint64_t *random);
static inline int64_t random_below(uint64_t *random, int64_t n) {
    return (int64_t)(random_word(random) % (uint64_t)n);
}

/* An ordinary element, or one at the edge of its type: a NaN, an infinity, a denormal, a zero of
   either sign, a tie, or about a power of two. */
uint64_t ordinary_bits(uint64_t *random, gy_dtype dtype);
uint64_t awkward_bits(uint64_t *random, gy_dtype dtype);

#endif
