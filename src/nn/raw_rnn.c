/* Implements `gy_raw_rnn`, the driver for which a function of the user's chooses each step's input,
   and when each row ends. */
#include <inttypes.h>

#include "gyre/control.h"
#include "gyre/nest.h"
#include "gyre/ops.h"
#include "nn/arguments.h"
#include "nn/cell.h"
#include "nn/parts.h"

static const char op[] = "raw_rnn";

/* The items of the user's result, which is also what the loop carries, with None for the emit. */
enum { FINISHED, INPUT, STATE, EMIT, LOOP_STATE, ITEMS };

typedef struct raw_driver {
    gy_cell cell;
    gy_fn loop;
    void *user;
    int64_t rows;
    gy_value emit_template;
} raw_driver;

/* Calls the user's function, and unpacks its result. */
static bool ask(gy_trace *t, const raw_driver *d, gy_value argument, gy_value items[ITEMS]) {
    if (gy_trace_status(t) != GY_OK) return false;
    gy_value result = d->loop(t, argument, d->user);
    if (!nn_check_tuple(t, op,
                        "the loop function's result (finished, input, state, emit, loop state)",
                        result, ITEMS))
        return false;
    for (int i = 0; i < ITEMS; i++) items[i] = gy_at(result, i);
    if (!nn_check_tensor(t, op, "finished", items[FINISHED], NN_BOOLS, 0)) return false;
    items[FINISHED] = nn_expect_shape(op, "finished", items[FINISHED], GY_SHAPE(d->rows));
    return true;
}

static gy_value match_template(gy_value emit, int64_t position, void *user) {
    gy_trace *t = gy_trace_of(emit);
    gy_value like = gy_at(*(const gy_value *)user, position);
    if (!nn_check_tensor(t, op, "each leaf of the first emit", like, NN_ANY, 0))
        return nn_poison(t);
    gy_shape row = gy_shape_of(like), shape = GY_SHAPE(gy_dim(emit, 0));
    if (row.rank == GY_MAX_RANK) return nn_fail(t, op, "the first emit has too many axes");
    for (int64_t i = 0; i < row.rank; i++) shape.dims[shape.rank++] = row.dims[i];
    if (gy_dtype_of(emit) != gy_dtype_of(like))
        return nn_fail(t, op, "an emit is %s, but the first one is %s",
                       gy_dtype_name(gy_dtype_of(emit)), gy_dtype_name(gy_dtype_of(like)));
    return nn_expect_shape(op, "each emit", emit, shape);
}

static gy_value check_emit(gy_trace *t, const raw_driver *d, gy_value emit) {
    if (nn_is_none(d->emit_template)) return emit;
    gy_value leaves = gy_flatten(t, d->emit_template);
    int64_t count = gy_length(gy_flatten(t, emit));
    if (count != gy_length(leaves))
        return nn_fail(t, op, "an emit has %" PRId64 " leaves, but the first one has %" PRId64,
                       count, gy_length(leaves));
    return nn_map(t, emit, match_template, &leaves);
}

static gy_value any_unfinished(gy_trace *t, gy_value carry, void *user) {
    (void)t, (void)user;
    return gy_not(gy_reduce_min(gy_at(carry, FINISHED), NULL));
}

static gy_value or_else(gy_value x, gy_value fallback) { return nn_is_none(x) ? fallback : x; }

static gy_value raw_step(gy_trace *t, gy_value argument, void *user) {
    const raw_driver *d = user;
    gy_value carry = gy_at(argument, 0), next[ITEMS];
    gy_value finished = gy_at(carry, FINISHED), state = gy_at(carry, STATE);
    gy_value loop_state = gy_at(carry, LOOP_STATE), active = gy_not(finished);
    cell_result r = cell_step(t, op, d->cell, gy_at(carry, INPUT), state);
    gy_value time = gy_add(gy_trip(t), gy_int(t, 1));
    if (!ask(t, d, GY_TUPLE(t, time, r.output, r.state, loop_state), next)) return nn_poison(t);

    gy_value emit = cell_zero_rows(t, op, "each emit", active, or_else(next[EMIT], r.output));
    next[FINISHED] = gy_or(finished, next[FINISHED]);
    next[STATE] = cell_select_state(t, op, active, or_else(next[STATE], r.state), state);
    next[EMIT] = GY_NONE;
    next[LOOP_STATE] = or_else(next[LOOP_STATE], loop_state);
    return GY_TUPLE(t, gy_tuple(t, next, ITEMS), check_emit(t, d, emit));
}

gy_value gy_raw_rnn(gy_trace *t, gy_cell cell, gy_fn loop, void *user,
                    const gy_raw_rnn_options *options) {
    gy_raw_rnn_options o;
    if (!nn_options(t, op, &o, sizeof o, options) || !cell_check(t, op, cell)) return nn_poison(t);
    if (!loop) return nn_fail(t, op, "the loop function is NULL");

    raw_driver d = {cell, loop, user, GY_ANY, GY_NONE};
    gy_value first[ITEMS];
    if (!ask(t, &d, GY_TUPLE(t, gy_int(t, 0), GY_NONE, GY_NONE, GY_NONE), first))
        return nn_poison(t);
    d.rows = gy_dim(first[FINISHED], 0);
    d.emit_template = first[EMIT];
    first[EMIT] = GY_NONE;
    if (nn_is_none(first[STATE])) first[STATE] = cell_zero_state(t, cell, first[INPUT]);

    gy_scan_options scan = {
        .size = sizeof scan, .condition = any_unfinished, .gradient_memory = o.gradient_memory};
    if (!nn_is_none(o.maximum_iterations))
        scan.length = gy_maximum(o.maximum_iterations, gy_int(t, 0));
    gy_value result = gy_scan(t, raw_step, gy_tuple(t, first, ITEMS), GY_NONE, &d, &scan);
    gy_value last = gy_at(result, 0);
    return GY_TUPLE(t, gy_at(result, 1), gy_at(last, STATE), gy_at(last, LOOP_STATE));
}
