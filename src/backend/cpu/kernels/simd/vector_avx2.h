/* The vector layer for AVX2 with FMA. A mask has all of a true lane's bits set. See vector.h. */
#include <immintrin.h>

typedef BY_TYPE(__m256, __m256d) vec;
typedef vec vec_mask;

typedef struct vec_part {
    __m256i mask;
    int64_t words; /* of 4 bytes */
} vec_part;

enum { LANES = 256 / REAL_BITS };
#define VEC_REGISTERS 16
#define SLEEF(name) BY_TYPE(Sleef_finz_##name##f8_u10avx2, Sleef_finz_##name##d4_u10avx2)

#define AVX(name) BY_TYPE(_mm256_##name##_ps, _mm256_##name##_pd)

INLINE vec vec_splat(real x) { return AVX(set1)(x); }
INLINE vec vec_load(const real *p) { return AVX(loadu)(p); }
INLINE void vec_store(real *p, vec v) { AVX(storeu)(p, v); }

INLINE vec_part vec_first(int64_t n) {
    int64_t words = n * (REAL_BITS / 32);
    __m256i each = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    return (vec_part){_mm256_cmpgt_epi32(_mm256_set1_epi32((int)words), each), words};
}

INLINE vec vec_load_part(const real *p, vec_part part) { return AVX(maskload)(p, part.mask); }

/* AMD's masked store is microcoded, and slower than these branches. */
INLINE void vec_store_part(real *p, vec v, vec_part part) {
    char *to = (char *)p;
    __m128 rest = _mm256_castps256_ps128((__m256)v);
    if (part.words & 8) vec_store(p, v);
    if (part.words & 4) {
        _mm_storeu_ps((float *)to, rest);
        to += 16;
        rest = _mm256_extractf128_ps((__m256)v, 1);
    }
    if (part.words & 2) {
        _mm_storeu_si64(to, _mm_castps_si128(rest));
        to += 8;
        rest = _mm_movehl_ps(rest, rest);
    }
    if (part.words & 1) _mm_store_ss((float *)to, rest);
}

INLINE vec vec_load_bytes(const uint8_t *p) {
    int64_t word = 0;
    memcpy(&word, p, LANES);
    __m128i bytes = _mm_cvtsi64_si128(word);
    return BY_TYPE(_mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(bytes)),
                   _mm256_cvtepi32_pd(_mm_cvtepu8_epi32(bytes)));
}

INLINE void vec_store_mask(uint8_t *p, vec_mask mask) {
    /* Copy the bits to every byte, keep bit i in byte i, and carry it up to the byte's top. */
    const uint64_t ones = UINT64_C(0x0101010101010101);
    uint64_t spread = (uint64_t)AVX(movemask)(mask) * ones & UINT64_C(0x8040201008040201);
    uint64_t bytes = (spread + 0x7f * ones) >> 7 & ones;
    memcpy(p, &bytes, LANES);
}

INLINE vec vec_fma(vec a, vec b, vec c) { return AVX(fmadd)(a, b, c); }
INLINE vec vec_fnma(vec a, vec b, vec c) { return AVX(fnmadd)(a, b, c); }
INLINE vec vec_abs(vec a) { return AVX(andnot)(vec_splat(-0.0F), a); }
INLINE vec vec_sqrt(vec a) { return AVX(sqrt)(a); }
INLINE vec vec_floor(vec a) { return AVX(floor)(a); }
INLINE vec vec_with_sign(vec a, vec b) { return AVX(or)(a, AVX(and)(vec_splat(-0.0F), b)); }
INLINE vec vec_min(vec a, vec b) { return AVX(min)(a, b); }
INLINE vec vec_max(vec a, vec b) { return AVX(max)(a, b); }

INLINE vec_mask vec_less(vec a, vec b) { return AVX(cmp)(a, b, _CMP_LT_OQ); }
INLINE vec_mask vec_less_equal(vec a, vec b) { return AVX(cmp)(a, b, _CMP_LE_OQ); }
INLINE vec_mask vec_equal(vec a, vec b) { return AVX(cmp)(a, b, _CMP_EQ_OQ); }
INLINE vec_mask vec_is_nan(vec a) { return AVX(cmp)(a, a, _CMP_UNORD_Q); }
INLINE vec_mask vec_either(vec_mask a, vec_mask b) { return AVX(or)(a, b); }
INLINE vec vec_select(vec_mask mask, vec yes, vec no) { return AVX(blendv)(no, yes, mask); }
INLINE bool vec_any(vec_mask mask) { return AVX(movemask)(mask) != 0; }

INLINE vec vec_swap(vec v, int distance) {
    if (distance == LANES / 2) return AVX(permute2f128)(v, v, 1);
    if (distance == LANES / 4) return AVX(permute)(v, BY_TYPE(0x4e, 0x5));
    return BY_TYPE(_mm256_permute_ps(v, 0xb1), v);
}

/* Shuffles are cheap only within a 128-bit half, so the four quarters of the square are put in
   place first, and then each is transposed where it lies. */
INLINE void vec_transpose(vec v[LANES]) {
    enum { HALF = LANES / 2 };
    vec t[LANES];
    UNROLLED for (int i = 0; i < HALF; i++) {
        t[i] = AVX(permute2f128)(v[i], v[i + HALF], 0x20);
        t[i + HALF] = AVX(permute2f128)(v[i], v[i + HALF], 0x31);
    }
    UNROLLED for (int i = 0; i < LANES; i += HALF) {
#if REAL_BITS == 32
        vec low_even = AVX(unpacklo)(t[i], t[i + 2]), low_odd = AVX(unpacklo)(t[i + 1], t[i + 3]);
        vec high_even = AVX(unpackhi)(t[i], t[i + 2]), high_odd = AVX(unpackhi)(t[i + 1], t[i + 3]);
        v[i] = AVX(unpacklo)(low_even, low_odd);
        v[i + 1] = AVX(unpackhi)(low_even, low_odd);
        v[i + 2] = AVX(unpacklo)(high_even, high_odd);
        v[i + 3] = AVX(unpackhi)(high_even, high_odd);
#else
        v[i] = AVX(unpacklo)(t[i], t[i + 1]);
        v[i + 1] = AVX(unpackhi)(t[i], t[i + 1]);
#endif
    }
}
