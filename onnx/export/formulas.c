/* Implements the formulas. Some take a detour, where onnxruntime lacks an op for a type. */
#include "export/formulas.h"

/* ---- Elementwise */

ox_tensor *ox_add(ox_tensor *a, ox_tensor *b) {
    int64_t m, n, sum;
    if (ox_is_int(a, &m) && ox_is_int(b, &n) && !__builtin_add_overflow(m, n, &sum))
        return ox_int(a->draft, sum);
    return ox_is_int(a, &m) && m == 0 ? b : ox_binary("Add", a, b);
}

ox_tensor *ox_mul(ox_tensor *a, ox_tensor *b) {
    int64_t m, n, product;
    if (ox_is_int(a, &m) && ox_is_int(b, &n) && !__builtin_mul_overflow(m, n, &product))
        return ox_int(a->draft, product);
    return ox_is_int(a, &m) && m == 1 ? b : ox_binary("Mul", a, b);
}

ox_tensor *ox_where(ox_tensor *condition, ox_tensor *a, ox_tensor *b) {
    if (a->dtype == GY_BOOL) return ox_or(ox_and(condition, a), ox_and(ox_not(condition), b));
    return OX_NODE("Where", a->dtype, NULL, condition, a, b);
}

static bool loses_nothing(gy_dtype from, gy_dtype to) {
    return from == GY_BOOL || (from == GY_U8 && to != GY_BOOL) ||
           (from == GY_I32 && to == GY_I64) || (from == GY_F32 && to == GY_F64);
}

/* onnxruntime would remove a cast there and back by itself, but then forgets the inner graphs that
   read its result. */
ox_tensor *ox_cast(ox_tensor *x, gy_dtype dtype) {
    if (x->dtype == dtype) return x;
    if (x->narrow && x->narrow->dtype == dtype) return x->narrow;
    ox_tensor *from = x->narrow ? x->narrow : x;
    ox_tensor *y = OX_NODE("Cast", dtype, OX_WITH({"to", ox_element_type(dtype)}), from);
    if (loses_nothing(from->dtype, dtype)) y->narrow = from;
    return y;
}

ox_tensor *ox_widened(ox_tensor *x) {
    return x->dtype == GY_U8 || x->dtype == GY_BOOL ? ox_cast(x, GY_I32) : x;
}

/* ---- Shapes */

static ox_tensor *as_vector(ox_tensor *scalar) {
    int64_t n;
    if (ox_is_int(scalar, &n)) return OX_INTS(scalar->draft, n);
    if (!scalar->as_vector || !ox_is_visible(scalar->as_vector))
        scalar->as_vector = ox_unsqueeze(scalar, 0);
    return scalar->as_vector;
}

ox_tensor *ox_vector(ox_draft *d, ox_tensor *const *entries, int64_t count) {
    int64_t numbers[GY_MAX_RANK], known = 0;
    while (known < count && ox_is_int(entries[known], &numbers[known])) known++;
    if (known >= count) return ox_constant(d, (gy_tensor){GY_I64, GY_SHAPE(count), numbers});
    ox_tensor *parts[GY_MAX_RANK];
    for (int64_t i = 0; i < count; i++) parts[i] = as_vector(entries[i]);
    return ox_concat(0, parts, count);
}

/* Without `allowzero`, a size of 0 would mean the operand's size. */
ox_tensor *ox_reshape(ox_tensor *x, ox_tensor *shape) {
    return OX_NODE("Reshape", x->dtype, OX_WITH({"allowzero", 1}), x, shape);
}

ox_tensor *ox_flatten(ox_tensor *x) { return ox_binary("Reshape", x, OX_INTS(x->draft, -1)); }

ox_tensor *ox_unsqueeze(ox_tensor *x, int64_t axis) {
    return ox_binary("Unsqueeze", x, OX_INTS(x->draft, axis));
}

ox_tensor *ox_transpose(ox_tensor *x, gy_shape order) {
    return OX_NODE("Transpose", x->dtype, OX_WITH({"perm", .numbers = order}), x);
}

static bool may_hold_zero(const ox_tensor *shape) {
    for (int64_t i = 0; shape->data && i < shape->shape.dims[0]; i++)
        if (((const int64_t *)shape->data)[i] == 0) return true;
    return !shape->data;
}

/* onnxruntime drops an Expand that only takes sizes from 1 to 0, once it has worked out the shape.
   It keeps one that adds an axis, as that of a scalar does. */
ox_tensor *ox_expand(ox_tensor *x, ox_tensor *shape) {
    if (!may_hold_zero(shape) || ox_is_number(x, &(double){0}))
        return ox_binary("Expand", x, shape);
    ox_tensor *nested = ox_binary("Expand", x, OX_CONCAT(0, OX_INTS(x->draft, 1), shape));
    return ox_binary("Squeeze", nested, OX_INTS(x->draft, 0));
}

ox_tensor *ox_filled(ox_tensor *scalar, ox_tensor *count) {
    return ox_expand(scalar, as_vector(count));
}

ox_tensor *ox_iota(ox_tensor *count) {
    return OX_NODE("Range", GY_I64, NULL, ox_like(count, 0), count, ox_like(count, 1));
}

/* ---- Along an axis */

ox_tensor *ox_slice(ox_tensor *x, int64_t axis, ox_tensor *start, ox_tensor *end) {
    ox_draft *d = x->draft;
    ox_tensor *starts = start ? as_vector(start) : OX_INTS(d, 0);
    ox_tensor *ends = end ? as_vector(end) : OX_INTS(d, INT64_MAX);
    return OX_NODE("Slice", x->dtype, NULL, x, starts, ends, OX_INTS(d, axis));
}

ox_tensor *ox_reverse(ox_tensor *x, int64_t axis) {
    ox_draft *d = x->draft;
    return OX_NODE("Slice", x->dtype, NULL, x, OX_INTS(d, -1), OX_INTS(d, -INT64_MAX),
                   OX_INTS(d, axis), OX_INTS(d, -1));
}

ox_tensor *ox_gather(ox_tensor *x, int64_t axis, ox_tensor *indices) {
    return OX_NODE("Gather", x->dtype, OX_WITH({"axis", axis}), x, indices);
}

ox_tensor *ox_gather_elements(ox_tensor *x, int64_t axis, ox_tensor *indices) {
    return OX_NODE("GatherElements", x->dtype, OX_WITH({"axis", axis}), x, indices);
}

ox_tensor *ox_concat(int64_t axis, ox_tensor **parts, int64_t count) {
    if (count == 1) return parts[0];
    return ox_emit("Concat", parts[0]->dtype, OX_WITH({"axis", axis}), parts, count);
}

ox_tensor *ox_reduce(const char *op, ox_tensor *x, int64_t axis, int64_t span) {
    int64_t axes[GY_MAX_RANK];
    for (int64_t i = 0; i < span; i++) axes[i] = axis + i;
    return ox_binary(op, x, ox_constant(x->draft, (gy_tensor){GY_I64, GY_SHAPE(span), axes}));
}

ox_tensor *ox_total(ox_tensor *x) {
    return OX_NODE("ReduceSum", x->dtype, OX_WITH({"keepdims", 0}), x);
}

ox_tensor *ox_argmax(ox_tensor *x, int64_t axis) {
    return OX_NODE("ArgMax", GY_I64, OX_WITH({"axis", axis}), x);
}

/* ---- Checks */

/* ONNX has no op that asserts, but it is an error to gather beyond the end. So the number of faults
   is used as an index into a vector of one zero. */
void ox_forbid(ox_tensor *fault, const char *message) {
    ox_draft *d = fault->draft;
    ox_tensor *inputs[] = {OX_INTS(d, 0), ox_total(ox_cast(fault, GY_I64))};
    ox_tensor *zero = ox_tensor_new(d, GY_I64);
    ox_append(d, (ox_node){"Gather", message, inputs, &zero, 2, 1});
    ox_note_checks(zero);
}

void ox_note_checks(ox_tensor *checked) {
    if (!checked) return;
    ox_graph *g = checked->draft->graph;
    g->checked = g->checked ? ox_add(g->checked, checked) : checked;
}
