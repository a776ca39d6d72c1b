/* The range to which updates clamp a variable: two numbers, or two tensors that broadcast to it. */
#ifndef GYRE_VARIABLES_ELEMENT_BOUNDS_H
#define GYRE_VARIABLES_ELEMENT_BOUNDS_H

#include "base/memory.h"

typedef struct element_bounds {
    double low, high;  /* infinite if there are tensors */
    gy_tensor each[2]; /* the lower and the upper; their data is NULL if there are none */
    uint64_t digest;   /* of all the above, by which a program tells whether they have changed */
} element_bounds;

/* Replaces `*bounds` with a copy of `given`. On failure they stay as they were. */
bool element_bounds_set(element_bounds *bounds, element_bounds given, const gy_allocator *allocator,
                        error *e);
void element_bounds_free(element_bounds *bounds, const gy_allocator *allocator);

#endif
