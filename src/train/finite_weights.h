/* Tells weights that have gone NaN or infinite from variables that are meant to be, such as a mask
   or a running minimum. What a variable held to begin with is meant, and so is an infinity in a
   frozen one that is no optimizer's. */
#ifndef GYRE_TRAIN_FINITE_WEIGHTS_H
#define GYRE_TRAIN_FINITE_WEIGHTS_H

#include "base/memory.h"
#include "gyre/checkpoint.h"

typedef struct allowance {
    const char *name;
    unsigned kinds; /* as from `non_finite_kinds` */
} allowance;

typedef VEC(allowance) allowances;

/* Allows each variable what it holds now too. */
bool finite_allow(allowances *meant, gy_context *context, arena *a);

/* Fails with GY_CHECK_FAILED if a variable holds what it is not allowed. */
bool finite_check(const allowances *meant, gy_context *context, error *e);

/* The same for a checkpoint that is to take the place of a file, whose values count as meant. */
bool finite_check_successor(const gy_checkpoint *c, gy_context *context, const char *path,
                            error *e);

#endif
