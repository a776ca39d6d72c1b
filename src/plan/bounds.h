/* Upper bounds, by interval arithmetic over the IR. Where there is none, they are INT64_MAX. */
#ifndef GYRE_PLAN_BOUNDS_H
#define GYRE_PLAN_BOUNDS_H

#include "plan/planner.h"

int64_t bound_of_count(planner *p, const ir_type *type);
int64_t bound_of_bytes(planner *p, const ir_type *type);

/* How often the current task can run in one step. */
int64_t bound_of_runs(planner *p);

/* How many of the writes that the current node makes to a list can be in use at once. */
int64_t bound_of_live_writes(planner *p, const ir_node *node);

/* Returns the bound, after noting the current node if there is none. */
int64_t bound_needed(planner *p, int64_t bound);

#endif
