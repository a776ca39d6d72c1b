/* What two runs of one program must not share: the position of their draws, and the states that
   RNNs keep. A run that cannot have such a variable itself has the back end use a copy. */
#include "program/run.h"
#include "variables/variable.h"

static int64_t room_for_state(const plan_variable *v) {
    return v->is_written && v->var->is_kept_state ? size_aligned((int64_t)v->var->bytes) : 0;
}

/* Zeros say that the state has not started. */
bool streams_open(gy_run *run) {
    const plan *p = &run->program->plan;
    int64_t bytes = 0;
    run->counter = -1;
    for (int i = 0; i < p->variables.count; i++) {
        if (p->variables.at[i].var == run->context->random_counter) run->counter = i;
        bytes += room_for_state(&p->variables.at[i]);
    }
    run->has_variables = !atomic_exchange(&run->program->states_are_taken, true);
    if (run->has_variables || !bytes) return true;
    char *at = run->states = memory_zeroed(&run->context->allocator, (size_t)bytes, &run->error);
    for (int i = 0; at && i < p->variables.count; i++) {
        int64_t room = room_for_state(&p->variables.at[i]);
        if (room) run->program->backend->place(run->state, i, at);
        at += room;
    }
    return at != NULL;
}

void streams_close(gy_run *run) {
    if (run->has_variables) atomic_store(&run->program->states_are_taken, false);
    memory_free(&run->context->allocator, run->states);
}
