/* Implements the public Fourier transforms, on the builder in ops/fourier.c, and framing. */
#include <inttypes.h>

#include "gyre/fourier.h"
#include "gyre/nest.h"
#include "ops/fourier.h"
#include "trace/call.h"
#include "trace/marker.h"
#include "trace/sizes.h"
#include "trace/tracer.h"

/* The tensor as [rows, 1, n], with n the size of the axis. */
static ir_value *as_rows(ir_graph *g, ir_value *x, int axis) {
    if (ir_failed(g)) return &g->poison;
    ir_type others = type_remove(x->type, axis);
    return ir_reshape(
        g, ir_move_axis(g, x, axis, others.rank),
        DIMS(dim_product(g, &others, 0, others.rank), dim_fixed(1), x->type.dims[axis]));
}

/* The reverse, for a result y whose other axes are those of the call's first operand. */
static gy_value from_rows(const call *c, ir_value *y, int axis) {
    if (ir_failed(c->g)) return call_result(c, y);
    ir_type others = type_remove(c->in[0]->type, axis);
    y = ir_reshape(c->g, y, type_insert(others, others.rank, y->type.dims[2]));
    y = ir_move_axis(c->g, y, others.rank, axis);
    return call_result(c, mark_mixing(c->g, y, c->in[0], 1U << axis));
}

/* The n / 2 + 1 frequencies of n samples, of which there must be some. */
static ir_dim frequencies_of(ir_graph *g, ir_dim n) {
    const char *complaint = "a Fourier transform needs at least one sample";
    ir_value *size = ir_dim_value(g, n);
    if (dim_is(n, 0)) ir_fail(g, "%s", complaint);
    if (n.of) ir_check(g, ir_less(g, ir_int(g, 0), size), GY_INVALID, complaint);
    return dim_add(g, ir_dim_of(ir_floor_div(g, size, ir_int(g, 2))), dim_fixed(1));
}

/* For the first `count` frequencies k: whether k is 0 or n / 2, where a real signal has no
   imaginary part. */
static ir_value *is_real_at(ir_graph *g, ir_dim count, ir_dim n) {
    ir_value *k = ir_iota(g, count);
    return ir_maximum(g, ir_equal(g, k, ir_int(g, 0)),
                      ir_equal(g, ir_add(g, k, k), ir_dim_value(g, n)));
}

gy_value gy_rfft(gy_value x, int64_t axis) {
    call c;
    if (!call_tensors(&c, "rfft", &x, 1)) return c.failure;
    ir_graph *g = c.g;
    call_float(&c, 0);
    int along = as_axis(c.t, axis, c.in[0]->type.rank);
    ir_dim n = c.in[0]->type.dims[along], count = frequencies_of(g, n);
    ir_value *z = ir_fourier(g, as_rows(g, c.in[0], along), (transform){n, -1, 2, count});
    ir_value *real = ir_slice(g, z, 1, ir_int(g, 0), dim_fixed(1));
    ir_value *imaginary = ir_slice(g, z, 1, ir_int(g, 1), dim_fixed(1));
    /* Only a power of two is sure to give exact zeros there. A rounding error of either sign would
       make the phase of a negative number jump between pi and -pi. */
    if (n.of || n.n & (n.n - 1))
        imaginary = ir_where(g, is_real_at(g, count, n), ir_like(g, z, 0), imaginary);
    return GY_TUPLE(c.t, from_rows(&c, real, along), from_rows(&c, imaginary, along));
}

/* Each frequency but 0 and n / 2 also stands for its mirror image, and so counts twice. */
gy_value gy_irfft(gy_value real, gy_value imaginary, int64_t n, int64_t axis) {
    call c;
    if (!call_tensors(&c, "irfft", VALUES(real, imaginary))) return c.failure;
    ir_graph *g = c.g;
    call_meet(&c, 0, 2);
    call_float(&c, 0);
    call_float(&c, 1);
    ir_type type = c.in[0]->type;
    if (type.dtype != c.in[1]->type.dtype || types_conflict(&type, &c.in[1]->type))
        ir_fail(g, "the parts %s and %s need one type and shape", type_name(&type).text,
                type_name(&c.in[1]->type).text);
    int along = as_axis(c.t, axis, type.rank);
    ir_value *zero = ir_int(g, 0), *given = ir_dim_value(g, type.dims[along]);
    ir_dim steps = ir_dim_of(ir_maximum(g, ir_sub(g, given, ir_int(g, 1)), zero));
    ir_dim length = n == GY_ANY ? dim_mul(g, steps, dim_fixed(2)) : as_size(c.t, n);
    ir_dim count = ir_dim_of(ir_minimum(g, given, ir_dim_value(g, frequencies_of(g, length))));

    ir_value *is_real = is_real_at(g, count, length), *parts[2];
    ir_value *size = ir_cast(g, ir_dim_value(g, length), type.dtype);
    ir_value *weights =
        ir_div(g, ir_where(g, is_real, ir_like(g, size, 1), ir_like(g, size, 2)), size);
    for (int i = 0; i < 2; i++) {
        ir_value *part = as_rows(g, ir_refine(g, c.in[i], type), along);
        parts[i] = ir_mul(g, ir_slice(g, part, 2, zero, count), weights);
    }
    parts[1] = ir_where(g, is_real, ir_like(g, size, 0), parts[1]);
    ir_value *z = ir_concat(g, parts, 2, 1);
    return from_rows(&c, ir_fourier(g, z, (transform){length, 1, 1, length}), along);
}

/* A gather of single samples is slow, and its gradient more so. So x is cut into blocks of one
   step, and each frame gathers the few whole blocks that it lies in. */
gy_value gy_frames(gy_value x, int64_t length, int64_t step, int64_t axis) {
    call c;
    if (!call_tensors(&c, "frames", &x, 1)) return c.failure;
    ir_graph *g = c.g;
    ir_value *y = c.in[0];
    int along = as_axis(c.t, axis, y->type.rank);
    if (size_is_token(length) || size_is_token(step))
        ir_fail(g, "the length and the step must be known while tracing");
    if (length < 1 || step < 1)
        ir_fail(g, "the length and the step must be at least 1, not %" PRId64 " and %" PRId64,
                length, step);
    if (y->type.rank + 2 > GY_MAX_RANK)
        ir_fail(g, "it takes at most %d axes, not %d", GY_MAX_RANK - 2, y->type.rank);
    if (ir_failed(g)) return call_result(&c, y);

    /* Any step past the end gives the same frames, and the least of them needs the least padding.
     */
    if (!y->type.dims[along].of) step = size_min(step, size_max(y->type.dims[along].n, 1));
    ir_value *zero = ir_int(g, 0), *size = ir_dim_value(g, y->type.dims[along]);
    ir_value *later = ir_floor_div(g, ir_sub(g, size, ir_int(g, length)), ir_int(g, step));
    ir_dim frames = ir_dim_of(ir_maximum(g, ir_add(g, later, ir_int(g, 1)), zero));
    ir_dim block = dim_fixed(step), each = dim_fixed((length - 1) / step + 1);
    ir_dim blocks = dim_add(g, frames, dim_fixed(each.n - 1)), room = dim_mul(g, blocks, block);
    ir_dim missing = ir_dim_of(ir_maximum(g, ir_sub(g, ir_dim_value(g, room), size), zero));
    ir_type type = y->type;
    if (!dim_is(missing, 0))
        y = ir_concat(g, (ir_value *[]){y, ir_zeros(g, type_with(type, along, missing))}, 2, along);
    y = ir_reshape(g, ir_slice(g, y, along, zero, room),
                   type_insert(type_with(type, along, block), along, blocks));
    y = ir_take(g, y, along, ir_add(g, ir_expand(g, ir_iota(g, frames), 1), ir_iota(g, each)));
    y = ir_reshape(g, y,
                   type_insert(type_with(type, along, dim_mul(g, each, block)), along, frames));
    y = ir_slice(g, y, along + 1, zero, dim_fixed(length));
    return call_result(&c, mark_mixing(g, y, c.in[0], 1U << along));
}
