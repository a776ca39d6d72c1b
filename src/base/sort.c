/* This is a merge sort that merges in place, by rotation. It makes n log n comparisons, and log n
   times as many moves. */
#include "base/sort.h"

#include <string.h>

typedef struct sorting {
    char *items;
    size_t size;
    int (*compare)(const void *, const void *);
} sorting;

static char *item(const sorting *s, int64_t i) { return s->items + (size_t)i * s->size; }

static int order(const sorting *s, int64_t i, int64_t k) {
    return s->compare(item(s, i), item(s, k));
}

static void swap_bytes(char *a, char *b, size_t size) {
    char held[256];
    for (size_t done = 0; done < size; done += sizeof held) {
        size_t part = size - done < sizeof held ? size - done : sizeof held;
        memcpy(held, a + done, part);
        memcpy(a + done, b + done, part);
        memcpy(b + done, held, part);
    }
}

/* Swaps the runs before and after `middle`. Each round puts as many items in their final place as
   the shorter run has. */
static void rotate(const sorting *s, int64_t first, int64_t middle, int64_t end) {
    while (first < middle && middle < end) {
        int64_t left = middle - first, right = end - middle, count = left < right ? left : right;
        swap_bytes(item(s, middle - count), item(s, middle), (size_t)count * s->size);
        if (left < right)
            first += count, middle += count;
        else
            end -= count, middle -= count;
    }
}

/* The position of the first item of a sorted run that compares with `pivot` as `least` or more. */
static int64_t find(const sorting *s, int64_t first, int64_t end, int64_t pivot, int least) {
    while (first < end) {
        int64_t middle = first + (end - first) / 2;
        if (order(s, middle, pivot) < least)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

/* Cuts the longer run in half, and the other where that item belongs. */
static void merge(const sorting *s, int64_t first, int64_t middle, int64_t end) {
    if (first == middle || middle == end || order(s, middle - 1, middle) <= 0) return;
    int64_t left = first + (middle - first) / 2, right = middle + (end - middle) / 2;
    if (middle - first >= end - middle)
        right = find(s, middle, end, left, 0);
    else
        left = find(s, first, middle, right, 1);
    rotate(s, left, middle, right);
    merge(s, first, left, left + right - middle);
    merge(s, left + right - middle, right, end);
}

static void sort(const sorting *s, int64_t first, int64_t end) {
    if (end - first < 2) return;
    int64_t middle = first + (end - first) / 2;
    sort(s, first, middle);
    sort(s, middle, end);
    merge(s, first, middle, end);
}

void sort_items(void *items, int64_t count, size_t size,
                int (*compare)(const void *, const void *)) {
    sort(&(sorting){items, size, compare}, 0, count);
}
