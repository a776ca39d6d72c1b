/* The inner loops of the matrix product. A tile of sums stays in registers while k runs: each step
   loads a few vectors of b, and multiplies them by one number of a for each row. */
#include "backend/cpu/kernels/simd/gemm.h"

enum { MAX_VECTORS = 8, TALL_STRIP = 8 };

/* Where one strip of rows starts. */
typedef struct strip {
    const real *a;
    int64_t a_row_stride, a_column_stride;
    const real *addend;
    real *c;
} strip;

/* The columns from `column` on. If `ragged`, the last vector has only the lanes of `part`. */
typedef struct tile {
    int rows, vectors;
    int64_t column;
    bool ragged;
    vec_part part;
} tile;

INLINE void prefetch_rows(const real *x, int64_t stride, int64_t rows, int64_t columns) {
    enum { LINE = MEMORY_ALIGNMENT / sizeof(real) };
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j += LINE) __builtin_prefetch(x + i * stride + j);
}

INLINE vec load_in(tile t, int v, const real *p) {
    return t.ragged && v == t.vectors - 1 ? vec_load_part(p, t.part) : vec_load(p);
}

INLINE void store_in(tile t, int v, real *p, vec x) {
    if (t.ragged && v == t.vectors - 1)
        vec_store_part(p, x, t.part);
    else
        vec_store(p, x);
}

INLINE void finish_tile(const block *w, const strip *s, tile t, vec sums[TALL_STRIP][MAX_VECTORS]) {
    if (s->addend) {
        const real *addend = s->addend + t.column;
        UNROLLED for (int i = 0; i < t.rows; i++) {
            const real *row = addend + i * w->addend_row_stride;
            UNROLLED for (int v = 0; v < t.vectors; v++) sums[i][v] +=
                load_in(t, v, row + v * LANES);
        }
    }
    real *c = s->c + t.column;
    int64_t stride = w->c_row_stride;
    UNROLLED for (int i = 0; i < t.rows; i++) {
        real *row = c + i * stride;
        UNROLLED for (int v = 0; v < t.vectors; v++) store_in(t, v, row + v * LANES, sums[i][v]);
    }
}

INLINE void multiply_tile(const block *w, const strip *s, tile t) {
    vec sums[TALL_STRIP][MAX_VECTORS];
    UNROLLED for (int i = 0; i < t.rows; i++) {
        UNROLLED for (int v = 0; v < t.vectors; v++) sums[i][v] = vec_zero();
    }
    if (w->prefetch) prefetch_rows(s->c + t.column, w->c_row_stride, t.rows, t.vectors * LANES);

    const int64_t k = w->k, a_step = s->a_column_stride, b_step = w->b_row_stride;
    const int64_t across = w->b_panel_stride, down = s->a_row_stride;
    const real *panel = w->b + (int64_t)((uint64_t)t.column / PANEL) * across;
#pragma GCC unroll 2 /* a tile of four rows has only eight multiply-adds to a step */
    for (int64_t p = 0; p < k; p++) {
        const real *a = s->a + p * a_step, *b = panel + p * b_step;
        vec row[MAX_VECTORS];
        UNROLLED for (int v = 0; v < t.vectors; v++) {
            row[v] = load_in(t, v, b + v / PANEL_VECTORS * across + v % PANEL_VECTORS * LANES);
        }
        UNROLLED for (int i = 0; i < t.rows; i++) {
            vec factor = vec_splat(a[i * down]);
            UNROLLED for (int v = 0; v < t.vectors; v++) {
                sums[i][v] = vec_fma(factor, row[v], sums[i][v]);
            }
        }
    }
    finish_tile(w, s, t, sums);
}

/* Multiplies all the whole tiles of that shape from `column` on, and returns where they end. */
INLINE int64_t multiply_tiles(const block *w, const strip *s, int rows, int vectors,
                              int64_t column) {
    for (; column + vectors * LANES <= w->n; column += vectors * LANES)
        multiply_tile(w, s, (tile){.rows = rows, .vectors = vectors, .column = column});
    return column;
}

/* Two multiply-adds start in each cycle and take four, so a tile wants at least eight sums. With
   few rows, it gets them from several panels. */
INLINE void multiply_strip(const block *w, const strip *s, int rows) {
    int64_t column = 0;
    if (rows == 1) column = multiply_tiles(w, s, rows, 8, column);
    if (rows <= 3 && PANEL_VECTORS < 4) column = multiply_tiles(w, s, rows, 4, column);
    column = multiply_tiles(w, s, rows, PANEL_VECTORS, column);
    if (column == w->n) return;

    int64_t whole = (w->n - column - 1) / LANES;
    vec_part part = vec_first(w->n - column - whole * LANES);
    if (whole == 0)
        multiply_tile(w, s, (tile){rows, 1, column, true, part});
    else if (whole == 1 || PANEL_VECTORS == 2)
        multiply_tile(w, s, (tile){rows, 2, column, true, part});
    else if (whole == 2)
        multiply_tile(w, s, (tile){rows, 3, column, true, part});
    else
        multiply_tile(w, s, (tile){rows, 4, column, true, part});
}

NOINLINE void strip_of_1(const block *w, const strip *s) { multiply_strip(w, s, 1); }
NOINLINE void strip_of_2(const block *w, const strip *s) { multiply_strip(w, s, 2); }
NOINLINE void strip_of_3(const block *w, const strip *s) { multiply_strip(w, s, 3); }
NOINLINE void strip_of_4(const block *w, const strip *s) { multiply_strip(w, s, 4); }
NOINLINE void strip_of_5(const block *w, const strip *s) { multiply_strip(w, s, 5); }
NOINLINE void strip_of_6(const block *w, const strip *s) { multiply_strip(w, s, 6); }

/* With one vector of columns, the eight sums must come from as many rows. */
NOINLINE void tall_strip(const block *w, const strip *s) {
    if (w->n == LANES)
        multiply_tile(w, s, (tile){.rows = TALL_STRIP, .vectors = 1});
    else
        multiply_tile(w, s, (tile){TALL_STRIP, 1, 0, true, vec_first(w->n)});
}

/* Tests rather than a table, since many virtual machines stop the processor from predicting an
   indirect call whose target changes. */
INLINE void run_strip(const block *w, const strip *s, int64_t rows) {
    if (rows > 4)
        rows == 6 ? strip_of_6(w, s) : rows == 5 ? strip_of_5(w, s) : tall_strip(w, s);
    else if (rows > 2)
        rows == 4 ? strip_of_4(w, s) : strip_of_3(w, s);
    else
        rows == 2 ? strip_of_2(w, s) : strip_of_1(w, s);
}

void IN_SET(multiply_block)(const block *work) {
    const matrix *a = &work->a;
    bool packed = work->a_is_packed, narrow = work->n <= LANES && !packed;
    strip s = {a->data, packed ? 1 : a->row_stride, a->column_stride, work->addend, work->c};
    int64_t a_step = packed ? work->k : a->row_stride;
    for (int64_t left = work->m;;) {
        int64_t rows = narrow && left >= TALL_STRIP ? TALL_STRIP : strip_height(left);
        if (packed) s.a_column_stride = rows;
        /* The rows of a slab are too short for the hardware to see them coming. */
        if (work->prefetch && s.a_column_stride == 1 && rows + STRIP <= left)
            prefetch_rows(s.a + rows * s.a_row_stride, s.a_row_stride, STRIP, work->k);
        run_strip(work, &s, rows);
        left -= rows;
        if (!left) return;
        s.a += rows * a_step;
        s.c += rows * work->c_row_stride;
        if (s.addend) s.addend += rows * work->addend_row_stride;
    }
}

INLINE void dot_some_rows(const block *w, int64_t first, int rows) {
    const real *a = matrix_from(w->a, first, 0).data;
    int64_t stride = w->a.row_stride, last = (w->k - 1) / LANES * LANES;
    vec_part part = vec_first(w->k - last);
    vec sums[STRIP];
    UNROLLED for (int i = 0; i < rows; i++) {
        sums[i] = vec_load_part(a + i * stride + last, part) * vec_load_part(w->b + last, part);
    }
    for (int64_t p = 0; p < last; p += LANES) {
        UNROLLED for (int i = 0; i < rows; i++) {
            sums[i] = vec_fma(vec_load(a + i * stride + p), vec_load(w->b + p), sums[i]);
        }
    }
    UNROLLED for (int i = 0; i < rows; i++) {
        real sum = vec_fold(sums[i], vec_add);
        if (w->addend) sum += w->addend[(first + i) * w->addend_row_stride];
        w->c[(first + i) * w->c_row_stride] = sum;
    }
}

void IN_SET(dot_rows)(const block *work) {
    int64_t i = 0;
    for (; i + 4 <= work->m; i += 4) dot_some_rows(work, i, 4);
    for (; i < work->m; i++) dot_some_rows(work, i, 1);
}
