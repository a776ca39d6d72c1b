#if VECTOR_BYTES
typedef REAL TYPED(vector)
    __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(REAL)), may_alias));
#else
typedef REAL TYPED(vector);
#endif

#define LANES ((ptrdiff_t)(sizeof(TYPED(vector)) / sizeof(REAL)))
#define VECTOR_AT(address) (*(TYPED(vector) *)(address))

INLINE TYPED(vector) TYPED(terms)(const REAL *x, const REAL *y, ptrdiff_t i) {
    if (y) return VECTOR_AT(x + i) * VECTOR_AT(y + i);
    return VECTOR_AT(x + i);
}

/* The sum of x[i] y[i], or of x[i] if y is NULL. */
INLINE REAL TYPED(dot)(const REAL *x, const REAL *y, ptrdiff_t n) {
    TYPED(vector) sums[4] = {0};
    ptrdiff_t i = 0;
    for (; i < n / (4 * LANES) * (4 * LANES); i += 4 * LANES) {
        UNROLLED for (ptrdiff_t at = 0; at < 4 * LANES; at += LANES) sums[at / LANES] +=
            TYPED(terms)(x, y, i + at);
    }
    for (; i < n / LANES * LANES; i += LANES) sums[0] += TYPED(terms)(x, y, i);
    sums[0] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    REAL *lane = (REAL *)sums, rest = 0;
    UNROLLED for (ptrdiff_t half = LANES / 2; half > 0; half /= 2) {
        UNROLLED for (ptrdiff_t at = 0; at < half; at++) lane[at] += lane[at + half];
    }
    for (; i < n; i++) rest += y ? x[i] * y[i] : x[i];
    return n < LANES ? rest : lane[0] + rest;
}

/* A long sum is cut in halves, so that its error grows only with the logarithm of its length. */
static REAL TYPED(long_sum)(const REAL *x, ptrdiff_t n) {
    if (n <= 128 * LANES) return TYPED(dot)(x, NULL, n);
    return TYPED(long_sum)(x, n / 2) + TYPED(long_sum)(x + n / 2, n - n / 2);
}

INLINE REAL TYPED(row_sum)(const REAL *x, ptrdiff_t n) {
    return n <= 128 * LANES ? TYPED(dot)(x, NULL, n) : TYPED(long_sum)(x, n);
}

/* Its sums stay in registers. */
INLINE void TYPED(tile)(product p, ptrdiff_t i, ptrdiff_t j, int rows, int vectors) {
    const REAL *a = (const REAL *)p.a + i * p.a_row, *b = p.b, *addend = p.addend;
    TYPED(vector) sums[12];
    UNROLLED for (int r = 0; r < rows; r++) {
        UNROLLED for (int v = 0; v < vectors; v++) sums[r * vectors + v] =
            addend ? VECTOR_AT(addend + (i + r) * p.addend_row + j + v * LANES)
                   : (TYPED(vector)){0};
    }
    for (ptrdiff_t q = 0; q < p.k; q++) {
        UNROLLED for (int r = 0; r < rows; r++) {
            UNROLLED for (int v = 0; v < vectors; v++) sums[r * vectors + v] +=
                a[r * p.a_row + q * p.a_column] * VECTOR_AT(b + q * p.b_row + j + v * LANES);
        }
    }
    UNROLLED for (int r = 0; r < rows; r++) {
        UNROLLED for (int v = 0; v < vectors; v++)
            VECTOR_AT((REAL *)p.c + (i + r) * p.c_row + j + v * LANES) = sums[r * vectors + v];
    }
}

/* Covers rows i to `end` from column j on with whole tiles, and returns where those stop. */
INLINE ptrdiff_t TYPED(tiles)(product p, ptrdiff_t i, ptrdiff_t end, ptrdiff_t j, int rows,
                              int vectors) {
    ptrdiff_t width = vectors * LANES, stop = j + (p.n - j) / width * width;
    for (; j < stop; j += width)
        for (ptrdiff_t row = i; row < end; row += rows) TYPED(tile)(p, row, j, rows, vectors);
    return stop;
}

/* One row of fixed sizes, inlined so that each stretch of up to 13 vectors is one pass over k. The
   last vector may overlap the one before. Up to 6 vectors have a second sum each, for the odd
   terms, which halves the wait for the multiply-adds. The loops have constant ends, for clang to
   unroll. */
INLINE void TYPED(row_stretch)(product p, ptrdiff_t first, ptrdiff_t count) {
    const REAL *a = p.a, *b = (const REAL *)p.b + first, *addend = p.addend;
    TYPED(vector) sums[13] = {0};
    ptrdiff_t vectors = (count + LANES - 1) / LANES, chains = vectors <= 6 ? 2 : 1;
#define START(v) ((v) < vectors - 1 ? (v)*LANES : count - LANES)
    ALL_UNROLLED for (int v = 0; v < 13; v++) {
        if (v < vectors && addend) sums[v] = VECTOR_AT(addend + first + START(v));
    }
    for (ptrdiff_t q = 0; q < p.k; q += chains) {
        ALL_UNROLLED for (int n = 0; n < 13; n++) {
            ptrdiff_t is_odd = chains > 1 && n >= 6, v = n - 6 * is_odd, term = q + is_odd;
            if (v < vectors && (p.k % chains == 0 || term < p.k))
                sums[n] += a[term * p.a_column] * VECTOR_AT(b + term * p.b_row + START(v));
        }
    }
    ALL_UNROLLED for (int v = 0; v < 13; v++) {
        if (v < 6 && chains > 1) sums[v] += sums[v + 6];
        if (v < vectors) VECTOR_AT((REAL *)p.c + first + START(v)) = sums[v];
    }
#undef START
}

static void TYPED(product)(product p) {
    if (p.n == 1 && p.a_row == 1 && p.c_row == 1 && (!p.addend || p.addend_row == 1))
        p = (product){1, p.m, p.k, p.c, 0, p.b, 0, p.b_row, p.a, p.a_column, 1, p.addend, 0};
    ptrdiff_t done = 0, fours = p.m / 4 * 4, eights = p.m / 8 * 8;
    if (LANES > 1 && p.b_column == 1) {
        ptrdiff_t wide = TYPED(tiles)(p, 0, fours, 0, 4, 2);
        done = TYPED(tiles)(p, 0, eights, wide, 8, 1);
        TYPED(tiles)(p, eights, fours, wide, 4, 1);
        ptrdiff_t j = TYPED(tiles)(p, fours, p.m, 0, 1, 8);
        TYPED(tiles)(p, fours, p.m, TYPED(tiles)(p, fours, p.m, j, 1, 4), 1, 1);
    }
    for (ptrdiff_t i = 0; i < p.m; i++)
        for (ptrdiff_t j = done; j < p.n; j++) {
            const REAL *a = (const REAL *)p.a + i * p.a_row,
                       *b = (const REAL *)p.b + j * p.b_column;
            REAL sum = p.addend ? ((const REAL *)p.addend)[i * p.addend_row + j] : 0;
            if (LANES > 1 && p.a_column == 1 && p.b_row == 1)
                sum += TYPED(dot)(a, b, p.k);
            else
                for (ptrdiff_t q = 0; q < p.k; q++) sum += a[q * p.a_column] * b[q * p.b_row];
            ((REAL *)p.c)[i * p.c_row + j] = sum;
        }
}

INLINE void TYPED(row_product)(product p) {
    if (LANES == 1 || p.n < LANES) {
        TYPED(product)(p);
        return;
    }
    ptrdiff_t last = (p.n - LANES) / (12 * LANES) * (12 * LANES);
    for (ptrdiff_t j = 0; j < last; j += 12 * LANES) TYPED(row_stretch)(p, j, 12 * LANES);
    TYPED(row_stretch)(p, last, p.n - last);
#if defined(__clang__) /* which would carry the first sum into the next loop, and not vectorise    \
                          that */
    __asm__ volatile("" : : "r"(p.c) : "memory");
#endif
}

#undef VECTOR_AT
#undef LANES
#undef TYPED
#undef REAL
