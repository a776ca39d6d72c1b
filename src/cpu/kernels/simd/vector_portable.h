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
INLINE vec vec_select(vec_mask mask, vec yes, vec no) { return mask ? yes : no; }
INLINE bool vec_any(vec_mask mask) { return mask; }

/* With one lane, there is nothing to move. */
INLINE vec vec_swap(vec v, int distance) {
    (void)distance;
    return v;
}

INLINE void vec_transpose(const vec v[LANES]) { (void)v; }
