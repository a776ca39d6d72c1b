/* Ops that read and write at the positions that other tensors give. */
#include "import/node.h"

/* Negative indices count from the end. */
static gy_value from_front(gy_value indices, gy_value length) {
    if (holds_floats(gy_dtype_of(indices)))
        return gy_fail(gy_trace_of(indices), "indices must be integers");
    indices = gy_cast(indices, GY_I64);
    return gy_where(is_negative(indices), gy_add(indices, length), indices);
}

static gy_value gather(node *n) {
    int64_t axis = axis_attribute(n, 0);
    gy_value x = operand(n, 0);
    const value *indices = operand_value(n, 1);
    gy_value at = from_front(operand(n, 1), length_along(x, axis));
    if (indices->data && !indices->shape.rank)
        return gy_squeeze(gy_slice(x, axis, size_from(at), 1), axis);
    return gy_gather(x, axis, at);
}

static gy_value gather_elements(node *n) {
    int64_t axis = axis_attribute(n, 0), rank = operand_rank(n, 0);
    gy_value x = operand(n, 0), indices = operand(n, 1);
    for (int64_t i = 0; i < rank && check_rank(n, 1, rank, rank); i++)
        if (i != axis) x = gy_slice(x, i, 0, gy_dim(indices, i));
    return gy_gather_along(x, axis, from_front(indices, length_along(x, axis)));
}

/* Takes a position among some leading axes on into the next one. An index is checked here, because
   one out of range might else land in another row. */
static gy_value descend(gy_value position, gy_value indices, gy_value length) {
    indices = from_front(indices, length);
    gy_check(gy_and(gy_not(is_negative(indices)), gy_less(indices, length)),
             "an index is out of range");
    return gy_add(gy_mul(position, length), indices);
}

/* The first operand with its indexed axes made one, and positions along that. */
typedef struct flat_index {
    gy_value rows, positions;
} flat_index;

static flat_index flatten_first(const node *n, int64_t axes, gy_value positions) {
    gy_shape shape = operand_shape(n, 0), flat = GY_SHAPE(size_product(n, shape, 0, axes));
    for (int64_t i = axes; i < shape.rank; i++) append_size(n, &flat, shape.dims[i]);
    return (flat_index){gy_reshape(operand(n, 0), flat), positions};
}

/* The last axis of the indices holds coordinates, and the first `batch` axes are shared. */
static flat_index by_coordinates(const node *n, int64_t batch) {
    gy_value x = operand(n, 0), indices = operand(n, 1);
    int64_t depth = gy_dim(indices, -1), rank = operand_rank(n, 1);
    if (batch < 0 || batch >= rank || depth < 1 || depth > operand_rank(n, 0) - batch)
        return (flat_index){fail_node(
            n, "its indices do not fit the data, or their last size is not known while tracing")};
    gy_value at = gy_int(n->t, 0);
    for (int64_t i = 0; i < batch; i++) {
        check_same_size(n, gy_dim(x, i), gy_dim(indices, i),
                        "the data and the indices differ in their batch");
        at = gy_add(gy_mul(at, length_along(x, i)),
                    positions_before(n->t, gy_dim(indices, i), rank - 2 - i));
    }
    for (int64_t i = 0; i < depth; i++)
        at = descend(at, gy_squeeze(gy_slice(indices, -1, i, 1), -1), length_along(x, batch + i));
    return flatten_first(n, batch + depth, at);
}

static gy_value gather_nd(node *n) {
    flat_index f = by_coordinates(n, int_attribute(n, "batch_dims", 0));
    return gy_gather(f.rows, 0, f.positions);
}

typedef struct combination {
    gy_value (*combine)(gy_value a, gy_value b);
} combination;

static gy_value combine_one(gy_trace *t, gy_value argument, void *user) {
    (void)t;
    gy_value rows = gy_at(argument, 0), at = gy_at(gy_at(argument, 1), 0),
             update = gy_at(gy_at(argument, 1), 1);
    return gy_scatter(rows, 0, at, ((combination *)user)->combine(gy_gather(rows, 0, at), update));
}

/* The old entry counts as one of the terms. Integers are rounded down. */
static gy_value scatter_mean(gy_value rows, gy_value at, gy_value updates) {
    bool is_float = holds_floats(gy_dtype_of(rows));
    gy_dtype wide = is_float ? GY_F64 : GY_I64;
    rows = gy_cast(rows, wide);
    updates = gy_cast(updates, wide);
    gy_value counts =
        gy_scatter_add(plus(gy_zeros_like(rows), 1), 0, at, plus(gy_zeros_like(updates), 1));
    return (is_float ? gy_div : gy_floor_div)(gy_scatter_add(rows, 0, at, updates), counts);
}

/* Positions may repeat, so what Gyre has no scatter for is combined one update at a time. */
static gy_value scatter(const node *n, flat_index f) {
    enum { NONE, ADD, MEAN = 5 };
    combination others[] = {{NULL}, {gy_or}, {gy_mul}, {gy_maximum}, {gy_minimum}};
    int how = choice_attribute(n, "reduction", "none add mul max min mean");
    gy_shape shape = gy_shape_of(f.rows), outer = gy_shape_of(f.positions), expected = outer;
    for (int64_t i = 1; i < shape.rank; i++) append_size(n, &expected, shape.dims[i]);
    shape.dims[0] = size_product(n, outer, 0, outer.rank);
    gy_value at = gy_reshape(f.positions, GY_SHAPE(shape.dims[0]));
    gy_value updates = gy_reshape(gy_ensure_shape(operand(n, 2), expected), shape), y;
    if (how == NONE)
        y = gy_scatter(f.rows, 0, at, updates);
    else if (how == MEAN)
        y = scatter_mean(f.rows, at, updates);
    else if (how == ADD && operand_dtype(n, 0) != GY_BOOL)
        y = gy_scatter_add(f.rows, 0, at, updates);
    else
        y = gy_fold(n->t, combine_one, f.rows, GY_TUPLE(n->t, at, updates), &others[how], NULL);
    return gy_reshape(y, operand_shape(n, 0));
}

static gy_value scatter_nd(node *n) { return scatter(n, by_coordinates(n, 0)); }

static gy_value scatter_elements(node *n) {
    int64_t axis = axis_attribute(n, 0), rank = operand_rank(n, 0);
    gy_value x = operand(n, 0), indices = operand(n, 1), at = gy_int(n->t, 0);
    for (int64_t i = 0; i < rank && check_rank(n, 1, rank, rank); i++)
        at = descend(at,
                     i == axis ? indices : positions_before(n->t, gy_dim(indices, i), rank - 1 - i),
                     length_along(x, i));
    return scatter(n, flatten_first(n, rank, at));
}

/* Where a vector of bools is true. Each such position is sent to its rank among them. */
static gy_value true_positions(const node *n, gy_value mask) {
    gy_value length = length_along(mask, 0), all = gy_range(n->t, GY_I64, 0, gy_dim(mask, 0));
    gy_value ranks = at_least(plus(gy_cumsum(mask, 0), -1), 0);
    gy_value packed =
        gy_scatter_add(gy_zeros_like(all), 0, ranks, gy_where(mask, all, gy_int(n->t, 0)));
    return gy_slice(packed, 0, 0, size_from(gy_minimum(gy_reduce_sum(mask, NULL), length)));
}

static gy_value flat_operand(const node *n, int64_t i) {
    return gy_reshape(operand(n, i),
                      GY_SHAPE(size_product(n, operand_shape(n, i), 0, operand_rank(n, i))));
}

static gy_value non_zero(node *n) {
    gy_value at = true_positions(n, gy_cast(flat_operand(n, 0), GY_BOOL)), coordinates[GY_MAX_RANK];
    int64_t rank = operand_rank(n, 0);
    if (!rank) return gy_zeros(n->t, GY_I64, GY_SHAPE(0, gy_dim(at, 0)));
    for (int64_t axis = rank - 1; axis >= 0; axis--) {
        gy_value length = at_least(length_along(operand(n, 0), axis), 1);
        coordinates[axis] = gy_mod(at, length);
        at = gy_floor_div(at, length);
    }
    return gy_stack(gy_tuple(n->t, coordinates, rank), 0);
}

static gy_value compress(node *n) {
    check_rank(n, 1, 1, 1);
    gy_value at = true_positions(n, gy_cast(operand(n, 1), GY_BOOL));
    return find_attribute(n, "axis") ? gy_gather(operand(n, 0), axis_attribute(n, 0), at)
                                     : gy_gather(flat_operand(n, 0), 0, at);
}

/* An index out of range gives a row that is all off. */
static gy_value one_hot(node *n) {
    integer_list given = list_of(n, "depth", 1);
    check_length(n, &given, "depth", 1);
    int64_t depth = size_of_integer(n, list_at(n, &given, 0, 0));
    gy_value at = from_front(gy_cast(operand(n, 0), GY_I64), gy_dim_value(n->t, depth));
    gy_value is_on = gy_equal(gy_expand_dims(at, -1), gy_range(n->t, GY_I64, 0, depth));
    gy_value values = gy_ensure_shape(operand(n, 2), GY_SHAPE(2));
    gy_value y = gy_where(is_on, gy_slice(values, 0, 1, 1), gy_slice(values, 0, 0, 1));
    return gy_moveaxis(y, -1, int_attribute(n, "axis", -1));
}

const op indexing_ops[] = {
    {"Gather", gather, 2, 2, "axis", MOVES},
    {"GatherElements", gather_elements, 2, 2, "axis", MOVES},
    {"GatherND", gather_nd, 2, 2, "batch_dims", MOVES},
    {"Scatter", scatter_elements, 3, 3, "axis"},
    {"ScatterElements", scatter_elements, 3, 3, "axis reduction"},
    {"ScatterND", scatter_nd, 3, 3, "reduction"},
    {"NonZero", non_zero, 1, 1, .flags = OWN_TYPE},
    {"Compress", compress, 2, 2, "axis", MOVES},
    {"OneHot", one_hot, 3, 3, "axis", .typed_like = 2},
    {0},
};
