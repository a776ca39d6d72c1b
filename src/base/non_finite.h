/* Which numbers that are not finite a tensor holds. */
#ifndef GYRE_BASE_NON_FINITE_H
#define GYRE_BASE_NON_FINITE_H

#include "gyre/base.h"

enum { HAS_NAN = 1, HAS_PLUS_INFINITY = 2, HAS_MINUS_INFINITY = 4 };

/* A set of those. */
unsigned non_finite_kinds(const gy_tensor *x);

#endif
