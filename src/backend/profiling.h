/* Ties a plan's steps to the lines of its context's profile. */
#ifndef GYRE_BACKEND_PROFILING_H
#define GYRE_BACKEND_PROFILING_H

#include "base/profile.h"
#include "plan/plan.h"

/* Adds a remark on each of the plan's loops. */
bool profile_loops(profile *p, const plan *of, error *e);

/* The line for a step of tensor work; NULL on failure. */
profile_line *profile_line_of(profile *p, const step *s, error *e);

/* How much arithmetic the step does, given the values of the slots. */
int64_t operations_of(const slot *r, const step *s);

#endif
