/* Implements the cells that are made of other cells: stacks and residual connections. */
#include <inttypes.h>
#include <string.h>

#include "gyre/nest.h"
#include "gyre/ops.h"
#include "nn/arguments.h"
#include "nn/cell.h"
#include "nn/layer_states.h"
#include "nn/parts.h"
#include "trace/steps.h"

enum { MOST_CELLS = 1 << 16 };

typedef struct stack {
    int64_t count;
    gy_cell cells[];
} stack;

static gy_value stack_step(gy_trace *t, gy_value argument, void *user) {
    const char *op = "stacked_cell";
    const stack *s = user;
    gy_value x = gy_at(argument, 0), before = gy_at(argument, 1);
    gy_value *states = trace_scratch(t, s->count, sizeof *states);
    if (!states || !nn_check_tuple(t, op, "the state", before, s->count)) return nn_poison(t);
    for (int64_t i = 0; i < s->count; i++) {
        cell_result r = cell_step_inner(t, op, s->cells[i], x, gy_at(before, i));
        report_layer(t, gy_at(before, i), r.state);
        x = r.output;
        states[i] = r.state;
    }
    if (s->count > 1) report_stack(t);
    return GY_TUPLE(t, x, gy_tuple(t, states, s->count));
}

static gy_value stack_zero_state(gy_trace *t, gy_value input, void *user) {
    const stack *s = user;
    gy_value *states = trace_scratch(t, s->count, sizeof *states);
    if (!states) return nn_poison(t);
    for (int64_t i = 0; i < s->count; i++) states[i] = cell_zero_state(t, s->cells[i], input);
    return gy_tuple(t, states, s->count);
}

gy_cell gy_stacked_cell(gy_trace *t, const gy_cell *cells, int64_t count) {
    const char *op = "stacked_cell";
    if (!nn_check_positive(t, op, "the number of cells", cells ? count : 0) || !cells)
        return cell_failed();
    if (count > MOST_CELLS)
        return nn_fail(t, op, "a stack has at most %d cells", MOST_CELLS), cell_failed();
    for (int64_t i = 0; i < count; i++)
        if (!cell_check(t, op, cells[i])) return cell_failed();
    size_t bytes = (size_t)count * sizeof *cells;
    stack *s = trace_scratch(t, 1, sizeof *s + bytes);
    if (!s) return cell_failed();
    s->count = count;
    memcpy(s->cells, cells, bytes);
    return (gy_cell){stack_step, stack_zero_state, s};
}

static gy_value add_input(gy_value output, int64_t position, void *user) {
    gy_value input = gy_at(*(const gy_value *)user, position);
    return gy_add(input,
                  nn_expect_shape("residual_cell", "the output", output, gy_shape_of(input)));
}

static gy_value residual_step(gy_trace *t, gy_value argument, void *user) {
    const char *op = "residual_cell";
    gy_value input = gy_at(argument, 0), inputs = gy_flatten(t, input);
    cell_result r = cell_step_inner(t, op, *(const gy_cell *)user, input, gy_at(argument, 1));
    int64_t outputs = gy_length(gy_flatten(t, r.output));
    if (outputs != gy_length(inputs))
        return nn_fail(t, op, "the input has %" PRId64 " leaves, but the output has %" PRId64,
                       gy_length(inputs), outputs);
    return GY_TUPLE(t, nn_map(t, r.output, add_input, &inputs), r.state);
}

gy_cell gy_residual_cell(gy_trace *t, gy_cell cell) {
    gy_cell *inner = cell_check(t, "residual_cell", cell) ? trace_scratch(t, 1, sizeof cell) : NULL;
    if (!inner) return cell_failed();
    *inner = cell;
    return (gy_cell){residual_step, cell_inner_zero_state, inner};
}
