/* Philox 4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).

   Its key is the seed. Its counter is, from the low end: the block (40 bits), the stream (8), the
   replica (16) and the draw (64). A block makes two 64-bit words, or four f32 values. */
#include "base/random.h"

#include <string.h>

#include "base/cpu.h"

/* So that each instruction set's caller gets a copy of its own to vectorise. */
#define INLINE static inline __attribute__((always_inline))

/* The blocks made at a time. It divides 2^32, so only their counters' low word differs. */
enum { BATCH = 16 };

typedef struct block {
    uint32_t word[4];
} block;

INLINE block counter_at(random_key key, uint64_t position) {
    uint32_t tag = (uint32_t)key.replica << 16 | (uint32_t)key.stream << 8;
    return (block){{(uint32_t)position, tag | (uint8_t)(position >> 32), (uint32_t)key.draw,
                    (uint32_t)(key.draw >> 32)}};
}

INLINE block philox(block x, uint64_t seed) {
    uint32_t k0 = (uint32_t)seed, k1 = (uint32_t)(seed >> 32);
#pragma GCC unroll 10
    for (int round = 0; round < 10; round++) {
        uint64_t p0 = (uint64_t)0xD2511F53U * x.word[0], p1 = (uint64_t)0xCD9E8D57U * x.word[2];
        x = (block){{(uint32_t)(p1 >> 32) ^ x.word[1] ^ k0, (uint32_t)p1,
                     (uint32_t)(p0 >> 32) ^ x.word[3] ^ k1, (uint32_t)p0}};
        k0 += 0x9E3779B9U;
        k1 += 0xBB67AE85U;
    }
    return x;
}

uint64_t random_bits(random_key key, int64_t index) {
    block x = philox(counter_at(key, (uint64_t)index / 2), key.seed);
    const uint32_t *half = x.word + (index & 1) * 2;
    return (uint64_t)half[1] << 32 | half[0];
}

/* These take the top 24 and 53 bits. They convert from int32_t, as every vector unit can. */
INLINE float to_f32(uint32_t word) { return (float)(int32_t)(word >> 8) * 0x1p-24F; }

INLINE double to_f64(uint32_t low, uint32_t high) {
    return (int32_t)(high >> 1) * 0x1p-31 + (int32_t)((high & 1) << 21 | low >> 11) * 0x1p-53;
}

INLINE void fill(random_key key, gy_dtype dtype, char *out, size_t bytes) {
    union {
        float f32[4 * BATCH];
        double f64[2 * BATCH];
    } batch;
    for (size_t done = 0; done < bytes; done += sizeof batch) {
        block first = counter_at(key, done / sizeof(block));
        uint32_t w[4][BATCH];
        for (uint32_t i = 0; i < BATCH; i++) {
            block x = {{first.word[0] + i, first.word[1], first.word[2], first.word[3]}};
            x = philox(x, key.seed);
            for (int k = 0; k < 4; k++) w[k][i] = x.word[k];
        }
        if (dtype == GY_F32) {
            for (int i = 0; i < BATCH; i++)
                for (int k = 0; k < 4; k++) batch.f32[4 * i + k] = to_f32(w[k][i]);
        } else {
            for (size_t i = 0; i < BATCH; i++) {
                batch.f64[2 * i] = to_f64(w[0][i], w[1][i]);
                batch.f64[2 * i + 1] = to_f64(w[2][i], w[3][i]);
            }
        }
        if (bytes - done >= sizeof batch)
            memcpy(out + done, &batch, sizeof batch);
        else
            memcpy(out + done, &batch, bytes - done);
    }
}

#if defined(__x86_64__)
__attribute__((target("avx2"))) static void fill_avx2(random_key key, gy_dtype dtype, char *out,
                                                      size_t bytes) {
    fill(key, dtype, out, bytes);
}

__attribute__((target("avx512f"))) static void fill_avx512(random_key key, gy_dtype dtype,
                                                           char *out, size_t bytes) {
    fill(key, dtype, out, bytes);
}
#endif

void random_uniform(random_key key, gy_dtype dtype, void *out, int64_t count) {
    size_t bytes = (size_t)(count * gy_dtype_size(dtype));
    /* Every copy gives the same bits, so the context's choice of kernels need not be asked. */
    void (*best)(random_key, gy_dtype, char *, size_t) = fill;
#if defined(__x86_64__)
    if (cpu_supports(ISA_AVX2)) best = fill_avx2;
    if (cpu_supports(ISA_AVX512)) best = fill_avx512;
#endif
    best(key, dtype, out, bytes);
}
