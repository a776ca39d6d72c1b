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
    return LITERAL(block){{(uint32_t)position, tag | (uint8_t)(position >> 32), (uint32_t)key.draw,
                           (uint32_t)(key.draw >> 32)}};
}

static block philox(block x, uint64_t seed) {
    uint32_t k0 = (uint32_t)seed, k1 = (uint32_t)(seed >> 32);
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t p0 = (uint64_t)MULTIPLIER[0] * x.word[0], p1 = (uint64_t)MULTIPLIER[1] * x.word[2];
        x = LITERAL(block){{(uint32_t)(p1 >> 32) ^ x.word[1] ^ k0, (uint32_t)p1,
                            (uint32_t)(p0 >> 32) ^ x.word[3] ^ k1, (uint32_t)p0}};
        k0 += BUMP[0];
        k1 += BUMP[1];
    }
    return x;
}

/* The counters are `first` and those that follow it, or if there are `draws`, `first` with each. */
typedef void (*batch_fn)(block first, const int64_t *draws, uint64_t seed, block *out);

static void make_batch(block first, const int64_t *draws, uint64_t seed, block *out) {
    for (uint32_t i = 0; i < BATCH; i++) {
        block x = first;
        x.word[0] += draws ? 0 : i;
        if (draws) x.word[2] = (uint32_t)draws[i];
        if (draws) x.word[3] = (uint32_t)((uint64_t)draws[i] >> 32);
        out[i] = philox(x, seed);
    }
}

/* These take the top 24 and 53 bits. They convert from int32_t, as every vector unit can. */
static float to_f32(uint32_t word) { return (float)(int32_t)(word >> 8) * 0x1p-24F; }

static double to_f64(uint32_t low, uint32_t high) {
    return (int32_t)(high >> 1) * 0x1p-31 + (int32_t)((high & 1) << 21 | low >> 11) * 0x1p-53;
}

static void convert(const uint32_t *words, gy_dtype dtype, void *out, int64_t at, int64_t count) {
    if (dtype == GY_F32)
        for (int64_t i = 0; i < count; i++) ((float *)out)[at + i] = to_f32(words[i]);
    else
        for (int64_t i = 0; i < count; i++)
            ((double *)out)[at + i] = to_f64(words[2 * i], words[2 * i + 1]);
}

static void fill_uniform(random_key key, gy_dtype dtype, void *out, int64_t first, int64_t count,
                         batch_fn make) {
    union {
        block blocks[BATCH];
        uint32_t words[4 * BATCH];
    } batch;
    int64_t per_block = dtype == GY_F32 ? 4 : 2;
    int64_t position = first / (BATCH * per_block) * BATCH, skipped = first % (BATCH * per_block);
    for (int64_t done = 0; done < count; position += BATCH, skipped = 0) {
        int64_t n = size_min(BATCH * per_block - skipped, count - done);
        block counter = counter_at(key, (uint64_t)position);
        if (skipped + n <= per_block)
            batch.blocks[0] = philox(counter, key.seed);
        else
            make(counter, NULL, key.seed, batch.blocks);
        convert(batch.words + skipped * 4 / per_block, dtype, out, done, n);
        done += n;
    }
}
#endif

#if defined(__x86_64__)
#include <immintrin.h>

/* Each word sits in the low half of a 64-bit lane, with junk above it, so a round needs no shuffle.
   GCC's own vectorisation packs the words, and spends most of its time shuffling. */
__attribute__((target("avx2"))) static void make_batch_avx2(block first, const int64_t *draws,
                                                            uint64_t seed, block *out) {
    enum { LANES = 4, GROUPS = BATCH / LANES };
    __m256i x[GROUPS][4], m0 = _mm256_set1_epi64x(MULTIPLIER[0]),
                          m1 = _mm256_set1_epi64x(MULTIPLIER[1]);
    for (int64_t g = 0; g < GROUPS; g++) {
        for (int k = 0; k < 4; k++) x[g][k] = _mm256_set1_epi64x(first.word[k]);
        /* The lanes are in the order that the unpacking will undo. */
        if (draws) {
            x[g][2] =
                _mm256_permute4x64_epi64(_mm256_loadu_si256((const __m256i *)draws + g), 0xD8);
            x[g][3] = _mm256_srli_epi64(x[g][2], 32);
        } else {
            x[g][0] += _mm256_setr_epi64x(0, 2, 1, 3) + LANES * g;
        }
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

/* Both give the same bits, so the context's choice of kernels need not be asked. */
static batch_fn fastest_batch(void) {
#if defined(__x86_64__)
    if (cpu_supports(ISA_AVX2)) return make_batch_avx2;
#endif
    return make_batch;
}

void random_uniform(random_key key, gy_dtype dtype, void *out, int64_t first, int64_t count) {
    fill_uniform(key, dtype, out, first, count, fastest_batch());
}

/* Short sequences are made a batch of rows at a time. */
void random_uniform_rows(random_key key, const int64_t *draws, int64_t rows, gy_dtype dtype,
                         void *out, int64_t count) {
    batch_fn make = fastest_batch();
    int64_t per_block = dtype == GY_F32 ? 4 : 2, row = 0;
    for (block blocks[BATCH]; count < BATCH * per_block && row + BATCH <= rows; row += BATCH)
        for (int64_t done = 0; done < count; done += per_block) {
            make(counter_at(key, (uint64_t)(done / per_block)), draws + row, key.seed, blocks);
            for (int i = 0; i < BATCH; i++)
                convert(blocks[i].word, dtype, out, (row + i) * count + done,
                        size_min(per_block, count - done));
        }
    for (; row < rows; row++) {
        key.draw = (uint64_t)draws[row];
        fill_uniform(key, dtype, (char *)out + row * count * gy_dtype_size(dtype), 0, count, make);
    }
}

uint64_t random_bits(random_key key, int64_t index) {
    block x = philox(counter_at(key, (uint64_t)index / 2), key.seed);
    const uint32_t *half = x.word + (index & 1) * 2;
    return (uint64_t)half[1] << 32 | half[0];
}
