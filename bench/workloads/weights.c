/* Named weights, which start from the same values as the peers'. */
#include <math.h>
#include <stdlib.h>

#include "workload.h"

static void add(gy_context *context, const char *name, gy_shape shape,
                const gy_var_options *options) {
    gy_var *var;
    require(context, gy_var_create(context, name, GY_F32, shape, options, &var));
}

void add_filled(gy_context *context, const char *name, int64_t size, double value) {
    add(context, name, GY_SHAPE(size), GY_OPTIONS(gy_var_options, .scale = value));
}

void add_uniform(gy_context *context, const char *name, uint64_t seed, gy_shape shape,
                 float scale) {
    int64_t count = gy_shape_count(shape);
    float *values = uniform(seed, count);
    for (int64_t i = 0; i < count; i++) values[i] *= scale;
    add(context, name, shape, GY_OPTIONS(gy_var_options, .data = values));
    free(values);
}

void add_matrix(gy_context *context, const char *name, uint64_t seed, int64_t rows, int64_t columns,
                float gain) {
    add_uniform(context, name, seed, GY_SHAPE(rows, columns), gain / sqrtf((float)rows));
}

gy_value weight(gy_trace *t, const char *name) {
    return gy_read(t, gy_var_find(gy_trace_context(t), name));
}

gy_value affine(gy_trace *t, gy_value x, const char *matrix, const char *bias) {
    return gy_add(gy_matmul(x, weight(t, matrix)), weight(t, bias));
}
