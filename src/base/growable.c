/* Replaces a growable block with a larger one. If nothing of the old one is to be kept, that is
   freed first, so the two never take memory together. */
#include "base/growable.h"

#include <string.h>

bool growable_grow(growable *b, const gy_allocator *allocator, int64_t bytes, int64_t kept,
                   error *e) {
    /* Headroom keeps a size that creeps upwards from allocating each time. */
    int64_t capacity = size_max(bytes, size_add(b->capacity, b->capacity / (kept ? 1 : 4)));
    if (!kept) {
        memory_free(allocator, b->data);
        *b = (growable){0};
    }
    char *data = memory_new(allocator, (size_t)(bytes < 0 ? INT64_MAX : capacity), e);
    if (!data) return false;
    if (kept && b->data) memcpy(data, b->data, (size_t)kept);
    memory_free(allocator, b->data);
    *b = (growable){data, capacity};
    return true;
}
