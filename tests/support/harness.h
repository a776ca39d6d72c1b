/* Assertions on a function, each made in every mode of its trial:

       assert_gives(TRIAL(cube, TENSORS(REALS(1, 2))), TENSORS(REALS(1, 8)));
       assert_derivatives(TRIAL(cube, TENSORS(REALS(1, 2))), 2);
       assert_fails(TRIAL(cube, TENSORS(SCALAR(GY_BOOL, 1))), GY_INVALID, "mul", "bool");

   Every compiled call is made twice from the same variables. The second must give the same values
   and allocate nothing, as must the first of a reserved run. */
#ifndef GYRE_TESTS_HARNESS_H
#define GYRE_TESTS_HARNESS_H

#include "support/runner.h"

/* Opens a `gy_fn`, which need not use all of `t`, `in` and `user`. */
#define FN(name)                                                                                   \
    static gy_value name(gy_trace *t __attribute__((unused)), gy_value in __attribute__((unused)), \
                         void *user __attribute__((unused)))

/* Runs `mode` over the modes in a set. */
#define FOR_EACH_MODE(mode, set) for (int mode = (set) & -(set); mode; mode = next_mode(set, mode))
int next_mode(int set, int mode);

/* The modes give the same outputs and leave the same variables. Returns the first one's. */
outcome assert_modes_agree(trial c);

/* They agree, and the outputs are these, in the order of their leaves. */
void assert_gives(trial c, tensors expected);

/* The same for one call of a runner. */
void assert_call_gives(runner *r, tensors inputs, tensors expected);

/* The first `order` derivatives of all f64 outputs by all f64 inputs match central differences. */
void assert_derivatives(trial c, int order);

/* A trial that gives a tuple with the gradient, by each input, of a weighted sum of the float
   outputs of `c`. Element i of leaf k has the weight cos(i + 2k), so a lone scalar has 1. */
trial gradient_of(trial c);

/* Tracing, compiling or running fails so, with a message that holds each of the phrases. */
#define assert_fails(c, status, ...)                                                               \
    assert_fails_with(c, status, (const char *const[]){__VA_ARGS__, NULL})
void assert_fails_with(trial c, gy_status status, const char *const *phrases);

/* A trace in a context of its own, which goes when the trace is freed. */
gy_trace *lone_trace(bool eager);

/* Checks the trace's error, and frees the trace. */
#define assert_trace_failed(t, status, ...)                                                        \
    assert_trace_failed_at(__FILE__, __LINE__, t, status, (const char *const[]){__VA_ARGS__, NULL})
void assert_trace_failed_at(const char *file, int line, gy_trace *t, gy_status status,
                            const char *const *phrases);

#endif
