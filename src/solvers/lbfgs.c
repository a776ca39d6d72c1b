/* Minimises by L-BFGS, with bounds met by projection.

   One flat loop evaluates the objective and its gradient once on each trip. The trip either accepts
   that point and finds a new direction, or tries another length along the old one. So the objective
   is traced once for the search, and under vmap no row waits for another's line search. */
#include <math.h>

#include "gyre/control.h"
#include "gyre/solvers.h"
#include "solvers/optimum.h"
#include "solvers/shorthands.h"

/* A line search asks for less after LENIENT_TRIALS, and fails after MOST_TRIALS. */
enum { LENIENT_TRIALS = 12, MOST_TRIALS = 50 };

typedef struct search {
    gy_value x, value, gradient, direction;
    /* The latest steps, newest first; how the gradient changed over each; and the inverse of the
       product of those two, which is zero in a row that is not in use. */
    gy_value steps, changes, weights;
    gy_value scale; /* estimates the inverse curvature in other directions; zero if unknown */
    /* The line search: the length to try, the shortest one that was too long, and the longest one
       that was too short with the value and the slope there. */
    gy_value length, too_long, too_short, short_value, short_slope, trials;
    gy_value peaks;         /* the largest magnitude that each unknown has had */
    gy_value height;        /* the magnitude of the first value */
    gy_value calm, settled; /* how many steps in a row were negligible, and how many were minor */
    gy_value iterations, converged, failed;
} search;

/* A point of the line search. */
typedef struct trial {
    gy_value x, step, value, gradient, slope, is_finite;
} trial;

/* ---- Bounds */

static bool is_bounded(const minimisation *m) { return !nn_is_none(m->lower); }

static gy_value projected(const minimisation *m, gy_value x) {
    return is_bounded(m) ? gy_clip(x, m->lower, m->upper) : x;
}

/* Where x is at or past a bound, and `direction` leads further out. */
static gy_value is_blocked(const minimisation *m, gy_value x, gy_value direction) {
    return gy_or(gy_and(gy_less_equal(x, m->lower), below(direction, 0)),
                 gy_and(gy_greater_equal(x, m->upper), above(direction, 0)));
}

/* The part of a direction that can be followed from x. */
static gy_value feasible(const minimisation *m, gy_value x, gy_value direction) {
    if (!is_bounded(m)) return direction;
    return gy_where(is_blocked(m, x, direction), beside(x, 0), direction);
}

/* ---- The direction */

/* What an unknown's change is measured against. One whose best value is zero needs more than its
   own magnitude. */
static gy_value sizes_of(const search *s) { return gy_add(gy_abs(s->x), scaled(s->peaks, 0.001)); }

/* The inverse curvature that is assumed where the history tells nothing.

   The usual estimate is that of the steepest direction. If the unknowns differ in scale, or in a
   narrow valley, steps along the others are then negligible far from the minimum. So before such
   steps can end the search, some are tried that would change the unknowns by a share of their
   sizes. */
static gy_value assumed_scale(const minimisation *m, const search *s, gy_value downhill) {
    gy_value usual = gy_div(beside(downhill, 1), length_of(downhill)), sizes = sizes_of(s);
    usual = gy_where(above(s->scale, 0), s->scale, usual);
    gy_value bold =
        gy_div(gy_mul(gy_sqrt(m->tolerance), sizes), length_of(gy_mul(sizes, downhill)));
    bold = gy_mul(bold, sizes);
    gy_value doubts = gy_and(gy_and(above(s->calm, 1), below(s->calm, 5)), above(s->scale, 0));
    return gy_where(gy_and(doubts, gy_is_finite(bold)), gy_maximum(bold, usual), usual);
}

/* These are the two loops of the usual recursion. `user` points to the mask of the unknowns that
   take part, or to None. */

static gy_value masked(gy_value x, const gy_value *mask) {
    return nn_is_none(*mask) ? x : or_else(*mask, x, 0);
}

static gy_value take_out(gy_trace *t, gy_value pair, void *user) {
    gy_value q = gy_at(pair, 0), row = gy_at(pair, 1);
    gy_value share = gy_mul(gy_at(row, 2), dot(gy_at(row, 0), q));
    return GY_TUPLE(t, gy_sub(q, gy_mul(share, masked(gy_at(row, 1), user))), share);
}

static gy_value put_back(gy_trace *t, gy_value pair, void *user) {
    (void)t;
    gy_value q = gy_at(pair, 0), row = gy_at(pair, 1);
    gy_value share = gy_sub(gy_at(row, 3), gy_mul(gy_at(row, 2), dot(gy_at(row, 1), q)));
    return gy_add(q, gy_mul(share, masked(gy_at(row, 0), user)));
}

/* An unknown that a plain step downhill would take to its bound goes straight there. Waiting until
   it has arrived would let it creep up in ever shorter steps. The others take a quasi-Newton step
   among themselves. */
static gy_value direction_from(const minimisation *m, const search *s, gy_value downhill) {
    gy_trace *t = m->p.t;
    gy_value scale = assumed_scale(m, s, downhill);
    gy_value is_free = GY_NONE, plain = GY_NONE, weights = s->weights, q = gy_neg(s->gradient);
    if (is_bounded(m)) {
        plain = gy_add(s->x, gy_mul(scale, q));
        is_free = gy_not(is_blocked(m, plain, q));
        /* A past step counts if enough of its curvature lies in the free unknowns. */
        gy_value products = masked(gy_mul(s->steps, s->changes), &is_free);
        gy_value share = gy_mul(weights, gy_reduce_sum(products, GY_AXES(1)));
        weights = or_else(above(share, 0.01), gy_div(weights, share), 0);
    }
    gy_value pair = gy_scan(t, take_out, masked(q, &is_free),
                            GY_TUPLE(t, s->steps, s->changes, weights), &is_free, NULL);
    q = gy_fold(t, put_back, gy_mul(scale, gy_at(pair, 0)),
                GY_TUPLE(t, s->steps, s->changes, weights, gy_at(pair, 1)), &is_free,
                GY_OPTIONS(gy_scan_options, .reverse = true));
    if (!is_bounded(m)) return q;
    /* Aiming a little past the bound keeps rounding from stopping short of it. */
    gy_value to_bound = scaled(gy_sub(projected(m, plain), s->x), 1.001);
    return feasible(m, s->x, gy_where(is_free, q, to_bound));
}

/* Shifting the rows needs no index that differs between the problems of a batch. */
static gy_value pushed(gy_value condition, gy_value newest, gy_value rows) {
    gy_value older = gy_slice(rows, 0, 0, gy_dim(rows, 0) - 1);
    gy_value shifted = gy_concat(GY_TUPLE(gy_trace_of(rows), gy_expand_dims(newest, 0), older), 0);
    return gy_where(condition, shifted, rows);
}

/* Notes the curvature along an accepted step, if it is positive. */
static void remember(const minimisation *m, search *s, const trial *at, gy_value accepted) {
    gy_value change = gy_sub(at->gradient, s->gradient), product = dot(at->step, change);
    gy_value felt = is_bounded(m) ? or_else(above(gy_abs(at->step), 0), change, 0) : change;
    gy_value weight = gy_div(beside(product, 1), product), scale = gy_div(product, dot(felt, felt));
    gy_value is_sound = gy_and(above(scale, 0), gy_is_finite(gy_add(weight, scale)));
    gy_value counts = gy_and(accepted, is_sound);
    s->steps = pushed(counts, at->step, s->steps);
    s->changes = pushed(counts, change, s->changes);
    s->weights = pushed(counts, weight, s->weights);
    s->scale = gy_where(counts, scale, s->scale);
}

/* ---- The line search */

static trial evaluate(const minimisation *m, const search *s) {
    trial at = {.x = projected(m, gy_add(s->x, gy_mul(s->length, s->direction)))};
    at.value = gy_stop_gradient(optimum_evaluate(m, at.x, &at.gradient));
    at.gradient = gy_stop_gradient(at.gradient);
    /* An infinite gradient does no harm if it only presses against a bound. */
    if (is_bounded(m))
        at.gradient = gy_where(gy_is_finite(at.gradient), at.gradient,
                               gy_neg(feasible(m, at.x, gy_neg(at.gradient))));
    at.step = gy_sub(at.x, s->x);
    at.slope = dot(at.gradient, feasible(m, at.x, s->direction));
    at.is_finite = gy_and(gy_is_finite(at.value), all(gy_is_finite(at.gradient)));
    return at;
}

/* Where the minimum lies between the length that was too short and this one, as a share of the way.
   It is that of a cubic through both, drawn toward that of a parabola if the objective rises
   steeply. */
static gy_value share_back(const search *s, const trial *at) {
    gy_value width = gy_sub(s->length, s->too_short), near = s->short_slope, far = at->slope;
    gy_value mean = gy_div(gy_sub(at->value, s->short_value), width);
    gy_value z = gy_sub(gy_add(near, far), scaled(mean, 3));
    gy_value root = gy_sqrt(gy_sub(gy_square(z), gy_mul(near, far)));
    gy_value cubic =
        gy_div(gy_sub(gy_add(root, z), near), gy_add(gy_sub(far, near), scaled(root, 2)));
    gy_value parabola = gy_div(near, scaled(gy_sub(near, mean), 2));
    gy_value share = gy_minimum(cubic, scaled(gy_add(cubic, parabola), 0.5));
    return or_else(gy_is_finite(share), clipped(share, 0.01, 0.66), 0.2);
}

/* Picks the next length, after one that was either too short or too long. */
static void narrow(search *s, const trial *at, gy_value is_short) {
    gy_value share = or_else(gy_not(is_short), share_back(s, at), 0.5);
    s->too_long = gy_where(is_short, s->too_long, s->length);
    s->too_short = gy_where(is_short, s->length, s->too_short);
    s->short_value = gy_where(is_short, at->value, s->short_value);
    s->short_slope = gy_where(is_short, at->slope, s->short_slope);
    gy_value between = gy_add(s->too_short, gy_mul(share, gy_sub(s->too_long, s->too_short)));
    s->length = gy_where(gy_is_finite(s->too_long), between, scaled(s->length, 5));
    s->trials = plus(s->trials, 1);
}

/* Begins a new line search where the condition holds. */
static void aim(search *s, gy_value condition) {
    gy_value goes_on = gy_not(condition);
    s->length = or_else(goes_on, s->length, 1);
    s->too_long = or_else(goes_on, s->too_long, INFINITY);
    s->too_short = or_else(goes_on, s->too_short, 0);
    s->short_value = gy_where(goes_on, s->short_value, s->value);
    s->short_slope = gy_where(goes_on, s->short_slope, dot(s->gradient, s->direction));
    s->trials = or_else(goes_on, s->trials, 0);
}

/* Whether the gradient is small for the size of the objective. It never is near a minimum of 0. */
static gy_value is_flat(const minimisation *m, const search *s) {
    gy_value pull = gy_abs(feasible(m, s->x, gy_neg(s->gradient)));
    gy_value most = gy_mul(gy_sqrt(m->tolerance), gy_abs(s->value));
    return all(gy_less_equal(gy_mul(pull, sizes_of(s)), most));
}

typedef struct verdict {
    gy_value accepted, is_short, is_negligible, is_minor;
} verdict;

/* Wolfe's conditions: the value has fallen enough, and the slope has flattened. Near the minimum,
   differences of values drown in noise long before the slopes do. So a value that is level within
   that noise will do, if the slope shows that the step has not gone too far (Hager and Zhang). The
   noise is that of rounding, or for a very short step, that of an adaptive solver inside f. */
static verdict judge(const minimisation *m, const search *s, const trial *at) {
    gy_value slope = dot(s->gradient, s->direction), gain = gy_neg(dot(s->gradient, at->step));
    gy_value rise = gy_sub(at->value, s->value), magnitude = gy_abs(s->value);
    gy_value moves = gy_abs(at->step), sizes = sizes_of(s);
    gy_value is_near = all(gy_less_equal(moves, gy_mul(gy_sqrt(m->tolerance), sizes)));
    gy_value noise = gy_where(is_near, scaled(gy_maximum(magnitude, s->height), 0.001),
                              scaled(magnitude, 100 * m->p.epsilon));
    gy_value is_level = gy_and(at->is_finite, gy_less_equal(rise, noise));
    gy_value has_fallen = gy_and(at->is_finite, gy_less(rise, scaled(gy_relu(gain), -1e-4)));
    gy_value is_low =
        gy_or(has_fallen, gy_and(is_level, gy_less_equal(at->slope, scaled(slope, -0.8))));
    gy_value has_flattened = gy_greater_equal(at->slope, scaled(slope, 0.9));

    gy_value is_small =
        gy_or(all(gy_less_equal(moves, gy_mul(m->tolerance, sizes))),
              gy_less_equal(gy_abs(gain), gy_mul(gy_square(m->tolerance), magnitude)));
    gy_value is_negligible = gy_and(gy_and(is_level, has_flattened), is_small);
    /* A minor step only adds digits: to a flat minimum, or to a value that is falling to zero. */
    gy_value root = gy_sqrt(m->tolerance), change = gy_div(gy_abs(gain), m->tolerance);
    gy_value levels = gy_and(is_flat(m, s), gy_less_equal(change, gy_mul(root, magnitude)));
    gy_value vanishes = gy_and(gy_greater(gain, scaled(magnitude, 0.05)),
                               gy_less_equal(change, gy_mul(m->tolerance, s->height)));
    vanishes = gy_and(vanishes, all(gy_less_equal(moves, gy_mul(scaled(root, 0.1), sizes))));
    gy_value is_minor = gy_and(gy_and(is_near, has_flattened), gy_or(levels, vanishes));
    /* The slope may never flatten before a region where the objective is not finite. */
    gy_value will_do =
        gy_and(gy_and(has_fallen, gy_is_finite(s->too_long)), above(s->trials, LENIENT_TRIALS));
    return (verdict){gy_or(gy_or(gy_and(is_low, has_flattened), is_negligible), will_do), is_low,
                     is_negligible, is_minor};
}

/* ---- The loop */

/* Steps can be short merely because the curvature is not known yet. So unless the point is flat, it
   takes six of them to end the search, which include the bold ones of `assumed_scale`. A search
   whose last steps were all minor when its iterations run out has converged too. */
static gy_value has_converged(const minimisation *m, const search *s, gy_value downhill) {
    gy_value is_calm = gy_or(gy_and(is_flat(m, s), above(s->calm, 1)), above(s->calm, 5));
    gy_value has_settled = gy_and(gy_equal(s->iterations, m->limit), above(s->settled, 5));
    return gy_or(gy_or(is_calm, has_settled), all(gy_equal(downhill, beside(downhill, 0))));
}

static gy_value is_searching(gy_trace *t, gy_value state, void *user) {
    (void)t;
    const minimisation *m = user;
    search s;
    UNPACK(s, state);
    return gy_and(gy_not(gy_or(s.converged, s.failed)), gy_less(s.iterations, m->limit));
}

/* The first trip has a direction of zero, and so evaluates the starting point. */
static gy_value try_point(gy_trace *t, gy_value state, void *user) {
    const minimisation *m = user;
    search s;
    UNPACK(s, state);
    gy_value is_first = gy_equal(gy_trip(t), gy_int(t, 0));
    trial at = evaluate(m, &s);
    verdict v = judge(m, &s, &at);
    gy_value accepted = gy_where(is_first, at.is_finite, v.accepted);
    narrow(&s, &at, v.is_short);
    remember(m, &s, &at, accepted);

    s.x = gy_where(accepted, at.x, s.x);
    s.value = gy_where(accepted, at.value, s.value);
    s.gradient = gy_where(accepted, at.gradient, s.gradient);
    s.peaks = gy_maximum(s.peaks, gy_abs(s.x));
    s.height = gy_where(is_first, gy_abs(at.value), s.height);
    gy_value has_stepped = gy_and(accepted, gy_not(is_first));
    s.calm = gy_where(has_stepped, or_else(v.is_negligible, plus(s.calm, 1), 0), s.calm);
    s.settled = gy_where(has_stepped, or_else(v.is_minor, plus(s.settled, 1), 0), s.settled);
    s.iterations = gy_add(s.iterations, gy_cast(accepted, GY_I64));
    gy_value downhill = feasible(m, s.x, gy_neg(s.gradient));
    s.converged = gy_and(accepted, has_converged(m, &s, downhill));

    /* A line search that fails is tried once more without the history, which may have misled it. */
    gy_value is_stuck = gy_and(gy_not(accepted), gy_or(is_first, above(s.trials, MOST_TRIALS)));
    s.failed = gy_and(is_stuck, gy_not(above(s.scale, 0)));
    s.weights = or_else(gy_not(is_stuck), s.weights, 0);
    s.scale = or_else(gy_not(is_stuck), s.scale, 0);
    s.direction = direction_from(m, &s, downhill); /* the same as before, if nothing has changed */
    aim(&s, gy_or(accepted, is_stuck));
    return gy_stop_gradient(PACKED(t, s));
}

/* A longer history saves many iterations, until its cost outweighs that of the objective. */
static int64_t usual_history(int64_t n) { return n <= 5 || n > 1000 ? 10 : n < 15 ? 2 * n : 30; }

static search beginning(const minimisation *m, int64_t history) {
    const problem *p = &m->p;
    gy_value zero = problem_number(p, 0), zeros = gy_zeros_like(p->start),
             no = gy_bool(p->t, false);
    gy_value rows = gy_zeros(p->t, p->dtype, GY_SHAPE(history, p->n));
    return (search){.x = gy_stop_gradient(projected(m, p->start)),
                    .value = zero,
                    .gradient = zeros,
                    .direction = zeros,
                    .steps = rows,
                    .changes = rows,
                    .weights = gy_zeros(p->t, p->dtype, GY_SHAPE(history)),
                    .scale = zero,
                    .length = zero,
                    .too_long = zero,
                    .too_short = zero,
                    .short_value = zero,
                    .short_slope = zero,
                    .trials = zero,
                    .peaks = zeros,
                    .height = zero,
                    .calm = zero,
                    .settled = zero,
                    .iterations = gy_cast(gy_int(p->t, -1), GY_I64),
                    .converged = no,
                    .failed = no};
}

static gy_value scalar_objective(const problem *p, gy_value x) {
    gy_value value = problem_call(p, problem_nest(p, x));
    if (!nn_check_tensor(p->t, p->op, "the result of f", value, NN_FLOATS, 0))
        return nn_poison(p->t);
    if (gy_shape_count(gy_shape_of(value)) == 1) value = gy_reshape(value, GY_SCALAR);
    return gy_cast(nn_expect_shape(p->op, "the result of f", value, GY_SCALAR), p->dtype);
}

gy_value gy_lbfgs(gy_trace *t, gy_fn f, gy_value x0, void *user, const gy_lbfgs_options *options) {
    const char *op = "lbfgs";
    gy_lbfgs_options o;
    minimisation m = {.p = {t, op, f, user, x0}, .objective = scalar_objective};
    if (!nn_options(t, op, &o, sizeof o, options)) return nn_poison(t);
    if ((o.history && !nn_check_positive(t, op, "history", o.history)) ||
        !problem_begin(&m.p, "x0", x0, GY_NONE))
        return nn_poison(t);
    m.limit = problem_limit(&m.p, "maximum_iterations", o.maximum_iterations, 200);
    optimum_set_options(&m, o.tolerance, m.p.dtype == GY_F32 ? 1e-4 : 1e-7, o.hessian);
    if (!nn_is_none(o.lower) || !nn_is_none(o.upper)) {
        m.lower = problem_spread(&m.p, "the lower bound", o.lower, -INFINITY);
        m.upper = problem_spread(&m.p, "the upper bound", o.upper, INFINITY);
        gy_check(gy_less_equal(m.lower, m.upper),
                 "lbfgs: a lower bound is above its upper bound, or NaN");
    }
    search s = beginning(&m, o.history ? o.history : usual_history(m.p.n));
    UNPACK(s, gy_while(t, is_searching, try_point, PACKED(t, s), &m, NULL));
    return optimum_result(
        &m, (ending){s.x, s.value, s.converged, gy_maximum(s.iterations, gy_int(t, 0))});
}
