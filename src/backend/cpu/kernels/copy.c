/* Strided copies. They move bits in pieces of 16 bytes, which every 64-bit processor has registers
   for, so one build serves all instruction sets. Strides count bytes here. */
#include <string.h>

#include "backend/cpu/kernels/inline.h"
#include "backend/cpu/kernels/kernels.h"

enum { PIECE = 16 };

typedef uint32_t piece_of_4 __attribute__((vector_size(PIECE)));
typedef uint64_t piece_of_2 __attribute__((vector_size(PIECE)));

typedef struct copy {
    int64_t rows, columns;
    char *to;
    int64_t to_row, to_column;
    const char *from;
    int64_t from_row, from_column;
} copy;

INLINE copy transposed(copy c) {
    return (copy){c.columns, c.rows, c.to,          c.to_column,
                  c.to_row,  c.from, c.from_column, c.from_row};
}

INLINE copy window(copy c, int64_t row, int64_t column, int64_t rows, int64_t columns) {
    c.to += row * c.to_row + column * c.to_column;
    c.from += row * c.from_row + column * c.from_column;
    c.rows = rows;
    c.columns = columns;
    return c;
}

INLINE void copy_elements(copy c, size_t size) {
    for (int64_t i = 0; i < c.rows; i++) {
        char *to = c.to + i * c.to_row;
        const char *from = c.from + i * c.from_row;
        for (int64_t j = 0; j < c.columns; j++)
            memcpy(to + j * c.to_column, from + j * c.from_column, size);
    }
}

/* Writes a row of at least PIECE bytes, whose last pieces may overlap. `step` is 1 to copy, and 0
   to repeat the piece at `from`. */
INLINE void write_row(char *to, const char *from, int64_t bytes, int64_t step) {
    int64_t at = 0;
    for (; at + 2 * PIECE < bytes; at += 2 * PIECE) {
        memcpy(to + at, from + at * step, PIECE);
        memcpy(to + at + PIECE, from + (at + PIECE) * step, PIECE);
    }
    if (at + PIECE < bytes) memcpy(to + at, from + at * step, PIECE);
    memcpy(to + bytes - PIECE, from + (bytes - PIECE) * step, PIECE);
}

INLINE void copy_rows(copy c, int64_t bytes) {
    enum { WORTH_A_CALL = 128 };
    if (bytes >= WORTH_A_CALL)
        for (int64_t i = 0; i < c.rows; i++)
            memcpy(c.to + i * c.to_row, c.from + i * c.from_row, (size_t)bytes);
    else
        for (int64_t i = 0; i < c.rows; i++)
            write_row(c.to + i * c.to_row, c.from + i * c.from_row, bytes, 1);
}

INLINE void fill_rows(copy c, int64_t bytes, size_t size) {
    for (int64_t i = 0; i < c.rows; i++) {
        const char *from = c.from + i * c.from_row;
        uint32_t word = (uint8_t)*from * UINT32_C(0x01010101);
        uint64_t wide = 0;
        if (size == 4) memcpy(&word, from, 4);
        if (size == 8) memcpy(&wide, from, 8);
        piece_of_4 piece =
            size == 8 ? (piece_of_4)(piece_of_2){wide, wide} : (piece_of_4){word, word, word, word};
        write_row(c.to + i * c.to_row, (const char *)&piece, bytes, 0);
    }
}

/* Interleaves the elements of the first or second halves of two pieces. */
INLINE piece_of_4 zip(piece_of_4 a, piece_of_4 b, bool second, size_t size) {
    if (size == 8) {
        piece_of_2 x = (piece_of_2)a, y = (piece_of_2)b;
        return (piece_of_4)(second ? (piece_of_2){x[1], y[1]} : (piece_of_2){x[0], y[0]});
    }
    return second ? (piece_of_4){a[2], b[2], a[3], b[3]} : (piece_of_4){a[0], b[0], a[1], b[1]};
}

/* Of a square with sides of one piece, and elements of 4 or 8 bytes. */
INLINE void transpose_square(copy c, size_t size) {
    const int side = (int)(PIECE / size);
    piece_of_4 v[4], t[4];
    UNROLLED for (int i = 0; i < side; i++) memcpy(&v[i], c.from + i * c.from_column, PIECE);
    UNROLLED for (int round = 0; round < side / 2; round++) {
        UNROLLED for (int i = 0; i < side; i++) t[i] =
            zip(v[i / 2], v[(i + side) / 2], i % 2, size);
        UNROLLED for (int i = 0; i < side; i++) v[i] = t[i];
    }
    UNROLLED for (int i = 0; i < side; i++) memcpy(c.to + i * c.to_row, &v[i], PIECE);
}

/* The destination's rows and the source's columns are contiguous. Within a band of columns, the
   source's cache lines stay put until all of each is used. Squares at the edges overlap. */
INLINE void transpose(copy c, size_t size) {
    enum { BAND = 16 };
    const int64_t side = (int64_t)(PIECE / size);
    for (int64_t band = 0; band < c.columns; band += BAND)
        for (int64_t i = 0; i < c.rows; i += side)
            for (int64_t j = band; j < size_min(band + BAND, c.columns); j += side) {
                int64_t row = size_min(i, c.rows - side), column = size_min(j, c.columns - side);
                transpose_square(window(c, row, column, side, side), size);
            }
}

INLINE void copy_sized(copy c, size_t size) {
    const int64_t unit = (int64_t)size;
    if (c.columns == 1 || (c.rows > 1 && c.to_row == unit)) c = transposed(c);
    if (c.to_row == c.columns * c.to_column && c.from_row == c.columns * c.from_column)
        c = window(c, 0, 0, 1, c.rows * c.columns);

    int64_t bytes = c.columns * unit;
    bool in_pieces = c.to_column == unit && bytes >= PIECE;
    if (in_pieces && c.from_column == unit)
        copy_rows(c, bytes);
    else if (in_pieces && c.from_column == 0)
        fill_rows(c, bytes, size);
    else if (in_pieces && c.from_row == unit && c.rows * unit >= PIECE && size > 1)
        transpose(c, size);
    else
        copy_elements(c, size);
}

void copy_matrix(int64_t rows, int64_t columns, int64_t element_size, void *to,
                 int64_t to_row_stride, int64_t to_column_stride, matrix from) {
    if (rows == 0 || columns == 0) return;
    copy c = {.rows = rows,
              .columns = columns,
              .to = to,
              .to_row = to_row_stride * element_size,
              .to_column = to_column_stride * element_size,
              .from = from.data,
              .from_row = from.row_stride * element_size,
              .from_column = from.column_stride * element_size};
    switch (element_size) {
    case 4: copy_sized(c, 4); break;
    case 8: copy_sized(c, 8); break;
    default: copy_sized(c, 1); break;
    }
}
