/* Prints a graph as text or as Graphviz, for `gy_program_print` and for debugging. */
#ifndef GYRE_IR_PRINT_H
#define GYRE_IR_PRINT_H

#include "base/text.h"
#include "ir/ir.h"

void ir_print_text(const ir_graph *g, text *out);
void ir_print_graphviz(const ir_graph *g, text *out);

#endif
