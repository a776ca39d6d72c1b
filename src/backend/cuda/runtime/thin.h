
/* ---- Thin products, and what all products need */

typedef struct ALIGNED(16) TYPED(quad) {
    REAL at[4];
} TYPED(quad);

DEVICE REAL *TYPED(entry)(const product *w, const matrices *x, int64_t batch, int64_t i,
                          int64_t j) {
    return (REAL *)x->data + matrix_start(w, x, batch) + i * x->row + j * x->column;
}

DEVICE REAL TYPED(addend_at)(const product *w, int64_t batch, int64_t i, int64_t j) {
    return w->addend.data && i < w->m && j < w->n ? *TYPED(entry)(w, &w->addend, batch, i, j) : 0;
}

/* For few rows, few columns or little work: each result is a sum of its own. */
DEVICE void TYPED(thin_product)(int block, int blocks, const product *w) {
    int64_t outputs = w->outer * w->inner * w->m * w->n;
    lanes own = lanes_for(outputs, w->k, blocks,
                          w->k > WARP && (w->n == 1 ? w->a.column == 1 : w->b.row == 1), 16);
    NEVER_UNROLLED for (int64_t first = afresh(block) * own.outputs; first < outputs;
                        first += blocks * own.outputs) {
        uint64_t at = (uint64_t)(first + own.output), n = (uint64_t)w->n, m = (uint64_t)w->m;
        bool is_real = at < (uint64_t)outputs;
        if (outputs <= INT32_MAX) at = (uint32_t)at; /* which divides faster */
        int64_t j = (int64_t)(at % n), i = (int64_t)(at / n % m), batch = (int64_t)(at / n / m);
        REAL sum = 0, addend = 0;
        if (is_real) {
            const REAL *a = TYPED(entry)(w, &w->a, batch, i, 0) + own.own * w->a.column,
                       *b = TYPED(entry)(w, &w->b, batch, 0, j) + own.own * w->b.row;
            if (!own.own) addend = TYPED(addend_at)(w, batch, i, j);
            int64_t terms = w->k / own.count, k = 0;
            PARTLY_UNROLLED for (; k < terms * own.count; k += own.count) {
                sum = FMA(a[k * w->a.column], b[k * w->b.row], sum);
            }
            if (k + own.own < w->k) sum = FMA(a[k * w->a.column], b[k * w->b.row], sum);
        }
        sum = TYPED(combine_lanes)(own, BY_SUM, sum);
        if (is_real && !own.own) *TYPED(entry)(w, &w->c, batch, i, j) = sum + addend;
    }
}

/* Whether the thread's share of x holds NaN or an infinity. */
DEVICE bool TYPED(lacks_finite)(const team *t, const REAL *x, int64_t count) {
    bool found = false;
    PARTLY_UNROLLED for (int64_t i = afresh(t->rank); i < count; i += t->size) {
        found |= !isfinite(x[i]);
    }
    return found;
}
