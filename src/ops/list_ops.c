/* Lists. An unwritten slot is zero, so the empty list is a list's zero, and a list's cotangent is
   a list that holds only the slots which were read. */
#include <inttypes.h>
#include <string.h>

#include "ops/ops.h"

#if EXPORTABLE
static list *list_in(const op_call *c, int operand) { return *(list **)c->in[operand].data; }
static int64_t index_in(const op_call *c) { return tensor_int(&c->in[1]); }

static bool has_shape(const op_call *c, const gy_tensor *element, const gy_shape *shape) {
    if (!element ||
        (element->shape.rank == shape->rank &&
         !memcmp(element->shape.dims, shape->dims, (size_t)shape->rank * sizeof(int64_t))))
        return true;
    return error_set(c->error, GY_INVALID, "elements of shapes %s and %s are incompatible",
                     shape_name(element->shape).text, shape_name(*shape).text);
}

static bool index_check(const op_call *c) {
    return index_in(c) >= 0 ||
           error_set(c->error, GY_OUT_OF_RANGE, "index %" PRId64 " is negative", index_in(c));
}
#endif

/* ---- list_set(l, index, x) and list_clear(l, index) */

#if EXPORTABLE
static bool set_check(const op_call *c) {
    return index_check(c) && (!c->node->attrs.flag ||
                              has_shape(c, list_first_tensor(list_in(c, 0)), &c->in[2].shape));
}

static bool set_eval(const op_call *c) {
    bool clears = c->node->operand_count == 2;
    if (clears || c->node->results->type.depth > 1)
        return list_with_inner(c->lists, list_in(c, 0), index_in(c), clears ? NULL : list_in(c, 2),
                               (list **)c->out.data, c->error);
    return list_with_tensor(c->lists, list_in(c, 0), index_in(c), &c->in[2], (list **)c->out.data,
                            c->error);
}
#endif

static ir_value *set_vjp(vjp *v, int operand) {
    if (operand == 0) return ir_list_clear(v->g, v->dy, vjp_in(v, 1));
    return ir_list_get(v->g, v->dy, vjp_in(v, 1), vjp_type(v, operand));
}

const op_def op_list_set = {"list_set", .linear = FIRST | THIRD, OP_CHECK(set_check),
                            OP_EVAL(set_eval), .vjp = set_vjp};
static const op_def op_list_clear = {"list_clear", .linear = FIRST, OP_CHECK(index_check),
                                     OP_EVAL(set_eval), .vjp = set_vjp};

ir_value *ir_list_set(ir_graph *g, ir_value *l, ir_value *index, ir_value *x, bool uniform) {
    return IR_EMIT(g, &op_list_set, ATTRS(.flag = uniform), &l->type, l, index, x);
}

ir_value *ir_list_clear(ir_graph *g, ir_value *l, ir_value *index) {
    return IR_EMIT(g, &op_list_clear, NULL, &l->type, l, index);
}

ir_value *ir_list_overwrite(ir_graph *g, ir_value *l, ir_value *index, ir_value *x, int64_t most,
                            int loops) {
    return ir_emit(g, x ? &op_list_set : &op_list_clear, ATTRS(.n = most, .span = (int16_t)loops),
                   &l->type, (ir_value *[]){l, index, x}, x ? 3 : 2);
}

/* ---- list_get(l, index) */

#if EXPORTABLE
static bool get_check(const op_call *c) {
    return index_check(c) && (c->node->results->type.depth ||
                              has_shape(c, list_tensor(list_in(c, 0), index_in(c)), &c->out.shape));
}

static bool get_eval(const op_call *c) {
    if (c->node->results->type.depth) {
        *(list **)c->out.data = list_retain(list_inner(list_in(c, 0), index_in(c)));
        return true;
    }
    const gy_tensor *element = list_tensor(list_in(c, 0), index_in(c));
    if (element) memcpy(c->out.data, element->data, (size_t)tensor_bytes(&c->out));
    if (!element) memset(c->out.data, 0, (size_t)tensor_bytes(&c->out));
    return true;
}
#endif

static ir_value *get_vjp(vjp *v, int operand) {
    return ir_list_set(v->g, ir_zeros(v->g, vjp_type(v, operand)), vjp_in(v, 1), v->dy, false);
}

const op_def op_list_get = {"list_get", .linear = FIRST, OP_CHECK(get_check), OP_EVAL(get_eval),
                            .vjp = get_vjp};

ir_value *ir_list_get(ir_graph *g, ir_value *l, ir_value *index, ir_type type) {
    return IR_EMIT(g, &op_list_get, NULL, &type, l, index);
}

/* ---- list_size(l, index); axis -1 gives 1 if there is any tensor */

#if EXPORTABLE
static bool size_eval(const op_call *c) {
    const gy_tensor *element = list_tensor(list_in(c, 0), index_in(c));
    if (!element) element = list_first_tensor(list_in(c, 0));
    int axis = c->node->attrs.axis;
    bool has_axis = element && axis < element->shape.rank;
    *(int64_t *)c->out.data = !has_axis ? 0 : axis < 0 ? 1 : element->shape.dims[axis];
    return true;
}
#endif

const op_def op_list_size = {"list_size", OP_CHECK(index_check), OP_EVAL(size_eval)};

ir_dim ir_list_size(ir_graph *g, ir_value *l, ir_value *index, int axis) {
    return ir_dim_of(IR_EMIT(g, &op_list_size, ATTRS(.axis = axis), &index->type, l, index));
}

ir_value *ir_list_has_tensor(ir_graph *g, ir_value *l) {
    return ir_cast(g, ir_dim_value(g, ir_list_size(g, l, ir_int(g, 0), -1)), GY_BOOL);
}

/* ---- list_sum(a, b) */

#if EXPORTABLE
static bool list_sum_eval(const op_call *c) {
    return list_sum(c->lists, list_in(c, 0), list_in(c, 1), (list **)c->out.data, c->error);
}
#endif

static ir_value *sum_vjp(vjp *v, int operand) {
    (void)operand;
    return v->dy;
}

const op_def op_list_sum = {"list_sum", .linear = FIRST | SECOND, OP_EVAL(list_sum_eval),
                            .vjp = sum_vjp};

ir_value *ir_accumulate(ir_graph *g, ir_value *a, ir_value *b) {
    return a->type.depth ? IR_EMIT(g, &op_list_sum, NULL, &a->type, a, b) : ir_add(g, a, b);
}

/* ---- list_select(a, chosen, b), which only the pass `vmap` makes */

#if EXPORTABLE
static bool select_eval(const op_call *c) {
    return list_select(c->lists, &c->in[1], c->node->attrs.axis, list_in(c, 0), list_in(c, 2),
                       (list **)c->out.data, c->error);
}
#endif

const op_def op_list_select = {"list_select", OP_EVAL(select_eval)};

ir_value *ir_list_select(ir_graph *g, ir_value *chosen, int leading, ir_value *a, ir_value *b) {
    return IR_EMIT(g, &op_list_select, ATTRS(.axis = leading), &a->type, a, chosen, b);
}

/* ---- Joining the elements: one loop finds where each starts, and another writes them */

typedef struct joining {
    ir_value *list, *starts;
    ir_type type;
} joining;

static ir_value *find_start(ir_graph *g, ir_value *index, ir_value *starts, void *user) {
    const joining *j = user;
    ir_dim size = ir_list_size(g, j->list, index, 0);
    ir_value *end = ir_add(g, ir_entry_at(g, starts, index), ir_dim_value(g, size));
    return ir_update_slice(g, starts, 0, ir_add(g, index, ir_int(g, 1)), ir_expand(g, end, 0),
                           false);
}

static ir_value *read_element(ir_graph *g, ir_value *index, ir_value *state, void *user) {
    (void)state;
    const joining *j = user;
    return ir_list_get(g, j->list, index,
                       type_with(j->type, 0, ir_list_size(g, j->list, index, 0)));
}

static ir_value *write_element(ir_graph *g, ir_value *index, ir_value *joined, void *user) {
    const joining *j = user;
    return ir_update_slice(g, joined, 0, ir_entry_at(g, j->starts, index),
                           read_element(g, index, NULL, user), false);
}

ir_value *ir_list_concat(ir_graph *g, ir_value *l, ir_dim count, ir_type type) {
    joining j = {.list = l, .type = type};
    if (g->eager) return ir_join_eagerly(g, count.n, type, read_element, &j);
    ir_type starts = {.dtype = GY_I64, .rank = 1, .dims = {dim_add(g, count, dim_fixed(1))}};
    j.starts = ir_repeat(g, count, ir_zeros(g, starts), find_start, &j);
    type.dims[0] = dim_from(g, ir_entry_at(g, j.starts, ir_dim_value(g, count)), INT64_MAX);
    return ir_repeat(g, count, ir_zeros(g, type), write_element, &j);
}
