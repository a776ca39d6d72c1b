/* Blocks are cut from slabs, and never merged. Small ones come from a slab's low end and aligned
   ones from its high end, so that no padding lies between them. */
#include "base/blocks.h"

#include <string.h>

#if defined(GYRE_SANITIZE) && __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(memory, size) ((void)(memory), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(memory, size) ((void)(memory), (void)(size))
#endif

#if EXPORTABLE
enum { SMALLEST_SLAB = 4096, LARGEST_SLAB = 256 * 1024 };

/* A slab's header. The slab's own bytes begin MEMORY_ALIGNMENT bytes after the start of this. */
struct slab {
    struct slab *next;
    int64_t bytes;
};

static int64_t class_bytes(int size_class) {
    if (size_class >= BLOCK_CLASSES) return INT64_MAX;
    return (int64_t)(4 + size_class % 4) << (4 + size_class / 4);
}

/* The smallest class that fits; with `coarse`, the smallest such power of two. */
static int class_of(int64_t bytes, bool coarse) {
    if (bytes <= 64) return 0;
    int top = 63 - __builtin_clzll((uint64_t)bytes - 1);
    int size_class = 4 * (top - 6) + (int)((bytes - 1) >> (top - 2) & 3) + 1;
    return coarse ? (size_class + 3) / 4 * 4 : size_class;
}

static char *new_slab(blocks *b, int64_t bytes, error *e) {
    struct slab *slab =
        (struct slab *)memory_new(b->allocator, (size_t)size_add(MEMORY_ALIGNMENT, bytes), e);
    if (!slab) return NULL;
    slab->next = b->slabs;
    slab->bytes = bytes;
    b->slabs = slab;
    b->slab_bytes += bytes;
    char *start = (char *)slab + MEMORY_ALIGNMENT;
    ASAN_POISON_MEMORY_REGION(start, (size_t)bytes);
    return start;
}

static bool start_slab(blocks *b, int64_t bytes, error *e) {
    bytes = size_aligned(bytes);
    char *start = new_slab(b, bytes, e);
    if (!start) return false;
    b->low = start;
    b->high = start + bytes;
    return true;
}

static int64_t unused(const blocks *b) { return b->low ? b->high - b->low : 0; }

static void *cut(blocks *b, int64_t bytes, error *e) {
    if (bytes > unused(b)) {
        int64_t slab = size_min(size_max(b->slab_bytes / 4, SMALLEST_SLAB), LARGEST_SLAB);
        if (bytes > slab / 8) return new_slab(b, bytes, e);
        if (!start_slab(b, slab, e)) return NULL;
    }
    if (bytes >= ALIGNED_BLOCK) return b->high -= bytes;
    b->low += bytes;
    return b->low - bytes;
}

void *block_new(blocks *b, int64_t bytes, uint8_t *size_class, error *e) {
    /* A block whose size varies may leave a spare in each class below its bound. Reserved memory
       has to cover those, so it uses fewer classes. */
    int chosen = class_of(bytes, b->reserved);
    void *block = chosen < BLOCK_CLASSES ? b->spare[chosen] : NULL;
    if (block)
        memcpy(&b->spare[chosen], block, sizeof(void *));
    else
        block = cut(b, class_bytes(chosen), e);
    if (block) ASAN_UNPOISON_MEMORY_REGION(block, (size_t)size_max(bytes, sizeof(void *)));
    *size_class = (uint8_t)chosen;
    return block;
}

void block_free(blocks *b, void *block, uint8_t size_class) {
    memcpy(block, &b->spare[size_class], sizeof(void *));
    b->spare[size_class] = block;
    ASAN_POISON_MEMORY_REGION((char *)block + sizeof(void *),
                              (size_t)class_bytes(size_class) - sizeof(void *));
}
#endif

void blocks_free(blocks *b) {
    for (struct slab *slab = b->slabs, *next; slab; slab = next) {
        next = slab->next;
        ASAN_UNPOISON_MEMORY_REGION((char *)slab + MEMORY_ALIGNMENT, (size_t)slab->bytes);
        memory_free(b->allocator, slab);
    }
    *b = (blocks){.allocator = b->allocator};
}

bool blocks_reserve(blocks *b, int64_t bytes, error *e) {
    if (bytes > unused(b) && !start_slab(b, bytes, e)) return false;
    ASAN_UNPOISON_MEMORY_REGION(b->low, (size_t)unused(b));
    memory_touch(b->low, unused(b));
    ASAN_POISON_MEMORY_REGION(b->low, (size_t)unused(b));
    b->reserved = true;
    return true;
}

int64_t block_cost(int64_t bytes) { return class_bytes(class_of(bytes, true)); }

int64_t block_cost_up_to(int64_t bytes) { return size_mul(2, block_cost(bytes)); }
