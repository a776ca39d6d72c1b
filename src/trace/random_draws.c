/* Implements the public random draws. Each takes one number from the context's counter, and makes
   all that it needs from the uniform draws that go with that number. */
#include "base/random.h"
#include "ops/ops.h"
#include "trace/bindings.h"
#include "trace/call.h"
#include "trace/marks.h"
#include "trace/sizes.h"
#include "trace/tracer.h"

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

/* The order of uniform keys. With 53 bits each, ties are too rare to matter. */
gy_value gy_random_permutation(gy_trace *t, int64_t count) {
    call c;
    if (!call_on(&c, "random_permutation", t)) return c.failure;
    ir_type type = {GY_F64, 1, .dims = {as_size(t, count)}};
    ir_value *keys = ir_random(c.g, type, t->context, STREAM_DRAW, next_draw(t));
    return call_result(&c, mark_sizes(t, ir_argsort(c.g, keys, 0, false)));
}

/* ---- Draws that have parameters */

/* Gives the call's `count` parameters the type and the shape of the draw, and returns that shape as
   f64. */
static ir_type fit_parameters(call *c, int count, gy_dtype dtype, gy_shape shape) {
    ir_type type = as_type(c->t, GY_F64, shape, NULL);
    for (int i = 0; i < count; i++)
        if (!broadcast_shapes(&type, &c->in[i]->type))
            ir_fail(c->g, "a parameter's shape %s does not broadcast with %s",
                    shape_name(type_shape(&c->in[i]->type)).text,
                    shape_name(type_shape(&type)).text);
    for (int i = 0; i < count; i++)
        c->in[i] = ir_broadcast(c->g, ir_cast(c->g, c->in[i], dtype), type);
    c->weak = false;
    return type;
}

static ir_value *uniform_draws(const call *c, ir_type type) {
    return mark_sizes(c->t, ir_random(c->g, type, c->t->context, STREAM_DRAW, next_draw(c->t)));
}

static gy_dtype as_float_dtype(const call *c, gy_dtype dtype) {
    dtype = as_dtype(c->t, dtype);
    if (!dtype_is_float(dtype)) ir_fail(c->g, "it does not give %s", gy_dtype_name(dtype));
    return dtype;
}

/* Refuses bounds between which there are numbers that the type cannot hold. */
static void check_room(const call *c, gy_dtype dtype) {
    if (dtype == GY_I64) return;
    int64_t least = dtype == GY_I32 ? INT32_MIN : 0;
    int64_t most = dtype == GY_I32 ? INT32_MAX : dtype == GY_U8 ? UINT8_MAX : 1;
    ir_value *above = ir_less_equal(c->g, ir_int(c->g, least), c->in[0]);
    ir_value *below = ir_less_equal(c->g, c->in[1], ir_int(c->g, most + 1));
    ir_check(c->g, ir_minimum(c->g, above, below), GY_INVALID,
             located(c->t, "random_integers: the range does not fit in the type"));
}

gy_value gy_random_integers(gy_value low, gy_value high, gy_dtype dtype, gy_shape shape) {
    call c;
    if (!call_tensors(&c, "random_integers", VALUES(low, high))) return c.failure;
    dtype = as_dtype(c.t, dtype);
    if (dtype_is_float(dtype)) ir_fail(c.g, "it does not give %s", gy_dtype_name(dtype));
    for (int i = 0; i < 2; i++) c.in[i] = as_indices(c.t, c.objects[i], "the bounds");
    check_room(&c, dtype);
    ir_type type = fit_parameters(&c, 2, GY_I64, shape);
    ir_value *draw = next_draw(c.t);
    ir_value *u = mark_sizes(c.t, ir_random(c.g, type, c.t->context, STREAM_DRAW, draw));
    ir_value *v = ir_random(c.g, type, c.t->context, STREAM_ANGLE, draw);
    return call_result(&c, ir_cast(c.g, ir_draw_integers(c.g, u, v, c.in[0], c.in[1]), dtype));
}

gy_value gy_random_truncated_normal(gy_value low, gy_value high, gy_dtype dtype, gy_shape shape) {
    call c;
    if (!call_tensors(&c, "random_truncated_normal", VALUES(low, high))) return c.failure;
    dtype = as_float_dtype(&c, dtype);
    ir_value *u = uniform_draws(&c, fit_parameters(&c, 2, GY_F64, shape));
    return call_result(&c, ir_cast(c.g, ir_draw_truncated_normal(c.g, u, c.in[0], c.in[1]), dtype));
}

gy_value gy_random_gamma(gy_value concentration, gy_dtype dtype, gy_shape shape) {
    call c;
    if (!call_tensors(&c, "random_gamma", &concentration, 1)) return c.failure;
    dtype = as_float_dtype(&c, dtype);
    ir_value *u = uniform_draws(&c, fit_parameters(&c, 1, GY_F64, shape));
    return call_result(&c, ir_cast(c.g, ir_draw_gamma(c.g, u, c.in[0]), dtype));
}

gy_value gy_random_poisson(gy_value rate, gy_shape shape) {
    call c;
    if (!call_tensors(&c, "random_poisson", &rate, 1)) return c.failure;
    ir_value *u = uniform_draws(&c, fit_parameters(&c, 1, GY_F64, shape));
    return call_result(&c, ir_draw_poisson(c.g, u, c.in[0]));
}
