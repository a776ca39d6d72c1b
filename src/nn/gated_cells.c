/* Implements the cells that have weights: simple, LSTM and GRU. They are written in plain ops, with
   the product of the input inside the step. Lifting that out of the loop and fusing the gates is
   the compiler's work. */
#include <string.h>

#include "base/memory.h"
#include "gyre/layers.h"
#include "gyre/nest.h"
#include "nn/arguments.h"
#include "nn/cell.h"
#include "nn/layer_states.h"
#include "nn/parts.h"
#include "trace/steps.h"

typedef struct gated gated;

typedef struct cell_kind {
    const char *op;
    int64_t gates;
    bool has_memory; /* the state is (h, c), not h */
    /* The new state, from the input's product x W and the recurrent kernel. */
    gy_value (*advance)(const gated *cell, gy_value xw, gy_value u, gy_value state);
} cell_kind;

struct gated {
    const cell_kind *kind;
    int64_t units;
    gy_cell_options options; /* points into `initializers` */
    gy_var_options initializers[3];
    char name[];
};

static bool is_frozen(const gy_var_options *given) { return given && given->frozen; }

static gy_value simple_advance(const gated *cell, gy_value xw, gy_value u, gy_value h) {
    gy_value a = nn_add_bias(xw, "bias", cell->options.bias);
    return cell->options.activation(gy_add(a, gy_matmul(h, u)));
}

/* The forget gate starts open, so that early gradients reach far back. */
static gy_value add_lstm_bias(const gated *cell, gy_value z) {
    gy_dtype dtype = gy_dtype_of(z);
    void *data = trace_scratch(gy_trace_of(z), 4 * cell->units, (size_t)gy_dtype_size(dtype));
    for (int64_t i = cell->units; data && i < 2 * cell->units; i++) {
        if (dtype == GY_F32)
            ((float *)data)[i] = 1;
        else
            ((double *)data)[i] = 1;
    }
    return gy_add(z, nn_weight(gy_trace_of(z), "bias", dtype, GY_SHAPE(4 * cell->units),
                               cell->options.bias, GY_OPTIONS(gy_var_options, .data = data)));
}

static gy_value lstm_gates(const gated *cell, gy_value xw, gy_value hu, gy_value c, bool norm) {
    gy_value z = gy_split(gy_add(add_lstm_bias(cell, xw), hu), 1, 4);
    gy_value i = gy_sigmoid(gy_at(z, 0)), f = gy_sigmoid(gy_at(z, 1));
    gy_value g = cell->options.activation(gy_at(z, 2)), o = gy_sigmoid(gy_at(z, 3));
    c = gy_add(gy_mul(f, c), gy_mul(i, g));
    gy_value shown =
        norm ? nn_layer_norm(c, "output_norm", NULL, is_frozen(cell->options.bias)) : c;
    return GY_TUPLE(gy_trace_of(xw), gy_mul(o, cell->options.activation(shown)), c);
}

static gy_value lstm_advance(const gated *cell, gy_value xw, gy_value u, gy_value state) {
    return lstm_gates(cell, xw, gy_matmul(gy_at(state, 0), u), gy_at(state, 1), false);
}

static gy_value norm_lstm_advance(const gated *cell, gy_value xw, gy_value u, gy_value state) {
    const gy_layer_norm_options *bare = GY_OPTIONS(gy_layer_norm_options, .no_bias = true);
    gy_value hu = nn_layer_norm(gy_matmul(gy_at(state, 0), u), "recurrent_norm", bare,
                                is_frozen(cell->options.recurrent_kernel));
    xw = nn_layer_norm(xw, "input_norm", bare, is_frozen(cell->options.kernel));
    return lstm_gates(cell, xw, hu, gy_at(state, 1), true);
}

static gy_value gru_advance(const gated *cell, gy_value xw, gy_value u, gy_value h) {
    const gy_cell_options *o = &cell->options;
    int64_t units = cell->units;
    gy_value a = gy_split(nn_add_bias(xw, "bias", o->bias), 1, 3);
    const gy_var_options *like_bias = GY_OPTIONS(gy_var_options, .frozen = is_frozen(o->bias));
    gy_value hu = o->reset_before
                      ? gy_split(gy_matmul(h, gy_slice(u, 1, 0, 2 * units)), 1, 2)
                      : gy_split(nn_add_bias(gy_matmul(h, u), "recurrent_bias", like_bias), 1, 3);
    gy_value z = gy_sigmoid(gy_add(gy_at(a, 0), gy_at(hu, 0)));
    gy_value r = gy_sigmoid(gy_add(gy_at(a, 1), gy_at(hu, 1)));
    gy_value recalled = o->reset_before ? gy_matmul(gy_mul(r, h), gy_slice(u, 1, 2 * units, units))
                                        : gy_mul(r, gy_at(hu, 2));
    gy_value n = o->activation(gy_add(gy_at(a, 2), recalled));
    return gy_add(n, gy_mul(z, gy_sub(h, n)));
}

static gy_value expect_state(gy_trace *t, const gated *cell, gy_value state, int64_t rows) {
    const char *op = cell->kind->op;
    gy_shape shape = GY_SHAPE(rows, cell->units);
    bool pair = cell->kind->has_memory;
    if (pair && !nn_check_tuple(t, op, "the state (h, c)", state, 2)) return nn_poison(t);
    gy_value parts[2];
    for (int i = 0; i < (pair ? 2 : 1); i++) {
        gy_value part = pair ? gy_at(state, i) : state;
        if (!nn_check_tensor(t, op, "the state", part, NN_FLOATS, 0)) return nn_poison(t);
        parts[i] = nn_expect_shape(op, "the state", part, shape);
    }
    return pair ? gy_tuple(t, parts, 2) : parts[0];
}

static gy_value gated_step(gy_trace *t, gy_value argument, void *user) {
    const gated *cell = user;
    const cell_kind *kind = cell->kind;
    gy_value x = gy_at(argument, 0);
    if (!nn_check_tensor(t, kind->op, "the input", x, NN_FLOATS, 1)) return nn_poison(t);
    if (gy_shape_of(x).rank == 1) x = gy_expand_dims(x, 1);
    x = nn_expect_shape(kind->op, "one step's input", x, GY_SHAPE(GY_ANY, GY_ANY));
    if (!nn_check_features(t, kind->op, x, 2)) return nn_poison(t);

    gy_scope_enter(t, cell->name);
    gy_dtype dtype = gy_dtype_of(x);
    int64_t width = kind->gates * cell->units;
    gy_value state = expect_state(t, cell, gy_at(argument, 1), gy_dim(x, 0));
    gy_value w = nn_kernel(t, dtype, GY_SHAPE(gy_dim(x, 1), width), cell->options.kernel);
    gy_value u = nn_weight(t, "recurrent_kernel", dtype, GY_SHAPE(cell->units, width),
                           cell->options.recurrent_kernel,
                           GY_OPTIONS(gy_var_options, .initializer = GY_INIT_ORTHOGONAL));
    state = kind->advance(cell, gy_matmul(x, w), u, state);
    gy_scope_leave(t);
    report_layer(t, gy_at(argument, 1), state);
    return GY_TUPLE(t, kind->has_memory ? gy_at(state, 0) : state, state);
}

/* Inside a stack, `input` is that of the first cell, and so may be a nest, or integers. */
static gy_value gated_zero_state(gy_trace *t, gy_value input, void *user) {
    const gated *cell = user;
    gy_value leaves = gy_flatten(t, input), like = GY_NONE;
    for (int64_t i = 0; i < gy_length(leaves); i++) {
        gy_value leaf = gy_at(leaves, i);
        if (gy_kind_of(leaf) != GY_KIND_TENSOR || gy_shape_of(leaf).rank == 0) continue;
        if (nn_is_none(like) || !dtype_is_float(gy_dtype_of(like))) like = leaf;
    }
    if (!nn_check_tensor(t, cell->kind->op, "the input", like, NN_ANY, 1)) return nn_poison(t);
    gy_dtype dtype = dtype_is_float(gy_dtype_of(like)) ? gy_dtype_of(like) : GY_F32;
    gy_value zeros = gy_zeros(t, dtype, GY_SHAPE(gy_dim(like, 0), cell->units));
    return cell->kind->has_memory ? GY_TUPLE(t, zeros, zeros) : zeros;
}

static gy_cell gated_cell(gy_trace *t, const cell_kind *kind, const char *name, int64_t units,
                          const gy_cell_options *options) {
    const char *op = kind->op;
    if (!nn_check_name(t, op, name) || !nn_check_positive(t, op, "units", units))
        return cell_failed();
    if (size_mul(units, units) == INT64_MAX) nn_fail(t, op, "there are too many units");
    size_t name_size = strlen(name) + 1;
    gated *cell = trace_scratch(t, 1, sizeof *cell + name_size);
    if (!cell || !nn_options(t, op, &cell->options, sizeof cell->options, options))
        return cell_failed();
    cell->kind = kind;
    cell->units = units;
    memcpy(cell->name, name, name_size);

    gy_cell_options *o = &cell->options;
    if (o->reset_before && kind->advance != gru_advance) nn_fail(t, op, "only a GRU has a reset");
    if (!o->activation) o->activation = gy_tanh;
    const gy_var_options **given[] = {&o->kernel, &o->recurrent_kernel, &o->bias};
    for (int i = 0; i < 3; i++) {
        gy_var_options *copy = &cell->initializers[i];
        if (!nn_options(t, op, copy, sizeof *copy, *given[i])) return cell_failed();
        copy->size = sizeof *copy;
        if (*given[i]) *given[i] = copy;
    }
    return (gy_cell){gated_step, gated_zero_state, cell};
}

gy_cell gy_simple_cell(gy_trace *t, const char *name, int64_t units,
                       const gy_cell_options *options) {
    static const cell_kind kind = {"simple_cell", 1, false, simple_advance};
    return gated_cell(t, &kind, name, units, options);
}

gy_cell gy_lstm_cell(gy_trace *t, const char *name, int64_t units, const gy_cell_options *options) {
    static const cell_kind kind = {"lstm_cell", 4, true, lstm_advance};
    return gated_cell(t, &kind, name, units, options);
}

gy_cell gy_layer_norm_lstm_cell(gy_trace *t, const char *name, int64_t units,
                                const gy_cell_options *options) {
    static const cell_kind kind = {"layer_norm_lstm_cell", 4, true, norm_lstm_advance};
    return gated_cell(t, &kind, name, units, options);
}

gy_cell gy_gru_cell(gy_trace *t, const char *name, int64_t units, const gy_cell_options *options) {
    static const cell_kind kind = {"gru_cell", 3, false, gru_advance};
    return gated_cell(t, &kind, name, units, options);
}
