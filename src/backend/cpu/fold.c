/* Runs the nests that reduce an axis. */
#include "backend/cpu/vm.h"

typedef struct fold_job {
    const reg *regs;
    const nest *n;
    int parts;
} fold_job;

static void fold_range(const reg *r, const nest *n, int64_t first, int64_t end) {
    int64_t length = r[n->dims[1]].i, inner = r[n->dims[2]].i;
    int64_t skipped = first * inner * gy_dtype_size(n->terms->dtype);
    if (inner)
        n->code->fold(end - first, length, inner, address_of(r, &nest_stores(n)->at) + skipped,
                      address_of(r, &n->terms->at) + skipped * length);
}

static void fold_part(void *job, int part, int worker) {
    (void)worker;
    const fold_job *j = job;
    int64_t outer = j->regs[j->n->dims[0]].i;
    fold_range(j->regs, j->n, outer * part / j->parts, outer * (part + 1) / j->parts);
}

void run_fold(const machine *m, const nest *n) {
    const reg *r = m->regs;
    int64_t outer = r[n->dims[0]].i;
    int64_t work = size_mul(size_mul(outer, r[n->dims[1]].i), r[n->dims[2]].i);
    fold_job j = {
        r, n, work < SHARED_NEST || m->lengths ? 1 : (int)size_min(pool_threads(m->pool), outer)};
    if (j.parts > 1)
        pool_run(m->pool, j.parts, fold_part, &j);
    else
        fold_range(r, n, share_at(m, outer, m->first_row), share_at(m, outer, m->end_row));
}
