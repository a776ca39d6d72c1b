/* A shared buffer is reference-counted memory, which eager values share. It may outlast its
   context, though not that context's allocator, and any thread may release it. */
#ifndef GYRE_BASE_BUFFER_H
#define GYRE_BASE_BUFFER_H

#include <stdatomic.h>

#include "base/memory.h"

/* Large buffers that were released lately, kept to be used again. The C library hands such memory
   back to the system, and to fault it in again takes longer than most ops do. */
typedef struct spare_buffers spare_buffers;

typedef struct shared_buffer {
    _Atomic int64_t references;
    void *data;
    int64_t bytes;
    bool is_fleeting; /* its owner has lent it only for as long as one trace lasts */

    gy_allocator allocator;
    spare_buffers *home;        /* where it goes when it is released, or NULL */
    struct shared_buffer *next; /* the next spare in that home */
    void *user;
    gy_release_fn release;
} shared_buffer;

/* The data of a new buffer of this size or more is aligned to MEMORY_ALIGNMENT. */
enum { ALIGNED_BUFFER = 1024 };

/* These three return NULL and set `e` on failure. Spares take only a small part of `room`, the
   bytes that the process may use. */
spare_buffers *spares_new(const gy_allocator *allocator, int64_t room, error *e);

/* A buffer of at least `bytes`, uninitialised. `home` may be NULL. */
shared_buffer *buffer_new(const gy_allocator *allocator, spare_buffers *home, int64_t bytes,
                          error *e);

/* Wraps memory that someone else owns. `release` runs when the buffer is done with it, even if this
   call fails. If `release` is NULL, the buffer is marked as fleeting. */
shared_buffer *buffer_borrow(const gy_allocator *allocator, void *data, int64_t bytes, void *user,
                             gy_release_fn release, error *e);

static inline shared_buffer *buffer_retain(shared_buffer *b) {
    atomic_fetch_add_explicit(&b->references, 1, memory_order_relaxed);
    return b;
}

/* Both accept NULL. Buffers that are in use stay valid after their home is closed. */
void buffer_release(shared_buffer *b);
void spares_close(spare_buffers *s);

#endif
