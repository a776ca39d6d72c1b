/* What the virtual machine asks of host.c, which is its only way to the host. */
#ifndef GYRE_BACKEND_CPU_HOST_H
#define GYRE_BACKEND_CPU_HOST_H

#include "backend/backend.h"
#include "base/cpu.h"

struct cpu_run;

/* The host's side of a run. */
typedef struct host_side {
    /* For each of the plan's variables, the version that a commit raises. It is NULL if the plan
       does not write the variable, or if the run writes a copy instead. */
    uint64_t **versions;
    int variable_count;

    /* The call in progress. */
    run_io *io;
    int64_t steps, committed;
    bool has_ended; /* early but in good order, so that stopping is no failure */
    cpu_float_mode host_mode, own_mode;
} host_side;

/* The second is harmless on a zeroed run, or after the first has failed. */
bool host_open(struct cpu_run *run, error *e);
void host_close(struct cpu_run *run);

/* The back end's `place`. */
void host_place(void *state, int variable, void *data);

/* Around a call. The second gives the number of steps that were committed. */
void host_begin(struct cpu_run *run, run_io *io, int64_t steps, error *e);
int64_t host_end(struct cpu_run *run);

/* Each of these does the step of its name, and is false if the call is to stop there. */
bool host_receive(struct cpu_run *run, const call_work *w, int input);
bool host_send(struct cpu_run *run, const call_work *w);
bool host_exchange(struct cpu_run *run, const call_work *w);
bool host_output(struct cpu_run *run, const call_work *w);
bool host_committed(struct cpu_run *run, const commit_targets *targets);

#endif
