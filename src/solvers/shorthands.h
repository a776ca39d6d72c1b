/* Short compositions of ops, which keep the solvers' formulas readable. */
#ifndef GYRE_SOLVERS_SHORTHANDS_H
#define GYRE_SOLVERS_SHORTHANDS_H

#include "gyre/grad.h"
#include "gyre/nest.h"
#include "gyre/ops.h"
#include "gyre/slices.h"
#include "nn/arguments.h"

/* A literal in the trace of x. */
gy_value beside(gy_value x, double number);

gy_value scaled(gy_value x, double by);
gy_value plus(gy_value x, double number);
gy_value above(gy_value x, double limit);
gy_value below(gy_value x, double limit);

gy_value clipped(gy_value x, double low, double high);

/* x where the condition holds, and elsewhere the number. */
gy_value or_else(gy_value condition, gy_value x, double number);

gy_value all(gy_value conditions);
gy_value dot(gy_value a, gy_value b);

/* The gradient of the scalar y, which is zero if y does not depend on x. */
gy_value gradient_by(gy_value y, gy_value x);

/* x - x: it is zero, but has the derivatives of x. */
gy_value variation(gy_value x);

/* The Euclidean length along the first axis. Scaling keeps the squares from overflowing. */
gy_value length_of(gy_value x);

/* A loop's state is a struct of nothing but values. These turn it into a tuple and back. */
#define PACKED(t, state) gy_tuple(t, (const gy_value *)&(state), sizeof(state) / sizeof(gy_value))
#define UNPACK(state, tuple) unpack_values(&(state), sizeof(state), tuple)

void unpack_values(void *state, size_t size, gy_value tuple);

#endif
