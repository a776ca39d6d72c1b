/* Helps ops with axes and sizes. */
#include <inttypes.h>

#include "import/node.h"

int64_t axis_among(const node *n, int64_t axis, int64_t rank) {
    if (rank > GY_MAX_RANK)
        fail_node(n, "Gyre lacks more than %d axes", GY_MAX_RANK);
    else if (axis < -rank || axis >= rank)
        fail_node(n, "there is no axis %" PRId64 " among %" PRId64, axis, rank);
    else
        return axis < 0 ? axis + rank : axis;
    return 0;
}

int64_t axis_attribute(const node *n, int64_t usual) {
    return axis_among(n, int_attribute(n, "axis", usual), operand_rank(n, 0));
}

gy_axes axes_between(int64_t first, int64_t end) {
    gy_axes axes = {.keep = true};
    while (first < end) axes.axes[axes.count++] = first++;
    return axes;
}

gy_axes axes_among(const node *n, const integer_list *list, int64_t rank) {
    if (!list->is_given) return axes_between(0, least_of(rank, GY_MAX_RANK));
    gy_axes axes = {.keep = true};
    unsigned seen = 0;
    for (int64_t i = 0; i < list->count; i++) {
        int64_t axis = axis_among(n, known_at(list, i, 0), rank);
        if (seen >> axis & 1) fail_node(n, "it names axis %" PRId64 " twice", axis);
        if (has_failed(n)) break;
        seen |= 1U << axis;
        axes.axes[axes.count++] = axis;
    }
    return axes;
}

gy_axes reduced_axes(const node *n) {
    integer_list list = known_list(n, "axes", 1);
    list.is_given = list.count || int_attribute(n, "noop_with_empty_axes", 0);
    gy_axes axes = axes_among(n, &list, operand_rank(n, 0));
    axes.keep = int_attribute(n, "keepdims", 1);
    return axes;
}

int64_t size_of_integer(const node *n, integer i) {
    if (i.is_known && i.number < 0) fail_node(n, "a size cannot be %" PRId64, i.number);
    return i.is_known ? most_of(i.number, 0) : i.number ? i.number : size_from(i.traced);
}

void check_same_size(const node *n, int64_t a, int64_t b, const char *message) {
    if (a == b) return;
    if (a >= 0 && b >= 0) fail_node(n, "%s", message);
    gy_check(gy_equal(gy_dim_value(n->t, a), gy_dim_value(n->t, b)), message);
}

void append_size(const node *n, gy_shape *shape, int64_t size) {
    if (shape->rank < GY_MAX_RANK)
        shape->dims[shape->rank++] = size;
    else
        fail_node(n, "Gyre lacks more than %d axes", GY_MAX_RANK);
}

gy_shape shape_from_list(const node *n, integer_list list) {
    gy_shape shape = GY_SCALAR;
    for (int64_t i = 0; i < list.count && !has_failed(n); i++)
        append_size(n, &shape, size_of_integer(n, list_at(n, &list, i, 0)));
    return shape;
}

/* Gyre knows the factors of a size that it has worked out itself, and can then cancel them in a
   later reshape. So it is asked for the length of a flattened tensor, which is never made. */
int64_t size_product(const node *n, gy_shape shape, int64_t first, int64_t end) {
    gy_shape part = GY_SCALAR;
    while (first < end) part.dims[part.rank++] = shape.dims[first++];
    if (part.rank == 1) return part.dims[0];
    if (gy_shape_count(part) >= 0) return gy_shape_count(part);
    return gy_dim(gy_reshape(gy_zeros(n->t, GY_BOOL, part), GY_SHAPE(GY_ANY)), 0);
}

gy_value positions_before(gy_trace *t, int64_t count, int64_t after) {
    gy_value positions = gy_range(t, GY_I64, 0, count);
    while (after-- > 0) positions = gy_expand_dims(positions, -1);
    return positions;
}

gy_value along_channels(gy_value vector, int64_t rank) {
    vector = gy_ensure_shape(vector, GY_SHAPE(GY_ANY));
    while (rank-- > 2) vector = gy_expand_dims(vector, -1);
    return vector;
}
