/* Runs matrix products: finds each pair of matrices, and hands it to the kernels. */
#include "backend/cpu/vm.h"
#include "variables/variable.h"

static inline matrix matrix_of(const slot *r, const strided *at, int rank) {
    return (matrix){address_of(r, at), r[at->strides[rank - 2]].i, r[at->strides[rank - 1]].i};
}

/* The product of the first matrices. */
static inline void describe(gemm *g, const slot *r, const product_work *w, int rank) {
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

/* Moves on by `count` entries of an axis of the batch. */
static void advance(gemm *g, const slot *r, const product_work *w, int axis, int64_t count) {
    int64_t bytes = count * (w->dtype == GY_F32 ? 4 : 8);
    g->a.data = (const char *)g->a.data + bytes * r[w->a.strides[axis]].i;
    g->b.data = (const char *)g->b.data + bytes * r[w->b.strides[axis]].i;
    if (w->has_addend)
        g->addend.data = (const char *)g->addend.data + bytes * r[w->addend.strides[axis]].i;
    g->c = (char *)g->c + bytes * r[w->c.strides[axis]].i;
}

static void multiply_batch(const machine *m, const step *s, const gemm *first, int axis) {
    const product_work *w = s->product;
    if (axis == w->rank - 2) {
        /* With few rows, the time goes into loading b. */
        int64_t work = size_mul(size_max(first->m, 2) * first->n / 2, first->k);
        code_for(m, s)->kernels->multiply(first, m->gemm_scratch, threads_for(m, work));
        return;
    }
    gemm g = *first;
    for (int64_t i = 0, count = m->slots[w->dims[axis]].i; i < count; i++) {
        if (i) advance(&g, m->slots, w, axis, 1);
        multiply_batch(m, s, &g, axis + 1);
    }
}

void run_product(const machine *m, const step *s) {
    const product_work *w = s->product;
    gemm g;
    describe(&g, m->slots, w, w->rank);
    bool is_empty = !g.m || !g.n;
    for (int axis = 0; axis < w->rank - 2; axis++)
        is_empty = is_empty || !m->slots[w->dims[axis]].i;
    if (!is_empty) multiply_batch(m, s, &g, 0);
}

void run_pack(const machine *m, const step *s) {
    enum { COST_OF_PACKING = 4 };
    const product_work *w = s->product;
    slot *r = m->slots;
    if (w->version) {
        int64_t latest = (int64_t) * (const uint64_t *)(void *)r[w->latest].p;
        if (r[w->version].i == latest) return;
        r[w->version].i = latest;
    }
    int64_t k = r[w->k].i, n = r[w->dims[1]].i;
    code_for(m, s)->kernels->pack(address_of(r, &w->c), matrix_of(r, &w->b, 2), k, n,
                                  threads_for(m, k * n * COST_OF_PACKING));
}
