/* Failure, memory, made-up data and clocks for the benchmarks. */
#include "support.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    exit(1);
}

void require(const gy_context *context, gy_status status) {
    if (status != GY_OK) die("%s", context ? gy_context_message(context) : "out of memory");
}

gy_context *open_context(const gy_context_options *options) {
    gy_context *context;
    gy_status status = gy_context_new(options, &context);
    require(context, status);
    return context;
}

void *allocate(int64_t count, size_t size) {
    void *memory = calloc(count ? (size_t)count : 1, size);
    if (!memory) die("out of memory");
    return memory;
}

int64_t parse_count(const char *text) {
    char *end;
    errno = 0;
    long count = strtol(text, &end, 10);
    if (errno || *end || count < 1 || count > INT32_MAX)
        die("expected a number from 1 to %d, not \"%s\"", INT32_MAX, text);
    return count;
}

/* The splitmix64 finalizer. */
float *uniform(uint64_t seed, int64_t count) {
    float *values = allocate(count, sizeof *values);
    for (int64_t i = 0; i < count; i++) {
        uint64_t z = ((seed << 32) + 1 + (uint64_t)i) * UINT64_C(0x9E3779B97F4A7C15);
        z = (z ^ (z >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
        z = (z ^ (z >> 27)) * UINT64_C(0x94D049BB133111EB);
        values[i] = (float)((z ^ (z >> 31)) >> 40) / 0x1p23f - 1;
    }
    return values;
}

static void free_blocks(void *blocks) {
    for (void **block = blocks; *block; block++) free(*block);
    free(blocks);
}

/* Hosts take the batches in turn, so that together they have the rows of one global batch. */
static gy_status batch_rows(gy_context *context, const gy_input_context *input, void *rows,
                            gy_dataset **out) {
    (void)context;
    gy_status status = gy_dataset_copy(rows, out);
    if (status != GY_OK) return status;
    gy_dataset_batch(*out, input->batch_size, GY_OPTIONS(gy_batch_options, .drop_remainder = true));
    if (input->shards > 1) gy_dataset_shard(*out, input->shards, input->shard);
    return gy_dataset_repeat(*out, GY_ENDLESS);
}

gy_iterator *cycle_arrays(gy_context *context, int64_t batch, const gy_field *arrays,
                          int64_t count) {
    void **blocks = allocate(count + 1, sizeof *blocks);
    for (int64_t i = 0; i < count; i++) blocks[i] = arrays[i].tensor.data;
    gy_dataset *rows;
    require(context, gy_dataset_from_arrays(context, arrays, count, blocks, free_blocks, &rows));
    if (!batch) return cycle_dataset(context, rows);
    gy_iterator *iterator;
    require(context, gy_iterator_distribute(context, batch, batch_rows, rows, NULL, &iterator));
    gy_dataset_free(rows);
    return iterator;
}

gy_iterator *cycle_dataset(gy_context *context, gy_dataset *dataset) {
    if (gy_context_replica(context)) die("this workload's batches cannot be shared among replicas");
    gy_iterator *iterator;
    gy_dataset_repeat(dataset, GY_ENDLESS);
    require(context, gy_iterator_new(dataset, &iterator));
    gy_dataset_free(dataset);
    return iterator;
}

double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double median(double *values, int count) {
    qsort(values, (size_t)count, sizeof *values, ascending);
    return values[count / 2];
}
