/* Builders for linear algebra. They take float matrices with any leading axes, which broadcast. */
#ifndef GYRE_OPS_LINALG_H
#define GYRE_OPS_LINALG_H

#include "ops/ops.h"

ir_value *ir_solve(ir_graph *g, ir_value *a, ir_value *b);
ir_value *ir_triangular_solve(ir_graph *g, ir_value *a, ir_value *b, bool upper);
ir_value *ir_cholesky(ir_graph *g, ir_value *a);
ir_value *ir_log_determinant(ir_graph *g, ir_value *a, bool absolute);
ir_value *ir_inverse(ir_graph *g, ir_value *a);
ir_value *ir_exponential(ir_graph *g, ir_value *a); /* in linalg_exponential.c */

/* The two results of a factorisation: q and r, or the values and the vectors. */
typedef struct factor_pair {
    ir_value *first, *second;
} factor_pair;

factor_pair ir_qr(ir_graph *g, ir_value *a);
factor_pair ir_eigh(ir_graph *g, ir_value *a);

/* The identity matrix [n, n]. */
ir_value *ir_unit_matrix(ir_graph *g, gy_dtype dtype, ir_dim n);

/* A square matrix of floats, as f64. */
ir_value *ir_wide_matrix(ir_graph *g, ir_value *a);

/* a, which must be square in its last two axes. */
ir_value *ir_square_matrix(ir_graph *g, ir_value *a);

/* The `expand` of each primitive (linalg_scalars.c). */
ir_value *expand_triangular_solve(ir_graph *g, const ir_node *node, ir_value **in);
ir_value *expand_cholesky(ir_graph *g, const ir_node *node, ir_value **in);
ir_value *expand_lu(ir_graph *g, const ir_node *node, ir_value **in);
ir_value *expand_solve(ir_graph *g, const ir_node *node, ir_value **in);
ir_value *expand_log_determinant(ir_graph *g, const ir_node *node, ir_value **in);

#endif
