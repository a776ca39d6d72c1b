/* Integrates a differential equation with adaptive steps.

   One flat loop tries a step on each trip, so that under vmap no row waits for another at an output
   time. A step that passes output times notes its curve in a table, in the row of the first of
   them. All outputs are then read off their curves at once. Time and memory are thus linear in the
   steps and in the outputs, and without a gradient no memory is needed for the steps.

   Derivatives can need shorter steps than the state does, so they have an error control too. */
#include <float.h>
#include <math.h>

#include "gyre/array.h"
#include "gyre/binding.h"
#include "gyre/control.h"
#include "gyre/solvers.h"
#include "solvers/ode_methods.h"
#include "solvers/shorthands.h"

typedef struct integration {
    equation e;
    const ode_method *method;
    gy_value rtol, atol;
    gy_value precision;    /* rtol, or its default where only atol was asked for */
    gy_value direction;    /* 1 or -1 */
    gy_value rising;       /* the output times multiplied by that */
    gy_value end, longest; /* the last time, and the limit on a step's size */
    int64_t count;         /* of the output times */
    bool for_derivatives;
} integration;

typedef struct progress {
    gy_value time, y, slope;
    gy_value size;       /* of the next step, without its sign */
    gy_value last_error; /* the logarithm of the last try's error; positive if that was rejected */
    gy_value reached;    /* how many output times have been passed */
    gy_value nudge;      /* a small change of y0, as the steps have carried it along */
    gy_value mode, rate; /* a power iteration on df/dy: its vector, and how much that last grew */
    /* Tables with a row for each output time, and a last one that takes what is not wanted. */
    gy_value curves, spans; /* a span is a step's time and its signed size */
} progress;

/* ---- Tables, in which a row is written once. An eager trace would copy a whole tensor for each
   write, so there a table is an array. */

static gy_value table_write(gy_value table, gy_value row, gy_value entry) {
    if (gy_kind_of(table) == GY_KIND_ARRAY) return gy_array_write(table, row, entry);
    return gy_scatter_add(table, 0, row, entry);
}

static gy_value table_read(gy_value table, gy_value rows) {
    if (gy_kind_of(table) == GY_KIND_ARRAY) return gy_array_gather(table, rows);
    return gy_gather(table, 0, rows);
}

static gy_value table_from(const integration *in, gy_value first) {
    gy_trace *t = in->e.p.t;
    gy_value zeros = gy_zeros_like(gy_expand_dims(first, 0));
    gy_shape shape = gy_shape_of(zeros);
    shape.dims[0] = in->count;
    if (!gy_trace_is_eager(t))
        return gy_concat(GY_TUPLE(t, gy_expand_dims(first, 0), gy_broadcast(zeros, shape)), 0);
    return gy_array_write(gy_array(t, gy_dtype_of(first), in->count + 1, NULL), gy_int(t, 0),
                          first);
}

/* ---- The sizes of steps */

/* The mean square of x, in units of the error that is allowed to a state of that magnitude. */
static gy_value measured(const integration *in, gy_value x, gy_value magnitude) {
    return gy_reduce_mean(gy_square(gy_div(x, gy_add(in->atol, gy_mul(in->rtol, magnitude)))),
                          NULL);
}

/* The logarithm of a step's error in those units. */
static gy_value log_error_of(const integration *in, gy_value estimates, gy_value magnitude) {
    gy_value square = measured(in, gy_reduce_max(gy_abs(estimates), GY_AXES(0)), magnitude);
    return scaled(gy_log(plus(square, 1e-30)), 0.5);
}

/* A hundred roundings of the time. */
static gy_value least_size(gy_value time) {
    return scaled(gy_abs(time), 100 * (gy_dtype_of(time) == GY_F32 ? FLT_EPSILON : DBL_EPSILON));
}

/* The rule of Hairer, Norsett and Wanner: a short Euler step tells how fast the slope changes. */
static gy_value first_size(const integration *in, gy_value time, gy_value y, gy_value slope) {
    const problem *p = &in->e.p;
    gy_dtype clock = gy_dtype_of(time);
    gy_value magnitude = gy_abs(y), whole = gy_abs(gy_sub(in->end, time));
    gy_value size = gy_sqrt(measured(in, y, magnitude));
    gy_value speed = gy_sqrt(measured(in, slope, magnitude));
    gy_value tells = gy_and(gy_and(above(size, 1e-5), above(speed, 1e-5)), gy_is_finite(speed));
    gy_value probe = or_else(tells, scaled(gy_div(size, speed), 0.01), 1e-6);
    probe = gy_minimum(probe, gy_cast(scaled(whole, 0.5), p->dtype));

    gy_value h = gy_mul(in->direction, gy_cast(probe, clock));
    gy_value later = gy_add(y, gy_mul(gy_cast(h, p->dtype), slope));
    later = ode_slope(&in->e, gy_add(time, h), later);
    gy_value bend = gy_div(gy_sqrt(measured(in, gy_sub(later, slope), magnitude)), probe);
    gy_value fitting = gy_pow(scaled(gy_maximum(speed, bend), 100),
                              gy_scalar(p->t, -1.0 / in->method->error_order));
    size = gy_where(above(fitting, 0), gy_minimum(scaled(probe, 100), fitting), probe);
    return gy_maximum(gy_cast(size, clock), least_size(time));
}

/* By how much the next step grows. Counting the error before this one as well damps the swings in
   size that cause rejections. A step does not grow right after a rejection. */
static gy_value growth(const integration *in, gy_value log_error, gy_value last_error) {
    const double memory = 0.04, gain = 1.0 / in->method->error_order - 0.75 * memory;
    gy_value power = gy_sub(scaled(clipped(last_error, -9, 0), memory), scaled(log_error, gain));
    gy_value factor = clipped(scaled(gy_exp(power), 0.9), 0.2, 10);
    return gy_where(above(last_error, 0), clipped(factor, 0, 1), factor);
}

/* ---- The error of the derivatives

   A state at rest has no error, however long the step. Its derivatives are not at rest, and long
   steps would make them wrong or even unstable. So the solver carries a nudge through the
   derivative of each step, and controls the error of that too. */

/* The size of each element, or where that is small, the size below which atol takes over. */
static gy_value sizes_of(const integration *in, gy_value y) {
    return gy_add(gy_abs(y), gy_div(in->atol, in->precision));
}

/* Numbers without a pattern, so that they have a part along every eigenvector of df/dy. */
static gy_value scattered(const problem *p) {
    return gy_sin(gy_square(plus(gy_range(p->t, p->dtype, 0, p->n), 1)));
}

typedef struct attempt {
    const integration *in;
    const progress *now;
    gy_value end;
} attempt;

/* Gives the nudge after the step, and the logarithm of its error. The derivative is taken by
   reverse mode twice, since forward mode refuses an f with a custom gradient. */
static gy_value carry_nudge(gy_trace *t, gy_value unchanged, void *user) {
    const attempt *a = user;
    const integration *in = a->in;
    gy_value nudge = gy_at(unchanged, 0), y = gy_stop_gradient(a->now->y);
    ode_point from = {a->now->time, y, ode_slope(&in->e, a->now->time, y)};
    if (in->method->prepare) in->method->prepare(&in->e, &from);
    ode_step step = in->method->step(&in->e, &from, a->end);
    gy_value both = gy_concat(GY_TUPLE(t, gy_expand_dims(step.y, 0), step.error), 0);
    gy_value weights = gy_stop_gradient(both);
    both = gradient_by(dot(gradient_by(dot(both, weights), y), nudge), weights);

    gy_value later = gy_gather(both, 0, gy_int(t, 0)), sizes = sizes_of(in, y);
    gy_value magnitude = gy_add(gy_abs(y), gy_maximum(gy_abs(nudge), gy_abs(later)));
    gy_value log_error = log_error_of(in, gy_slice(both, 0, 1, GY_ANY), magnitude);
    /* The nudge must neither overflow nor die out, as a later step may be unstable for it. */
    later = gy_div(later, clipped(scaled(length_of(gy_div(later, sizes)), 0.01), 1, INFINITY));
    later = gy_add(later, gy_mul(gy_mul(scaled(in->precision, 0.1), sizes), scattered(&in->e.p)));
    /* Where f has no finite derivative, there is nothing to keep accurate. It is enough that the
       nudge's error is within e times the tolerance, which seldom shortens an ordinary step. */
    gy_value counts = gy_and(gy_is_finite(log_error), all(gy_is_finite(later)));
    return GY_TUPLE(t, gy_where(counts, later, nudge),
                    gy_where(counts, plus(log_error, -1), gy_at(unchanged, 1)));
}

static gy_value as_it_is(gy_trace *t, gy_value x, void *user) {
    (void)t, (void)user;
    return x;
}

/* Takes a step of the power iteration, and estimates the largest magnitude of an eigenvalue of
   df/dy. The mean of two steps evens out the swings that a complex pair causes. */
static gy_value fastest_rate(const integration *in, progress *now, gy_value time, gy_value y) {
    y = gy_stop_gradient(y);
    gy_value mode = gy_add(now->mode, scaled(scattered(&in->e.p), 0.001)), last = now->rate;
    mode = gy_stop_gradient(gradient_by(dot(ode_slope(&in->e, time, y), mode), y));
    gy_value rate = gy_sqrt(dot(mode, mode)), tells = gy_and(above(rate, 0), gy_is_finite(rate));
    now->mode = gy_where(tells, gy_div(mode, rate), now->mode);
    now->rate = or_else(tells, rate, 0);
    return gy_sqrt(gy_mul(now->rate, gy_where(above(last, 0), last, now->rate)));
}

/* Returns the nudge after the step, and the larger of its error and that of the state.

   The nudge costs more than the step, so the explicit method leaves it alone where it cannot
   matter: if the state's error is large enough to tell something, and the step is short for the
   fastest rate. Heeding it no further than that also saves many steps at each kink of f. */
static gy_value with_nudge(const integration *in, progress *now, gy_value end, gy_value y,
                           gy_value log_error) {
    const problem *p = &in->e.p;
    attempt a = {in, now, end};
    gy_value size = gy_abs(gy_sub(end, now->time)), most = problem_number(p, 30);
    gy_value pair = GY_TUPLE(p->t, now->nudge, log_error);
    if (in->method->prepare) {
        pair = carry_nudge(p->t, pair, &a);
    } else {
        /* A step's true error is below (size * rate)^5 / 30,000 of the nudge. */
        gy_value reach = gy_mul(gy_cast(size, p->dtype), fastest_rate(in, now, end, y));
        gy_value allowed = clipped(scaled(gy_reduce_min(in->precision, NULL), 3e4), 0, 30);
        most = gy_sub(scaled(gy_log(reach), 5), gy_log(allowed));
        most = gy_maximum(most, plus(gy_neg(log_error), -9));
        pair = gy_cond(p->t, gy_greater(most, log_error), carry_nudge, as_it_is, pair, &a);
    }
    /* At a jump in df/dy, the nudge must not shrink the steps to the rounding of the time. */
    gy_value is_long = gy_greater(size, scaled(least_size(now->time), 4));
    gy_value own = or_else(is_long, gy_minimum(gy_at(pair, 1), most), -INFINITY);
    return gy_stop_gradient(GY_TUPLE(p->t, gy_at(pair, 0), gy_maximum(log_error, own)));
}

/* ---- The loop */

/* The solver gives up once a step is only a few roundings of the time. */
static gy_value goes_on(gy_trace *t, gy_value state, void *user) {
    (void)t;
    const integration *in = user;
    progress now;
    UNPACK(now, state);
    gy_value moves =
        gy_greater(gy_add(gy_abs(now.time), scaled(now.size, 1.0 / 16)), gy_abs(now.time));
    return gy_and(gy_not_equal(now.time, in->end), moves);
}

static gy_value without_gradient(gy_trace *t, gy_value x, void *user) {
    (void)t, (void)user;
    return gy_stop_gradient(x);
}

/* The step that was tried, with derivatives only if it is accepted. Masking would not do: a
   rejected step may have overflowed, and a cotangent of zero times infinity is NaN. So a compiled
   program takes its derivatives from a second step, which has size zero after a rejection, and
   which is pruned if no derivative is asked for. */
static ode_step differentiable(const integration *in, const ode_point *from, gy_value end,
                               ode_step tried, gy_value accepted) {
    gy_trace *t = in->e.p.t;
    if (gy_trace_is_eager(t)) {
        UNPACK(tried, gy_cond(t, accepted, as_it_is, without_gradient, PACKED(t, tried), NULL));
        return tried;
    }
    ode_step safe = in->method->step(&in->e, from, gy_where(accepted, end, from->time));
    return (ode_step){gy_straight_through(tried.y, safe.y),
                      gy_straight_through(tried.slope, safe.slope), GY_NONE,
                      gy_straight_through(tried.curve, safe.curve)};
}

static gy_value try_step(gy_trace *t, gy_value state, void *user) {
    const integration *in = user;
    progress now;
    UNPACK(now, state);
    ode_point from = {now.time, now.y, now.slope};
    if (in->method->prepare) in->method->prepare(&in->e, &from);
    gy_value is_last = gy_greater_equal(gy_minimum(scaled(now.size, 1.01), in->longest),
                                        gy_abs(gy_sub(in->end, now.time)));
    gy_value end = gy_where(is_last, in->end, gy_add(now.time, gy_mul(in->direction, now.size)));
    gy_value h = gy_sub(end, now.time);
    ode_step step = in->method->step(&in->e, &from, end);

    gy_value log_error = log_error_of(in, step.error, gy_maximum(gy_abs(now.y), gy_abs(step.y)));
    gy_value is_finite = all(gy_is_finite(gy_add(step.y, step.slope)));
    log_error = or_else(gy_and(is_finite, below(log_error, 35)), gy_stop_gradient(log_error), 35);
    gy_value nudged = in->for_derivatives ? with_nudge(in, &now, end, step.y, log_error)
                                          : GY_TUPLE(t, now.nudge, log_error);
    log_error = gy_at(nudged, 1);
    gy_value accepted = gy_not(above(log_error, 0));
    if (in->for_derivatives) step = differentiable(in, &from, end, step, accepted);

    gy_value reached = gy_searchsorted(in->rising, gy_mul(in->direction, end), true);
    reached = gy_where(accepted, reached, now.reached);
    gy_value row =
        gy_where(gy_greater(reached, now.reached), now.reached, gy_dim_value(t, in->count));
    gy_value factor = gy_cast(growth(in, log_error, now.last_error), gy_dtype_of(h));
    progress next = {.time = gy_where(accepted, end, now.time),
                     .y = gy_where(accepted, step.y, now.y),
                     .slope = gy_where(accepted, step.slope, now.slope),
                     .size = gy_minimum(gy_mul(gy_abs(h), factor), in->longest),
                     .last_error = log_error,
                     .reached = reached,
                     .nudge = gy_where(accepted, gy_at(nudged, 0), now.nudge),
                     .mode = now.mode,
                     .rate = now.rate,
                     .curves = table_write(now.curves, row, step.curve),
                     .spans = table_write(now.spans, row, gy_stack(GY_TUPLE(t, now.time, h), 0))};
    return PACKED(t, next);
}

/* The first row of the tables serves the outputs at the first time, with the tangent there. If a
   time or the first slope is not finite, the first step has size zero, so the loop never runs. */
static progress departure(const integration *in, gy_value time) {
    const problem *p = &in->e.p;
    gy_trace *t = p->t;
    gy_value slope = ode_slope(&in->e, time, p->start), has_slope = gy_is_finite(slope);
    gy_value has_times = all(gy_is_finite(in->rising));
    gy_value size =
        gy_stop_gradient(gy_minimum(first_size(in, time, p->start, slope), in->longest));
    gy_value reached = gy_searchsorted(in->rising, gy_mul(in->direction, time), true);
    gy_value tangent = gy_stack(GY_TUPLE(t, p->start, or_else(has_slope, slope, 0)), 0);
    return (progress){.time = time,
                      .y = p->start,
                      .slope = slope,
                      .size = or_else(gy_and(has_times, all(has_slope)), size, 0),
                      .last_error = problem_number(p, 0),
                      .reached = gy_where(has_times, reached, gy_int(t, 1)),
                      .nudge = gy_stop_gradient(gy_mul(scattered(p), sizes_of(in, p->start))),
                      .mode = gy_div(scattered(p), length_of(scattered(p))),
                      .rate = problem_number(p, 0),
                      .curves =
                          table_from(in, gy_pad(tangent, 0, 0, in->method->terms - 2, GY_NONE)),
                      .spans = table_from(in, gy_stack(GY_TUPLE(t, time, gy_scalar(t, 1)), 0))};
}

/* ---- Outputs */

static gy_value column(gy_value table, int64_t which) {
    return gy_squeeze(gy_slice(table, 1, which, 1), 1);
}

/* [count, n]. Each output takes the last row that was written, up to its own. */
static gy_value interpolated(const integration *in, const progress *done, gy_value times) {
    const problem *p = &in->e.p;
    gy_value rows = gy_range(p->t, GY_I64, 0, in->count), zero = gy_int(p->t, 0);
    gy_value written = gy_not_equal(column(table_read(done->spans, rows), 1), zero);
    gy_value rank = gy_sub(gy_cumsum(written, 0), gy_int(p->t, 1));
    rows = gy_scatter_add(gy_zeros_like(rows), 0, rank, gy_where(written, rows, zero));
    rows = gy_gather(rows, 0, rank);

    gy_value spans = table_read(done->spans, rows), curves = table_read(done->curves, rows);
    gy_value share = gy_div(gy_sub(gy_sub(times, in->e.shift), column(spans, 0)), column(spans, 1));
    share = gy_expand_dims(gy_cast(share, p->dtype), 1);
    gy_value rest = gy_sub(gy_scalar(p->t, 1), share), y = column(curves, in->method->terms - 1);
    for (int i = in->method->terms - 2; i >= 0; i--)
        y = gy_add(column(curves, i), gy_mul(i % 2 ? rest : share, y));
    return y;
}

/* The outputs. They must be multiplied by `factor`, which is NaN for those that were not reached.
   That spoils their derivatives too, where a selection would make them zero. */
static gy_value solution(integration *in, gy_value first, gy_value times,
                         const gy_while_options *loop, gy_value *factor) {
    const problem *p = &in->e.p;
    progress state = departure(in, first);
    UNPACK(state, gy_while(p->t, goes_on, try_step, PACKED(p->t, state), in, loop));
    gy_value is_reached = gy_less(gy_range(p->t, GY_I64, 0, in->count), state.reached);
    *factor = gy_expand_dims(or_else(is_reached, problem_number(p, 1), NAN), 1);
    return interpolated(in, &state, times);
}

/* ---- Arguments */

static void set_tolerances(integration *in, const gy_odeint_options *o) {
    const problem *p = &in->e.p;
    gy_value rtol = gy_stop_gradient(problem_spread(p, "rtol", o->rtol, 1e-6));
    gy_value atol = gy_stop_gradient(problem_spread(p, "atol", o->atol, 1e-8));
    gy_check(gy_greater_equal(gy_minimum(rtol, atol), gy_scalar(p->t, 0)),
             "odeint: rtol and atol cannot be negative or NaN");
    /* No step could meet a tolerance below the rounding of the state. */
    in->rtol = gy_maximum(rtol, gy_scalar(p->t, 2 * p->epsilon));
    in->precision = or_else(above(rtol, 0), in->rtol, 1e-6);
    in->atol = gy_maximum(atol, gy_scalar(p->t, p->dtype == GY_F32 ? FLT_MIN : DBL_MIN));
}

static gy_value entry(gy_value vector, gy_value position) { return gy_gather(vector, 0, position); }

/* Returns the first time, without its gradient. */
static gy_value set_times(integration *in, gy_value times) {
    gy_trace *t = in->e.p.t;
    gy_value fixed = gy_stop_gradient(times);
    gy_value first = entry(fixed, gy_int(t, 0));
    in->e.shift = variation(gy_squeeze(gy_slice(times, 0, 0, 1), 0));
    in->end = entry(fixed, gy_sub(gy_dim_value(t, in->count), gy_int(t, 1)));
    in->direction =
        gy_cast(or_else(gy_less(in->end, first), gy_scalar(t, -1), 1), gy_dtype_of(times));
    in->rising = gy_mul(in->direction, fixed);
    gy_value later = gy_slice(in->rising, 0, 1, GY_ANY);
    gy_value turns = gy_less(later, gy_slice(in->rising, 0, 0, gy_dim(later, 0)));
    gy_check(gy_or(gy_not(turns), gy_not(all(gy_is_finite(fixed)))),
             "odeint: the times must rise throughout, or fall throughout");
    return first;
}

gy_value gy_odeint(gy_trace *t, gy_fn f, gy_value y0, gy_value times, void *user,
                   const gy_odeint_options *options) {
    const char *op = "odeint";
    gy_odeint_options o;
    if (!nn_options(t, op, &o, sizeof o, options) ||
        !nn_check_tensor(t, op, "the times", times, NN_ANY, 0))
        return nn_poison(t);
    if (gy_shape_of(times).rank != 1 || gy_dim(times, 0) == 0 || gy_dtype_of(times) == GY_BOOL)
        return nn_fail(t, op, "the times must be a vector of at least one number, not %s%s",
                       gy_dtype_name(gy_dtype_of(times)), nn_describe(gy_shape_of(times)).text);
    integration in = {.e.p = {t, op, f, user, y0},
                      .method = o.stiff ? &ode_rodas : &ode_tsitouras,
                      .count = gy_dim(times, 0)};
    problem *p = &in.e.p;
    gy_value any_time = gy_literal(gy_cast(entry(times, gy_int(t, 0)), GY_F64));
    if (!problem_begin(p, "y0", GY_TUPLE(t, any_time, y0), times)) return nn_poison(t);

    /* Times in f64 stay so beside a state in f32, which might not tell them apart. */
    bool is_wide = gy_dtype_of(times) == GY_F64 && !gy_is_literal(times);
    times = gy_cast(times, is_wide ? GY_F64 : p->dtype);
    set_tolerances(&in, &o);
    in.longest = problem_scalar(p, "maximum_step", o.maximum_step, INFINITY, gy_dtype_of(times));
    gy_check(above(in.longest, 0), "odeint: maximum_step must be positive");
    gy_value first = set_times(&in, times);
    gy_value limit = problem_limit(p, "maximum_steps", o.maximum_steps, 100000);
    const gy_while_options *loop = GY_OPTIONS(gy_while_options, .maximum_iterations = limit,
                                              .gradient_memory = o.gradient_memory);
    in.for_derivatives = true;
    gy_value factor, ys = solution(&in, first, times, loop, &factor);
    /* A compiled program takes its values from a plain solution, so that it can prune the dearer
       one if no derivative is asked for. A search or a cell nearly always asks for one. */
    if (!gy_trace_is_eager(t) && !problem_is_nested(p)) {
        gy_value surrogate = gy_mul(ys, factor);
        in.for_derivatives = false;
        ys = gy_straight_through(solution(&in, first, times, loop, &factor), surrogate);
    }
    problem_end(p);
    return problem_result(p, gy_mul(ys, factor));
}
