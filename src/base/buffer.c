/* Allocates shared buffers, and keeps a short list of large ones that were released, the newest
   first. The list is limited in both length and bytes. */
#include "base/buffer.h"

#include "base/lock.h"

/* The C library recycles smaller blocks well by itself. */
enum { LEAST_SPARE = 64 << 10, MOST_SPARES = 64, MOST_SPARE_BYTES = 128 << 20 };

/* Every change to the list is a single store, so that a fork never finds it half changed. */
struct spare_buffers {
    _Atomic int64_t references; /* the context's, and one for each buffer whose home this is */
    gy_allocator allocator;
    lock lock;
    shared_buffer *newest;
    int64_t most_bytes; /* 0 once it is closed */
};

spare_buffers *spares_new(const gy_allocator *allocator, int64_t room, error *e) {
    spare_buffers *s = memory_zeroed(allocator, sizeof *s, e);
    if (!s) return NULL;
    atomic_init(&s->references, 1);
    s->allocator = *allocator;
    s->most_bytes = size_min(room / 8, MOST_SPARE_BYTES);
    lock_init(&s->lock);
    return s;
}

static void spares_release(spare_buffers *s) {
    if (!s || atomic_fetch_sub(&s->references, 1) > 1) return;
    gy_allocator allocator = s->allocator;
    memory_free(&allocator, s);
}

/* Frees the buffer and all that follow it. */
static void destroy(shared_buffer *first) {
    while (first) {
        shared_buffer *b = first;
        first = b->next;
        if (b->release) b->release(b->user);
        spares_release(b->home);
        gy_allocator allocator = b->allocator;
        memory_free(&allocator, b);
    }
}

/* Takes the newest spare that fits without much waste, as that is the likeliest to be in a
   cache. */
static shared_buffer *take_spare(spare_buffers *s, int64_t bytes) {
    lock_take(&s->lock);
    shared_buffer **link = &s->newest;
    while (*link && ((*link)->bytes < bytes || (*link)->bytes - bytes > bytes / 4))
        link = &(*link)->next;
    shared_buffer *b = *link;
    if (b) *link = b->next;
    lock_give_back(&s->lock);
    if (b) b->next = NULL;
    return b;
}

/* Unlinks and returns the oldest ones, for which there is no room. */
static shared_buffer *cut_excess(spare_buffers *s) {
    int64_t room = s->most_bytes;
    shared_buffer **link = &s->newest;
    for (int count = 0; *link && count < MOST_SPARES && (*link)->bytes <= room; count++) {
        room -= (*link)->bytes;
        link = &(*link)->next;
    }
    shared_buffer *excess = *link;
    *link = NULL;
    return excess;
}

static void add_spare(spare_buffers *s, shared_buffer *b) {
    lock_take(&s->lock);
    b->next = s->newest;
    s->newest = b;
    shared_buffer *excess = cut_excess(s);
    lock_give_back(&s->lock);
    destroy(excess);
}

void spares_close(spare_buffers *s) {
    if (!s) return;
    lock_take(&s->lock);
    s->most_bytes = 0;
    shared_buffer *all = cut_excess(s);
    lock_give_back(&s->lock);
    destroy(all);
    spares_release(s);
}

shared_buffer *buffer_new(const gy_allocator *allocator, spare_buffers *home, int64_t bytes,
                          error *e) {
    if (bytes < LEAST_SPARE || bytes > MOST_SPARE_BYTES) home = NULL;
    shared_buffer *b = home ? take_spare(home, bytes) : NULL;
    if (b) return buffer_retain(b);
    int64_t header = size_aligned(sizeof *b);
    size_t size = (size_t)size_add(header, bytes);
    b = bytes < ALIGNED_BUFFER ? memory_new_small(allocator, size, e)
                               : memory_new(allocator, size, e);
    if (!b) return NULL;
    *b = (shared_buffer){1, (char *)b + header, bytes, .allocator = *allocator, .home = home};
    if (home) atomic_fetch_add(&home->references, 1);
    return b;
}

shared_buffer *buffer_borrow(const gy_allocator *allocator, void *data, int64_t bytes, void *user,
                             gy_release_fn release, error *e) {
    shared_buffer *b = memory_new_small(allocator, sizeof *b, e);
    if (b)
        *b =
            (shared_buffer){1, data, bytes, !release, *allocator, .user = user, .release = release};
    if (!b && release) release(user);
    return b;
}

void buffer_release(shared_buffer *b) {
    if (!b || atomic_fetch_sub(&b->references, 1) > 1) return;
    if (b->home)
        add_spare(b->home, b);
    else
        destroy(b);
}
