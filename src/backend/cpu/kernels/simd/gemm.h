/* What the parts of the matrix product share: gemm.c cuts it into blocks that fit the caches,
   panels.c lays operands out, and tile.c multiplies.

   k is cut into slabs, in a way that depends on k alone. Each element of c is the addend plus, slab
   by slab, a chain of multiply-adds that starts from 0. So neither m, the tiles, the packing nor
   the threads change a bit of the result.

   A packed b is its slabs in order. A slab is its panels in order, and a panel is a row-major
   matrix of PANEL columns; the last panel's spare columns are never read or written.

   The product is Gyre's own because a BLAS call would pack its operand again on every trip of a
   loop, and has no epilogue. */
#ifndef GYRE_CPU_KERNELS_GEMM_H
#define GYRE_CPU_KERNELS_GEMM_H

#include "backend/cpu/kernels/simd/set.h"

enum {
    /* A tile of STRIP by PANEL sums fills three quarters of the registers. */
    STRIP = 6,
    PANEL_VECTORS = VEC_REGISTERS / 8,
    PANEL = PANEL_VECTORS * LANES,
    MAX_DEPTH = 256, /* of a slab */
};

_Static_assert(PACK_COLUMNS % PANEL == 0, "callers leave room for whole panels");

/* Of all slabs but the last, which is not much shallower. */
INLINE int64_t slab_depth(int64_t k) {
    return k <= MAX_DEPTH ? k : size_pieces(k, size_pieces(k, MAX_DEPTH));
}

/* Where a panel starts in a packed matrix of n columns. */
INLINE int64_t packed_offset(int64_t n, int64_t slab_start, int64_t depth, int64_t column) {
    return slab_start * size_pieces(n, PANEL) * PANEL + column * depth;
}

/* The height of the next strip, with `left` rows to go. A strip of few rows has too few sums to
   keep the processor busy, so the last strips share the shortfall: 16 rows are 6, 5 and 5. */
INLINE int64_t strip_height(int64_t left) {
    if (left <= STRIP) return left;
    if (left <= 2 * (STRIP - 2)) return STRIP - 2;
    return left <= size_pieces(left, STRIP) * (STRIP - 1) ? STRIP - 1 : STRIP;
}

INLINE matrix matrix_from(matrix x, int64_t row, int64_t column) {
    x.data = (const real *)x.data + row * x.row_stride + column * x.column_stride;
    return x;
}

/* A product within one slab, with no size 0. Element (p, j) of b is at
   b[p * b_row_stride + j / PANEL * b_panel_stride + j % PANEL], packed or not. */
typedef struct block {
    int64_t m, n, k;
    matrix a;
    bool a_is_packed; /* by pack_strips */
    const real *b;
    int64_t b_row_stride, b_panel_stride;
    const real *addend; /* or NULL */
    int64_t addend_row_stride;
    real *c;
    int64_t c_row_stride;
    bool prefetch; /* a and c are too large to be near at hand */
} block;

void IN_SET(multiply_block)(const block *work);

/* The exception to the order above: for n = 1, and a and b both contiguous along k, each lane has
   its own chain. b's strides are ignored. */
void IN_SET(dot_rows)(const block *work);

/* Lays out b[k][n] as one slab. */
void IN_SET(pack_slab)(real *packed, matrix b, int64_t k, int64_t n);

/* Lays out a[m][k], whose columns are contiguous, as strips in order, each column-major. */
void IN_SET(pack_strips)(real *packed, matrix a, int64_t m, int64_t k);

#endif
