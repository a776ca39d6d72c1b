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

/* Returns the number of requests made. Request 0 refuses none. */
static int64_t refuse_one(allocating_fn fn, void *user, int64_t request, bool rest) {
    counting_allocator a;
    counting_allocator_init(&a);
    a.refuse = request;
    a.refuse_rest = rest;
    gy_status status = fn(&a.allocator, user);
    int64_t requests = atomic_load(&a.requests), leaks = atomic_load(&a.live_blocks);
    if (status != (request && requests >= request ? GY_OUT_OF_MEMORY : GY_OK) || leaks)
        fail_at(__FILE__, __LINE__,
                "refusing request %" PRId64 "%s of %" PRId64 ": status %d, %" PRId64 " leaks",
                request, rest ? " and the rest" : "", requests, (int)status, leaks);
    return requests;
}

/* A sanitized build makes a request for every object in an arena. Refusing each of those takes
   many minutes, so there the refusals are spread out unless the environment asks for all. */
static int64_t stride_for(int64_t requests) {
#ifdef GYRE_SANITIZE
    if (!getenv("GYRE_REFUSE_ALL")) return 1 + requests * requests / 500000;
#endif
    (void)requests;
    return 1;
}

void refuse_each_allocation(allocating_fn fn, void *user) {
    int64_t requests = refuse_one(fn, user, 0, false), stride = stride_for(requests);
    assert_true(requests > 0);
    for (int64_t request = 1; request <= requests; request += stride) {
        refuse_one(fn, user, request, false);
        refuse_one(fn, user, request, true);
    }
}
