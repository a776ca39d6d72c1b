/* Matrices in each of the layouts that a view can have. */
#ifndef GYRE_TESTS_STRIDED_H
#define GYRE_TESTS_STRIDED_H

#include "support/kernel_sets.h"

/* Those from REPEATED_ROW on cannot be written to. */
typedef enum layout {
    ROW_MAJOR,
    COLUMN_MAJOR,
    PADDED_ROWS,
    PADDED_COLUMNS,
    REVERSED_ROWS,
    SCATTERED,
    REPEATED_ROW,
    REPEATED_COLUMN,
    REPEATED_ELEMENT,
    LAYOUTS
} layout;

typedef struct strided {
    char *data; /* element (0, 0) */
    int64_t size, rows, columns, row_stride, column_stride;
} strided;

/* Places a matrix in `memory`, with its first or last element against a fence. */
static inline strided strided_place(fenced *memory, layout l, int64_t size, int64_t rows,
                                    int64_t columns, bool at_end) {
    const int64_t strides[LAYOUTS][2] = {
        [ROW_MAJOR] = {columns, 1},       [COLUMN_MAJOR] = {1, rows},
        [PADDED_ROWS] = {columns + 3, 1}, [PADDED_COLUMNS] = {1, rows + 37},
        [REVERSED_ROWS] = {-columns, 1},  [SCATTERED] = {2 * columns, -2},
        [REPEATED_ROW] = {0, 1},          [REPEATED_COLUMN] = {1, 0},
        [REPEATED_ELEMENT] = {0, 0}};
    strided s = {NULL, size, rows, columns, strides[l][0], strides[l][1]};
    int64_t down = (rows - 1) * s.row_stride, across = (columns - 1) * s.column_stride;
    int64_t low = size_min(down, 0) + size_min(across, 0);
    int64_t high = size_max(down, 0) + size_max(across, 0);
    bool empty = rows == 0 || columns == 0;
    s.data = fenced_place(memory, empty ? 0 : (high - low + 1) * size, at_end);
    if (!empty) s.data -= low * size;
    return s;
}

static inline void *strided_at(strided s, int64_t i, int64_t j) {
    return s.data + (i * s.row_stride + j * s.column_stride) * s.size;
}

static inline matrix strided_matrix(strided s) {
    return (matrix){s.data, s.row_stride, s.column_stride};
}

/* Fails the test if anything was written between or around the elements, which it erases. */
static inline void strided_check_gaps(strided s, const fenced *memory) {
    for (int64_t i = 0; i < s.rows; i++)
        for (int64_t j = 0; j < s.columns; j++)
            memset(strided_at(s, i, j), FENCE_PATTERN, (size_t)s.size);
    const unsigned char *bytes = memory->data;
    if (memory->bytes &&
        (*bytes != FENCE_PATTERN || memcmp(bytes, bytes + 1, memory->bytes - 1) != 0))
        fail_msg("a write between the elements");
    fenced_check(memory);
}

#endif
