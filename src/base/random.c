/* Philox 4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).

   Its key is the seed. Its counter is, from the low end: the block (40 bits), the stream (8), the
   replica (16) and the draw (64). A block makes two 64-bit words, or four f32 values. */
#include "base/random.h"

#include "base/cpu.h"
#include "base/memory.h"

#if EXPORTABLE
enum { ROUNDS = 10 };
static const uint32_t MULTIPLIER[2] = {0xD2511F53, 0xCD9E8D57}, BUMP[2] = {0x9E3779B9, 0xBB67AE85};

/* The blocks made at a time. It divides 2^32, so only their counters' low word differs. */
enum { BATCH = 16 };

typedef struct block {
    uint32_t word[4];
} block;

static block counter_at(random_key key, uint64_t position) {
    uint32_t tag = (uint32_t)key.replica << 16 | (uint32_t)key.stream << 8;
    return (block){{(uint32_t)position, tag | (uint8_t)(position >> 32), (uint32_t)key.draw,
                    (uint32_t)(key.draw >> 32)}};
}

static block philox(block x, uint64_t seed) {
    uint32_t k0 = (uint32_t)seed, k1 = (uint32_t)(seed >> 32);
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t p0 = (uint64_t)MULTIPLIER[0] * x.word[0], p1 = (uint64_t)MULTIPLIER[1] * x.word[2];
        x = (block){{(uint32_t)(p1 >> 32) ^ x.word[1] ^ k0, (uint32_t)p1,
                     (uint32_t)(p0 >> 32) ^ x.word[3] ^ k1, (uint32_t)p0}};
        k0 += BUMP[0];
        k1 += BUMP[1];
    }
    return x;
}

static void make_batch(block first, uint64_t seed, block *out) {
    for (uint32_t i = 0; i < BATCH; i++)
        out[i] =
            philox((block){{first.word[0] + i, first.word[1], first.word[2], first.word[3]}}, seed);
}

/* These take the top 24 and 53 bits. They convert from int32_t, as every vector unit can. */
static float to_f32(uint32_t word) { return (float)(int32_t)(word >> 8) * 0x1p-24F; }

static double to_f64(uint32_t low, uint32_t high) {
    return (int32_t)(high >> 1) * 0x1p-31 + (int32_t)((high & 1) << 21 | low >> 11) * 0x1p-53;
}

static void fill_uniform(random_key key, gy_dtype dtype, void *out, int64_t first, int64_t count,
                         void (*make)(block, uint64_t, block *)) {
    union {
        block blocks[BATCH];
        uint32_t words[4 * BATCH];
    } batch;
    int64_t per_block = dtype == GY_F32 ? 4 : 2;
    int64_t position = first / (BATCH * per_block) * BATCH, skipped = first % (BATCH * per_block);
    for (int64_t done = 0; done < count; position += BATCH, skipped = 0) {
        make(counter_at(key, (uint64_t)position), key.seed, batch.blocks);
        int64_t n = size_min(BATCH * per_block - skipped, count - done);
        const uint32_t *w = batch.words + skipped * 4 / per_block;
        if (dtype == GY_F32)
            for (int64_t i = 0; i < n; i++) ((float *)out)[done + i] = to_f32(w[i]);
        else
            for (int64_t i = 0; i < n; i++)
                ((double *)out)[done + i] = to_f64(w[2 * i], w[2 * i + 1]);
        done += n;
    }
}
#endif

#if defined(__x86_64__)
#include <immintrin.h>

/* Each word sits in the low half of a 64-bit lane, with junk above it, so a round needs no shuffle.
   GCC's own vectorisation packs the words, and spends most of its time shuffling. */
__attribute__((target("avx2"))) static void make_batch_avx2(block first, uint64_t seed,
                                                            block *out) {
    enum { LANES = 4, GROUPS = BATCH / LANES };
    __m256i x[GROUPS][4], m0 = _mm256_set1_epi64x(MULTIPLIER[0]),
                          m1 = _mm256_set1_epi64x(MULTIPLIER[1]);
    for (int64_t g = 0; g < GROUPS; g++) {
        for (int k = 0; k < 4; k++) x[g][k] = _mm256_set1_epi64x(first.word[k]);
        x[g][0] +=
            _mm256_setr_epi64x(0, 2, 1, 3) + LANES * g; /* as the unpacking will order them */
    }
    __m256i k0 = _mm256_set1_epi64x((uint32_t)seed), k1 = _mm256_set1_epi64x((int64_t)(seed >> 32));
    for (int round = 0; round < ROUNDS; round++, k0 += BUMP[0], k1 += BUMP[1])
        for (int g = 0; g < GROUPS; g++) {
            __m256i p0 = _mm256_mul_epu32(x[g][0], m0), p1 = _mm256_mul_epu32(x[g][2], m1);
            x[g][0] = _mm256_srli_epi64(p1, 32) ^ x[g][1] ^ k0;
            x[g][2] = _mm256_srli_epi64(p0, 32) ^ x[g][3] ^ k1;
            x[g][1] = p1;
            x[g][3] = p0;
        }
    for (int g = 0; g < GROUPS; g++, out += LANES) {
        __m256i low = _mm256_blend_epi32(x[g][0], _mm256_slli_epi64(x[g][1], 32), 0xAA);
        __m256i high = _mm256_blend_epi32(x[g][2], _mm256_slli_epi64(x[g][3], 32), 0xAA);
        _mm256_storeu_si256((__m256i *)out, _mm256_unpacklo_epi64(low, high));
        _mm256_storeu_si256((__m256i *)out + 1, _mm256_unpackhi_epi64(low, high));
    }
}
#endif

void random_uniform(random_key key, gy_dtype dtype, void *out, int64_t first, int64_t count) {
    /* Both give the same bits, so the context's choice of kernels need not be asked. */
    void (*make)(block, uint64_t, block *) = make_batch;
#if defined(__x86_64__)
    if (cpu_supports(ISA_AVX2)) make = make_batch_avx2;
#endif
    fill_uniform(key, dtype, out, first, count, make);
}

uint64_t random_bits(random_key key, int64_t index) {
    block x = philox(counter_at(key, (uint64_t)index / 2), key.seed);
    const uint32_t *half = x.word + (index & 1) * 2;
    return (uint64_t)half[1] << 32 | half[0];
}
