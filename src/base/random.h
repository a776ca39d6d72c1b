/* Counter-based random numbers (Philox 4x32-10): each is a function of its coordinates alone.

   A program's draw depends on the seed, the element's index, and a counter that is a variable like
   any other. */
#ifndef GYRE_BASE_RANDOM_H
#define GYRE_BASE_RANDOM_H

#include "base/exportable.h"
#include "gyre/base.h"

#if EXPORTABLE
/* Names one sequence. Sequences that differ in any field are independent. */
typedef struct random_key {
    uint64_t seed, draw;
    uint16_t replica;
    uint8_t stream;
} random_key;
#endif

/* The streams. A normal draw takes two uniform ones, from STREAM_DRAW and STREAM_ANGLE. */
enum { STREAM_DRAW, STREAM_ANGLE, STREAM_INITIALIZER, STREAM_SHUFFLE };

/* Word `index` of the sequence, which repeats after 2^41 words. */
uint64_t random_bits(random_key key, int64_t index);

/* `count` of the sequence's floats in [0, 1), from number `first` on, as GY_F32 or GY_F64. */
void random_uniform(random_key key, gy_dtype dtype, void *out, int64_t first, int64_t count);

/* The first `count` floats of several sequences, one after another. Each has the key with one of
   the draws. */
void random_uniform_rows(random_key key, const int64_t *draws, int64_t rows, gy_dtype dtype,
                         void *out, int64_t count);

#endif
