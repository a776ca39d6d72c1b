/* Products of matrices and tensors. */
#include "import/folding.h"
#include "import/node.h"

static gy_value mat_mul(node *n) { return gy_matmul(operand(n, 0), operand(n, 1)); }

static gy_value right_factor(node *n, const void *user) {
    (void)user;
    return gy_transpose(operand(n, 1), NULL);
}

static gy_value gemm(node *n) {
    check_rank(n, 1, 2, 2);
    bool transposes = int_attribute(n, "transA", 0) && operand_rank(n, 0) > 1;
    gy_value a = transposes ? gy_transpose(operand(n, 0), NULL) : operand(n, 0);
    gy_value b = int_attribute(n, "transB", 0) ? precomputed(n, OPERAND(1), right_factor, NULL)
                                               : operand(n, 1);
    gy_value y = times(gy_matmul(a, b), float_attribute(n, "alpha", 1));
    double beta = float_attribute(n, "beta", 1);
    if (!has_operand(n, 2) || beta == 0) return y;
    gy_value c = times(operand(n, 2), beta);
    gy_dtype dtype =
        gy_dtype_of(y) == gy_dtype_of(c) ? gy_dtype_of(y) : GY_F64; /* of scaled integers */
    return gy_add(gy_cast(y, dtype), gy_cast(c, dtype));
}

static gy_value einsum(node *n) {
    gy_value *factors = NODE_NEW(n, gy_value, n->input_count);
    for (int64_t i = 0; factors && i < n->input_count; i++) factors[i] = operand(n, i);
    return gy_einsum(text_attribute(n, "equation", ""), gy_tuple(n->t, factors, n->input_count));
}

/* Each row goes through each matrix that it chooses. A map keeps only one row's matrices in memory.
 */
static gy_value multiply_by_chosen(gy_trace *t, gy_value row, void *matrices) {
    (void)t;
    return gy_matmul(gy_at(row, 0), gy_gather(*(gy_value *)matrices, 0, gy_at(row, 1)));
}

static gy_value grouped_mat_mul(node *n) {
    check_rank(n, 0, 2, 2);
    check_rank(n, 1, 3, 3);
    check_rank(n, 2, 2, 2);
    gy_value matrices = int_attribute(n, "transB", 0) ? right_factor(n, NULL) : operand(n, 1);
    gy_value y = gy_map(n->t, multiply_by_chosen, GY_TUPLE(n->t, operand(n, 0), operand(n, 2)),
                        &matrices, NULL);
    return has_operand(n, 3) ? gy_add(y, gy_gather(operand(n, 3), 0, operand(n, 2))) : y;
}

const op product_ops[] = {
    {"MatMul", mat_mul, 2, 2},
    {"Gemm", gemm, 2, 3, "alpha beta transA transB"},
    {"Einsum", einsum, 1, MANY, "equation"},
    {"GroupedMatMul", grouped_mat_mul, 3, 4, "transB"},
    {0},
};
