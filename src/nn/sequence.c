/* Masks, reduces and reverses padded sequences by their lengths. What the padding holds never
   reaches the result for a row's own steps. */
#include <inttypes.h>

#include "base/memory.h"
#include "gyre/layers.h"
#include "gyre/nest.h"
#include "gyre/rnn.h"
#include "nn/arguments.h"
#include "nn/parts.h"

gy_value gy_sequence_mask(gy_value lengths, int64_t steps) {
    gy_trace *t = gy_trace_of(lengths);
    lengths = nn_expect_lengths(t, "sequence_mask", lengths, GY_ANY);
    return gy_less(gy_range(t, GY_I64, 0, steps), gy_expand_dims(lengths, 1));
}

static gy_value own_steps(const char *op, gy_value x, gy_value lengths) {
    gy_trace *t = gy_trace_of(x);
    if (!nn_check_tensor(t, op, "the input", x, NN_FLOATS, 2)) return nn_poison(t);
    return gy_sequence_mask(nn_expect_lengths(t, op, lengths, gy_dim(x, 0)), gy_dim(x, 1));
}

gy_value gy_sequence_max(gy_value x, gy_value lengths) {
    gy_value mask = own_steps("sequence_max", x, lengths);
    gy_value filled =
        gy_where(nn_align(mask, gy_shape_of(x)), x, nn_lowest(gy_trace_of(x), gy_dtype_of(x)));
    return nn_mask(gy_reduce_max(filled, GY_AXES(1)), gy_reduce_max(mask, GY_AXES(1)));
}

gy_value gy_sequence_mean(gy_value x, gy_value lengths) {
    gy_value mask = own_steps("sequence_mean", x, lengths);
    gy_value total = gy_reduce_sum(nn_mask(x, mask), GY_AXES(1));
    gy_value count = gy_reduce_sum(gy_cast(mask, gy_dtype_of(x)), GY_AXES(1));
    return gy_div(total,
                  nn_align(gy_maximum(count, gy_scalar(gy_trace_of(x), 1)), gy_shape_of(total)));
}

typedef struct reversal {
    gy_value lengths;
    int64_t batch_axis, time_axis;
} reversal;

/* Reverses along one of the first two axes. Merging them makes each step one contiguous row of a
   plain gather, with one index for the row rather than one for each element. */
static gy_value reverse_rows(gy_value x, gy_value lengths, bool time_major) {
    gy_trace *t = gy_trace_of(x);
    gy_shape shape = gy_shape_of(x), merged = {.rank = shape.rank - 1};
    gy_value outer = gy_dim_value(t, shape.dims[0]), inner = gy_dim_value(t, shape.dims[1]);
    merged.dims[0] = gy_dim_from(gy_mul(outer, inner), GY_ANY);
    for (int64_t i = 1; i < merged.rank; i++) merged.dims[i] = shape.dims[i + 1];

    gy_value index[2] = {gy_expand_dims(gy_range(t, GY_I64, 0, shape.dims[0]), 1),
                         gy_range(t, GY_I64, 0, shape.dims[1])};
    gy_value *time = &index[time_major ? 0 : 1];
    if (!time_major) lengths = gy_expand_dims(lengths, 1);
    gy_value mirrored = gy_sub(gy_sub(lengths, gy_int(t, 1)), *time);
    *time = gy_where(gy_less(*time, lengths), mirrored, *time);
    return gy_gather(gy_reshape(x, merged), 0, gy_add(gy_mul(index[0], inner), index[1]));
}

static gy_value reverse_leaf(gy_value x, int64_t position, void *user) {
    (void)position;
    const char *op = "reverse_sequence";
    const reversal *r = user;
    gy_trace *t = gy_trace_of(x);
    if (!nn_check_tensor(t, op, "the input", x, NN_ANY, 2)) return nn_poison(t);
    gy_shape shape = gy_shape_of(x);
    int64_t batch = r->batch_axis < 0 ? r->batch_axis + shape.rank : r->batch_axis;
    int64_t time = r->time_axis < 0 ? r->time_axis + shape.rank : r->time_axis;
    int64_t first = size_min(batch, time), second = size_max(batch, time);
    if (first < 0 || second >= shape.rank || first == second)
        return nn_fail(t, op,
                       "batch axis %" PRId64 " and time axis %" PRId64
                       " must be two different axes of %s",
                       r->batch_axis, r->time_axis, nn_describe(shape).text);
    if (nn_is_none(r->lengths)) return gy_reverse(x, time);

    gy_value lengths = nn_expect_lengths(t, op, r->lengths, shape.dims[batch]);
    gy_check(gy_greater_equal(lengths, gy_int(t, 0)), "reverse_sequence: a length is negative");
    gy_check(gy_less_equal(lengths, gy_dim_value(t, shape.dims[time])),
             "reverse_sequence: a length exceeds the number of steps");
    x = nn_swap_axes(nn_swap_axes(x, 0, first), 1, second);
    if (gy_kind_of(x) == GY_KIND_POISON) return x;
    x = reverse_rows(x, lengths, time < batch);
    return nn_swap_axes(nn_swap_axes(x, 1, second), 0, first);
}

gy_value gy_reverse_sequence(gy_value x, gy_value lengths, int64_t batch_axis, int64_t time_axis) {
    return nn_map(gy_trace_of(x), x, reverse_leaf, &(reversal){lengths, batch_axis, time_axis});
}
