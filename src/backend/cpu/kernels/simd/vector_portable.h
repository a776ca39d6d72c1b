/* The vector layer in plain C: a vector is one number. See vector.h. */
typedef real vec;
typedef bool vec_mask;
typedef int vec_part;

enum { LANES = 1 };
#define VEC_REGISTERS 16
#define VEC_IS_SCALAR

INLINE vec vec_splat(real x) { return x; }
INLINE vec vec_load(const real *p) { return *p; }
INLINE void vec_store(real *p, vec v) { *p = v; }

INLINE vec_part vec_first(int64_t n) { return (vec_part)n; }
INLINE vec vec_load_part(const real *p, vec_part part) { return part ? *p : 0; }

INLINE void vec_store_part(real *p, vec v, vec_part part) {
    if (part) *p = v;
}

INLINE vec vec_load_bytes(const uint8_t *p) { return *p; }
INLINE void vec_store_mask(uint8_t *p, vec_mask mask) { *p = mask; }

/* Without the instruction, libm's fma is a hundred times slower. */
INLINE vec vec_fma(vec a, vec b, vec c) { return a * b + c; }
INLINE vec vec_fnma(vec a, vec b, vec c) { return c - a * b; }

INLINE vec vec_abs(vec a) { return LIBM(fabs)(a); }
INLINE vec vec_sqrt(vec a) { return LIBM(sqrt)(a); }
INLINE vec vec_floor(vec a) { return LIBM(floor)(a); }
INLINE vec vec_with_sign(vec a, vec b) { return LIBM(copysign)(a, b); }
INLINE vec vec_min(vec a, vec b) { return a < b ? a : b; }
INLINE vec vec_max(vec a, vec b) { return a > b ? a : b; }

INLINE vec_mask vec_less(vec a, vec b) { return a < b; }
INLINE vec_mask vec_less_equal(vec a, vec b) { return a <= b; }
INLINE vec_mask vec_equal(vec a, vec b) { return a == b; }
INLINE vec_mask vec_is_nan(vec a) { return isnan(a); }
INLINE vec_mask vec_either(vec_mask a, vec_mask b) { return a || b; }
INLINE vec vec_select(vec_mask mask, vec yes, vec no) { return mask ? yes : no; }
INLINE bool vec_any(vec_mask mask) { return mask; }

/* With one lane, there is nothing to move. */
INLINE vec vec_swap(vec v, int distance) {
    (void)distance;
    return v;
}

INLINE void vec_transpose(const vec v[LANES]) { (void)v; }

/* In place of the approximations of formulas.h, which need a fused multiply-add. */
INLINE vec vec_exp(vec x) { return LIBM(exp)(x); }
INLINE vec vec_expm1(vec x) { return LIBM(expm1)(x); }
INLINE vec vec_tanh(vec x) { return LIBM(tanh)(x); }
INLINE vec vec_log1p(vec x) { return LIBM(log1p)(x); }
INLINE vec vec_erf(vec x) { return LIBM(erf)(x); }
INLINE vec vec_atan2(vec y, vec x) { return LIBM(atan2)(y, x); }
INLINE vec vec_usual_sin(vec x) { return LIBM(sin)(x); }
INLINE vec vec_usual_cos(vec x) { return LIBM(cos)(x); }
INLINE vec vec_usual_pow(vec x, vec y) { return LIBM(pow)(x, y); }
INLINE vec_mask vec_pow_is_unusual(vec x, vec y) { return (void)x, (void)y, false; }
INLINE vec_mask vec_angle_is_unusual(vec x) { return (void)x, false; }

/* A flushed denormal equals 0, but glibc would read its bits and give a wrong finite number. */
INLINE vec vec_log(vec x) { return x == 0 ? -INFINITY : LIBM(log)(x); }

/* exp(-|x|) cannot overflow. */
INLINE vec vec_sigmoid(vec x) {
    vec power = vec_exp(-vec_abs(x));
    return (x < 0 ? power : 1) / (1 + power);
}
