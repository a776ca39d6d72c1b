/* Products that skip the rows of a ragged batch which are past their length. The other rows are
   gathered a block at a time, so that the kernels still see dense matrices. */
#include <string.h>

#include "backend/cpu/vm.h"

enum { SHARED_WORK = 1 << 20, MOST_ROWS = 256 /* in a block */ };

typedef struct padded {
    const machine *m;
    const gemm_work *w;
    const gemm *g;
    bool along_k; /* the rows are b's, not a's */
    int parts;
    /* Row t * batch + i is there if t + first_trip < lengths[i]. */
    const int64_t *lengths;
    int64_t batch, first_trip;
    bool leaves_c; /* as it is, where a's row is skipped */
} padded;

/* Goes from `row` to `end`, but only over the batch's rows from `first` up to `last`. */
typedef struct walk {
    int64_t row, end, first, last;
    int64_t trip, at; /* of `row` */
} walk;

static char *row_of(matrix x, int64_t row, int64_t column, int size) {
    return (char *)x.data + (row * x.row_stride + column * x.column_stride) * size;
}

static matrix gather(char *to, matrix from, const int64_t *rows, int count, int64_t columns,
                     int size) {
    for (int i = 0; i < count; i++) {
        matrix row = {row_of(from, rows[i], 0, size), 0, from.column_stride};
        if (row.column_stride == 1)
            memcpy(to + i * columns * size, row.data, (size_t)(columns * size));
        else
            copy_matrix(1, columns, size, to + i * columns * size, columns, 1, row);
    }
    return (matrix){to, columns, 1};
}

static int block_rows(int64_t columns, int size) {
    return (int)size_min(MOST_ROWS, GATHER_BYTES / (columns * size));
}

/* Moves on, and tells whether the row that it leaves is there. */
static bool step(const padded *job, walk *w) {
    bool is_there = w->trip < job->lengths[w->at];
    if (++w->at == w->last) {
        w->at = w->first;
        w->trip++;
    }
    w->row = (w->trip - job->first_trip) * job->batch + w->at;
    return is_there;
}

static void clear_row(const gemm *g, int64_t row, int size) {
    char *to = (char *)g->c + row * g->c_row_stride * size;
    if (g->addend.data)
        memmove(to, row_of(g->addend, row, 0, size), (size_t)(g->n * size));
    else
        memset(to, 0, (size_t)(g->n * size));
}

static void skip_rows_of_a(const padded *job, walk w, char *scratch, char *room) {
    const gemm *g = job->g;
    int size = job->w->element_size, most = block_rows(g->k + g->n, size);
    matrix c = {g->c, g->c_row_stride, 1};
    size_t row_bytes = (size_t)(g->n * size);
    while (w.row < w.end) {
        int64_t rows[MOST_ROWS];
        int count = 0;
        while (w.row < w.end && count < most) {
            int64_t row = w.row;
            if (step(job, &w))
                rows[count++] = row;
            else if (!job->leaves_c)
                clear_row(g, row, size);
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

static void skip_rows_of_b(const padded *job, int64_t column, int64_t end, char *scratch,
                           char *room) {
    const gemm *g = job->g;
    int size = job->w->element_size, most = block_rows(g->m + g->n, size);
    gemm block = *g;
    block.n = end - column;
    block.c = (char *)g->c + column * size;
    if (g->addend.data) block.addend.data = row_of(g->addend, 0, column, size);
    matrix a = {g->a.data, g->a.column_stride, g->a.row_stride},
           b = {row_of(g->b, 0, column, size), g->b.row_stride, 1};
    for (walk w = {.end = g->k, .last = job->batch}; w.row < w.end;) {
        int64_t rows[MOST_ROWS];
        int count = 0;
        while (w.row < w.end && count < most) {
            rows[count] = w.row;
            count += step(job, &w);
        }
        block.k = count;
        block.b = gather(room, b, rows, count, block.n, size);
        block.a = (matrix){gather(room + count * block.n * size, a, rows, count, g->m, size).data,
                           1, g->m};
        job->w->kernels->multiply(&block, scratch, NULL);
        block.addend = (matrix){block.c, block.c_row_stride, 1};
    }
}

static char *scratch_of(const cpu_run *run, int worker) {
    return run->gemm_scratch + (size_t)worker * GEMM_SCRATCH_BYTES;
}

static char *room_of(const cpu_run *run, int worker) {
    return scratch_of(run, pool_threads(run->context->pool)) + (size_t)worker * GATHER_BYTES;
}

/* A thread takes the rows that it has in the loop, as they are in its cache. */
static void run_part(void *user, int part, int worker) {
    const padded *job = user;
    const gemm *g = job->g;
    worker += job->m->worker; /* one of the two is 0 */
    char *scratch = scratch_of(job->m->run, worker), *room = room_of(job->m->run, worker);
    if (job->along_k) {
        skip_rows_of_b(job, g->n * part / job->parts, g->n * (part + 1) / job->parts, scratch,
                       room);
    } else {
        int64_t trips = g->m / job->batch,
                first = first_of_share(job->lengths, job->batch, trips, part, job->parts),
                last = first_of_share(job->lengths, job->batch, trips, part + 1, job->parts);
        if (first < last)
            skip_rows_of_a(job, (walk){first, g->m, first, last, 0, first}, scratch, room);
    }
}

static void run_job(padded job) {
    const gemm *g = job.g;
    int64_t threads =
        size_mul(size_mul(g->m, g->k), g->n) < SHARED_WORK ? 1 : pool_threads(job.m->pool);
    job.parts = (int)size_min(threads, job.along_k ? g->n / 2 : job.batch);
    pool_run(job.m->pool, job.parts, run_part, &job);
}

bool multiply_chosen(const machine *m, const gemm_work *w, const gemm *g) {
    int64_t runs = 0;
    for (int64_t row = m->first_row; row < m->end_row; row++)
        runs += row_is_chosen(m, row) && (row == m->first_row || !row_is_chosen(m, row - 1));
    if (runs < 2 || !gathering_pays(g->k, g->n, w->element_size)) return false;
    padded job = {m, w, g, false, 1, m->lengths, g->m, m->position, true};
    walk share = {m->first_row, m->end_row, m->first_row, m->end_row, m->position, m->first_row};
    skip_rows_of_a(&job, share, scratch_of(m->run, m->worker), room_of(m->run, m->worker));
    return true;
}

bool multiply_padded(const machine *m, const gemm_work *w, const gemm *g) {
    padded job = {m, w, g, w->padding == PADDING_IN_B, .leaves_c = w->padding == PADDING_IN_C};
    job.lengths = (const int64_t *)(const void *)address_of(m->regs, &w->lengths);
    job.batch = m->regs[w->length_count].i;
    int64_t rows = job.along_k ? g->k : g->m, full = 0;
    while (rows && full < job.batch && job.lengths[full] >= rows / job.batch) full++;
    if (!rows || full == job.batch) return false;
    run_job(job);
    return true;
}
