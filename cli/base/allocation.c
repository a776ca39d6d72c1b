/* Every block is on one doubly linked list, so that it can be released alone, and all that are left
   can be released at the end. */
#include "base/allocation.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gyre/binding.h"

typedef struct header {
    _Alignas(max_align_t) struct header *previous;
    struct header *next;
} header;

static header blocks = {&blocks, &blocks};

_Noreturn void out_of_memory(void) {
    (void)fputs("gyre: out of memory\n", stderr);
    exit(1);
}

static size_t bytes_for(int64_t count, size_t size) {
    if ((uint64_t)count > SIZE_MAX / 2 / size) out_of_memory();
    return sizeof(header) + (size_t)count * size;
}

static void *enlist(header *h) {
    if (!h) out_of_memory();
    *h = (header){&blocks, blocks.next};
    blocks.next->previous = h;
    blocks.next = h;
    return h + 1;
}

/* The C library grants more than a cgroup allows, and the kernel then kills the process without a
   word. So the room is checked each time that a few megabytes have added up. The kernel counts a
   page only once it is written, so under a limit the new part of each block is written at once. */
static void *claim(header *h, size_t from, size_t to) {
    enum { STRIDE = 2 << 20, LEAST_PAGE = 4 << 10 };
    static size_t unchecked;
    static int64_t room = INT64_MAX;
    void *block = enlist(h);
    unchecked += to - from;
    if (unchecked >= STRIDE) {
        room = gy_memory_room();
        if ((uint64_t)room < unchecked) out_of_memory();
        unchecked = 0;
    }
    if (room < INT64_MAX)
        for (size_t at = from; at < to; at += LEAST_PAGE) ((char *)block)[at] = 0;
    return block;
}

static header *delist(void *block) {
    if (!block) return NULL;
    header *h = (header *)block - 1;
    h->previous->next = h->next;
    h->next->previous = h->previous;
    return h;
}

void *allocate(int64_t count, size_t size) {
    return claim(calloc(1, bytes_for(count, size)), 0, (size_t)count * size);
}

void release(void *block) { free(delist(block)); }

void release_all(void) {
    for (header *h = blocks.next, *next; h != &blocks; h = next) {
        next = h->next;
        free(h);
    }
    blocks = (header){&blocks, &blocks};
}

void *reserve(void *items, int64_t *capacity, int64_t needed, size_t size) {
    if (items && needed <= *capacity) return items;
    size_t had = items ? (size_t)*capacity * size : 0;
    *capacity = most(needed, *capacity + *capacity / 2 + 8);
    return claim(realloc(delist(items), bytes_for(*capacity, size)), had, (size_t)*capacity * size);
}

void append(buffer *b, const void *bytes, int64_t size) {
    RESERVE(*b, size + 1);
    memcpy(b->at + b->count, bytes, (size_t)size);
    b->at[b->count += size] = '\0';
}

void append_list(buffer *b, const char *form, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int64_t size = most(vsnprintf(NULL, 0, form, again), 0);
    va_end(again);
    RESERVE(*b, size + 1);
    (void)vsnprintf(b->at + b->count, (size_t)size + 1, form, arguments);
    b->count += size;
}

void append_format(buffer *b, const char *form, ...) {
    va_list arguments;
    va_start(arguments, form);
    append_list(b, form, arguments);
    va_end(arguments);
}

char *format(const char *form, ...) {
    buffer b = {0};
    va_list arguments;
    va_start(arguments, form);
    append_list(&b, form, arguments);
    va_end(arguments);
    return b.at;
}
