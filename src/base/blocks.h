/* An allocator that recycles freed blocks by size class, so that repeating the same work allocates
   nothing. One thread uses it at a time. */
#ifndef GYRE_BASE_BLOCKS_H
#define GYRE_BASE_BLOCKS_H

#include "base/memory.h"

#if EXPORTABLE
/* A block of this size or more is aligned to MEMORY_ALIGNMENT, and a smaller one to 16. */
enum { ALIGNED_BLOCK = 256 };

/* There are four size classes for each doubling of the size, from 64 bytes to 2^47. */
enum { BLOCK_CLASSES = 4 * (47 - 6) + 1 };

/* Fill in the allocator and zero the rest. */
typedef struct blocks {
    const gy_allocator *allocator;
    struct slab *slabs;
    char *low, *high; /* what is unused of the current slab */
    int64_t slab_bytes;
    bool reserved;
    void *spare[BLOCK_CLASSES];
} blocks;
#endif

/* On failure, returns NULL and sets `e`. */
void *block_new(blocks *b, int64_t bytes, uint8_t *size_class, error *e);
void block_free(blocks *b, void *block, uint8_t size_class);

/* Frees every block, in use or not. */
void blocks_free(blocks *b);

/* Sets aside `bytes`, so that later blocks need no allocation. Work that amount out by adding a
   cost for each block that may be needed: `block_cost` for one of a known size, or
   `block_cost_up_to` for one whose size may change each time that it is made again. Costs
   saturate. */
bool blocks_reserve(blocks *b, int64_t bytes, error *e);
int64_t block_cost(int64_t bytes);
int64_t block_cost_up_to(int64_t bytes);

#endif
