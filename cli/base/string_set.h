/* A set of strings, numbered from 0 in the order in which they were added. */
#ifndef CLI_STRING_SET_H
#define CLI_STRING_SET_H

#include "base/allocation.h"

typedef struct names {
    const char **at;
    int64_t count, capacity;
    int32_t *slots; /* a hash table of number + 1 */
    int64_t slot_count;
} names;

/* The number of a string, or -1. */
int32_t names_find(const names *n, const char *text);

/* The same, after adding a copy if it is new. */
int32_t names_add(names *n, const char *text);

void names_release(names *n);

/* The `limit` strings with the highest counts above 0, the highest first, and ties in byte order.
 */
names names_commonest(const names *n, const int64_t *counts, int64_t limit);

/* Folds more data into a hash, which starts as any number. Model folders record such hashes. */
uint64_t hash_bytes(uint64_t hash, const void *bytes, int64_t size);
uint64_t hash_text(uint64_t hash, const char *text);

#endif
