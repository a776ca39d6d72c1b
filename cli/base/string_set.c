/* The strings are kept in an array in order, with a hash table beside it that is never more than
   half full. */
#include "base/string_set.h"

#include <stdlib.h>
#include <string.h>

/* FNV-1a, with a last step that lets the high bits reach the low ones. */
uint64_t hash_bytes(uint64_t hash, const void *bytes, int64_t size) {
    hash ^= UINT64_C(0xcbf29ce484222325);
    for (int64_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
    hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

uint64_t hash_text(uint64_t hash, const char *text) {
    return hash_bytes(hash, text, (int64_t)strlen(text));
}

static int32_t *slot_of(const names *n, const char *text) {
    for (uint64_t i = hash_text(0, text);; i++) {
        int32_t *slot = &n->slots[i & (uint64_t)(n->slot_count - 1)];
        if (!*slot || strcmp(n->at[*slot - 1], text) == 0) return slot;
    }
}

int32_t names_find(const names *n, const char *text) {
    return n->count ? *slot_of(n, text) - 1 : -1;
}

int32_t names_add(names *n, const char *text) {
    RESERVE(*n, 1);
    if (2 * n->count >= n->slot_count) {
        release(n->slots);
        n->slot_count = most(2 * n->slot_count, 16);
        n->slots = allocate(n->slot_count, sizeof *n->slots);
        for (int32_t i = 0; i < n->count; i++) *slot_of(n, n->at[i]) = i + 1;
    }
    int32_t *slot = slot_of(n, text);
    if (!*slot) {
        n->at[n->count++] = format("%s", text);
        *slot = (int32_t)n->count;
    }
    return *slot - 1;
}

void names_release(names *n) {
    for (int64_t i = 0; i < n->count; i++) release((char *)n->at[i]);
    release(n->at);
    release(n->slots);
    *n = (names){0};
}

typedef struct tally {
    const char *text;
    int64_t count;
} tally;

static int by_count(const void *first, const void *second) {
    const tally *a = first, *b = second;
    return a->count == b->count ? strcmp(a->text, b->text) : a->count > b->count ? -1 : 1;
}

names names_commonest(const names *n, const int64_t *counts, int64_t limit) {
    tally *tallies = allocate(n->count, sizeof *tallies);
    for (int64_t i = 0; i < n->count; i++) tallies[i] = (tally){n->at[i], counts[i]};
    qsort(tallies, (size_t)n->count, sizeof *tallies, by_count);
    names kept = {0};
    for (int64_t i = 0; i < least(n->count, limit) && tallies[i].count > 0; i++)
        names_add(&kept, tallies[i].text);
    release(tallies);
    return kept;
}
