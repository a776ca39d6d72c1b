/* Runs matrix products: finds each pair of matrices, and hands it to the kernels. */
#include "backend/cpu/vm.h"

static inline matrix matrix_of(const reg *r, const strided *at, int rank) {
    return (matrix){address_of(r, at), r[at->strides[rank - 2]].i, r[at->strides[rank - 1]].i};
}

/* The product of the first matrices. */
static inline void describe(gemm *g, const reg *r, const gemm_work *w, int rank) {
    g->m = r[w->dims[rank - 2]].i;
    g->n = r[w->dims[rank - 1]].i;
    g->k = r[w->k].i;
    g->a = matrix_of(r, &w->a, rank);
    g->b = matrix_of(r, &w->b, rank);
    g->b_is_packed = w->packed;
    g->addend = (matrix){w->has_addend ? address_of(r, &w->addend) : NULL,
                         r[w->addend.strides[rank - 2]].i, 1};
    g->c = address_of(r, &w->c);
    g->c_row_stride = r[w->c.strides[rank - 2]].i;
}

/* Moves on by `count` entries of an axis. */
static void advance(gemm *g, const reg *r, const gemm_work *w, int axis, int64_t count) {
    int64_t bytes = count * w->element_size;
    g->a.data = (const char *)g->a.data + bytes * r[w->a.strides[axis]].i;
    if (axis < w->rank - 2) g->b.data = (const char *)g->b.data + bytes * r[w->b.strides[axis]].i;
    if (w->has_addend)
        g->addend.data = (const char *)g->addend.data + bytes * r[w->addend.strides[axis]].i;
    g->c = (char *)g->c + bytes * r[w->c.strides[axis]].i;
}

static inline void multiply(const machine *m, const gemm_work *w, const gemm *g) {
    w->kernels->multiply(g, m->run->gemm_scratch + (size_t)m->worker * GEMM_SCRATCH_BYTES, m->pool);
}

typedef struct batch_job {
    const machine *m;
    const gemm_work *w;
    gemm g; /* of the first matrices */
    int64_t first, end;
    int parts;
} batch_job;

static void multiply_batches(void *job, int part, int worker) {
    const batch_job *j = job;
    const gemm_work *w = j->w;
    const reg *r = j->m->regs;
    machine m = *j->m;
    if (j->parts > 1) m = (machine){m.run, m.regs, NULL, worker};
    int64_t count = j->end - j->first;
    for (int64_t i = count * part / j->parts; i < count * (part + 1) / j->parts; i++) {
        gemm g = j->g;
        int64_t left = j->first + i;
        for (int axis = w->rank - 3; axis >= 0; left /= r[w->dims[axis--]].i)
            advance(&g, r, w, axis, left % r[w->dims[axis]].i);
        multiply(&m, w, &g);
    }
}

/* Threads take whole products if there are enough to go round, and otherwise share each one. */
static void run_batches(const machine *m, const gemm_work *w) {
    enum { SHARED_WORK = 1 << 19 /* multiply-adds */, SETTING_UP = 1 << 10 };
    batch_job j = {m, w, .parts = 1};
    describe(&j.g, m->regs, w, w->rank);
    int64_t batches = j.g.m && j.g.n, threads = pool_threads(m->pool);
    for (int i = 0; i < w->rank - 2; i++) batches = size_mul(batches, m->regs[w->dims[i]].i);
    j.first = share_at(m, batches, m->first_row);
    j.end = share_at(m, batches, m->end_row);
    int64_t count = j.end - j.first,
            each = size_add(size_mul(size_mul(j.g.m, j.g.n), j.g.k), SETTING_UP);
    if (size_mul(count, each) >= SHARED_WORK && (count % threads == 0 || count >= 4 * threads))
        j.parts = (int)threads;
    if (j.parts > 1)
        pool_run(m->pool, j.parts, multiply_batches, &j);
    else
        multiply_batches(&j, 0, 0);
}

void run_gemm(const machine *m, const gemm_work *w) {
    if (w->rank > 2) {
        run_batches(m, w);
        return;
    }
    gemm g;
    describe(&g, m->regs, w, 2);
    if (!has_all_rows(m)) {
        int64_t first = share_at(m, g.m, m->first_row);
        advance(&g, m->regs, w, 0, first);
        g.m = share_at(m, g.m, m->end_row) - first;
    }
    if (!w->padding || !multiply_padded(m, w, &g)) multiply(m, w, &g);
}

bool run_gemm_gathered(const machine *m, const gemm_work *w) {
    if (w->rank != 2) return false;
    gemm g;
    describe(&g, m->regs, w, 2);
    return multiply_chosen(m, w, &g);
}

void run_pack(const machine *m, const gemm_work *w) {
    const reg *r = m->regs;
    w->kernels->pack(address_of(r, &w->c), matrix_of(r, &w->b, 2), r[w->k].i, r[w->dims[1]].i,
                     m->pool);
}
