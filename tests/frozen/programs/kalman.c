/* Fits the two noise levels of a Kalman filter by maximum likelihood, in f64. A point spirals
   about the origin, x' = A x + drift, and is seen as x + noise. */
#include <gyre/gyre.h>
#include <math.h>
#include <stdio.h>

enum { SAMPLES = 1000, TRAINING_STEPS = 150 };
static const double true_drift = 0.3, true_noise = 0.8; /* standard deviations */

typedef struct model {
    gy_value a, observations;
    gy_value drift, noise; /* covariances */
    gy_optimizer *adam;
} model;

static gy_value random_vector(gy_trace *t, double deviation) {
    return gy_mul(gy_random_normal(t, GY_F64, GY_SHAPE(2)), gy_scalar(t, deviation));
}

static gy_value simulate(gy_trace *t, gy_value argument, void *user) {
    const model *m = user;
    gy_value x = gy_add(gy_matmul(m->a, gy_at(argument, 0)), random_vector(t, true_drift));
    return GY_TUPLE(t, x, gy_add(x, random_vector(t, true_noise)));
}

/* Outputs minus the log-likelihood of one observation, but for a constant. */
static gy_value filter(gy_trace *t, gy_value argument, void *user) {
    const model *m = user;
    gy_value belief = gy_at(argument, 0), x = gy_matmul(m->a, gy_at(belief, 0));
    gy_value p = gy_matmul(gy_matmul(m->a, gy_at(belief, 1)), gy_transpose(m->a, NULL));
    p = gy_add(p, m->drift);

    /* With the factor l of the innovation's covariance, everything is one triangular solve away. */
    gy_value l = gy_cholesky(gy_add(p, m->noise));
    gy_value surprise = gy_triangular_solve(l, gy_sub(gy_at(argument, 1), x), false);
    gy_value gain = gy_transpose(gy_triangular_solve(l, p, false), NULL);
    x = gy_add(x, gy_matmul(gain, surprise));
    p = gy_sub(p, gy_matmul(gain, gy_transpose(gain, NULL)));
    gy_value cost = gy_add(gy_log(gy_diagonal(l)), gy_div(gy_square(surprise), gy_scalar(t, 2)));
    return GY_TUPLE(t, GY_TUPLE(t, x, p), gy_reduce_sum(cost, NULL));
}

static gy_value mean_cost(gy_trace *t, model *m, gy_value drift, gy_value noise) {
    m->drift = gy_mul(gy_identity(t, GY_F64, 2), gy_square(drift));
    m->noise = gy_mul(gy_identity(t, GY_F64, 2), gy_square(noise));
    gy_value belief =
        GY_TUPLE(t, gy_zeros(t, GY_F64, GY_SHAPE(2)), gy_zeros(t, GY_F64, GY_SHAPE(2, 2)));
    return gy_reduce_mean(gy_at(gy_scan(t, filter, belief, m->observations, m, NULL), 1), NULL);
}

/* Its logarithm is what is learnt, so that it stays positive. */
static gy_value deviation(gy_trace *t, const char *name) {
    return gy_exp(gy_read(t, gy_parameter(t, name, GY_F64, GY_SCALAR, NULL)));
}

static gy_value train_step(gy_trace *t, gy_value argument, void *user) {
    (void)argument;
    model *m = user;
    gy_minimize(m->adam, mean_cost(t, m, deviation(t, "drift"), deviation(t, "noise")));
    return GY_NONE;
}

/* One program draws the data, trains, and compares the fit with the truth. */
static gy_value experiment(gy_trace *t, model *m) {
    m->a = gy_constant(t, (gy_tensor){GY_F64, GY_SHAPE(2, 2), (double[]){0.9, -0.3, 0.3, 0.9}});
    m->observations = gy_at(gy_scan(t, simulate, gy_zeros(t, GY_F64, GY_SHAPE(2)), GY_NONE, m,
                                    GY_OPTIONS(gy_scan_options, .length = gy_int(t, SAMPLES))),
                            1);
    gy_map(t, train_step, GY_NONE, m,
           GY_OPTIONS(gy_scan_options, .length = gy_int(t, TRAINING_STEPS)));
    gy_value drift = deviation(t, "drift"), noise = deviation(t, "noise");
    gy_value fitted = mean_cost(t, m, drift, noise);
    gy_value truth = mean_cost(t, m, gy_scalar(t, true_drift), gy_scalar(t, true_noise));
    return gy_stack(GY_TUPLE(t, drift, noise, fitted, truth), 0);
}

int main(void) {
    model m = {0};
    gy_context *context = NULL;
    gy_trace *t = NULL;
    gy_program *program = NULL;
    gy_run *run = NULL;
    gy_tensor result;
    const gy_optimizer_options *schedule =
        GY_OPTIONS(gy_optimizer_options, .decay = GY_DECAY_COSINE, .decay_steps = TRAINING_STEPS);
    bool ok = !gy_context_new(NULL, &context) && !gy_trace_new(context, NULL, &t) &&
              !gy_optimizer_new(context, "adam", GY_ADAM, 0.1, schedule, &m.adam) &&
              !gy_compile(t, experiment(t, &m), NULL, &program) && !gy_run_new(program, &run) &&
              !gy_run_call(run) && !gy_run_output(run, "", &result);
    if (ok) {
        const double *r = result.data;
        printf("drift %.3f (true %g), noise %.3f (true %g), cost %.5f (at the truth %.5f)\n", r[0],
               true_drift, r[1], true_noise, r[2], r[3]);
        ok = fabs(r[0] - true_drift) < 0.06 && fabs(r[1] - true_noise) < 0.06 && r[2] <= r[3];
    } else {
        (void)fprintf(stderr, "%s\n", gy_context_message(context));
    }
    gy_run_free(run);
    gy_program_free(program);
    gy_trace_free(t);
    gy_optimizer_free(m.adam);
    gy_context_free(context);
    return !ok;
}
