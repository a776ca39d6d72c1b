/* Helpers for testing layers and cells. */
#ifndef GYRE_TESTS_LAYERS_H
#define GYRE_TESTS_LAYERS_H

#include "support/harness.h"

static inline gy_tensor random_reals(gy_shape shape, uint64_t seed) {
    return random_tensor(GY_F64, shape, seed);
}

/* x, with the size of its last axis known even where the inputs are open. */
static inline gy_value with_features(gy_value x, int64_t features) {
    gy_shape shape = gy_shape_of(x);
    if (shape.rank > 0) shape.dims[shape.rank - 1] = features;
    return gy_ensure_shape(x, shape);
}

/* Makes an input the value of a parameter, and has the parameter's gradient go to that input. The
   gradients of weights can then be checked like any other. */
void bind_weight(gy_trace *t, const char *name, gy_value x, gy_shape shape);

static inline gy_tensor variable_named(outcome o, const char *name) {
    for (int64_t i = 0; i < o.variable_count; i++)
        if (strcmp(o.variables[i].path, name) == 0) return o.variables[i].tensor;
    fail_at(__FILE__, __LINE__, "there is no variable \"%s\"", name);
}

/* The bounds of the inputs suffice to reserve a run, of the function and its gradient. */
static inline void assert_reservable(trial c) {
    runner *r = runner_new(gradient_of(c), RESERVED);
    if (!r->reserved) fail_trial(&c, RESERVED, "not reserved", gy_context_message(r->context));
    runner_free(r);
}

static inline double *reals(gy_tensor x) { return x.data; }

/* f64 zeros, for calls that must be refused. */
#define BLANK(t, ...) gy_zeros(t, GY_F64, GY_SHAPE(__VA_ARGS__))

/* The call, which sees a new trace as `t`, fails it with those phrases, eagerly and not. */
#define assert_refused(call, ...)                                                                  \
    for (int eager = 0; eager < 2; eager++) {                                                      \
        gy_trace *t = lone_trace(eager);                                                           \
        (void)(call);                                                                              \
        assert_trace_failed(t, GY_INVALID, __VA_ARGS__);                                           \
    }

#endif
