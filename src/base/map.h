/* A hash table from 64-bit keys to pointers that are not NULL. It lives in an arena, and so needs
   no freeing. */
#ifndef GYRE_BASE_MAP_H
#define GYRE_BASE_MAP_H

#include "base/memory.h"

/* Empty when zeroed. */
typedef struct map {
    struct map_slot *slots;
    size_t count, capacity;
} map;

void *map_get(const map *m, uint64_t key);
bool map_put(map *m, arena *a, uint64_t key, void *value);

/* FNV-1a. Start with 0, and pass each result to the next call. */
uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size);

#endif
