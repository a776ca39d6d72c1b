/* Matrix products against three plain loops. */
#include <stdlib.h>

#include "support/strided.h"

enum { THREADS = 4, MOST_BYTES = 4 << 20 };

typedef enum addend { NO_ADDEND, BIAS, OTHER_MATRIX, C_ITSELF, ADDENDS } addend;

typedef struct problem {
    int64_t m, n, k;
    layout a, b;
    bool packed, padded_c, threaded, at_end;
    addend addend;
} problem;

typedef struct bench {
    const tested_set *set;
    pool *threads;
    fenced a, b, c, addend, packed, scratch;
    uint64_t seed;
} bench;

static int set_up(void **state) {
    bench *t = test_malloc(sizeof *t);
    error e = {0};
    *t = (bench){*state, pool_new(&default_allocator, THREADS, &e), .seed = 1};
    assert_non_null(t->threads);
    fenced *all[] = {&t->a, &t->b, &t->c, &t->addend, &t->packed, &t->scratch};
    for (int i = 0; i < 6; i++) *all[i] = fenced_new(MOST_BYTES);
    fenced_place(&t->scratch, (int64_t)THREADS * GEMM_SCRATCH_BYTES, true);
    *state = t;
    return 0;
}

static int tear_down(void **state) {
    bench *t = *state;
    fenced *all[] = {&t->a, &t->b, &t->c, &t->addend, &t->packed, &t->scratch};
    for (int i = 0; i < 6; i++) fenced_free(all[i]);
    pool_free(t->threads);
    test_free(t);
    return 0;
}

static int pick(bench *t, int count) { return (int)((next_uniform(&t->seed) + 1) / 2 * count); }

/* Products of small whole numbers are exact in any order. */
static strided fill(bench *t, strided s, bool whole) {
    for (int64_t i = 0; i < s.rows; i++)
        for (int64_t j = 0; j < s.columns; j++)
            element_set(strided_at(s, i, j), s.size, 0,
                        whole ? pick(t, 31) - 15 : next_uniform(&t->seed));
    return s;
}

/* A row-major copy, which the caller frees. */
static double *to_doubles(strided s) {
    double *x = calloc((size_t)(s.rows * s.columns + 1), sizeof *x);
    assert_non_null(x);
    for (int64_t i = 0; i < s.rows * s.columns; i++)
        x[i] = element_get(strided_at(s, i / s.columns, i % s.columns), s.size, 0);
    return x;
}

static void add_product(double *c, strided a, strided b) {
    double *x = to_doubles(a), *y = to_doubles(b);
    int64_t n = b.columns, k = a.columns;
    for (int64_t i = 0; i < a.rows; i++)
        for (int64_t p = 0; p < k; p++)
            for (int64_t j = 0; j < n; j++) c[i * n + j] += x[i * k + p] * y[p * n + j];
    free(x);
    free(y);
}

static void multiply(bench *t, gemm g, bool packed, bool threaded) {
    pool *threads = threaded ? t->threads : NULL;
    if (packed) {
        int64_t columns = (g.n + PACK_COLUMNS - 1) / PACK_COLUMNS * PACK_COLUMNS;
        void *room = fenced_place(&t->packed, g.k * columns * t->set->size, true);
        t->set->kernels->pack(room, g.b, g.k, g.n, threads);
        fenced_check(&t->packed);
        g.b = (matrix){room};
        g.b_is_packed = true;
    }
    size_t unused = threaded ? 0 : (THREADS - 1) * (size_t)GEMM_SCRATCH_BYTES;
    t->set->kernels->multiply(&g, (char *)t->scratch.data + unused, threads);
    fenced_check(&t->scratch);
}

static void check(bench *t, problem p) {
    int64_t size = t->set->size;
    strided a = fill(t, strided_place(&t->a, p.a, size, p.m, p.k, p.at_end), true);
    strided b = fill(t, strided_place(&t->b, p.b, size, p.k, p.n, p.at_end), true);
    strided c =
        strided_place(&t->c, p.padded_c ? PADDED_ROWS : ROW_MAJOR, size, p.m, p.n, p.at_end);
    layout l = p.addend == BIAS ? REPEATED_ROW : ROW_MAJOR;
    strided first =
        p.addend == C_ITSELF ? c : strided_place(&t->addend, l, size, p.m, p.n, p.at_end);
    double *exact = to_doubles(fill(t, first, true));
    if (p.addend == NO_ADDEND) memset(exact, 0, (size_t)(p.m * p.n) * sizeof *exact);
    add_product(exact, a, b);

    gemm g = {p.m, p.n, p.k, strided_matrix(a), strided_matrix(b), .c = c.data, c.row_stride};
    if (p.addend != NO_ADDEND) g.addend = strided_matrix(first);
    multiply(t, g, p.packed, p.threaded);

    double *got = to_doubles(c);
    int64_t wrong = 0;
    for (int64_t i = 0; i < p.m * p.n; i++) wrong += got[i] != exact[i];
    free(got);
    free(exact);
    if (wrong)
        fail_msg("%s: %d wrong in m %d, n %d, k %d, layouts %d and %d, packed %d, addend %d",
                 t->set->name, (int)wrong, (int)p.m, (int)p.n, (int)p.k, p.a, p.b, p.packed,
                 p.addend);
    strided_check_gaps(c, &t->c);
}

/* Leaves the rest to chance. */
static void check_with(bench *t, int64_t m, int64_t n, int64_t k, layout a, layout b) {
    problem p = {m, n, k, a, b};
    p.packed = pick(t, 3) == 0;
    p.padded_c = pick(t, 2);
    p.threaded = pick(t, 2);
    p.at_end = pick(t, 4);
    p.addend = (addend)pick(t, ADDENDS);
    check(t, p);
}

static void every_tile_shape(void **state) {
    bench *t = *state;
    for (int64_t m = 0; m <= 27; m++)
        for (int64_t n = 0; n <= (m <= 7 ? 200 : 20); n += n < 66 ? 1 : 19)
            check_with(t, m, n, 1 + pick(t, 5), ROW_MAJOR, ROW_MAJOR);
}

static void every_pair_of_layouts(void **state) {
    const int64_t sizes[][3] = {{1, 1, 1},   {1, 1, 37}, {9, 1, 3},  {19, 1, 35},
                                {1, 37, 19}, {7, 21, 0}, {8, 37, 17}};
    for (int i = 0; i < LENGTH(sizes); i++)
        for (layout a = 0; a < LAYOUTS; a++)
            for (layout b = 0; b < LAYOUTS; b++)
                check_with(*state, sizes[i][0], sizes[i][1], sizes[i][2], a, b);
}

/* Each crosses a border: of slabs, of blocks of a or b, or of threads' parts. */
static const int64_t large[][3] = {{7, 10, 1030},   {13, 530, 257}, {203, 35, 260}, {1, 700, 300},
                                   {6, 1, 4500},    {700, 33, 70},  {530, 1, 520},  {99, 130, 65},
                                   {21, 300, 1400}, {17, 150, 700}};

enum { LARGE = LENGTH(large) };

static void large_products(void **state) {
    for (int i = 0; i < LARGE; i++)
        for (int form = 0; form < 4; form++)
            check_with(*state, large[i][0], large[i][1], large[i][2],
                       form & 1 ? PADDED_COLUMNS : ROW_MAJOR, form & 2 ? COLUMN_MAJOR : ROW_MAJOR);
    /* On one thread, a is too tall to be packed at once, and then so is c to be transposed. */
    check(*state, (problem){330, 129, 256, COLUMN_MAJOR, ROW_MAJOR, .addend = BIAS});
    check(*state, (problem){700, 33, 70, COLUMN_MAJOR, ROW_MAJOR, .addend = C_ITSELF});
}

/* With fractions, another order of summing would round differently. */
static void threads_packing_and_other_rows_change_no_bit(void **state) {
    bench *t = *state;
    int64_t size = t->set->size;
    for (int i = 0; i < LARGE; i++) {
        int64_t m = large[i][0], n = large[i][1], k = large[i][2], bytes = m * n * size;
        layout l = i % 3 == 2 && n > 1 ? COLUMN_MAJOR : ROW_MAJOR;
        strided a = fill(t, strided_place(&t->a, l, size, m, k, true), false);
        strided b = fill(t, strided_place(&t->b, ROW_MAJOR, size, k, n, true), false);
        char *plain = fenced_place(&t->addend, bytes, true);
        gemm g = {m, n, k, strided_matrix(a), strided_matrix(b), .c = plain, n};
        multiply(t, g, false, false);
        for (int packed = 0; packed < 2; packed++) {
            g.c = fenced_place(&t->c, bytes, false);
            multiply(t, g, packed, true);
            assert_int_equal(memcmp(g.c, plain, (size_t)bytes), 0);
        }
        g.m = 1;
        g.a.data = strided_at(a, m / 2, 0);
        multiply(t, g, false, false);
        assert_memory_equal(g.c, plain + m / 2 * n * size, (size_t)(n * size));
    }
}

static void zero_times_infinity_is_nan(void **state) {
    bench *t = *state;
    int64_t size = t->set->size;
    strided a = fill(t, strided_place(&t->a, ROW_MAJOR, size, 1, 20, true), true);
    strided b = fill(t, strided_place(&t->b, ROW_MAJOR, size, 20, 3, true), true);
    element_set(strided_at(a, 0, 19), size, 0, 0);
    element_set(strided_at(b, 19, 1), size, 0, INFINITY);
    void *c = fenced_place(&t->c, 3 * size, true);
    multiply(t, (gemm){1, 3, 20, strided_matrix(a), strided_matrix(b), .c = c, 3}, false, false);
    for (int j = 0; j < 3; j++) assert_int_equal(isnan(element_get(c, size, j)) != 0, j == 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(every_tile_shape, set_up, tear_down),
        cmocka_unit_test_setup_teardown(every_pair_of_layouts, set_up, tear_down),
        cmocka_unit_test_setup_teardown(large_products, set_up, tear_down),
        cmocka_unit_test_setup_teardown(threads_packing_and_other_rows_change_no_bit, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(zero_times_infinity_is_nan, set_up, tear_down),
    };
    return run_on_each_set(tests, LENGTH(tests));
}
