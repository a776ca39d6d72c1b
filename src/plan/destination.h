/* Chooses where a result goes: straight to the carry, stack, concat or variable that wants it, or
   over an operand that is no longer needed, or else to storage of its own. */
#ifndef GYRE_PLAN_DESTINATION_H
#define GYRE_PLAN_DESTINATION_H

#include "plan/planner.h"

/* What a step can write, and what it reads meanwhile. */
typedef struct writer {
    enum { WRITES_DENSE, WRITES_ENTRIES, WRITES_ROWS, WRITES_ANY } layout; /* what must be dense */
    ir_value *const *reads;
    int read_count;
    int in_place_from, in_place_to; /* the reads that the result may replace element by element */
} writer;

/* Chooses and settles the place of a result: as wished if that can be. */
place destination(planner *p, const ir_value *x, const writer *w);

/* The same for a result that is best written over `old`, one of the reads. */
place destination_over(planner *p, const ir_value *x, const writer *w, const ir_value *old);

/* Whether what is in that place is no longer needed after now, and may be overwritten. */
bool may_take(const planner *p, place at);

/* Where part `part` of a concat goes. */
place concat_part(planner *p, const ir_node *concat, int part);

/* Where the current trip's part of a loop's result goes. */
place port_part(planner *p, const ir_port *port);

#endif
