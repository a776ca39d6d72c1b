/* Implements dense layers and embeddings. Like every layer, each finds or makes its weights by name
   and keeps nothing itself. */
#include "gyre/layers.h"
#include "nn/arguments.h"
#include "nn/parts.h"

gy_value gy_dense(gy_value x, const char *name, int64_t units, const gy_dense_options *options) {
    const char *op = "dense";
    gy_trace *t = gy_trace_of(x);
    gy_dense_options o;
    if (!nn_options(t, op, &o, sizeof o, options) || !nn_check_name(t, op, name) ||
        !nn_check_features(t, op, x, 1) || !nn_check_positive(t, op, "units", units))
        return nn_poison(t);
    if (o.no_bias && o.bias) return nn_fail(t, op, "a layer with no bias has no use for `bias`");

    gy_scope_enter(t, name);
    gy_value y =
        gy_matmul(x, nn_kernel(t, gy_dtype_of(x), GY_SHAPE(gy_dim(x, -1), units), o.kernel));
    if (!o.no_bias) y = nn_add_bias(y, "bias", o.bias);
    gy_scope_leave(t);
    return y;
}

gy_value gy_embedding(gy_value indices, const char *name, int64_t rows, int64_t units,
                      const gy_embedding_options *options) {
    const char *op = "embedding";
    gy_trace *t = gy_trace_of(indices);
    gy_embedding_options o;
    if (!nn_options(t, op, &o, sizeof o, options) || !nn_check_name(t, op, name) ||
        !nn_check_tensor(t, op, "the indices", indices, NN_INTEGERS, 0) ||
        !nn_check_positive(t, op, "rows", rows) || !nn_check_positive(t, op, "units", units))
        return nn_poison(t);
    if (!dtype_is_float(o.dtype))
        return nn_fail(t, op, "the table must hold floats, not %s", gy_dtype_name(o.dtype));

    gy_scope_enter(t, name);
    gy_value table =
        nn_weight(t, "table", o.dtype, GY_SHAPE(rows, units), o.table,
                  GY_OPTIONS(gy_var_options, .initializer = GY_INIT_UNIFORM, .scale = 0.05));
    gy_value y = gy_gather(table, 0, indices);
    gy_scope_leave(t);
    return y;
}
