/* An LSTM cell in plain ops, with the product of its input inside it. */
#include "workload.h"

void add_lstm(gy_context *context, const lstm_weights *names, uint64_t seed, int64_t inputs,
              int64_t units) {
    add_matrix(context, names->wx, seed, inputs, 4 * units, 1);
    add_matrix(context, names->wh, seed + 1, units, 4 * units, 1);
    add_filled(context, names->b, 4 * units, 0);
}

gy_value lstm_gates(gy_value z, gy_value *c) {
    gy_value gates = gy_split(z, -1, 4);
    gy_value i = gy_at(gates, 0), f = gy_at(gates, 1), g = gy_at(gates, 2), o = gy_at(gates, 3);
    *c = gy_add(gy_mul(gy_sigmoid(f), *c), gy_mul(gy_sigmoid(i), gy_tanh(g)));
    return gy_sigmoid(o);
}

static gy_value step(gy_trace *t, gy_value argument, void *user) {
    const lstm_weights *names = user;
    gy_value x = gy_at(argument, 0), state = gy_at(argument, 1);
    gy_value h = gy_at(state, 0), c = gy_at(state, 1);
    gy_value z = gy_add(affine(t, x, names->wx, names->b), gy_matmul(h, weight(t, names->wh)));
    gy_value o = lstm_gates(z, &c);
    h = gy_mul(o, gy_tanh(c));
    return GY_TUPLE(t, h, GY_TUPLE(t, h, c));
}

static gy_value zero_state(gy_trace *t, gy_value x, void *user) {
    const lstm_weights *names = user;
    gy_value zero = gy_zeros(t, GY_F32, GY_SHAPE(gy_dim(x, 0), gy_dim(weight(t, names->wh), 0)));
    return GY_TUPLE(t, zero, zero);
}

gy_cell lstm_cell(lstm_weights *names) { return (gy_cell){step, zero_state, names}; }
