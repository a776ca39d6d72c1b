/* Implements the shared compositions, from the public ops alone. */
#include "nn/parts.h"

#include <float.h>

#include "gyre/nest.h"
#include "gyre/ops.h"
#include "nn/arguments.h"
#include "trace/steps.h"

gy_value nn_weight(gy_trace *t, const char *name, gy_dtype dtype, gy_shape shape,
                   const gy_var_options *given, const gy_var_options *usual) {
    gy_var_options o;
    if (!nn_options(t, name, &o, sizeof o, given)) return nn_poison(t);
    o.size = sizeof o;
    if (usual && o.initializer == GY_INIT_DEFAULT && o.scale == 0 && !o.data) {
        o.initializer = usual->initializer;
        o.scale = usual->scale;
        o.data = usual->data;
    }
    return gy_read(t, gy_parameter(t, name, dtype, shape, &o));
}

gy_var *nn_state(gy_trace *t, const char *name, gy_dtype dtype, gy_shape shape, double initial) {
    gy_var *var = gy_parameter(t, name, dtype, shape,
                               GY_OPTIONS(gy_var_options, .scale = initial, .frozen = true));
    if (!gy_var_is_frozen(var)) gy_var_freeze(var, true);
    return var;
}

gy_value nn_kernel(gy_trace *t, gy_dtype dtype, gy_shape shape, const gy_var_options *given) {
    return nn_weight(t, "kernel", dtype, shape, given,
                     GY_OPTIONS(gy_var_options, .initializer = GY_INIT_GLOROT_UNIFORM));
}

gy_value nn_add_bias(gy_value x, const char *name, const gy_var_options *given) {
    gy_shape shape = GY_SHAPE(gy_dim(x, -1));
    return gy_add(x, nn_weight(gy_trace_of(x), name, gy_dtype_of(x), shape, given, NULL));
}

gy_value nn_times(gy_value x, double factor) {
    return gy_mul(x, gy_scalar(gy_trace_of(x), factor));
}

gy_value nn_lowest(gy_trace *t, gy_dtype dtype) {
    return gy_scalar(t, dtype == GY_F32 ? -FLT_MAX : -DBL_MAX);
}

gy_value nn_align(gy_value x, gy_shape whole) {
    gy_shape shape = gy_shape_of(x);
    if (shape.rank == 0 || shape.rank >= whole.rank) return x;
    while (shape.rank < whole.rank) shape.dims[shape.rank++] = 1;
    return gy_reshape(x, shape);
}

gy_value nn_mask(gy_value x, gy_value mask) {
    if (nn_is_none(mask)) return x;
    return gy_where(nn_align(mask, gy_shape_of(x)), x,
                    gy_zeros(gy_trace_of(x), gy_dtype_of(x), GY_SCALAR));
}

gy_value nn_count(gy_value x, gy_value mask) {
    gy_trace *t = gy_trace_of(x);
    gy_shape shape = gy_shape_of(x);
    bool all = nn_is_none(mask);
    gy_value count = all ? gy_int(t, 1) : gy_reduce_sum(gy_cast(mask, GY_I64), NULL);
    for (int64_t axis = all ? 0 : gy_shape_of(mask).rank; axis < shape.rank; axis++)
        count = gy_mul(count, gy_dim_value(t, shape.dims[axis]));
    return gy_cast(count, gy_dtype_of(x));
}

gy_value nn_swap_axes(gy_value x, int64_t a, int64_t b) {
    if (a == b) return x;
    gy_axes order = {.count = gy_shape_of(x).rank};
    for (int64_t i = 0; i < order.count; i++) order.axes[i] = i == a ? b : i == b ? a : i;
    return gy_transpose(x, &order);
}

gy_value nn_map(gy_trace *t, gy_value nest, nn_leaf_fn fn, void *user) {
    if (nn_is_none(nest)) return nest;
    gy_value leaves = gy_flatten(t, nest);
    int64_t count = gy_length(leaves);
    gy_value *mapped = trace_scratch(t, count, sizeof *mapped);
    if (gy_trace_status(t) != GY_OK) return nn_poison(t);
    for (int64_t i = 0; i < count; i++) {
        gy_value leaf = gy_at(leaves, i);
        mapped[i] = nn_is_none(leaf) ? leaf : fn(leaf, i, user);
    }
    return gy_unflatten(nest, gy_tuple(t, mapped, count));
}
