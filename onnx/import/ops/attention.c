/* Attention and rotary embeddings, which work on [batch, heads, steps, features]. */
#include <math.h>

#include "import/node.h"
#include "import/ops/activations.h"

enum { QUERIES, KEYS, VALUES, MASK, PAST_KEYS, PAST_VALUES, KEY_COUNTS };

/* An operand may also be [batch, steps, heads x features], and an attribute then counts its heads.
 */
static gy_value with_heads(const node *n, int64_t i, const char *heads) {
    gy_shape shape = operand_shape(n, i);
    int64_t count = int_attribute(n, heads, shape.rank == 4 ? shape.dims[1] : 0);
    if (!check_rank(n, i, 3, 4) || (find_attribute(n, heads) && count < 1) || !count)
        return fail_node(n, "it needs a positive %s", heads);
    if (shape.rank == 4)
        return gy_ensure_shape(operand(n, i), GY_SHAPE(GY_ANY, count, GY_ANY, GY_ANY));
    int64_t features =
        size_from(gy_floor_div(gy_dim_value(n->t, shape.dims[2]), gy_int(n->t, count)));
    return gy_moveaxis(
        gy_reshape(operand(n, i), GY_SHAPE(shape.dims[0], shape.dims[1], count, features)), 2, 1);
}

static gy_value like_first_operand(const node *n, gy_value y) {
    if (operand_rank(n, 0) == 4) return y;
    y = gy_moveaxis(y, 1, 2);
    gy_shape shape = gy_shape_of(y);
    return gy_reshape(y, GY_SHAPE(shape.dims[0], shape.dims[1], size_product(n, shape, 2, 4)));
}

static gy_value after_past(const node *n, int64_t i, int64_t past) {
    gy_value x = with_heads(n, i, "kv_num_heads");
    return has_operand(n, past) ? gy_concat(GY_TUPLE(n->t, operand(n, past), x), 2) : x;
}

/* Each head of keys or values serves a run of the queries' heads. */
static gy_value for_each_query_head(const node *n, gy_value x, gy_value queries) {
    int64_t own = gy_dim(x, 1), wanted = gy_dim(queries, 1);
    if (own == wanted) return x;
    gy_value run = gy_floor_div(length_along(queries, 1), length_along(x, 1));
    check_same_size(n, size_from(gy_mul(run, length_along(x, 1))), wanted,
                    "the heads of the keys must divide those of the queries");
    return gy_gather(x, 1, gy_floor_div(positions_before(n->t, wanted, 0), run));
}

static gy_value hidden_unless(gy_value visible, gy_value bias) {
    return gy_where(visible, bias, real_beside(bias, -INFINITY));
}

/* The mask may cover only the first keys. */
static gy_value bias_of_mask(const node *n, int64_t key_count) {
    gy_value mask = operand(n, MASK), zero = gy_zeros(n->t, operand_dtype(n, QUERIES), GY_SCALAR);
    if (!has_operand(n, MASK)) return zero;
    gy_value bias = operand_dtype(n, MASK) == GY_BOOL ? hidden_unless(mask, zero)
                                                      : gy_cast(mask, gy_dtype_of(zero));
    if (gy_dim(bias, -1) == key_count) return bias;
    int64_t rest = size_from(gy_sub(gy_dim_value(n->t, key_count), length_along(bias, -1)));
    return gy_pad(bias, -1, 0, rest, gy_scalar(n->t, -INFINITY));
}

/* What is added to the scores. The queries come after the past keys, or end with a row's last key.
 */
static gy_value attention_bias(const node *n, gy_value queries, gy_value keys) {
    gy_value bias = bias_of_mask(n, gy_dim(keys, 2)),
             key = positions_before(n->t, gy_dim(keys, 2), 0);
    gy_value query = positions_before(n->t, gy_dim(queries, 2), 1);
    if (has_operand(n, PAST_KEYS)) {
        query = gy_add(query, length_along(operand(n, PAST_KEYS), 2));
    } else if (has_operand(n, KEY_COUNTS)) {
        gy_value counts = gy_reshape(operand(n, KEY_COUNTS), GY_SHAPE(gy_dim(queries, 0), 1, 1, 1));
        query = gy_add(query, gy_sub(counts, length_along(queries, 2)));
        bias = hidden_unless(gy_less(key, counts), bias);
    }
    int64_t left = int_attribute(n, "left_window_size", -1),
            right = int_attribute(n, "right_window_size", -1);
    if (int_attribute(n, "is_causal", 0)) right = 0;
    if (left >= 0)
        bias = hidden_unless(gy_less_equal(gy_sub(query, key), gy_int(n->t, left)), bias);
    if (right >= 0)
        bias = hidden_unless(gy_less_equal(gy_sub(key, query), gy_int(n->t, right)), bias);
    return bias;
}

/* A query that sees no key gives zeros. */
static gy_value attention_weights(const node *n, gy_value scores, gy_value bias) {
    onnx_type precision = type_attribute(n, "softmax_precision", operand_value(n, QUERIES)->type);
    bool is_masked = gy_shape_of(bias).rank > 0;
    gy_value sees =
        is_masked ? gy_not_equal(gy_reduce_max(bias, GY_KEEP_AXES(-1)), gy_scalar(n->t, -INFINITY))
                  : GY_NONE;
    if (is_masked) scores = gy_where(sees, scores, gy_int(n->t, 0));
    gy_value weights = convert(softmax_in(precision, convert(scores, precision), -1), precision);
    return convert(is_masked ? gy_where(sees, weights, gy_int(n->t, 0)) : weights,
                   operand_value(n, QUERIES)->type);
}

static gy_value attention(node *n) {
    if (has_operand(n, PAST_KEYS) != has_operand(n, PAST_VALUES) ||
        (has_operand(n, PAST_KEYS) && has_operand(n, KEY_COUNTS)))
        return fail_node(n, "it needs both past keys and past values or neither, and with them no "
                            "nonpad_kv_seqlen");
    onnx_type type = operand_value(n, QUERIES)->type;
    if (operand_value(n, VALUES)->type != type && is_wanted(n, 2))
        return fail_node(n, "Gyre lacks present values of another type than the queries");
    gy_value q = with_heads(n, QUERIES, "q_num_heads"), k = after_past(n, KEYS, PAST_KEYS),
             v = after_past(n, VALUES, PAST_VALUES);
    gy_value scale = find_attribute(n, "scale") ? gy_scalar(n->t, float_attribute(n, "scale", 1))
                                                : gy_rsqrt(gy_cast(length_along(q, 3), GY_F64));
    gy_value root =
        convert(gy_sqrt(gy_cast(scale, GY_F64)), type); /* each side takes one, against overflow */
    gy_value keys = gy_transpose(convert(gy_mul(for_each_query_head(n, k, q), root), type), NULL);

    gy_value stages[4], bias = attention_bias(n, q, k);
    double cap = float_attribute(n, "softcap", 0);
    stages[0] = convert(gy_matmul(convert(gy_mul(q, root), type), keys), type);
    stages[1] = cap > 0 ? convert(times(gy_tanh(times(stages[0], 1 / cap)), cap), type) : stages[0];
    stages[2] = gy_shape_of(bias).rank ? gy_add(stages[1], bias) : stages[1];
    stages[3] = attention_weights(n, stages[2], bias);
    int64_t shown = int_attribute(n, "qk_matmul_output_mode", 0);
    if (shown < 0 || shown > 3) return fail_node(n, "qk_matmul_output_mode must lie from 0 to 3");
    gy_value y = gy_matmul(gy_cast(stages[3], gy_dtype_of(v)), for_each_query_head(n, v, q));
    return GY_TUPLE(n->t, like_first_operand(n, y), k, v, stages[shown]);
}

/* The cosines or the sines, as [batch, 1, steps, pairs]. */
static gy_value at_positions(const node *n, int64_t i, int64_t pairs) {
    gy_value cache = has_operand(n, 3) ? gy_gather(operand(n, i), 0, operand(n, 3)) : operand(n, i);
    return gy_expand_dims(gy_ensure_shape(cache, GY_SHAPE(GY_ANY, GY_ANY, pairs)), 1);
}

/* The two members of each pair are neighbours, or lie in the two halves. */
static gy_value rotary_embedding(node *n) {
    gy_value x = with_heads(n, 0, "num_heads");
    int64_t given = int_attribute(n, "rotary_embedding_dim", 0),
            member = int_attribute(n, "interleaved", 0) ? 4 : 3;
    int64_t width = given ? size_from(gy_int(n->t, given)) : gy_dim(x, 3);
    int64_t pairs = size_from(gy_floor_div(gy_dim_value(n->t, width), gy_int(n->t, 2)));
    gy_value turned = gy_slice(x, 3, 0, width), cosines = at_positions(n, 1, pairs),
             sines = at_positions(n, 2, pairs);
    gy_shape shape = GY_SHAPE(gy_dim(x, 0), gy_dim(x, 1), gy_dim(x, 2), pairs, pairs);
    shape.dims[member] = 2;
    gy_value members = gy_split(gy_reshape(turned, shape), member, 2);
    gy_value a = gy_squeeze(gy_at(members, 0), member), b = gy_squeeze(gy_at(members, 1), member);
    members = GY_TUPLE(n->t, gy_sub(gy_mul(a, cosines), gy_mul(b, sines)),
                       gy_add(gy_mul(a, sines), gy_mul(b, cosines)));
    turned = gy_reshape(gy_stack(members, member), gy_shape_of(turned));
    return like_first_operand(n, gy_update_slice(x, 3, 0, turned));
}

const op attention_ops[] = {
    {"Attention", attention, 3, 7,
     "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode right_window_size "
     "scale softcap "
     "softmax_precision"},
    {"RotaryEmbedding", rotary_embedding, 3, 4, "interleaved num_heads rotary_embedding_dim"},
    {0},
};
