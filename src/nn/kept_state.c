/* Loads and stores the state that an RNN keeps between runs, as ordinary reads and assignments of
   variables. */
#include "nn/kept_state.h"

#include <stdio.h>
#include <string.h>

#include "gyre/nest.h"
#include "gyre/ops.h"
#include "nn/arguments.h"
#include "nn/cell.h"
#include "nn/parts.h"
#include "trace/steps.h"
#include "variables/variable.h"

typedef struct keeping {
    const char *op;
    gy_value named; /* {"state": state}, whose paths name the variables */
    gy_value usable;
} keeping;

static gy_var *kept_variable(gy_trace *t, const char *name, gy_dtype dtype, gy_shape shape) {
    gy_var *var = nn_state(t, name, dtype, shape, 0);
    if (var && !var->is_kept_state) var->is_kept_state = true;
    return var;
}

static gy_var *started_flag(gy_trace *t, const char *name) {
    gy_scope_enter(t, name);
    gy_var *started = kept_variable(t, "started", GY_BOOL, GY_SCALAR);
    gy_scope_leave(t);
    return started;
}

const char *kept_state_name(gy_trace *t, const char *op, const char *name, gy_fn rehearse,
                            gy_value argument, void *user) {
    gy_var *started = nn_check_name(t, op, name) ? started_flag(t, name) : NULL;
    if (!started) return name;
    read_log reads = {.wanted = started->kept_by}, *outer = trace_log_reads(t, &reads);
    rehearse(t, argument, user);
    trace_log_reads(t, outer);
    if (reads.first && !reads.wanted) started->kept_by = read_log_key(reads.first);
    if (!reads.first || !reads.wanted || reads.has_wanted) return name;
    size_t size = strlen(name) + strlen(reads.first->name) + sizeof "/";
    char *own = trace_scratch(t, 1, size);
    if (own) (void)snprintf(own, size, "%s/%s", name, reads.first->name);
    return own ? own : name;
}

static gy_var *variable_for(const keeping *k, gy_value leaf, int64_t position) {
    gy_trace *t = gy_trace_of(leaf);
    const char *path = gy_path(k->named, position);
    if (nn_check_tensor(t, k->op, "each leaf of a kept state", leaf, NN_ANY, 0) &&
        gy_shape_count(gy_shape_of(leaf)) < 0)
        nn_fail(t, k->op, "to be kept, %s needs sizes that are known while tracing, not %s", path,
                nn_describe(gy_shape_of(leaf)).text);
    return kept_variable(t, path, gy_dtype_of(leaf), gy_shape_of(leaf));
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
                 gy_read(t, kept_variable(t, "started", GY_BOOL, GY_SCALAR))};
    if (resets && !by_row) k.usable = gy_and(k.usable, go_on);
    gy_value state = nn_map(t, initial, load_leaf, &k);
    gy_scope_leave(t);
    return by_row ? cell_select_state(t, op, go_on, state, initial) : state;
}

static gy_value store_leaf(gy_value leaf, int64_t position, void *user) {
    return gy_assign(gy_trace_of(leaf), variable_for(user, leaf, position), leaf);
}

void kept_state_store(gy_trace *t, const char *op, const char *name, gy_value state) {
    gy_scope_enter(t, name);
    nn_map(t, state, store_leaf, &(keeping){op, GY_DICT(t, {"state", state}), GY_NONE});
    gy_assign(t, kept_variable(t, "started", GY_BOOL, GY_SCALAR), gy_bool(t, true));
    gy_scope_leave(t);
}
