/* The arrays that hold sequences and a loop's stacked values. Under `maximum_trips` their memory
   must have a bound, so their elements must then be alike, and no more in number than the trips. */
#ifndef GYRE_ONNX_IMPORT_ARRAYS_H
#define GYRE_ONNX_IMPORT_ARRAYS_H

#include "import/translation.h"

gy_value empty_array(const node *n, gy_dtype dtype);

/* The elements along a new first axis, or joined along their own. */
gy_value stacked_elements(const node *n, gy_value array);
gy_value joined_elements(const node *n, gy_value array);

#endif
