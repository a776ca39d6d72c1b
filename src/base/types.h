/* The kinds of element type. */
#ifndef GYRE_BASE_TYPES_H
#define GYRE_BASE_TYPES_H

#include "gyre/base.h"

static inline bool dtype_is_float(gy_dtype d) { return d == GY_F32 || d == GY_F64; }
static inline bool dtype_is_integer(gy_dtype d) { return d == GY_I32 || d == GY_I64 || d == GY_U8; }

#endif
