/* The explicit and the implicit method. Each has six stages, of which the first uses the slope at
   the end of the step before. tests/python/test_solvers_odeint.py measures their orders. */
#include "solvers/ode_methods.h"

#include "gyre/binding.h"
#include "gyre/linalg.h"
#include "gyre/transforms.h"
#include "solvers/shorthands.h"

enum { STAGES = 6 };

gy_value ode_slope(const equation *e, gy_value time, gy_value y) {
    const problem *p = &e->p;
    time = gy_add(time, e->shift);
    /* As a literal, a time in f64 keeps its precision until it meets a value in f32. */
    if (gy_dtype_of(time) != p->dtype) time = gy_literal(time);
    gy_value slope = problem_call(p, GY_TUPLE(p->t, time, problem_nest(p, y)));
    return problem_flat_like(p, "the result of f", slope);
}

static gy_value weighted(const double *weights, const gy_value *k, int count) {
    gy_value sum = scaled(k[0], weights[0]);
    for (int i = 1; i < count; i++) sum = gy_add(sum, scaled(k[i], weights[i]));
    return sum;
}

/* The time at that share of the step. The end is exact, as f may not be defined past it. */
static gy_value time_at(const ode_point *from, gy_value end, double share) {
    return share == 1 ? end : gy_add(from->time, scaled(gy_sub(end, from->time), share));
}

/* ---- Tsitouras's pair of orders 5 and 4 (2011), with its interpolant of order 4 */

static ode_step tsitouras_step(const equation *e, const ode_point *from, gy_value end) {
    static const double shares[STAGES] = {0.161, 0.327, 0.9, 0.9800255409045097, 1, 1};
    static const double weights[STAGES][STAGES] = {
        {0.161},
        {-0.008480655492356989, 0.335480655492357},
        {2.8971530571054935, -6.359448489975075, 4.3622954328695815},
        {5.325864828439257, -11.748883564062828, 7.4955393428898365, -0.09249506636175525},
        {5.86145544294642, -12.92096931784711, 8.159367898576159, -0.071584973281401,
         -0.028269050394068383},
        {0.09646076681806523, 0.01, 0.4798896504144996, 1.379008574103742, -3.290069515436081,
         2.324710524099774}};
    static const double errors[STAGES + 1] = {
        -0.00178001105222577714, -0.0008164344596567469, 0.007880878010261995, -0.1447110071732629,
        0.5823571654525552,      -0.45808210592918697,   0.015151515151515152};
    static const double quartic[STAGES + 1] = {
        -1.0530884977290216, 0.1017, 2.490627285651253, -16.548102889244902, 47.37952196281928,
        -34.87065786149661,  2.5};

    gy_value h = gy_cast(gy_sub(end, from->time), e->p.dtype);
    gy_value k[STAGES + 1] = {from->slope}, change, y;
    for (int i = 0; i < STAGES; i++) {
        change = gy_mul(h, weighted(weights[i], k, i + 1));
        y = gy_add(from->y, change);
        k[i + 1] = ode_slope(e, time_at(from, end, shares[i]), y);
    }
    /* The first four terms are Hermite's cubic, which has the right slopes at both ends. */
    gy_value second = gy_sub(gy_mul(h, k[0]), change);
    gy_value third = gy_sub(gy_sub(change, gy_mul(h, k[STAGES])), second);
    gy_value fourth = gy_mul(h, weighted(quartic, k, STAGES + 1));
    return (ode_step){y, k[STAGES], gy_expand_dims(gy_mul(h, weighted(errors, k, STAGES + 1)), 0),
                      gy_stack(GY_TUPLE(e->p.t, from->y, change, second, third, fourth), 0)};
}

const ode_method ode_tsitouras = {5, 5, NULL, tsitouras_step};

/* ---- Rodas4 of Hairer and Wanner: an L-stable Rosenbrock pair of orders 4 and 3 */

typedef struct slope_near {
    const equation *e;
    const ode_point *point;
} slope_near;

static gy_value slope_by_y(gy_trace *t, gy_value y, void *user) {
    (void)t;
    const slope_near *near = user;
    return ode_slope(near->e, near->point->time, y);
}

static gy_value slope_by_time(gy_trace *t, gy_value time, void *user) {
    (void)t;
    const slope_near *near = user;
    return ode_slope(near->e, time, near->point->y);
}

/* A derivative may be infinite where f is not, as that of a root is at 0. Taking it for zero gives
   a step of lower order, which the error estimate then keeps short. */
static void rodas_prepare(const equation *e, ode_point *from) {
    gy_trace *t = e->p.t;
    slope_near near = {e, from};
    gy_value by_y = gy_jacobian(t, slope_by_y, from->y, &near);
    gy_value one = plus(gy_zeros_like(from->time), 1);
    gy_value by_time = gy_at(gy_jvp(t, slope_by_time, from->time, one, &near), 1);
    from->by_y = or_else(gy_is_finite(by_y), by_y, 0);
    from->by_time = or_else(gy_is_finite(by_time), by_time, 0);
}

/* The stages are divided by h, unlike those in the book, so that a step may have size zero:
   (4 I - h J) k[i] = f(y + h sum(weights k)) + sum(couplings k) + h drifts[i] df/dt. */
static ode_step rodas_step(const equation *e, const ode_point *from, gy_value end) {
    static const double shares[STAGES] = {0.386, 0.21, 0.63, 1, 1, 1};
    static const double weights[STAGES][STAGES] = {
        {1.544},
        {0.9466785280815826, 0.2557011698983284},
        {3.314825187068521, 2.896124015972201, 0.9986419139977817},
        {1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895},
        {1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895, 1},
        {1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895, 1, 1}};
    static const double couplings[STAGES][STAGES - 1] = {
        {0},
        {-5.6688},
        {-2.430093356833875, -0.2063599157091915},
        {-0.1073529058151375, -9.594562251023355, -20.47028614809616},
        {7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616},
        {8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136,
         -6.058818238834054}};
    static const double drifts[STAGES] = {0.25, -0.1043, 0.1035, -0.0362};
    static const double bends[2][STAGES - 1] = {
        {10.12623508344586, -7.487995877610167, -34.80091861555747, -7.992771707568823,
         1.025137723295662},
        {-0.6762803392801253, 6.087714651680015, 16.43084320892478, 24.76722511418386,
         -6.594389125716872}};

    const problem *p = &e->p;
    gy_value h = gy_cast(gy_sub(end, from->time), p->dtype), drift = gy_mul(h, from->by_time);
    gy_value matrix = gy_sub(scaled(gy_identity(p->t, p->dtype, p->n), 4), gy_mul(h, from->by_y));
    gy_value k[STAGES], slope = from->slope, change, y;
    for (int i = 0; i < STAGES; i++) {
        if (i) slope = gy_add(slope, weighted(couplings[i], k, i));
        if (drifts[i]) slope = gy_add(slope, scaled(drift, drifts[i]));
        k[i] = gy_solve(matrix, slope);
        change = gy_mul(h, weighted(weights[i], k, i + 1));
        y = gy_add(from->y, change);
        slope = ode_slope(e, time_at(from, end, shares[i]), y);
    }
    gy_value second = gy_mul(h, weighted(bends[0], k, STAGES - 1));
    gy_value third = gy_mul(h, weighted(bends[1], k, STAGES - 1));

    /* A very stiff element is right at the end of a step of any size, but its curve is not. So the
       error also counts by how much the curve misses the equation. The middle would not show that,
       as the curve tends to cross the solution there. */
    const double s = 0.25;
    gy_value terms[] = {change, second, third};
    gy_value along = weighted((const double[]){s, s * (1 - s), s * s * (1 - s)}, terms, 3);
    gy_value rate = weighted((const double[]){1, 1 - 2 * s, s * (2 - 3 * s)}, terms, 3);
    gy_value wanted = ode_slope(e, time_at(from, end, s), gy_add(from->y, along));
    gy_value miss = gy_sub(gy_mul(h, wanted), rate);
    gy_value estimates = GY_TUPLE(p->t, gy_mul(h, k[STAGES - 1]), gy_solve(matrix, miss));
    return (ode_step){y, slope, gy_stack(estimates, 0),
                      gy_stack(GY_TUPLE(p->t, from->y, change, second, third), 0)};
}

const ode_method ode_rodas = {4, 4, rodas_prepare, rodas_step};
