/* Implements the public ops that make tensors: zeros, ranges, one-hot codes and random draws. */
#include "base/random.h"
#include "ops/ops.h"
#include "trace/bindings.h"
#include "trace/call.h"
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

/* ---- Random draws */

static ir_value *next_draw(gy_trace *t) {
    const binding *b = binding_of(t, t->context->random_counter);
    if (!b) return &t->g->poison;
    ir_value *draw = ir_alias(t->g, &op_identity, b->current);
    binding_assign(t, b->var, ir_add(t->g, draw, ir_int(t->g, 1)));
    return draw;
}

gy_value gy_random_uniform(gy_trace *t, gy_dtype dtype, gy_shape shape) {
    call c;
    if (!call_on(&c, "random_uniform", t)) return c.failure;
    ir_type type = as_type(t, dtype, shape, NULL);
    return call_result(&c,
                       mark_sizes(t, ir_random(c.g, type, t->context, STREAM_DRAW, next_draw(t))));
}

/* Box and Muller: sqrt(-2 log(1 - u)) cos(2 pi v). */
gy_value gy_random_normal(gy_trace *t, gy_dtype dtype, gy_shape shape) {
    call c;
    if (!call_on(&c, "random_normal", t)) return c.failure;
    ir_graph *g = c.g;
    ir_type type = as_type(t, dtype, shape, NULL);
    ir_value *draw = next_draw(t);
    ir_value *u = ir_random(g, type, t->context, STREAM_DRAW, draw);
    ir_value *v = ir_random(g, type, t->context, STREAM_ANGLE, draw);
    ir_value *square = ir_mul(g, ir_unary(g, &op_log1p, ir_neg(g, u)), ir_like(g, u, -2));
    ir_value *cosine = ir_unary(g, &op_cos, ir_mul(g, v, ir_like(g, v, 6.283185307179586477)));
    return call_result(&c, mark_sizes(t, ir_mul(g, ir_unary(g, &op_sqrt, square), cosine)));
}

/* Counts the classes whose running weight is not above the draw. Should the draw round up to the
   total, the argmax keeps the answer at the last class that has any weight. */
gy_value gy_random_categorical(gy_value logits) {
    call c;
    if (!call_tensors(&c, "random_categorical", &logits, 1)) return c.failure;
    ir_graph *g = c.g;
    call_float(&c, 0);
    ir_value *x = ir_alias(g, &op_stop_gradient, c.in[0]);
    int last = as_axis(c.t, -1, x->type.rank);
    ir_value *peak = ir_reduce(g, &op_reduce_max, x, 1U << last);
    ir_value *weights = ir_unary(g, &op_exp, ir_binary(g, &op_sub_peak, x, peak));
    ir_value *running = ir_cumsum(g, weights, last);
    ir_value *total = ir_reduce(g, &op_reduce_max, running, 1U << last);
    ir_value *u = ir_random(g, total->type, c.t->context, STREAM_DRAW, next_draw(c.t));
    ir_value *passed = ir_cast(g, ir_less_equal(g, running, ir_mul(g, u, total)), GY_I64);
    ir_value *index = ir_reduce(g, &op_sum, passed, 1U << last);
    c.weak = false;
    return call_result(&c, ir_squeeze(g, ir_minimum(g, index, ir_argmax(g, running, last)), last));
}
