/* Converts between the sizes and shapes that the user gives and those of the IR. */
#ifndef GYRE_TRACE_SIZES_H
#define GYRE_TRACE_SIZES_H

#include "gyre/trace.h"
#include "ir/ir.h"

bool size_is_token(int64_t size);
ir_dim as_size(gy_trace *t, int64_t size);
int64_t size_token(gy_trace *t, ir_dim dim);

/* GY_ANY is refused if `open` is NULL, and otherwise sets that axis's bit in it. */
ir_type as_type(gy_trace *t, gy_dtype dtype, gy_shape shape, unsigned *open);

/* Of a tensor that the user gives with its data. */
ir_type as_host_type(gy_trace *t, const gy_tensor *x);

#endif
