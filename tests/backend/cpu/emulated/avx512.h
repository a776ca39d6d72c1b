/* The AVX-512 vector layer on a processor with only AVX2, so that any machine can test it. SIMDe
   stands in for the instructions; this file adds those that it lacks, and SLEEF's functions. */
#include <sleef.h>

#define SIMDE_X86_AVX512F_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

enum { EMULATED_LANES = 512 / REAL_BITS };

typedef BY_TYPE(__m512, __m512d) whole_vector;

typedef union emulated {
    whole_vector whole;
    BY_TYPE(__m256, __m256d) half[2];
    real lane[EMULATED_LANES];
    __m512i bits;
    __m256i half_bits;
    __m128i quarter_bits;
    int32_t word[16];
    uint8_t byte[16];
} emulated;

static inline whole_vector load_lanes(unsigned mask, const real *p) {
    emulated v = {.lane = {0}};
    for (int i = 0; i < EMULATED_LANES; i++)
        if (mask >> i & 1) v.lane[i] = p[i];
    return v.whole;
}

static inline void store_lanes(real *p, unsigned mask, whole_vector x) {
    emulated v = {x};
    for (int i = 0; i < EMULATED_LANES; i++)
        if (mask >> i & 1) p[i] = v.lane[i];
}

static inline whole_vector words_to_lanes(emulated v) {
    for (int i = EMULATED_LANES - 1; i >= 0; i--) v.lane[i] = (real)v.word[i];
    return v.whole;
}

static inline __m512i bytes_to_words(emulated v) {
    for (int i = 15; i >= 0; i--) v.word[i] = v.byte[i];
    return v.bits;
}

static inline __m128i words_to_bytes(emulated v) {
    for (int i = 0; i < 16; i++) v.byte[i] = (uint8_t)v.word[i];
    return v.quarter_bits;
}

/* Later releases of SIMDe have some of these. */
#undef _mm512_maskz_loadu_ps
#undef _mm512_maskz_loadu_pd
#undef _mm512_mask_storeu_ps
#undef _mm512_mask_storeu_pd
#undef _mm512_cvtepi32_ps
#undef _mm512_cvtepi32_pd
#undef _mm512_cvtepu8_epi32
#undef _mm512_cvtepi32_epi8
#undef _mm512_permutex2var_pd
#define _mm512_permutex2var_pd simde_mm512_permutex2var_pd
#define _mm512_maskz_loadu_ps load_lanes
#define _mm512_maskz_loadu_pd load_lanes
#define _mm512_mask_storeu_ps store_lanes
#define _mm512_mask_storeu_pd store_lanes
#define _mm512_cvtepi32_ps(v) words_to_lanes((emulated){.bits = (v)})
#define _mm512_cvtepi32_pd(v) words_to_lanes((emulated){.half_bits = (v)})
#define _mm512_cvtepu8_epi32(v) bytes_to_words((emulated){.quarter_bits = (v)})
#define _mm512_cvtepi32_epi8(v) words_to_bytes((emulated){.bits = (v)})

#include "backend/cpu/kernels/simd/vector_avx512.h"

#undef SLEEF
#define SLEEF(name) by_halves_##name
#define ON_HALF(name) BY_TYPE(Sleef_finz_##name##f8_u10avx2, Sleef_finz_##name##d4_u10avx2)

#define OF_ONE(name)                                                                               \
    static inline vec by_halves_##name(vec x) {                                                    \
        emulated a = {x};                                                                          \
        for (int i = 0; i < 2; i++) a.half[i] = ON_HALF(name)(a.half[i]);                          \
        return a.whole;                                                                            \
    }

#define OF_TWO(name)                                                                               \
    static inline vec by_halves_##name(vec x, vec y) {                                             \
        emulated a = {x}, b = {y};                                                                 \
        for (int i = 0; i < 2; i++) a.half[i] = ON_HALF(name)(a.half[i], b.half[i]);               \
        return a.whole;                                                                            \
    }

OF_ONE(sin)
OF_ONE(cos)
OF_TWO(pow)
