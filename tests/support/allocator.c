/* Each block is preceded by a note of its size and of where the C library's block begins. */
#include "support/allocator.h"

#include <inttypes.h>
#include <stdlib.h>

#include "support/testing.h"

typedef struct note {
    void *start;
    int64_t size;
} note;

static void *allocate(void *user, size_t size, size_t alignment) {
    counting_allocator *a = user;
    int64_t request = ++a->requests;
    if (a->refuse && (a->refuse_rest ? request >= a->refuse : request == a->refuse)) return NULL;
    if (alignment < sizeof(note)) alignment = sizeof(note);
    void *start;
    if (posix_memalign(&start, alignment, alignment + size) != 0) return NULL;
    note *memory = memset((char *)start + alignment, 0xFF, size);
    memory[-1] = (note){start, (int64_t)size};

    a->live_blocks++;
    int64_t live = atomic_fetch_add(&a->live_bytes, (int64_t)size) + (int64_t)size;
    int64_t peak = atomic_load(&a->peak_bytes);
    while (live > peak && !atomic_compare_exchange_weak(&a->peak_bytes, &peak, live)) continue;
    return memory;
}

static void release(void *user, void *memory) {
    counting_allocator *a = user;
    note block = ((note *)memory)[-1];
    a->live_blocks--;
    a->live_bytes -= block.size;
    free(block.start);
}

void counting_allocator_init(counting_allocator *a) {
    *a = (counting_allocator){.allocator = {allocate, release, a}};
}

/* Whether the work got as far as that request. */
static bool refuse_one(allocating_fn fn, void *user, int64_t request, bool rest) {
    counting_allocator a;
    counting_allocator_init(&a);
    a.refuse = request;
    a.refuse_rest = rest;
    gy_status status = fn(&a.allocator, user);
    bool refused = a.requests >= request;
    if (status != (refused ? GY_OUT_OF_MEMORY : GY_OK) || a.live_blocks)
        fail_at(__FILE__, __LINE__,
                "refusing request %" PRId64 "%s of %" PRId64 ": status %d, %" PRId64 " leaks",
                request, rest ? " and the rest" : "", (int64_t)a.requests, (int)status,
                (int64_t)a.live_blocks);
    return refused;
}

void refuse_each_allocation(allocating_fn fn, void *user) {
    int64_t request = 1;
    while (refuse_one(fn, user, request, false)) refuse_one(fn, user, request++, true);
    assert_true(request > 1);
}
