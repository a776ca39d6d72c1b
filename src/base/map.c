/* The table uses linear probing, and is never more than half full. Entries cannot be removed, and a
   table that has been outgrown stays in the arena until that is freed. */
#include "base/map.h"

struct map_slot {
    uint64_t key;
    void *value;
};

static struct map_slot *find(const map *m, uint64_t key) {
    size_t i = (size_t)(key * UINT64_C(0x9E3779B97F4A7C15) >> 32);
    for (;; i++) {
        struct map_slot *slot = &m->slots[i & (m->capacity - 1)];
        if (!slot->value || slot->key == key) return slot;
    }
}

void *map_get(const map *m, uint64_t key) { return m->count ? find(m, key)->value : NULL; }

bool map_put(map *m, arena *a, uint64_t key, void *value) {
    if (2 * m->count >= m->capacity) {
        map larger = {.count = m->count, .capacity = m->capacity ? 2 * m->capacity : 16};
        larger.slots = ARENA_NEW(a, struct map_slot, larger.capacity);
        if (!larger.slots) return false;
        for (size_t i = 0; i < m->capacity; i++)
            if (m->slots[i].value) *find(&larger, m->slots[i].key) = m->slots[i];
        *m = larger;
    }
    struct map_slot *slot = find(m, key);
    m->count += !slot->value;
    *slot = (struct map_slot){key, value};
    return true;
}

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size) {
    if (!hash) hash = UINT64_C(0xCBF29CE484222325);
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001B3);
    return hash;
}
