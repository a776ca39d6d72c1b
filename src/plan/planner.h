/* What the stages of planning share. Nodes are first ordered and fused into tasks; then the last
   use of each value is found; then tasks become steps; then storage gets its memory.

   Fusion follows these rules:
   1. A view only changes how memory is addressed. A reshape that strides cannot express is a copy
      (place.c).
   2. A map or a gather joins the nest that reads it at the same index, and is stored only if others
      read it too. Short folds and scatters over that box join as well (schedule.c).
   3. A slice or transpose of a map is applied to the map's operands instead, as is a slice of a
      product (passes/follow.c).
   4. A result is computed straight into the concat, carry, stack or variable that needs it, or else
      over an operand that is no longer used (destination.c).
   5. The gradient of a slice or a gather adds into the cotangent's buffer, which is zeroed at most
      once.
   6. Neighbouring nests, products and loops with the same independent rows share a ROWS step, which
      runs its block on each part of those rows, in any order or all at once.

   Fusion never repeats work across a broadcast, a fold never joins the nest that reads it, and
   nothing is fused across a loop, a case or an effect. Only an addend is fused into a product. */
#ifndef GYRE_PLAN_PLANNER_H
#define GYRE_PLAN_PLANNER_H

#include "plan/place.h"
#include "plan/schedule.h"

/* Where a value would best be computed, to save a copy. */
typedef struct wish {
    enum { WISH_NONE, WISH_CARRY, WISH_PORT, WISH_PART, WISH_RESHAPE, WISH_VARIABLE } kind;
    const ir_value *as; /* a carry's parameter, a port's result, a concat, or a reshape */
    int part;
    struct gy_var *var;
} wish;

typedef struct fact {
    task *task;
    int stretch;  /* of an elementwise node: counts the control nodes and effects before it */
    bool follows; /* it is fused when its one reader is */
    int laziness; /* the length of the chain of views, or of followers, that ends here */

    const ir_value *root; /* what it is a view of, or itself */
    int defined, last_use;
    bool escapes; /* is used outside its own task */
    wish wish;
    bool granted;

    int slot; /* of a scalar or a list; 0 until it has one */
    place place;
    place
        part; /* of a stack or a part, the current one; of a late node's operand, its dense copy */
    int address; /* the slot that points to a constant */
    struct interval {
        int64_t low, high;
        bool known;
    } interval;
} fact;

struct planner {
    plan *plan;
    plan_options options;
    arena *scratch;
    fact *facts; /* these three by id */
    const int *uses;
    const bool *is_late;
    VEC(const task *) commits;

    /* Where lowering stands. */
    const task *task;
    const ir_region *region;
    int now;
    VEC(const task *) loops;
    step *outer, **end; /* the step whose block is being made, and the link for its next one */
    bool is_in_rows;

    map constants, arithmetic, variables;
    VEC(storage *) storages;
    storage foreign;
    int64_t list_sums, largest_element;
};

static inline bool planner_failed(const planner *p) { return p->scratch->error->status != GY_OK; }
static inline fact *fact_of(const planner *p, const ir_value *x) { return &p->facts[x->id]; }

#endif
