/* Cuts a matrix product into parts for threads, and a part into blocks for the caches. A block of
   b stays in L2 while strips of a, which stay in L1, sweep across it. An operand is packed only if
   it will be read often enough to repay the copy, or if the tiles cannot read it as it is. */
#include "backend/cpu/kernels/simd/gemm.h"

/* The scratch, in elements. A block of b takes a quarter of L2, which is at least 1 MB where
   vectors are widest; with half, Zen 3 loses a fifth of its speed to conflicts. */
enum {
    SCRATCH = GEMM_SCRATCH_BYTES / sizeof(real),
    B_BLOCK = (sizeof(vec) == 64 ? 256 : 128) * 1024 / sizeof(real),
    C_BLOCK = 64 * 1024 / sizeof(real),
    A_BLOCK = SCRATCH - B_BLOCK - C_BLOCK,
};

enum {
    L1 = 32 * 1024 / sizeof(real), /* elements */
    LEAST_PART = 32768,            /* vector multiply-adds: 5 us, well above a handover */
};

/* Part of c. `column` is a multiple of PANEL. */
typedef struct area {
    int64_t row, column, m, n;
} area;

/* The block for that area and the slab that begins at `start`, with its operands where they lie.
   After the first slab, the addend is what c holds. */
INLINE block block_at(const gemm *g, area r, int64_t start, int64_t depth) {
    block w = {.m = r.m, .n = r.n, .k = depth, .a = matrix_from(g->a, r.row, start)};
    w.c = (real *)g->c + r.row * g->c_row_stride + r.column;
    w.c_row_stride = g->c_row_stride;
    if (start > 0) {
        w.addend = w.c;
        w.addend_row_stride = w.c_row_stride;
    } else if (g->addend.data) {
        w.addend = (const real *)g->addend.data + r.row * g->addend.row_stride + r.column;
        w.addend_row_stride = g->addend.row_stride;
    }
    if (g->b_is_packed)
        w.b = (const real *)g->b.data + packed_offset(g->n, start, depth, r.column);
    else
        w.b = matrix_from(g->b, start, r.column).data;
    w.b_row_stride = g->b_is_packed ? PANEL : g->b.row_stride;
    w.b_panel_stride = g->b_is_packed ? PANEL * depth : PANEL;
    return w;
}

INLINE bool is_dot(const gemm *g) { return g->n == 1 && g->a.column_stride == 1 && g->k >= LANES; }

static void dot_area(const gemm *g, area r, real *scratch) {
    enum { DEPTH = MAX_DEPTH * LANES };
    int64_t step = g->b_is_packed ? PANEL : g->b.row_stride;
    for (int64_t start = 0; start < g->k; start += DEPTH) {
        /* With one panel to a slab, a packed b is a plain matrix. */
        block w = block_at(g, r, start, size_min(DEPTH, g->k - start));
        if (step != 1) {
            for (int64_t p = 0; p < w.k; p++) scratch[p] = w.b[p * step];
            w.b = scratch;
        }
        IN_SET(dot_rows)(&w);
    }
}

INLINE bool should_pack_b(const gemm *g, int64_t m, int64_t depth) {
    if (g->b_is_packed) return false;
    if (g->b.column_stride != 1 && g->n > 1) return true;
    return m > STRIP && depth * size_max(g->b.row_stride, -g->b.row_stride) > L1;
}

/* A row-major strip is a few runs of memory already. A column-major one takes a cache line for
   each column, and strides of a power of two crowd those into a few sets. */
INLINE bool should_pack_a(const gemm *g, int64_t m, int64_t depth) {
    return g->a.row_stride == 1 && m > STRIP && depth * g->a.column_stride > L1;
}

/* The size of the fewest even pieces of n that are multiples of `unit` and at most `most`. */
INLINE int64_t even_piece(int64_t n, int64_t most, int64_t unit) {
    if (n <= most / unit * unit) return n;
    int64_t units = size_pieces(n, unit);
    return size_pieces(units, size_pieces(units, most / unit)) * unit;
}

static void multiply_slab(const gemm *g, area r, int64_t start, int64_t depth, real *scratch) {
    bool pack_a = should_pack_a(g, r.m, depth), pack_b = should_pack_b(g, r.m, depth);
    real *packed_b = scratch, *packed_a = scratch + B_BLOCK;
    int64_t height = pack_a ? even_piece(r.m, A_BLOCK / depth, STRIP) : r.m;
    int64_t width = even_piece(r.n, B_BLOCK / depth, PANEL);

    for (int64_t i = 0; i < r.m; i += height) {
        area piece = {.row = r.row + i, .m = size_min(height, r.m - i)};
        if (pack_a)
            IN_SET(pack_strips)(packed_a, matrix_from(g->a, piece.row, start), piece.m, depth);
        for (int64_t j = 0; j < r.n; j += width) {
            piece.column = r.column + j;
            piece.n = size_min(width, r.n - j);
            block w = block_at(g, piece, start, depth);
            w.prefetch = r.m * (r.n + g->k) > 2 * B_BLOCK && piece.n > 2 * PANEL;
            if (pack_a) {
                w.a.data = packed_a;
                w.a_is_packed = true;
            }
            if (pack_b) {
                IN_SET(pack_slab)(packed_b, matrix_from(g->b, start, piece.column), depth, w.n);
                w.b = packed_b;
                w.b_row_stride = PANEL;
                w.b_panel_stride = PANEL * depth;
            }
            IN_SET(multiply_block)(&w);
        }
    }
}

static void multiply_slabs(const gemm *g, area r, real *scratch) {
    int64_t depth = slab_depth(g->k);
    for (int64_t start = 0; start < g->k; start += depth)
        multiply_slab(g, r, start, size_min(depth, g->k - start), scratch);
}

/* The gradient of a narrow layer's weights has a column-major a, and too few columns to fill the
   vectors or to repay packing a. Its transpose is wide, and has a row-major b. */
INLINE bool is_narrow_and_deep(const gemm *g, int64_t m) {
    return g->a.row_stride == 1 && !g->b_is_packed && g->k >= 64 && g->n <= 128 && m >= 2 * g->n &&
           m >= PANEL;
}

static void multiply_transposed(const gemm *g, area r, real *scratch) {
    real *turned = scratch + B_BLOCK + A_BLOCK;
    int64_t height = even_piece(r.m, C_BLOCK / r.n, PANEL);
    for (int64_t i = 0; i < r.m; i += height) {
        area piece = {r.row + i, r.column, size_min(height, r.m - i), r.n};
        block w = block_at(g, piece, 0, g->k);
        gemm t = {.m = w.n, .n = w.m, .k = w.k, .c = turned, .c_row_stride = w.m};
        t.a = (matrix){w.b, g->b.column_stride, g->b.row_stride};
        t.b = (matrix){w.a.data, w.a.column_stride, 1};
        if (w.addend) {
            copy_matrix(w.m, w.n, sizeof(real), turned, 1, w.m,
                        (matrix){w.addend, w.addend_row_stride, 1});
            t.addend = (matrix){turned, w.m, 1};
        }
        multiply_slabs(&t, (area){.m = t.m, .n = t.n}, scratch);
        copy_matrix(w.m, w.n, sizeof(real), w.c, w.c_row_stride, 1, (matrix){turned, 1, w.m});
    }
}

static void multiply_area(const gemm *g, area r, real *scratch) {
    if (is_dot(g))
        dot_area(g, r, scratch);
    else if (is_narrow_and_deep(g, r.m))
        multiply_transposed(g, r, scratch);
    else
        multiply_slabs(g, r, scratch);
}

/* c, cut into a grid of parts of at most `height` by `width`. */
typedef struct grid {
    const gemm *g;
    real *scratch;
    int64_t height, width;
} grid;

static void multiply_part(void *job, int part, int worker) {
    const grid *parts = job;
    const gemm *g = parts->g;
    int64_t across = size_pieces(g->n, parts->width);
    area r = {.row = part / across * parts->height, .column = part % across * parts->width};
    r.m = size_min(parts->height, g->m - r.row);
    r.n = size_min(parts->width, g->n - r.column);
    multiply_area(g, r, parts->scratch + (int64_t)worker * SCRATCH);
}

/* Picks the grid whose largest part is quickest. For each step of k, a part has its sums to do,
   and a number to fetch for each of its rows and columns, which takes about as long as a vector's
   multiply-add. */
static void multiply_in_parts(const gemm *g, void *scratch, pool *threads, int64_t parts) {
    grid best = {g, scratch, g->m, g->n};
    int64_t least = INT64_MAX;
    for (int64_t down = 1; down <= parts; down++) {
        int64_t height = size_pieces(g->m, down);
        int64_t width = size_min(g->n, size_pieces(size_pieces(g->n, PANEL), parts / down) * PANEL);
        int64_t cost = height * size_pieces(width, LANES) + height + width;
        if (cost < least) {
            least = cost;
            best.height = height;
            best.width = width;
        }
    }
    parts = size_pieces(g->m, best.height) * size_pieces(g->n, best.width);
    pool_run(threads, (int)parts, multiply_part, &best);
}

/* With few rows and a deep b, as in a layer with many inputs, most of the traffic is b. Each part
   then takes whole slabs, which are the rows of b that its core also updates. The first part's go
   to c. The others' wait in the part's scratch, and are added in order, so the result is the same.
 */
typedef struct pile {
    const gemm *g;
    real *scratch;
    int64_t depth, slabs_per_part;
} pile;

static real *slab_result(const pile *p, int64_t slab) {
    return p->scratch + slab / p->slabs_per_part * SCRATCH + B_BLOCK +
           slab % p->slabs_per_part * p->g->m * p->g->n;
}

static void multiply_layer(void *job, int part, int worker) {
    const pile *p = job;
    const gemm *g = p->g;
    for (int64_t slab = part * p->slabs_per_part; slab < (part + 1) * p->slabs_per_part; slab++) {
        int64_t start = slab * p->depth, depth = size_min(p->depth, g->k - start);
        gemm apart = {g->m,
                      g->n,
                      depth,
                      matrix_from(g->a, 0, start),
                      matrix_from(g->b, start, 0),
                      .c = slab_result(p, slab),
                      .c_row_stride = g->n};
        multiply_slab(part ? &apart : g, (area){.m = g->m, .n = g->n}, part ? 0 : start, depth,
                      p->scratch + (int64_t)worker * SCRATCH);
    }
}

/* A row-major a is never packed, which leaves all the scratch but b's block for the results. */
INLINE bool is_deep(const gemm *g, int64_t parts) {
    int64_t slabs = size_pieces(g->k, slab_depth(g->k));
    return !g->b_is_packed && g->b.column_stride == 1 && g->a.row_stride != 1 && g->n > 1 &&
           8 * g->m <= g->k && slabs % parts == 0 &&
           slabs / parts * g->m * g->n <= A_BLOCK + C_BLOCK;
}

static void multiply_in_layers(const gemm *g, void *scratch, pool *threads, int64_t parts) {
    int64_t depth = slab_depth(g->k), slabs = size_pieces(g->k, depth);
    pile p = {g, scratch, depth, slabs / parts};
    pool_run(threads, (int)parts, multiply_layer, &p);
    map_kernel add = IN_SET(find_map)("add");
    for (int64_t slab = p.slabs_per_part; slab < slabs; slab++)
        for (int64_t i = 0; i < g->m; i++) {
            real *row = (real *)g->c + i * g->c_row_stride;
            add(g->n, row, slab_result(&p, slab) + i * g->n, row, NULL);
        }
}

static void multiply(const gemm *g, void *scratch, pool *threads) {
    /* With few rows, the time goes into loading b. */
    int64_t steps = is_dot(g) ? size_pieces(g->k, LANES) : g->k;
    int64_t work = size_mul(size_max(g->m, 2) * size_pieces(g->n, LANES), steps);
    int64_t parts = size_min(pool_threads(threads), work / LEAST_PART);
    if (parts < 2)
        multiply_area(g, (area){.m = g->m, .n = g->n}, scratch);
    else if (is_deep(g, parts))
        multiply_in_layers(g, scratch, threads, parts);
    else
        multiply_in_parts(g, scratch, threads, parts);
}

NOINLINE void multiply_any(const gemm *g, void *scratch, pool *threads) {
    if (g->m == 0 || g->n == 0) return;
    if (g->k == 0) {
        static const real zero = 0;
        matrix from = {g->addend.data, g->addend.row_stride, 1};
        if (from.data != g->c)
            copy_matrix(g->m, g->n, sizeof(real), g->c, g->c_row_stride, 1,
                        from.data ? from : (matrix){&zero, 0, 0});
    } else {
        multiply(g, scratch, threads);
    }
}

/* Too little to share or to pack, and one block as it lies. */
INLINE bool is_small(const gemm *g) {
    enum { MOST_ROWS = 64, MOST_COLUMNS = 1024 };
    return (uint64_t)g->m - 1 < MOST_ROWS && (uint64_t)g->n - 1 < MOST_COLUMNS &&
           (uint64_t)g->k - 1 < MAX_DEPTH && size_max(g->m, 2) * g->n * g->k < LEAST_PART * LANES;
}

INLINE void multiply_wide(const gemm *g, void *scratch, pool *threads) {
    if (is_small(g) && (g->b_is_packed || g->b.column_stride == 1)) {
        block w = block_at(g, (area){.m = g->m, .n = g->n}, 0, g->k);
        IN_SET(multiply_block)(&w);
    } else {
        multiply_any(g, scratch, threads);
    }
}

/* A column of c would use one lane of each vector. If it and a's columns are contiguous, it can be
   computed as a row. */
NOINLINE void multiply_column(const gemm *g, void *scratch, pool *threads) {
    if (is_dot(g) && is_small(g)) {
        dot_area(g, (area){.m = g->m, .n = 1}, scratch);
    } else if (!is_dot(g) && g->m > 1 && g->a.row_stride == 1 && g->c_row_stride == 1 &&
               (!g->addend.data || g->addend.row_stride == 1)) {
        gemm row = {.m = 1, .n = g->m, .k = g->k, .addend = {g->addend.data, 0, 1}, .c = g->c};
        row.a = (matrix){g->b.data, 0, g->b_is_packed ? PANEL : g->b.row_stride};
        row.b = (matrix){g->a.data, g->a.column_stride, 1};
        multiply_wide(&row, scratch, threads);
    } else {
        multiply_any(g, scratch, threads);
    }
}

void IN_SET(multiply)(const gemm *g, void *scratch, pool *threads) {
    if (g->n == 1)
        multiply_column(g, scratch, threads);
    else
        multiply_wide(g, scratch, threads);
}
