/* Copies the operands of a product into the layouts that gemm.h describes. */
#include "backend/cpu/kernels/simd/gemm.h"

/* A few rows at a time, so that both the reads and the writes run through whole cache lines in
   order. `n` is a multiple of PANEL. */
static void pack_rows(real *packed, const real *b, int64_t stride, int64_t k, int64_t n) {
    enum { ROWS = 8 };
    for (int64_t first = 0; first < k; first += ROWS)
        for (int64_t j = 0; j < n; j += PANEL)
            for (int64_t p = first; p < size_min(first + ROWS, k); p++) {
                if (p + ROWS < k) __builtin_prefetch(b + (p + ROWS) * stride + j);
                UNROLLED for (int v = 0; v < PANEL; v += LANES) {
                    vec_store(packed + j * k + p * PANEL + v, vec_load(b + p * stride + j + v));
                }
            }
}

/* For contiguous columns, and k >= LANES; the last square overlaps. `n` is a multiple of LANES. */
static void pack_columns(real *packed, const real *b, int64_t stride, int64_t k, int64_t n) {
    for (int64_t j = 0; j < n; j += LANES) {
        real *to = packed + j / PANEL * PANEL * k + j % PANEL;
        for (int64_t next = 0; next < k; next += LANES) {
            int64_t p = size_min(next, k - LANES);
            vec square[LANES];
            UNROLLED for (int i = 0; i < LANES; i++) square[i] = vec_load(b + (j + i) * stride + p);
            vec_transpose(square);
            UNROLLED for (int i = 0; i < LANES; i++) vec_store(to + (p + i) * PANEL, square[i]);
        }
    }
}

void IN_SET(pack_slab)(real *packed, matrix b, int64_t k, int64_t n) {
    int64_t done = 0;
    if (b.column_stride == 1) {
        done = n - n % PANEL;
        pack_rows(packed, b.data, b.row_stride, k, done);
    } else if (b.row_stride == 1 && k >= LANES) {
        done = n - n % LANES;
        pack_columns(packed, b.data, b.column_stride, k, done);
    }
    for (int64_t width; done < n; done += width) {
        int64_t within = done % PANEL;
        width = size_min(PANEL - within, n - done);
        copy_matrix(k, width, sizeof(real), packed + (done - within) * k + within, PANEL, 1,
                    matrix_from(b, 0, done));
    }
}

INLINE void pack_strip(real *to, const real *from, int64_t stride, int64_t columns, int64_t rows) {
    for (int64_t p = 0; p < columns; p++)
        memcpy(to + p * rows, from + p * stride, (size_t)rows * sizeof(real));
}

void IN_SET(pack_strips)(real *packed, matrix a, int64_t m, int64_t k) {
    enum { COLUMNS = 8 };
    for (int64_t p = 0; p < k; p += COLUMNS) {
        int64_t columns = size_min(COLUMNS, k - p);
        for (int64_t i = 0, rows; i < m; i += rows) {
            rows = strip_height(m - i);
            real *to = packed + i * k + p * rows;
            const real *from = matrix_from(a, i, p).data;
            /* A copy of a constant size is a move or two. */
            switch (rows) {
            case STRIP: pack_strip(to, from, a.column_stride, columns, STRIP); break;
            case STRIP - 1: pack_strip(to, from, a.column_stride, columns, STRIP - 1); break;
            case STRIP - 2: pack_strip(to, from, a.column_stride, columns, STRIP - 2); break;
            default: pack_strip(to, from, a.column_stride, columns, rows); break;
            }
        }
    }
}

typedef struct packing {
    real *packed;
    matrix b;
    int64_t k, n;
    int64_t part_columns;
} packing;

static void pack_part(void *job, int part, int worker) {
    (void)worker;
    const packing *p = job;
    int64_t column = part * p->part_columns, step = slab_depth(p->k);
    for (int64_t start = 0; start < p->k; start += step) {
        int64_t depth = size_min(step, p->k - start);
        IN_SET(pack_slab)
        (p->packed + packed_offset(p->n, start, depth, column), matrix_from(p->b, start, column),
         depth, size_min(p->part_columns, p->n - column));
    }
}

/* Parts are ranges of columns, as in a product of few rows, so a core packs what it will read. */
void IN_SET(pack)(void *packed, matrix b, int64_t k, int64_t n, pool *threads) {
    enum { LEAST_PART = 16384 }; /* elements */
    if (k == 0 || n == 0) return;
    int64_t parts = size_min(pool_threads(threads), size_max(1, k * n / LEAST_PART));
    packing job = {packed, b, k, n, size_pieces(size_pieces(n, PANEL), parts) * PANEL};
    pool_run(threads, (int)size_pieces(n, job.part_columns), pack_part, &job);
}
