/* Implements entries. The ops' own translations do the work: one that moves elements is folded on
   their positions, and one that computes is translated for each entry. */
#include "import/entries.h"

#include <string.h>

#include "import/folding.h"
#include "import/node.h"

/* -1 unless it is a tensor with few elements. */
static int64_t entry_count(const value *v) {
    int64_t count = v->kind == TENSOR ? gy_shape_count(v->shape) : -1;
    return count <= MOST_ENTRIES ? count : -1;
}

static value of_entries(const node *n, onnx_type type, gy_shape shape, const value *entries) {
    ledger *l = &n->translation->ledger;
    int64_t count = gy_shape_count(shape), known = 0;
    while (known < count && entries[known].data) known++;
    value v = {TENSOR, type, shape};
    size_t bytes = (size_t)gy_dtype_size(dtype_of(&v));
    char *data = known == count ? ledger_new(l, count, bytes) : NULL;
    for (int64_t i = 0; data && i < count; i++)
        memcpy(data + (size_t)i * bytes, entries[i].data, bytes);
    v.data = data;
    if (known < count) v.entries = ledger_copy(l, entries, (size_t)count * sizeof *entries);
    check_memory(n);
    return v;
}

static value size_entry(const node *n, const int64_t *size) {
    if (*size >= 0)
        return known_value(ONNX_INT64, GY_SCALAR,
                           ledger_copy(&n->translation->ledger, size, sizeof *size));
    return (value){TENSOR, ONNX_INT64, .traced = gy_cast(gy_dim_value(n->t, *size), GY_I64),
                   .size = *size};
}

value value_of_sizes(const node *n, gy_shape shape, const int64_t *sizes) {
    value entries[GY_MAX_RANK] = {{0}};
    for (int64_t i = 0; i < gy_shape_count(shape); i++) entries[i] = size_entry(n, &sizes[i]);
    return of_entries(n, ONNX_INT64, shape, entries);
}

value entry_at(value *v, int64_t position) {
    if (v->entries) return v->entries[position];
    if (v->data)
        return known_value(v->type, GY_SCALAR,
                           (const char *)v->data + position * gy_dtype_size(dtype_of(v)));
    gy_value flat = gy_reshape(v->traced, GY_SHAPE(gy_shape_count(v->shape)));
    return traced_value(v->shape.rank ? gy_squeeze(gy_slice(flat, 0, position, 1), 0) : v->traced,
                        v->type);
}

/* The same op on other values. The first of the slots is for its result. */
static node with_slots(const node *n, value *slots) {
    static const int numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16};
    _Static_assert(sizeof numbers / sizeof *numbers == 1 + MOST_ENTRIES, "one for each slot");
    node other = *n;
    other.slots = slots;
    other.outputs = numbers;
    other.inputs = numbers + 1;
    return other;
}

static bool move_entries(node *n) {
    value slots[1 + MOST_ENTRIES], table[MOST_ENTRIES], moved[MOST_ENTRIES] = {{0}};
    int64_t positions[MOST_ENTRIES], count = 0;
    for (int64_t i = 0; i < n->input_count; i++) {
        value *v = operand_value(n, i);
        slots[1 + i] = *v;
        if (i > 0 && n->step->op->most != MANY) continue;
        if (entry_count(v) < 0 || count + entry_count(v) > MOST_ENTRIES ||
            v->type != operand_value(n, 0)->type)
            return false;
        slots[1 + i] = known_value(ONNX_INT64, v->shape, positions + count);
        for (int64_t j = 0; j < entry_count(v); j++, count++) {
            positions[count] = count;
            table[count] = entry_at(v, j);
        }
    }
    node on_positions = with_slots(n, slots);
    if (!fold_node(&on_positions) || entry_count(slots) < 0) return false;
    for (int64_t i = 0; i < entry_count(slots); i++) moved[i] = table[integer_in(slots, i)];
    *output_value(n, 0) = of_entries(n, operand_value(n, 0)->type, slots->shape, moved);
    return true;
}

static bool is_op(const node *n, const char *name) { return strcmp(n->step->op->name, name) == 0; }
static bool is_wide(const value *v) { return v->type == ONNX_INT64 || v->type == ONNX_INT32; }
static int64_t size_in(const value *v) { return v->size ? v->size : integer_in(v, 0); }

bool is_size(const value *v) {
    return v->size || (v->data && !v->shape.rank && is_wide(v) && integer_in(v, 0) >= 0);
}

/* What Gyre would not find out: exporters ask whether a size is -1, and choose by the answer. */
static bool decide(const node *n, value *result) {
    static const bool answers[] = {false, true};
    value *a = operand_value(n, 0), *b = operand_value(n, 1);
    if (is_op(n, "Where") && a->data) {
        *result = *operand_value(n, number_in(a, 0) != 0 ? 1 : 2);
        return true;
    }
    if (!is_op(n, "Equal") || (!a->size && !b->size)) return false;
    const value *other = a->size ? b : a;
    *result = known_value(ONNX_BOOL, GY_SCALAR, &answers[a->size == b->size]);
    return a->size == b->size || (other->data && number_in(other, 0) < 0);
}

/* The token of a result that is sure to be a size, or else 0. */
static int64_t resulting_size(const node *n, const value *result) {
    if (!(n->step->op->flags & KEEPS_SIZES) || !is_wide(result)) return 0;
    for (int64_t i = 0; i < n->input_count; i++)
        if (!is_size(operand_value(n, i))) return 0;
    const value *a = operand_value(n, 0), *b = operand_value(n, 1);
    int64_t size = n->input_count == 1 ? a->size
                   : is_op(n, "Mul")   ? size_product(n, GY_SHAPE(size_in(a), size_in(b)), 0, 2)
                                       : size_from(result->traced);
    return size < 0 ? size : 0;
}

static bool map_entries(node *n) {
    gy_shape shape = GY_SCALAR;
    for (int64_t i = 0; i < n->input_count; i++) {
        const value *v = operand_value(n, i);
        int64_t count = gy_shape_count(shape);
        if (entry_count(v) < 1 || v->shape.rank > 1 || (!v->data && !v->entries)) return false;
        if (entry_count(v) > 1 && count > 1 && entry_count(v) != count) return false;
        if (v->shape.rank && count == 1) shape = v->shape;
    }
    value slots[1 + MOST_ENTRIES], results[MOST_ENTRIES] = {{0}};
    for (int64_t j = 0; j < gy_shape_count(shape); j++) {
        for (int64_t i = 0; i < n->input_count; i++)
            slots[1 + i] = entry_at(operand_value(n, i), j % entry_count(operand_value(n, i)));
        node on_scalars = with_slots(n, slots);
        if (!decide(&on_scalars, slots) && !fold_node(&on_scalars)) {
            trace_node(&on_scalars);
            slots->size = resulting_size(&on_scalars, slots);
        }
        results[j] = *slots;
        if (slots->type != results->type) return false;
    }
    *output_value(n, 0) = of_entries(n, results->type, shape, results);
    return true;
}

/* A count of elements, as some exporters ask for it. */
static bool multiply_entries(node *n) {
    const value *v = operand_value(n, 0);
    if (v->type != ONNX_INT64 || v->shape.rank != 1 || entry_count(v) > GY_MAX_RANK || !v->entries)
        return false;
    gy_shape factors = {entry_count(v)};
    for (int64_t i = 0; i < factors.rank; i++) {
        if (!is_size(&v->entries[i])) return false;
        factors.dims[i] = size_in(&v->entries[i]);
    }
    gy_axes axes = reduced_axes(n);
    if (axes.count != 1) return false;
    int64_t product = size_product(n, factors, 0, factors.rank);
    *output_value(n, 0) = value_of_sizes(n, axes.keep ? GY_SHAPE(1) : GY_SCALAR, &product);
    return true;
}

bool follow_entries(node *n) {
    const op *o = n->step->op;
    if (n->output_count > 1 || !is_wanted(n, 0) || n->input_count > MOST_ENTRIES) return false;
    /* A vector that joins known integers with others is likely to be a shape. */
    bool is_join = o->flags & MOVES && o->most == MANY, is_partly_known = false;
    for (int64_t i = 0; i < n->input_count; i++) {
        const value *v = operand_value(n, i);
        is_partly_known |= v->entries || (is_join && v->data && v->shape.rank == 1 && is_wide(v));
    }
    if (!is_partly_known) return false;
    if (o->flags & MOVES) return move_entries(n);
    return o->flags & EACH ? map_entries(n) : is_op(n, "ReduceProd") && multiply_entries(n);
}
