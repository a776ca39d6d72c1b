/* Matrix products. */
#include <string.h>

#include "ops/kernel.h"

#if EXPORTABLE
/* c[m][n] += a[m][k] b[k][n], where the arithmetic is done as `As`. */
#define MULTIPLY(T, As)                                                                            \
    static void multiply_##T(int64_t m, int64_t n, int64_t k, void *out, const void *x,            \
                             const void *y) {                                                      \
        T *c = (T *)out;                                                                           \
        const T *a = (const T *)x, *b = (const T *)y;                                              \
        for (int64_t i = 0; i < m; i++)                                                            \
            for (int64_t p = 0; p < k; p++)                                                        \
                for (int64_t j = 0; j < n; j++)                                                    \
                    c[i * n + j] = (T)((As)c[i * n + j] + (As)a[i * k + p] * (As)b[p * n + j]);    \
    }
EACH_ARITHMETIC(MULTIPLY)

static bool matmul_eval(const op_call *c) {
    static void (*const kernels[])(int64_t, int64_t, int64_t, void *, const void *,
                                   const void *) = {NUMBERS(multiply)};
    int64_t rank = c->out.shape.rank, size = gy_dtype_size(c->out.dtype);
    int64_t m = c->out.shape.dims[rank - 2], n = c->out.shape.dims[rank - 1];
    int64_t k = c->in->shape.dims[rank - 1], bytes = tensor_bytes(&c->out);
    if (c->node->operand_count == 3) memcpy(c->out.data, c->in[2].data, (size_t)bytes);
    if (c->node->operand_count == 2) memset(c->out.data, 0, (size_t)bytes);
    for (int64_t i = 0; i * m * n * size < bytes; i++)
        kernels[c->out.dtype](m, n, k, (char *)c->out.data + i * m * n * size,
                              (const char *)c->in[0].data + i * m * k * size,
                              (const char *)c->in[1].data + i * k * n * size);
    return true;
}
#endif

ir_value *ir_swap_last(ir_graph *g, ir_value *x) {
    return ir_move_axis(g, x, x->type.rank - 1, x->type.rank - 2);
}

static ir_value *matmul_vjp(vjp *v, int operand) {
    ir_value *other = ir_swap_last(v->g, vjp_in(v, 1 - operand));
    return operand == 0 ? ir_matmul(v->g, v->dy, other) : ir_matmul(v->g, other, v->dy);
}

static axis_use matmul_axis(const ir_node *node, int operand, int axis) {
    bool inner = operand < 2 && axis == node->results->type.rank - 1 - operand;
    return (axis_use){inner ? AXIS_FOLDED : AXIS_KEPT, axis};
}

static ir_value *matmul_batch(ir_graph *g, const ir_node *node, const ir_type *type,
                              ir_value **in) {
    (void)node, (void)type;
    return ir_matmul(g, in[0], in[1]);
}

const op_def op_matmul = {"matmul",
                          OP_BILINEAR,
                          KIND_PRODUCT,
                          .linear = FIRST | SECOND,
                          .axis = matmul_axis,
                          .batch = matmul_batch,
                          OP_EVAL(matmul_eval),
                          .vjp = matmul_vjp};
const op_def op_pack = {"pack"};

static ir_type with_matrix(ir_type batch, ir_dim rows, ir_dim columns) {
    batch = type_insert(batch, batch.rank, rows);
    return type_insert(batch, batch.rank, columns);
}

ir_value *ir_matmul(ir_graph *g, ir_value *a, ir_value *b) {
    if (ir_failed(g)) return &g->poison;
    ir_type left = a->type, right = b->type;
    left.rank -= 2;
    right.rank -= 2;
    ir_dim m = left.dims[left.rank], n = right.dims[right.rank + 1];
    ir_dim k = dim_preferred(left.dims[left.rank + 1], right.dims[right.rank]);
    ir_type batch = left;
    const char *fault = NULL;
    if (!broadcast_shapes(&batch, &right)) fault = "leading sizes differ";
    if (dims_conflict(left.dims[left.rank + 1], right.dims[right.rank]))
        fault = "inner sizes differ";
    if (left.dtype != right.dtype || left.dtype == GY_BOOL) fault = "they need one numeric type";
    if (fault)
        return ir_fail(g, "%s by %s: %s", type_name(&a->type).text, type_name(&b->type).text,
                       fault);

    a = ir_refine(g, a, with_matrix(left, m, k));
    b = ir_refine(g, b, with_matrix(right, k, n));
    ir_type type = with_matrix(batch, m, n);
    if (left.rank && !right.rank) { /* one tall product beats many short ones */
        ir_dim rows = dim_product(g, &type, 0, type.rank - 1);
        a = ir_reshape(g, a, with_matrix(right, rows, k));
        return ir_reshape(g, ir_matmul(g, a, b), type);
    }
    a = ir_broadcast(g, a, with_matrix(batch, m, k));
    b = ir_broadcast(g, b, with_matrix(batch, k, n));
    return IR_EMIT(g, &op_matmul, NULL, &type, a, b);
}
