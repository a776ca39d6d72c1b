
/* ---- Folds and products of the type REAL, with names made by TYPED */

/* Folds the middle axis of x [outer, n, inner]. Sums are taken in f64, which keeps long ones right.
 */
DEVICE void TYPED(fold)(const team *t, combination how, REAL *y, const REAL *x, int64_t outer,
                        int64_t n, int64_t inner) {
    int64_t outputs = outer * inner;
    lanes own = lanes_for(outputs, n, t->blocks, inner == 1);
    NEVER_UNROLLED for (int64_t first = afresh(t->block) * own.outputs; first < outputs;
                        first += t->blocks * own.outputs) {
        int64_t at = first + own.output, start = at / inner * n * inner + at % inner;
        double so_far = how == BY_SUM ? 0 : how == BY_MAXIMUM ? -INFINITY : INFINITY;
        for (int64_t i = own.own; at < outputs && i < n; i += own.count)
            so_far = combined(how, so_far, x[start + i * inner]);
        so_far = combine_lanes(own, how, so_far);
        if (at < outputs && !own.own) y[at] = (REAL)so_far;
    }
}

DEVICE void TYPED(finish)(const product *w, int64_t batch, int64_t i, int64_t j, REAL sum) {
    const matrices *d = &w->addend, *c = &w->c;
    if (d->data) sum += ((REAL *)d->data)[matrix_start(w, d, batch) + i * d->row + j * d->column];
    ((REAL *)c->data)[matrix_start(w, c, batch) + i * c->row + j * c->column] = sum;
}

/* For few rows or few columns: each result is a sum of its own. */
DEVICE void TYPED(thin_product)(int block, int blocks, const product *w) {
    int64_t outputs = w->outer * w->inner * w->m * w->n;
    lanes own = lanes_for(outputs, w->k, blocks, w->n == 1 ? w->a.column == 1 : w->b.row == 1);
    NEVER_UNROLLED for (int64_t first = afresh(block) * own.outputs; first < outputs;
                        first += blocks * own.outputs) {
        int64_t at = first + own.output, j = at % w->n, i = at / w->n % w->m,
                batch = at / w->n / w->m;
        int64_t a = matrix_start(w, &w->a, batch) + i * w->a.row,
                b = matrix_start(w, &w->b, batch) + j * w->b.column;
        REAL sum = 0;
        for (int64_t k = own.own; at < outputs && k < w->k; k += own.count)
            sum = FMA(((REAL *)w->a.data)[a + k * w->a.column],
                      ((REAL *)w->b.data)[b + k * w->b.row], sum);
        sum = (REAL)combine_lanes(own, BY_SUM, sum);
        if (at < outputs && !own.own) TYPED(finish)(w, batch, i, j, sum);
    }
}

/* A block keeps its share of b's columns in shared memory, as [k, share], for all the trips of a
 * loop. */
DEVICE void TYPED(keep_columns)(const team *t, const product *w, int64_t offset) {
    int64_t share = (w->n + t->blocks - 1) / t->blocks;
    REAL *kept = (REAL *)(SHARED + offset);
    block_barrier();
    for (int64_t at = THREAD; at < w->k * share; at += THREADS) {
        int64_t j = t->block * share + at % share;
        kept[at] = j < w->n ? ((REAL *)w->b.data)[at / share * w->b.row + j * w->b.column] : 0;
    }
    block_barrier();
}

DEVICE void TYPED(kept_product)(const team *t, const product *whole, int64_t offset) {
    product w = *whole;
    int64_t share = (w.n + t->blocks - 1) / t->blocks, first = size_min(t->block * share, w.n);
    matrices kept = {SHARED + offset, 0, 0, share, 1};
    if (w.n % t->blocks)
        w.n = size_min(share, w.n - first);
    else
        w.n = share; /* a constant, which spares the divisions */
    w.b = kept;
    w.c.data += first * w.c.column * (int64_t)sizeof(REAL);
    if (w.addend.data) w.addend.data += first * w.addend.column * (int64_t)sizeof(REAL);
    TYPED(thin_product)(0, 1, &w);
}

/* Fills `tile` [DEPTH][TILE + 1] from x [count, terms], with zeros beyond its ends. The odd width
   keeps neighbouring threads in different banks, whichever axis they run along. */
DEVICE void TYPED(load_tile)(REAL *tile, const REAL *x, int64_t count, int64_t terms,
                             int64_t across, int64_t along) {
    for (int at = THREAD; at < DEPTH * TILE; at += THREADS) {
        int i = along == 1 ? at / DEPTH : at % TILE, k = along == 1 ? at % DEPTH : at / TILE;
        tile[k * (TILE + 1) + i] = i < count && k < terms ? x[i * across + k * along] : 0;
    }
}

APART void TYPED(tiled_product)(int block, int blocks, const product *w) {
    REAL *left = (REAL *)SHARED, *right = left + DEPTH * (TILE + 1);
    int64_t down = (w->m + TILE - 1) / TILE, across = (w->n + TILE - 1) / TILE;
    int row = THREAD / SIDE, column = THREAD % SIDE;
    for (int64_t tile = block; tile < w->outer * w->inner * down * across; tile += blocks) {
        int64_t batch = tile / across / down, top = tile / across % down * TILE,
                edge = tile % across * TILE;
        const REAL *a = (REAL *)w->a.data + matrix_start(w, &w->a, batch) + top * w->a.row,
                   *b = (REAL *)w->b.data + matrix_start(w, &w->b, batch) + edge * w->b.column;
        REAL sums[REACH][REACH] = {{0}};
        for (int64_t k = 0; k < w->k; k += DEPTH) {
            TYPED(load_tile)
            (left, a + k * w->a.column, w->m - top, w->k - k, w->a.row, w->a.column);
            TYPED(load_tile)(right, b + k * w->b.row, w->n - edge, w->k - k, w->b.column, w->b.row);
            block_barrier();
            ALWAYS_UNROLLED for (int at = 0; at < DEPTH * (TILE + 1); at += TILE + 1)
                ALWAYS_UNROLLED for (int i = 0; i < REACH; i++)
                    ALWAYS_UNROLLED for (int j = 0; j < REACH; j++) sums[i][j] =
                        FMA(left[at + row + i * SIDE], right[at + column + j * SIDE], sums[i][j]);
            block_barrier();
        }
        ALWAYS_UNROLLED for (int i = 0; i < REACH; i++)
            ALWAYS_UNROLLED for (int j = 0; j < REACH; j++) if (top + row + i * SIDE < w->m &&
                                                                edge + column + j * SIDE < w->n)
                TYPED(finish)(w, batch, top + row + i * SIDE, edge + column + j * SIDE, sums[i][j]);
    }
}

/* Whether the thread's share of x holds NaN or an infinity. */
DEVICE bool TYPED(lacks_finite)(const team *t, const REAL *x, int64_t count) {
    bool found = false;
    for (int64_t i = afresh(t->rank); i < count; i += t->size) found |= !isfinite(x[i]);
    return found;
}

#undef REAL
#undef TYPED
#undef FMA
