/* What two runs of one program must not share: the position of their draws, and the states that
   RNNs keep. A run reaches a variable through a register, which is simply pointed at its own copy.
 */
#include "backend/cpu/vm.h"
#include "variables/variable.h"

static bool is_written(const plan *p, const gy_var *var) {
    FOR_EACH (instruction, i, p->code) {
        const commit_targets *targets = i->op == I_COMMITTED ? i->work : NULL;
        for (int k = 0; targets && k < targets->count; k++)
            if (targets->vars[k] == var) return true;
    }
    return false;
}

static bool is_kept_state(const plan *p, int r) {
    const gy_var *var = p->about.at[r].var;
    return var && var->is_kept_state && is_written(p, var);
}

/* Zeros say that the state has not started. */
bool streams_open(gy_run *run) {
    const plan *p = &run->program->plan;
    int64_t bytes = 0;
    for (int r = 0; r < p->registers.count; r++) {
        if (p->about.at[r].var == run->context->random_counter) run->counter_register = r;
        if (is_kept_state(p, r)) bytes += size_aligned((int64_t)p->about.at[r].var->bytes);
    }
    run->has_variables = !atomic_exchange(&run->program->states_are_taken, true);
    if (run->has_variables || !bytes) return true;
    char *at = run->states = memory_zeroed(&run->context->allocator, (size_t)bytes, &run->error);
    for (int r = 0; at && r < p->registers.count; r++) {
        if (!is_kept_state(p, r)) continue;
        run->regs[r].p = at;
        at += size_aligned((int64_t)p->about.at[r].var->bytes);
    }
    return at != NULL;
}

void streams_close(gy_run *run) {
    if (run->has_variables) atomic_store(&run->program->states_are_taken, false);
    memory_free(&run->context->allocator, run->states);
}

void streams_resume(gy_run *run) {
    if (run->counter_register)
        run->regs[run->counter_register].p = draw_lease_begin(&run->draws, run->context);
}

void streams_pause(gy_run *run) { draw_lease_end(&run->draws, run->context); }

bool streams_share(const gy_run *run, const gy_var *var) {
    if (var == run->context->random_counter) return run->draws.holds_counter;
    return !run->states || !var->is_kept_state;
}
