/* The functions of doubles that libm lacks. Ops and vector kernels both use them. */
#ifndef GYRE_BASE_SCALAR_MATHS_H
#define GYRE_BASE_SCALAR_MATHS_H

/* As NumPy's % and //. */
double float_mod(double a, double b);
double float_floor_div(double a, double b);

double log_gamma_of(double x);
double polygamma_of(double x, double order);

/* lgamma(x) less the leading terms of Stirling's formula, (x - 1/2) log x - x + log(2 pi) / 2, for
   x of 10 or more. */
double stirling_rest(double x);

#endif
