/* The activations that other ops use too. */
#ifndef GYRE_ONNX_IMPORT_OPS_ACTIVATIONS_H
#define GYRE_ONNX_IMPORT_OPS_ACTIVATIONS_H

#include "import/element_types.h"

/* One that a recurrent op can name. */
typedef struct activation {
    const char *name;
    gy_value (*apply)(gy_value x, double alpha, double beta);
    int parameter_count;
    double alpha, beta; /* unless they are given */
} activation;

/* NULL if there is none of that name. */
const activation *find_activation(const char *name);

/* For a 16-bit type, each step of ONNX's definition is rounded, but for the last. */
gy_value softmax_in(onnx_type type, gy_value x, int64_t axis);

#endif
