/* The discrete Fourier transform, composed of products and elementwise ops. */
#ifndef GYRE_OPS_FOURIER_H
#define GYRE_OPS_FOURIER_H

#include "ops/ops.h"

typedef struct transform {
    ir_dim length; /* n, which is at least 1 */
    int sign;      /* of the exponent */
    int parts;     /* of the result: 1 for only the real part, or 2 */
    ir_dim
        count; /* of the results that are wanted, from k = 0 on; from 1 to n, and fixed if n is */
} transform;

/* The sums of z[t] exp(sign 2 pi i k t / n), as [rows, parts, count]. z is [rows, 1, m] if it is
   real and [rows, 2, m] if it is complex. m is at most n, and the rest counts as zeros. */
ir_value *ir_fourier(ir_graph *g, ir_value *z, transform f);

/* A shape for `ir_reshape`, from its sizes. */
#define DIMS(...) ((ir_type){.rank = (int)GY_COUNT(ir_dim, __VA_ARGS__), .dims = {__VA_ARGS__}})

#endif
