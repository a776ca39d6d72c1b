/* A run's insides: the host's side of the seam. */
#ifndef GYRE_PROGRAM_RUN_H
#define GYRE_PROGRAM_RUN_H

#include "base/growable.h"
#include "program/program.h"
#include "program/steering.h"
#include "variables/draws.h"

typedef struct bound_input {
    bool is_bound;
    growable copy; /* of one of the run's own results */
} bound_input;

typedef struct address_range {
    uintptr_t begin, end;
} address_range;

struct gy_run {
    outbox outbox; /* first, so that its functions can find the run */
    growable queue;

    gy_program *program;
    gy_context *context;
    void *state; /* the back end's */
    run_io io;
    error error;
    bool is_running;
    atomic_bool own_cancel;

    gy_tensor *inputs;
    bound_input *bindings;
    /* These two keep the binding of many inputs from taking quadratic time. */
    int next_input;            /* the one after the latest to be bound */
    address_range output_span; /* around the latest outputs; empty until a binding needs it */

    draw_lease draws;
    int counter;        /* among the plan's variables, or -1 if the program does not draw */
    bool has_variables; /* for its kept states; any other run has them in `states` */
    char *states;
    gy_publisher *publisher; /* or NULL */
};

/* Makes a failure of the run the context's latest too, and gives its status. */
static inline gy_status run_report(gy_run *run) {
    return run->error.status ? context_report(run->context, &run->error) : GY_OK;
}

/* The run's own error belongs to the call in progress, so only the context hears of this. */
static inline bool run_is_idle(gy_run *run) {
    if (run && run->is_running)
        context_fail(run->context, GY_INVALID, "a run cannot be used from inside its own call");
    return run && !run->is_running;
}

/* Those of the following that give a bool fail into the run's error. */

/* ---- binding.c */

bool inputs_reserve(gy_run *run);

/* ---- outbox.c */

void outbox_open(gy_run *run);

/* Forgets the calls of a step that has failed, after showing them in the run's error. */
void outbox_drop(gy_run *run);

/* ---- publishing.c */

/* Before a call of a run that has a publisher. */
void take_newest_weights(gy_run *run);

/* ---- streams.c */

bool streams_open(gy_run *run);
void streams_close(gy_run *run);

/* Around the time in which the run may draw. */
static inline void streams_resume(gy_run *run) {
    if (run->counter < 0) return;
    void *counter = draw_lease_begin(&run->draws, run->context);
    run->program->backend->place(run->state, run->counter, counter);
}

static inline void streams_pause(gy_run *run) {
    if (run->counter >= 0) draw_lease_end(&run->draws, run->context);
}

#endif
