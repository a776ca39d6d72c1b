/* Elementwise kernels. An array that is no multiple of a vector ends with one that overlaps the
   one before. That last vector is computed first, since `out` may be an operand. Only an array
   shorter than a vector needs partial loads and stores. */
#include "backend/cpu/kernels/simd/set.h"

/* After set.h, which brings the vector layer. */
#include "backend/cpu/kernels/simd/formulas.h"
#include "base/scalar_maths.h"

/* Vectors to a trip: a cheap op is otherwise held up by its loop. */
enum { GROUP = 4 };

typedef struct operands {
    const real *a, *b, *c;
} operands;

/* `f` ignores what its op lacks, and the loads of those operands are optimised away. */
INLINE vec apply(vec (*f)(vec, vec, vec), operands in, int64_t i) {
    return f(vec_load(in.a + i), vec_load(in.b + i), vec_load(in.c + i));
}

INLINE void map_reals(int64_t n, real *out, operands in, vec (*f)(vec, vec, vec)) {
    if (n <= 0) return;
    if (n >= LANES) {
        int64_t last = n - LANES;
        vec tail = apply(f, in, last);
        int64_t i = 0;
        for (; i + (GROUP - 1) * LANES < last; i += GROUP * LANES) {
            vec y[GROUP];
            UNROLLED for (int v = 0; v < GROUP; v++) y[v] = apply(f, in, i + v * LANES);
            UNROLLED for (int v = 0; v < GROUP; v++) vec_store(out + i + v * LANES, y[v]);
        }
        for (; i < last; i += LANES) vec_store(out + i, apply(f, in, i));
        vec_store(out + last, tail);
    } else {
        vec_part part = vec_first(n);
        vec y = vec_load_part(in.b, part);
        vec_store_part(out, f(vec_load_part(in.a, part), y, vec_load_part(in.c, part)), part);
    }
}

INLINE void compare(int64_t n, uint8_t *out, const real *a, const real *b,
                    vec_mask (*f)(vec, vec)) {
    if (n >= LANES) {
        int64_t last = n - LANES;
        for (int64_t i = 0; i < last; i += LANES)
            vec_store_mask(out + i, f(vec_load(a + i), vec_load(b + i)));
        vec_store_mask(out + last, f(vec_load(a + last), vec_load(b + last)));
    } else if (n > 0) {
        uint8_t truths[LANES];
        vec_part part = vec_first(n);
        vec_store_mask(truths, f(vec_load_part(a, part), vec_load_part(b, part)));
        for (int64_t i = 0; i < n; i++) out[i] = truths[i];
    }
}

INLINE vec choose(const uint8_t *which, const real *yes, const real *no, int64_t i) {
    vec_mask mask = vec_less(vec_zero(), vec_load_bytes(which + i));
    return vec_select(mask, vec_load(yes + i), vec_load(no + i));
}

INLINE void select_reals(int64_t n, real *out, const uint8_t *which, const real *yes,
                         const real *no) {
    if (n >= LANES) {
        int64_t last = n - LANES;
        vec tail = choose(which, yes, no, last);
        for (int64_t i = 0; i < last; i += LANES) vec_store(out + i, choose(which, yes, no, i));
        vec_store(out + last, tail);
    } else {
        for (int64_t i = 0; i < n; i++) out[i] = (which[i] ? yes : no)[i];
    }
}

INLINE void widen(int64_t n, real *out, const uint8_t *bytes) {
    if (n >= LANES) {
        int64_t last = n - LANES;
        for (int64_t i = 0; i < last; i += LANES) vec_store(out + i, vec_load_bytes(bytes + i));
        vec_store(out + last, vec_load_bytes(bytes + last));
    } else {
        for (int64_t i = 0; i < n; i++) out[i] = bytes[i];
    }
}

/* For a long formula, of which a kernel would hold seven copies. A call costs little beside it. */
#define CALLED __attribute__((noinline)) static

CALLED vec vec_sin(vec x) {
    vec_mask is_huge = vec_angle_is_unusual(x);
    vec usual = vec_usual_sin(x);
    return vec_any(is_huge) ? vec_select(is_huge, VEC_MATH(sin, x), usual) : usual;
}

CALLED vec vec_cos(vec x) {
    vec_mask is_huge = vec_angle_is_unusual(x);
    vec usual = vec_usual_cos(x);
    return vec_any(is_huge) ? vec_select(is_huge, VEC_MATH(cos, x), usual) : usual;
}

CALLED vec vec_pow(vec x, vec y) {
    vec_mask is_unusual = vec_pow_is_unusual(x, y);
    if (!vec_any(is_unusual)) return vec_usual_pow(x, y);
    vec power = VEC_MATH2(pow, x, y), zero = vec_zero();
#if !defined(VEC_IS_SCALAR)
    /* SLEEF overflows a little too soon. */
    if (vec_any(vec_equal(vec_abs(power), vec_splat(INFINITY))))
        for (int i = 0; i < LANES; i++)
            if (isinf(power[i])) power[i] = LIBM(pow)(x[i], y[i]);
#endif
    bool has_usual = vec_any(vec_equal(vec_select(is_unusual, vec_splat(1), zero), zero));
    return has_usual ? vec_select(is_unusual, power, vec_usual_pow(x, y)) : power;
}

INLINE vec vec_add_square(vec sum, vec x) {
    vec usual = vec_usual_add_square(sum, x), root = vec_splat(ROOT_OF_UNIT);
    vec_mask is_large = vec_add_square_is_unusual(sum, x);
    if (!vec_any(is_large)) return usual;
    vec units = vec_select(vec_less(sum, vec_zero()), -sum, sum / root / root);
    units = vec_min(vec_splat(LARGEST_REAL), vec_fma(x / root, x / root, units));
    vec_mask fits = vec_less(units, vec_splat(1));
    return vec_select(is_large, vec_select(fits, units * root * root, -units), usual);
}

#if !defined(VEC_IS_SCALAR)
/* The op's own function does the unusual lanes. */
INLINE vec or_else(vec usual, vec_mask is_unusual, double (*f)(double, double), vec x, vec y) {
    if (!vec_any(is_unusual)) return usual;
    uint8_t truths[LANES];
    vec_store_mask(truths, is_unusual);
    for (int i = 0; i < LANES; i++)
        if (truths[i]) usual[i] = (real)f(x[i], y[i]);
    return usual;
}

CALLED vec vec_mod(vec x, vec y) {
    return or_else(vec_usual_mod(x, y), vec_division_is_unusual(x, y), float_mod, x, y);
}

CALLED vec vec_floor_div(vec x, vec y) {
    return or_else(vec_usual_floor_div(x, y), vec_division_is_unusual(x, y), float_floor_div, x, y);
}

#define EACH_REMAINDER(BINARY) BINARY(mod, vec_mod(x, y)) BINARY(floor_div, vec_floor_div(x, y))
#else
#define EACH_REMAINDER(BINARY) /* the ops' own kernels are as good */
#endif

#if !defined(VEC_IS_SCALAR) && REAL_BITS == 64
static double log_gamma_of_first(double x, double y) { return (void)y, log_gamma_of(x); }

CALLED vec vec_lgamma(vec x) {
    return or_else(vec_usual_lgamma(x), vec_lgamma_is_unusual(x), log_gamma_of_first, x, x);
}

CALLED vec vec_polygamma(vec x, vec y) {
    return or_else(vec_usual_digamma(x), vec_polygamma_is_unusual(x, y), polygamma_of, x, y);
}

#define EACH_GAMMA(UNARY, BINARY)                                                                  \
    UNARY(lgamma, vec_lgamma(x)) BINARY(polygamma, vec_polygamma(x, y))
#else
#define EACH_GAMMA(UNARY, BINARY)
#endif

#define KERNEL(name, call)                                                                         \
    static void map_##name(int64_t n, void *out, const void *a, const void *b, const void *c) {    \
        (void)b, (void)c;                                                                          \
        call;                                                                                      \
    }

/* A kernel from a formula in the vectors x, y and z. */
#define FORMULA(name, formula, ...)                                                                \
    INLINE vec name##_formula(vec x, vec y, vec z) { return (void)y, (void)z, (formula); }         \
    KERNEL(name, map_reals(n, out, (operands){__VA_ARGS__}, name##_formula))
#define UNARY(name, formula) FORMULA(name, formula, a, a, a)
#define BINARY(name, formula) FORMULA(name, formula, a, b, a)

/* clang-format off */
#define EACH_MAP(UNARY, BINARY, FORMULA, KERNEL)                                                   \
    FORMULA(fma, vec_fma(x, y, z), a, b, c)                                                        \
    FORMULA(fms, vec_fma(x, y, -z), a, b, c)                                                       \
    FORMULA(fnma, vec_fnma(x, y, z), a, b, c)                                                      \
    BINARY(add, x + y)                                                                             \
    BINARY(sub, x - y)                                                                             \
    BINARY(mul, x * y)                                                                             \
    BINARY(div, x / y)                                                                             \
    BINARY(maximum, vec_maximum(x, y))                                                             \
    BINARY(minimum, vec_minimum(x, y))                                                             \
    BINARY(pow, vec_pow(x, y))                                                           \
    BINARY(atan2, vec_atan2(x, y))                                                                 \
    BINARY(sub_peak, vec_sub_peak(x, y))                                                           \
    BINARY(add_square, vec_add_square(x, y))                                                       \
    UNARY(root_of_squares, vec_root_of_squares(x))                                                 \
    UNARY(neg, -x)                                                                                 \
    UNARY(abs, vec_abs(x))                                                                         \
    UNARY(sqrt, vec_sqrt(x))                                                                       \
    UNARY(floor, vec_floor(x))                                                                     \
    UNARY(exp, vec_exp(x))                                                                         \
    UNARY(expm1, vec_expm1(x))                                                                     \
    UNARY(log, vec_log(x))                                                                         \
    UNARY(log1p, vec_log1p(x))                                                                     \
    UNARY(sin, vec_sin(x))                                                                         \
    UNARY(cos, vec_cos(x))                                                                         \
    UNARY(tanh, vec_tanh(x))                                                                       \
    UNARY(sigmoid, vec_sigmoid(x))                                                                 \
    UNARY(erf, vec_erf(x))                                                                         \
    EACH_REMAINDER(BINARY)                                                                         \
    EACH_GAMMA(UNARY, BINARY)                                                                      \
    KERNEL(less, compare(n, out, a, b, vec_less))                                                  \
    KERNEL(less_equal, compare(n, out, a, b, vec_less_equal))                                      \
    KERNEL(equal, compare(n, out, a, b, vec_equal))                                                \
    KERNEL(where, select_reals(n, out, a, b, c))                                                   \
    KERNEL(from_u8, widen(n, out, a))
/* clang-format on */

EACH_MAP(UNARY, BINARY, FORMULA, KERNEL)

#define ROW(name, ...) {#name, map_##name},

static const struct {
    const char *op;
    map_kernel kernel;
} maps[] = {EACH_MAP(ROW, ROW, ROW, ROW)};

map_kernel IN_SET(find_map)(const char *op) {
    for (size_t i = 0; i < sizeof maps / sizeof *maps; i++)
        if (maps[i].op[0] == op[0] && strcmp(maps[i].op, op) == 0) return maps[i].kernel;
    return NULL;
}
