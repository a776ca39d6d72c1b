/* Gives ops their operands, and lists of integers. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "import/entries.h"
#include "import/node.h"

gy_value fail_node(const node *n, const char *format, ...) {
    char message[512];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(message, sizeof message, format, args);
    va_end(args);
    return gy_fail(n->t, message);
}

void *node_memory(const node *n, int64_t count, size_t size) {
    void *memory = ledger_new(&n->translation->ledger, count, size);
    check_memory(n);
    return memory;
}

value *operand_value(const node *n, int64_t i) {
    return i < n->input_count ? &n->slots[n->inputs[i]] : &n->translation->slots[NO_SLOT];
}

value *output_value(const node *n, int64_t i) { return &n->slots[n->outputs[i]]; }

/* A value that was copied to another slot may have outlived its maker's operands. */
bool comes_from(const node *n, const char *name, node *maker) {
    const step *p = operand_value(n, 0)->maker;
    if (!p || n->inputs != n->step->inputs || p->outputs[0] != n->inputs[0] ||
        strcmp(p->op->name, name) != 0)
        return false;
    *maker = *n;
    maker->step = p;
    maker->inputs = p->inputs;
    maker->input_count = (int64_t)p->proto->n_input;
    return true;
}

bool is_wanted(const node *n, int64_t i) {
    return i < n->output_count && *n->step->proto->output[i];
}

gy_value operand(const node *n, int64_t i) { return handle_of(n, operand_value(n, i)); }

gy_value scalar_of(const node *n, value *v) {
    if (v->kind == ABSENT) return GY_NONE;
    if (v->entries && gy_shape_count(v->shape) == 1) return handle_of(n, v->entries);
    return v->shape.rank ? gy_reshape(handle_of(n, v), GY_SCALAR) : handle_of(n, v);
}

gy_value scalar_operand(const node *n, int64_t i) { return scalar_of(n, operand_value(n, i)); }

bool check_rank(const node *n, int64_t i, int64_t least, int64_t most) {
    int64_t rank = operand_rank(n, i);
    if (rank < least || rank > most)
        fail_node(n, "input %" PRId64 " has %" PRId64 " axes, and needs %s%" PRId64, i, rank,
                  least == most  ? ""
                  : rank < least ? "at least "
                                 : "at most ",
                  rank < least ? least : most);
    return !has_failed(n);
}

value with_data(const node *n, value *v) {
    gy_tensor x;
    if (v->data || v->kind != TENSOR || !gy_trace_is_eager(n->t) ||
        gy_fetch(handle_of(n, v), &x) != GY_OK)
        return *v;
    return known_value(v->type, x.shape, x.data);
}

integer_list list_of(const node *n, const char *name, int64_t i) {
    const attribute *a = find_attribute(n, name);
    if (a && a->proto->type != ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS)
        fail_node(n, "attribute %s must be a list of integers", name);
    if (a && has_operand(n, i))
        fail_node(n, "it has %s both as an attribute and as an input", name);
    value v = a ? known_value(ONNX_INT64, GY_SHAPE((int64_t)a->proto->n_ints), a->proto->ints)
                : with_data(n, operand_value(n, i));
    if (v.kind == ABSENT) return (integer_list){false};
    int64_t count = v.kind == TENSOR && v.shape.rank <= 1 ? gy_shape_count(v.shape) : -1;
    if (count < 0)
        fail_node(n, "its %s must be a vector whose length is known while tracing", name);
    return (integer_list){true, most_of(count, 0), v};
}

integer_list known_list(const node *n, const char *name, int64_t i) {
    integer_list list = list_of(n, name, i);
    if (!list.count || list.value.data) return list;
    fail_node(n, "its %s must be known while tracing: fix the inputs or the sizes that decide that",
              name);
    return (integer_list){false};
}

int64_t known_at(const integer_list *list, int64_t position, int64_t usual) {
    return position < list->count ? integer_in(&list->value, position) : usual;
}

integer list_at(const node *n, integer_list *list, int64_t position, int64_t usual) {
    if (position >= list->count) return (integer){true, usual, gy_int(n->t, usual)};
    value entry = entry_at(&list->value, position);
    if (entry.data)
        return (integer){true, integer_in(&entry, 0), gy_int(n->t, integer_in(&entry, 0))};
    return (integer){false, entry.size,
                     entry.size ? gy_dim_value(n->t, entry.size) : gy_cast(entry.traced, GY_I64)};
}

bool check_length(const node *n, const integer_list *list, const char *name, int64_t count) {
    if (list->is_given && list->count != count)
        fail_node(n, "its %s must have %" PRId64 " entries, not %" PRId64, name, count,
                  list->count);
    return !has_failed(n);
}
