/* Implements scaled dot-product attention, from the public ops. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "gyre/layers.h"
#include "gyre/nest.h"
#include "nn/arguments.h"
#include "nn/parts.h"

static const char op[] = "attention";

static gy_value both(gy_value a, gy_value b) { return nn_is_none(a) ? b : gy_and(a, b); }

/* A mask's axes line up with the last ones of the scores, [..., Q, K]. A padding mask [B, K] would
   be taken for [Q, K] wherever the sizes happen to allow it, so a mask with too few axes must not
   begin with the size of the batch. `input` is the queries or the keys, whichever has more axes. */
static void refuse_ambiguous_mask(gy_value mask, gy_value input, int64_t query_count) {
    static const char advice[] =
        "give it all its axes: [B,1,K] for each row's own keys, or [1,Q,K] for all rows alike";
    gy_trace *t = gy_trace_of(mask);
    gy_shape has = gy_shape_of(mask), whole = gy_shape_of(input);
    if (has.rank < 2 || has.rank >= whole.rank || has.dims[0] == 1) return;
    int64_t first = has.dims[0], rows = whole.dims[0];
    int64_t meant = has.rank == 2 ? query_count : whole.dims[whole.rank - has.rank];
    if (first == rows) {
        nn_fail(t, op, "the mask %s may or may not begin with the batch of %s; %s",
                nn_describe(has).text, nn_describe(whole).text, advice);
    } else if (first < 0 && first != meant) {
        char message[256];
        (void)snprintf(message, sizeof message,
                       "%s: the mask may or may not begin with the batch; %s", op, advice);
        gy_value size = gy_dim_value(t, first);
        gy_check(gy_or(gy_not_equal(size, gy_dim_value(t, rows)), gy_equal(size, gy_int(t, 1))),
                 message);
    }
}

/* The mask with two axes or more, of which the last two are 1 or else Q and K. */
static gy_value expect_mask(gy_value mask, gy_value queries, gy_value keys) {
    gy_trace *t = gy_trace_of(queries);
    if (!nn_check_tensor(t, op, "the mask", mask, NN_BOOLS, 1)) return nn_poison(t);
    gy_value input = gy_shape_of(keys).rank > gy_shape_of(queries).rank ? keys : queries;
    if (gy_shape_of(mask).rank > gy_shape_of(input).rank)
        return nn_fail(t, op, "the mask %s has more axes than the queries and the keys",
                       nn_describe(gy_shape_of(mask)).text);
    refuse_ambiguous_mask(mask, input, gy_dim(queries, -2));
    if (gy_shape_of(mask).rank == 1) mask = gy_expand_dims(mask, 0);

    /* Otherwise a lone query or key would be stretched to fit the mask. */
    gy_shape shape = gy_shape_of(mask);
    if (shape.rank < 2) return nn_poison(t);
    int64_t *sizes = &shape.dims[shape.rank - 2];
    if (sizes[0] != 1) sizes[0] = gy_dim(queries, -2);
    if (sizes[1] != 1) sizes[1] = gy_dim(keys, -2);
    return nn_expect_shape(op, "a mask for [...,Q,K]", mask, shape);
}

/* Bools that broadcast to [..., Q, K], or None if every query sees every key. */
static gy_value visibility(gy_value queries, gy_value keys, const gy_attention_options *o) {
    gy_trace *t = gy_trace_of(queries);
    int64_t query_count = gy_dim(queries, -2), key_count = gy_dim(keys, -2);
    gy_value visible = nn_is_none(o->mask) ? GY_NONE : expect_mask(o->mask, queries, keys);
    if (!nn_is_none(o->lengths) && nn_check_tensor(t, op, "keys with lengths", keys, NN_ANY, 3)) {
        gy_value lengths =
            nn_align(nn_expect_lengths(t, op, o->lengths, gy_dim(keys, 0)), gy_shape_of(keys));
        visible = both(visible, gy_less(gy_range(t, GY_I64, 0, key_count), lengths));
    }
    if (o->causal) {
        gy_value lead = gy_sub(gy_dim_value(t, key_count), gy_dim_value(t, query_count));
        gy_value last = gy_expand_dims(gy_add(gy_range(t, GY_I64, 0, query_count), lead), 1);
        visible = both(visible, gy_less_equal(gy_range(t, GY_I64, 0, key_count), last));
    }
    return visible;
}

/* Zeroes the rows of x that meet nothing along `axis` of `visible`. A weight of zero would not
   stop a NaN in them. */
static gy_value drop_unseen(gy_value x, gy_value visible, int64_t axis) {
    gy_value seen = gy_expand_dims(gy_reduce_max(visible, GY_AXES(axis)), -1);
    return gy_where(seen, x, gy_scalar(gy_trace_of(x), 0));
}

/* [..., N, heads * D] to [..., heads, N, D]. */
static gy_value split_heads(gy_value x, int64_t heads) {
    if (heads == 1) return gy_expand_dims(x, -3);
    gy_shape shape = gy_shape_of(x);
    int64_t features = gy_dim(x, -1), last = shape.rank - 1;
    if (last < 1 || shape.rank == GY_MAX_RANK || features % heads != 0)
        return nn_fail(gy_trace_of(x), op, "%s does not split into %" PRId64 " heads",
                       nn_describe(shape).text, heads);
    shape.dims[last] = heads;
    shape.dims[shape.rank++] = features / heads;
    return nn_swap_axes(gy_reshape(x, shape), last - 1, last);
}

static gy_value join_heads(gy_value x, int64_t heads) {
    gy_shape shape = gy_shape_of(x);
    if (heads == 1 || shape.rank < 3) return gy_squeeze(x, -3);
    int64_t last = --shape.rank - 1;
    shape.dims[last - 1] = shape.dims[last];
    shape.dims[last] = heads * shape.dims[last + 1];
    return gy_reshape(nn_swap_axes(x, last - 1, last), shape);
}

gy_value gy_attention(gy_value queries, gy_value keys, gy_value values,
                      const gy_attention_options *options) {
    gy_trace *t = gy_trace_of(nn_is_none(queries) ? keys : queries);
    gy_attention_options o;
    if (!nn_options(t, op, &o, sizeof o, options)) return nn_poison(t);
    int64_t heads = o.heads ? o.heads : 1;
    if (!nn_check_features(t, op, queries, 2) || !nn_check_features(t, op, keys, 2) ||
        !nn_check_features(t, op, values, 2) || !nn_check_positive(t, op, "heads", heads) ||
        !nn_check_positive(t, op, "features", gy_dim(keys, -1)) ||
        !nn_check_share(t, op, "the dropout rate", o.dropout))
        return nn_poison(t);
    if (!nn_shapes_agree(GY_SHAPE(gy_dim(queries, -1), gy_dim(values, -2)),
                         GY_SHAPE(gy_dim(keys, -1), gy_dim(keys, -2))))
        return nn_fail(t, op, "queries %s, keys %s and values %s must be [Q,D], [K,D] and [K,E]",
                       nn_describe(gy_shape_of(queries)).text, nn_describe(gy_shape_of(keys)).text,
                       nn_describe(gy_shape_of(values)).text);
    if (!isfinite(o.scale)) return nn_fail(t, op, "the scale is %g", o.scale);

    double scale = o.scale != 0 ? o.scale : sqrt((double)heads / (double)gy_dim(keys, -1));
    gy_value visible = visibility(queries, keys, &o);
    if (!nn_is_none(o.mask) || !nn_is_none(o.lengths)) {
        queries = drop_unseen(queries, visible, -1);
        keys = drop_unseen(keys, visible, -2);
        values = drop_unseen(values, visible, -2);
    }
    gy_value scaled = split_heads(nn_times(queries, scale), heads);
    gy_value scores = gy_matmul(scaled, gy_transpose(split_heads(keys, heads), NULL));
    gy_value weights;
    if (nn_is_none(visible)) {
        weights = gy_softmax(scores, -1);
    } else {
        visible = gy_expand_dims(visible, -3);
        weights = gy_softmax(gy_where(visible, scores, nn_lowest(t, gy_dtype_of(scores))), -1);
        weights = gy_where(visible, weights, gy_scalar(t, 0));
    }
    weights = gy_dropout(weights, o.dropout, NULL);
    gy_value output = join_heads(gy_matmul(weights, split_heads(values, heads)), heads);
    return o.with_weights ? GY_TUPLE(t, output, weights) : output;
}
