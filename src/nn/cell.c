/* Steps cells, and masks their states and outputs by row. A cell may be the user's own code, so
   what it returns is checked before it is used. */
#include "nn/cell.h"

#include "gyre/nest.h"
#include "gyre/ops.h"
#include "nn/arguments.h"
#include "nn/parts.h"
#include "trace/ragged.h"
#include "trace/steps.h"

bool cell_check(gy_trace *t, const char *op, gy_cell cell) {
    if (!cell.step) nn_fail(t, op, "the cell has no step function");
    return gy_trace_status(t) == GY_OK;
}

static gy_value refuse(gy_trace *t, gy_value argument, void *user) {
    (void)argument, (void)user;
    return gy_fail(t, "the cell could not be made");
}

gy_cell cell_failed(void) { return (gy_cell){refuse, refuse, NULL}; }

cell_result cell_step_inner(gy_trace *t, const char *op, gy_cell cell, gy_value input,
                            gy_value state) {
    gy_value result = trace_call(t, cell.step, GY_TUPLE(t, input, state), cell.user);
    if (!nn_check_tuple(t, op, "the cell's result (output, state)", result, 2))
        return (cell_result){nn_poison(t), nn_poison(t)};
    return (cell_result){gy_at(result, 0), gy_at(result, 1)};
}

/* A driver may run inside another cell, but what it steps is no layer of that cell. */
cell_result cell_step(gy_trace *t, const char *op, gy_cell cell, gy_value input, gy_value state) {
    void *search = *trace_layer_search(t);
    *trace_layer_search(t) = NULL;
    cell_result r = cell_step_inner(t, op, cell, input, state);
    *trace_layer_search(t) = search;
    return r;
}

gy_value cell_zero_state(gy_trace *t, gy_cell cell, gy_value input) {
    if (gy_trace_status(t) != GY_OK) return nn_poison(t);
    return cell.zero_state ? trace_call(t, cell.zero_state, input, cell.user) : GY_NONE;
}

gy_value cell_inner_zero_state(gy_trace *t, gy_value input, void *user) {
    return cell_zero_state(t, *(const gy_cell *)user, input);
}

typedef struct selection {
    const char *op, *what;
    gy_value active;
    gy_value before; /* leaves */
} selection;

/* Without this check, a leaf with one row would broadcast to all of them. */
static gy_value expect_rows(const selection *s, gy_value leaf) {
    if (!nn_check_tensor(gy_trace_of(leaf), s->op, s->what, leaf, NN_ANY, 1))
        return nn_poison(gy_trace_of(leaf));
    gy_shape shape = gy_shape_of(leaf);
    shape.dims[0] = gy_dim(s->active, 0);
    return nn_expect_shape(s->op, s->what, leaf, shape);
}

static gy_value select_leaf(gy_value now, int64_t position, void *user) {
    const selection *s = user;
    gy_value before = gy_at(s->before, position);
    if (gy_kind_of(now) != GY_KIND_TENSOR || gy_kind_of(before) != GY_KIND_TENSOR) return now;
    gy_shape shape = gy_shape_of(now);
    if (shape.rank == 0 || gy_dtype_of(now) != gy_dtype_of(before) ||
        !nn_shapes_agree(shape, gy_shape_of(before)))
        return now;
    return gy_where(nn_align(s->active, shape), trace_padded(expect_rows(s, now), s->active),
                    before);
}

/* Where the two states do not match, `now` is left as it is, for the loop to describe the fault. */
gy_value cell_select_state(gy_trace *t, const char *op, gy_value active, gy_value now,
                           gy_value before) {
    selection s = {op, "each tensor of the state", active, gy_flatten(t, before)};
    if (gy_length(gy_flatten(t, now)) != gy_length(s.before)) return now;
    return nn_map(t, now, select_leaf, &s);
}

static gy_value zero_leaf(gy_value leaf, int64_t position, void *user) {
    (void)position;
    const selection *s = user;
    return nn_mask(trace_padded(expect_rows(s, leaf), s->active), s->active);
}

gy_value cell_zero_rows(gy_trace *t, const char *op, const char *what, gy_value active,
                        gy_value nest) {
    return nn_map(t, nest, zero_leaf, &(selection){op, what, active, GY_NONE});
}
