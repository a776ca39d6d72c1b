/* The nodes that only lead to a commit and cannot fail are late: a plan puts them last, and only
   they write a variable in place. That makes a step a transaction without a copy of the weights. */
#ifndef GYRE_PASSES_LATE_H
#define GYRE_PASSES_LATE_H

#include "ir/ir.h"

/* Whether each value is late, by id, given how often each is used. NULL on failure. */
const bool *find_late(const ir_graph *g, const int *uses, arena *a);

/* The position of the region's last commit, or -1. */
int find_commit(const ir_region *region);

#endif
