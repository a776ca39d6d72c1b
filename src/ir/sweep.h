/* Runs elementwise kernels and copies on tensors with any strides. The work is cut into tiles,
   which threads share. */
#ifndef GYRE_IR_SWEEP_H
#define GYRE_IR_SWEEP_H

#include "base/pool.h"
#include "ir/op.h"

/* With less work than this, counted in additions, another thread would not repay the cost of moving
   the data to its cache. */
enum { SWEEP_SHARED_WORK = 1 << 17 };

/* Where the elements of a tensor lie. Strides count elements, and may be 0 or negative. */
typedef struct spaced {
    char *first;
    int64_t element_size, strides[GY_MAX_RANK];
} spaced;

/* The first of the tensors is the result, which is dense. At most three operands follow it. */
void sweep_map(op_map kernel, int cost, const gy_shape *shape, const spaced *tensors, int count,
               pool *threads);

void sweep_copy(const gy_shape *shape, spaced to, spaced from, pool *threads);

#endif
