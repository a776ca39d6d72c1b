/* Small datasets for tests, and their elements as text. */
#ifndef GYRE_TESTS_DATASETS_H
#define GYRE_TESTS_DATASETS_H

#include <stdatomic.h>

#include "support/tensors.h"

/* Both arguments for a list: LIST(gy_bucket, {4, 2}, {GY_ANY, 1}). */
#define LIST(type, ...) (const type[]){__VA_ARGS__}, GY_COUNT(type, __VA_ARGS__)
#define FIELDS(...) LIST(gy_field, __VA_ARGS__)

/* A context of one thread, which the caller frees. `allocator` may be NULL. */
gy_context *seeded_context(uint64_t seed, const gy_allocator *allocator);

/* One that lasts until the process ends. */
gy_context *shared_context(void);

/* Watches, and can spoil, a callback's work. */
typedef struct probe {
    int64_t length;
    bool ragged;
    _Atomic int64_t calls;
    int64_t fail_every; /* if not 0, each call of such a number gives GY_IO_ERROR */
} probe;

/* The i64 scalars 0, 1, ... at the path ""; or if ragged, vectors at "x", of which number i holds i
   and has ragged_length(i) entries. `length` is at most 1000. NULL if memory runs out. */
gy_dataset *numbers_in_memory(gy_context *context, int64_t length, bool ragged);
gy_dataset *numbers_by_callback(gy_context *context, probe *p);

/* 1 4 2 0 3, and again. */
int64_t ragged_length(int64_t i);

/* Frees the dataset. */
gy_iterator *iterate(gy_dataset *d);

/* Up to `limit` elements, such as "[0 1] [2]"; or with several leaves "0,5 1,6". Fails the test on
   any status but the end, and on an element that is not as the spec says. The text is lasting. */
const char *read_text(gy_iterator *it, int64_t limit);
const char *fields_text(const gy_field *fields, int64_t count);

/* All the elements; their number must be the dataset's length, if it has one. Frees the dataset. */
const char *dataset_text(gy_dataset *d);

/* Such as "x:i64[?<=4] y:f32[]". */
const char *spec_text(const gy_iterator *it);
const char *dataset_spec_text(const gy_dataset *d);

/* A copy of the position, which is lasting. */
gy_tensor saved_position(gy_iterator *it);

/* The call, on something made from the shared context, fails so and with these phrases. */
#define assert_refused(call, status, ...)                                                          \
    (assert_int_equal(call, status),                                                               \
     assert_mentions(gy_context_message(shared_context()), __VA_ARGS__))

#endif
