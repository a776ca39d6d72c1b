/* Works out the layout of a stack of elements, and copies and pads elements into one. */
#include "data/stack.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "data/cursor.h"
#include "data/dataset.h"
#include "data/tensor.h"

static gy_shape with_first_axis(int64_t size, const gy_shape *row) {
    gy_shape shape = {row->rank + 1, {size}};
    memcpy(shape.dims + 1, row->dims, (size_t)row->rank * sizeof(int64_t));
    return shape;
}

bool stack_declare(stack_stage *s, int64_t size, bool exact, error *e) {
    const layout *rows = &s->base.inputs[0]->layout;
    layout *l = &s->base.layout;
    *l = (layout){.nones = rows->nones, .symbols = rows->symbols};
    int64_t first = exact ? size : layout_new_symbol(l);
    FOR_EACH (const gy_spec, row, rows->leaves) {
        if (row->shape.rank == GY_MAX_RANK)
            return error_set(e, GY_INVALID, "\"%s\" would have more than %d axes", row->path,
                             GY_MAX_RANK);
        gy_spec leaf = {row->path, row->dtype, with_first_axis(first, &row->shape),
                        with_first_axis(size, &row->bounds)};
        if (!layout_add(l, &s->base.arena, leaf)) return false;
    }
    s->base.run = 0;
    return true;
}

static bool can_hold(gy_dtype dtype, double value) {
    if (dtype == GY_F32 || dtype == GY_F64) return true;
    double beyond = dtype == GY_I64 ? 0x1p63 : dtype == GY_I32 ? 0x1p31 : dtype == GY_U8 ? 256 : 2;
    return value >= (gy_dtype_size(dtype) == 1 ? 0 : -beyond) && value < beyond &&
           value == floor(value);
}

static bool apply_rule(stack_stage *s, const gy_pad_rule *rule, error *e) {
    layout *l = &s->base.layout;
    int number = layout_find(&s->base.inputs[0]->layout, rule->path, e);
    if (number < 0 || !check_at_least("length", rule->length, 0, e)) return false;
    gy_spec *leaf = &l->leaves.at[number];
    padding *p = &s->paddings[number];
    if (leaf->shape.rank < 2)
        return error_set(e, GY_INVALID, "\"%s\" is a scalar, and has no length", leaf->path);
    if (!can_hold(leaf->dtype, rule->fill))
        return error_set(e, GY_INVALID, "\"%s\" is %s, and cannot be filled with %g", leaf->path,
                         gy_dtype_name(leaf->dtype), rule->fill);
    number_set(leaf->dtype, &p->fill, 0, rule->fill);
    p->length = rule->length;
    if (rule->length > 0) leaf->shape.dims[1] = leaf->bounds.dims[1] = rule->length;
    if (!rule->lengths) return true;
    p->lengths = l->leaves.count;
    gy_spec lengths = {
        rule->lengths, GY_I32, {1, {leaf->shape.dims[0]}}, {1, {leaf->bounds.dims[0]}}};
    return layout_add(l, &s->base.arena, lengths);
}

bool stack_declare_padding(stack_stage *s, const gy_pad_rule *rules, int64_t count, error *e) {
    s->paddings = ARENA_NEW(&s->base.arena, padding, s->base.layout.leaves.count);
    if (!s->paddings || !check_list("rules", rules, count, e)) return false;
    for (int64_t i = 0; i < count; i++) {
        if (!rules[i].path) return error_set(e, GY_INVALID, "the path of a rule is NULL");
        for (int64_t j = 0; j < i; j++)
            if (strcmp(rules[i].path, rules[j].path) == 0)
                return error_set(e, GY_INVALID, "\"%s\" has two rules", rules[i].path);
        if (!apply_rule(s, &rules[i], e)) return false;
    }
    return true;
}

/* Finds the shape that holds this leaf of every row, and whether they all have it. */
static bool measure(const element *rows, int64_t count, int leaf, gy_shape *largest) {
    bool alike = true;
    for (int64_t i = 1; i < count; i++)
        for (int64_t axis = 0; axis < largest->rank; axis++) {
            int64_t size = rows[i].cells[leaf].tensor.shape.dims[axis];
            alike &= size == largest->dims[axis];
            largest->dims[axis] = size_max(largest->dims[axis], size);
        }
    return alike;
}

/* Fills by doubling, so that most of the work is in a few large copies. */
static void fill(char *to, int64_t bytes, const void *value, int64_t size) {
    if (bytes > 0) memcpy(to, value, (size_t)size);
    for (int64_t done = size; done < bytes; done *= 2)
        memcpy(to + done, to, (size_t)size_min(done, bytes - done));
}

static bool stack_leaf(const stack_stage *s, const element *rows, int64_t count, int leaf,
                       cell *out, const reader *r) {
    const gy_spec *spec = &s->base.spec[leaf];
    const padding *p = s->paddings ? &s->paddings[leaf] : NULL;
    gy_shape shape = rows[0].cells[leaf].tensor.shape;
    bool alike = s->base.inputs[0]->layout.symbols == 0 || measure(rows, count, leaf, &shape);
    if (!alike && !p)
        return error_set(r->error, GY_INVALID,
                         "\"%s\" differs in shape between elements, up to %s: use a padded batch",
                         spec->path, shape_name(shape).text);
    if (p && p->length > 0) {
        if (shape.dims[0] > p->length)
            return error_set(r->error, GY_OUT_OF_RANGE,
                             "\"%s\" has length %" PRId64 ", and cannot be padded to %" PRId64,
                             spec->path, shape.dims[0], p->length);
        alike &= shape.dims[0] == p->length;
        shape.dims[0] = p->length;
    }

    out->tensor.shape = with_first_axis(count, &shape);
    if (!cell_allocate(out, spec, r)) return false;
    char *to = out->tensor.data;
    int64_t bytes = bytes_from_axis(spec->dtype, &shape, 0);
    if (!alike) fill(to, count * bytes, &p->fill, gy_dtype_size(spec->dtype));
    for (int64_t i = 0; i < count; i++, to += bytes) {
        const gy_tensor *row = &rows[i].cells[leaf].tensor;
        if (alike)
            memcpy(to, row->data, (size_t)bytes);
        else
            tensor_copy_corner(to, &shape, row);
    }
    return true;
}

static bool note_lengths(const element *rows, int64_t count, int leaf, const gy_spec *spec,
                         cell *out, const reader *r) {
    out->tensor.shape.dims[0] = count;
    if (!cell_allocate(out, spec, r)) return false;
    for (int64_t i = 0; i < count; i++) {
        int64_t length = rows[i].cells[leaf].tensor.shape.dims[0];
        if (length > INT32_MAX)
            return error_set(r->error, GY_OUT_OF_RANGE, "a length in \"%s\" is too large for i32",
                             spec->path);
        ((int32_t *)out->tensor.data)[i] = (int32_t)length;
    }
    return true;
}

bool stack_rows(const stack_stage *s, const element *rows, int64_t count, cell *out,
                const reader *r) {
    for (int leaf = 0; leaf < s->base.inputs[0]->layout.leaves.count; leaf++) {
        int lengths = s->paddings ? s->paddings[leaf].lengths : 0;
        if (stack_leaf(s, rows, count, leaf, &out[leaf], r) &&
            (!lengths || note_lengths(rows, count, leaf, &s->base.spec[lengths], &out[lengths], r)))
            continue;
        error_prepend(r->error, s->base.kind->name);
        return false;
    }
    return true;
}
