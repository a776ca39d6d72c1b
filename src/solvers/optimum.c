/* Gives a minimum its derivatives, without differentiating the search.

   At a minimum the gradient g is zero, whatever the objective captures. Let H be the Hessian there,
   held constant. A step of Newton's method, x - H^-1 g(x), then leaves the value of x as it is, but
   makes one more order of its derivatives exact. Two such steps stand in for x wherever a
   derivative is taken, and a compiled program that takes none prunes them. */
#include "solvers/optimum.h"

#include <math.h>
#include <stdio.h>

#include "gyre/binding.h"
#include "gyre/control.h"
#include "gyre/linalg.h"
#include "solvers/shorthands.h"

/* The Hessian costs about three gradients for each unknown. Up to here that is no more than a
   typical search. */
enum { MOST_UNASKED = 32 };

void optimum_set_options(minimisation *m, gy_value tolerance, double usual, gy_switch hessian) {
    const problem *p = &m->p;
    if (hessian != GY_DEFAULT && hessian != GY_ON && hessian != GY_OFF)
        nn_fail(p->t, p->op, "hessian must be GY_DEFAULT, GY_ON or GY_OFF, not %d", (int)hessian);
    m->has_hessian = hessian ? hessian == GY_ON : !gy_trace_is_eager(p->t) || p->n <= MOST_UNASKED;

    tolerance = problem_scalar(p, "the tolerance", tolerance, usual, p->dtype);
    char message[80];
    (void)snprintf(message, sizeof message, "%s: the tolerance must lie in [0, 1)", p->op);
    gy_check(gy_and(gy_not(below(tolerance, 0)), below(tolerance, 1)), message);
    m->tolerance = gy_maximum(tolerance, gy_scalar(p->t, 4 * p->epsilon));
}

gy_value optimum_evaluate(const minimisation *m, gy_value x, gy_value *gradient) {
    gy_value value = m->objective(&m->p, x);
    *gradient = gradient_by(value, x);
    return value;
}

typedef struct curvature {
    const minimisation *m;
    gy_value x;
} curvature;

/* Reverse mode twice, since forward mode refuses an objective with a custom gradient. */
static gy_value hessian_row(gy_trace *t, gy_value unit, void *user) {
    (void)t;
    const curvature *at = user;
    gy_value x = gy_stop_gradient(at->x), gradient;
    optimum_evaluate(at->m, x, &gradient);
    return gy_stop_gradient(gradient_by(dot(gradient, unit), x));
}

/* Zero, with derivatives of zero up to that order. Those above it are not finite, so that they
   cannot be mistaken for exact ones. */
static gy_value exact_up_to(gy_value x, gy_value order) {
    return gy_pow(variation(x), plus(order, 0.5));
}

/* Returns `found` with stand-ins for x and the value that have two orders of derivatives. If H is
   singular, only the first derivative of the value is finite. */
static ending by_newton(const minimisation *m, ending found, gy_value x, gy_value is_free) {
    const problem *p = &m->p;
    gy_value identity = gy_identity(p->t, p->dtype, p->n), gradient, fixed = gy_stop_gradient(x);
    gy_value hessian = gy_map(p->t, hessian_row, identity, &(curvature){m, fixed}, NULL);
    /* An unknown that the objective ignores stays where it is, like one at a bound. */
    is_free = gy_and(is_free, gy_reduce_max(gy_not_equal(hessian, beside(x, 0)), GY_AXES(1)));
    hessian = gy_where(gy_and(is_free, gy_expand_dims(is_free, 1)), hessian, identity);
    gy_value is_regular = all(gy_is_finite(gy_solve(hessian, plus(gy_zeros_like(x), 1))));
    hessian = gy_where(is_regular, hessian, identity);

    /* The first step lowers the value by g H^-1 g / 2, which has no first derivative. */
    gy_value value = optimum_evaluate(m, x, &gradient);
    gradient = variation(or_else(is_free, gradient, 0));
    gy_value step = gy_solve(hessian, gradient);
    x = gy_straight_through(fixed, gy_sub(x, step));
    gy_value guard = exact_up_to(x, or_else(is_regular, problem_number(p, 2), 1));
    found.value =
        gy_add(gy_sub(value, scaled(dot(gradient, step), 0.5)), gy_reduce_sum(guard, NULL));

    optimum_evaluate(m, x, &gradient);
    x = gy_sub(x, gy_solve(hessian, or_else(is_free, gradient, 0)));
    found.x = gy_mul(gy_add(x, guard), or_else(is_regular, problem_number(p, 1), NAN));
    return found;
}

/* The same without H. As g is zero, the value's first derivative does not depend on how x moves. */
static ending by_envelope(const minimisation *m, ending found, gy_value x) {
    gy_value value = m->objective(&m->p, x);
    found.x = gy_add(found.x, scaled(value, NAN));
    found.value = gy_add(value, exact_up_to(value, beside(value, 1)));
    return found;
}

gy_value optimum_result(const minimisation *m, ending found) {
    const problem *p = &m->p;
    gy_trace *t = p->t;
    UNPACK(found, gy_stop_gradient(PACKED(t, found)));
    gy_value x = found.x, is_free = gy_bool(t, true);
    if (!nn_is_none(m->lower)) {
        gy_value at_lower = gy_less_equal(x, m->lower), at_upper = gy_greater_equal(x, m->upper);
        /* f may have infinite derivatives at a bound, as a root has at 0, and zero times those is
           NaN. So they are taken a rounding error inside it. */
        gy_value inset = plus(scaled(gy_abs(x), p->epsilon), p->dtype == GY_F32 ? 1e-14 : 1e-100);
        inset = gy_minimum(inset, gy_stop_gradient(gy_sub(m->upper, m->lower)));
        x = gy_where(at_lower, gy_add(m->lower, inset),
                     gy_where(at_upper, gy_sub(m->upper, inset), x));
        is_free = gy_not(gy_or(at_lower, at_upper));
    }
    ending surrogate = m->has_hessian ? by_newton(m, found, x, is_free) : by_envelope(m, found, x);
    x = gy_straight_through(found.x, surrogate.x);
    gy_value value = gy_straight_through(found.value, surrogate.value);

    /* A factor of NaN spoils the derivatives too, where a selection would make them zero. */
    gy_value factor = or_else(found.converged, problem_number(p, 1), NAN);
    problem_end(p);
    value = gy_mul(value, factor);
    return GY_DICT(t, {"x", problem_result(p, gy_mul(x, factor))},
                   {"value", p->literal ? gy_literal(value) : value},
                   {"converged", found.converged}, {"iterations", found.iterations},
                   {"last", problem_result(p, found.x)});
}
