/* LinearAttention, a recurrence whose state holds a matrix from keys to values for each head. */
#include "import/node.h"

enum { QUERIES, KEYS, VALUES, PAST, DECAY, BETA };

/* [batch, steps, heads x features] as [steps, batch, heads, features], with each head repeated
   until there are `wanted`. An absent operand stays None. */
static gy_value by_step(const node *n, int64_t i, int64_t heads, int64_t wanted) {
    if (!has_operand(n, i) || !check_rank(n, i, 3, 3)) return GY_NONE;
    gy_shape shape = operand_shape(n, i);
    int64_t features =
        size_from(gy_floor_div(gy_dim_value(n->t, shape.dims[2]), gy_int(n->t, heads)));
    gy_value x = gy_reshape(operand(n, i), GY_SHAPE(shape.dims[0], shape.dims[1], heads, features));
    if (wanted > heads)
        x = gy_gather(
            x, 2, gy_floor_div(positions_before(n->t, wanted, 0), gy_int(n->t, wanted / heads)));
    return gy_moveaxis(x, 1, 0);
}

/* The queries are [batch, heads, queries of the head, features]. */
static gy_value attend_once(gy_trace *t, gy_value both, void *user) {
    const node *n = user;
    gy_value state = gy_at(both, 0), x = gy_at(both, 1), key = gy_at(x, KEYS),
             v = gy_expand_dims(gy_at(x, VALUES), 2);
    if (has_operand(n, DECAY)) state = gy_mul(state, gy_expand_dims(gy_exp(gy_at(x, DECAY)), 3));
    if (has_operand(n, BETA))
        v = gy_mul(gy_expand_dims(gy_at(x, BETA), 3),
                   gy_sub(v, gy_matmul(gy_expand_dims(key, 2), state)));
    state = gy_add(state, gy_mul(gy_expand_dims(key, 3), v));
    return GY_TUPLE(
        t, state,
        GY_TUPLE(t, gy_matmul(gy_at(x, QUERIES), state), is_wanted(n, 2) ? state : GY_NONE));
}

static bool check_rule(const node *n, int64_t query_heads, int64_t key_heads, int64_t heads) {
    enum { GATED_DELTA, GATED, DELTA };
    int rule = choice_attribute(n, "update_rule", "gated_delta gated delta linear");
    if (has_operand(n, DECAY) != (rule <= GATED) ||
        has_operand(n, BETA) != (rule == GATED_DELTA || rule == DELTA))
        fail_node(n, "its decay and its beta do not fit its update_rule");
    if (query_heads < 1 || key_heads < 1 || heads < 1 || query_heads % key_heads ||
        heads % key_heads || (heads != key_heads && query_heads != key_heads))
        fail_node(n, "its numbers of heads do not fit each other");
    return !has_failed(n);
}

/* `chunk_size` is a hint for speed, which changes no value. */
static gy_value linear_attention(node *n) {
    int64_t query_heads = int_attribute(n, "q_num_heads", 0),
            key_heads = int_attribute(n, "kv_num_heads", 0);
    int64_t heads =
        int_attribute(n, "v_num_heads", 0) ? int_attribute(n, "v_num_heads", 0) : key_heads;
    if (!check_rule(n, query_heads, key_heads, heads)) return GY_NONE;
    gy_value q = by_step(n, QUERIES, query_heads, heads), k = by_step(n, KEYS, key_heads, heads),
             v = by_step(n, VALUES, heads, heads);
    int64_t steps = gy_dim(q, 0), batch = gy_dim(q, 1), width = gy_dim(q, 3);
    gy_shape of_state = GY_SHAPE(batch, heads, width, gy_dim(v, 3));
    gy_value state = has_operand(n, PAST) ? gy_ensure_shape(operand(n, PAST), of_state)
                                          : gy_zeros(n->t, gy_dtype_of(q), of_state);
    q = gy_reshape(q, GY_SHAPE(steps, batch, heads, query_heads / key_heads, width));
    gy_value beta = by_step(n, BETA, operand_shape(n, BETA).dims[2] == 1 ? 1 : heads, 1);
    gy_value both =
        gy_scan(n->t, attend_once, state,
                GY_TUPLE(n->t, q, k, v, GY_NONE, by_step(n, DECAY, heads, heads), beta), n, NULL);

    n->type = operand_value(n, PAST)->type;
    double scale = float_attribute(n, "scale", 0);
    gy_value y = gy_moveaxis(gy_at(gy_at(both, 1), 0), 0, 1);
    y = scale != 0 ? times(y, scale)
                   : gy_mul(y, gy_rsqrt(gy_cast(gy_dim_value(n->t, width), gy_dtype_of(y))));
    y = gy_reshape(y, GY_SHAPE(batch, steps, size_product(n, gy_shape_of(y), 2, 5)));
    return GY_TUPLE(n->t, y, gy_at(both, 0),
                    is_wanted(n, 2) ? gy_moveaxis(gy_at(gy_at(both, 1), 1), 0, 1) : GY_NONE);
}

const op linear_attention_ops[] = {
    {"LinearAttention", linear_attention, 3, 6,
     "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads"},
    {0},
};
