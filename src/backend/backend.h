/* The seam between programs and whatever runs them. A back end is given a plan, and exchanges
   data with the host only through the `run_io` of a call and the plan's variables. It knows nothing
   of traces, programs or trainers, and they know nothing of it but this table.

   Each step of a call does this:
   1. It takes a batch from the feed. If there is none, the call ends normally.
   2. It computes, meets other replicas, and copies its host calls to the outbox and its result to
      the spare buffer.
   3. It looks at the cancel flag, which each trip of a loop also reads, and replicas then vote.
      Nothing can fail after that, and no replica stops alone.
   4. It writes the variables, moves the feeds on, switches the result's buffers and empties the
      outbox.

   After a failure, the feeds take the batch back, and the pending host calls are not made. The
   result is copied before the commit, because its sizes may change and the commit must not
   allocate. Feeds advance after every step, since a host call may save the iterator's position. */
#ifndef GYRE_BACKEND_BACKEND_H
#define GYRE_BACKEND_BACKEND_H

#include <stdatomic.h>

#include "gyre/context.h"
#include "plan/plan.h"

/* Where SEND leaves host calls, which are made only if their step commits. */
typedef struct outbox {
    /* Copies the tensors, of which there is one for each of the callback's paths. */
    bool (*post)(struct outbox *box, const host_callback *callback, const gy_tensor *tensors,
                 error *e);
    /* Makes all the calls, in order, and is false if any of them has failed. */
    bool (*deliver)(struct outbox *box, error *e);
    int64_t bytes; /* that are waiting */
} outbox;

/* All that a call can reach of the host. */
typedef struct run_io {
    const gy_tensor *inputs; /* in the plan's order; they have been checked against it */
    host_ports ports;        /* a back end clears their cancel flag when it obeys it */
    outbox *outbox;

    /* When this counter moves, the program may be out of date, so the step loop ends. */
    const atomic_ulong *setting_changes;
    unsigned long changes_seen;

    /* A call that gets to its end notes here where its results lie. They are in the run's own
       memory, and last until the next call. */
    gy_field *outputs;
    int64_t output_count;
} run_io;

typedef struct load_options {
    gy_context *context;
    bool emits;         /* the plan may become machine code */
    bool needs_emitter; /* and it is an error if it does not */
} load_options;

/* Whatever fails says why in `e`, and gives NULL or false. */
typedef struct backend {
    plan_target (*target)(const gy_context *context);

    /* Once for each program. The code may add to the plan and point into it. It never changes
       afterwards, so any number of threads may use it at once. */
    void *(*load)(plan *p, load_options options, error *e);
    void (*unload)(void *code);

    /* Once for each run, whose state this is. One thread uses it at a time. */
    void *(*open)(const void *code, error *e);
    void (*close)(void *run);

    /* Sets aside all the memory that the plan's bounds allow, and leaves the outputs in place. */
    bool (*reserve)(void *run, const run_io *io, error *e);

    /* Has the run keep that one of the plan's variables at `data`, between two of its steps. */
    void (*place)(void *run, int variable, void *data);

    /* Runs the plan to its end, or until its step loop has made that many steps or run out of
       batches. It gives the number of steps that were committed, even if it then fails. It calls
       `ports_end_step` and empties the outbox for each of those, and leaves a failed one alone. */
    int64_t (*call)(void *run, run_io *io, int64_t steps, error *e);
} backend;

extern const backend cpu_backend, cuda_backend;

#endif
