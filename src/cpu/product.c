/* Runs matrix products: finds each pair of matrices, and hands it to the kernels. */
#include "cpu/vm.h"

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
    if (may_be_masked(g) && multiply_masked(m, w, g)) return;
    w->kernels->multiply(g, m->run->gemm_scratch + (size_t)m->worker * GEMM_SCRATCH_BYTES, m->pool);
}

static void run_batches(const machine *m, const gemm_work *w) {
    const reg *r = m->regs;
    gemm first;
    describe(&first, r, w, w->rank);
    int64_t batches = first.m && first.n;
    for (int i = 0; i < w->rank - 2; i++) batches = size_mul(batches, r[w->dims[i]].i);
    for (int64_t batch = share_at(m, batches, m->first_row);
         batch < share_at(m, batches, m->end_row); batch++) {
        gemm g = first;
        int64_t left = batch;
        for (int axis = w->rank - 3; axis >= 0; left /= r[w->dims[axis--]].i)
            advance(&g, r, w, axis, left % r[w->dims[axis]].i);
        multiply(m, w, &g);
    }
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
