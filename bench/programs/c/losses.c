/* Each loss here does what its namesake in assorted.py or fields.py does, op for op. */
#include "losses.h"

#include <stdio.h>

static gy_value times(double factor, gy_value x) {
    return gy_mul(gy_scalar(gy_trace_of(x), factor), x);
}

static gy_value plus(double term, gy_value x) { return gy_add(gy_scalar(gy_trace_of(x), term), x); }

static gy_value one_minus(gy_value x) { return gy_sub(gy_scalar(gy_trace_of(x), 1), x); }

static gy_value entry(gy_value x, int64_t axis, int64_t position) {
    return gy_squeeze(gy_slice(x, axis, position, 1), axis);
}

/* x without `front` entries at the start of an axis, and `back` at its end. */
static gy_value trim(gy_value x, int64_t axis, int64_t front, int64_t back) {
    gy_trace *t = gy_trace_of(x);
    gy_value count = gy_sub(gy_dim_value(t, gy_dim(x, axis)), gy_int(t, front + back));
    return gy_slice(x, axis, front, gy_dim_from(count, GY_ANY));
}

static gy_value cross_entropy(gy_value logits, gy_value labels) {
    gy_value chosen = gy_gather_along(gy_log_softmax(logits, -1), -1, gy_expand_dims(labels, -1));
    return gy_neg(gy_reduce_mean(chosen, NULL));
}

/* ---- concat_gru */

static gy_value gru_step(gy_trace *t, gy_value pair, void *params) {
    gy_value p = *(gy_value *)params, state = gy_at(pair, 0), words = gy_at(pair, 1);
    gy_value h = gy_at(state, 0), x = gy_gather(gy_get(p, "table"), 0, gy_at(words, 0));
    gy_value sums = gy_matmul(gy_concat(GY_TUPLE(t, x, h), 1), gy_get(p, "gates"));
    gy_value gates = gy_split(gy_sigmoid(gy_add(sums, gy_get(p, "b"))), 1, 2);
    gy_value r = gy_at(gates, 0), z = gy_at(gates, 1);
    gy_value joined = gy_concat(GY_TUPLE(t, x, gy_mul(r, h)), 1);
    gy_value candidate = gy_tanh(gy_matmul(joined, gy_get(p, "candidate")));
    h = gy_add(gy_mul(one_minus(z), h), gy_mul(z, candidate));
    gy_value loss = cross_entropy(gy_matmul(h, gy_get(p, "out")), gy_at(words, 1));
    return GY_TUPLE(t, h, gy_add(gy_at(state, 1), loss));
}

static gy_value concat_gru(gy_trace *t, gy_value p, gy_value data) {
    gy_value tokens = gy_at(data, 0);
    gy_value h = gy_zeros(t, GY_F32, GY_SHAPE(gy_dim(tokens, 1), gy_dim(gy_get(p, "out"), 0)));
    gy_value words = GY_TUPLE(t, trim(tokens, 0, 0, 1), trim(tokens, 0, 1, 0));
    return gy_at(gy_fold(t, gru_step, GY_TUPLE(t, h, gy_scalar(t, 0)), words, &p, NULL), 1);
}

/* ---- kalman */

typedef struct filter {
    gy_value f, h, q, r, y;
} filter;

/* a b a^T */
static gy_value sandwich(gy_value a, gy_value b) {
    return gy_matmul(gy_matmul(a, b), gy_transpose(a, NULL));
}

static gy_value kalman_update(gy_trace *t, gy_value state, void *user) {
    const filter *k = user;
    gy_value x = gy_at(state, 0), cov = gy_at(state, 1);
    gy_value e = gy_sub(k->y, gy_matmul(k->h, x)), s = gy_add(sandwich(k->h, cov), k->r);
    gy_value gain = gy_transpose(gy_solve(s, gy_matmul(k->h, cov)), NULL);
    gy_value surprise = gy_add(gy_matmul(e, gy_solve(s, e)), gy_log_abs_determinant(s));
    gy_value kept = gy_sub(gy_identity(t, GY_F64, 4), gy_matmul(gain, k->h));
    return GY_TUPLE(t, gy_add(x, gy_matmul(gain, e)), gy_matmul(kept, cov),
                    gy_add(gy_at(state, 2), times(0.5, surprise)));
}

static gy_value unchanged(gy_trace *t, gy_value state, void *user) {
    (void)t, (void)user;
    return state;
}

static gy_value kalman_step(gy_trace *t, gy_value pair, void *user) {
    filter *k = user;
    gy_value state = gy_at(pair, 0), inputs = gy_at(pair, 1);
    gy_value cov = gy_add(sandwich(k->f, gy_at(state, 1)), k->q);
    gy_value predicted = GY_TUPLE(t, gy_matmul(k->f, gy_at(state, 0)), cov, gy_at(state, 2));
    k->y = gy_at(inputs, 0);
    return gy_cond(t, gy_at(inputs, 1), kalman_update, unchanged, predicted, k);
}

static gy_value kalman(gy_trace *t, gy_value p, gy_value data) {
    gy_value eye = gy_identity(t, GY_F64, 4);
    filter k = {.f = gy_get(p, "f"),
                .h = gy_get(p, "h"),
                .q = gy_mul(eye, gy_exp(gy_get(p, "log_q"))),
                .r = gy_mul(gy_identity(t, GY_F64, 2), gy_exp(gy_get(p, "log_r")))};
    gy_value start = GY_TUPLE(t, gy_zeros(t, GY_F64, GY_SHAPE(4)), eye, gy_scalar(t, 0));
    return gy_at(gy_fold(t, kalman_step, start, data, &k, NULL), 2);
}

/* ---- wave */

/* Moves the first `count` entries of an axis to its end. */
static gy_value rotate(gy_value x, int64_t axis, int64_t count) {
    gy_value front = gy_slice(x, axis, 0, count), back = gy_slice(x, axis, count, GY_ANY);
    return gy_concat(GY_TUPLE(gy_trace_of(x), back, front), axis);
}

static gy_value wave_step(gy_trace *t, gy_value pair, void *speed) {
    gy_value before = gy_at(gy_at(pair, 0), 0), u = gy_at(gy_at(pair, 0), 1);
    int64_t last = gy_dim(u, 0) - 1;
    gy_value around = gy_add(rotate(u, 0, last), rotate(u, 0, 1));
    around = gy_add(gy_add(around, rotate(u, 1, last)), rotate(u, 1, 1));
    gy_value pull = gy_mul(gy_square(*(gy_value *)speed), gy_sub(around, times(4, u)));
    gy_value after = gy_add(gy_sub(times(2, u), before), pull);
    return GY_TUPLE(t, GY_TUPLE(t, u, after), entry(after, 0, 2));
}

static gy_value wave(gy_trace *t, gy_value p, gy_value data) {
    gy_value start = gy_at(data, 0), recorded = gy_at(data, 1), speed = gy_get(p, "speed");
    gy_value steps = gy_dim_value(t, gy_dim(recorded, 0));
    gy_value ends = gy_scan(t, wave_step, GY_TUPLE(t, start, start), GY_NONE, &speed,
                            GY_OPTIONS(gy_scan_options, .length = steps));
    return gy_reduce_mean(gy_square(gy_sub(gy_at(ends, 1), recorded)), NULL);
}

/* ---- options */

static gy_value cdf(gy_value x) {
    gy_value inner = gy_mul(times(0.7978846, x), plus(1, gy_mul(times(0.044715, x), x)));
    return times(0.5, plus(1, gy_tanh(inner)));
}

static gy_value options(gy_trace *t, gy_value p, gy_value data) {
    gy_value strike = gy_at(data, 0), years = gy_at(data, 1), quoted = gy_at(data, 2);
    gy_value k = gy_sub(gy_log(strike), gy_mul(gy_get(p, "rate"), years));
    gy_value m = gy_sub(k, gy_get(p, "middle"));
    gy_value smile = gy_sub(gy_sqrt(plus(0.01, gy_square(m))), times(0.4, m));
    gy_value variance = gy_add(gy_get(p, "level"), gy_mul(gy_get(p, "wing"), smile));
    gy_value spread = gy_sqrt(gy_mul(variance, years));
    gy_value d1 = gy_add(gy_div(gy_neg(k), spread), times(0.5, spread));
    gy_value price = gy_sub(cdf(d1), gy_mul(gy_exp(k), cdf(gy_sub(d1, spread))));
    gy_value error = gy_div(gy_sub(price, quoted), gy_scalar(t, 0.05));
    return gy_reduce_mean(gy_log1p(gy_square(error)), NULL);
}

/* ---- embedding_bag */

static gy_value embedding_bag(gy_trace *t, gy_value p, gy_value data) {
    (void)t;
    gy_value mask = gy_at(data, 1), words = gy_gather(gy_get(p, "table"), 0, gy_at(data, 0));
    gy_value total = gy_reduce_sum(gy_mul(words, gy_expand_dims(mask, -1)), GY_AXES(1));
    gy_value bag = gy_div(total, gy_reduce_sum(mask, GY_KEEP_AXES(1)));
    return cross_entropy(gy_matmul(bag, gy_get(p, "out")), gy_at(data, 2));
}

/* ---- wavenet */

enum { WAVENET_LAYERS = 8 };

static gy_value of_layer(gy_value p, const char *stem, int layer) {
    char key[32];
    snprintf(key, sizeof key, "%s%d", stem, layer);
    return gy_get(p, key);
}

static gy_value emphasised_energy(gy_value x) {
    return gy_reduce_sum(gy_square(gy_sub(trim(x, 1, 1, 0), times(0.95, trim(x, 1, 0, 1)))), NULL);
}

static gy_value wavenet(gy_trace *t, gy_value p, gy_value data) {
    gy_value x = gy_mul(gy_expand_dims(gy_at(data, 0), -1), gy_get(p, "in"));
    gy_value wet = gy_at(data, 1), skips = gy_int(t, 0);
    for (int i = 0; i < WAVENET_LAYERS; i++) {
        gy_value sums = gy_convolve(
            x, of_layer(p, "taps", i),
            GY_OPTIONS(gy_conv_options, .padding = GY_PAD_CAUSAL, .dilation = {INT64_C(1) << i}));
        gy_value halves = gy_split(gy_add(sums, of_layer(p, "bias", i)), -1, 2);
        gy_value gated = gy_mul(gy_tanh(gy_at(halves, 0)), gy_sigmoid(gy_at(halves, 1)));
        skips = gy_add(skips, gated);
        x = gy_add(x, gy_matmul(gated, of_layer(p, "mix", i)));
    }
    gy_value out = gy_matmul(gy_relu(gy_add(x, skips)), gy_get(p, "out"));
    return gy_div(emphasised_energy(gy_sub(out, wet)), emphasised_energy(wet));
}

/* ---- heston */

static gy_value heston_step(gy_trace *t, gy_value pair, void *params) {
    const double dt = 0.02;
    gy_value p = *(gy_value *)params, rho = gy_get(p, "rho");
    gy_value log_price = gy_at(gy_at(pair, 0), 0), variance = gy_at(gy_at(pair, 0), 1);
    gy_value z0 = entry(gy_at(pair, 1), 0, 0), z1 = entry(gy_at(pair, 1), 0, 1);
    gy_value spread = gy_sqrt(times(dt, gy_maximum(variance, gy_scalar(t, 1e-4))));
    gy_value shock = gy_add(gy_mul(rho, z0), gy_mul(gy_sqrt(one_minus(gy_square(rho))), z1));
    log_price = gy_sub(plus(0.03 * dt, log_price), times(0.5, gy_square(spread)));
    log_price = gy_add(log_price, gy_mul(spread, z0));
    gy_value pull = times(dt, gy_mul(gy_get(p, "kappa"), gy_sub(gy_get(p, "theta"), variance)));
    variance = gy_add(variance, gy_add(pull, gy_mul(gy_mul(gy_get(p, "xi"), spread), shock)));
    return GY_TUPLE(t, GY_TUPLE(t, log_price, variance), gy_exp(log_price));
}

static gy_value heston(gy_trace *t, gy_value p, gy_value data) {
    gy_value noise = gy_at(data, 0), zeros = gy_zeros(t, GY_F32, GY_SHAPE(gy_dim(noise, -1)));
    gy_value start = GY_TUPLE(t, zeros, gy_add(zeros, gy_get(p, "v0")));
    gy_value paths = gy_at(gy_scan(t, heston_step, start, noise, &p, NULL), 1);
    gy_value gain = gy_sub(gy_expand_dims(gy_reduce_mean(paths, GY_AXES(0)), 1), gy_at(data, 1));
    gy_value prices = gy_reduce_mean(gy_maximum(gain, gy_int(t, 0)), GY_AXES(0));
    return gy_reduce_sum(gy_square(gy_sub(prices, gy_at(data, 2))), NULL);
}

/* ---- mixture */

static gy_value mixture(gy_trace *t, gy_value p, gy_value data) {
    (void)t;
    gy_value x = gy_expand_dims(gy_at(data, 0), 1), log_scales = gy_get(p, "log_scales");
    gy_value z = gy_div(gy_sub(x, gy_get(p, "means")), gy_exp(log_scales));
    gy_value terms = plus(-0.9189385, gy_sub(times(-0.5, gy_square(z)), log_scales));
    gy_value prior = gy_log_softmax(gy_get(p, "logits"), -1);
    gy_value joint = gy_add(gy_reduce_sum(terms, GY_AXES(-1)), prior);
    return gy_neg(gy_reduce_mean(gy_logsumexp(joint, GY_AXES(1)), NULL));
}

const program programs[] = {
    {"concat_gru", concat_gru},
    {"kalman", kalman},
    {"wave", wave},
    {"options", options},
    {"embedding_bag", embedding_bag},
    {"wavenet", wavenet},
    {"heston", heston},
    {"mixture", mixture},
    {NULL, NULL},
};
