/* Draws permutations from the counter-based random stream, so the same one can be drawn again after
   a restore. */
#include "data/permutation.h"

#include "base/random.h"
#include "data/cursor.h"

static bool reserve(permutation *p, int64_t count, const reader *r) {
    if (count <= p->capacity) return true;
    memory_free(r->allocator, p->at);
    p->at = memory_new(r->allocator, (size_t)size_mul(count, sizeof(int64_t)), r->error);
    p->capacity = p->at ? count : 0;
    return p->at != NULL;
}

/* Fisher and Yates, inside out. Scaling a 53-bit fraction is biased by count / 2^53 at most. */
bool permutation_draw(permutation *p, uint64_t seed, int64_t pass, int64_t block, int64_t count,
                      const reader *r) {
    enum { PIECE = 512 };
    p->count = 0;
    if (!reserve(p, count, r)) return false;
    for (int64_t start = 0; start < count; start += PIECE) {
        if (!reader_may_go_on(r)) return false;
        int64_t draw = integers_hash((int64_t[]){pass, block, start}, 3);
        int64_t end = size_min(start + PIECE, count);
        double fractions[PIECE];
        random_uniform((random_key){seed, (uint64_t)draw, .stream = STREAM_SHUFFLE}, GY_F64,
                       fractions, 0, end - start);
        for (int64_t i = start; i < end; i++) {
            int64_t j = size_min((int64_t)(fractions[i - start] * (double)(i + 1)), i);
            p->at[i] = j == i ? i : p->at[j];
            p->at[j] = i;
        }
    }
    p->count = count;
    return true;
}
