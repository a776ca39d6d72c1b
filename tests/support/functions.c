/* Callbacks and shorthands shared by the tests. */
#include "support/functions.h"

gy_value identity(gy_trace *t, gy_value in, void *user) {
    (void)t, (void)user;
    return in;
}

gy_value always(gy_trace *t, gy_value in, void *user) {
    (void)in, (void)user;
    return gy_bool(t, true);
}

gy_value captured(gy_trace *t, gy_value in, void *user) {
    (void)t, (void)in;
    return *(const gy_value *)user;
}

gy_value times_captured(gy_trace *t, gy_value in, void *user) {
    return gy_mul(in, captured(t, in, user));
}

gy_value repeat(gy_trace *t, gy_value trips, gy_fn body, gy_value state, void *user) {
    return gy_while(t, always, body, state, user,
                    GY_OPTIONS(gy_while_options, .maximum_iterations = trips));
}

gy_value total(gy_value x) { return gy_reduce_sum(x, NULL); }

gy_value is_positive(gy_value x) { return gy_greater(x, gy_int(gy_trace_of(x), 0)); }

gy_value real_trip(gy_trace *t) { return gy_cast(gy_trip(t), GY_F64); }

gy_var *real_variable(gy_trace *t, const char *name, double initial) {
    return gy_parameter(t, name, GY_F64, GY_SCALAR, GY_OPTIONS(gy_var_options, .scale = initial));
}

gy_tensor variable_after(outcome o, const char *name) {
    for (int64_t i = 0; i < o.variable_count; i++)
        if (strcmp(o.variables[i].path, name) == 0) return o.variables[i].tensor;
    fail_at(__FILE__, __LINE__, "there is no variable \"%s\"", name);
}
