/* The vector layer for 64-bit Arm. It has no masked loads, so a part is a count. See vector.h. */
#include <arm_neon.h>

typedef BY_TYPE(float32x4_t, float64x2_t) vec;
typedef BY_TYPE(uint32x4_t, uint64x2_t) vec_mask;
typedef int vec_part;

enum { LANES = 128 / REAL_BITS };
#define VEC_REGISTERS 32
#define SLEEF(name) BY_TYPE(Sleef_finz_##name##f4_u10advsimd, Sleef_finz_##name##d2_u10advsimd)

#define NEON(name) BY_TYPE(name##_f32, name##_f64)

INLINE vec vec_splat(real x) { return NEON(vdupq_n)(x); }
INLINE vec vec_load(const real *p) { return NEON(vld1q)(p); }
INLINE void vec_store(real *p, vec v) { NEON(vst1q)(p, v); }

INLINE vec_part vec_first(int64_t n) { return (vec_part)n; }

INLINE vec vec_load_part(const real *p, vec_part part) {
    vec v = vec_splat(0);
    UNROLLED for (int i = 0; i < LANES; i++) {
        if (i < part) v[i] = p[i];
    }
    return v;
}

INLINE void vec_store_part(real *p, vec v, vec_part part) {
    UNROLLED for (int i = 0; i < LANES; i++) {
        if (i < part) p[i] = v[i];
    }
}

INLINE vec vec_load_bytes(const uint8_t *p) {
    uint64_t bytes = 0;
    memcpy(&bytes, p, LANES);
    uint32x4_t words = vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bytes))));
    return BY_TYPE(vcvtq_f32_u32(words), vcvtq_f64_u64(vmovl_u32(vget_low_u32(words))));
}

INLINE void vec_store_mask(uint8_t *p, vec_mask mask) {
    uint16x4_t halves = vmovn_u32(BY_TYPE(mask, vcombine_u32(vmovn_u64(mask), vdup_n_u32(0))));
    uint8x8_t bytes = vshr_n_u8(vmovn_u16(vcombine_u16(halves, halves)), 7);
    memcpy(p, &bytes, LANES);
}

INLINE vec vec_fma(vec a, vec b, vec c) { return NEON(vfmaq)(c, a, b); }
INLINE vec vec_fnma(vec a, vec b, vec c) { return NEON(vfmsq)(c, a, b); }
INLINE vec vec_abs(vec a) { return NEON(vabsq)(a); }
INLINE vec vec_sqrt(vec a) { return NEON(vsqrtq)(a); }
INLINE vec vec_floor(vec a) { return NEON(vrndmq)(a); }
INLINE vec vec_with_sign(vec a, vec b) { return NEON(vbslq)((vec_mask)vec_splat(-0.0F), b, a); }
INLINE vec vec_min(vec a, vec b) { return NEON(vminq)(a, b); }
INLINE vec vec_max(vec a, vec b) { return NEON(vmaxq)(a, b); }

INLINE vec_mask vec_less(vec a, vec b) { return NEON(vcltq)(a, b); }
INLINE vec_mask vec_less_equal(vec a, vec b) { return NEON(vcleq)(a, b); }
INLINE vec_mask vec_equal(vec a, vec b) { return NEON(vceqq)(a, b); }
INLINE vec_mask vec_is_nan(vec a) { return ~vec_equal(a, a); }
INLINE vec_mask vec_either(vec_mask a, vec_mask b) { return a | b; }
INLINE vec vec_select(vec_mask mask, vec yes, vec no) { return NEON(vbslq)(mask, yes, no); }
INLINE bool vec_any(vec_mask mask) { return vmaxvq_u32((uint32x4_t)mask) != 0; }

INLINE vec vec_swap(vec v, int distance) {
    if (distance == LANES / 2) return NEON(vextq)(v, v, LANES / 2);
    return BY_TYPE(vrev64q_f32(v), v);
}

/* Interleaving the first half of the rows with the second rotates the bits of (row, lane) by one,
   so log2(LANES) rounds exchange row and lane. */
INLINE void vec_transpose(vec v[LANES]) {
    enum { HALF = LANES / 2 };
    UNROLLED for (int round = 0; round < BY_TYPE(2, 1); round++) {
        vec t[LANES];
        UNROLLED for (int i = 0; i < LANES; i += 2) {
            t[i] = NEON(vzip1q)(v[i / 2], v[i / 2 + HALF]);
            t[i + 1] = NEON(vzip2q)(v[i / 2], v[i / 2 + HALF]);
        }
        UNROLLED for (int i = 0; i < LANES; i++) v[i] = t[i];
    }
}
