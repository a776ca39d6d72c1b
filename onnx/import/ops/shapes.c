/* Ops that ask for a shape, or give the same elements another one. */
#include <inttypes.h>

#include "import/entries.h"
#include "import/node.h"

static gy_value identity(node *n) {
    *output_value(n, 0) = *operand_value(n, 0);
    return GY_NONE;
}

static gy_shape shape_of_tensor(const node *n) {
    if (operand_value(n, 0)->kind != TENSOR) fail_node(n, "its input is not a tensor");
    return operand_shape(n, 0);
}

static int64_t clamped_axis(int64_t axis, int64_t rank) {
    return axis < 0 ? most_of(axis + rank, 0) : least_of(axis, rank);
}

static gy_value shape(node *n) {
    gy_shape all = shape_of_tensor(n);
    int64_t start = clamped_axis(int_attribute(n, "start", 0), all.rank);
    int64_t end = clamped_axis(int_attribute(n, "end", all.rank), all.rank);
    *output_value(n, 0) = value_of_sizes(n, GY_SHAPE(most_of(end - start, 0)), all.dims + start);
    return GY_NONE;
}

static gy_value size(node *n) {
    gy_shape all = shape_of_tensor(n);
    *output_value(n, 0) =
        value_of_sizes(n, GY_SCALAR, &(int64_t){size_product(n, all, 0, all.rank)});
    return GY_NONE;
}

/* An entry of Reshape's shape, after a 0 has been replaced by the input's size. A run-time size is
   checked instead of replaced, since Gyre would no longer know it for the size that it is. */
static integer target_size(node *n, integer given, int64_t axis) {
    gy_shape from = operand_shape(n, 0);
    if (axis >= from.rank || int_attribute(n, "allowzero", 0) || (given.is_known && given.number))
        return given;
    int64_t own = from.dims[axis];
    integer copied = {own >= 0, own, gy_dim_value(n->t, own)};
    if (given.is_known || (given.number && given.number == own)) return copied;
    gy_value is_set = gy_cast(given.traced, GY_BOOL);
    if (!given.number) return (integer){.traced = gy_where(is_set, given.traced, copied.traced)};
    gy_check(gy_or(is_set, gy_not(gy_cast(copied.traced, GY_BOOL))),
             "a size that is 0 only at run time cannot stand for the input's size");
    return given;
}

static gy_value reshape(node *n) {
    integer_list list = list_of(n, "shape", 1);
    if (list.count > GY_MAX_RANK) return fail_node(n, "Gyre lacks more than %d axes", GY_MAX_RANK);
    gy_shape from = operand_shape(n, 0), to = {list.count};
    integer sizes[GY_MAX_RANK];
    gy_value others = gy_int(n->t, 1);
    for (int64_t i = 0; i < to.rank; i++) {
        sizes[i] = target_size(n, list_at(n, &list, i, 0), i);
        others = gy_mul(others, gy_abs(sizes[i].traced));
    }
    for (int64_t i = 0; i < to.rank; i++) {
        integer s = sizes[i];
        if (!s.is_known && !s.number) { /* it may turn out to be the -1 */
            gy_value rest = gy_floor_div(gy_dim_value(n->t, size_product(n, from, 0, from.rank)),
                                         at_least(others, 1));
            s.traced = gy_where(gy_equal(s.traced, gy_int(n->t, -1)), rest, s.traced);
        }
        to.dims[i] = s.is_known && s.number == -1 ? GY_ANY : size_of_integer(n, s);
    }
    return gy_reshape(operand(n, 0), to);
}

static gy_value flatten(node *n) {
    gy_shape from = operand_shape(n, 0);
    int64_t axis = int_attribute(n, "axis", 1) == from.rank ? from.rank : axis_attribute(n, 1);
    return gy_reshape(operand(n, 0), GY_SHAPE(size_product(n, from, 0, axis),
                                              size_product(n, from, axis, from.rank)));
}

static unsigned set_of(gy_axes axes) {
    unsigned set = 0;
    for (int64_t i = 0; i < axes.count; i++) set |= 1U << axes.axes[i];
    return set;
}

static gy_value squeeze(node *n) {
    gy_shape from = operand_shape(n, 0);
    integer_list list = known_list(n, "axes", 1);
    list.is_given = list.count > 0;
    unsigned named = set_of(axes_among(n, &list, from.rank));
    gy_value x = operand(n, 0);
    for (int64_t axis = from.rank - 1; axis >= 0; axis--) {
        if (!list.is_given && from.dims[axis] < 0)
            gy_check(gy_not_equal(length_along(x, axis), gy_int(n->t, 1)),
                     "without axes, it cannot drop one whose size is 1 only at run time");
        if (list.is_given ? named >> axis & 1 : from.dims[axis] == 1) x = gy_squeeze(x, axis);
    }
    return x;
}

static gy_value unsqueeze(node *n) {
    integer_list list = known_list(n, "axes", 1);
    if (!list.is_given) return fail_node(n, "it has no axes");
    unsigned named = set_of(axes_among(n, &list, operand_rank(n, 0) + list.count));
    gy_value x = operand(n, 0);
    for (int64_t axis = 0; axis < GY_MAX_RANK; axis++)
        if (named >> axis & 1) x = gy_expand_dims(x, axis);
    return x;
}

static gy_value transpose(node *n) {
    int64_t rank = operand_rank(n, 0);
    integer_list list = known_list(n, "perm", NO_OPERAND);
    gy_axes order = axes_among(n, &list, rank);
    for (int64_t i = 0; i < rank && !list.is_given; i++) order.axes[i] = rank - 1 - i;
    return gy_transpose(operand(n, 0), &order);
}

/* Either size may be the 1 that stretches. Gyre stretches only one that is known while tracing. */
static gy_value stretched(node *n, gy_value x, int64_t axis, int64_t wanted) {
    gy_shape shape = gy_shape_of(x);
    int64_t own = shape.dims[axis];
    if (wanted == 1 || wanted == own) return x;
    shape.dims[axis] = wanted;
    if (own == 1 || (own >= 0 && wanted >= 0)) return gy_broadcast(x, shape);
    gy_value have = length_along(x, axis), want = gy_dim_value(n->t, wanted), one = gy_int(n->t, 1);
    gy_value fits = gy_or(gy_equal(have, want), gy_or(gy_equal(have, one), gy_equal(want, one)));
    gy_check(fits, "the input cannot be expanded to that shape");
    if (own >= 0) return x;
    int64_t count = wanted >= 0 ? wanted : size_from(gy_where(gy_equal(have, one), want, have));
    return gy_gather(x, axis, gy_minimum(gy_range(n->t, GY_I64, 0, count), plus(have, -1)));
}

static gy_value expand(node *n) {
    gy_shape to = shape_from_list(n, list_of(n, "shape", 1));
    gy_value x = operand(n, 0);
    for (int64_t rank = operand_rank(n, 0); rank < to.rank; rank++) x = gy_expand_dims(x, 0);
    int64_t first = most_of(operand_rank(n, 0) - to.rank, 0);
    for (int64_t i = 0; i < to.rank; i++) x = stretched(n, x, first + i, to.dims[i]);
    return x;
}

static gy_value tile(node *n) {
    integer_list list = list_of(n, "repeats", 1);
    check_length(n, &list, "repeats", operand_rank(n, 0));
    gy_shape repeats = shape_from_list(n, list);
    gy_value x = operand(n, 0);
    for (int64_t axis = 0; axis < repeats.rank; axis++)
        if (repeats.dims[axis] != 1) x = gy_tile(x, axis, repeats.dims[axis]);
    return x;
}

static int64_t block_size(const node *n) {
    int64_t block = int_attribute(n, "blocksize", 0);
    if (block < 1) fail_node(n, "its blocksize cannot be %" PRId64, block);
    return check_rank(n, 0, 4, 4) ? block : 1;
}

static int64_t divided(const node *n, int64_t size, int64_t by) {
    return size_from(gy_floor_div(gy_dim_value(n->t, size), gy_int(n->t, by)));
}

static gy_value depth_to_space(node *n) {
    int64_t b = block_size(n);
    const int64_t *d = operand_value(n, 0)->shape.dims;
    int64_t c = divided(n, divided(n, d[1], b), b);
    gy_value x = operand(n, 0);
    x = choice_attribute(n, "mode", "DCR CRD")
            ? gy_transpose(gy_reshape(x, GY_SHAPE(d[0], c, b, b, d[2], d[3])),
                           GY_AXES(0, 1, 4, 2, 5, 3))
            : gy_transpose(gy_reshape(x, GY_SHAPE(d[0], b, b, c, d[2], d[3])),
                           GY_AXES(0, 3, 4, 1, 5, 2));
    gy_shape blocks = gy_shape_of(x);
    return gy_reshape(
        x, GY_SHAPE(d[0], c, size_product(n, blocks, 2, 4), size_product(n, blocks, 4, 6)));
}

static gy_value space_to_depth(node *n) {
    int64_t b = block_size(n);
    const int64_t *d = operand_value(n, 0)->shape.dims;
    int64_t h = divided(n, d[2], b), w = divided(n, d[3], b);
    gy_value x = gy_reshape(operand(n, 0), GY_SHAPE(d[0], d[1], h, b, w, b));
    x = gy_transpose(x, choice_attribute(n, "mode", "DCR CRD") ? GY_AXES(0, 1, 3, 5, 2, 4)
                                                               : GY_AXES(0, 3, 5, 1, 2, 4));
    return gy_reshape(x, GY_SHAPE(d[0], size_product(n, gy_shape_of(x), 1, 4), h, w));
}

static gy_value reverse_sequence(node *n) {
    return gy_reverse_sequence(operand(n, 0), operand(n, 1), int_attribute(n, "batch_axis", 1),
                               int_attribute(n, "time_axis", 0));
}

const op shape_ops[] = {
    {"Identity", identity, 1, 1, .flags = RAW},
    {"Shape", shape, 1, 1, "start end", RAW, .unread = OPERAND(0)},
    {"Size", size, 1, 1, .flags = RAW, .unread = OPERAND(0)},
    {"Reshape", reshape, 2, 2, "allowzero", MOVES, .since = 5},
    {"Flatten", flatten, 1, 1, "axis", MOVES},
    {"Squeeze", squeeze, 1, 2, "axes", MOVES, .known = OPERAND(1)},
    {"Unsqueeze", unsqueeze, 1, 2, "axes", MOVES, .known = OPERAND(1)},
    {"Transpose", transpose, 1, 1, "perm", MOVES},
    {"Expand", expand, 2, 2, .flags = MOVES},
    {"Tile", tile, 2, 2, .flags = MOVES, .since = 6},
    {"DepthToSpace", depth_to_space, 1, 1, "blocksize mode", MOVES},
    {"SpaceToDepth", space_to_depth, 1, 1, "blocksize mode", MOVES},
    {"ReverseSequence", reverse_sequence, 2, 2, "batch_axis time_axis", MOVES},
    {0},
};
