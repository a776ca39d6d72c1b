/* Which slots a step names. */
#ifndef GYRE_PLAN_OPERANDS_H
#define GYRE_PLAN_OPERANDS_H

#include "plan/plan.h"

/* Where a tensor is a slot, that slot is named, and else the one that has its place. */
typedef enum operand_role {
    ROLE_NUMBER, /* it reads a number or a list */
    ROLE_PLACE,  /* it reads or writes memory there */
    ROLE_RESULT, /* it writes the slot */
} operand_role;

typedef void (*operand_fn)(void *user, int r, operand_role role);

/* The step's own, of which some may be 0 or come twice. What it reads comes first. */
void each_own_operand(const step *s, operand_fn fn, void *user);

/* Those, and then all that its blocks name. */
void each_operand(const step *s, operand_fn fn, void *user);

#endif
