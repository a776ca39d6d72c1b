/* Translates lists, which hold arrays and what gradients save. Their slots may be unwritten, differ
   in shape, or be lists again. ONNX's sequences allow only the second, so lists become vectors.

   A ragged vector is a pair: the items of all its slots in a row, and where each slot ends. A
   slot beyond the last is empty. An element is a bundle of vectors: for a tensor, its data and its
   shape. A list has a ragged vector for each vector of its elements, which makes it such a bundle
   too. An unwritten slot is one in which all those vectors are empty. */
#include "export/translator.h"

/* The bundles of a tensor, and of a list of tensors. */
enum { DATA, SHAPE };
enum { ALL_DATA, DATA_ENDS, ALL_SHAPES, SHAPE_ENDS };

static ox_bundle empty_bundle(ox_draft *d, gy_dtype dtype, int count) {
    ox_bundle b = {count};
    for (int i = 0; i < count; i++)
        b.at[i] = ox_constant(d, (gy_tensor){i ? GY_I64 : dtype, GY_SHAPE(0)});
    return b;
}

ox_bundle ox_empty_list(ox_draft *d, const gy_graph_value *like) {
    return empty_bundle(d, like->dtype, ox_bundle_size(like));
}

static ox_tensor *first_of(ox_tensor *vector, ox_tensor *count) {
    return ox_slice(vector, 0, NULL, count);
}

static ox_tensor *rest_of(ox_tensor *vector, ox_tensor *start) {
    return ox_slice(vector, 0, start, NULL);
}

/* The vector, with copies of a scalar behind it if it is shorter than `count`. */
static ox_tensor *padded_with(ox_tensor *vector, ox_tensor *count, ox_tensor *scalar) {
    ox_tensor *missing = ox_binary("Max", ox_sub(count, ox_count(vector)), ox_like(count, 0));
    return OX_CONCAT(0, vector, ox_filled(scalar, missing));
}

static ox_tensor *padded(ox_tensor *vector, ox_tensor *count) {
    return padded_with(vector, count, ox_like(vector, 0));
}

/* ---- Slots */

/* The end of the last slot before this one. If there is none, the slice is empty and its sum 0. */
static ox_tensor *start_of(ox_tensor *ends, ox_tensor *slot) {
    ox_tensor *before = ox_binary("Min", slot, ox_count(ends));
    return ox_total(ox_slice(ends, 0, ox_plus(before, -1), before));
}

static ox_bundle get(const ox_bundle *list, ox_tensor *slot) {
    ox_bundle element = *list;
    element.count /= 2;
    ox_tensor *next = ox_plus(slot, 1);
    for (int i = 0; i < element.count; i++) {
        ox_tensor *items = list->at[2 * i], *ends = list->at[2 * i + 1];
        element.at[i] = ox_slice(items, 0, start_of(ends, slot), start_of(ends, next));
    }
    return element;
}

static ox_bundle set(ox_bundle list, ox_tensor *slot, const ox_bundle *element) {
    ox_tensor *next = ox_plus(slot, 1);
    for (int i = 0; i < element->count; i++) {
        ox_tensor *items = list.at[2 * i], *ends = list.at[2 * i + 1], *x = element->at[i];
        ox_tensor *start = start_of(ends, slot), *old_end = start_of(ends, next);
        ox_tensor *end = ox_add(start, ox_count(x));
        ox_tensor *earlier = padded_with(first_of(ends, slot), slot, start);
        ox_tensor *later = ox_add(rest_of(ends, next), ox_sub(end, old_end));
        list.at[2 * i] = OX_CONCAT(0, first_of(items, start), x, rest_of(items, old_end));
        list.at[2 * i + 1] = OX_CONCAT(0, earlier, OX_VECTOR(x->draft, end), later);
    }
    return list;
}

static ox_bundle element_of(ox_translator *t, const gy_graph_value *x) {
    if (x->depth) return ox_bundle_of(t, x);
    return (ox_bundle){2, {ox_flatten(ox_value(t, x)), ox_sizes(t, x)}};
}

/* ---- Sums. An unwritten slot is zero. */

static ox_bundle sum(const ox_bundle *a, const ox_bundle *b);

static ox_bundle add_into(const ox_bundle *list, ox_tensor *slot, const ox_bundle *element) {
    ox_bundle old = get(list, slot), both = sum(&old, element);
    return set(*list, slot, &both);
}

/* Each has the other's shape, or is unwritten. */
static ox_bundle sum_of_tensors(const ox_bundle *a, const ox_bundle *b) {
    ox_tensor *x = padded(a->at[DATA], ox_count(b->at[DATA]));
    ox_tensor *shape = OX_CONCAT(0, a->at[SHAPE], rest_of(b->at[SHAPE], ox_count(a->at[SHAPE])));
    return (ox_bundle){2, {ox_add(x, padded(b->at[DATA], ox_count(x))), shape}};
}

static ox_bundle sum(const ox_bundle *a, const ox_bundle *b) {
    if (a->count == 2) return sum_of_tensors(a, b);
    ox_loop l = ox_loop_open(a->at[0]->draft, ox_count(b->at[DATA_ENDS]), NULL);
    ox_bundle total = *a, element = get(b, l.trip);
    for (int i = 0; i < total.count; i++) total.at[i] = ox_loop_carry(&l, a->at[i]);
    total = add_into(&total, l.trip, &element);
    for (int i = 0; i < total.count; i++) total.at[i] = ox_loop_yield(&l, total.at[i], NULL);
    ox_loop_close(&l, NULL);
    return total;
}

/* ---- A whole loop's writes at once */

ox_bundle ox_list_of(ox_translator *t, ox_tensor *slots, ox_tensor *elements,
                     const gy_graph_value *element) {
    ox_tensor *writes = ox_count(slots), *none = ox_int(t->draft, -1);
    ox_tensor *highest = ox_reduce("ReduceMax", OX_CONCAT(0, slots, OX_INTS(t->draft, -1)), 0, 1);
    ox_tensor *last_writes =
        OX_NODE("ScatterElements", GY_I64, OX_WITH({"reduction", .text = "max"}),
                ox_expand(none, ox_plus(highest, 1)), slots, ox_iota(writes));
    ox_tensor *is_written = ox_less(none, last_writes), *ones = ox_cast(is_written, GY_I64);
    ox_tensor *kept = ox_gather(last_writes, 0, ox_flatten(OX_NODE("NonZero", GY_I64, NULL, ones)));
    ox_tensor *counts = ox_binary("CumSum", ones, ox_int(t->draft, 0));

    ox_tensor *size = ox_size_product(t, element, 0, element->shape.rank);
    ox_tensor *rank = ox_int(t->draft, element->shape.rank);
    ox_tensor *rows = ox_reshape(elements, OX_VECTOR(t->draft, writes, size));
    ox_tensor *shapes = ox_expand(ox_sizes(t, element), OX_VECTOR(t->draft, ox_count(kept), rank));
    return (ox_bundle){4,
                       {[ALL_DATA] = ox_flatten(ox_gather(rows, 0, kept)),
                        [DATA_ENDS] = ox_mul(counts, size),
                        [ALL_SHAPES] = ox_flatten(shapes),
                        [SHAPE_ENDS] = ox_mul(counts, rank)}};
}

/* ---- The ops. Operand 0 is the list, and operand 1 the slot. */

static ox_bundle checked_list(const ox_site *s) {
    ox_check(s, ox_below(s->y, 0), "an index is negative");
    return ox_bundle_of(s->t, s->node->operands[0]);
}

/* Checks that `shapes` is empty, or begins with that of x. */
static void check_shape(const ox_site *s, ox_tensor *shapes, const gy_graph_value *x) {
    if (!x->shape.rank) return;
    ox_tensor *wanted = ox_sizes(s->t, x), *rank = ox_int(s->t->draft, x->shape.rank);
    ox_tensor *found = first_of(OX_CONCAT(0, first_of(shapes, rank), wanted), rank);
    ox_check(s, ox_not(ox_equal(found, wanted)), "the elements' shapes are incompatible");
}

static ox_tensor *give(const ox_site *s, ox_bundle list) {
    ox_define_bundle(s->t, s->result, list.at);
    return NULL;
}

/* With the flag, all elements must have one shape. */
static ox_tensor *list_set(const ox_site *s) {
    const gy_graph_value *x = s->node->operands[2];
    ox_bundle list = checked_list(s), element = element_of(s->t, x);
    if (ox_form_of(s->t, s->result)->is_deferred) return NULL;
    if (s->node->flag && !x->depth) check_shape(s, list.at[ALL_SHAPES], x);
    return give(s, set(list, s->y, &element));
}

static ox_tensor *list_clear(const ox_site *s) {
    ox_bundle list = checked_list(s);
    ox_bundle nothing = empty_bundle(s->t->draft, s->result->dtype, list.count / 2);
    return give(s, set(list, s->y, &nothing));
}

static ox_tensor *list_get(const ox_site *s) {
    const gy_graph_value *x = s->result;
    ox_bundle list = checked_list(s), element = get(&list, s->y);
    if (x->depth) return give(s, element);
    check_shape(s, element.at[SHAPE], x);
    ox_tensor *count = ox_size_product(s->t, x, 0, x->shape.rank);
    return ox_reshape(first_of(padded(element.at[DATA], count), count), ox_sizes(s->t, x));
}

/* A size of the slot's tensor, or else of the first that is written, or else 0. Axis -1 asks
   whether any is written. */
static ox_tensor *list_size(const ox_site *s) {
    ox_bundle list = checked_list(s);
    ox_tensor *all_shapes = list.at[ALL_SHAPES];
    if (s->node->axis < 0)
        return ox_cast(ox_above(ox_add(ox_count(list.at[ALL_DATA]), ox_count(all_shapes)), 0),
                       GY_I64);
    ox_tensor *axis = ox_int(s->t->draft, s->node->axis), *own = get(&list, s->y).at[SHAPE];
    return ox_gather(padded(OX_CONCAT(0, own, all_shapes), ox_plus(axis, 1)), 0, axis);
}

/* The node that made x by one write to an empty list, or NULL. The gradient of a read does that. */
static const gy_graph_node *lone_write(const gy_graph_value *x) {
    return ox_is_made_by(x, "list_set") && !x->node->operands[0]->node ? x->node : NULL;
}

static ox_tensor *list_sum(const ox_site *s) {
    int lone = lone_write(s->node->operands[0]) ? 0 : 1;
    const gy_graph_node *write = lone_write(s->node->operands[lone]);
    ox_bundle a = ox_bundle_of(s->t, s->node->operands[1 - lone]);
    ox_bundle b = element_of(s->t, write ? write->operands[2] : s->node->operands[lone]);
    return give(s, write ? add_into(&a, ox_value(s->t, write->operands[1]), &b) : sum(&a, &b));
}

const ox_row ox_lists[] = {
    {"list_set", list_set},   {"list_clear", list_clear}, {"list_get", list_get},
    {"list_size", list_size}, {"list_sum", list_sum},     {NULL},
};
