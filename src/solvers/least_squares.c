/* Minimises a sum of squares by the method of Levenberg and Marquardt, in More's form (1978): each
   step minimises the linearised residuals within a trust region, whose axes are scaled by the
   lengths of the Jacobian's columns. All linear algebra is by QR, since the normal equations would
   square the condition number.

   From a poor start, the first steps decide which valley the search follows, and caution finds the
   nearest minimum most often. So the search begins with a short step, and refuses any after which
   an unknown has lost nearly all its effect, as a rate does that leaps too high. If it fails or
   crawls, a second search sets out from the same start, with a long step and without that rule.

   One flat loop evaluates the residuals and their Jacobian once on each trip. */
#include <float.h>
#include <math.h>

#include "gyre/control.h"
#include "gyre/linalg.h"
#include "gyre/solvers.h"
#include "gyre/transforms.h"
#include "solvers/optimum.h"
#include "solvers/shorthands.h"

/* The iterations after which the first search is given up. */
enum { PATIENCE = 1000 };

/* The residuals r near x, to first order. */
typedef struct linearised {
    gy_value x;
    gy_value norm;    /* of r */
    gy_value columns; /* the lengths of the columns of the Jacobian J */
    /* [n, n + 1]: with J / columns = Q R, this is R beside Q^T r / norm. So steps are measured in
       units of norm / columns, in which nothing overflows. */
    gy_value factor;
} linearised;

typedef struct fit {
    linearised at;
    /* The trust region. Its axes are the greatest lengths that the columns have had, so that an
       unknown cannot run away as it loses its effect. */
    gy_value axes, radius;
    gy_value first_norm; /* of the residuals at the start */
    gy_value is_fresh;   /* the next trip begins a search */
    gy_value is_second, iterations, converged, ended;
} fit;

/* ---- Linearising */

static gy_value flat_residuals(gy_trace *t, gy_value x, void *user) {
    (void)t;
    const problem *p = user;
    return problem_flat(p, "the residuals", problem_call(p, problem_nest(p, x)));
}

static gy_value half_of_squares(const problem *p, gy_value x) {
    gy_value r = flat_residuals(p->t, x, (void *)p);
    return scaled(dot(r, r), 0.5);
}

static gy_value or_one(gy_value length) { return or_else(above(length, 0), length, 1); }

/* The first n rows of the triangular factor of a matrix with n + 1 columns. */
static gy_value factor_of(gy_value matrix, int64_t n) {
    return gy_slice(gy_at(gy_qr(matrix), 1), 0, 0, n);
}

static gy_value triangle_of(gy_value factor) { return gy_slice(factor, 1, 0, gy_dim(factor, 0)); }

static gy_value target_of(gy_value factor) {
    return gy_squeeze(gy_slice(factor, 1, gy_dim(factor, 0), 1), 1);
}

static linearised linearise(const problem *p, gy_value x) {
    gy_value r = gy_stop_gradient(flat_residuals(p->t, x, (void *)p));
    int64_t count = gy_dim(r, 0);
    if (!count) nn_fail(p->t, p->op, "the residuals have no elements");
    gy_value jacobian = gy_stop_gradient(gy_jacobian(p->t, flat_residuals, x, (void *)p));
    linearised at = {x, length_of(r), length_of(jacobian)};
    gy_value both = gy_concat(GY_TUPLE(p->t, gy_div(jacobian, or_one(at.columns)),
                                       gy_expand_dims(gy_div(r, or_one(at.norm)), 1)),
                              1);
    if (p->n < 0 || count < p->n) both = gy_pad(both, 0, 0, p->n, GY_NONE);
    at.factor = factor_of(both, p->n);
    return at;
}

/* ---- The step within the trust region */

typedef struct region {
    const problem *p;
    gy_value factor, axes, radius; /* in the factor's units */
} region;

typedef struct damped {
    gy_value step, length; /* the length is measured along the region's axes */
    gy_value damping, next_damping;
} damped;

static gy_value is_too_long(gy_trace *t, gy_value state, void *user) {
    (void)t;
    damped d;
    UNPACK(d, state);
    return gy_greater(d.length, scaled(((const region *)user)->radius, 1.1));
}

/* Minimises |R step + Q^T r|^2 + damping |axes step|^2. The inverse of that step's length is
   concave in the damping, so Newton's method on it rises from zero to the right damping without
   overshooting. A trace of damping is always there, in case R is singular. */
static gy_value damp(gy_trace *t, gy_value state, void *user) {
    const region *within = user;
    const problem *p = within->p;
    damped d;
    UNPACK(d, state);
    d.damping = d.next_damping;
    gy_value diagonal = plus(gy_mul(gy_sqrt(d.damping), within->axes), 4 * p->epsilon);
    gy_value rows = gy_pad(gy_mul(gy_identity(t, p->dtype, p->n), diagonal), 1, 0, 1, GY_NONE);
    gy_value factor = factor_of(gy_concat(GY_TUPLE(t, within->factor, rows), 0), p->n);
    gy_value r = triangle_of(factor);
    d.step = gy_neg(gy_triangular_solve(r, target_of(factor), true));
    gy_value stretched = gy_mul(within->axes, d.step);
    d.length = length_of(stretched);
    gy_value unit = gy_mul(within->axes, gy_div(stretched, d.length));
    gy_value rate = length_of(gy_triangular_solve(gy_transpose(r, NULL), unit, false));
    gy_value excess = plus(gy_div(d.length, within->radius), -1);
    d.next_damping = gy_add(d.damping, gy_div(gy_div(excess, rate), rate));
    return PACKED(t, d);
}

static damped step_within(const problem *p, const fit *s) {
    gy_value zero = problem_number(p, 0);
    gy_value axes =
        clipped(gy_div(s->axes, or_one(s->at.columns)), 1, 1 / (p->epsilon * p->epsilon));
    region within = {p, s->at.factor, axes, gy_div(s->radius, or_one(s->at.norm))};
    damped d = {gy_zeros_like(s->at.x), problem_number(p, INFINITY), zero, zero};
    UNPACK(d, gy_while(p->t, is_too_long, damp, PACKED(p->t, d), &within,
                       GY_OPTIONS(gy_while_options, .maximum_iterations = gy_int(p->t, 30))));
    gy_value most = scaled(within.radius, 1.1), is_long = gy_greater(d.length, most);
    d.step = gy_mul(d.step, or_else(is_long, gy_div(most, d.length), 1));
    d.length = gy_mul(gy_where(is_long, most, d.length), s->at.norm);
    return d;
}

/* ---- Judging a step */

/* How much of the residuals the unknowns account for. Their rounding errors are in proportion. */
static gy_value effect_of(const linearised *at) { return length_of(gy_mul(at->columns, at->x)); }

/* The largest cosine between the residuals and a column of the Jacobian: 0 at a minimum. */
static gy_value alignment_of(const linearised *at) {
    gy_value cosines = gy_matmul(target_of(at->factor), triangle_of(at->factor));
    return gy_reduce_max(gy_abs(cosines), NULL);
}

/* Whether the gradient is nearly zero. Small residuals may be mostly the noise of a solver inside
   them, which points anywhere. That excuse holds only if the search has made them small, or if they
   are at rounding level, since a wrong Jacobian can make any residuals look small. */
static gy_value is_nearly_stationary(const minimisation *m, const fit *s) {
    gy_value excess = gy_div(effect_of(&s->at), s->at.norm);
    gy_value slack = plus(gy_mul(gy_sqrt(m->tolerance), excess), 0.01);
    gy_value is_small =
        gy_or(above(excess, 0.01 / m->p.epsilon), gy_less(s->at.norm, scaled(s->first_norm, 0.01)));
    return gy_less(alignment_of(&s->at), gy_where(is_small, slack, clipped(slack, 0, 0.1)));
}

/* Whether a faint column has underflowed. That would pass for a minimum, but is the mark of an
   unknown on its way to infinity. */
static gy_value fades_out(const problem *p, gy_value before, gy_value after) {
    double least = p->dtype == GY_F32 ? FLT_MIN : DBL_MIN;
    gy_value was_faint = gy_and(above(before, least), below(before, sqrt(least)));
    return gy_reduce_max(gy_and(was_faint, gy_not(above(after, least))), NULL);
}

typedef struct review {
    gy_value accepted, is_poor, is_lost, radius;
} review;

/* Compares the fall in the sum of squares with the predicted one, both as shares of that sum.

   Once both are lost in rounding, the steps still gain digits, as the gradient is more exact than
   the sum. They are then taken on trust, while the region shrinks slowly to bring the search to an
   end. */
static review review_step(const problem *p, const fit *s, const damped *d, gy_value norm) {
    gy_value moved = gy_matmul(triangle_of(s->at.factor), d->step);
    gy_value slope = dot(moved, target_of(s->at.factor));
    gy_value predicted = gy_sub(scaled(slope, -2), dot(moved, moved));
    gy_value actual = gy_sub(beside(norm, 1), gy_square(gy_div(norm, s->at.norm)));
    gy_value ratio = or_else(above(predicted, 0), gy_div(actual, predicted), 0);
    gy_value noise = scaled(plus(gy_div(effect_of(&s->at), s->at.norm), 1), 4 * p->epsilon);
    gy_value is_lost = gy_less_equal(gy_maximum(predicted, gy_abs(actual)), noise);
    gy_value is_poor =
        gy_where(is_lost, gy_not(below(gy_abs(plus(ratio, -1)), 0.25)), gy_not(above(ratio, 0.25)));

    /* After a rise, the region shrinks to the minimum of a parabola along the step. */
    gy_value shrink = gy_div(slope, gy_add(scaled(slope, 2), actual));
    shrink =
        or_else(below(actual, 0), or_else(above(shrink, 0.1), clipped(shrink, 0, 0.5), 0.1), 0.5);
    shrink = or_else(gy_not(is_lost), shrink, 0.7);
    gy_value grows = gy_or(above(ratio, 0.75), gy_not(above(d->damping, 0)));
    gy_value radius = gy_where(is_poor, gy_mul(shrink, gy_minimum(s->radius, d->length)),
                               gy_where(grows, scaled(d->length, 2), s->radius));
    return (review){gy_or(above(ratio, 1e-4), is_lost), is_poor, is_lost, radius};
}

/* ---- The loop */

static gy_value is_fitting(gy_trace *t, gy_value state, void *user) {
    (void)t;
    const minimisation *m = user;
    fit s;
    UNPACK(s, state);
    return gy_and(gy_not(s.ended), gy_or(s.is_fresh, gy_less(s.iterations, m->limit)));
}

/* The first step may change the unknowns by a hundredth of their size, or in the second search by
   all of it. Unknowns of zero have no size, so then the residuals set the scale. */
static gy_value first_radius(const linearised *at, gy_value is_second) {
    gy_value effect = effect_of(at), radius = gy_where(is_second, effect, scaled(effect, 0.01));
    return gy_where(above(effect, 0), gy_maximum(radius, scaled(at->norm, 0.001)), at->norm);
}

/* The first trip of a search takes no step, and so linearises at the starting point. */
static gy_value try_step(gy_trace *t, gy_value state, void *user) {
    const minimisation *m = user;
    const problem *p = &m->p;
    fit s;
    UNPACK(s, state);
    gy_value is_first = s.is_fresh, is_later = gy_not(is_first);
    damped d = step_within(p, &s);
    gy_value change = gy_mul(d.step, s.at.norm);
    gy_value x = gy_add(s.at.x, gy_div(change, or_one(s.at.columns)));
    linearised at = linearise(p, gy_stop_gradient(gy_where(is_first, p->start, x)));
    gy_value is_finite = gy_and(gy_is_finite(at.norm), all(gy_is_finite(gy_add(at.x, at.columns))));
    gy_value keeps_effects = all(gy_greater_equal(at.columns, scaled(s.at.columns, 0.01)));
    gy_value is_allowed = gy_and(is_finite, gy_or(keeps_effects, s.is_second));
    is_allowed = gy_and(is_allowed, gy_not(fades_out(p, s.at.columns, at.columns)));
    review r = review_step(p, &s, &d, or_else(is_allowed, at.norm, INFINITY));
    gy_value accepted = gy_where(is_first, is_finite, r.accepted);

    /* A negligible step ends the search if it is the full step, or if even it has not helped. In
       that case the cause may be a wall of NaN or a kink, so the gradient must be nearly zero as
       well. */
    gy_value effect = effect_of(&s.at), is_full = gy_not(above(d.damping, 0));
    gy_value negligible =
        gy_add(gy_mul(m->tolerance, gy_abs(gy_mul(s.at.columns, s.at.x))),
               or_else(r.is_lost, scaled(gy_add(effect, s.at.norm), 4 * p->epsilon), 0));
    gy_value stops = gy_and(gy_not(gy_reduce_max(gy_greater(gy_abs(change), negligible), NULL)),
                            gy_or(is_full, r.is_poor));
    /* The step may also be short only because an axis dates from a far longer column. Then the
       search goes on with a new region. */
    gy_value is_stale =
        gy_and(above(s.at.columns, 0), gy_greater(s.axes, scaled(s.at.columns, 100)));
    gy_value renews = gy_and(gy_and(stops, gy_not(is_full)), gy_reduce_max(is_stale, NULL));
    stops = gy_and(stops, gy_not(renews));
    renews = gy_or(renews, is_first);
    gy_value is_stationary = gy_and(is_finite, gy_or(is_full, is_nearly_stationary(m, &s)));
    gy_value is_exact = gy_and(accepted, below(alignment_of(&at), 4 * p->epsilon));
    s.converged = gy_or(is_exact, gy_and(is_later, gy_and(stops, is_stationary)));
    s.ended = gy_or(s.converged, gy_where(is_first, gy_not(is_finite), stops));

    s.at = (linearised){gy_where(accepted, at.x, s.at.x), gy_where(accepted, at.norm, s.at.norm),
                        gy_where(accepted, at.columns, s.at.columns),
                        gy_where(accepted, at.factor, s.at.factor)};
    s.axes = gy_maximum(or_else(gy_not(renews), s.axes, 0), s.at.columns);
    s.radius = gy_where(renews, first_radius(&s.at, s.is_second), r.radius);
    s.first_norm = gy_where(is_first, at.norm, s.first_norm);
    s.iterations = gy_add(s.iterations, gy_cast(gy_and(accepted, is_later), GY_I64));

    gy_value gives_up = gy_or(s.ended, gy_equal(s.iterations, gy_int(t, PATIENCE)));
    gy_value may_repeat = gy_and(gy_not(s.is_second), gy_less(s.iterations, m->limit));
    s.is_fresh = gy_and(gy_and(gives_up, may_repeat), gy_and(is_later, gy_not(s.converged)));
    s.is_second = gy_or(s.is_second, s.is_fresh);
    s.ended = gy_and(s.ended, gy_not(s.is_fresh));
    return gy_stop_gradient(PACKED(t, s));
}

gy_value gy_least_squares(gy_trace *t, gy_fn residuals, gy_value x0, void *user,
                          const gy_least_squares_options *options) {
    gy_least_squares_options o;
    minimisation m = {.p = {t, "least_squares", residuals, user, x0}, .objective = half_of_squares};
    problem *p = &m.p;
    if (!nn_options(t, p->op, &o, sizeof o, options) || !problem_begin(p, "x0", x0, GY_NONE))
        return nn_poison(t);
    m.limit = problem_limit(p, "maximum_iterations", o.maximum_iterations, 5000);
    optimum_set_options(&m, o.tolerance, p->dtype == GY_F32 ? 1e-5 : 1e-10, o.hessian);

    gy_value zero = problem_number(p, 0), zeros = gy_zeros_like(p->start), no = gy_bool(t, false);
    gy_value factor = gy_pad(gy_zeros(t, p->dtype, GY_SHAPE(p->n, p->n)), 1, 0, 1, GY_NONE);
    fit s = {.at = {gy_stop_gradient(p->start), zero, zeros, factor},
             .axes = zeros,
             .radius = zero,
             .first_norm = zero,
             .is_fresh = gy_bool(t, true),
             .is_second = no,
             .iterations = gy_cast(gy_int(t, 0), GY_I64),
             .converged = no,
             .ended = no};
    UNPACK(s, gy_while(t, is_fitting, try_step, PACKED(t, s), &m, NULL));
    return optimum_result(
        &m, (ending){s.at.x, scaled(gy_square(s.at.norm), 0.5), s.converged, s.iterations});
}
