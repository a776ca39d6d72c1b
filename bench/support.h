/* What the benchmarks share. They are programs, so a failure prints its cause and exits. */
#ifndef BENCH_SUPPORT_H
#define BENCH_SUPPORT_H

#include <gyre/gyre.h>

_Noreturn void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Dies with the context's message unless the status is GY_OK. */
void require(const gy_context *context, gy_status status);

gy_context *open_context(const gy_context_options *options);

/* Zeroed memory, for `free`. */
void *allocate(int64_t count, size_t size);

/* A command-line argument as a positive number. */
int64_t parse_count(const char *text);

/* Values in [-1, 1), for `free`: the same as `uniform` in peers/workloads.py makes. */
float *uniform(uint64_t seed, int64_t count);

/* Endless passes over the whole batches of some arrays, in order; a `batch` of 0 gives single
   rows. The arrays come from `allocate`, and are freed with the iterator. Replicas share out
   each batch. */
gy_iterator *cycle_arrays(gy_context *context, int64_t batch, const gy_field *arrays,
                          int64_t count);

/* Endless passes over a dataset, which this frees. */
gy_iterator *cycle_dataset(gy_context *context, gy_dataset *dataset);

/* CYCLE_ARRAYS(context, 32, {"x", x}, {"y", y}). */
#define CYCLE_ARRAYS(context, batch, ...)                                                          \
    cycle_arrays(context, batch, (gy_field[]){__VA_ARGS__}, GY_COUNT(gy_field, __VA_ARGS__))

double seconds(void);

/* Sorts the values, of which there is an odd number. */
double median(double *values, int count);

#endif
