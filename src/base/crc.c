/* Computes the CRC-32 with zlib. Its tables take longer than reading a checkpoint does, so where
   the processor can multiply polynomials, a long message is first folded into a short one.

   With zlib alone, the checksum would take a third of the time of loading a checkpoint. */
#include "base/crc.h"

#include <zlib.h>

#if defined(__x86_64__)
#include <immintrin.h>

enum { LANES = 4, BLOCK = LANES * sizeof(__m128i) };

/* The checksum is the remainder of the message, read as a polynomial, by a fixed polynomial P. So
   it stays the same if a block is multiplied by x^512 modulo P and added to the block after it.
   Doing that along the whole message leaves one block, which zlib then sums. */
__attribute__((target("pclmul"))) static uint32_t add_blocks(uint32_t crc, const __m128i *message,
                                                             size_t blocks) {
    /* One factor for each half of a lane: x^480 and x^544 modulo P, in the CRC's order of bits. */
    const __m128i factors = _mm_set_epi64x(0x1c6e41596, 0x154442bd4);
    __m128i sums[LANES];
    for (int lane = 0; lane < LANES; lane++) sums[lane] = _mm_loadu_si128(message++);
    sums[0] = _mm_xor_si128(sums[0], _mm_cvtsi32_si128((int)~crc));
    for (size_t block = 1; block < blocks; block++)
#pragma GCC unroll 4
        for (int lane = 0; lane < LANES; lane++) {
            __m128i low = _mm_clmulepi64_si128(sums[lane], factors, 0x00);
            __m128i high = _mm_clmulepi64_si128(sums[lane], factors, 0x11);
            sums[lane] = _mm_xor_si128(_mm_xor_si128(low, high), _mm_loadu_si128(message++));
        }
    /* zlib inverts the checksum that it is given, and the one so far is in the sums already. */
    return (uint32_t)crc32_z(UINT32_MAX, (const Bytef *)sums, BLOCK);
}
#endif

uint32_t crc_add(uint32_t crc, const void *bytes, size_t size) {
#if defined(__x86_64__)
    if (size / BLOCK > 1 && __builtin_cpu_supports("pclmul")) {
        crc = add_blocks(crc, bytes, size / BLOCK);
        bytes = (const char *)bytes + size / BLOCK * BLOCK;
        size %= BLOCK;
    }
#endif
    return size ? (uint32_t)crc32_z(crc, bytes, size) : crc; /* NULL would start it anew */
}
