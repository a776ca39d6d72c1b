/* Checks the arguments of layers, losses, cells and optimizers. Each check takes `op`, the name of
   the function that the user called, so that a message names that rather than one of the ops that
   it is made of. */
#ifndef GYRE_NN_ARGUMENTS_H
#define GYRE_NN_ARGUMENTS_H

#include "base/error.h"
#include "base/types.h"
#include "gyre/trace.h"

/* Fails the trace with "op: ...", unless it has failed already. Returns poison. */
gy_value nn_fail(gy_trace *t, const char *op, const char *format, ...) PRINTF_LIKE(3, 4);

/* The poison of a trace that has failed. */
gy_value nn_poison(gy_trace *t);

/* A shape as text for a message, as in "[32,?,8]". */
typedef struct nn_shape_text {
    char text[GY_MAX_RANK * 21 + 3];
} nn_shape_text;

nn_shape_text nn_describe(gy_shape shape);

static inline bool nn_is_none(gy_value x) { return gy_kind_of(x) == GY_KIND_NONE; }

/* False only if the shapes are known to differ while tracing. */
bool nn_shapes_agree(gy_shape a, gy_shape b);

/* The checks below are false if the trace has failed, now or earlier. */

/* `options_read`, into the struct `out`. */
bool nn_options(gy_trace *t, const char *op, void *out, size_t size, const void *options);

typedef enum nn_types { NN_ANY, NN_FLOATS, NN_INTEGERS, NN_BOOLS } nn_types;

/* Checks that x is a tensor of one of those types, with at least that many axes. */
bool nn_check_tensor(gy_trace *t, const char *op, const char *what, gy_value x, nn_types types,
                     int64_t least_rank);

/* Checks that x is a tuple of that many items. */
bool nn_check_tuple(gy_trace *t, const char *op, const char *what, gy_value x, int64_t count);

/* Checks that x holds floats, and that the size of its last axis is known while tracing. */
bool nn_check_features(gy_trace *t, const char *op, gy_value x, int64_t least_rank);

bool nn_check_name(gy_trace *t, const char *op, const char *name);
bool nn_check_positive(gy_trace *t, const char *op, const char *what, int64_t n);

/* Checks that a share, such as a dropout rate, lies in [0, 1). */
bool nn_check_share(gy_trace *t, const char *op, const char *what, double share);

/* `gy_ensure_shape`, with a message of ours where the sizes are known. */
gy_value nn_expect_shape(const char *op, const char *what, gy_value x, gy_shape shape);

/* Returns x, after checking that its shape is the beginning of `whole`. */
gy_value nn_expect_leading(const char *op, const char *what, gy_value x, gy_shape whole);

/* True where a sum of probabilities differs from 1 by more than rounding them would explain. NaN is
   left to show in the result. */
gy_value nn_is_not_one(gy_value sums);

/* Returns `lengths` as i64, after checking that it is a vector of `rows` integers. */
gy_value nn_expect_lengths(gy_trace *t, const char *op, gy_value lengths, int64_t rows);

#endif
