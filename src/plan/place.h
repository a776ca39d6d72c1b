/* Places say where a tensor's elements are. A view is only another place in the same storage. */
#ifndef GYRE_PLAN_PLACE_H
#define GYRE_PLAN_PLACE_H

#include "plan/plan.h"

typedef struct planner planner;

/* Memory that holds tensors, one after another or side by side. */
typedef struct storage {
    enum {
        STORAGE_ARENA,    /* its size is fixed */
        STORAGE_BUFFER,   /* its size is found at run time */
        STORAGE_VARIABLE, /* only late tasks write it */
        STORAGE_FOREIGN,  /* is never written: a constant, an input or a slot */
    } kind;
    int base;
    int64_t bytes;  /* of a buffer, the bound */
    bool is_local;  /* to a ROWS step, so that each thread has its own */
    int64_t guess;  /* of a buffer, its likely bytes, so that it can reuse one of a like size */
    int busy_until; /* the last use of anything that it holds now */
    int start, end; /* when it needs its memory */
    int variable;   /* its place among those of the plan */
    VEC(step *) allocators; /* the steps that name a buffer */
} storage;

typedef struct place {
    storage *storage;
    strided at;
} place;

/* Of any value that has been computed, even one in a slot. */
place place_of(planner *p, const ir_value *x);

/* The place, for a step that is about to use it. */
strided touch(planner *p, place at);

/* Says that x is there from now on. */
void settle(planner *p, const ir_value *x, place at);

place place_dense(planner *p, storage *s, int base, int64_t offset, const ir_type *type);
place place_new(planner *p, const ir_type *type);
place place_of_variable(planner *p, struct gy_var *var);
storage *storage_new(planner *p, bool fixed_size, int64_t bytes);
void storage_allocate(planner *p, storage *s, int bytes, int64_t bound, bool keeps);

bool place_is_dense(planner *p, place at, const ir_type *type);
bool place_same(place a, place b, const ir_type *type);

/* The place `start` entries further along an axis, and that of entry `index` of the first. */
place place_advance(planner *p, place at, const ir_type *type, int axis, int start);
place place_entry(planner *p, place at, const ir_type *type, int index);

/* x's place, or that of a copy if it is not dense. */
place dense_place_of(planner *p, const ir_value *x);

/* That of a view's result. It copies the operand only if no strides can show the view. */
place place_of_view(planner *p, const ir_node *node);

/* Gives all storage its memory, once every step has been made. */
void assign_memory(planner *p);

#endif
