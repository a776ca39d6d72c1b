/* Holds the rows of the ops that the IR itself makes, runs any op's reference kernel, and has the
   helpers that kernels and gradient rules share. */
#include "ir/op.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

const op_def op_constant = {.name = "constant"};
const op_def op_loop = {.name = "loop"};
const op_def op_case = {.name = "case"};

#if EXPORTABLE
int64_t shape_product(const gy_shape *shape, int64_t from, int64_t to) {
    int64_t count = 1;
    for (int64_t i = from; i < to; i++) count = size_mul(count, shape->dims[i]);
    return count;
}

double number_get(gy_dtype dtype, const void *data, int64_t i) {
    switch (dtype) {
    case GY_F32: return ((const float *)data)[i];
    case GY_F64: return ((const double *)data)[i];
    case GY_I32: return ((const int32_t *)data)[i];
    case GY_I64: return (double)((const int64_t *)data)[i];
    default: return ((const uint8_t *)data)[i];
    }
}

/* Whether x has an infinity among the elements that a map or a fold read for element i of y. Those
   of a fold lie along the axes in which x and y differ. */
static bool has_infinity_behind(const gy_tensor *x, const gy_tensor *y, int64_t i) {
    int64_t count = tensor_count(x), folded = count / tensor_count(y), inner = 1;
    if (count && !folded) folded = 1; /* x is repeated along leading axes that it lacks */
    for (int64_t axis = y->shape.rank - 1; folded > 1 && x->shape.dims[axis] == y->shape.dims[axis];
         axis--)
        inner *= y->shape.dims[axis];
    for (int64_t k = 0; k < folded; k++)
        if (isinf(number_get(x->dtype, x->data,
                             ((i / inner * folded + k) * inner + i % inner) % count)))
            return true;
    return false;
}

static bool operand_has_infinity(const op_call *c, int64_t i) {
    for (const gy_tensor *x = c->in + 1; x < c->in + c->node->operand_count; x++) {
        if (c->node->attrs.flag && has_infinity_behind(x, c->in, i)) return true;
        for (int64_t k = c->node->attrs.flag ? 0 : tensor_count(x); k > 0; k--)
            if (isinf(number_get(x->dtype, x->data, k - 1))) return true;
    }
    return false;
}

/* check_finite(y, the float operands of the op that computed y), whose name is the payload. An
   infinity in y is fine if the op was given one, as it is by a mask. The flag is set for a map or
   a fold, where it must lie behind that very element. attrs.n is set if the op read y from a list,
   whose elements were checked as they were made. */
static bool check_finite(const op_call *c) {
    int64_t i = 0, count = tensor_count(c->in);
    for (bool allows_all = c->node->attrs.n; i < count; i++) {
        double y = number_get(c->in->dtype, c->in->data, i);
        if (isfinite(y)) continue;
        if (isnan(y) || !(allows_all || operand_has_infinity(c, i))) break;
        allows_all = allows_all || !c->node->attrs.flag;
    }
    if (i == count) return true;
    const char *op = (const char *)c->node->attrs.payload, *call = c->node->origin.subject;
    error_set(c->error, GY_CHECK_FAILED, "%s computed %s at element %" PRId64, op,
              isnan(number_get(c->in->dtype, c->in->data, i)) ? "NaN" : "infinity", i);
    if (call && strcmp(call, op) != 0) error_prepend(c->error, call);
    return false;
}
#endif

const op_def op_check_finite = {
    .name = "check_numerics", .flags = OP_EFFECT, OP_CHECK(check_finite)};

op_layout dense_layout(const gy_shape *shape) {
    op_layout l = {0};
    int64_t stride = 1;
    for (int64_t i = shape->rank - 1; i >= 0; stride = size_mul(stride, shape->dims[i--]))
        l.strides[i] = stride;
    return l;
}

ir_value *vjp_in(vjp *v, int operand) { return v->primal(v->frame, v->node->operands[operand]); }

ir_value *vjp_out(vjp *v) { return v->primal(v->frame, v->node->results); }

ir_type vjp_type(vjp *v, int operand) {
    ir_type type = v->node->operands[operand]->type;
    for (int i = 0; i < type.rank; i++)
        if (type.dims[i].of) type.dims[i] = ir_dim_of(v->primal(v->frame, type.dims[i].of));
    return type;
}

bool op_can_fail(const ir_node *node) {
    return node->op->check && !(node->op->is_safe && node->op->is_safe(node));
}

bool op_run(const op_call *c) {
    const op_def *op = c->node->op;
    if (op->check && !op->check(c)) return false;
    if (op_is_elementwise(op)) {
        const void *in[3] = {0};
        for (int i = 0; i < c->node->operand_count; i++) in[i] = c->in[i].data;
        op_map_of(c->node)(tensor_count(&c->out), c->out.data, in[0], in[1], in[2]);
        return true;
    }
    if (op->flags & OP_IN_PLACE) memcpy(c->out.data, c->in->data, (size_t)tensor_bytes(c->in));
    return !op->eval || op->eval(c);
}

void number_set(gy_dtype dtype, void *data, int64_t i, double x) {
    switch (dtype) {
    case GY_F32: ((float *)data)[i] = (float)x; break;
    case GY_F64: ((double *)data)[i] = x; break;
    case GY_I32: ((int32_t *)data)[i] = (int32_t)x; break;
    case GY_I64: ((int64_t *)data)[i] = (int64_t)x; break;
    default: ((uint8_t *)data)[i] = (uint8_t)x;
    }
}
