/* The public ops call these to mark a replica's values with their spread (see spread.h), where the
   nodes alone do not show it. All but `mark_of` do nothing in a trace that is not marking. */
#ifndef GYRE_TRACE_MARKS_H
#define GYRE_TRACE_MARKS_H

#include "gyre/trace.h"
#include "ir/ir.h"
#include "trace/object.h"

ir_mark mark_of(ir_value *x);

/* These take the result of reducing x along the axes whose bits are set, and return it marked. */
ir_value *mark_sum(ir_graph *g, ir_value *sum, ir_value *x, unsigned axes);
ir_value *mark_mean(ir_graph *g, ir_value *mean, ir_value *x, unsigned axes);

/* The same for a product, as the user gave its operands, and for the gradient of y by x. */
ir_value *mark_product(ir_graph *g, ir_value *product, ir_value *a, ir_value *b);
ir_value *mark_gradient(ir_graph *g, ir_value *gradient, ir_value *y, ir_value *x);

/* If a loop scans `xs` along the rows of the batch, then the x of a trip is one row, and the
   stacked ys have the rows again. `first` and `last` are the state before and after the loop. */
void mark_trip(gy_trace *t, object *xs, object *x);
void mark_loop(gy_trace *t, object *xs, object *first, object *last, object *ys);

/* These are in counts.c. Each returns its value, marked by what it has of the number of rows: a new
   constant, a size as a scalar, and a tensor whose shape the program has chosen. */
ir_value *mark_constant(gy_trace *t, ir_value *x);
ir_value *mark_size(gy_trace *t, ir_value *size);
ir_value *mark_sizes(gy_trace *t, ir_value *x);

#endif
