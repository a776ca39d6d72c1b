/* Tells whether a tensor holds NaN or infinities, and which. */
#ifndef GYRE_BASE_NON_FINITE_H
#define GYRE_BASE_NON_FINITE_H

#include "gyre/base.h"

enum { HAS_NAN = 1, HAS_PLUS_INFINITY = 2, HAS_MINUS_INFINITY = 4 };

/* Returns those flags, combined. It is 0 for a tensor that is finite, or is not of floats. */
unsigned non_finite_kinds(const gy_tensor *x);

#endif
