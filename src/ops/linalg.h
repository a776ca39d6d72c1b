/* Builders for linear algebra. They take float matrices with any leading axes, which broadcast. */
#ifndef GYRE_OPS_LINALG_H
#define GYRE_OPS_LINALG_H

#include "ops/ops.h"

ir_value *ir_solve(ir_graph *g, ir_value *a, ir_value *b);
ir_value *ir_triangular_solve(ir_graph *g, ir_value *a, ir_value *b, bool upper);
ir_value *ir_cholesky(ir_graph *g, ir_value *a);
ir_value *ir_log_determinant(ir_graph *g, ir_value *a, bool absolute);

/* a, which must be square in its last two axes. */
ir_value *ir_square_matrix(ir_graph *g, ir_value *a);

/* The `expand` of each primitive (linalg_scalars.c). */
ir_value *expand_triangular_solve(ir_graph *g, const ir_node *node, ir_value **in);
ir_value *expand_cholesky(ir_graph *g, const ir_node *node, ir_value **in);
ir_value *expand_lu(ir_graph *g, const ir_node *node, ir_value **in);
ir_value *expand_solve(ir_graph *g, const ir_node *node, ir_value **in);
ir_value *expand_log_determinant(ir_graph *g, const ir_node *node, ir_value **in);

#endif
