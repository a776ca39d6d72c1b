/* Runs matrix products: finds each pair of matrices, and hands it to the kernels. */
#include "cpu/vm.h"

/* Matrix number `batch` of the tensor, from `row` on. */
static matrix matrix_of(const reg *r, const gemm_work *w, const access *at, int64_t batch,
                        int64_t row) {
    matrix x = {NULL, r[at->strides[w->rank - 2]].i, r[at->strides[w->rank - 1]].i};
    int64_t skipped = row * x.row_stride;
    for (int axis = w->rank - 3; axis >= 0; axis--) {
        skipped += batch % r[w->dims[axis]].i * r[at->strides[axis]].i;
        batch /= r[w->dims[axis]].i;
    }
    x.data = address_of(r, at) + skipped * w->element_size;
    return x;
}

static inline gemm describe(const reg *r, const gemm_work *w, int64_t batch, int64_t first_row,
                            int64_t end_row) {
    matrix c = matrix_of(r, w, &w->c, batch, first_row);
    gemm g = {.m = end_row - first_row,
              .n = r[w->dims[w->rank - 1]].i,
              .k = r[w->k].i,
              .a = matrix_of(r, w, &w->a, batch, first_row),
              .b = matrix_of(r, w, &w->b, batch, 0),
              .b_is_packed = w->packed,
              .c = (void *)c.data,
              .c_row_stride = c.row_stride};
    if (w->has_addend) g.addend = matrix_of(r, w, &w->addend, batch, first_row);
    g.addend.column_stride = 1;
    return g;
}

static void multiply(const machine *m, const gemm_work *w, int64_t batch, int64_t first_row,
                     int64_t end_row) {
    gemm g = describe(m->regs, w, batch, first_row, end_row);
    if (multiply_masked(m, w, &g)) return;
    w->kernels->multiply(&g, m->run->gemm_scratch + (size_t)m->worker * GEMM_SCRATCH_BYTES,
                         m->pool);
}

void run_gemm(const machine *m, const gemm_work *w) {
    int64_t rows = m->regs[w->dims[w->rank - 2]].i, batches = 1;
    if (!rows || !m->regs[w->dims[w->rank - 1]].i) return;
    if (w->rank == 2) {
        multiply(m, w, 0, share_at(m, rows, m->first_row), share_at(m, rows, m->end_row));
        return;
    }
    for (int i = 0; i < w->rank - 2; i++) batches = size_mul(batches, m->regs[w->dims[i]].i);
    for (int64_t batch = share_at(m, batches, m->first_row);
         batch < share_at(m, batches, m->end_row); batch++)
        multiply(m, w, batch, 0, rows);
}

bool run_gemm_gathered(const machine *m, const gemm_work *w) {
    if (w->rank != 2) return false;
    gemm g = describe(m->regs, w, 0, 0, m->rows);
    return multiply_chosen(m, w, &g);
}

void run_pack(const machine *m, const gemm_work *w) {
    const reg *r = m->regs;
    w->kernels->pack(address_of(r, &w->c), matrix_of(r, w, &w->b, 0, 0), r[w->k].i, r[w->dims[1]].i,
                     m->pool);
}
