/* Turns tasks into steps. */
#ifndef GYRE_PLAN_LOWER_H
#define GYRE_PLAN_LOWER_H

#include "plan/bounds.h"
#include "plan/destination.h"
#include "plan/slots.h"

void lower_block(planner *p, const block *b);
void lower_group(planner *p, const task *t);
void lower_control(planner *p, const task *t);
bool lower_effect(planner *p, const ir_node *node); /* false if it is none of the host's */
void lower_decision(planner *p, const ir_node *commit);

call_work *call_new(planner *p, const ir_node *node, int count);
call_tensor call_tensor_at(planner *p, const ir_type *type, place at);

void lower_product(planner *p, const ir_node *node);
void lower_pack(planner *p, const ir_node *node);

/* Whether a commit between those two times writes the variable. */
bool is_committed(const planner *p, const struct gy_var *var, int after, int until);

#endif
