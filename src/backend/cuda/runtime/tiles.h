
/* ---- Tiled products */

/* A thread's part in bringing the stages of an operand [count, terms] to shared memory, where each
   lies as [depth][width + 4]. Neighbouring threads read neighbouring elements, along either axis. */
typedef struct TYPED(stager) {
    const REAL *from;
    int64_t step, stage;  /* the elements between two of its loads, and two stages */
    int i, k, i_step, k_step, count;
    REAL loaded[STAGE_LOADS];
} TYPED(stager);

DEVICE void TYPED(begin_stages)(TYPED(stager) * s, int size, const REAL *x, int64_t count,
                                int64_t across, int64_t along) {
    int width = tile_width(size), depth = stage_depth(size);
    s->i = along == 1 ? THREAD / depth : THREAD % width;
    s->k = along == 1 ? THREAD % depth : THREAD / width;
    s->i_step = along == 1 ? THREADS / depth : 0;
    s->k_step = along == 1 ? 0 : THREADS / width;
    s->count = (int)size_min(count, width);
    s->from = x + s->i * across + s->k * along;
    s->step = s->i_step * across + s->k_step * along;
    s->stage = depth * along;
}

/* What lies beyond the operand's ends is zero. */
DEVICE void TYPED(load_stage)(TYPED(stager) * s, int64_t terms_left) {
    int terms = (int)size_min(terms_left, THREADS);
    ALWAYS_UNROLLED for (int n = 0; n < STAGE_LOADS; n++) {
        bool is_inside = s->i + n * s->i_step < s->count && s->k + n * s->k_step < terms;
        s->loaded[n] = is_inside ? s->from[n * s->step] : 0;
    }
    s->from += s->stage;
}

DEVICE void TYPED(store_stage)(const TYPED(stager) * s, REAL *to, int pitch) {
    ALWAYS_UNROLLED for (int n = 0; n < STAGE_LOADS; n++) {
        to[s->k * pitch + s->i + n * (s->k_step * pitch + s->i_step)] = s->loaded[n];
    }
}

/* A thread's rows and columns come in runs of four, which it reads from shared memory at once. */
DEVICE void TYPED(multiply_stage)(REAL sums[8][8], const REAL *left, const REAL *right, int reach,
                                  int side, int pitch, int depth) {
    ALWAYS_UNROLLED for (int k = 0; k < depth; k++) {
        TYPED(quad) a[2], b[2];
        ALWAYS_UNROLLED for (int run = 0; run < reach / 4; run++) {
            a[run] = ((const TYPED(quad) *)(left + k * pitch))[run * side];
            b[run] = ((const TYPED(quad) *)(right + k * pitch))[run * side];
        }
        ALWAYS_UNROLLED for (int n = 0; n < reach * reach; n++) {
            int i = n / reach, j = n % reach;
            sums[i][j] = FMA(a[i / 4].at[i % 4], b[j / 4].at[j % 4], sums[i][j]);
        }
    }
}

/* Adds up the sums of all squares, for the 4 by 4 results of each thread that begin at `top` and
   `edge`, and stores them. They go through shared memory, so that the stores are adjacent. */
DEVICE void TYPED(finish_tile)(const product *w, const TYPED(quad) sums[4], int side, int64_t batch,
                               int64_t top, int64_t edge) {
    int width = 4 * side, area = width * width, squares = THREADS / (side * side);
    REAL *all = (REAL *)SHARED, results[16];
    ALWAYS_UNROLLED for (int i = 0; i < 4; i++) {
        ((TYPED(quad) *)all)[(THREAD / side * 4 + i) * side + THREAD % side] = sums[i];
    }
    block_barrier();
    ALWAYS_UNROLLED for (int n = 0; n < area / THREADS; n++) {
        int at = n * THREADS + THREAD;
        results[n] = 0;
        ALWAYS_UNROLLED for (int i = 0; i < squares; i++) results[n] += all[i * area + at];
        results[n] += TYPED(addend_at)(w, batch, top + at / width, edge + at % width);
    }
    ALWAYS_UNROLLED for (int n = 0; n < area / THREADS; n++) {
        int64_t i = top + (n * THREADS + THREAD) / width, j = edge + THREAD % width;
        if (i < w->m && j < w->n) *TYPED(entry)(w, &w->c, batch, i, j) = results[n];
    }
    block_barrier();
}

/* The loads of the next stage are under way while this one is multiplied. */
DEVICE void TYPED(tiles)(int block, int blocks, const product *w, int size) {
    int width = tile_width(size), depth = stage_depth(size), pitch = width + 4;
    int reach = size == LARGE_TILE ? 8 : 4, side = width / reach,
        own_depth = depth / (THREADS / (side * side));
    REAL *left = (REAL *)SHARED, *right = left + depth * pitch;
    int64_t down = pieces_of(w->m, width), across = pieces_of(w->n, width);
    for (int64_t tile = block; tile < w->outer * w->inner * down * across; tile += blocks) {
        int64_t batch = tile / across / down, top = tile / across % down * width,
                edge = tile % across * width;
        TYPED(stager) a, b;
        TYPED(begin_stages)
        (&a, size, TYPED(entry)(w, &w->a, batch, top, 0), w->m - top, w->a.row, w->a.column);
        TYPED(begin_stages)
        (&b, size, TYPED(entry)(w, &w->b, batch, 0, edge), w->n - edge, w->b.column, w->b.row);
        REAL sums[8][8] = {{0}};
        int own = THREAD / (side * side) * own_depth * pitch;
        const REAL *rows = left + own + THREAD / side % side * 4,
                   *columns = right + own + THREAD % side * 4;
        TYPED(load_stage)(&a, w->k), TYPED(load_stage)(&b, w->k);
        NEVER_UNROLLED for (int64_t rest = w->k; rest > 0; rest -= depth) {
            TYPED(store_stage)(&a, left, pitch), TYPED(store_stage)(&b, right, pitch);
            block_barrier();
            TYPED(load_stage)(&a, rest - depth), TYPED(load_stage)(&b, rest - depth);
            TYPED(multiply_stage)(sums, rows, columns, reach, side, pitch, own_depth);
            block_barrier();
        }
        ALWAYS_UNROLLED for (int n = 0; n < reach * reach / 16; n++) {
            TYPED(quad) some[4];
            ALWAYS_UNROLLED for (int i = 0; i < 16; i++) {
                some[i / 4].at[i % 4] = sums[n / 2 * 4 + i / 4][n % 2 * 4 + i % 4];
            }
            TYPED(finish_tile)(w, some, side, batch, top + n / 2 * 4 * side, edge + n % 2 * 4 * side);
        }
    }
}

/* Each size is compiled once, for all the products of a kernel. */
#define TILES_OF(name, size)                                                                       \
    APART void TYPED(name)(int block, int blocks, const product w) {                               \
        TYPED(tiles)(block, blocks, &w, size);                                                     \
    }
TILES_OF(large_tiles, LARGE_TILE)
TILES_OF(medium_tiles, MEDIUM_TILE)
TILES_OF(small_tiles, SMALL_TILE)
TILES_OF(tiny_tiles, TINY_TILE)
#undef TILES_OF

/* A large tile of f64 would not fit the registers. */
DEVICE void TYPED(tiled_product)(int block, int blocks, const product *w) {
    int size = best_tile(w, blocks, sizeof(REAL) == 4 ? LARGE_TILE : MEDIUM_TILE);
    if (size == LARGE_TILE && sizeof(REAL) == 4) TYPED(large_tiles)(block, blocks, *w);
    if (size == MEDIUM_TILE) TYPED(medium_tiles)(block, blocks, *w);
    if (size == SMALL_TILE) TYPED(small_tiles)(block, blocks, *w);
    if (size == TINY_TILE) TYPED(tiny_tiles)(block, blocks, *w);
}
