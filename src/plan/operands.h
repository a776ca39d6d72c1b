/* The registers that an instruction uses. */
#ifndef GYRE_PLAN_OPERANDS_H
#define GYRE_PLAN_OPERANDS_H

#include "plan/plan.h"

/* Names each that it may read, or read the memory behind. Some are named more than once, and some
   that it only writes are named too. */
void each_operand(const plan *p, const instruction *i, void (*fn)(void *user, int r), void *user);

#endif
