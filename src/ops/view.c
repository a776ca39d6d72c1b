/* Views: ops that only choose and rearrange the elements of their first operand. */
#include <inttypes.h>
#include <string.h>

#include "ops/ops.h"

static ir_value *emit_view(ir_graph *g, const op_def *op, const ir_attrs *attrs, ir_value *x,
                           ir_type type) {
    type.dtype = x->type.dtype;
    return IR_EMIT(g, op, attrs, &type, x);
}

static type_text shape_text(const ir_type *type) { return shape_name(type_shape(type)); }

/* The reference kernel of a view. */
static bool copy_out(const op_call *c) {
    op_layout l = dense_layout(&c->in->shape);
    c->node->op->rearrange(c, &l);
    const gy_shape *shape = &c->out.shape;
    int64_t size = gy_dtype_size(c->out.dtype), at[GY_MAX_RANK] = {0}, from = l.offset;
    for (int64_t i = 0, n = tensor_count(&c->out); i < n; i++) {
        memcpy((char *)c->out.data + i * size, (const char *)c->in->data + from * size,
               (size_t)size);
        for (int64_t axis = shape->rank - 1; axis >= 0; axis--) {
            from += l.strides[axis];
            if (++at[axis] < shape->dims[axis]) break;
            from -= l.strides[axis] * at[axis];
            at[axis] = 0;
        }
    }
    return true;
}

/* ---- reshape and refine */

static bool copy_eval(const op_call *c) {
    memcpy(c->out.data, c->in->data, (size_t)tensor_bytes(&c->out));
    return true;
}

/* Elements that are out of order can only gain and lose axes of size 1. */
static bool reshape_layout(const op_call *c, op_layout *l) {
    const gy_shape *from = &c->in->shape, *to = &c->out.shape;
    op_layout dense = dense_layout(from), result = dense_layout(to);
    bool is_dense = true;
    for (int i = 0; i < from->rank; i++)
        is_dense = is_dense && (from->dims[i] == 1 || l->strides[i] == dense.strides[i]);
    for (int i = 0, source = 0; !is_dense && i < to->rank; i++) {
        if (to->dims[i] == 1) continue;
        while (source < from->rank && from->dims[source] == 1) source++;
        if (source == from->rank || from->dims[source] != to->dims[i]) return false;
        result.strides[i] = l->strides[source++];
    }
    result.offset = l->offset;
    *l = result;
    return true;
}

#if EXPORTABLE
static bool reshape_check(const op_call *c) {
    return tensor_count(c->in) == tensor_count(&c->out) ||
           error_set(c->error, GY_INVALID, "%s cannot be reshaped to %s",
                     shape_name(c->in->shape).text, shape_name(c->out.shape).text);
}
#endif

static bool reshape_is_safe(const ir_node *node) {
    return same_count(&node->operands[0]->type, &node->results->type);
}

static ir_value *reshape_vjp(vjp *v, int operand) {
    return ir_reshape(v->g, v->dy, vjp_type(v, operand));
}

static ir_type leading(ir_type type, int rank) {
    type.rank = rank;
    return type;
}

/* An axis goes to the one that has as many elements in front of it. Several can, if some have size
   1; then it is the first that agrees with it in having that size or not. */
static axis_use reshape_axis(const ir_node *node, int operand, int axis) {
    const ir_type *from = &node->operands[operand]->type, *to = &node->results->type;
    ir_type before = leading(*from, axis);
    int ones = 0; /* right in front of a size of 1, which must go to other axes */
    while (dim_is(from->dims[axis], 1) && ones < axis && dim_is(from->dims[axis - ones - 1], 1))
        ones++;
    for (int i = 0; i < to->rank; i++) {
        ir_type ahead = leading(*to, i);
        if (dim_is(from->dims[axis], 1) != dim_is(to->dims[i], 1) || !same_count(&before, &ahead) ||
            ones-- > 0)
            continue;
        return (axis_use){dim_same(from->dims[axis], to->dims[i]) ? AXIS_KEPT : AXIS_REGROUPED, i};
    }
    return (axis_use){AXIS_MIXED};
}

const op_def op_reshape = {"reshape",
                           OP_PERMUTES,
                           .kind = KIND_VIEW,
                           .linear = FIRST,
                           .axis = reshape_axis,
                           .batch = batch_map,
                           OP_CHECK(reshape_check),
                           .is_safe = reshape_is_safe,
                           .eval = copy_eval,
                           .rearrange = reshape_layout,
                           .vjp = reshape_vjp};

ir_value *ir_reshape(ir_graph *g, ir_value *x, ir_type type) {
    if (type_same_shape(&x->type, &type)) return x;
    if (type_is_static(&x->type) && type_is_static(&type) && !same_count(&x->type, &type))
        return ir_fail(g, "%s cannot be reshaped to %s", shape_text(&x->type).text,
                       shape_text(&type).text);
    return emit_view(g, &op_reshape, NULL, x, type);
}

ir_value *ir_expand(ir_graph *g, ir_value *x, int axis) {
    if (x->type.rank == GY_MAX_RANK) return ir_fail(g, "a tensor has at most %d axes", GY_MAX_RANK);
    return ir_reshape(g, x, type_insert(x->type, axis, dim_fixed(1)));
}

ir_value *ir_squeeze(ir_graph *g, ir_value *x, int axis) {
    x = ir_refine(g, x, type_with(x->type, axis, dim_fixed(1)));
    return ir_reshape(g, x, type_remove(x->type, axis));
}

#if EXPORTABLE
static bool refine_check(const op_call *c) {
    for (int i = 0; i < c->out.shape.rank; i++)
        if (c->in->shape.dims[i] != c->out.shape.dims[i])
            return error_set(c->error, GY_INVALID, "sizes differ: got shape %s where %s is needed",
                             shape_name(c->in->shape).text, shape_name(c->out.shape).text);
    return true;
}
#endif

static bool refine_is_safe(const ir_node *node) {
    return type_same_shape(&node->operands[0]->type, &node->results->type);
}

static ir_value *refine_vjp(vjp *v, int operand) {
    return ir_refine(v->g, v->dy, vjp_type(v, operand));
}

/* With attrs.flag, the check is made even if nothing reads the result. */
const op_def op_refine = {"ensure_shape",
                          .kind = KIND_VIEW,
                          .linear = FIRST,
                          .axis = keeps_axes,
                          .batch = batch_map,
                          OP_CHECK(refine_check),
                          .is_safe = refine_is_safe,
                          .eval = copy_eval,
                          .rearrange = reshape_layout,
                          .vjp = refine_vjp};

ir_value *ir_refine(ir_graph *g, ir_value *x, ir_type type) {
    if (type_same_shape(&x->type, &type)) return x;
    if (types_conflict(&x->type, &type))
        return ir_fail(g, "got shape %s where %s is needed", shape_text(&x->type).text,
                       shape_text(&type).text);
    return emit_view(g, &op_refine, NULL, x, type);
}

const op_def op_partition = {"partition",        .kind = KIND_VIEW, .linear = FIRST,
                             .axis = keeps_axes, .eval = copy_eval, .rearrange = reshape_layout,
                             .vjp = refine_vjp};

/* ---- broadcast: adds leading axes, and stretches those of size 1 */

static bool broadcast_layout(const op_call *c, op_layout *l) {
    op_layout result = {l->offset};
    int64_t added = c->out.shape.rank - c->in->shape.rank;
    for (int i = 0; i < c->in->shape.rank; i++)
        result.strides[added + i] = c->in->shape.dims[i] == 1 ? 0 : l->strides[i];
    *l = result;
    return true;
}

static ir_value *broadcast_vjp(vjp *v, int operand) {
    const ir_type *in = &v->node->operands[operand]->type, *out = &v->node->results->type;
    unsigned axes = 0;
    for (int i = 0, added = out->rank - in->rank; i < out->rank; i++)
        if (i < added || dim_is(in->dims[i - added], 1)) axes |= 1U << i;
    return ir_reshape(v->g, ir_reduce(v->g, &op_sum, v->dy, axes), vjp_type(v, operand));
}

static axis_use broadcast_axis(const ir_node *node, int operand, int axis) {
    const ir_type *from = &node->operands[operand]->type, *to = &node->results->type;
    int shown = axis + to->rank - from->rank;
    return (axis_use){dim_same(from->dims[axis], to->dims[shown]) ? AXIS_KEPT : AXIS_MIXED, shown};
}

static ir_value *broadcast_batch(ir_graph *g, const ir_node *node, const ir_type *type,
                                 ir_value **in) {
    ir_value *x = batched_operand(g, node, type, in, 0);
    while (x->type.rank < type->rank && !ir_failed(g)) x = ir_expand(g, x, 1);
    return ir_broadcast(g, x, *type);
}

const op_def op_broadcast = {"broadcast",
                             OP_REPEATS,
                             .kind = KIND_VIEW,
                             .linear = FIRST,
                             .axis = broadcast_axis,
                             .batch = broadcast_batch,
                             .eval = copy_out,
                             .rearrange = broadcast_layout,
                             .vjp = broadcast_vjp};

bool broadcast_shapes(ir_type *shape, const ir_type *other) {
    ir_type result = *shape;
    while (result.rank < other->rank) result = type_insert(result, 0, dim_fixed(1));
    for (int i = 0; i < other->rank; i++) {
        ir_dim *own = &result.dims[result.rank - other->rank + i], dim = other->dims[i];
        if (dim_is(dim, 1)) continue;
        if (!dim_is(*own, 1) && dims_conflict(*own, dim)) return false;
        *own = dim_is(*own, 1) ? dim : dim_preferred(*own, dim);
    }
    *shape = result;
    return true;
}

ir_value *ir_broadcast(ir_graph *g, ir_value *x, ir_type type) {
    int added = type.rank - x->type.rank;
    ir_type kept = x->type;
    for (int i = 0; added >= 0 && i < kept.rank; i++)
        if (!dim_is(kept.dims[i], 1)) kept.dims[i] = type.dims[added + i];
    if (added < 0 || types_conflict(&x->type, &kept))
        return ir_fail(g, "%s cannot be broadcast to %s", shape_text(&x->type).text,
                       shape_text(&type).text);
    x = ir_refine(g, x, kept);
    return type_same_shape(&kept, &type) ? x : emit_view(g, &op_broadcast, NULL, x, type);
}

ir_value *ir_zeros(ir_graph *g, ir_type type) {
    return type.depth ? ir_empty_list(g, &type)
                      : ir_broadcast(g, ir_number(g, type.dtype, 0), type);
}

ir_value *ir_unbroadcast(ir_value *x) {
    while (ir_is(x, &op_broadcast) && x->node->operand_count) x = ir_operand(x, 0);
    return x;
}

bool ir_is_filled(ir_value *x, double number) {
    x = ir_unbroadcast(x);
    return x->data && !x->type.depth && type_count(&x->type) == 1 &&
           number_get(x->type.dtype, x->data, 0) == number;
}

/* ---- transpose: axis i of the result is axis order[i] of the operand */

static bool transpose_layout(const op_call *c, op_layout *l) {
    op_layout in = *l;
    for (int i = 0; i < c->out.shape.rank; i++) l->strides[i] = in.strides[c->node->attrs.order[i]];
    return true;
}

static ir_value *transpose_vjp(vjp *v, int operand) {
    uint8_t inverse[GY_MAX_RANK] = {0};
    for (int i = 0; i < v->node->operands[operand]->type.rank; i++)
        inverse[v->node->attrs.order[i]] = (uint8_t)i;
    return ir_transpose(v->g, v->dy, inverse);
}

static axis_use transpose_axis(const ir_node *node, int operand, int axis) {
    (void)operand;
    int shown = 0;
    while (node->attrs.order[shown] != axis) shown++;
    return (axis_use){AXIS_KEPT, shown};
}

static ir_value *transpose_batch(ir_graph *g, const ir_node *node, const ir_type *type,
                                 ir_value **in) {
    uint8_t order[GY_MAX_RANK] = {0};
    for (int i = 1; i < type->rank; i++) order[i] = node->attrs.order[i - 1] + 1;
    return ir_transpose(g, batched_operand(g, node, type, in, 0), order);
}

const op_def op_transpose = {"transpose",
                             OP_PERMUTES,
                             .kind = KIND_VIEW,
                             .linear = FIRST,
                             .axis = transpose_axis,
                             .batch = transpose_batch,
                             .eval = copy_out,
                             .rearrange = transpose_layout,
                             .vjp = transpose_vjp};

ir_value *ir_transpose(ir_graph *g, ir_value *x, const uint8_t *order) {
    ir_attrs attrs = {0};
    ir_type type = x->type;
    bool moves = false;
    for (int i = 0; i < type.rank; i++) {
        attrs.order[i] = order[i];
        type.dims[i] = x->type.dims[order[i]];
        moves = moves || order[i] != i;
    }
    return moves ? emit_view(g, &op_transpose, &attrs, x, type) : x;
}

ir_value *ir_move_axis(ir_graph *g, ir_value *x, int from, int to) {
    uint8_t order[GY_MAX_RANK] = {0};
    for (int i = 0, next = 0; i < x->type.rank; i++) {
        if (next == from) next++;
        order[i] = (uint8_t)(i == to ? from : next++);
    }
    return ir_failed(g) ? &g->poison : ir_transpose(g, x, order);
}

/* ---- reverse */

static bool reverse_layout(const op_call *c, op_layout *l) {
    int axis = c->node->attrs.axis;
    l->offset += (c->in->shape.dims[axis] - 1) * l->strides[axis];
    l->strides[axis] = -l->strides[axis];
    return true;
}

static ir_value *reverse_vjp(vjp *v, int operand) {
    (void)operand;
    return ir_reverse(v->g, v->dy, v->node->attrs.axis);
}

const op_def op_reverse = {"reverse",
                           .kind = KIND_VIEW,
                           .linear = FIRST,
                           .axis = moves_own_axis,
                           .batch = batch_along_axis,
                           .eval = copy_out,
                           .rearrange = reverse_layout,
                           .vjp = reverse_vjp};

ir_value *ir_reverse(ir_graph *g, ir_value *x, int axis) {
    return emit_view(g, &op_reverse, ATTRS(.axis = axis), x, x->type);
}

/* ---- slice */

#if EXPORTABLE
static bool range_fits(int64_t start, int64_t count, int64_t size, error *e) {
    return (start >= 0 && start <= size && count <= size - start) ||
           error_set(e, GY_OUT_OF_RANGE,
                     "%" PRId64 " entries from %" PRId64 " on are out of range for size %" PRId64,
                     count, start, size);
}

bool check_range(const op_call *c, const gy_shape *part) {
    int axis = c->node->attrs.axis;
    return range_fits(tensor_int(&c->in[1]), part->dims[axis], c->in->shape.dims[axis], c->error);
}

static bool slice_check(const op_call *c) { return check_range(c, &c->out.shape); }
#endif

static bool is_capped_at(ir_dim count, ir_dim size) {
    const ir_value *n = count.of && ir_is(count.of, &op_as_size) ? ir_operand(count.of, 0) : NULL;
    for (int i = 0; n && ir_is(n, &op_minimum) && i < 2; i++)
        if (dim_same(ir_dim_of(ir_operand(n, i)), size)) return true;
    return dim_same(count, size);
}

bool range_is_safe(const ir_node *node, const ir_type *part) {
    ir_dim count = part->dims[node->attrs.axis];
    ir_dim size = node->operands[0]->type.dims[node->attrs.axis];
    const int64_t *start = node->operands[1]->data;
    if (!start || *start < 0) return false;
    if (*start == 0 && is_capped_at(count, size)) return true;
    return !count.of && !size.of && count.n <= size.n - *start;
}

static bool slice_is_safe(const ir_node *node) {
    return node->attrs.flag || range_is_safe(node, &node->results->type);
}

static bool slice_layout(const op_call *c, op_layout *l) {
    l->offset += tensor_int(&c->in[1]) * l->strides[c->node->attrs.axis];
    return true;
}

static ir_value *slice_vjp(vjp *v, int operand) {
    (void)operand;
    v->piece = (op_piece){PIECE_SLICE, v->node->attrs.axis, vjp_in(v, 1)};
    return v->dy;
}

/* The start must be the same for all entries. */
static ir_value *slice_batch(ir_graph *g, const ir_node *node, const ir_type *type, ir_value **in) {
    int axis = node->attrs.axis + 1;
    return ir_slice(g, batched_operand(g, node, type, in, 0), axis, in[1], type->dims[axis]);
}

const op_def op_slice = {"slice",
                         OP_INDEXES,
                         .kind = KIND_VIEW,
                         .linear = FIRST,
                         .axis = moves_own_axis,
                         .batch = slice_batch,
                         OP_CHECK(slice_check),
                         .eval = copy_out,
                         .rearrange = slice_layout,
                         .vjp = slice_vjp,
                         .is_safe = slice_is_safe};

ir_value *ir_slice(ir_graph *g, ir_value *x, int axis, ir_value *start, ir_dim count) {
    if (ir_failed(g)) return &g->poison;
    ir_dim size = x->type.dims[axis];
    if (ir_is_filled(start, 0) && dim_same(count, size)) return x;
    error e = {0};
    if (!g->eager && start->data && !count.of && !size.of &&
        !range_fits(*(int64_t *)start->data, count.n, size.n, &e))
        return ir_fail_with(g, e.status, "%s", e.message);
    ir_type type = type_with(x->type, axis, count);
    return IR_EMIT(g, &op_slice, ATTRS(.axis = axis), &type, x, start);
}

ir_value *ir_part(ir_graph *g, ir_value *x, int axis, ir_value *start, ir_dim count) {
    ir_type type = type_with(x->type, axis, count);
    return IR_EMIT(g, &op_slice, ATTRS(.axis = axis, .flag = true), &type, x, start);
}

ir_value *ir_entry_at(ir_graph *g, ir_value *x, ir_value *index) {
    return ir_squeeze(g, ir_slice(g, x, 0, index, dim_fixed(1)), 0);
}
