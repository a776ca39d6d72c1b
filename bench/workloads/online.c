/* `online`: a GRU that learns from one sequence at a time, as it would on a device. */
#include "workload.h"

enum { SEQUENCES = 1024, STEPS = 32, FEATURES = 8, UNITS = 64 };

static gy_iterator *load(gy_context *context) {
    add_matrix(context, "wx", 2, FEATURES, 3 * UNITS, 1);
    add_filled(context, "bx", 3 * UNITS, 0);
    add_matrix(context, "wh", 3, UNITS, 3 * UNITS, 1);
    add_filled(context, "bh", 3 * UNITS, 0);
    add_matrix(context, "wo", 4, UNITS, 1, 1);
    add_filled(context, "bo", 1, 0);

    /* The target is the sum of the first feature over the last two steps. */
    float *x = uniform(1, SEQUENCES * STEPS * FEATURES), *y = allocate(SEQUENCES, sizeof *y);
    for (int i = 0; i < SEQUENCES; i++) {
        const float *last = &x[(i * STEPS + STEPS - 1) * FEATURES];
        y[i] = last[-FEATURES] + last[0];
    }
    return CYCLE_ARRAYS(context, 1, {"x", {GY_F32, GY_SHAPE(SEQUENCES, STEPS, FEATURES), x}},
                        {"y", {GY_F32, GY_SHAPE(SEQUENCES, 1), y}});
}

static gy_value gru_step(gy_trace *t, gy_value argument, void *user) {
    (void)user;
    gy_value x = gy_at(argument, 0), h = gy_at(argument, 1);
    gy_value from_x = gy_split(affine(t, x, "wx", "bx"), -1, 3);
    gy_value from_h = gy_split(affine(t, h, "wh", "bh"), -1, 3);
    gy_value r = gy_sigmoid(gy_add(gy_at(from_x, 0), gy_at(from_h, 0)));
    gy_value z = gy_sigmoid(gy_add(gy_at(from_x, 1), gy_at(from_h, 1)));
    gy_value n = gy_tanh(gy_add(gy_at(from_x, 2), gy_mul(r, gy_at(from_h, 2))));
    h = gy_add(gy_mul(gy_sub(gy_scalar(t, 1), z), n), gy_mul(z, h));
    return GY_TUPLE(t, h, h);
}

static gy_value loss(gy_trace *t, gy_value batch) {
    gy_value x = gy_get(batch, "x");
    gy_value zero = gy_zeros(t, GY_F32, GY_SHAPE(gy_dim(x, 0), UNITS));
    gy_value h = gy_at(gy_dynamic_rnn(t, (gy_cell){gru_step}, x, zero, NULL), 1);
    return gy_mean_squared_error(affine(t, h, "wo", "bo"), gy_get(batch, "y"));
}

const workload online_workload = {"online", load, loss, GY_SGD, 0.01, 300};
