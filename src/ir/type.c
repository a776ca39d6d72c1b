/* Builds, compares, measures and names types. */
#include "ir/type.h"

#include <inttypes.h>
#include <stdio.h>

ir_type type_from_shape(gy_dtype dtype, gy_shape shape) {
    ir_type t = {.dtype = dtype, .rank = (int)shape.rank};
    for (int i = 0; i < t.rank; i++) t.dims[i] = dim_fixed(shape.dims[i]);
    return t;
}

ir_type type_list_of(const ir_type *element) {
    return (ir_type){.dtype = element->dtype, .depth = element->depth + 1};
}

ir_type type_with(ir_type t, int axis, ir_dim dim) {
    t.dims[axis] = dim;
    return t;
}

ir_type type_insert(ir_type t, int axis, ir_dim dim) {
    if (t.rank == GY_MAX_RANK) return t;
    for (int i = t.rank++; i > axis; i--) t.dims[i] = t.dims[i - 1];
    return type_with(t, axis, dim);
}

ir_type type_remove(ir_type t, int axis) {
    if (axis >= t.rank) return t;
    for (int i = axis + 1; i < t.rank; i++) t.dims[i - 1] = t.dims[i];
    t.rank--;
    return type_with(t, t.rank, dim_fixed(0));
}

bool type_same_shape(const ir_type *a, const ir_type *b) {
    if (a->rank != b->rank) return false;
    for (int i = 0; i < a->rank; i++)
        if (!dim_same(a->dims[i], b->dims[i])) return false;
    return true;
}

bool type_same(const ir_type *a, const ir_type *b) {
    return a->dtype == b->dtype && a->depth == b->depth && type_same_shape(a, b);
}

bool types_conflict(const ir_type *a, const ir_type *b) {
    if (a->rank != b->rank) return true;
    for (int i = 0; i < a->rank; i++)
        if (dims_conflict(a->dims[i], b->dims[i])) return true;
    return false;
}

bool type_is_static(const ir_type *t) {
    for (int i = 0; i < t->rank; i++)
        if (t->dims[i].of) return false;
    return true;
}

gy_shape type_shape(const ir_type *t) {
    gy_shape shape = {.rank = t->rank};
    for (int i = 0; i < t->rank; i++) shape.dims[i] = t->dims[i].of ? GY_ANY : t->dims[i].n;
    return shape;
}

int64_t type_count(const ir_type *t) {
    int64_t count = 1;
    for (int i = 0; i < t->rank; i++) count = size_mul(count, t->dims[i].n);
    return count;
}

static int64_t type_element_bytes(const ir_type *t) {
    return t->depth ? (int64_t)sizeof(void *) : gy_dtype_size(t->dtype);
}

int64_t type_bytes(const ir_type *t) { return size_mul(type_count(t), type_element_bytes(t)); }

static type_text name_after(const char *prefix, gy_shape shape) {
    type_text out = {{0}};
    char *at = out.text, *end = out.text + sizeof out.text;
    at += snprintf(at, (size_t)(end - at), "%s[", prefix);
    for (int i = 0; i < shape.rank && i < GY_MAX_RANK; i++) {
        if (i) *at++ = ',';
        if (shape.dims[i] < 0) *at++ = '?';
        if (shape.dims[i] >= 0) at += snprintf(at, (size_t)(end - at), "%" PRId64, shape.dims[i]);
    }
    (void)snprintf(at, (size_t)(end - at), "]");
    return out;
}

type_text shape_name(gy_shape shape) { return name_after("", shape); }

type_text type_name(const ir_type *t) {
    if (!t->depth) return name_after(gy_dtype_name(t->dtype), type_shape(t));
    type_text out = {{0}};
    (void)snprintf(out.text, sizeof out.text, "list<%s>", gy_dtype_name(t->dtype));
    return out;
}
