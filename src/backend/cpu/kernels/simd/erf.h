/* The error function. See formulas.h. */
#ifndef GYRE_CPU_KERNELS_ERF_H
#define GYRE_CPU_KERNELS_ERF_H

#include "backend/cpu/kernels/simd/exponential.h"

/* erf x = -expm1(-x - x P(x)) for x >= 0, which needs no second form near 0. P is the minimax fit,
   by the relative error of the whole, up to the size from which erf rounds to 1. */
INLINE vec vec_erf(vec x) {
    static const real p[] = {
        BY_TYPE(TERMS(0.12837917F, 0.63661957F, 0.10277631F, -0.019147882F, -0.0001693302F,
                      0.001675434F, -0.00063719065F, 0.000118800825F, -9.379744e-06F),
                TERMS(0.12837916709551256, 0.6366197723675912, 0.1027726033012604,
                      -0.019128446991329668, -0.00020919487913671745, 0.001696207876184984,
                      -0.0005901335177890976, 2.590845974019363e-05, 6.441004667551995e-05,
                      -2.955517579533509e-05, 3.1389015902075715e-06, 3.168846395246923e-06,
                      -2.07006709000026e-06, 5.944775898049606e-07, -2.5449033077882415e-08,
                      -5.944059147696621e-08, 3.2302582380106876e-08, -1.0123170708959513e-08,
                      2.2170317239338203e-09, -3.520838869858105e-10, 4.00863366327055e-11,
                      -3.1176872998640094e-12, 1.4873351956360678e-13, -3.2871782887240047e-15))};
    vec size = vec_min(vec_splat(BY_TYPE(4, 6)), vec_abs(x));
    vec square = vec_mul(size, size), fourth = vec_mul(square, square);
    vec high = sixteen_terms(p + 8, (int)(sizeof p / sizeof *p) - 8, size, square);
    vec sum = vec_fma(vec_mul(fourth, fourth), high, eight_terms(p, 8, size, square, fourth));
    exponential e = split_exponential(vec_fnma(size, sum, vec_neg(size)), 0);
    return vec_with_sign(vec_abs(exponential_minus_one(e)), x);
}

#endif
