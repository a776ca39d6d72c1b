/* Implements the checks of arguments. Each one fails the trace instead of returning an error, so a
   layer can make several in a row and look at the trace once. */
#include "nn/arguments.h"

#include <inttypes.h>
#include <stdio.h>

#include "gyre/nest.h"
#include "gyre/ops.h"

gy_value nn_fail(gy_trace *t, const char *op, const char *format, ...) {
    error e = {0};
    va_list args;
    va_start(args, format);
    error_setv(&e, GY_INVALID, format, args);
    va_end(args);
    error_prepend(&e, op);
    return gy_fail(t, e.message);
}

gy_value nn_poison(gy_trace *t) { return gy_fail(t, "an argument belongs to a trace that failed"); }

nn_shape_text nn_describe(gy_shape shape) {
    nn_shape_text out = {"["};
    int used = 1;
    for (int64_t i = 0; i < shape.rank; i++) {
        if (i > 0) out.text[used++] = ',';
        if (shape.dims[i] < 0)
            out.text[used++] = '?';
        else
            used += snprintf(out.text + used, sizeof out.text - (size_t)used, "%" PRId64,
                             shape.dims[i]);
    }
    out.text[used] = ']';
    return out;
}

bool nn_shapes_agree(gy_shape a, gy_shape b) {
    if (a.rank != b.rank) return false;
    for (int64_t i = 0; i < a.rank; i++)
        if (a.dims[i] >= 0 && b.dims[i] >= 0 && a.dims[i] != b.dims[i]) return false;
    return true;
}

static bool is_sound(const gy_trace *t) { return gy_trace_status(t) == GY_OK; }

bool nn_options(gy_trace *t, const char *op, void *out, size_t size, const void *options) {
    error e = {0};
    if (!options_read(out, size, options, &e)) nn_fail(t, op, "%s", e.message);
    return is_sound(t);
}

static bool is_among(gy_dtype dtype, nn_types types) {
    switch (types) {
    case NN_FLOATS: return dtype_is_float(dtype);
    case NN_INTEGERS: return !dtype_is_float(dtype) && dtype != GY_BOOL;
    case NN_BOOLS: return dtype == GY_BOOL;
    default: return true;
    }
}

static const char *describe_kind(gy_kind kind) {
    switch (kind) {
    case GY_KIND_NONE: return "None";
    case GY_KIND_TENSOR: return "a tensor";
    case GY_KIND_TUPLE: return "a tuple";
    case GY_KIND_DICT: return "a dict";
    case GY_KIND_ARRAY: return "an array";
    case GY_KIND_SLICES: return "slices";
    case GY_KIND_VARIABLE: return "a reference to a variable";
    default: return "a handle that is no longer valid";
    }
}

bool nn_check_tensor(gy_trace *t, const char *op, const char *what, gy_value x, nn_types types,
                     int64_t least_rank) {
    static const char *const names[] = {"anything", "floats", "integers", "bools"};
    gy_kind kind = gy_kind_of(x);
    if (kind != GY_KIND_TENSOR && kind != GY_KIND_SLICES)
        nn_fail(t, op, "%s must be a tensor, not %s", what, describe_kind(kind));
    else if (!is_among(gy_dtype_of(x), types))
        nn_fail(t, op, "%s must hold %s, not %s", what, names[types],
                gy_dtype_name(gy_dtype_of(x)));
    else if (least_rank > 0 && gy_shape_of(x).rank < least_rank)
        nn_fail(t, op, "%s must have rank %" PRId64 " or more, not shape %s", what, least_rank,
                nn_describe(gy_shape_of(x)).text);
    return is_sound(t);
}

bool nn_check_tuple(gy_trace *t, const char *op, const char *what, gy_value x, int64_t count) {
    if (gy_kind_of(x) != GY_KIND_TUPLE)
        nn_fail(t, op, "%s must be a tuple of %" PRId64 ", not %s", what, count,
                describe_kind(gy_kind_of(x)));
    else if (gy_length(x) != count)
        nn_fail(t, op, "%s must be a tuple of %" PRId64 ", not of %" PRId64, what, count,
                gy_length(x));
    return is_sound(t);
}

bool nn_check_features(gy_trace *t, const char *op, gy_value x, int64_t least_rank) {
    if (nn_check_tensor(t, op, "the input", x, NN_FLOATS, least_rank) && gy_dim(x, -1) < 0)
        nn_fail(t, op, "the last size of the input %s must be known while tracing",
                nn_describe(gy_shape_of(x)).text);
    return is_sound(t);
}

bool nn_check_name(gy_trace *t, const char *op, const char *name) {
    if (!name || !*name) nn_fail(t, op, "a name is needed for the variables");
    return is_sound(t);
}

bool nn_check_positive(gy_trace *t, const char *op, const char *what, int64_t n) {
    if (n < 1) nn_fail(t, op, "%s must be at least 1, not %" PRId64, what, n);
    return is_sound(t);
}

bool nn_check_share(gy_trace *t, const char *op, const char *what, double share) {
    if (!(share >= 0 && share < 1)) nn_fail(t, op, "%s must lie in [0, 1), not %g", what, share);
    return is_sound(t);
}

gy_value nn_expect_shape(const char *op, const char *what, gy_value x, gy_shape shape) {
    gy_shape has = gy_shape_of(x);
    if (nn_shapes_agree(has, shape)) return gy_ensure_shape(x, shape);
    return nn_fail(gy_trace_of(x), op, "%s must have shape %s, not %s", what,
                   nn_describe(shape).text, nn_describe(has).text);
}

gy_value nn_expect_leading(const char *op, const char *what, gy_value x, gy_shape whole) {
    gy_shape has = gy_shape_of(x), leading = whole;
    if (has.rank < whole.rank) leading.rank = has.rank;
    if (nn_shapes_agree(has, leading)) return gy_ensure_shape(x, leading);
    return nn_fail(gy_trace_of(x), op, "%s must match the leading axes of %s, not have shape %s",
                   what, nn_describe(whole).text, nn_describe(has).text);
}

gy_value nn_is_not_one(gy_value sums) {
    gy_trace *t = gy_trace_of(sums);
    return gy_greater(gy_abs(gy_sub(gy_cast(sums, GY_F32), gy_scalar(t, 1))), gy_scalar(t, 0.05));
}

gy_value nn_expect_lengths(gy_trace *t, const char *op, gy_value lengths, int64_t rows) {
    if (!nn_check_tensor(t, op, "the lengths", lengths, NN_INTEGERS, 0)) return nn_poison(t);
    return gy_cast(nn_expect_shape(op, "the lengths", lengths, GY_SHAPE(rows)), GY_I64);
}
