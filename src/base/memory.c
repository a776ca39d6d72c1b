/* Implements the default allocators, arenas and growable arrays. A size that is absurdly large is
   refused here, so callers can use saturating arithmetic and need not check for overflow. */
#define _DEFAULT_SOURCE /* for madvise and mincore */
#include "base/memory.h"

#include <errno.h>
#include <limits.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/cgroup.h"
#include "gyre/binding.h"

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

/* Reading a cgroup's state takes as long as filling a megabyte or two, so it is done about once for
   each STRIDE of new memory. The MARGIN is for what is taken between two readings. */
enum { LEAST_PAGE = 4 << 10, STRIDE = 2 << 20, MARGIN = 16 << 20 };

static int64_t room_under(const char *root) {
    int64_t room = cgroup_memory_room(root);
    return room == INT64_MAX ? room : size_max(room - MARGIN, 0);
}

int64_t gy_memory_room(void) { return room_under(""); }

/* This is true of every large block. Of the smaller ones, it picks those that hold a multiple of
   STRIDE on a page that was never used, which needs no count that threads would have to share. */
static bool is_worth_a_reading(char *memory, size_t size) {
    if (size >= (size_t)2 * STRIDE) return true;
#if defined(__linux__)
    size_t offset = -(uintptr_t)memory % STRIDE;
    unsigned char is_resident;
    return offset < size && mincore(memory + offset, 1, &is_resident) == 0 && !(is_resident & 1);
#else
    (void)memory;
    return false;
#endif
}

/* Linux grants any block, charges the cgroup for each page only when it is first written, and then
   kills the process if the limit is passed. So this writes to the pages of each block that it
   grants, and the next reading counts them. */
static void *allocate_in_cgroup(void *root, size_t size, size_t alignment) {
    char *memory = default_allocate(NULL, size, alignment);
    if (!memory || size < LEAST_PAGE) return memory;
    if (is_worth_a_reading(memory, size) && (int64_t)size > room_under(root)) {
        free(memory);
        errno = EDQUOT; /* tells `allocate` the reason, through any allocator that wraps this */
        return NULL;
    }
    for (size_t at = 0; at < size; at += LEAST_PAGE) memory[at] = 0;
    return memory;
}

gy_allocator cgroup_allocator(const char *root) {
    return (gy_allocator){allocate_in_cgroup, default_deallocate, (void *)root};
}

static void *allocate(const gy_allocator *allocator, size_t size, size_t alignment, error *e) {
    if ((uint64_t)size > MEMORY_MOST_BYTES || size > SIZE_MAX / 2) {
        error_set(e, GY_OUT_OF_MEMORY, "out of memory: the size asked for cannot be addressed");
        return NULL;
    }
    void *memory = allocator->allocate(allocator->user, size ? size : 1, alignment);
    if (memory) return memory;
    error_set(e, GY_OUT_OF_MEMORY, "out of memory: %zu bytes were refused%s", size,
              errno == EDQUOT ? " under the memory limit of this container or job (its cgroup)"
                              : "");
    errno = ENOMEM;
    return NULL;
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
    volatile char *at = memory;
    for (int64_t i = 0; at && i < bytes; i += LEAST_PAGE) at[i] |= 0;
    if (at && bytes > 0) at[bytes - 1] |= 0;
}
