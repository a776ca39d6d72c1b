/* RNN, GRU and LSTM. Each cell is written in plain ops, with the input's product inside the step;
   lifting that out of the loop is the compiler's work. */
#include "import/folding.h"
#include "import/node.h"
#include "import/ops/activations.h"

enum { X, W, R, B, LENGTHS, FIRST_H, FIRST_C, PEEPHOLES };

#define DIRECTIONS "forward reverse bidirectional"
enum { FORWARD, REVERSE, BIDIRECTIONAL };

typedef struct cell cell;

typedef struct cell_kind {
    int64_t gates;
    int state_count, activation_count;
    const char *activations[3];
    gy_value (*advance)(const cell *c, gy_value xw, gy_value state); /* a tuple, with h first */
} cell_kind;

/* In place of a direction: each tensor of the cell keeps a first axis for the two. */
enum { BOTH = -1 };

/* For one direction. */
struct cell {
    const cell_kind *kind;
    node *n;
    int64_t direction, units;
    activation activations[3];
    gy_value w, r, input_bias, recurrent_bias, peepholes;
};

static gy_value activated(const cell *c, int which, gy_value x) {
    const activation *f = &c->activations[which];
    return f->apply(x, f->alpha, f->beta);
}

static gy_value gate(const cell *c, int which, gy_value x) {
    double limit = float_attribute(c->n, "clip", 0);
    if (find_attribute(c->n, "clip")) x = gy_clip(x, real_beside(x, -limit), real_beside(x, limit));
    return activated(c, which, x);
}

/* Parts `first` up to `end` of the last axis. */
static gy_value parts(const cell *c, gy_value x, int64_t first, int64_t end) {
    return gy_slice(x, -1, first * c->units, (end - first) * c->units);
}

static gy_value part(const cell *c, gy_value x, int64_t i) { return parts(c, x, i, i + 1); }

static gy_value all_gates(const cell *c, gy_value xw, gy_value h) {
    return gy_add(gy_add(xw, c->input_bias), gy_matmul(h, c->r));
}

static gy_value rnn_advance(const cell *c, gy_value xw, gy_value state) {
    return GY_TUPLE(c->n->t, gate(c, 0, all_gates(c, xw, gy_at(state, 0))));
}

/* The gates are z, r and the new h. */
static gy_value gru_advance(const cell *c, gy_value xw, gy_value state) {
    bool resets_product = int_attribute(c->n, "linear_before_reset", 0);
    int64_t at_once = resets_product ? 3 : 2;
    gy_value h = gy_at(state, 0), a = gy_add(xw, c->input_bias);
    gy_value hr = gy_matmul(h, parts(c, c->r, 0, at_once));
    gy_value z = gate(c, 0, gy_add(part(c, a, 0), part(c, hr, 0)));
    gy_value r = gate(c, 0, gy_add(part(c, a, 1), part(c, hr, 1)));
    gy_value recalled = resets_product
                            ? gy_mul(r, gy_add(part(c, hr, 2), c->recurrent_bias))
                            : gy_add(gy_matmul(gy_mul(r, h), part(c, c->r, 2)), c->recurrent_bias);
    gy_value fresh = gate(c, 1, gy_add(part(c, a, 2), recalled));
    return GY_TUPLE(c->n->t, gy_add(fresh, gy_mul(z, gy_sub(h, fresh))));
}

static gy_value peeping_gate(const cell *c, gy_value z, int64_t i, gy_value memory) {
    gy_value x = part(c, z, i);
    return gate(c, 0,
                has_operand(c->n, PEEPHOLES) ? gy_add(x, gy_mul(part(c, c->peepholes, i), memory))
                                             : x);
}

/* The gates are i, o, f and the new memory. */
static gy_value lstm_advance(const cell *c, gy_value xw, gy_value state) {
    gy_value z = all_gates(c, xw, gy_at(state, 0)), memory = gy_at(state, 1);
    gy_value i = peeping_gate(c, z, 0, memory);
    gy_value f =
        int_attribute(c->n, "input_forget", 0) ? plus(gy_neg(i), 1) : peeping_gate(c, z, 2, memory);
    memory = gy_add(gy_mul(f, memory), gy_mul(i, gate(c, 1, part(c, z, 3))));
    return GY_TUPLE(c->n->t, gy_mul(peeping_gate(c, z, 1, memory), activated(c, 2, memory)),
                    memory);
}

static gy_value cell_step(gy_trace *t, gy_value input_and_state, void *user) {
    const cell *c = user;
    gy_value state =
        c->kind->advance(c, gy_matmul(gy_at(input_and_state, 0), c->w), gy_at(input_and_state, 1));
    return GY_TUPLE(t, gy_at(state, 0), state);
}

static gy_value scan_step(gy_trace *t, gy_value state_and_input, void *c) {
    gy_value both =
        cell_step(t, GY_TUPLE(t, gy_at(state_and_input, 1), gy_at(state_and_input, 0)), c);
    return GY_TUPLE(t, gy_at(both, 1), gy_at(both, 0));
}

/* ---- Setting up a direction */

static int64_t direction_count(const node *n) {
    return choice_attribute(n, "direction", DIRECTIONS) == BIDIRECTIONAL ? 2 : 1;
}

/* The cell's part of an operand, whose first axis is for the directions. None is zeros. */
static gy_value own_part(const cell *c, gy_value all, gy_shape each) {
    gy_shape whole = GY_SHAPE(direction_count(c->n), each.dims[0], each.dims[1]);
    whole.rank = 1 + each.rank;
    bool is_given = gy_kind_of(all) != GY_KIND_NONE;
    all = is_given ? gy_ensure_shape(all, whole) : gy_zeros(c->n->t, operand_dtype(c->n, X), whole);
    return c->direction == BOTH ? all : gy_squeeze(gy_slice(all, 0, c->direction, 1), 0);
}

static gy_value input_kernel(node *n, const void *user) {
    const cell *c = user;
    return gy_transpose(own_part(c, operand(n, W), GY_SHAPE(c->kind->gates * c->units, GY_ANY)),
                        NULL);
}

static gy_value recurrent_kernel(node *n, const void *user) {
    const cell *c = user;
    return gy_transpose(own_part(c, operand(n, R), GY_SHAPE(c->kind->gates * c->units, c->units)),
                        NULL);
}

/* The two biases are summed, except for the GRU's last gate, whose recurrent bias follows them. */
static gy_value joined_biases(node *n, const void *user) {
    const cell *c = user;
    int64_t gates = c->kind->gates, summed = c->kind->advance == gru_advance ? 2 : gates;
    gy_value b = own_part(c, operand(n, B), GY_SHAPE(2 * gates * c->units));
    gy_value sums = gy_add(parts(c, b, 0, summed), parts(c, b, gates, gates + summed));
    return gy_concat(
        GY_TUPLE(n->t, sums, parts(c, b, summed, gates), parts(c, b, gates + summed, 2 * gates)),
        -1);
}

/* Only the activations that have such a parameter use up an entry of its list. */
static void take_parameter(const node *n, const char *name, size_t *used, double *parameter) {
    const attribute *a = find_attribute(n, name);
    if (a && !a->proto->n_floats) fail_node(n, "attribute %s must be a list of floats", name);
    if (a && *used < a->proto->n_floats) *parameter = a->proto->floats[(*used)++];
}

static void choose_activations(cell *c) {
    const attribute *names = find_attribute(c->n, "activations");
    int count = c->kind->activation_count;
    if (names && (int64_t)names->proto->n_strings < direction_count(c->n) * count)
        fail_node(c->n, "it needs %d activations for each direction", count);
    size_t alphas = 0, betas = 0;
    for (int i = 0; i < (most_of(c->direction, 0) + 1) * count && !has_failed(c->n); i++) {
        const char *name = names ? text_from_bytes(c->n, names->proto->strings[i])
                                 : c->kind->activations[i % count];
        const activation *f = find_activation(name);
        if (!f) fail_node(c->n, "Gyre lacks activation \"%.60s\"", name);
        if (!f) return;
        activation *own = &c->activations[i % count];
        *own = *f;
        if (f->parameter_count > 0) take_parameter(c->n, "activation_alpha", &alphas, &own->alpha);
        if (f->parameter_count > 1) take_parameter(c->n, "activation_beta", &betas, &own->beta);
    }
}

static bool set_up(cell *c) {
    node *n = c->n;
    c->units = int_attribute(n, "hidden_size", operand_shape(n, R).dims[2]);
    if (c->units < 1 || c->units > INT32_MAX)
        fail_node(n, "its hidden_size must be positive, and known while tracing");
    choose_activations(c);
    if (!check_rank(n, X, 3, 3)) return false;
    c->w = precomputed(n, OPERAND(W), input_kernel, c);
    c->r = precomputed(n, OPERAND(R), recurrent_kernel, c);
    gy_value biases = precomputed(n, OPERAND(B), joined_biases, c);
    c->input_bias = parts(c, biases, 0, c->kind->gates);
    c->recurrent_bias = gy_slice(biases, -1, c->kind->gates * c->units, GY_ANY);
    if (has_operand(n, PEEPHOLES))
        c->peepholes = own_part(c, operand(n, PEEPHOLES), GY_SHAPE(3 * c->units));
    return !has_failed(n);
}

/* ---- Running */

/* Between the node's layout and the usual one, in which the batch is the second axis. */
static gy_value batch_second(const node *n, gy_value x) {
    return int_attribute(n, "layout", 0) ? gy_moveaxis(x, 0, 1) : x;
}

static gy_value first_state(const cell *c, int64_t rows) {
    gy_shape shape = GY_SHAPE(rows, c->units);
    gy_value state[2];
    for (int i = 0; i < c->kind->state_count; i++)
        state[i] =
            own_part(c,
                     has_operand(c->n, FIRST_H + i) ? batch_second(c->n, operand(c->n, FIRST_H + i))
                                                    : GY_NONE,
                     shape);
    return gy_tuple(c->n->t, state, c->kind->state_count);
}

/* Puts the outputs and the last state into `results`. As in onnxruntime, a row of length 0 ends
 * with zeros. */
static void run_cell(cell *c, bool backwards, gy_value results[3]) {
    gy_trace *t = c->n->t;
    gy_value x = batch_second(c->n, operand(c->n, X)), state = first_state(c, gy_dim(x, 1));
    if (!has_operand(c->n, LENGTHS)) {
        gy_value both =
            gy_scan(t, scan_step, state, x, c, GY_OPTIONS(gy_scan_options, .reverse = backwards));
        results[0] = gy_at(both, 1);
        for (int i = 0; i < c->kind->state_count; i++) results[1 + i] = gy_at(gy_at(both, 0), i);
        return;
    }
    gy_value lengths = operand(c->n, LENGTHS),
             has_steps = gy_expand_dims(gy_cast(lengths, GY_BOOL), 1);
    gy_check(gy_and(gy_not(is_negative(lengths)),
                    gy_less_equal(gy_cast(lengths, GY_I64), length_along(x, 0))),
             "a length lies outside the sequence");
    gy_value both = gy_dynamic_rnn(
        t, (gy_cell){cell_step, NULL, c}, backwards ? gy_reverse_sequence(x, lengths, 1, 0) : x,
        state, GY_OPTIONS(gy_rnn_options, .lengths = lengths, .time_major = true));
    results[0] = backwards ? gy_reverse_sequence(gy_at(both, 0), lengths, 1, 0) : gy_at(both, 0);
    for (int i = 0; i < c->kind->state_count; i++)
        results[1 + i] = gy_where(has_steps, gy_at(gy_at(both, 1), i), gy_int(t, 0));
}

static void run_in_turn(node *n, const cell_kind *kind, gy_value results[3]) {
    int64_t count = direction_count(n);
    bool is_reversed = choice_attribute(n, "direction", DIRECTIONS) == REVERSE;
    gy_value each[2][3] = {{{0}}};
    for (int64_t d = 0; d < count; d++) {
        cell c = {kind, n, d};
        if (set_up(&c)) run_cell(&c, is_reversed || d == 1, each[d]);
    }
    for (int i = 0; i <= kind->state_count; i++)
        results[i] =
            gy_stack(gy_tuple(n->t, (gy_value[]){each[0][i], each[1][i]}, count), i ? 0 : 2);
}

static gy_value run_own_direction(gy_trace *t, gy_value own, void *both) {
    cell c = *(const cell *)both;
    gy_value *weights[] = {&c.w, &c.r, &c.input_bias, &c.recurrent_bias, &c.peepholes};
    for (int i = 0; i < 5; i++) *weights[i] = gy_at(own, 2 + i);
    return gy_scan(t, scan_step, gy_at(own, 0), gy_at(own, 1), &c, NULL);
}

static void run_side_by_side(node *n, const cell_kind *kind, gy_value results[3]) {
    cell c = {kind, n, BOTH};
    if (!set_up(&c)) return;
    gy_value x = batch_second(n, operand(n, X)),
             inputs = gy_stack(GY_TUPLE(n->t, x, gy_reverse(x, 0)), 0);
    gy_value all = GY_TUPLE(n->t, first_state(&c, gy_dim(x, 1)), inputs, c.w, c.r, c.input_bias,
                            c.recurrent_bias, c.peepholes);
    gy_value both = gy_vmap(n->t, run_own_direction, all, &c, NULL),
             ys = gy_split(gy_at(both, 1), 0, 2);
    results[0] = gy_stack(
        GY_TUPLE(n->t, gy_squeeze(gy_at(ys, 0), 0), gy_reverse(gy_squeeze(gy_at(ys, 1), 0), 0)), 2);
    for (int i = 0; i < kind->state_count; i++) results[1 + i] = gy_at(gy_at(both, 0), i);
}

/* Threads share a loop by its rows. Where there are too few, each can take a direction instead. */
static bool gains_side_by_side(const node *n) {
    enum { FEW_ROWS = 4 };
    int64_t rows = operand_shape(n, X).dims[int_attribute(n, "layout", 0) ? 0 : 1];
    return direction_count(n) == 2 && rows > 0 && rows <= FEW_ROWS &&
           n->translation->session->threads > 1 && !gy_trace_is_eager(n->t) &&
           !has_operand(n, LENGTHS) && !find_attribute(n, "activations");
}

/* The outputs are joined as [T, B, directions, units], in which order the next layer wants them. */
static gy_value recur(node *n, const cell_kind *kind) {
    gy_value results[3] = {{0}};
    (gains_side_by_side(n) ? run_side_by_side : run_in_turn)(n, kind, results);
    results[0] = int_attribute(n, "layout", 0) ? gy_moveaxis(results[0], 0, 1)
                                               : gy_moveaxis(results[0], 2, 1);
    for (int i = 1; i <= kind->state_count; i++) results[i] = batch_second(n, results[i]);
    return gy_tuple(n->t, results, 1 + kind->state_count);
}

static gy_value rnn(node *n) { return recur(n, &(cell_kind){1, 1, 1, {"Tanh"}, rnn_advance}); }
static gy_value gru(node *n) {
    return recur(n, &(cell_kind){3, 1, 2, {"Sigmoid", "Tanh"}, gru_advance});
}
static gy_value lstm(node *n) {
    return recur(n, &(cell_kind){4, 2, 3, {"Sigmoid", "Tanh", "Tanh"}, lstm_advance});
}

#define SHARED_ATTRIBUTES                                                                          \
    "activation_alpha activation_beta activations clip direction hidden_size layout"

const op recurrent_ops[] = {
    {"RNN", rnn, 3, 6, SHARED_ATTRIBUTES, .since = 7},
    {"GRU", gru, 3, 6, SHARED_ATTRIBUTES " linear_before_reset", .since = 7},
    {"LSTM", lstm, 3, 8, SHARED_ATTRIBUTES " input_forget", .since = 7},
    {0},
};
