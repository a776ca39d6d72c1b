/* A block of memory that grows to the most that has been asked of it. */
#ifndef GYRE_BASE_GROWABLE_H
#define GYRE_BASE_GROWABLE_H

#include "base/memory.h"

/* It is empty when zeroed, and `data` is for `memory_free`. */
typedef struct growable {
    char *data;
    int64_t capacity;
} growable;

/* Replaces the block by one of at least `bytes`, which begins with the first `kept` of the old. */
bool growable_grow(growable *b, const gy_allocator *allocator, int64_t bytes, int64_t kept,
                   error *e);

/* The same, but only if the block is missing or too small. */
static inline bool growable_reserve(growable *b, const gy_allocator *allocator, int64_t bytes,
                                    int64_t kept, error *e) {
    return (b->data && (uint64_t)bytes <= (uint64_t)b->capacity) ||
           growable_grow(b, allocator, bytes, kept, e);
}

#endif
