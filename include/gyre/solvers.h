/* Solvers for differential equations, minima and least squares. They are made of public ops, so
   they compile, batch under `gy_vmap` and export like any other code.

   The unknowns are a nest of float tensors of one type. If they are all literals, they take the
   type of f's result. f is traced several times, and must give the same result for the same
   argument. A solver that fails gives NaN in place of its answer and of the answer's derivatives.
   That is no error, so that other rows of a batch and an outer line search can go on.
   `check_numerics` sees only a solver's result, and not the points that it tried. In reverse mode,
   the derivatives of the whole call are NaN, even if the loss leaves the failed part out. */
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
   and may repeat. f returns a nest like y, and is never called outside the span of the times. It
   gets the time as a literal, so times in f64 keep their precision with an f32 state: time - 1.7e9
   is computed in f64, and time * y in f32.

   Returns a nest like y0, whose tensors have a new first axis with the state at each time. The
   steps depend only on the first and the last time, and outputs between them are interpolated, to
   fourth order or with `stiff` to third. The solver fails if the steps run out or shrink to the
   rounding of the time, or if a time or the first slope is not finite. The result then holds NaN
   from the first time that it could not reach.

   Derivatives by y0, by `times` and by whatever f captures are those of the accepted steps, with
   their sizes held fixed. A gradient keeps values for each step. The steps are short enough for a
   small change of the state as well as for the state itself, so the derivatives are accurate at an
   equilibrium too. Compiled code skips that extra work if it takes no derivative, except inside an
   optimisation or an RNN cell. */
GY_API gy_value gy_odeint(gy_trace *t, gy_fn f, gy_value y0, gy_value times, void *user,
                          const gy_odeint_options *options);

/* Both searches below return a dict:

       "x"           the minimum, as a nest like x0; NaN unless the search has converged
       "value"       the objective there; NaN unless the search has converged
       "converged"   a bool
       "iterations"  the number of steps that were accepted, as an i64
       "last"        the point where the search ended, converged or not; it has no gradient

   A search fails if its iterations run out, if no step helps although the gradient is not zero, or
   if its start is not finite. No test of convergence depends on the units of the objective.

   First and second derivatives of "x" and "value" by whatever f captures follow from the implicit
   function theorem. Higher ones are not finite, and x0 gets zero. They take the objective's dense
   Hessian, which must be invertible, apart from unknowns that the objective ignores. A compiled
   program computes it only if a derivative is asked for. The option `hessian` decides whether it is
   available. By default it is, except that an eager trace, which cannot wait to be asked, leaves it
   out for more than 32 unknowns. Without an invertible Hessian, "value" has its first derivative,
   which costs one gradient, and all other derivatives are not finite. */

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

/* Finds a local minimum of the smooth scalar f(x), from x0, by L-BFGS with projection onto the
   bounds. Where f or its gradient is not finite, the line search steps back.

   The search has converged after several steps in a row that each met the tolerance. Unless the
   gradient is small, it first tries much longer steps, in proportion to each unknown's size. If the
   iterations run out, it still counts as converged when each of the last six steps changed the
   unknowns by less than the square root of the tolerance, and f has levelled off or is
   vanishing. */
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
   by the method of Levenberg and Marquardt. It scales the unknowns by the Jacobian's columns and
   solves by QR, so their units do not matter.

   The search has converged when a full Gauss-Newton step meets the tolerance, or when no step that
   short helps and the residuals are nearly orthogonal to the Jacobian. It begins with short steps.
   If that search fails or takes 1,000 iterations, it starts again from x0 with longer steps. */
GY_API gy_value gy_least_squares(gy_trace *t, gy_fn residuals, gy_value x0, void *user,
                                 const gy_least_squares_options *options);

#endif
