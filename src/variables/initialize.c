/* Gives variables their first values. These are worked out in f64, so an f32 variable holds the
   rounded values of an f64 one with the same seed and name. */
#include <math.h>
#include <string.h>

#include "base/context.h"
#include "base/map.h"
#include "base/random.h"
#include "variables/variable.h"
#include "variables/weights.h"

static double uniform(random_key key, int64_t i) {
    return (double)(random_bits(key, i) >> 11) * 0x1p-53;
}

static double symmetric(random_key key, int64_t i) { return 2 * uniform(key, i) - 1; }

/* Box and Muller's transform. */
static double normal(random_key key, int64_t i) {
    const double tau = 6.283185307179586;
    return sqrt(-2 * log(1 - uniform(key, 2 * i))) * cos(tau * uniform(key, 2 * i + 1));
}

static void store(gy_tensor x, int64_t i, double value) {
    switch (x.dtype) {
    case GY_F32: ((float *)x.data)[i] = (float)value; break;
    case GY_F64: ((double *)x.data)[i] = value; break;
    case GY_I32: ((int32_t *)x.data)[i] = (int32_t)value; break;
    case GY_I64: ((int64_t *)x.data)[i] = (int64_t)value; break;
    case GY_U8:
    case GY_BOOL: ((uint8_t *)x.data)[i] = (uint8_t)value; break;
    }
}

static bool can_hold(gy_dtype dtype, double value) {
    bool whole = value == floor(value);
    switch (dtype) {
    case GY_I32: return whole && value >= INT32_MIN && value <= INT32_MAX;
    case GY_I64: return whole && value >= (double)INT64_MIN && value < -(double)INT64_MIN;
    case GY_U8: return whole && value >= 0 && value <= 255;
    case GY_BOOL: return value == 0 || value == 1;
    default: return true;
    }
}

static bool fill_constant(gy_var *var, double value, error *e) {
    if (!can_hold(var->tensor.dtype, value))
        return error_set(e, GY_INVALID, "variable \"%s\": %s cannot hold %g", var->name,
                         gy_dtype_name(var->tensor.dtype), value);
    int64_t count = gy_shape_count(var->tensor.shape);
    for (int64_t i = 0; i < count; i++) store(var->tensor, i, value);
    return true;
}

static bool fill_random(gy_tensor x, double (*draw)(random_key, int64_t), random_key key,
                        double scale) {
    int64_t count = gy_shape_count(x.shape);
    for (int64_t i = 0; i < count; i++) store(x, i, scale * draw(key, i));
    return true;
}

/* Separate sums, so that the additions need not wait for each other. */
static double dot(const double *a, const double *b, int64_t n) {
    enum { SUMS = 8 };
    double sums[SUMS] = {0}, total = 0;
    int64_t i = 0;
    for (; i + SUMS <= n; i += SUMS)
        for (int k = 0; k < SUMS; k++) sums[k] += a[i + k] * b[i + k];
    for (; i < n; i++) total += a[i] * b[i];
    for (int k = 0; k < SUMS; k++) total += sums[k];
    return total;
}

/* Modified Gram-Schmidt on normal draws, which makes every orthonormal frame equally likely. */
static bool fill_orthogonal(gy_var *var, int64_t columns, random_key key, double scale, error *e) {
    int64_t count = gy_shape_count(var->tensor.shape);
    if (!count) return true;
    int64_t rows = count / columns, vectors = size_min(rows, columns), length = count / vectors;
    double *frame = memory_new(&var->context->allocator, (size_t)count * sizeof *frame, e);
    if (!frame) return false;
    for (int64_t i = 0; i < vectors; i++) {
        double *v = frame + i * length;
        for (int64_t k = 0; k < length; k++) v[k] = normal(key, i * length + k);
        for (const double *u = frame; u < v; u += length) {
            double overlap = dot(u, v, length);
            for (int64_t k = 0; k < length; k++) v[k] -= overlap * u[k];
        }
        double norm = sqrt(dot(v, v, length));
        for (int64_t k = 0; k < length; k++) {
            v[k] /= norm;
            store(var->tensor, rows <= columns ? i * columns + k : k * columns + i, scale * v[k]);
        }
    }
    memory_free(&var->context->allocator, frame);
    return true;
}

bool variable_initialize(gy_var *var, const gy_var_options *options, error *e) {
    gy_tensor x = var->tensor;
    if (options->initializer == GY_INIT_DEFAULT || options->initializer == GY_INIT_CONSTANT)
        return fill_constant(var, options->scale, e);
    if (x.dtype != GY_F32 && x.dtype != GY_F64)
        return error_set(e, GY_INVALID, "variable \"%s\": random values need floats, not %s",
                         var->name, gy_dtype_name(x.dtype));
    if (!isfinite(options->scale))
        return error_set(e, GY_INVALID, "variable \"%s\": the scale is %g", var->name,
                         options->scale);

    double scale = options->scale == 0 ? 1 : options->scale;
    random_key key = {.seed = var->context->seed,
                      .draw = hash_bytes(0, var->name, strlen(var->name)),
                      .stream = STREAM_INITIALIZER};
    int64_t rank = x.shape.rank, columns = rank ? x.shape.dims[rank - 1] : 1;
    double inputs = 1, outputs = (double)columns;
    for (int64_t axis = 0; axis < rank - 1; axis++) {
        inputs *= (double)x.shape.dims[axis];
        if (axis < rank - 2) outputs *= (double)x.shape.dims[axis];
    }
    switch (options->initializer) {
    case GY_INIT_UNIFORM: return fill_random(x, symmetric, key, scale);
    case GY_INIT_NORMAL: return fill_random(x, normal, key, scale);
    case GY_INIT_GLOROT_UNIFORM:
        return fill_random(x, symmetric, key, scale * sqrt(6 / (inputs + outputs)));
    case GY_INIT_HE_NORMAL: return fill_random(x, normal, key, scale * sqrt(2 / inputs));
    case GY_INIT_ORTHOGONAL: return fill_orthogonal(var, columns, key, scale, e);
    default:
        return error_set(e, GY_INVALID, "variable \"%s\": unknown initializer %d", var->name,
                         (int)options->initializer);
    }
}
