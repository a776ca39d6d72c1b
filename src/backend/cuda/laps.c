/* Brings the times that a kernel has taken of its steps into the context's profile. */
#include "backend/cuda/call_forms.h"
#include "backend/cuda/launches.h"
#include "backend/profiling.h"
#include "base/context.h"

bool laps_attach(cuda_code *code, arena *a) {
    profile *p = code->context->profile;
    code->lines = ARENA_NEW(a, profile_line *, code->plan->steps.count);
    if (!code->lines) return false;
    FOR_EACH (step *, s, code->plan->steps)
        if (has_lap(*s))
            code->lines[(*s)->number] =
                is_tensor_work(*s) ? profile_line_of(p, *s, a->error)
                                   : profile_line_for(p, "exchanges with the host", a->error);
    return profile_loops(p, code->plan, a->error);
}

/* The arithmetic is left out, since the first thread sees only its own team's. */
void laps_collect(cuda_run *run) {
    const cuda_code *code = run->code;
    if (!growable_reserve(&run->copies, &code->context->allocator, lap_bytes(code), 0,
                          run->error) ||
        !device_copy_out(run->device, run->copies.data, (char *)run->arguments->launched.laps,
                         lap_bytes(code), run->error))
        return;
    const lap *laps = (void *)run->copies.data;
    for (int i = 0; i < code->plan->steps.count; i++) {
        if (!code->lines[i]) continue;
        atomic_fetch_add(&code->lines[i]->calls, (int64_t)laps[i].calls);
        atomic_fetch_add(&code->lines[i]->nanoseconds, (int64_t)laps[i].nanoseconds);
    }
}
