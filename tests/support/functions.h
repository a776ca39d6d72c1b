/* Small callbacks that many tests of loops and branches need. */
#ifndef GYRE_TESTS_FUNCTIONS_H
#define GYRE_TESTS_FUNCTIONS_H

#include "support/harness.h"

gy_value identity(gy_trace *t, gy_value in, void *user);
gy_value always(gy_trace *t, gy_value in, void *user);

/* These use the value that `user` points to. */
gy_value captured(gy_trace *t, gy_value in, void *user);
gy_value times_captured(gy_trace *t, gy_value in, void *user);

/* A while loop that only its limit stops. */
gy_value repeat(gy_trace *t, gy_value trips, gy_fn body, gy_value state, void *user);

gy_value total(gy_value x);
gy_value is_positive(gy_value x);

/* The trip counter as an f64. */
gy_value real_trip(gy_trace *t);

/* The scalar f64 variable of that name, which starts at `initial`. */
gy_var *real_variable(gy_trace *t, const char *name, double initial);

/* The variable of that name, as the call left it. */
gy_tensor variable_after(outcome o, const char *name);

#endif
