/* Multiply-adds that round once. Only a pass makes them, so they have no gradient. */
#include "ops/kernel.h"

#define FUSED(name, T, expression)                                                                 \
    static void name##_##T(int64_t n, void *out, const void *x, const void *y, const void *z) {    \
        for (int64_t i = 0; i < n; i++) {                                                          \
            const T a = ((const T *)x)[i], b = ((const T *)y)[i], c = ((const T *)z)[i];           \
            ((T *)out)[i] = expression;                                                            \
        }                                                                                          \
    }

#define FUSED_OP(name, expression)                                                                 \
    FUSED(name, f32, expression)                                                                   \
    FUSED(name, f64, expression)                                                                   \
    const op_def op_##name = {#name,                                                               \
                              .kind = KIND_MAP,                                                    \
                              .cost = CHEAP,                                                       \
                              .axis = keeps_axes,                                                  \
                              .map = {FLOATS(name)},                                               \
                              .form = {#expression, #expression}};

FUSED_OP(fma, fma(a, b, c))
FUSED_OP(fms, fma(a, b, -c))
FUSED_OP(fnma, fma(-a, b, c))
