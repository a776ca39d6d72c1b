/* Finds a pendulum's stiffness and damping from where it is two seconds after its release, by
   gradient descent through an adaptive solver: a while loop that accepts or rejects each step. */
#include <gyre/gyre.h>
#include <math.h>
#include <stdio.h>

enum { SWINGS = 8, TRAINING_STEPS = 400 };
static const double stiffness = 3, damping = 0.4, duration = 2, tolerance = 1e-4;

typedef struct model {
    gy_var *stiffness, *damping;
    double start[2][SWINGS], end[2][SWINGS]; /* angles, and speeds */
} model;

/* The measurements come from many tiny steps of plain C. */
static void observe(model *m) {
    for (int i = 0; i < SWINGS; i++) {
        double angle = m->start[0][i] = 0.3 * (i + 1), speed = 0, dt = duration / 1e5;
        for (int k = 0; k < 100000; k++) {
            speed -= dt * (stiffness * sin(angle) + damping * speed);
            angle += dt * speed;
        }
        m->end[0][i] = angle;
        m->end[1][i] = speed;
    }
}

static gy_value slope(gy_trace *t, const model *m, gy_value y) {
    gy_value angle = gy_slice(y, 0, 0, 1), speed = gy_slice(y, 0, 1, 1);
    gy_value pull = gy_add(gy_mul(gy_read(t, m->stiffness), gy_sin(angle)),
                           gy_mul(gy_read(t, m->damping), speed));
    return gy_concat(GY_TUPLE(t, speed, gy_neg(pull)), 0);
}

static gy_value unfinished(gy_trace *t, gy_value state, void *user) {
    (void)user;
    return gy_less(gy_get(state, "time"), gy_scalar(t, duration - 1e-12));
}

/* Heun's method. Its distance from Euler's estimates the error, which sets the next step. */
static gy_value attempt(gy_trace *t, gy_value state, void *user) {
    gy_value y = gy_get(state, "y"), time = gy_get(state, "time");
    gy_value dt = gy_minimum(gy_get(state, "dt"), gy_sub(gy_scalar(t, duration), time));
    gy_value k1 = slope(t, user, y), euler = gy_add(y, gy_mul(dt, k1));
    gy_value correction = gy_mul(gy_div(dt, gy_scalar(t, 2)), gy_sub(slope(t, user, euler), k1));

    gy_value error = gy_stop_gradient(gy_reduce_max(gy_abs(correction), NULL));
    gy_value room = gy_sqrt(gy_div(gy_scalar(t, tolerance), error));
    gy_value growth = gy_clip(gy_mul(gy_scalar(t, 0.9), room), gy_scalar(t, 0.2), gy_scalar(t, 5));
    gy_value accept = gy_greater_equal(room, gy_scalar(t, 1));
    return GY_DICT(t, {"y", gy_where(accept, gy_add(euler, correction), y)},
                   {"time", gy_where(accept, gy_add(time, dt), time)}, {"dt", gy_mul(dt, growth)});
}

typedef struct training {
    model model;
    gy_optimizer *adam;
} training;

static gy_value train_step(gy_trace *t, gy_value argument, void *user) {
    (void)argument;
    training *job = user;
    gy_value start = gy_constant(t, (gy_tensor){GY_F64, GY_SHAPE(2, SWINGS), job->model.start});
    gy_value end = gy_constant(t, (gy_tensor){GY_F64, GY_SHAPE(2, SWINGS), job->model.end});
    gy_value state = GY_DICT(t, {"y", start}, {"time", gy_scalar(t, 0)}, {"dt", gy_scalar(t, 0.1)});
    state = gy_while(t, unfinished, attempt, state, &job->model, NULL);
    gy_minimize(job->adam, gy_mean_squared_error(gy_get(state, "y"), end));
    return GY_NONE;
}

static double number(const gy_var *var) { return *(const double *)gy_var_get(var).data; }

int main(void) {
    training job = {0};
    model *m = &job.model;
    observe(m);

    gy_context *context = NULL;
    gy_trace *t = NULL;
    gy_program *program = NULL;
    gy_run *run = NULL;
    const gy_optimizer_options *schedule =
        GY_OPTIONS(gy_optimizer_options, .decay = GY_DECAY_COSINE, .decay_steps = TRAINING_STEPS);
    bool ok = !gy_context_new(NULL, &context) && !gy_trace_new(context, NULL, &t) &&
              !gy_optimizer_new(context, "adam", GY_ADAM, 0.05, schedule, &job.adam);
    if (ok) {
        m->stiffness =
            gy_parameter(t, "stiffness", GY_F64, GY_SCALAR, GY_OPTIONS(gy_var_options, .scale = 2));
        m->damping = gy_parameter(t, "damping", GY_F64, GY_SCALAR, NULL);
        /* The whole training loop is one program. */
        gy_map(t, train_step, GY_NONE, &job,
               GY_OPTIONS(gy_scan_options, .length = gy_int(t, TRAINING_STEPS)));
        ok = !gy_compile(t, GY_NONE, NULL, &program) && !gy_run_new(program, &run) &&
             !gy_run_call(run);
    }
    if (ok) {
        printf("stiffness %.4f (true %g), damping %.4f (true %g)\n", number(m->stiffness),
               stiffness, number(m->damping), damping);
        ok = fabs(number(m->stiffness) - stiffness) < 2e-3 &&
             fabs(number(m->damping) - damping) < 2e-3;
    } else {
        (void)fprintf(stderr, "%s\n", gy_context_message(context));
    }
    gy_run_free(run);
    gy_program_free(program);
    gy_trace_free(t);
    gy_optimizer_free(job.adam);
    gy_context_free(context);
    return !ok;
}
