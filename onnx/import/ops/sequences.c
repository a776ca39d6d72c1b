/* Sequences and optional values. A sequence is a list of the importer's values for as long as its
   length and the positions in it are known, and else one of Gyre's arrays. */
#include <inttypes.h>

#include "import/arrays.h"
#include "import/entries.h"
#include "import/node.h"

static gy_value give(const node *n, value v) {
    *output_value(n, 0) = v;
    return GY_NONE;
}

static value *sequence_operand(const node *n) {
    value *s = operand_value(n, 0);
    if (s->kind != SEQUENCE && s->kind != ARRAY) fail_node(n, "its first input is not a sequence");
    return s;
}

static value empty_sequence(const node *n, onnx_type type) {
    return (value){SEQUENCE, type, .items = NODE_NEW(n, value_list, 1)};
}

/* Other sequences may share the items, but none of them can see past its own length. */
static void append(const node *n, value *s, value item) {
    ledger *l = &n->translation->ledger;
    if (item.kind != TENSOR || item.type != s->type)
        fail_node(n, "a sequence holds tensors of one type");
    if (has_failed(n)) return;
    if (s->length < s->items->count) {
        value copy = empty_sequence(n, s->type);
        for (int64_t i = 0; i < s->length; i++) append(n, &copy, s->items->at[i]);
        *s = copy;
    }
    if (!has_failed(n) && LIST_PUSH(l, *s->items, item)) s->length++;
    check_memory(n);
}

static gy_value sequence_empty(node *n) {
    return give(n, empty_sequence(n, type_attribute(n, "dtype", ONNX_FLOAT)));
}

static gy_value sequence_construct(node *n) {
    value s = empty_sequence(n, operand_value(n, 0)->type);
    for (int64_t i = 0; i < n->input_count; i++) append(n, &s, *operand_value(n, i));
    return give(n, s);
}

static gy_value sequence_length(node *n) {
    const value *s = sequence_operand(n);
    int64_t length = s->kind == ARRAY ? size_from(gy_array_size(s->traced)) : s->length;
    return give(n, value_of_sizes(n, GY_SCALAR, &length));
}

/* ---- Positions. Each must be less than the length plus `spare`. By default it is the last such.
 */

static bool find_known_position(const node *n, int64_t i, int64_t spare, int64_t *position) {
    const value *s = sequence_operand(n);
    integer_list given = list_of(n, "position", i);
    if (!check_length(n, &given, "position", 1) || s->kind != SEQUENCE ||
        (given.is_given && !given.value.data))
        return false;
    int64_t at = known_at(&given, 0, s->length + spare - 1);
    *position = at < 0 && given.is_given ? at + s->length : at;
    if (*position >= 0 && *position < s->length + spare) return true;
    fail_node(n, "position %" PRId64 " lies outside a sequence of %" PRId64, at, s->length);
    return false;
}

static gy_value traced_position(const node *n, gy_value array, int64_t i, int64_t spare) {
    gy_value length = gy_array_size(array), end = plus(length, spare);
    gy_value at = has_operand(n, i) ? gy_cast(scalar_operand(n, i), GY_I64) : plus(end, -1);
    if (has_operand(n, i)) at = gy_where(is_negative(at), gy_add(at, length), at);
    gy_check(gy_and(gy_not(is_negative(at)), gy_less(at, end)),
             "the position lies outside the sequence");
    return at;
}

/* Copies an array, and moves an axis of each element. Slots from `gap` on come from `shift`
 * further. */
typedef struct copying {
    gy_value source, gap;
    int64_t shift, axis;
} copying;

static gy_value copy_element(gy_trace *t, gy_value argument, void *user) {
    const copying *c = user;
    gy_value to = gy_trip(t),
             from =
                 c->shift ? gy_where(gy_less(to, c->gap), to, at_least(plus(to, c->shift), 0)) : to;
    gy_value x = gy_array_read(c->source, from);
    return gy_array_write(gy_at(argument, 0), to, c->axis ? gy_moveaxis(x, c->axis, 0) : x);
}

static gy_value copied(const node *n, copying c, gy_value count) {
    return gy_fold(n->t, copy_element, empty_array(n, operand_dtype(n, 0)), GY_NONE, &c,
                   GY_OPTIONS(gy_scan_options, .length = count));
}

static gy_value sequence_at(node *n) {
    const value *s = sequence_operand(n);
    int64_t at;
    if (find_known_position(n, 1, 0, &at)) return give(n, s->items->at[at]);
    gy_value array = operand(n, 0);
    return give(n, traced_value(gy_array_read(array, traced_position(n, array, 1, 0)), s->type));
}

static gy_value sequence_insert(node *n) {
    const value *s = sequence_operand(n);
    int64_t at;
    if (find_known_position(n, 2, 1, &at)) {
        value y = *s;
        y.length = at;
        append(n, &y, *operand_value(n, 1));
        for (int64_t i = at; i < s->length; i++) append(n, &y, s->items->at[i]);
        return give(n, y);
    }
    gy_value array = operand(n, 0), slot = gy_array_size(array), x = operand(n, 1);
    if (has_operand(n, 2)) { /* with x at its end, the source is never empty */
        gy_value gap = traced_position(n, array, 2, 1);
        array = copied(n, (copying){gy_array_write(array, slot, x), gap, -1}, plus(slot, 1));
        slot = gap;
    }
    value y = traced_value(gy_array_write(array, slot, x), s->type);
    if (!has_operand(n, 2)) y.maker = n->step;
    return give(n, y);
}

static gy_value sequence_erase(node *n) {
    const value *s = sequence_operand(n);
    int64_t at;
    if (find_known_position(n, 1, 0, &at)) {
        value y = *s;
        y.length = at;
        for (int64_t i = at + 1; i < s->length; i++) append(n, &y, s->items->at[i]);
        return give(n, y);
    }
    gy_value array = operand(n, 0), gap = traced_position(n, array, 1, 0);
    return give(n, traced_value(copied(n, (copying){array, gap, 1}, plus(gy_array_size(array), -1)),
                                s->type));
}

/* ---- Between sequences and tensors */

static gy_value concat_from_sequence(node *n) {
    value *s = sequence_operand(n);
    int64_t axis = int_attribute(n, "axis", INT64_MAX);
    bool is_new = int_attribute(n, "new_axis", 0);
    gy_value y;
    if (s->kind == SEQUENCE) {
        y = (is_new ? gy_stack : gy_concat)(tuple_of_items(n, s), axis);
    } else if (is_new) {
        bool is_made = gy_kind_of(s->stacked) != GY_KIND_NONE;
        y = gy_moveaxis(is_made ? s->stacked : stacked_elements(n, s->traced), 0, axis);
    } else {
        gy_value array =
            axis ? copied(n, (copying){s->traced, .axis = axis}, gy_array_size(s->traced))
                 : s->traced;
        y = gy_moveaxis(joined_elements(n, array), 0, axis);
    }
    return give(n, traced_value(y, s->type));
}

/* Parts of `each` entries, of which the last may be shorter. Without `each`, they lose the axis. */
typedef struct splitting {
    gy_value x, each;
    int64_t axis;
} splitting;

static gy_value part_at(const splitting *s, gy_value position) {
    if (gy_kind_of(s->each) == GY_KIND_NONE) return gy_gather(s->x, s->axis, position);
    gy_value start = gy_mul(position, s->each);
    return gy_slice(s->x, s->axis, size_from(start),
                    size_from(gy_minimum(s->each, gy_sub(length_along(s->x, s->axis), start))));
}

static gy_value write_part(gy_trace *t, gy_value argument, void *s) {
    return gy_array_write(gy_at(argument, 0), gy_trip(t), part_at(s, gy_trip(t)));
}

/* ONNX's text ignores `keepdims` beside a `split`. But onnxruntime heeds it for parts of 1, and
   PyTorch's `unbind` relies on that. */
static bool drops_axis(const node *n) {
    if (int_attribute(n, "keepdims", 1)) return false;
    integer_list each = known_list(n, "split", 1);
    return known_at(&each, 0, 1) == 1;
}

static value split_evenly(const node *n, splitting s) {
    enum { MOST_LISTED = 1024 }; /* more parts are cut in a loop */
    onnx_type type = operand_value(n, 0)->type;
    gy_value each = has_operand(n, 1) ? gy_cast(scalar_operand(n, 1), GY_I64) : gy_int(n->t, 1);
    if (!drops_axis(n)) s.each = each;
    gy_value count = plus(
        gy_floor_div(plus(length_along(s.x, s.axis), -1), gy_dim_value(n->t, size_from(each))), 1);
    int64_t known = size_from(count);
    if (known < 0 || known > MOST_LISTED)
        return traced_value(gy_fold(n->t, write_part, empty_array(n, operand_dtype(n, 0)), GY_NONE,
                                    &s, GY_OPTIONS(gy_scan_options, .length = count)),
                            type);
    value parts = empty_sequence(n, type);
    for (int64_t i = 0; i < known; i++)
        append(n, &parts, traced_value(part_at(&s, gy_int(n->t, i)), type));
    return parts;
}

static gy_value split_to_sequence(node *n) {
    splitting s = {operand(n, 0), .axis = axis_attribute(n, 0)};
    if (!operand_rank(n, 1)) return give(n, split_evenly(n, s));
    integer_list sizes = list_of(n, "split", 1);
    value parts = empty_sequence(n, operand_value(n, 0)->type);
    gy_value start = gy_int(n->t, 0);
    for (int64_t i = 0; i < sizes.count && !has_failed(n); i++) {
        integer size = list_at(n, &sizes, i, 0);
        append(n, &parts,
               traced_value(gy_slice(s.x, s.axis, size_from(start), size_of_integer(n, size)),
                            parts.type));
        start = gy_add(start, size.traced);
    }
    check_same_size(n, size_from(start), gy_dim(s.x, s.axis),
                    "its parts do not add up to the axis");
    return give(n, parts);
}

static gy_value sequence_map(node *n) {
    const graph *body = graph_attribute(n, "body", n->input_count);
    int64_t length = sequence_operand(n)->length;
    for (int64_t i = 0; i < n->input_count; i++) {
        const value *v = operand_value(n, i);
        if (v->kind == ARRAY || (v->kind == SEQUENCE && v->length != length))
            fail_node(n, "its sequences must have one length, which is known while tracing");
    }
    if (has_failed(n) || body->output_count != n->output_count)
        return fail_node(n, "its outputs must be those of its body");
    for (int64_t i = 0; i < n->output_count; i++)
        *output_value(n, i) = empty_sequence(n, operand_value(n, 0)->type);
    for (int64_t j = 0; j < length && !has_failed(n); j++) {
        for (int64_t i = 0; i < n->input_count; i++) {
            const value *v = operand_value(n, i);
            n->slots[body->inputs[i]] = v->kind == SEQUENCE ? v->items->at[j] : *v;
        }
        translate_graph(n, body);
        for (int64_t i = 0; i < n->output_count; i++) {
            output_value(n, i)->type = n->slots[body->outputs[i]].type;
            append(n, output_value(n, i), n->slots[body->outputs[i]]);
        }
    }
    return GY_NONE;
}

/* ---- Optional values, whose presence must be known while tracing */

static gy_value optional(node *n) { return give(n, *operand_value(n, 0)); }

static gy_value optional_get_element(node *n) {
    return has_operand(n, 0) ? optional(n) : fail_node(n, "the optional value is empty");
}

static gy_value optional_has_element(node *n) {
    static const bool answers[] = {false, true};
    return give(n, known_value(ONNX_BOOL, GY_SCALAR, &answers[has_operand(n, 0)]));
}

const op sequence_ops[] = {
    {"SequenceEmpty", sequence_empty, 0, 0, "dtype", RAW},
    {"SequenceConstruct", sequence_construct, 1, MANY, .flags = RAW},
    {"SequenceLength", sequence_length, 1, 1, .flags = RAW, .unread = OPERAND(0)},
    {"SequenceAt", sequence_at, 2, 2, .flags = RAW},
    {"SequenceInsert", sequence_insert, 2, 3, .flags = RAW},
    {"SequenceErase", sequence_erase, 1, 2, .flags = RAW},
    {"ConcatFromSequence", concat_from_sequence, 1, 1, "axis new_axis", RAW},
    {"SplitToSequence", split_to_sequence, 1, 2, "axis keepdims", RAW},
    {"SequenceMap", sequence_map, 1, MANY, "body", RAW},
    {"Optional", optional, 0, 1, "type", RAW},
    {"OptionalGetElement", optional_get_element, 1, 1, .flags = RAW},
    {"OptionalHasElement", optional_has_element, 0, 1, .flags = RAW, .unread = OPERAND(0)},
    {0},
};
