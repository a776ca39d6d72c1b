/* Implements the default allocator, arenas and growable arrays. A size that is absurdly large is
   refused here, so callers can use saturating arithmetic and need not check for overflow. */
#define _DEFAULT_SOURCE /* for madvise */
#include "base/memory.h"

#include <limits.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Large blocks ask for huge pages, where the system leaves that to the program: they are faster to
   touch for the first time, and spare a large table or tape its misses in the TLB. */
static void *default_allocate(void *user, size_t size, size_t alignment) {
    (void)user;
    const size_t huge_page = (size_t)2 << 20;
    bool large = size >= 2 * huge_page;
    void *memory;
    if (posix_memalign(&memory, large ? huge_page : alignment, size) != 0) return NULL;
#ifdef MADV_HUGEPAGE
    if (large) (void)madvise(memory, size / huge_page * huge_page, MADV_HUGEPAGE);
#endif
    return memory;
}

static void default_deallocate(void *user, void *memory) {
    (void)user;
    free(memory);
}

const gy_allocator default_allocator = {default_allocate, default_deallocate, NULL};

static void *allocate(const gy_allocator *allocator, size_t size, size_t alignment, error *e) {
    if ((uint64_t)size > MEMORY_MOST_BYTES || size > SIZE_MAX / 2) {
        error_set(e, GY_OUT_OF_MEMORY, "out of memory: the size asked for cannot be addressed");
        return NULL;
    }
    void *memory = allocator->allocate(allocator->user, size ? size : 1, alignment);
    if (!memory) error_set(e, GY_OUT_OF_MEMORY, "out of memory: %zu bytes were refused", size);
    return memory;
}

void *memory_new(const gy_allocator *allocator, size_t size, error *e) {
    return allocate(allocator, size, MEMORY_ALIGNMENT, e);
}

void *memory_new_small(const gy_allocator *allocator, size_t size, error *e) {
    return allocate(allocator, size, alignof(max_align_t), e);
}

void *memory_zeroed(const gy_allocator *allocator, size_t size, error *e) {
    void *memory = memory_new(allocator, size, e);
    return memory ? memset(memory, 0, size) : NULL;
}

void memory_free(const gy_allocator *allocator, void *memory) {
    if (memory) allocator->deallocate(allocator->user, memory);
}

struct chunk {
    struct chunk *next;
    size_t size;
    alignas(max_align_t) char bytes[];
};

static size_t next_chunk_size(const arena *a) {
#ifdef GYRE_SANITIZE
    /* A chunk for each object lets the sanitizer see overruns, and tests refuse each one. */
    (void)a;
    return 0;
#else
    const size_t first = 768, largest = (size_t)256 * 1024;
    if (!a->chunks) return first;
    return a->chunks->size < largest / 2 ? 2 * a->chunks->size : largest;
#endif
}

void *arena_new(arena *a, size_t count, size_t size) {
    const size_t unit = alignof(max_align_t);
    size_t bytes = size && count > SIZE_MAX / 2 / size ? SIZE_MAX / 2 : count * size;
    bytes = (bytes + unit - 1) / unit * unit;
    if (bytes > a->left || !a->chunks) {
        size_t room = next_chunk_size(a);
        if (room < bytes) room = bytes;
        struct chunk *chunk = memory_new(a->allocator, sizeof *chunk + room, a->error);
        if (!chunk) return NULL;
        *chunk = (struct chunk){a->chunks, room};
        a->chunks = chunk;
        a->left = room;
    }
    char *memory = a->chunks->bytes + (a->chunks->size - a->left);
    a->left -= bytes;
    return memset(memory, 0, bytes);
}

void *arena_copy(arena *a, const void *source, size_t size) {
    void *copy = arena_new(a, 1, size);
    return copy && size ? memcpy(copy, source, size) : copy;
}

char *arena_string(arena *a, const char *source) {
    return arena_copy(a, source, strlen(source) + 1);
}

void arena_free(arena *a) {
    for (struct chunk *chunk = a->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        memory_free(a->allocator, chunk);
    }
    a->chunks = NULL;
    a->left = 0;
}

bool vec_grow(arena *a, void *at, int count, int *capacity, size_t size) {
    if (count < *capacity) return true;
    if (count > INT_MAX / 2) return error_set(a->error, GY_OUT_OF_MEMORY, "an array is too long");
    int larger = count < 4 ? 4 : 2 * count;
    void *old, *fresh = arena_new(a, (size_t)larger, size);
    if (!fresh) return false;
    memcpy(&old, at, sizeof old);
    if (count) memcpy(fresh, old, (size_t)count * size);
    memcpy(at, &fresh, sizeof fresh);
    *capacity = larger;
    return true;
}

void memory_touch(void *memory, int64_t bytes) {
    enum { LEAST_PAGE = 4096 };
    volatile char *at = memory;
    for (int64_t i = 0; at && i < bytes; i += LEAST_PAGE) at[i] |= 0;
    if (at && bytes > 0) at[bytes - 1] |= 0;
}
