/* Makes steps and slots, and does the arithmetic on sizes and strides that places need. Equal
   constants and equal products share a slot, so the planner compares numbers by their
   slots. */
#ifndef GYRE_PLAN_SLOTS_H
#define GYRE_PLAN_SLOTS_H

#include "plan/planner.h"

/* Appends a step to the block that is being made. NULL on failure. */
step *emit(planner *p, step s);

/* The steps from here on go into that block of `owner`, until the next of these two calls. */
void enter_block(planner *p, step *owner, int number);
void leave_blocks(planner *p, step *owner);

int slot_new(planner *p, const ir_type *type); /* for a scalar or a list */
int slot_new_address(planner *p);
int slot_constant(planner *p, slot value);
int slot_int(planner *p, int64_t n);

/* The address of a variable's or a literal's elements. */
int slot_address(planner *p, void *data, const struct gy_var *var, const ir_value *literal);
bool slot_is_constant(const planner *p, int r);
bool slot_is(const planner *p, int r, int64_t n);

/* The value's slot, which it gets now if it has none. */
int slot_of(planner *p, const ir_value *x);
int slot_of_dim(planner *p, ir_dim dim);

/* Adding, multiplying, or multiplying as sizes do: folded and shared. */
int slot_apply(planner *p, const op_def *op, int a, int b);
int slot_product(planner *p, const ir_type *type, int from, int to);
int slot_bytes(planner *p, const ir_type *type);

/* Whether r is known to hold a * b. Emits nothing. */
bool slot_is_product(planner *p, int r, int a, int b);

/* Moves a scalar or a list. */
void emit_move(planner *p, const ir_type *type, int to, int from);

void emit_apply(planner *p, typed_op op, int to, const int *in);

#endif
