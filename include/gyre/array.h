/* TensorArrays: numbered slots that hold tensors of one type and rank.

   An array is a value. Writing gives a new array and leaves the old one valid, yet costs only as
   much as the element, in the gradient too. An unwritten slot reads as zeros, provided that
   `element_shape` or some write tells their shape. Otherwise reading it is an error.

   A negative index, or a read past the end, gives GY_OUT_OF_RANGE. So does a write past the end,
   unless the array has `dynamic_size`. */
#ifndef GYRE_ARRAY_H
#define GYRE_ARRAY_H

#include "gyre/trace.h"

typedef struct gy_array_options {
    size_t size;
    bool dynamic_size;             /* a write past the end grows the array, rather than failing */
    const gy_shape *element_shape; /* may hold GY_ANY */
    /* On by default: the first write fixes the elements' shape, and a write of another shape is an
       error. If it is off, elements may have any shape that `element_shape` allows. */
    gy_switch infer_shape;
} gy_array_options;

/* Makes an array whose slots are all unwritten. `slots` may be a run-time size. */
GY_API gy_value gy_array(gy_trace *t, gy_dtype dtype, int64_t slots,
                         const gy_array_options *options);

/* The number of slots, as an integer literal. */
GY_API gy_value gy_array_size(gy_value array);

/* `index` is an integer scalar. */
GY_API gy_value gy_array_read(gy_value array, gy_value index);
GY_API gy_value gy_array_write(gy_value array, gy_value index, gy_value element);

/* The first stacks the slots that the vector `indices` names on a new first axis. The second writes
   the entries along the first axis of `elements` into those slots. Of repeated indices, the last
   one wins. */
GY_API gy_value gy_array_gather(gy_value array, gy_value indices);
GY_API gy_value gy_array_scatter(gy_value array, gy_value indices, gy_value elements);

/* The same for slots 0, 1, ... */
GY_API gy_value gy_array_stack(gy_value array);
GY_API gy_value gy_array_unstack(gy_value array, gy_value elements);

/* Joins the elements along their first axis, on which they may differ if `infer_shape` is off.
   Stacking or gathering elements of different shapes is an error. */
GY_API gy_value gy_array_concat(gy_value array);

#endif
