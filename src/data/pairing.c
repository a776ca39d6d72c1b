/* Reads the user's fields as a nest, and fits it to what a model expects. A dict is matched by
   name, and a tuple by position. */
#include "data/pairing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "data/dataset.h"
#include "data/tensor.h"

static size_t count_digits(const char *path) { return strspn(path, "0123456789"); }

static bool starts_with_key(const char *path) {
    char after = path[count_digits(path)];
    return after != '\0' && after != '/';
}

/* The position that the whole path spells, or -1. */
static int position_of(const char *path) {
    size_t digits = count_digits(path);
    long position = digits > 0 && !path[digits] ? strtol(path, NULL, 10) : -1;
    return position < MAX_LEAVES ? (int)position : -1;
}

const char *nest_label(arena *a, const host_nest *nest, const char *path) {
    const char *label = path_join(a, nest->name, path);
    return label ? label : nest->name;
}

static bool put_in_order(arena *a, host_nest *nest) {
    int width = 0;
    for (int i = 0; i < nest->count; i++) {
        int position = position_of(nest->leaves[i].path);
        if (position < 0) return true;
        if (position >= width) width = position + 1;
    }
    gy_field *ordered = ARENA_NEW(a, gy_field, width);
    for (int i = 0; ordered && i < width; i++) {
        char number[12];
        (void)snprintf(number, sizeof number, "%d", i);
        ordered[i].path = arena_string(a, number);
    }
    for (int i = 0; ordered && i < nest->count; i++)
        ordered[position_of(nest->leaves[i].path)].tensor = nest->leaves[i].tensor;
    nest->leaves = ordered;
    nest->count = width;
    return a->error->status == GY_OK;
}

bool nest_read(arena *a, const char *name, const gy_field *fields, int64_t count, host_nest *out) {
    if (!check_list(name, fields, count, a->error)) return false;
    *out = (host_nest){name, arena_copy(a, fields, (size_t)count * sizeof *fields), (int)count};
    layout paths = {0};
    for (int i = 0; out->leaves && i < count; i++) {
        const gy_field *field = &fields[i];
        if (!layout_add_none(&paths, a, field->path) ||
            !(tensor_is_none(&field->tensor) ||
              tensor_check(&field->tensor, field->path, a->error))) {
            error_prepend(a->error, name);
            return false;
        }
        out->is_dict |= starts_with_key(field->path);
    }
    if (out->leaves && count == 1 && !*fields->path && tensor_is_none(&fields->tensor))
        out->count = 0;
    return out->leaves && put_in_order(a, out);
}

bool nest_check_count(const host_nest *nest, int count, const char *what, error *e) {
    return nest->is_dict || nest->count == 0 || nest->count == count ||
           error_set(e, GY_INVALID, "the number of arrays in %s is %d, but that of %s is %d",
                     nest->name, nest->count, what, count);
}

const gy_field *nest_partner(const host_nest *nest, const char *path, int position) {
    for (int i = 0; i < nest->count; i++)
        if (strcmp(nest->leaves[i].path, path) == 0) return &nest->leaves[i];
    return !nest->is_dict && position < nest->count ? &nest->leaves[position] : NULL;
}

static bool conform_leaf(gy_tensor *x, const gy_spec *expected, const char *label, error *e) {
    if (!type_check(expected->dtype, expected->shape.rank, label, e)) return false;
    gy_shape shape = x->shape;
    if (shape.rank == 1 && expected->shape.rank == 2) shape = GY_SHAPE(shape.dims[0], 1);
    bool fits = x->dtype == expected->dtype && shape.rank == expected->shape.rank;
    for (int64_t axis = 1; fits && axis < shape.rank; axis++)
        fits =
            expected->shape.dims[axis] == GY_ANY || expected->shape.dims[axis] == shape.dims[axis];
    if (!fits)
        return error_set(e, GY_INVALID, "\"%s\" is %s%s, but %s%s is expected", label,
                         gy_dtype_name(x->dtype), shape_name(x->shape).text,
                         gy_dtype_name(expected->dtype), shape_name(expected->shape).text);
    x->shape = shape;
    return true;
}

static bool report_missing(const host_nest *nest, const char *path, error *e) {
    error_set(e, GY_INVALID, "%s has no array for \"%s\"; it has:", nest->name, path);
    for (int i = 0; i < nest->count; i++)
        if (!tensor_is_none(&nest->leaves[i].tensor))
            error_append(e, " \"%s\"", nest->leaves[i].path);
    return false;
}

bool nest_conform(arena *a, host_nest *nest, const gy_spec *expected, int count, bool may_be_none) {
    if (count == 0 || nest->count == 0) return true;
    error *e = a->error;
    gy_field *leaves = ARENA_NEW(a, gy_field, count);
    if (!leaves || !nest_check_count(nest, count, "those expected", e)) return false;
    for (int i = 0; i < count; i++) {
        const char *path = expected[i].path;
        if (!path) return error_set(e, GY_INVALID, "an expected path of %s is NULL", nest->name);
        const gy_field *given = nest_partner(nest, path, i);
        bool is_none = given && tensor_is_none(&given->tensor);
        if (!given || (is_none && !may_be_none)) return report_missing(nest, path, e);
        leaves[i] = (gy_field){path, given->tensor};
        if (!is_none &&
            !conform_leaf(&leaves[i].tensor, &expected[i], nest_label(a, nest, path), e))
            return false;
    }
    nest->leaves = leaves;
    nest->count = count;
    return true;
}
