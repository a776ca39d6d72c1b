/* What goes in with a launch: a table of the inputs' offsets, their records, the last result, and a
   copy of each variable that travels. Those are the smallest, and any that the run keeps in a place
   of its own. The others stay on the device; see variables/mirror.h. */
#include <string.h>

#include "backend/cuda/launches.h"
#include "variables/variable.h"

static bool travels(const cuda_run *run, int i) {
    const gy_var *var = run->code->plan->variables.at[i].var;
    return var->bytes <= TRAVELLING_BYTES || run->places[i] != var->tensor.data;
}

static int64_t pack_variables(cuda_run *run, int64_t at, bool writes) {
    const plan *p = run->code->plan;
    run->travellers = at;
    for (int i = 0; i < p->variables.count; i++) {
        gy_var *var = p->variables.at[i].var;
        if (writes)
            run->arguments->variables[i] =
                travels(run, i) ? run->inputs.data + at : mirror_refresh(var, run->error);
        if (!travels(run, i)) continue;
        if (writes) memcpy(run->staging.data + at, run->places[i], var->bytes);
        at += record_aligned((int64_t)var->bytes);
    }
    return at;
}

int64_t pack_inputs(cuda_run *run, bool writes) {
    const plan *p = run->code->plan;
    char *staged = run->staging.data;
    int64_t at = record_aligned(p->inputs.count * (int64_t)sizeof(int64_t));
    for (int i = 0; i < p->inputs.count; at += record_size(&run->io->inputs[i++], 1)) {
        if (!writes) continue;
        ((int64_t *)(void *)staged)[i] = at;
        record_write(staged + at, &run->io->inputs[i], 1);
    }
    const host_source *result = run->code->result;
    if (result && ports_receive(&run->io->ports, result, run->tensors, run->error)) {
        if (writes) record_write(staged + at, run->tensors, result->count);
        if (writes) run->arguments->launched.result = run->inputs.data + at;
        at += record_size(run->tensors, result->count);
    }
    return pack_variables(run, at, writes);
}

void fetch_travellers(cuda_run *run) {
    const plan *p = run->code->plan;
    int64_t first = run->travellers, bytes = pack_variables(run, first, false) - first;
    bool is_fetched = false;
    for (int i = 0; i < p->variables.count; i++) {
        if (!travels(run, i) || !p->variables.at[i].is_written) continue;
        if (!is_fetched && !device_copy_out(run->device, run->staging.data + first,
                                            run->inputs.data + first, bytes, run->error))
            return;
        is_fetched = true;
        memcpy(run->places[i],
               run->staging.data + (run->arguments->variables[i] - run->inputs.data),
               p->variables.at[i].var->bytes);
    }
}

void fetch_watched(cuda_run *run) {
    FOR_EACH (plan_variable, used, run->code->plan->variables)
        if (used->is_written && atomic_load(&used->var->mirror.is_watched))
            variable_value(used->var, run->error);
}
