
/* ---- Tiled products */

/* A thread's part in bringing the stages of an operand [count, terms] to shared memory, where each
   lies as [depth][width + 4]. Neighbouring threads read neighbouring elements, along either axis,
   and each one's own loads go along the other. */
typedef struct TYPED(stager) {
    const REAL *from;
    int64_t step, stage; /* the elements between two of its loads, and between two stages */
    int to, to_step;
    int k, k_step, loads; /* the last are those that lie within `count` */
    REAL loaded[STAGE_LOADS];
} TYPED(stager);

DEVICE void TYPED(begin_stages)(TYPED(stager) * s, int size, const REAL *x, int64_t count,
                                int64_t across, int64_t along) {
    int width = tile_width(size), depth = stage_depth(size), rows = (int)size_min(count, width);
    int i = along == 1 ? THREAD / depth : THREAD % width;
    s->k = along == 1 ? THREAD % depth : THREAD / width;
    s->k_step = along == 1 ? 0 : THREADS / width;
    s->loads = i >= rows ? 0 : along == 1 ? (rows - i - 1) / (THREADS / depth) + 1 : STAGE_LOADS;
    s->from = x + i * across + s->k * along;
    s->step = along == 1 ? THREADS / depth * across : s->k_step * along;
    s->stage = depth * along;
    s->to = s->k * (width + 4) + i;
    s->to_step = along == 1 ? THREADS / depth : s->k_step * (width + 4);
}

/* What lies beyond the operand's ends is zero. */
DEVICE void TYPED(load_stage)(TYPED(stager) * s, int size, int64_t terms) {
    int loads = s->loads, left = (int)size_min(terms, THREADS) - s->k;
    if (left <= 0) loads = 0;
    if (left > 0 && s->k_step)
        loads = (int)size_min(loads, (left - 1) / (THREADS / tile_width(size)) + 1);
    const REAL *from = s->from;
    ALWAYS_UNROLLED for (int n = 0; n < STAGE_LOADS; n++) {
        s->loaded[n] = n < loads ? *from : 0;
        from = (const REAL *)afresh_address(from + s->step);
    }
    s->from += s->stage;
}

DEVICE void TYPED(store_stage)(const TYPED(stager) * s, REAL *to) {
    int step = afresh(s->to_step);
    ALWAYS_UNROLLED for (int n = 0; n < STAGE_LOADS; n++) to[s->to + n * step] = s->loaded[n];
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

/* Adds up what the squares have left in shared memory of a tile, or of a quarter of a large one,
   and stores that with the addend. Neighbouring threads have neighbouring columns. */
APART void TYPED(finish_tile)(const product *w, int side, int64_t batch, int64_t top,
                              int64_t edge) {
    enum { AT_ONCE = 4 };
    int width = 4 * side, area = width * width, step = THREADS / width, row = THREAD / width;
    int64_t j = edge + THREAD % width;
    int rows = j < w->n ? (int)size_min(w->m - top, width) : 0;
    REAL *c = TYPED(entry)(w, &w->c, batch, top, j), results[AT_ONCE];
    const REAL *addend = w->addend.data ? TYPED(entry)(w, &w->addend, batch, top, j) : NULL;
    int64_t c_row = w->c.row, addend_row = w->addend.row;
    block_barrier();
    NEVER_UNROLLED for (; row < rows; row += AT_ONCE * step) {
        ALWAYS_UNROLLED for (int n = 0; n < AT_ONCE; n++) {
            int i = row + n * step;
            results[n] = addend && i < rows ? addend[i * addend_row] : 0;
        }
        ALWAYS_UNROLLED for (int n = 0; n < AT_ONCE; n++) {
            int i = row + n * step;
            if (i >= rows) continue;
            REAL sum = 0;
            NEVER_UNROLLED for (int at = i * width + THREAD % width; at < 16 * THREADS;
                                at += area) {
                sum += ((REAL *)SHARED)[at];
            }
            c[i * c_row] = sum + results[n];
        }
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
        int64_t batch = tile / (across * down), own_tile = tile - batch * across * down,
                top = own_tile / across * width, edge = own_tile * width - top * across;
        TYPED(stager) a, b;
        TYPED(begin_stages)
        (&a, size, TYPED(entry)(w, &w->a, batch, top, 0), w->m - top, w->a.row, w->a.column);
        TYPED(begin_stages)
        (&b, size, TYPED(entry)(w, &w->b, batch, 0, edge), w->n - edge, w->b.column, w->b.row);
        REAL sums[8][8] = {{0}};
        int own = THREAD / (side * side) * own_depth * pitch;
        const REAL *rows = left + own + THREAD / side % side * 4,
                   *columns = right + own + THREAD % side * 4;
        TYPED(load_stage)(&a, size, w->k), TYPED(load_stage)(&b, size, w->k);
        NEVER_UNROLLED for (int64_t rest = w->k; rest > 0; rest -= depth) {
            TYPED(store_stage)(&a, left), TYPED(store_stage)(&b, right);
            block_barrier();
            TYPED(load_stage)(&a, size, rest - depth), TYPED(load_stage)(&b, size, rest - depth);
            TYPED(multiply_stage)(sums, rows, columns, reach, side, pitch, own_depth);
            block_barrier();
        }
        ALWAYS_UNROLLED for (int n = 0; n < reach * reach / 16; n++) {
            ALWAYS_UNROLLED for (int i = 0; i < 4; i++) {
                const REAL *run = &sums[n / 2 * 4 + i][n % 2 * 4];
                TYPED(quad) four = {{run[0], run[1], run[2], run[3]}};
                ((TYPED(quad) *)SHARED)[(THREAD / side * 4 + i) * side + THREAD % side] = four;
            }
            TYPED(finish_tile)(w, side, batch, top + n / 2 * 4 * side, edge + n % 2 * 4 * side);
        }
    }
}

/* Each size is compiled once, for all the products of a kernel. */
#define TILES_OF(name, size)                                                                       \
    APART void TYPED(name)(int block, int blocks, const product *w) {                              \
        TYPED(tiles)(block, blocks, w, size);                                                      \
    }
TILES_OF(large_tiles, LARGE_TILE)
TILES_OF(medium_tiles, MEDIUM_TILE)
TILES_OF(small_tiles, SMALL_TILE)
TILES_OF(tiny_tiles, TINY_TILE)
#undef TILES_OF

/* `largest` is a constant, which spares a kernel the code and the registers of a size it cannot
 * use. */
DEVICE void TYPED(tiled_product)(int block, int blocks, const product *w, int largest,
                                 bool is_open) {
    int size = is_open ? best_open_tile(w, blocks, largest) : best_tile(w, blocks, largest);
    if (size == LARGE_TILE && largest == LARGE_TILE) TYPED(large_tiles)(block, blocks, w);
    if (size == MEDIUM_TILE) TYPED(medium_tiles)(block, blocks, w);
    if (size == SMALL_TILE) TYPED(small_tiles)(block, blocks, w);
    if (size == TINY_TILE) TYPED(tiny_tiles)(block, blocks, w);
}
