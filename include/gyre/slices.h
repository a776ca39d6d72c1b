/* IndexedSlices: a tensor that is zero but for some rows, as the gradient of a gather is.

   Slices stay sparse when added to slices, negated, or multiplied or divided by a scalar, and as
   loop variables and branch results. Any other op takes them as the dense tensor. So slices plus a
   tensor are dense.

   The gradient of a table that is gathered inside a loop joins the slices of all trips, and keeps
   repeated indices. In a compiled trace, the gradient of a loop's own state is dense. Where one
   branch gives slices as a gradient and another a tensor, that becomes slices over all rows. Where
   a branch gives no gradient, it counts as zeros, or as slices with no rows. */
#ifndef GYRE_SLICES_H
#define GYRE_SLICES_H

#include "gyre/trace.h"

/* Row indices[k] holds values[k], and repeated indices add up. `indices` is an i32 or i64 vector.
   `rows`, an integer scalar, is the first size of the dense tensor; it may be None, and then
   there is no dense form. */
GY_API gy_value gy_slices(gy_value values, gy_value indices, gy_value rows);

GY_API gy_value gy_slices_values(gy_value slices);
GY_API gy_value gy_slices_indices(gy_value slices);
GY_API gy_value gy_slices_rows(gy_value slices);

/* Returns slices for the same dense tensor, with the indices in rising order and each only once. */
GY_API gy_value gy_slices_merge(gy_value slices);

/* Slices as a dense tensor. A tensor comes back as it is. */
GY_API gy_value gy_to_dense(gy_value x);

#endif
