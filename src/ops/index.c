/* Ops that join tensors, or read and write them by position. */
#include <inttypes.h>
#include <string.h>

#include "ops/kernel.h"

#if EXPORTABLE
#define ADD_INTO(T, As)                                                                            \
    static void add_into_##T(int64_t n, void *to, const void *from) {                              \
        for (int64_t i = 0; i < n; i++)                                                            \
            ((T *)to)[i] = (T)((As)((T *)to)[i] + (As)((const T *)from)[i]);                       \
    }
EACH_ARITHMETIC(ADD_INTO)

static void add_or_copy(gy_dtype dtype, bool add, int64_t n, char *to, const char *from) {
    static void (*const kernels[])(int64_t, void *, const void *) = {ALL_TYPES(add_into)};
    if (add) kernels[dtype](n, to, from);
    if (!add) memcpy(to, from, (size_t)(n * gy_dtype_size(dtype)));
}

/* Writes `part` into the result, from `start` on along the node's axis. */
static void write_part(const op_call *c, const gy_tensor *part, int64_t start, bool add) {
    const gy_shape *shape = &c->out.shape;
    int axis = c->node->attrs.axis;
    int64_t inner = shape_product(shape, axis + 1, shape->rank), size = gy_dtype_size(part->dtype);
    int64_t run = part->shape.dims[axis] * inner;
    for (int64_t o = 0, outer = run ? shape_product(shape, 0, axis) : 0; o < outer; o++)
        add_or_copy(part->dtype, add, run,
                    (char *)c->out.data + (o * shape->dims[axis] + start) * inner * size,
                    (const char *)part->data + o * run * size);
}
#endif

/* Whether x could be joined to `type` along the axis; fails the graph if not. */
static bool joins(ir_graph *g, const ir_type *type, const ir_value *x, int axis) {
    ir_type other = type_with(x->type, axis, type->dims[axis]);
    if (x->type.dtype == type->dtype && !types_conflict(type, &other)) return true;
    ir_fail(g, "%s and %s must agree on all but axis %d", type_name(type).text,
            type_name(&x->type).text, axis);
    return false;
}

static ir_value *refine_but(ir_graph *g, ir_value *x, const ir_type *type, int axis) {
    return ir_refine(g, x, type_with(*type, axis, x->type.dims[axis]));
}

/* ---- concat */

static bool concat_eval(const op_call *c) {
    int64_t start = 0;
    for (int i = 0; i < c->node->operand_count; i++) {
        write_part(c, &c->in[i], start, false);
        start += c->in[i].shape.dims[c->node->attrs.axis];
    }
    return true;
}

static ir_value *concat_vjp(vjp *v, int operand) {
    int axis = v->node->attrs.axis;
    ir_dim start = dim_fixed(0);
    for (int i = 0; i < operand; i++) {
        ir_dim size = v->node->operands[i]->type.dims[axis];
        start = dim_add(v->g, start, size.of ? vjp_type(v, i).dims[axis] : size);
    }
    return ir_slice(v->g, v->dy, axis, ir_dim_value(v->g, start), vjp_type(v, operand).dims[axis]);
}

const op_def op_concat = {"concat",
                          .kind = KIND_JOIN,
                          .linear = EVERY_OPERAND,
                          .axis = moves_own_axis,
                          .batch = batch_along_axis,
                          .eval = concat_eval,
                          .vjp = concat_vjp};

/* Finding one part's place takes as long as there are parts, so a long join is made of short ones.
 */
enum { MAX_PARTS = 128 };

ir_value *ir_concat(ir_graph *g, ir_value *const *parts, int count, int axis) {
    if (count == 1) return parts[0];
    ir_value *fitted[MAX_PARTS];
    if (count > MAX_PARTS) {
        int each = (count - 1) / MAX_PARTS + 1, groups = 0;
        for (int p = 0; p < count; p += each)
            fitted[groups++] = ir_concat(g, parts + p, (int)size_min(each, count - p), axis);
        return ir_concat(g, fitted, groups, axis);
    }
    ir_type type = parts[0]->type;
    ir_dim total = dim_fixed(0);
    for (int p = 0; p < count; p++) {
        if (!joins(g, &type, parts[p], axis)) return &g->poison;
        for (int i = 0; i < type.rank; i++)
            if (i != axis) type.dims[i] = dim_preferred(type.dims[i], parts[p]->type.dims[i]);
        total = dim_add(g, total, parts[p]->type.dims[axis]);
    }
    type.dims[axis] = total;
    for (int p = 0; p < count; p++) fitted[p] = refine_but(g, parts[p], &type, axis);
    return ir_emit(g, &op_concat, ATTRS(.axis = axis), &type, fitted, count);
}

/* ---- update_slice(x, start, update), which adds instead of replacing if its flag is set. A pass
   sets attrs.span where it knows that the update fits. */

#if EXPORTABLE
static bool update_check(const op_call *c) { return check_range(c, &c->in[2].shape); }

static bool update_eval(const op_call *c) {
    write_part(c, &c->in[2], tensor_int(&c->in[1]), c->node->attrs.flag);
    return true;
}
#endif

static bool update_is_safe(const ir_node *node) {
    return node->attrs.span || range_is_safe(node, &node->operands[2]->type);
}

static ir_value *update_vjp(vjp *v, int operand) {
    const ir_attrs *a = &v->node->attrs;
    if (operand == 0 && a->flag) return v->dy;
    ir_type part = vjp_type(v, 2);
    if (operand == 2) return ir_slice(v->g, v->dy, a->axis, vjp_in(v, 1), part.dims[a->axis]);
    return ir_update_slice(v->g, v->dy, a->axis, vjp_in(v, 1), ir_zeros(v->g, part), false);
}

static axis_use update_axis(const ir_node *node, int operand, int axis) {
    return (operand ? moves_own_axis : keeps_axes)(node, operand, axis);
}

const op_def op_update_slice = {
    "update_slice",          OP_IN_PLACE | OP_INDEXES, KIND_SCATTER,
    .linear = FIRST | THIRD, .axis = update_axis,      OP_CHECK(update_check),
    OP_EVAL(update_eval),    .vjp = update_vjp,        .is_safe = update_is_safe};

ir_value *ir_update_slice(ir_graph *g, ir_value *x, int axis, ir_value *start, ir_value *update,
                          bool add) {
    if (!joins(g, &x->type, update, axis)) return &g->poison;
    return IR_EMIT(g, &op_update_slice, ATTRS(.axis = axis, .flag = add), &x->type, x, start,
                   refine_but(g, update, &x->type, axis));
}

/* ---- gather(x, indices) and scatter_add(x, indices, updates); attrs.span is the batch rank */

#if EXPORTABLE
/* The first attrs.n axes of the indices count the trips of loops that the node was lifted from. */
static bool indices_check(const op_call *c) {
    const gy_shape *shape = &c->in[1].shape;
    const int64_t *indices = (const int64_t *)c->in[1].data,
                  size = c->in->shape.dims[c->node->attrs.axis];
    int64_t i = 0, count = tensor_count(&c->in[1]);
    uint64_t signs = 0; /* this form runs on vectors */
    for (int64_t k = 0; k < count; k++)
        signs |= (uint64_t)indices[k] | ((uint64_t)size - 1 - (uint64_t)indices[k]);
    if (!(signs >> 63)) return true;
    while (indices[i] >= 0 && indices[i] < size) i++;
    error_set(c->error, GY_OUT_OF_RANGE, "index %" PRId64 " is out of range for size %" PRId64,
              indices[i], size);
    for (int axis = 0; axis < c->node->attrs.n; axis++)
        error_name_trip(c->error, false,
                        i / shape_product(shape, axis + 1, shape->rank) % shape->dims[axis]);
    return false;
}

/* Rows of a large table are far apart, so each is asked for while earlier ones are being moved. */
enum { AHEAD = 8 };

static void prefetch_row(const char *row, int64_t bytes) {
    for (int64_t at = 0; at < size_min(bytes, 512); at += MEMORY_ALIGNMENT)
        __builtin_prefetch(row + at);
}

/* Moves rows between `table`, which is like operand 0, and `picked`, which is like a gather. */
static void move_rows(const op_call *c, char *table, char *picked, bool scatter) {
    const gy_shape *shape = &c->in->shape;
    int axis = c->node->attrs.axis, batch = c->node->attrs.span;
    int64_t batches = shape_product(shape, 0, batch), outer = shape_product(shape, batch, axis);
    int64_t count = shape_product(&c->in[1].shape, batch, c->in[1].shape.rank);
    int64_t inner = shape_product(shape, axis + 1, shape->rank);
    int64_t row = inner * gy_dtype_size(c->in->dtype);
    const int64_t *indices = (const int64_t *)c->in[1].data;
    for (int64_t b = 0; row && count && b < batches; b++, indices += count)
        for (int64_t o = 0; o < outer; o++, table += shape->dims[axis] * row)
            for (int64_t k = 0; k < count; k++, picked += row) {
                char *entry = table + indices[k] * row;
                if (k + AHEAD < count) prefetch_row(table + indices[k + AHEAD] * row, row);
                if (scatter) add_or_copy(c->in->dtype, true, inner, entry, picked);
                if (!scatter) memcpy(picked, entry, (size_t)row);
            }
}

static bool gather_eval(const op_call *c) {
    move_rows(c, (char *)c->in->data, (char *)c->out.data, false);
    return true;
}
#endif

/* A pass sets the flag where it knows that the positions are in range. */
static bool indices_are_safe(const ir_node *node) { return node->attrs.flag; }

static ir_value *gather_vjp(vjp *v, int operand) {
    ir_graph *g = v->g;
    const ir_attrs *a = &v->node->attrs;
    ir_type type = vjp_type(v, operand);
    ir_value *indices = vjp_in(v, 1);
    if (a->span) return ir_scatter_add(g, ir_zeros(g, type), a->axis, a->span, indices, v->dy);
    ir_dim count = dim_product(g, &indices->type, 0, indices->type.rank);
    v->piece = (op_piece){a->axis ? PIECE_ENTRIES : PIECE_ROWS, a->axis,
                          ir_reshape(g, indices, (ir_type){.rank = 1, .dims = {count}})};
    return ir_reshape(g, v->dy, type_with(type, a->axis, count));
}

static axis_use gather_axis(const ir_node *node, int operand, int axis) {
    const ir_attrs *a = &node->attrs;
    if (operand == 1)
        return (axis_use){AXIS_KEPT, axis < a->span ? axis : axis - a->span + a->axis};
    if (axis == a->axis) return (axis_use){AXIS_MIXED};
    return (axis_use){AXIS_KEPT, axis < a->axis ? axis : axis + axes_gained(node)};
}

/* Rows of one table need only more indices. */
static ir_value *gather_batch(ir_graph *g, const ir_node *node, const ir_type *type,
                              ir_value **in) {
    ir_attrs attrs = node->attrs;
    attrs.n++;
    if (attrs.axis || in[0]->type.rank > node->operands[0]->type.rank) {
        in[0] = batched_operand(g, node, type, in, 0);
        attrs.axis++;
        attrs.span++;
    }
    return IR_EMIT(g, node->op, &attrs, type, in[0], batched_operand(g, node, type, in, 1));
}

const op_def op_gather = {"gather",
                          OP_INDEXES,
                          .kind = KIND_GATHER,
                          .linear = FIRST,
                          .axis = gather_axis,
                          .batch = gather_batch,
                          OP_CHECK(indices_check),
                          OP_EVAL(gather_eval),
                          .is_safe = indices_are_safe,
                          .vjp = gather_vjp};

/* Fits the indices' batch axes to x, and gives the type of the gather. */
static ir_type gathered_type(ir_graph *g, const ir_value *x, int axis, int batch,
                             ir_value **indices) {
    ir_type fitted = (*indices)->type, type = type_remove(x->type, axis);
    if (type.rank + fitted.rank - batch > GY_MAX_RANK)
        ir_fail(g, "the result would have more than %d axes", GY_MAX_RANK);
    for (int i = 0; i < batch; i++) fitted.dims[i] = x->type.dims[i];
    for (int i = batch; i < fitted.rank; i++)
        type = type_insert(type, axis + i - batch, fitted.dims[i]);
    *indices = ir_refine(g, *indices, fitted);
    return type;
}

ir_value *ir_gather(ir_graph *g, ir_value *x, int axis, int batch, ir_value *indices) {
    if (ir_failed(g)) return &g->poison;
    ir_type type = gathered_type(g, x, axis, batch, &indices);
    return IR_EMIT(g, &op_gather, ATTRS(.axis = axis, .span = (int16_t)batch), &type, x, indices);
}

/* A gather of zeros makes the check. */
ir_value *ir_checked_positions(ir_graph *g, ir_value *positions, ir_dim size, int64_t trip_axes) {
    ir_value *zeros = ir_zeros(g, (ir_type){GY_I64, 1, .dims = {size}});
    return ir_add(
        g, positions,
        IR_EMIT(g, &op_gather, ATTRS(.n = trip_axes), &positions->type, zeros, positions));
}

ir_value *ir_take(ir_graph *g, ir_value *x, int axis, ir_value *positions) {
    if (ir_failed(g)) return &g->poison;
    ir_type type = gathered_type(g, x, axis, 0, &positions);
    return IR_EMIT(g, &op_gather, ATTRS(.axis = axis, .flag = true), &type, x, positions);
}

#if EXPORTABLE
static bool scatter_eval(const op_call *c) {
    move_rows(c, (char *)c->out.data, (char *)c->in[2].data, true);
    return true;
}
#endif

static ir_value *scatter_vjp(vjp *v, int operand) {
    if (operand == 0) return v->dy;
    return ir_gather(v->g, v->dy, v->node->attrs.axis, v->node->attrs.span, vjp_in(v, 1));
}

static axis_use scatter_axis(const ir_node *node, int operand, int axis) {
    const ir_attrs *a = &node->attrs;
    if (operand == 0 || axis < (operand == 1 ? a->span : a->axis))
        return (axis_use){AXIS_KEPT, axis};
    bool trails = operand == 2 && axis - axes_gained(node) > a->axis;
    return (axis_use){trails ? AXIS_KEPT : AXIS_MIXED, axis - axes_gained(node)};
}

const op_def op_scatter_add = {
    "scatter_add",           OP_IN_PLACE | OP_INDEXES,    KIND_SCATTER,
    .linear = FIRST | THIRD, .axis = scatter_axis,        OP_CHECK(indices_check),
    OP_EVAL(scatter_eval),   .is_safe = indices_are_safe, .vjp = scatter_vjp};

ir_value *ir_scatter_add(ir_graph *g, ir_value *x, int axis, int batch, ir_value *indices,
                         ir_value *updates) {
    if (ir_failed(g)) return &g->poison;
    if (x->type.dtype != updates->type.dtype || x->type.dtype == GY_BOOL)
        return ir_fail(g, "%s cannot be added to %s", type_name(&updates->type).text,
                       type_name(&x->type).text);
    updates = ir_broadcast(g, updates, gathered_type(g, x, axis, batch, &indices));
    return IR_EMIT(g, &op_scatter_add, ATTRS(.axis = axis, .span = (int16_t)batch), &x->type, x,
                   indices, updates);
}

/* ---- put(x, indices, updates), which only the pass `vmap` makes */

#if EXPORTABLE
static bool put_eval(const op_call *c) {
    const gy_shape *shape = &c->in->shape;
    int axis = c->node->attrs.axis, batch = c->node->attrs.span;
    int64_t count = shape_product(&c->in[1].shape, batch, c->in[1].shape.rank);
    int64_t row = shape_product(shape, axis + 1, shape->rank) * gy_dtype_size(c->in->dtype);
    int64_t outer = shape_product(shape, batch, axis), tables = shape_product(shape, 0, axis);
    for (int64_t t = 0; row && count && t < tables; t++) {
        const int64_t *indices = (const int64_t *)c->in[1].data + t / outer * count;
        for (int64_t k = 0; k < count; k++)
            if (indices[k] >= 0)
                memcpy((char *)c->out.data + (t * shape->dims[axis] + indices[k]) * row,
                       (const char *)c->in[2].data + (t * count + k) * row, (size_t)row);
    }
    return true;
}
#endif

const op_def op_put = {"put", OP_IN_PLACE, OP_EVAL(put_eval)};

/* ---- iota */

#if EXPORTABLE
static bool iota_eval(const op_call *c) {
    for (int64_t i = 0; i < c->out.shape.dims[0]; i++) ((int64_t *)c->out.data)[i] = i;
    return true;
}
#endif

const op_def op_iota = {"iota", OP_EVAL(iota_eval)};

ir_value *ir_iota(ir_graph *g, ir_dim count) {
    return ir_emit(g, &op_iota, NULL, &(ir_type){.dtype = GY_I64, .rank = 1, .dims = {count}}, NULL,
                   0);
}
