/* Checks, traced into a step, that the replicas' trainable variables stay the same. With fewer than
   two replicas they add nothing. */
#ifndef GYRE_REPLICAS_ALIKE_H
#define GYRE_REPLICAS_ALIKE_H

#include "gyre/trace.h"
#include "gyre/variable.h"

/* At the end of a trainer's or an evaluator's step: fails it if it would store different values. */
void alike_check_assigned(gy_trace *t);

/* Before an update, whose number is in `count`: now and then, compares the variables that the dict
   has gradients for. This finds those that have parted where no trainer was looking. */
void alike_check_updated(gy_value gradients, const gy_var *count);

#endif
