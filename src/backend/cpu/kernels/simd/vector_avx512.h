/* The vector layer for AVX-512, using its Foundation instructions only. See vector.h. */
#include <immintrin.h>

typedef BY_TYPE(__m512, __m512d) vec;
typedef BY_TYPE(__mmask16, __mmask8) vec_mask;
typedef vec_mask vec_part;

enum { LANES = 512 / REAL_BITS };
#define VEC_REGISTERS 32
#define SLEEF(name) BY_TYPE(Sleef_finz_##name##f16_u10avx512f, Sleef_finz_##name##d8_u10avx512f)

#define AVX(name) BY_TYPE(_mm512_##name##_ps, _mm512_##name##_pd)
#define AVX_COMPARE BY_TYPE(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)

INLINE __m512i to_bits(vec v) { return BY_TYPE(_mm512_castps_si512, _mm512_castpd_si512)(v); }
INLINE vec from_bits(__m512i v) { return BY_TYPE(_mm512_castsi512_ps, _mm512_castsi512_pd)(v); }

INLINE vec vec_splat(real x) { return AVX(set1)(x); }
INLINE vec vec_load(const real *p) { return AVX(loadu)(p); }
INLINE void vec_store(real *p, vec v) { AVX(storeu)(p, v); }

INLINE vec_part vec_first(int64_t n) { return (vec_part)((1U << n) - 1); }
INLINE vec vec_load_part(const real *p, vec_part part) { return AVX(maskz_loadu)(part, p); }
INLINE void vec_store_part(real *p, vec v, vec_part part) { AVX(mask_storeu)(p, part, v); }

INLINE vec vec_load_bytes(const uint8_t *p) {
    __m128i bytes = _mm_setzero_si128();
    memcpy(&bytes, p, LANES);
    return BY_TYPE(_mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(bytes)),
                   _mm512_cvtepi32_pd(_mm256_cvtepu8_epi32(bytes)));
}

INLINE void vec_store_mask(uint8_t *p, vec_mask mask) {
    __m128i bytes = _mm512_cvtepi32_epi8(_mm512_maskz_set1_epi32(mask, 1));
    memcpy(p, &bytes, LANES);
}

INLINE vec vec_fma(vec a, vec b, vec c) { return AVX(fmadd)(a, b, c); }
INLINE vec vec_fnma(vec a, vec b, vec c) { return AVX(fnmadd)(a, b, c); }
INLINE vec vec_sqrt(vec a) { return AVX(sqrt)(a); }
INLINE vec vec_floor(vec a) { return AVX(roundscale)(a, _MM_FROUND_FLOOR); }
INLINE vec vec_min(vec a, vec b) { return AVX(min)(a, b); }
INLINE vec vec_max(vec a, vec b) { return AVX(max)(a, b); }

INLINE __m512i sign_bits(void) { return to_bits(vec_splat(-0.0F)); }
INLINE vec vec_abs(vec a) { return from_bits(_mm512_andnot_si512(sign_bits(), to_bits(a))); }

INLINE vec vec_with_sign(vec a, vec b) {
    return from_bits(_mm512_or_si512(to_bits(a), _mm512_and_si512(sign_bits(), to_bits(b))));
}

INLINE vec_mask vec_less(vec a, vec b) { return AVX_COMPARE(a, b, _CMP_LT_OQ); }
INLINE vec_mask vec_less_equal(vec a, vec b) { return AVX_COMPARE(a, b, _CMP_LE_OQ); }
INLINE vec_mask vec_equal(vec a, vec b) { return AVX_COMPARE(a, b, _CMP_EQ_OQ); }
INLINE vec_mask vec_is_nan(vec a) { return AVX_COMPARE(a, a, _CMP_UNORD_Q); }
INLINE vec_mask vec_either(vec_mask a, vec_mask b) { return a | b; }
INLINE vec vec_select(vec_mask mask, vec yes, vec no) { return AVX(mask_blend)(mask, no, yes); }
INLINE bool vec_any(vec_mask mask) { return mask != 0; }

/* Permutations take their lane numbers from a vector of integers as wide as a real. */
typedef BY_TYPE(int32_t, int64_t) lane_numbers __attribute__((vector_size(64)));

INLINE lane_numbers each_lane(void) {
#if REAL_BITS == 32
    return (lane_numbers){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#else
    return (lane_numbers){0, 1, 2, 3, 4, 5, 6, 7};
#endif
}

INLINE vec vec_swap(vec v, int distance) {
    return AVX(permutexvar)((__m512i)(each_lane() ^ distance), v);
}

/* Interleaving the first half of the rows with the second rotates the bits of (row, lane) by one,
   so log2(LANES) rounds exchange row and lane. */
INLINE void vec_transpose(vec v[LANES]) {
    enum { HALF = LANES / 2 };
    lane_numbers low = (each_lane() >> 1) + (each_lane() & 1) * (int)LANES, high = low + (int)HALF;
    UNROLLED for (int round = 0; round < BY_TYPE(4, 3); round++) {
        vec t[LANES];
        UNROLLED for (int i = 0; i < LANES; i++) {
            __m512i lanes = (__m512i)(i % 2 ? high : low);
            t[i] = AVX(permutex2var)(v[i / 2], lanes, v[i / 2 + HALF]);
        }
        UNROLLED for (int i = 0; i < LANES; i++) v[i] = t[i];
    }
}
