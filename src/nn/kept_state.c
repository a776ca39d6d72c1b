#include "nn/kept_state.h"

#include "gyre/grad.h"
#include "gyre/nest.h"
#include "gyre/ops.h"
#include "nn/cell.h"
#include "nn/checks.h"
#include "nn/parts.h"

typedef struct keeping {
    const char *op;
    gy_value named; /* {"state": state}, whose paths name the variables */
    gy_value usable;
} keeping;

static gy_var *variable_for(const keeping *k, gy_value leaf, int64_t position) {
    gy_trace *t = gy_trace_of(leaf);
    const char *path = gy_path(k->named, position);
    if (nn_check_tensor(t, k->op, "each leaf of a kept state", leaf, NN_ANY, 0) &&
        gy_shape_count(gy_shape_of(leaf)) < 0)
        nn_fail(t, k->op, "to be kept, %s needs sizes that are known while tracing, not %s", path,
                nn_describe(gy_shape_of(leaf)).text);
    return nn_state(t, path, gy_dtype_of(leaf), gy_shape_of(leaf), 0);
}

static gy_value load_leaf(gy_value initial, int64_t position, void *user) {
    const keeping *k = user;
    return gy_where(k->usable, gy_read(gy_trace_of(initial), variable_for(k, initial, position)),
                    initial);
}

gy_value kept_state_load(gy_trace *t, const char *op, const char *name, gy_value initial,
                         gy_value reset, int64_t rows) {
    if (!nn_check_name(t, op, name)) return nn_poison(t);
    bool resets = !nn_is_none(reset) && nn_check_tensor(t, op, "reset", reset, NN_BOOLS, 0);
    gy_value go_on = resets ? gy_not(nn_expect_leading(op, "reset", reset, GY_SHAPE(rows))) : reset;
    bool by_row = resets && gy_shape_of(reset).rank > 0;

    gy_scope_enter(t, name);
    keeping k = {op, GY_DICT(t, {"state", initial}),
                 gy_read(t, nn_state(t, "started", GY_BOOL, GY_SCALAR, 0))};
    if (resets && !by_row) k.usable = gy_and(k.usable, go_on);
    gy_value state = nn_map(t, initial, load_leaf, &k);
    gy_scope_leave(t);
    return by_row ? cell_select_state(t, op, go_on, state, initial) : state;
}

static gy_value store_leaf(gy_value leaf, int64_t position, void *user) {
    return gy_assign(gy_trace_of(leaf), variable_for(user, leaf, position), gy_stop_gradient(leaf));
}

void kept_state_store(gy_trace *t, const char *op, const char *name, gy_value state) {
    gy_scope_enter(t, name);
    nn_map(t, state, store_leaf, &(keeping){op, GY_DICT(t, {"state", state}), GY_NONE});
    gy_assign(t, nn_state(t, "started", GY_BOOL, GY_SCALAR, 0), gy_bool(t, true));
    gy_scope_leave(t);
}
