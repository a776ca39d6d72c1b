/* `ode`: a small network, trained through an adaptive Heun solver. The data decides how many steps
   the solver tries, and which of them it keeps. */
#include "workload.h"

enum { ROWS = 4096, FEATURES = 8, HIDDEN = 32, MOST_ATTEMPTS = 64 };
static const double tolerance = 1e-3;

static gy_iterator *load(gy_context *context) {
    add_matrix(context, "w1", 2, FEATURES, HIDDEN, 4);
    add_filled(context, "b1", HIDDEN, 0);
    add_matrix(context, "w2", 3, HIDDEN, FEATURES, 4);

    float *x = uniform(1, ROWS * FEATURES), *y = allocate(ROWS * FEATURES, sizeof *y);
    for (int i = 0; i < ROWS * FEATURES; i++) y[i] = -x[i];
    return CYCLE_ARRAYS(context, 16, {"x", {GY_F32, GY_SHAPE(ROWS, FEATURES), x}},
                        {"y", {GY_F32, GY_SHAPE(ROWS, FEATURES), y}});
}

static gy_value slope(gy_trace *t, gy_value y) {
    return gy_matmul(gy_tanh(affine(t, y, "w1", "b1")), weight(t, "w2"));
}

typedef struct trial {
    gy_value dt, half_dt, k1, k2;
} trial;

/* Both branches map (time, y) to (time, y). */
static gy_value accept(gy_trace *t, gy_value point, void *user) {
    const trial *s = user;
    return GY_TUPLE(t, gy_add(gy_at(point, 0), s->dt),
                    gy_add(gy_at(point, 1), gy_mul(s->half_dt, gy_add(s->k1, s->k2))));
}

static gy_value reject(gy_trace *t, gy_value point, void *user) {
    (void)t, (void)user;
    return point;
}

static gy_value attempt(gy_trace *t, gy_value state, void *user) {
    (void)user;
    gy_value time = gy_get(state, "time"), y = gy_get(state, "y"), one = gy_scalar(t, 1);
    trial s = {.dt = gy_minimum(gy_get(state, "dt"), gy_sub(one, time))};
    s.half_dt = gy_div(s.dt, gy_scalar(t, 2));
    s.k1 = slope(t, y);
    s.k2 = slope(t, gy_add(y, gy_mul(s.dt, s.k1)));

    /* How far Euler's step lies from Heun's, in tolerances. */
    gy_value gap = gy_mul(s.half_dt, gy_sub(s.k2, s.k1));
    gy_value error = gy_stop_gradient(gy_sqrt(gy_reduce_mean(gy_square(gap), NULL)));
    error = gy_div(error, gy_scalar(t, tolerance));

    gy_value next = gy_cond(t, gy_less_equal(error, one), accept, reject, GY_TUPLE(t, time, y), &s);
    gy_value growth = gy_mul(gy_scalar(t, 0.9), gy_rsqrt(error));
    gy_value dt = gy_mul(s.dt, gy_clip(growth, gy_scalar(t, 0.2), gy_scalar(t, 5)));
    return GY_DICT(t, {"time", gy_at(next, 0)}, {"dt", dt}, {"y", gy_at(next, 1)});
}

static gy_value is_unfinished(gy_trace *t, gy_value state, void *user) {
    (void)user;
    return gy_less(gy_get(state, "time"), gy_scalar(t, 1 - 1e-6));
}

static gy_value loss(gy_trace *t, gy_value batch) {
    gy_value state =
        GY_DICT(t, {"time", gy_scalar(t, 0)}, {"dt", gy_scalar(t, 0.1)}, {"y", gy_get(batch, "x")});
    state = gy_while(t, is_unfinished, attempt, state, NULL,
                     GY_OPTIONS(gy_while_options, .maximum_iterations = gy_int(t, MOST_ATTEMPTS)));
    return gy_mean_squared_error(gy_get(state, "y"), gy_get(batch, "y"));
}

const workload ode_workload = {"ode", load, loss, GY_SGD, 0.01, 100};
