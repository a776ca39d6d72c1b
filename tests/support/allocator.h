/* An allocator that counts, and refuses when told to. */
#ifndef GYRE_TESTS_ALLOCATOR_H
#define GYRE_TESTS_ALLOCATOR_H

#include <stdatomic.h>

#include "gyre/context.h"

typedef struct counting_allocator {
    gy_allocator allocator; /* what to hand to the library */
    _Atomic int64_t requests, live_blocks, live_bytes, peak_bytes;
    int64_t refuse;   /* the request to refuse, counted from 1; 0 for none */
    bool refuse_rest; /* refuse all later ones too */
} counting_allocator;

/* The struct must then stay where it is. New memory is filled with 0xFF, a NaN in either float. */
void counting_allocator_init(counting_allocator *a);

/* Does some work with the allocator, frees all that it made, and returns the first failure. */
typedef gy_status (*allocating_fn)(const gy_allocator *allocator, void *user);

/* Runs `fn` again and again, refusing each of its requests in turn: alone, and along with all
   later ones. Every such run must give GY_OUT_OF_MEMORY, and none may leak. In a sanitized
   build, long work has only a sample refused, unless GYRE_REFUSE_ALL is set. */
void refuse_each_allocation(allocating_fn fn, void *user);

#endif
