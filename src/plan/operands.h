/* The registers that an instruction uses. */
#ifndef GYRE_PLAN_OPERANDS_H
#define GYRE_PLAN_OPERANDS_H

#include "plan/plan.h"

typedef void (*operand_fn)(void *user, int r, bool written);

/* A register may be named more than once, and REG_SELF stands in for one that is not used. One that
   is only perhaps written is also named as read. */
void each_operand(const plan *p, const instruction *i, operand_fn fn, void *user);

#endif
