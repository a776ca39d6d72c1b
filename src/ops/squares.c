/* Sums of squares that cannot overflow, for the slots of optimizers.

   The square of a large gradient does not fit in the gradient's own type, and a slot that held
   infinity would stop its weight for good. A sum of squares is never negative, so its sign is free
   to say that it is counted in larger units: -s stands for s 2^128 in f32, and for s 2^1024 in f64.
   A sum that fits is always held as itself. Either form can be multiplied by a factor of decay. */
#include "ops/kernel.h"

#if EXPORTABLE
/* `root` is the square root of the larger unit, which is itself just beyond the type's range. */
#define ADD_SQUARE(T, root, largest)                                                               \
    static inline T plus_square_##T(T sum, T x) {                                                  \
        T plain = sum + x * x;                                                                     \
        if (!(sum < 0 || plain > (largest))) return plain;                                         \
        T units = (sum < 0 ? -sum : sum / (root) / (root)) + x / (root) * (x / (root));            \
        return units < 1 ? units * (root) * (root) : units > (largest) ? -(largest) : -units;      \
    }
ADD_SQUARE(f32, 0x1p64F, 0x1.fffffep127F)
ADD_SQUARE(f64, 0x1p512, 0x1.fffffffffffffp1023)
#endif

MAP(add_square, f32, f32, plus_square_f32(a, b))
MAP(add_square, f64, f64, plus_square_f64(a, b))
const op_def op_add_square = {"add_square", MAPS(FLOATS, add_square, CHEAP)};

MAP(root_of_squares, f32, f32, sqrt(fabs(a)) * (a < 0 ? 0x1p64F : 1))
MAP(root_of_squares, f64, f64, sqrt(fabs(a)) * (a < 0 ? 0x1p512 : 1))
const op_def op_root_of_squares = {"root_of_squares", MAPS(FLOATS, root_of_squares, DIVISION)};
