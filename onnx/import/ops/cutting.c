/* Ops that cut, join and pad along axes. */
#include "import/node.h"

static gy_value concat(node *n) {
    gy_value *parts = NODE_NEW(n, gy_value, n->input_count);
    for (int64_t i = 0; parts && i < n->input_count; i++) parts[i] = operand(n, i);
    return gy_concat(gy_tuple(n->t, parts, n->input_count), axis_attribute(n, INT64_MAX));
}

/* No axis is this long, so such a bound means its end. */
#define FAR (INT64_C(1) << 48)

/* A bound of a slice as a position from `lowest` to `highest`. */
static gy_value clamped_bound(integer bound, gy_value length, int64_t lowest, gy_value highest) {
    if (bound.is_known && bound.number >= FAR) return highest;
    gy_value at = bound.traced;
    if (bound.is_known ? bound.number < 0 : !bound.number)
        at = at_least(gy_where(is_negative(at), gy_add(at, length), at), lowest);
    return gy_minimum(at, highest);
}

static gy_value slice_axis(const node *n, gy_value x, int64_t axis, integer start, integer end,
                           int64_t stride) {
    if (stride == 0) return fail_node(n, "a step cannot be 0");
    int64_t size = gy_dim(x, axis);
    bool starts_at_0 = start.is_known && start.number == 0;
    bool runs_to_end = end.is_known ? end.number >= FAR : end.number && end.number == size;
    if (stride == 1 && starts_at_0 && runs_to_end) return x;

    gy_value length = length_along(x, axis), last = plus(length, -1), first, stop;
    if (stride == 1 && runs_to_end && start.is_known &&
        start.number < 0) { /* so its size has a bound */
        gy_value kept = gy_minimum(length, gy_int(n->t, -most_of(start.number, -FAR)));
        return gy_slice(x, axis, size_from(gy_sub(length, kept)), size_from(kept));
    }
    if (stride > 0) {
        first = starts_at_0 ? start.traced : clamped_bound(start, length, 0, length);
        stop = clamped_bound(end, length, 0, length);
    } else {
        /* As in onnxruntime, the largest integer means the far end in either direction. */
        if (end.is_known && (end.number == INT32_MAX || end.number == INT64_MAX))
            end = (integer){true, -FAR, gy_int(n->t, -FAR)};
        x = gy_reverse(x, axis);
        first = gy_sub(last, clamped_bound(start, length, 0, last));
        stop = gy_sub(last, clamped_bound(end, length, -1, last));
        stride = -most_of(stride, -FAR);
    }
    gy_value span = at_least(gy_sub(stop, first), 0);
    if (stride == 1) return gy_slice(x, axis, size_from(first), size_from(span));
    gy_value apart = gy_int(n->t, least_of(stride, FAR));
    int64_t count = size_from(gy_floor_div(gy_add(span, plus(apart, -1)), apart));
    return gy_gather(x, axis, gy_add(gy_mul(gy_range(n->t, GY_I64, 0, count), apart), first));
}

static gy_value slice(node *n) {
    integer_list starts = list_of(n, "starts", 1), ends = list_of(n, "ends", 2);
    integer_list named = known_list(n, "axes", 3), steps = known_list(n, "steps", 4);
    if (!starts.is_given || !ends.is_given) return fail_node(n, "it needs starts and ends");
    gy_axes axes = axes_among(n, &named, operand_rank(n, 0));
    if (!named.is_given) axes.count = least_of(axes.count, starts.count);
    check_length(n, &starts, "starts", axes.count);
    check_length(n, &ends, "ends", axes.count);
    check_length(n, &steps, "steps", axes.count);
    gy_value x = operand(n, 0);
    for (int64_t i = 0; i < axes.count; i++)
        x = slice_axis(n, x, axes.axes[i], list_at(n, &starts, i, 0), list_at(n, &ends, i, 0),
                       known_at(&steps, i, 1));
    return x;
}

/* Without sizes, all parts but the last are equal. */
static gy_value split(node *n) {
    int64_t axis = axis_attribute(n, 0), count = n->output_count;
    integer_list sizes = list_of(n, "split", 1);
    sizes.is_given = sizes.count > 0;
    if (int_attribute(n, "num_outputs", count) != count)
        return fail_node(n, "num_outputs is not the number of its outputs");
    gy_value x = operand(n, 0), length = length_along(x, axis), start = gy_int(n->t, 0);
    if (!sizes.is_given && n->step->version < 18) return gy_split(x, axis, count);
    gy_value *parts = NODE_NEW(n, gy_value, count),
             each = gy_floor_div(plus(length, count - 1), gy_int(n->t, count));
    for (int64_t i = 0; i < count && check_length(n, &sizes, "split", count); i++) {
        int64_t size = sizes.is_given ? size_of_integer(n, list_at(n, &sizes, i, 0))
                                      : size_from(i + 1 < count ? each : gy_sub(length, start));
        parts[i] = gy_slice(x, axis, size_from(start), size);
        start = gy_add(start, gy_dim_value(n->t, size));
    }
    check_same_size(n, size_from(start), gy_dim(x, axis), "its parts do not add up to the axis");
    return gy_tuple(n->t, parts, count);
}

typedef enum pad_mode { CONSTANT, REFLECT, EDGE, WRAP, SYMMETRIC } pad_mode;

/* Pads with entries of x itself. */
static gy_value pad_from_within(const node *n, gy_value x, int64_t axis, int64_t before,
                                int64_t after, pad_mode mode) {
    int64_t size = gy_dim(x, axis);
    if (mode == REFLECT && before >= 0 && after >= 0 && before < size && after < size) {
        gy_value front = gy_reverse(gy_slice(x, axis, 1, before), axis);
        gy_value back = gy_reverse(gy_slice(x, axis, size - 1 - after, after), axis);
        return gy_concat(GY_TUPLE(n->t, front, x, back), axis);
    }
    gy_value length = length_along(x, axis), twice = gy_add(length, length);
    gy_value at = gy_range(n->t, GY_I64, 0, gy_dim(gy_pad(x, axis, before, after, GY_NONE), axis));
    at = gy_sub(at, gy_dim_value(n->t, before));
    if (mode == EDGE) return gy_gather(x, axis, gy_clip(at, gy_int(n->t, 0), plus(length, -1)));
    gy_value period = at_least(mode == WRAP      ? length
                               : mode == REFLECT ? plus(twice, -2)
                                                 : twice,
                               1);
    at = gy_mod(at, period);
    if (mode != WRAP) at = gy_minimum(at, gy_sub(plus(period, mode == SYMMETRIC ? -1 : 0), at));
    return gy_gather(x, axis, at);
}

static bool may_cut(integer amount) { return amount.is_known ? amount.number < 0 : !amount.number; }

static gy_value cut_ends(gy_value x, int64_t axis, const integer amounts[2]) {
    for (int side = 0; side < 2; side++) {
        if (!may_cut(amounts[side])) continue;
        gy_value cut = at_least(gy_neg(amounts[side].traced), 0);
        x = gy_slice(x, axis, side ? 0 : size_from(cut),
                     size_from(gy_sub(length_along(x, axis), cut)));
    }
    return x;
}

/* A negative amount cuts. It may cut into a constant that is added at the other end, while the
   other modes repeat only what is left. */
static gy_value pad_axis(const node *n, gy_value x, int64_t axis, const integer amounts[2],
                         pad_mode mode, gy_value fill) {
    int64_t added[2];
    for (int side = 0; side < 2; side++)
        added[side] = may_cut(amounts[side]) ? size_from(at_least(amounts[side].traced, 0))
                                             : amounts[side].number;
    if (!added[0] && !added[1]) return cut_ends(x, axis, amounts);
    if (mode == CONSTANT) return cut_ends(gy_pad(x, axis, added[0], added[1], fill), axis, amounts);
    return pad_from_within(n, cut_ends(x, axis, amounts), axis, added[0], added[1], mode);
}

static gy_value pad(node *n) {
    integer_list pads = list_of(n, "pads", 1), named = known_list(n, "axes", 3);
    gy_axes axes = axes_among(n, &named, operand_rank(n, 0));
    pads.is_given = true;
    check_length(n, &pads, "pads", 2 * axes.count);
    pad_mode mode = choice_attribute(n, "mode", "constant reflect edge wrap symmetric");
    gy_value x = operand(n, 0);
    gy_value fill = find_attribute(n, "value") ? gy_scalar(n->t, float_attribute(n, "value", 0))
                                               : scalar_operand(n, 2);
    for (int64_t i = 0; i < axes.count; i++) {
        const integer amounts[] = {list_at(n, &pads, i, 0), list_at(n, &pads, axes.count + i, 0)};
        x = pad_axis(n, x, axes.axes[i], amounts, mode, fill);
    }
    return x;
}

static gy_value center_crop_pad(node *n) {
    integer_list sizes = list_of(n, "shape", 1), named = known_list(n, "axes", NO_OPERAND);
    gy_axes axes = axes_among(n, &named, operand_rank(n, 0));
    check_length(n, &sizes, "shape", axes.count);
    gy_value x = operand(n, 0), two = gy_int(n->t, 2);
    for (int64_t i = 0; i < axes.count; i++) {
        gy_value total = gy_sub(list_at(n, &sizes, i, 0).traced, length_along(x, axes.axes[i]));
        gy_value before = gy_mul(gy_floor_div(gy_abs(total), two), gy_sign(total));
        const integer amounts[] = {{.traced = before}, {.traced = gy_sub(total, before)}};
        x = pad_axis(n, x, axes.axes[i], amounts, CONSTANT, GY_NONE);
    }
    return x;
}

static gy_value trilu(node *n) {
    check_rank(n, 0, 2, GY_MAX_RANK);
    return (int_attribute(n, "upper", 1) ? gy_triu : gy_tril)(operand(n, 0), scalar_operand(n, 1));
}

const op cutting_ops[] = {
    {"Concat", concat, 1, MANY, "axis", MOVES, .since = 4},
    {"Slice", slice, 1, 5, "starts ends axes", MOVES, .known = OPERAND(3) | OPERAND(4)},
    {"Split", split, 1, 2, "axis split num_outputs", MOVES, .since = 2},
    {"Pad", pad, 1, 4, "mode pads value", .since = 2, .known = OPERAND(3)},
    {"CenterCropPad", center_crop_pad, 2, 2, "axes"},
    {"Trilu", trilu, 1, 2, "upper"},
    {0},
};
