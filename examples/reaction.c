/* Finds the two rates of the reaction A -> B -> C from measured amounts, by least squares through a
   solver of its equations. The whole fit is one compiled program. */
#include <gyre/gyre.h>
#include <math.h>
#include <stdio.h>

enum { SAMPLES = 25, SPECIES = 3 };
static const double true_rates[2] = {0.9, 0.25}, noise = 0.005;

typedef struct experiment {
    gy_value times, amounts; /* [SAMPLES] and [SAMPLES, SPECIES] */
} experiment;

/* The measurements are the known solution, with a wobble that stands in for noise. */
static void measure(double times[SAMPLES], double amounts[SAMPLES][SPECIES]) {
    const double first = true_rates[0], second = true_rates[1];
    for (int i = 0; i < SAMPLES; i++) {
        times[i] = 0.5 * i;
        double a = exp(-first * times[i]);
        double b = first / (second - first) * (a - exp(-second * times[i]));
        const double exact[SPECIES] = {a, b, 1 - a - b};
        for (int k = 0; k < SPECIES; k++) amounts[i][k] = exact[k] + noise * sin(i * i + 7 * k);
    }
}

/* A flows into B, and B into C. `user` points to the rates. */
static gy_value change(gy_trace *t, gy_value time_and_amounts, void *user) {
    (void)t;
    gy_value flows = gy_mul(*(gy_value *)user, gy_slice(gy_at(time_and_amounts, 1), 0, 0, 2));
    return gy_sub(gy_pad(flows, 0, 1, 0, GY_NONE), gy_pad(flows, 0, 0, 1, GY_NONE));
}

static gy_value misses(gy_trace *t, gy_value rates, void *user) {
    const experiment *e = user;
    gy_value only_a = gy_one_hot(gy_int(t, 0), SPECIES, GY_F64);
    return gy_sub(gy_odeint(t, change, only_a, e->times, &rates, NULL), e->amounts);
}

static bool report(const gy_run *run) {
    int64_t count = 0;
    const gy_field *found = gy_run_outputs(run, &count);
    const double *rates = gy_field_tensor(found, count, "x")->data;
    printf("rates %.4f and %.4f (true %g and %g), after %g iterations\n", rates[0], rates[1],
           true_rates[0], true_rates[1], gy_run_number(run, "iterations"));
    return gy_run_number(run, "converged") == 1 && fabs(rates[0] / true_rates[0] - 1) < 0.01 &&
           fabs(rates[1] / true_rates[1] - 1) < 0.01;
}

int main(void) {
    double times[SAMPLES], amounts[SAMPLES][SPECIES], guess[2] = {0.1, 0.1};
    measure(times, amounts);

    gy_context *context = NULL;
    gy_trace *t = NULL;
    gy_program *program = NULL;
    gy_run *run = NULL;
    bool ok = !gy_context_new(NULL, &context) && !gy_trace_new(context, NULL, &t);
    if (ok) {
        experiment e = {gy_constant(t, (gy_tensor){GY_F64, GY_SHAPE(SAMPLES), times}),
                        gy_constant(t, (gy_tensor){GY_F64, GY_SHAPE(SAMPLES, SPECIES), amounts})};
        gy_value start = gy_constant(t, (gy_tensor){GY_F64, GY_SHAPE(2), guess});
        gy_value found = gy_least_squares(t, misses, start, &e, NULL);
        ok = !gy_compile(t, found, NULL, &program) && !gy_run_new(program, &run) &&
             !gy_run_call(run);
    }
    if (!ok) (void)fprintf(stderr, "%s\n", gy_context_message(context));
    ok = ok && report(run);
    gy_run_free(run);
    gy_program_free(program);
    gy_trace_free(t);
    gy_context_free(context);
    return !ok;
}
