/* What the two searches for a minimum share: their common options, and the result with its
   derivatives. */
#ifndef GYRE_SOLVERS_OPTIMUM_H
#define GYRE_SOLVERS_OPTIMUM_H

#include "solvers/problem.h"

typedef struct minimisation {
    problem p;
    gy_value (*objective)(const problem *p, gy_value x); /* the scalar at a flat x */
    gy_value lower, upper;                               /* both [n], or both None */
    gy_value limit, tolerance;
    bool has_hessian;
} minimisation;

/* Where a search has ended. */
typedef struct ending {
    gy_value x, value, converged, iterations;
} ending;

/* Checks these options, and sets their fields. A tolerance of None means `usual`. */
void optimum_set_options(minimisation *m, gy_value tolerance, double usual, gy_switch hessian);

/* The objective at x, and its gradient. */
gy_value optimum_evaluate(const minimisation *m, gy_value x, gy_value *gradient);

/* The dict that gyre/solvers.h describes. It ends the problem. */
gy_value optimum_result(const minimisation *m, ending found);

#endif
