/* Implements the drivers that run a cell over given sequences: dynamic, static and bidirectional.
   Inside this file, all sequences are time-major. */
#include "gyre/rnn.h"

#include "gyre/control.h"
#include "gyre/nest.h"
#include "gyre/ops.h"
#include "nn/arguments.h"
#include "nn/cell.h"
#include "nn/kept_state.h"
#include "nn/parts.h"
#include "trace/ragged.h"
#include "trace/steps.h"

typedef struct driver {
    const char *op;
    gy_cell cell;
    gy_rnn_options options; /* with its lengths as i64, once `begin` has seen them */
    int64_t steps, rows;    /* GY_ANY until an input tells */
} driver;

static bool driver_init(gy_trace *t, driver *d, const char *op, gy_cell cell,
                        const gy_rnn_options *options) {
    *d = (driver){.op = op, .cell = cell, .steps = GY_ANY, .rows = GY_ANY};
    if (!nn_options(t, op, &d->options, sizeof d->options, options)) return false;
    if (!d->options.keep_state && !nn_is_none(d->options.reset))
        nn_fail(t, op, "reset needs keep_state");
    return cell_check(t, op, cell);
}

/* ---- The loop */

static gy_value plain_step(gy_trace *t, gy_value argument, void *user) {
    const driver *d = user;
    cell_result r = cell_step(t, d->op, d->cell, gy_at(argument, 1), gy_at(argument, 0));
    return GY_TUPLE(t, r.state, r.output);
}

/* Slices in a state have no rows that could be kept. */
static bool has_slices(gy_trace *t, gy_value state) {
    gy_value leaves = gy_flatten(t, state);
    for (int64_t i = 0; i < gy_length(leaves); i++)
        if (gy_kind_of(gy_at(leaves, i)) == GY_KIND_SLICES) return true;
    return false;
}

/* The cell may still run on finished rows, so their input is zeroed: it may hold an invalid token,
   or a NaN that a cell which mixes rows would spread. */
static gy_value masked_step(gy_trace *t, gy_value argument, void *user) {
    const driver *d = user;
    gy_value active = gy_less(gy_trip(t), d->options.lengths), before = gy_at(argument, 0);
    if (!has_slices(t, before)) trace_promise_lengths(t, d->options.lengths);
    gy_value input = cell_zero_rows(t, d->op, "each input", active, gy_at(argument, 1));
    cell_result r = cell_step(t, d->op, d->cell, input, before);
    gy_value state = cell_select_state(t, d->op, active, r.state, before);
    return GY_TUPLE(t, state,
                    cell_zero_rows(t, d->op, "each output of the cell", active, r.output));
}

static gy_value span_all_steps(gy_value outputs, int64_t position, void *user) {
    (void)position;
    gy_shape shape = gy_shape_of(outputs);
    shape.dims[0] = ((const driver *)user)->steps;
    return gy_update_slice(gy_zeros(gy_trace_of(outputs), gy_dtype_of(outputs), shape), 0, 0,
                           outputs);
}

static cell_result scan_cell(gy_trace *t, driver *d, gy_value inputs, gy_value state) {
    gy_scan_options scan = {.size = sizeof scan, .gradient_memory = d->options.gradient_memory};
    bool ragged = !nn_is_none(d->options.lengths);
    if (ragged)
        scan.length = gy_minimum(gy_maximum(gy_reduce_max(d->options.lengths, NULL), gy_int(t, 0)),
                                 gy_dim_value(t, d->steps));
    gy_value result = gy_scan(t, ragged ? masked_step : plain_step, state, inputs, d, &scan);
    gy_value outputs = gy_at(result, 1);
    return (cell_result){ragged ? nn_map(t, outputs, span_all_steps, d) : outputs,
                         gy_at(result, 0)};
}

/* ---- Before and after it */

/* Checks an input against the steps and rows of the others, and makes it time-major. */
static gy_value take_input(gy_value x, int64_t position, void *user) {
    (void)position;
    driver *d = user;
    if (!nn_check_tensor(gy_trace_of(x), d->op, "each input", x, NN_ANY, 2))
        return nn_poison(gy_trace_of(x));
    int64_t time = d->options.time_major ? 0 : 1, batch = 1 - time;
    gy_shape shape = gy_shape_of(x);
    if (d->steps == GY_ANY) d->steps = shape.dims[time];
    if (d->rows == GY_ANY) d->rows = shape.dims[batch];
    shape.dims[time] = d->steps;
    shape.dims[batch] = d->rows;
    return nn_swap_axes(nn_expect_shape(d->op, "each input", x, shape), 0, time);
}

static gy_value zeros_of_one_step(gy_value x, int64_t position, void *user) {
    (void)position, (void)user;
    gy_shape shape = gy_shape_of(x), step = {0};
    for (int64_t i = 1; i < shape.rank; i++) step.dims[step.rank++] = shape.dims[i];
    return gy_zeros(gy_trace_of(x), gy_dtype_of(x), step);
}

static gy_value scan_nothing(gy_trace *t, gy_value state_and_inputs, void *d) {
    return gy_scan(t, plain_step, gy_at(state_and_inputs, 0), gy_at(state_and_inputs, 1), d,
                   GY_OPTIONS(gy_scan_options, .length = gy_int(t, 0)));
}

/* Checks the lengths, and returns the state to start from. */
static gy_value begin(gy_trace *t, driver *d, gy_value inputs, gy_value state) {
    gy_rnn_options *o = &d->options;
    if (d->rows == GY_ANY) return nn_fail(t, d->op, "the inputs hold no tensor");
    if (!nn_is_none(o->lengths)) o->lengths = nn_expect_lengths(t, d->op, o->lengths, d->rows);
    if (nn_is_none(state))
        state = cell_zero_state(t, d->cell, nn_map(t, inputs, zeros_of_one_step, NULL));
    if (!o->keep_state) return state;
    o->keep_state =
        kept_state_name(t, d->op, o->keep_state, scan_nothing, GY_TUPLE(t, state, inputs), d);
    return kept_state_load(t, d->op, o->keep_state, state, o->reset, d->rows);
}

static gy_value finish(gy_trace *t, const driver *d, gy_value outputs, gy_value state) {
    if (d->options.keep_state) kept_state_store(t, d->op, d->options.keep_state, state);
    return GY_TUPLE(t, outputs, state);
}

static gy_value make_batch_major(gy_value outputs, int64_t position, void *user) {
    (void)position;
    if (gy_shape_of(outputs).rank >= 2) return nn_swap_axes(outputs, 0, 1);
    return nn_fail(gy_trace_of(outputs), ((const driver *)user)->op,
                   "each output of the cell needs a batch axis, unless time_major is set");
}

/* ---- The drivers */

static gy_value run_dynamic(gy_trace *t, driver *d, gy_value inputs, gy_value state,
                            bool backward) {
    inputs = nn_map(t, inputs, take_input, d);
    state = begin(t, d, inputs, state);
    if (backward) inputs = gy_reverse_sequence(inputs, d->options.lengths, 1, 0);
    cell_result r = scan_cell(t, d, inputs, state);
    if (backward) r.output = gy_reverse_sequence(r.output, d->options.lengths, 1, 0);
    if (!d->options.time_major) r.output = nn_map(t, r.output, make_batch_major, d);
    return finish(t, d, r.output, r.state);
}

gy_value gy_dynamic_rnn(gy_trace *t, gy_cell cell, gy_value inputs, gy_value state,
                        const gy_rnn_options *options) {
    driver d;
    if (!driver_init(t, &d, "dynamic_rnn", cell, options)) return nn_poison(t);
    return run_dynamic(t, &d, inputs, state, false);
}

gy_value gy_bidirectional_dynamic_rnn(gy_trace *t, gy_cell forward, gy_cell backward,
                                      gy_value inputs, gy_value forward_state,
                                      gy_value backward_state, const gy_rnn_options *options) {
    const char *op = "bidirectional_dynamic_rnn";
    driver fw, bw;
    if (!driver_init(t, &fw, op, forward, options) || !driver_init(t, &bw, op, backward, options))
        return nn_poison(t);
    if (fw.options.keep_state)
        return nn_fail(t, op, "the backward cell cannot go on from a kept state");
    gy_value f = run_dynamic(t, &fw, inputs, forward_state, false);
    gy_value b = run_dynamic(t, &bw, inputs, backward_state, true);
    return GY_TUPLE(t, GY_TUPLE(t, gy_at(f, 0), gy_at(b, 0)),
                    GY_TUPLE(t, gy_at(f, 1), gy_at(b, 1)));
}

static gy_value take_one_step(gy_value x, int64_t position, void *user) {
    const driver *d = user;
    if (!nn_check_tensor(gy_trace_of(x), d->op, "each input", x, NN_ANY, 1))
        return nn_poison(gy_trace_of(x));
    return take_input(gy_expand_dims(x, 0), position, user);
}

static gy_value drop_time(gy_value x, int64_t position, void *user) {
    (void)position, (void)user;
    return gy_squeeze(x, 0);
}

/* With lengths, a step is a scan of one trip or none. Unlike a cond, that has outputs of the right
   shape when the cell is skipped. */
static cell_result static_step(gy_trace *t, driver d, int64_t time, gy_value input,
                               gy_value state) {
    if (nn_is_none(d.options.lengths))
        return cell_step(t, d.op, d.cell, nn_map(t, input, drop_time, NULL), state);
    gy_value passed = gy_int(t, time);
    d.options.lengths = gy_sub(gy_maximum(d.options.lengths, passed), passed);
    cell_result r = scan_cell(t, &d, input, state);
    return (cell_result){nn_map(t, r.output, drop_time, NULL), r.state};
}

gy_value gy_static_rnn(gy_trace *t, gy_cell cell, gy_value inputs, gy_value state,
                       const gy_rnn_options *options) {
    driver d;
    if (!driver_init(t, &d, "static_rnn", cell, options)) return nn_poison(t);
    if (gy_kind_of(inputs) != GY_KIND_TUPLE || gy_length(inputs) == 0)
        return nn_fail(t, d.op, "the inputs must be a tuple of at least one step");
    d.options.time_major = true;
    d.options.gradient_memory = 0;
    int64_t steps = gy_length(inputs);
    gy_value *outputs = trace_scratch(t, steps, sizeof *outputs);
    if (!outputs) return nn_poison(t);

    for (int64_t time = 0; time < steps; time++) {
        gy_value input = nn_map(t, gy_at(inputs, time), take_one_step, &d);
        if (time == 0) state = begin(t, &d, input, state);
        cell_result r = static_step(t, d, time, input, state);
        outputs[time] = r.output;
        state = r.state;
    }
    return finish(t, &d, gy_tuple(t, outputs, steps), state);
}
