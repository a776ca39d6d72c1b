/* Character models of Shakespeare. `lstm` sets plain ops against the peers' hand-fused LSTM;
   `cell` is a layer-normalised LSTM, which no peer has fused. */
#include <stdlib.h>
#include <string.h>

#include "workload.h"

enum { ALPHABET = 65, EMBEDDING = 64, STEPS = 64 };

static lstm_weights names = {"wx", "wh", "b"};

/* Rows of characters, numbered in the order of their codes, and the ones that follow them. */
static gy_iterator *read_characters(gy_context *context, int64_t batch) {
    char *text = read_data("tinyshakespeare.txt");
    int32_t ids[256] = {0}, alphabet = 0;
    for (int code = 1; code < 256; code++)
        if (strchr(text, code)) ids[code] = alphabet++;
    if (alphabet != ALPHABET)
        die("tinyshakespeare.txt has %d different characters, not %d", alphabet, ALPHABET);

    int64_t rows = ((int64_t)strlen(text) - 1) / STEPS;
    int32_t *x = allocate(rows * STEPS, sizeof *x), *y = allocate(rows * STEPS, sizeof *y);
    for (int64_t i = 0; i < rows * STEPS; i++) {
        x[i] = ids[(uint8_t)text[i]];
        y[i] = ids[(uint8_t)text[i + 1]];
    }
    free(text);
    return CYCLE_ARRAYS(context, batch, {"x", {GY_I32, GY_SHAPE(rows, STEPS), x}},
                        {"y", {GY_I32, GY_SHAPE(rows, STEPS), y}});
}

static void add_model(gy_context *context, int64_t units) {
    add_uniform(context, "emb", 1, GY_SHAPE(ALPHABET, EMBEDDING), 1);
    add_lstm(context, &names, 2, EMBEDDING, units);
    add_matrix(context, "wo", 4, units, ALPHABET, 1);
    add_filled(context, "bo", ALPHABET, 0);
}

static gy_value next_character_loss(gy_trace *t, gy_cell cell, gy_value batch) {
    gy_value x = gy_gather(weight(t, "emb"), 0, gy_get(batch, "x"));
    gy_value h = gy_at(gy_dynamic_rnn(t, cell, x, GY_NONE, NULL), 0);
    return gy_cross_entropy(affine(t, h, "wo", "bo"), gy_get(batch, "y"), NULL);
}

/* ---- lstm */

static gy_iterator *load_lstm(gy_context *context) {
    add_model(context, 256);
    return read_characters(context, 32);
}

static gy_value lstm_loss(gy_trace *t, gy_value batch) {
    return next_character_loss(t, lstm_cell(&names), batch);
}

const workload lstm_workload = {"lstm", load_lstm, lstm_loss, GY_ADAM, 1e-3, 10};

/* ---- cell */

enum { UNITS = 128 };

static gy_iterator *load_cell(gy_context *context) {
    add_model(context, UNITS);
    add_filled(context, "gx", 4 * UNITS, 1);
    add_filled(context, "gh", 4 * UNITS, 0.25);
    add_filled(context, "gc", UNITS, 1);
    add_filled(context, "bc", UNITS, 0);
    add_uniform(context, "h0", 5, GY_SHAPE(UNITS), 0.1f);
    return read_characters(context, 16);
}

static gy_value norm(gy_trace *t, gy_value x, const char *gain) {
    x = gy_sub(x, gy_reduce_mean(x, GY_KEEP_AXES(-1)));
    gy_value variance = gy_reduce_mean(gy_square(x), GY_KEEP_AXES(-1));
    return gy_mul(gy_mul(x, gy_rsqrt(gy_add(variance, gy_scalar(t, 1e-5)))), weight(t, gain));
}

static gy_value normalised_step(gy_trace *t, gy_value argument, void *user) {
    (void)user;
    gy_value x = gy_at(argument, 0), state = gy_at(argument, 1);
    gy_value h = gy_at(state, 0), c = gy_at(state, 1);
    gy_value zx = gy_add(norm(t, gy_matmul(x, weight(t, "wx")), "gx"), weight(t, "b"));
    gy_value zh = norm(t, gy_matmul(h, weight(t, "wh")), "gh");
    gy_value o = lstm_gates(gy_add(zx, zh), &c);
    h = gy_mul(o, gy_tanh(gy_add(norm(t, c, "gc"), weight(t, "bc"))));
    return GY_TUPLE(t, h, GY_TUPLE(t, h, c));
}

static gy_value learned_state(gy_trace *t, gy_value x, void *user) {
    (void)user;
    gy_shape shape = GY_SHAPE(gy_dim(x, 0), UNITS);
    return GY_TUPLE(t, gy_broadcast(weight(t, "h0"), shape), gy_zeros(t, GY_F32, shape));
}

static gy_value cell_loss(gy_trace *t, gy_value batch) {
    return next_character_loss(t, (gy_cell){normalised_step, learned_state}, batch);
}

const workload cell_workload = {"cell", load_cell, cell_loss, GY_ADAM, 1e-3, 20};
