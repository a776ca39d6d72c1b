/* Evaluates nodes, and manages the memory of eager ones. An eager node counts its references, and
   is freed with the last one.

   Eager values share counted buffers (base/buffer.h), so a view is only strides, which the fast
   kernels read as they are (fast.h). With the context's option `reference_kernels`, each op runs
   its own plain kernel instead. Tests use that as their reference: tests/random on small generated
   programs that use every op, and tests/loops on generated loops that are large enough for the
   passes to act. */
#ifndef GYRE_IR_EAGER_H
#define GYRE_IR_EAGER_H

#include "base/buffer.h"
#include "ir/op.h"

/* Evaluates a node whose operands have dense data into `out`, with its reference kernel. */
bool ir_evaluate(ir_graph *g, const ir_node *node, void *out, error *e);

/* Memory for an eager node, zeroed. The graph holds its one reference until `ir_drain`. */
ir_node *eager_allocate(ir_graph *g, size_t size, int result_count);

/* Gives a new node's results their data: a copy of `constant` if that is not NULL. */
void eager_finish(ir_graph *g, ir_node *node, const void *constant);

/* A constant whose elements lie in that buffer, from `first` on. */
ir_value *eager_constant(ir_graph *g, const ir_type *type, shared_buffer *b, void *first,
                         op_layout layout);

/* Returns a new buffer, or NULL after failing the graph. */
shared_buffer *eager_buffer(ir_graph *g, int64_t bytes);

/* The strides of x's elements, which start at `x->data`. */
op_layout eager_layout(const ir_value *x);

/* The value as a dense tensor. A strided one is put in order first, which may fail the graph. */
gy_tensor eager_tensor(ir_graph *g, ir_value *x);

/* Returns a value that can be kept after the graph is gone. That is x itself, unless its buffer is
   only lent, is mostly unused or holds a broadcast; then it is a copy. */
ir_value *eager_lasting(ir_graph *g, ir_value *x);

/* These do nothing for NULL, for poison and in a graph that is not eager. */
ir_value *ir_retain(ir_graph *g, ir_value *x);
void ir_release(ir_graph *g, ir_value *x);

/* Drops the graph's references to the nodes made since `g->fresh` was `mark`. */
void ir_drain(ir_graph *g, const ir_node *mark);

#endif
