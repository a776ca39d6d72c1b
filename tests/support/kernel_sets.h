/* For tests of the kernels: every set that this machine can run, and arrays that notice strays. */
#ifndef GYRE_TESTS_KERNEL_SETS_H
#define GYRE_TESTS_KERNEL_SETS_H

#include "backend/cpu/kernels/kernels.h"
#include "support/testing.h"

typedef struct tested_set {
    const kernel_set *kernels;
    int64_t size;   /* of an element */
    double epsilon; /* the gap between 1 and the next number */
    char name[32];
} tested_set;

/* Runs the tests for each set, with its `tested_set` as their state. Returns main's status. */
int run_on_each_set(const struct CMUnitTest *tests, size_t count);

/* Memory between two pages that fault, which catch the masked and vector accesses that sanitizers
   miss. The bytes around the array hold a pattern, which is a NaN in both float types. */
typedef struct fenced {
    void *data;
    size_t bytes;
    unsigned char *room;
    size_t room_bytes;
} fenced;

enum { FENCE_PATTERN = 0xff };

fenced fenced_new(size_t most_bytes);

/* Starts afresh with an array of that size, against the fence after it or the one before. */
void *fenced_place(fenced *f, int64_t bytes, bool at_end);

/* Fails the test if anything near the array was written. */
void fenced_check(const fenced *f);
void fenced_free(fenced *f);

/* Elements of 1 (unsigned), 4 or 8 bytes, as doubles. */
double element_get(const void *array, int64_t size, int64_t i);
void element_set(void *array, int64_t size, int64_t i, double value);

/* Uniform in [-1, 1), advancing `state`. */
double next_uniform(uint64_t *state);

#endif
