/* Finds which values a node uses. Values keep no lists of their users, so a pass that needs to know
   walks the graph with these functions. */
#ifndef GYRE_IR_USES_H
#define GYRE_IR_USES_H

#include "ir/control.h"

typedef void (*use_fn)(void *user, const ir_value *x);

/* Each value that the node itself reads: operands and sizes, or what decides a control node's path.
   Ports and regions are left out. */
void ir_each_operand(const ir_node *node, use_fn fn, void *user);

/* The same, with all that its ports and regions read. */
void ir_each_use(const ir_node *node, use_fn fn, void *user);

/* How often each value is used, by id; NULL on failure. */
int *ir_count_uses(const ir_graph *g, arena *a);

#endif
