/* Adds slices without making them dense, for `gy_add`. */
#ifndef GYRE_TRACE_SLICES_H
#define GYRE_TRACE_SLICES_H

#include "gyre/trace.h"

gy_value slices_add(gy_value a, gy_value b);

#endif
