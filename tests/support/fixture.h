/* Contexts, variables and iterators in a line each, for the tests of training. */
#ifndef GYRE_TESTS_FIXTURE_H
#define GYRE_TESTS_FIXTURE_H

#include "support/tensors.h"

/* The call gives that status. After a failure, the context's message holds each phrase. */
#define assert_done(context, call) assert_ends_at(__FILE__, __LINE__, context, call, GY_OK, NULL)
#define assert_ends(context, call, status, ...)                                                    \
    assert_ends_at(__FILE__, __LINE__, context, call, status,                                      \
                   (const char *const[]){__VA_ARGS__, NULL})
void assert_ends_at(const char *file, int line, const gy_context *context, gy_status actual,
                    gy_status expected, const char *const *phrases);

/* With one thread. The allocator may be NULL. */
gy_context *small_context(const gy_allocator *allocator);

gy_var *variable_of(gy_context *context, const char *name, gy_tensor value);

/* The first element of a variable. */
double value_of(gy_context *context, const char *name);

/* Both have the same variables. A tolerance of 0 asks for the same bits. */
void assert_same_variables(gy_context *a, gy_context *b, double tolerance);

/* Gives `passes` passes over the rows: in batches, or one by one if `batch_size` is 0. */
gy_iterator *iterator_over(gy_context *context, gy_tensor rows, int64_t batch_size, int64_t passes);

/* The f64 vector 1, 2, ..., count. */
gy_tensor counting_to(int64_t count);

#endif
