/* Reductions. A short axis is folded in registers. A long one is cut into pieces whose results are
   folded in turn, so that a sum's error grows with the logarithm of its length. The order depends
   only on that length, and on the length of what follows the axis. */
#include <math.h>

#include "backend/cpu/kernels/simd/set.h"

/* After set.h, which brings the vector layer. */
#include "backend/cpu/kernels/simd/formulas.h"

enum {
    CHAINS = 4,        /* accumulators, to hide the latency of each */
    CHAIN_LENGTH = 32, /* the terms in a piece of a long column */
    PIECES = 4,
    BAND = 1024 / sizeof(real), /* columns folded together */
};

typedef struct monoid {
    vec (*combine)(vec, vec);
    real identity;
} monoid;

static const real lane_indices[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

INLINE vec fold_group(monoid m, vec a, vec b, vec c, vec d) {
    return m.combine(m.combine(a, b), m.combine(c, d));
}

/* The last group of a row: up to three whole vectors, and then `tail`. */
INLINE vec fold_rest(monoid m, int64_t whole, const real *x, vec tail) {
    if (whole == 0) return tail;
    if (whole == 1) return m.combine(vec_load(x), tail);
    if (whole == 2) return m.combine(m.combine(vec_load(x), vec_load(x + LANES)), tail);
    return fold_group(m, vec_load(x), vec_load(x + LANES), vec_load(x + 2 * LANES), tail);
}

/* out[i] = the fold of x[i][0..n), for n > 0. */
INLINE void fold_rows(monoid m, int64_t rows, int64_t n, real *out, const real *x) {
    enum { GROUP = FOLD_GROUP * LANES };
    int64_t last = (n - 1) / LANES * LANES, rest = last / GROUP * GROUP;
    vec_part part = vec_first(n - last);
    vec_mask in_part = vec_less(vec_load(lane_indices), vec_splat((real)(n - last)));
    for (int64_t i = 0; n >= FOLD_SHORT_ROW && i < rows; i++, x += n) {
        vec total = vec_splat(m.identity),
            tail = vec_select(in_part, vec_load_part(x + last, part), total);
        for (const real *at = x; at < x + rest; at += GROUP)
            total =
                m.combine(total, fold_group(m, vec_load(at), vec_load(at + LANES),
                                            vec_load(at + 2 * LANES), vec_load(at + 3 * LANES)));
        total = m.combine(total, fold_rest(m, (last - rest) / LANES, x + rest, tail));
        out[i] = vec_fold(total, m.combine);
    }
    for (int64_t i = 0; n < FOLD_SHORT_ROW && i < rows; i++, x += n) {
        vec total = vec_splat(x[0]);
        for (int64_t j = 1; j < n; j++) total = m.combine(total, vec_splat(x[j]));
        real lanes[LANES];
        vec_store(lanes, total);
        out[i] = lanes[0];
    }
}

INLINE void fold_strip(monoid m, int vectors, int64_t n, int64_t stride, real *out, const real *x) {
    vec chain[CHAINS];
    UNROLLED for (int c = 0; c < vectors; c++) chain[c] = vec_load(x + c * LANES);
    for (int64_t i = 1; i < n; i++) {
        UNROLLED for (int c = 0; c < vectors; c++) {
            chain[c] = m.combine(chain[c], vec_load(x + i * stride + c * LANES));
        }
    }
    UNROLLED for (int c = 0; c < vectors; c++) vec_store(out + c * LANES, chain[c]);
}

/* out[j] = the fold of x[0..n)[j], for n > 0 and j < width. */
INLINE void fold_columns(monoid m, int64_t n, int64_t width, int64_t stride, real *out,
                         const real *x) {
    int64_t j = 0;
    for (; j + CHAINS * LANES <= width; j += CHAINS * LANES)
        fold_strip(m, CHAINS, n, stride, out + j, x + j);
    for (; j < width; j += LANES) {
        vec_part part = vec_first(size_min(width - j, LANES));
        vec total = vec_load_part(x + j, part);
        for (int64_t i = 1; i < n; i++)
            total = m.combine(total, vec_load_part(x + i * stride + j, part));
        vec_store_part(out + j, total, part);
    }
}

/* The two folds above, compiled for one monoid. */
typedef struct reduction {
    void (*rows)(int64_t rows, int64_t n, real *out, const real *x);
    void (*columns)(int64_t n, int64_t width, int64_t stride, real *out, const real *x);
    real identity;
} reduction;

enum { SHORT_ROW = FOLD_ROW_VECTORS * LANES };

/* The length of all pieces but the last: a multiple of `unit`, so that most leaves are full. */
static int64_t piece_length(int64_t n, int64_t unit) {
    while (unit * PIECES < n) unit *= PIECES;
    return unit;
}

static void fold_long_row(const reduction *r, int64_t n, real *out, const real *x) {
    if (n <= SHORT_ROW) {
        r->rows(1, n, out, x);
        return;
    }
    real results[PIECES];
    int64_t length = piece_length(n, SHORT_ROW), count = 0;
    for (int64_t at = 0; at < n; at += length)
        fold_long_row(r, size_min(length, n - at), &results[count++], x + at);
    r->rows(1, count, out, results);
}

static void fold_long_columns(const reduction *r, int64_t n, int64_t width, int64_t stride,
                              real *out, const real *x) {
    if (n <= CHAIN_LENGTH) {
        r->columns(n, width, stride, out, x);
        return;
    }
    real results[PIECES][BAND];
    int64_t length = piece_length(n, CHAIN_LENGTH), count = 0;
    for (int64_t at = 0; at < n; at += length)
        fold_long_columns(r, size_min(length, n - at), width, stride, results[count++],
                          x + at * stride);
    r->columns(count, width, BAND, out, (const real *)results);
}

/* Short rows would leave most lanes idle. So several are taken as one, as many as fill the chains
   with whole vectors, and then the parts of that row are folded with the rows that are left over.
 */
static void fold_narrow_columns(const reduction *r, int64_t n, int64_t width, real *out,
                                const real *x) {
    real parts[2 * BAND];
    int64_t group = LANES;
    while (group * width < CHAINS * LANES) group *= 2;
    int64_t whole = n / group, left = n % group;
    fold_long_columns(r, whole, group * width, group * width, parts, x);
    memcpy(parts + group * width, x + (n - left) * width, (size_t)(left * width) * sizeof(real));
    r->columns(group + left, width, width, out, parts);
}

INLINE void reduce(const reduction *r, int64_t outer, int64_t n, int64_t inner, real *out,
                   const real *x) {
    if (n == 0) {
        for (int64_t i = 0; i < outer * inner; i++)
            out[i] = r->identity + 0; /* an empty sum is 0 */
    } else if (inner == 1 && n <= SHORT_ROW) {
        r->rows(outer, n, out, x);
    } else if (inner == 1) {
        for (int64_t i = 0; i < outer; i++) fold_long_row(r, n, out + i, x + i * n);
    } else if (n <= FOLD_SHORT_COLUMN) {
        for (int64_t i = 0; i < outer; i++)
            r->columns(n, inner, inner, out + i * inner, x + i * n * inner);
    } else if (inner < 2 * LANES && inner * LANES <= BAND) {
        for (int64_t i = 0; i < outer; i++)
            fold_narrow_columns(r, n, inner, out + i * inner, x + i * n * inner);
    } else {
        for (int64_t i = 0; i < outer; i++)
            for (int64_t j = 0; j < inner; j += BAND)
                fold_long_columns(r, n, size_min(BAND, inner - j), inner, out + i * inner + j,
                                  x + i * n * inner + j);
    }
}

#define REDUCTION(name, combine, identity)                                                         \
    NOINLINE void name##_rows(int64_t rows, int64_t n, real *out, const real *x) {                 \
        fold_rows((monoid){combine, identity}, rows, n, out, x);                                   \
    }                                                                                              \
    NOINLINE void name##_columns(int64_t n, int64_t width, int64_t stride, real *out,              \
                                 const real *x) {                                                  \
        fold_columns((monoid){combine, identity}, n, width, stride, out, x);                       \
    }                                                                                              \
    static void name(int64_t outer, int64_t n, int64_t inner, void *out, const void *x) {          \
        static const reduction r = {name##_rows, name##_columns, identity};                        \
        reduce(&r, outer, n, inner, out, x);                                                       \
    }

/* Adding -0 changes no number, where adding 0 changes -0. */
REDUCTION(sum, vec_add, -0.0F)
REDUCTION(reduce_max, vec_maximum, -INFINITY)
REDUCTION(reduce_min, vec_minimum, INFINITY)

/* Zero times a finite number is zero, and times any other is NaN. */
bool IN_SET(is_finite)(int64_t n, const void *x) {
    enum { WIDE = 2 * CHAINS };
    const real *at = x;
    vec chain[WIDE], zero = vec_zero();
    UNROLLED for (int c = 0; c < WIDE; c++) chain[c] = zero;
    for (; n >= WIDE * LANES; n -= WIDE * LANES, at += WIDE * LANES) {
        UNROLLED for (int c = 0; c < WIDE; c++) chain[c] =
            vec_fma(vec_load(at + c * LANES), zero, chain[c]);
    }
    for (; n > 0; n -= LANES, at += LANES)
        chain[0] = vec_fma(vec_load_part(at, vec_first(size_min(n, LANES))), zero, chain[0]);
    UNROLLED for (int half = WIDE / 2; half; half /= 2) {
        UNROLLED for (int c = 0; c < half; c++) chain[c] = chain[c] + chain[c + half];
    }
    return !vec_any(vec_is_nan(chain[0]));
}

reduce_kernel IN_SET(find_reduce)(const char *op) {
    if (strcmp(op, "sum") == 0) return sum;
    if (strcmp(op, "reduce_max") == 0) return reduce_max;
    if (strcmp(op, "reduce_min") == 0) return reduce_min;
    return NULL;
}
