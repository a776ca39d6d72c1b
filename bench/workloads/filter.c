/* `filter`: a damped trend with changing variance, fitted by likelihood in f64. Its loop is long,
   and all that the body touches is scalars. */
#include <stdlib.h>
#include <string.h>

#include "workload.h"

enum { SERIES = 4, STEPS = 4096 };

/* The oil temperature, which is the last column. */
static double *read_temperatures(void) {
    char *text = read_data("ETTh1.csv"), *rest;
    double *y = allocate(SERIES * STEPS, sizeof *y);
    strtok_r(text, "\n", &rest);
    for (int i = 0; i < SERIES * STEPS; i++) {
        char *line = strtok_r(NULL, "\n", &rest), *end = NULL;
        char *comma = line ? strrchr(line, ',') : NULL;
        if (comma) y[i] = strtod(comma + 1, &end);
        if (!comma || end == comma + 1) die("ETTh1.csv has no temperature on line %d", i + 2);
    }
    free(text);
    return y;
}

static gy_iterator *load(gy_context *context) {
    gy_var *theta;
    require(context, gy_var_create(context, "theta", GY_F64, GY_SHAPE(6), NULL, &theta));
    double *y = read_temperatures();
    return CYCLE_ARRAYS(context, 0, {"y", {GY_F64, GY_SHAPE(SERIES, STEPS), y}});
}

typedef struct parameters {
    gy_value alpha, beta, phi, omega, a, c;
} parameters;

static gy_value observe(gy_trace *t, gy_value argument, void *user) {
    const parameters *p = user;
    gy_value state = gy_at(argument, 0), variance = gy_get(state, "variance");
    gy_value trend = gy_mul(p->phi, gy_get(state, "trend"));
    gy_value guess = gy_add(gy_get(state, "level"), trend);
    gy_value error = gy_sub(gy_at(argument, 1), guess), square = gy_square(error);
    gy_value surprise = gy_add(gy_log(variance), gy_div(square, variance));
    variance = gy_add(gy_add(p->omega, gy_mul(p->a, square)), gy_mul(p->c, variance));
    return GY_DICT(t, {"level", gy_add(guess, gy_mul(p->alpha, error))},
                   {"trend", gy_add(trend, gy_mul(p->beta, error))}, {"variance", variance},
                   {"total", gy_add(gy_get(state, "total"), surprise)});
}

static gy_value element(gy_value vector, int64_t position) {
    return gy_squeeze(gy_slice(vector, 0, position, 1), 0);
}

static gy_value loss(gy_trace *t, gy_value batch) {
    gy_value y = gy_get(batch, "y"), v = gy_sigmoid(weight(t, "theta"));
    parameters p = {element(v, 0), element(v, 1), element(v, 2),
                    element(v, 3), element(v, 4), element(v, 5)};
    gy_value state = GY_DICT(t, {"level", element(y, 0)}, {"trend", gy_scalar(t, 0)},
                             {"variance", gy_scalar(t, 1)}, {"total", gy_scalar(t, 0)});
    state = gy_fold(t, observe, state, y, &p, NULL);
    return gy_div(gy_get(state, "total"), gy_scalar(t, STEPS));
}

const workload filter_workload = {"filter", load, loss, GY_SGD, 0.1, 100};
