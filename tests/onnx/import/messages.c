/* The numbers of the fields are those of onnx.proto. */
#include "onnx/import/messages.h"

#include <ctype.h>

#include "support/testing.h"

static const int64_t type_numbers[] = {[GY_F32] = 1, [GY_I64] = 7, [GY_BOOL] = 9};

static uint8_t *take(size_t size) {
    static uint8_t store[1 << 22];
    static size_t used;
    assert_true(size <= sizeof store - used);
    used += size;
    return store + used - size;
}

fields join_fields(const fields *all, int64_t count) {
    fields joined = {take(0)};
    for (int64_t i = 0; i < count; joined.size += all[i++].size)
        if (all[i].size) memcpy(take(all[i].size), all[i].bytes, all[i].size);
    return joined;
}

static fields varint(uint64_t n) {
    fields f = {take(0), 1};
    for (; n > 127; n >>= 7, f.size++) *take(1) = (uint8_t)(n | 128);
    *take(1) = (uint8_t)n;
    return f;
}

static fields number(unsigned field, int64_t n) {
    return JOIN(varint(field << 3), varint((uint64_t)n));
}
static fields nested(unsigned field, fields f) {
    return JOIN(varint(field << 3 | 2), varint(f.size), f);
}
static fields text(unsigned field, const char *s) {
    return nested(field, (fields){(const uint8_t *)s, strlen(s)});
}

/* With `inner`, each word is that field of a message of its own. */
static fields words(unsigned field, unsigned inner, const char *all) {
    if (!*all) return NO_FIELDS;
    fields word = {(const uint8_t *)all, strcspn(all, " ")};
    const char *rest = all + word.size + (all[word.size] == ' ');
    return JOIN(nested(field, inner ? nested(inner, word) : word), words(field, inner, rest));
}

fields with_int(const char *name, int64_t value) {
    return nested(5, JOIN(text(1, name), number(3, value), number(20, 2)));
}
fields with_graph(const char *name, fields graph) {
    return nested(5, JOIN(text(1, name), nested(6, graph), number(20, 5)));
}

static fields node_body(const char *outputs, const char *op, const char *inputs) {
    return JOIN(words(1, 0, inputs), words(2, 0, outputs), text(4, op),
                text(7, islower(*op) ? "own" : ""));
}

fields a_node(const char *outputs, const char *op, const char *inputs, fields attributes) {
    return nested(1, JOIN(node_body(outputs, op, inputs), attributes));
}

fields an_input(const char *name, gy_dtype dtype, gy_shape shape) {
    fields dims = NO_FIELDS;
    for (int64_t i = 0; i < shape.rank; i++)
        dims = JOIN(dims,
                    nested(1, shape.dims[i] == GY_ANY ? text(2, "n") : number(1, shape.dims[i])));
    return nested(11, JOIN(text(1, name), nested(2, nested(1, JOIN(number(1, type_numbers[dtype]),
                                                                   nested(2, dims))))));
}

fields untyped_inputs(const char *names) { return words(11, 1, names); }
fields untyped_outputs(const char *names) { return words(12, 1, names); }

fields an_initializer(const char *name, gy_tensor x) {
    fields dims = NO_FIELDS,
           data = {x.data, (size_t)(gy_shape_count(x.shape) * gy_dtype_size(x.dtype))};
    for (int64_t i = 0; i < x.shape.rank; i++) dims = JOIN(dims, number(1, x.shape.dims[i]));
    return nested(5, JOIN(dims, number(2, type_numbers[x.dtype]), text(8, name), nested(9, data)));
}

fields a_function(const char *name, const char *op) {
    return nested(25, JOIN(text(1, name), text(4, "x"), text(5, "y"),
                           nested(7, node_body("y", op, "x")), nested(9, number(2, 18)),
                           text(10, "own")));
}

fields a_model(fields graph) {
    return JOIN(number(1, 8), nested(7, graph), nested(8, number(2, 18)));
}
