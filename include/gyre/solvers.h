/* Solvers for differential equations, minima and least squares. They are made of public ops, so
   they compile, batch under `gy_vmap` and export like any other code.

   The unknowns are a nest of float tensors of one type. If they are all literals, they take the
   type of f's result. f is traced several times, and must give the same result for the same
   argument. A solver that fails gives NaN in place of its answer and of the answer's derivatives.
   That is no error, so that other rows of a batch and an outer line search can go on. */
#ifndef GYRE_SOLVERS_H
#define GYRE_SOLVERS_H

#include "gyre/trace.h"

typedef struct gy_odeint_options {
    size_t size;
    /* Each step keeps its error within atol + rtol |y|, in the root mean square. Each is a scalar
       or a nest like y0. Defaults: 1e-6 and 1e-8. */
    gy_value rtol, atol;
    gy_value maximum_steps;  /* an integer scalar; rejected steps count too. Default: 100,000 */
    int64_t gradient_memory; /* as for `gy_while` */
    /* Use the implicit method Rodas4, which solves with f's dense Jacobian, in place of the
       explicit fifth-order method of Tsitouras. */
    bool stiff;
    /* A positive scalar: no step is longer, so none can miss a pulse in f that lasts as long.
       Default: no limit. */
    gy_value maximum_step;
} gy_odeint_options;

/* Solves dy/dt = f((time, y)) from y0 at times[0]. The vector `times` must rise or fall throughout,
   and may repeat. Returns a nest like y0, whose tensors have a new first axis with the state at
   each time. They hold NaN from the first time that the solver could not reach.

   Derivatives by y0, by `times` and by whatever f captures are those of the accepted steps, with
   their sizes held fixed. The steps are short enough for a small change of the state as well as for
   the state itself, so the derivatives are accurate at an equilibrium too. */
GY_API gy_value gy_odeint(gy_trace *t, gy_fn f, gy_value y0, gy_value times, void *user,
                          const gy_odeint_options *options);

/* Both searches below return a dict:

       "x"           the minimum, as a nest like x0; NaN unless the search has converged
       "value"       the objective there; NaN unless the search has converged
       "converged"   a bool
       "iterations"  the number of steps that were accepted, as an i64
       "last"        the point where the search ended, converged or not; it has no gradient

   First and second derivatives of "x" and "value" by whatever f captures follow from the implicit
   function theorem. Higher ones are not finite. They take the objective's dense Hessian, which a
   compiled program computes only if a derivative is asked for. The option `hessian` decides whether
   it is available. By default it is, except that an eager trace, which cannot wait to be asked,
   leaves it out for more than 32 unknowns. Without it, "value" has its first derivative, and all
   other derivatives are not finite. */

typedef struct gy_lbfgs_options {
    size_t size;
    gy_value maximum_iterations; /* an integer scalar. Default: 200 */
    /* The search has converged when successive steps change each unknown by less than this share of
       its size, or f by less than the square of that share. Default: 1e-7, or 1e-4 in f32. */
    gy_value tolerance;
    /* Each is None, a scalar, or a nest like x0 whose leaves are None or broadcast to those of x0.
       f is only evaluated within them. An entry at a bound has the derivatives of that bound. */
    gy_value lower, upper;
    /* The number of past steps that estimate the curvature. By default that is 10, and up to 30 for
       between 6 and 1,000 unknowns. */
    int64_t history;
    gy_switch hessian;
} gy_lbfgs_options;

/* Finds a local minimum of the smooth scalar f(x), from x0. Where f or its gradient is not finite,
   the line search steps back. */
GY_API gy_value gy_lbfgs(gy_trace *t, gy_fn f, gy_value x0, void *user,
                         const gy_lbfgs_options *options);

typedef struct gy_least_squares_options {
    size_t size;
    gy_value maximum_iterations; /* an integer scalar. Default: 5,000 */
    /* The search has converged when a step changes each unknown by less than this share of its
       size. Default: 1e-10, or 1e-5 in f32. */
    gy_value tolerance;
    gy_switch hessian;
} gy_least_squares_options;

/* Finds a local minimum of half the sum of the squares of residuals(x), which is a nest of tensors,
   by the method of Levenberg and Marquardt. */
GY_API gy_value gy_least_squares(gy_trace *t, gy_fn residuals, gy_value x0, void *user,
                                 const gy_least_squares_options *options);

#endif
