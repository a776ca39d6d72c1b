/* Traces a choice among branches, for the public conds and for the row-wise one. */
#ifndef GYRE_TRACE_BRANCH_H
#define GYRE_TRACE_BRANCH_H

#include "trace/object.h"

/* A NULL branch, which only a compiled trace can take, gives zeros like the first one's result. */
object *trace_branches(gy_trace *t, ir_value *selector, const gy_fn *fns, int count,
                       object *operand, void *user);

#endif
