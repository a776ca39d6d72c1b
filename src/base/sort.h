/* A stable sort that needs no memory. The C library's qsort will not do: it may call malloc, past
   the context's allocator, and it leaves the order of equal items to each platform. */
#ifndef GYRE_BASE_SORT_H
#define GYRE_BASE_SORT_H

#include <stddef.h>
#include <stdint.h>

/* Equal items keep their order. `items` may be NULL if there are none. */
void sort_items(void *items, int64_t count, size_t size,
                int (*compare)(const void *, const void *));

#endif
