/* One step of each method for differential equations. odeint.c chooses the steps. */
#ifndef GYRE_SOLVERS_ODE_METHODS_H
#define GYRE_SOLVERS_ODE_METHODS_H

#include "solvers/problem.h"

typedef struct equation {
    problem p;
    /* The solver's clock has no gradient. This is added to it for f: it is zero, but has the
       derivatives of the first time, so that all steps move with that. */
    gy_value shift;
} equation;

/* Where a step begins. */
typedef struct ode_point {
    gy_value time, y, slope;
    gy_value by_y, by_time; /* the slope's derivatives, which only the implicit method needs */
} ode_point;

typedef struct ode_step {
    gy_value y, slope; /* at its end */
    gy_value error;    /* [estimates, n], with their signs. The largest counts for each element. */
    /* [terms, n]. At the share s of the step,
       y = c0 + s (c1 + (1 - s) (c2 + s (c3 + (1 - s) c4))). */
    gy_value curve;
} ode_step;

typedef struct ode_method {
    int error_order; /* the estimate grows as this power of the step's size */
    int terms;       /* of the curve */
    /* Adds to a point what all steps from it share. May be NULL. */
    void (*prepare)(const equation *e, ode_point *from);
    /* The step to the time `end`, which may be earlier than the point's, or the same. */
    ode_step (*step)(const equation *e, const ode_point *from, gy_value end);
} ode_method;

extern const ode_method ode_tsitouras, ode_rodas;

/* f, on flat vectors. */
gy_value ode_slope(const equation *e, gy_value time, gy_value y);

#endif
