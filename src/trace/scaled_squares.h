/* Sums of squares that cannot overflow, in the form that ops/squares.c describes. They may be
   scaled by a factor between 0 and 1, and otherwise only these two can read them. Neither has a
   gradient. */
#ifndef GYRE_TRACE_SCALED_SQUARES_H
#define GYRE_TRACE_SCALED_SQUARES_H

#include "gyre/trace.h"

/* squares + x^2 */
gy_value squares_add(gy_value squares, gy_value x);

/* The square root, as an ordinary number. */
gy_value squares_root(gy_value squares);

#endif
