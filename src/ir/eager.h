/* Evaluating nodes with the reference kernels, and the lifetime of eager ones. */
#ifndef GYRE_IR_EAGER_H
#define GYRE_IR_EAGER_H

#include "ir/op.h"

/* Evaluates a node whose operands have data into `out`. */
bool ir_evaluate(ir_graph *g, const ir_node *node, void *out, error *e);

/* Memory for an eager node, zeroed. The graph holds its one reference until `ir_drain`. */
ir_node *eager_allocate(ir_graph *g, size_t size);

/* Gives a new node's results their data: a copy of `constant` if that is not NULL. */
void eager_finish(ir_graph *g, ir_node *node, const void *constant);

/* These do nothing for NULL, for poison and in a graph that is not eager. */
ir_value *ir_retain(ir_graph *g, ir_value *x);
void ir_release(ir_graph *g, ir_value *x);

/* Drops the graph's references to the nodes made since `g->fresh` was `mark`. */
void ir_drain(ir_graph *g, const ir_node *mark);

#endif
