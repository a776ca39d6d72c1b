/* C's own lgamma is not used, since it writes the sign to a global variable, which threads would
   race for. */
#include "base/scalar_maths.h"

#include <math.h>

#include "base/exportable.h"

#if EXPORTABLE
double float_mod(double a, double b) {
    double rest = fmod(a, b);
    if (rest == 0) return copysign(0.0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

/* The quotient that goes with that remainder. floor(a / b) is one more wherever the division rounds
   up to a whole number, as 1 / 0.1 does. */
double float_floor_div(double a, double b) {
    if (b == 0) return a / b;
    double rest = fmod(a, b);
    double whole = nearbyint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
    return whole == 0 ? copysign(0.0, a / b) : whole;
}

/* From here on, the asymptotic series below are exact to rounding with this many terms. */
enum { ASYMPTOTIC = 10, BERNOULLI_COUNT = 8 };

/* B(2), B(4) and so on. */
static const double bernoulli_numbers[BERNOULLI_COUNT] = {
    1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6, -3617.0 / 510};

double stirling_rest(double x) {
    double sum = 0, inverse = 1 / x;
    for (int k = BERNOULLI_COUNT; k > 0; k--)
        sum = sum * (inverse * inverse) + bernoulli_numbers[k - 1] / (2 * k * (2 * k - 1));
    return sum * inverse;
}

/* lgamma(2 + z) for |z| <= 1/2, by its Taylor series, which stays accurate at the zero. Its first
   coefficient is 1 less Euler's constant, and the k-th is (-1)^k (zeta(k) - 1) / k. */
static double log_gamma_near_two(double z) {
    static const double terms[] = {
        0.3224670334241132,     0.0673523010531981,     0.020580808427784546,
        0.007385551028673986,   0.0028905103307415234,  0.001192753911703261,
        0.0005096695247430425,  0.00022315475845357939, 9.945751278180853e-05,
        4.492623673813314e-05,  2.050721277567069e-05,  9.439488275268397e-06,
        4.374866789907488e-06,  2.039215753801366e-06,  9.55141213040742e-07,
        4.492469198764566e-07,  2.1207184805554665e-07, 1.0043224823968099e-07,
        4.7698101693639804e-08, 2.2711094608943164e-08, 1.0838659214896955e-08,
        5.183475041970047e-09,  2.4836745438024785e-09, 1.1921401405860912e-09,
        5.731367241678862e-10};
    double sum = 0;
    for (int k = (int)(sizeof terms / sizeof *terms) - 1; k >= 0; k--) sum = terms[k] - sum * z;
    return z * (0.42278433509846713939 + z * sum);
}

double log_gamma_of(double x) {
    const double pi = 3.14159265358979323846, log_root_two_pi = 0.91893853320467274178;
    if (!isfinite(x)) return fabs(x);
    if (x >= ASYMPTOTIC)
        return (x - 0.5) * (log(x) - 1) + (log_root_two_pi - 0.5) + stirling_rest(x);
    if (x < -0.5) { /* Gamma(x) Gamma(-x) = -pi / (x sin(pi x)) */
        double sine = sin(pi * (x - round(x)));
        return sine == 0 ? INFINITY : log(pi / fabs(x * sine)) - log_gamma_of(-x);
    }
    if (x < 0.5) return log_gamma_near_two(x) - log(fabs(x) * (1 + x));
    if (x < 1.5) return log_gamma_near_two(x - 1) - log(x);
    int steps = (int)(x - 1.5);
    double product = 1;
    for (int i = 1; i <= steps; i++) product *= x - i;
    return log_gamma_near_two(x - steps - 2) + log(product);
}

static double inverse_power(double x, int s) {
    double power = 1, inverse = 1 / x;
    for (int i = 0; i < s; i++) power *= inverse;
    return power;
}

/* The sum of (x + j)^-s over j = 0, 1, ... for x >= 0, by the formula of Euler and Maclaurin. For
   s = 1, where the sum has no limit, it gives minus digamma, which obeys the same recurrence. */
static double hurwitz_zeta(int s, double x) {
    double sum = 0;
    for (int j = 0; j < ASYMPTOTIC + 2 * s && x < ASYMPTOTIC + 2 * (s - 1); j++) {
        sum += inverse_power(x, s);
        x += 1;
    }
    double power = inverse_power(x, s), inverse = 1 / x, factor = s * inverse / 2, rest = 0.5;
    for (int k = 1; k <= BERNOULLI_COUNT; k++) {
        rest += bernoulli_numbers[k - 1] * factor;
        factor *=
            (s + 2.0 * k - 1) * (s + 2.0 * k) / ((2 * k + 1) * (2 * k + 2)) * inverse * inverse;
    }
    return sum + rest * power + (s == 1 ? -log(x) : inverse_power(x, s - 1) / (s - 1));
}

/* It is (-1)^s (s - 1)! times that sum, for s = order + 1. For a negative x, the terms below zero
   are the difference of two such sums. At a pole whose two sides differ in sign it is NaN. */
double polygamma_of(double x, double order) {
    if (!(order >= 0 && order <= 170)) return NAN; /* the factorial would overflow */
    int s = (int)order + 1;
    double sign = s % 2 ? -1 : 1, scale = sign;
    for (int i = 2; i < s; i++) scale *= i;
    if (!(x < 0)) return scale * hurwitz_zeta(s, x);
    if (x == floor(x)) return s % 2 || isinf(x) ? NAN : INFINITY;
    double nearest = hurwitz_zeta(s, x - floor(x)) + sign * hurwitz_zeta(s, ceil(x) - x);
    return scale * (nearest - sign * hurwitz_zeta(s, 1 - x));
}
#endif
