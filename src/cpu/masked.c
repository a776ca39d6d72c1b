/* Products with many rows of zeros. Masking a ragged batch leaves such rows in the inputs and in
   every cotangent; skipping them is how padding comes to cost few multiplications, for any cell.
   The other rows are gathered a block at a time, so that the kernels still see dense matrices.

   A skipped row adds exactly zero, even where the other operand holds a NaN or an infinity. */
#include <string.h>

#include "cpu/vm.h"

enum {

    SHARED_WORK = 1 << 20,
    MOST_ROWS = 256, /* in a block */
    FEWEST_ROWS = 12,
};

typedef struct masked {
    const machine *m;
    const gemm_work *w;
    const gemm *g;
    bool along_k; /* the zeros are rows of b, not of a */
    int parts;
    bool by_length; /* rows are chosen by the machine, and the others are left alone */
} masked;

static char *row_of(matrix x, int64_t row, int64_t column, int size) {
    return (char *)x.data + (row * x.row_stride + column * x.column_stride) * size;
}

/* Of either sign. Nearly always, the first element says no. */
static bool is_zero(const char *row, int64_t count, int size) {
    const uint64_t magnitude = size == 8 ? UINT64_MAX >> 1 : UINT64_C(0x7FFFFFFF7FFFFFFF);
    uint64_t bits = 0, word = 0;
    memcpy(&word, row + count * size - sizeof word, sizeof word);
    if (word & magnitude) return false;
    for (int64_t i = 0; i < count * size / (int64_t)sizeof word; i++) {
        memcpy(&word, row + i * (int64_t)sizeof word, sizeof word);
        bits |= word;
    }
    return !(bits & magnitude);
}

/* Looks at a sample, with a stride that does not fall in step with a batch. */
static bool is_mostly_masked(matrix x, int64_t rows, int64_t columns, int size) {
    int64_t seen = 0, zero = 0;
    for (int64_t i = 0; i < rows; i += rows / 64 * 2 + 1, seen++)
        zero += is_zero(row_of(x, i, 0, size), columns, size);
    return 5 * zero >= seen;
}

static matrix gather(char *to, matrix from, const int64_t *rows, int count, int64_t columns,
                     int size) {
    for (int i = 0; i < count; i++)
        memcpy(to + i * columns * size, row_of(from, rows[i], 0, size), (size_t)(columns * size));
    return (matrix){to, columns, 1};
}

static int block_rows(int64_t columns, int size) {
    return (int)size_min(MOST_ROWS, GATHER_BYTES / (columns * size));
}

static void skip_rows_of_a(const masked *job, int64_t row, int64_t end, char *scratch, char *room) {
    const gemm *g = job->g;
    int size = job->w->element_size, most = block_rows(g->k + g->n, size);
    matrix c = {g->c, g->c_row_stride, 1};
    size_t row_bytes = (size_t)(g->n * size);
    while (row < end) {
        int64_t rows[MOST_ROWS];
        int count = 0;
        for (; row < end && count < most; row++) {
            if (job->by_length ? row_is_chosen(job->m, row)
                               : !is_zero(row_of(g->a, row, 0, size), g->k, size))
                rows[count++] = row;
            else if (job->by_length)
                continue;
            else if (g->addend.data)
                memmove(row_of(c, row, 0, size), row_of(g->addend, row, 0, size), row_bytes);
            else
                memset(row_of(c, row, 0, size), 0, row_bytes);
        }
        gemm block = *g;
        block.m = count;
        block.c = room;
        block.c_row_stride = g->n;
        block.a = gather(room + count * row_bytes, g->a, rows, count, g->k, size);
        if (g->addend.data && g->addend.row_stride)
            block.addend = gather(room, g->addend, rows, count, g->n, size);
        job->w->kernels->multiply(&block, scratch, NULL);
        for (int i = 0; i < count; i++)
            memcpy(row_of(c, rows[i], 0, size), room + i * row_bytes, row_bytes);
    }
}

/* a is transposed, as in a weight's gradient, so its columns are contiguous. */
static void skip_rows_of_b(const masked *job, int64_t column, int64_t end, char *scratch,
                           char *room) {
    const gemm *g = job->g;
    int size = job->w->element_size, most = block_rows(g->m + g->n, size);
    gemm block = *g;
    block.n = end - column;
    block.c = (char *)g->c + column * size;
    if (g->addend.data) block.addend.data = row_of(g->addend, 0, column, size);
    matrix a = {g->a.data, g->a.column_stride, 1},
           b = {row_of(g->b, 0, column, size), g->b.row_stride, 1};
    for (int64_t row = 0; row < g->k;) {
        int64_t rows[MOST_ROWS];
        int count = 0;
        for (; row < g->k && count < most; row++)
            if (!is_zero(row_of(b, row, 0, size), block.n, size)) rows[count++] = row;
        block.k = count;
        block.b = gather(room, b, rows, count, block.n, size);
        block.a = (matrix){gather(room + count * block.n * size, a, rows, count, g->m, size).data,
                           1, g->m};
        job->w->kernels->multiply(&block, scratch, NULL);
        block.addend = (matrix){block.c, block.c_row_stride, 1};
    }
}

static void run_range(const masked *job, int64_t first, int64_t end, int worker) {
    const gy_run *run = job->m->run;
    char *scratch = run->gemm_scratch + (size_t)worker * GEMM_SCRATCH_BYTES;
    char *room = run->gemm_scratch + (size_t)pool_threads(run->context->pool) * GEMM_SCRATCH_BYTES +
                 (size_t)worker * GATHER_BYTES;
    if (job->along_k)
        skip_rows_of_b(job, first, end, scratch, room);
    else
        skip_rows_of_a(job, first, end, scratch, room);
}

static void run_part(void *user, int part, int worker) {
    const masked *job = user;
    int64_t total = job->along_k ? job->g->n : job->g->m;
    worker += job->m->worker; /* one of the two is 0 */
    run_range(job, total * part / job->parts, total * (part + 1) / job->parts, worker);
}

static bool gathering_pays(const gemm *g, int64_t other, int size) {
    return other >= 2 && g->n >= 2 && other * g->n >= LEAST_ROW_WORK &&
           block_rows(other + g->n, size) >= FEWEST_ROWS;
}

bool multiply_chosen(const machine *m, const gemm_work *w, const gemm *g) {
    int64_t runs = 0;
    for (int64_t row = m->first_row; row < m->end_row; row++)
        runs += row_is_chosen(m, row) && (row == m->first_row || !row_is_chosen(m, row - 1));
    if (runs < 2 || g->a.column_stride != 1 || !gathering_pays(g, g->k, w->element_size))
        return false;
    run_range(&(masked){m, w, g, .by_length = true}, m->first_row, m->end_row, m->worker);
    return true;
}

bool multiply_masked(const machine *m, const gemm_work *w, const gemm *g) {
    int size = w->element_size;
    masked job = {m, w, g, g->a.column_stride != 1, 1};
    int64_t rows = job.along_k ? g->k : g->m, other = job.along_k ? g->m : g->k;
    if (rows < 4 || !gathering_pays(g, other, size)) return false;
    if (job.along_k && (g->b_is_packed || g->a.row_stride != 1 || g->b.column_stride != 1))
        return false;
    if (!is_mostly_masked(job.along_k ? g->b : g->a, rows, job.along_k ? g->n : g->k, size))
        return false;

    /* Padding gathers at the end of time-major rows, so those are cut finer than there are threads.
     */
    int threads = rows * other * g->n < SHARED_WORK ? 1 : pool_threads(m->pool);
    if (threads > 1)
        job.parts =
            (int)(job.along_k ? size_min(threads, g->n / 2) : size_min(4 * threads, rows / 64 + 1));
    pool_run(m->pool, job.parts, run_part, &job);
    return true;
}
