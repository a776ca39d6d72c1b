/* Evaluates eager nodes with the fast kernels, on the threads of the graph's context. */
#ifndef GYRE_IR_FAST_H
#define GYRE_IR_FAST_H

#include "ir/op.h"

/* Whether `fast_evaluate` can do the node. It takes operands with any strides. */
bool fast_takes(const ir_graph *g, const ir_node *node);

/* Fills the result's memory. Only running out of memory fails it, and that fails the graph. */
void fast_evaluate(ir_graph *g, const ir_node *node);

/* Writes the elements of x to `to`, in order. */
void fast_copy(const ir_graph *g, const ir_value *x, void *to);

#endif
