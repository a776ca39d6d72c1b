/* Implements the public ops that make tensors: zeros, ranges and one-hot codes. */
#include "ops/ops.h"
#include "trace/call.h"
#include "trace/literals.h"
#include "trace/marker.h"
#include "trace/marks.h"
#include "trace/sizes.h"
#include "trace/tracer.h"

gy_value gy_zeros(gy_trace *t, gy_dtype dtype, gy_shape shape) {
    call c;
    if (!call_on(&c, "zeros", t)) return c.failure;
    return call_result(&c, mark_sizes(t, ir_zeros(c.g, as_type(t, dtype, shape, NULL))));
}

gy_value gy_zeros_like(gy_value x) {
    call c;
    if (!call_tensors(&c, "zeros_like", &x, 1)) return c.failure;
    return call_result(&c, mark_like(c.g, ir_zeros(c.g, c.in[0]->type), c.in[0]));
}

gy_value gy_range(gy_trace *t, gy_dtype dtype, int64_t start, int64_t count) {
    call c;
    if (!call_on(&c, "range", t)) return c.failure;
    if (dtype == GY_BOOL) ir_fail(c.g, "it does not give bool");
    ir_value *first =
        size_is_token(start) ? ir_dim_value(c.g, as_size(t, start)) : ir_int(c.g, start);
    ir_value *numbers = ir_add(c.g, ir_iota(c.g, as_size(t, count)), first);
    return call_result(&c, mark_sizes(t, ir_cast(c.g, numbers, as_dtype(t, dtype))));
}

/* u8 would be divided in f32, whose rounding shows once the result is cast back to integers. */
static gy_value widened(gy_value x) {
    return gy_kind_of(x) == GY_KIND_TENSOR && gy_dtype_of(x) == GY_U8 ? gy_cast(x, GY_I64) : x;
}

/* As in NumPy: start + i step, and the last is stop itself, which rounding might miss. */
gy_value gy_linspace(gy_value start, gy_value stop, int64_t count, bool endpoint) {
    call c;
    if (!call_tensors(&c, "linspace", VALUES(widened(start), widened(stop)))) return c.failure;
    call_promote(&c, 0, 2);
    ir_graph *g = c.g;
    gy_dtype dtype = quotient_dtype(c.in[0]->type.dtype);
    for (int i = 0; i < 2; i++)
        if (!dtype_is_float(c.in[i]->type.dtype)) c.in[i] = ir_cast(g, c.in[i], dtype);
    ir_dim n = as_size(c.t, count);
    ir_value *gaps =
        ir_maximum(g, ir_sub(g, ir_dim_value(g, n), ir_int(g, endpoint)), ir_int(g, 1));
    ir_value *step = ir_div(g, ir_sub(g, c.in[1], c.in[0]), ir_cast(g, gaps, dtype));
    ir_value *places = ir_iota(g, n);
    for (int i = 0; i < step->type.rank; i++) places = ir_expand(g, places, places->type.rank);
    ir_value *y = ir_add(g, ir_mul(g, ir_cast(g, places, dtype), step), c.in[0]);
    if (endpoint) y = ir_where(g, ir_equal(g, places, gaps), c.in[1], y);
    return call_result(&c, mark_sizes(c.t, y));
}

gy_value gy_one_hot(gy_value indices, int64_t depth, gy_dtype dtype) {
    call c;
    if (!call_objects(&c, "one_hot", &indices, 1)) return c.failure;
    ir_value *classes = ir_iota(c.g, as_size(c.t, depth));
    ir_value *at = as_indices(c.t, c.objects[0], "the indices");
    /* Gathering from 0, 1, ... gives the same numbers, and checks that they are in range. */
    at = ir_gather(c.g, classes, 0, 0, at);
    ir_value *hot = ir_equal(c.g, ir_expand(c.g, at, at->type.rank), classes);
    return call_result(&c, ir_cast(c.g, hot, as_dtype(c.t, dtype)));
}
