/* The check of a step's gradients, as fast as they can be read. Threads take the parts that they
   will update next. Only if this finds fault does the op's own check run, to say where. */
#include "backend/cpu/vm.h"

enum { SHARED_BYTES = 128 << 10 };

typedef struct finite_job {
    const kernel_set *kernels;
    const char *data;
    int64_t count, size;
    int parts;
    atomic_bool failed;
} finite_job;

static void check_part(void *job, int part, int worker) {
    (void)worker;
    finite_job *j = job;
    int64_t first = j->count * part / j->parts, end = j->count * (part + 1) / j->parts;
    if (!j->kernels->is_finite(end - first, j->data + first * j->size))
        atomic_store(&j->failed, true);
}

bool all_finite(const machine *m, const call_work *w) {
    for (const call_tensor *t = w->in; t < w->in + w->count; t++) {
        finite_job j = {kernels_for(m->run->context->isa, t->dtype),
                        m->slots[t->base].p + t->offset, 1, t->dtype == GY_F32 ? 4 : 8};
        for (int i = 0; i < t->rank; i++) j.count *= m->slots[t->dims[i]].i;
        if (j.count * j.size < SHARED_BYTES) {
            if (!j.kernels->is_finite(j.count, j.data)) return false;
            continue;
        }
        pool *threads = threads_for(m, j.count * j.size);
        j.parts = (int)size_min(pool_threads(threads), 2 * j.count * j.size / SHARED_BYTES);
        pool_run(threads, j.parts, check_part, &j);
        if (atomic_load(&j.failed)) return false;
    }
    return true;
}
