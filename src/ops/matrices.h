/* What the kernels, rows and builders of linalg.c and qr_eigh.c have in common. */
#ifndef GYRE_OPS_MATRICES_H
#define GYRE_OPS_MATRICES_H

#include <math.h>

#include "ops/ops.h"

/* ---- For kernels */

#if EXPORTABLE
/* A matrix that may be transposed, or part of a wider one. */
typedef struct matrix {
    const double *data;
    int64_t n, row_stride, column_stride;
} matrix;

static inline void swap_rows(double *x, int64_t stride, int64_t count, int64_t i, int64_t j) {
    for (int64_t c = 0; c < count; c++) {
        double held = x[i * stride + c];
        x[i * stride + c] = x[j * stride + c];
        x[j * stride + c] = held;
    }
}

/* Matrix i of an operand or of the result. */
static inline double *matrix_at(const gy_tensor *x, int64_t i) {
    return (double *)x->data + i * shape_product(&x->shape, x->shape.rank - 2, x->shape.rank);
}

static inline int64_t rows_of(const gy_tensor *x) { return x->shape.dims[x->shape.rank - 2]; }
static inline int64_t columns_of(const gy_tensor *x) { return x->shape.dims[x->shape.rank - 1]; }

static inline int64_t batch_size(const op_call *c) {
    return tensor_count(&c->out) ? shape_product(&c->out.shape, 0, c->out.shape.rank - 2) : 0;
}

static inline void give_nan(const op_call *c, int64_t i) {
    for (double *x = matrix_at(&c->out, i); x < matrix_at(&c->out, i + 1); x++) *x = NAN;
}
#endif

/* Subtracts multiples of `count` rows from x[k], in their order. The factors are the first row of
   `factors`. */
void subtract_rows(double *x, int64_t k, matrix factors, const double *rows, int64_t stride,
                   int64_t count);

/* ---- For rows and builders */

static inline axis_use mixes_matrices(const ir_node *node, int operand, int axis) {
    return (axis_use){axis < node->operands[operand]->type.rank - 2 ? AXIS_KEPT : AXIS_MIXED, axis};
}

#define BY_MATRIX .axis = mixes_matrices, .batch = batch_map

/* [n, n]: compare(column, row). */
static inline ir_value *triangle(ir_graph *g, const op_def *compare, ir_dim n) {
    ir_value *positions = ir_iota(g, n);
    return ir_binary(g, compare, positions, ir_expand(g, positions, 1));
}

static inline ir_dim order_of(const ir_value *a) {
    return a->type.rank < 2 ? dim_fixed(0) : a->type.dims[a->type.rank - 2];
}

/* The symmetric matrices that have the lower triangles of a. */
static inline ir_value *mirrored(ir_graph *g, ir_value *a) {
    if (ir_failed(g)) return &g->poison;
    return ir_where(g, triangle(g, &op_less_equal, order_of(a)), a, ir_swap_last(g, a));
}

static inline ir_type with_sizes(ir_type type, ir_dim rows, ir_dim columns) {
    return type_with(type_with(type, type.rank - 2, rows), type.rank - 1, columns);
}

static inline ir_value *widened(ir_graph *g, ir_value *a) {
    if (!dtype_is_float(a->type.dtype))
        return ir_fail(g, "%s does not hold floats", type_name(&a->type).text);
    return ir_cast(g, a, GY_F64);
}

#endif
