/* What the trainer and the datasets need of a trace, beyond the public API. */
#ifndef GYRE_TRACE_STEPS_H
#define GYRE_TRACE_STEPS_H

#include <stdatomic.h>

#include "gyre/control.h"
#include "gyre/variable.h"
#include "variables/dial.h"

/* Runs at run time, and fills in the shape and data of each of the tensors that it was declared
   with. The data must stay as it is until the same source runs again, or the call ends. */
typedef bool (*source_fn)(void *user, gy_tensor *tensors, error *e);

typedef struct source_tensor {
    gy_dtype dtype;
    gy_shape shape;  /* GY_ANY for a size that may differ between calls */
    gy_shape bounds; /* as in gy_input_options */
} source_tensor;

/* An ordered effect that brings tensors in from the host. Returns them as a tuple.

   A source cannot be undone. One that must follow the step's transaction only looks ahead, and
   moves on when `trace_settle` tells it of the commit. */
gy_value trace_source(gy_trace *t, const source_tensor *tensors, int count, source_fn fn,
                      void *user);

/* The same for one that may wait. Before each call, a run puts its cancel flag in `*cancel`. The
   source clears the flag if it obeys it. */
gy_value trace_slow_source(gy_trace *t, const source_tensor *tensors, int count, source_fn fn,
                           void *user, atomic_bool **cancel);

/* A source that also sees `operands`, a tuple of tensors, for meeting other replicas. No gradient
   passes through it. Its results are taken to be the same on all replicas, and it is refused where
   they might not all come to it: compiling fails if it is under a branch or a loop that depends on
   an input, a source or a draw. With `may_diverge`, that is left to be found out at run time. */
typedef bool (*exchange_fn)(void *user, const gy_tensor *operands, gy_tensor *tensors, error *e);
gy_value trace_exchange(gy_trace *t, gy_value operands, const source_tensor *tensors, int count,
                        exchange_fn fn, void *user, bool may_diverge);

/* Has `allows` run as the last thing that can fail in the step that is being traced. */
void trace_veto(gy_trace *t, bool (*allows)(void *user, error *e), void *user);

/* Host calls traced from now on are dropped in a step in which `*muted` is true. NULL ends that. */
void trace_mute_calls(gy_trace *t, const bool *muted);

/* Keeps the variable alive for as long as the trace or any of its programs. */
void trace_keep_variable(gy_trace *t, gy_var *var);

/* The variable that a gradient of this name is for: one that the trace has used, if there is any,
   since that may belong to another model than the name means. Two of those fail the trace. */
gy_var *trace_variable_called(gy_trace *t, const char *name);

/* The step loop: `gy_while`, but each trip is a transaction that loads its variables, commits them
   and makes its host calls before the condition, which may be NULL, is asked again. It must stand
   outside all loops and branches, before any assignment. Messages count steps from `first`, an
   integer scalar. */
gy_value trace_steps(gy_trace *t, gy_fn condition, gy_fn step, gy_value state, gy_value limit,
                     gy_value first, void *user);

/* Has an eager trace fail with GY_CANCELLED, at a loop trip or a commit, once `*flag` is set. */
void trace_watch_cancel(gy_trace *t, const atomic_bool *flag);

/* Has `fn` run whenever a step of the trace or of its programs ends: after the commit and before
   the host calls, or after a failure or a cancel, or when an eager trace is freed. A pair of `fn`
   and `user` is noted once: this is true if that was just now. */
typedef void (*settle_fn)(void *user, bool committed);
bool trace_settle(gy_trace *t, settle_fn fn, void *user);

/* Which float variables have been read. */
typedef struct read_log {
    const struct gy_var *first;
    uint64_t wanted; /* a key, which stands for a variable's name and is never 0 */
    bool has_wanted;
} read_log;

uint64_t read_log_key(const struct gy_var *var);

/* Notes the reads from now on in `log`, which may be NULL. Returns the log that it replaces. */
read_log *trace_log_reads(gy_trace *t, read_log *log);

/* Unless the bool scalar is true, takes back what has been assigned to float variables so far in
   the current step, body or branch. */
void trace_undo_unless(gy_value condition);

/* Fails the step unless a dict of gradients, by the names of their variables, is finite. */
void trace_check_gradients(gy_value gradients);

/* x, cut into parts.dims[i] pieces along each axis i, for as many cores: see plan/tiles.c. A piece
   has ceil(size / pieces) entries, or what is left; tile k, in row-major order, is part k of a job.
 */
gy_value trace_partition(gy_value x, gy_shape parts);

/* Whether what is being traced stands right in the body of the step loop. */
bool trace_is_at_step(const gy_trace *t);

/* Calls a cell's function in the current scope, unless the trace has failed or such calls are
   nested too deeply. */
gy_value trace_call(gy_trace *t, gy_fn fn, gy_value argument, void *user);

/* Where the trainer hangs its own state; NULL at first. */
void **trace_attachment(gy_trace *t);

/* The same for the search of nn/layer_states.c. */
void **trace_layer_search(gy_trace *t);

/* Whether two handles name the very same value, and not just equal ones. It fails nothing. */
bool trace_is_same(gy_value a, gy_value b);

/* The dial's value when the step runs. The trace and its programs keep the dial alive. */
gy_value trace_read_dial(gy_trace *t, dial *d);

/* `gy_trace_is_training`, where a wrong "no" does no harm and so fails no later update. */
bool trace_is_known_to_train(const gy_trace *t);

/* For an optimizer to call as it updates weights: see `gy_trace_set_training`. */
void trace_note_update(gy_trace *t, const char *op);

/* Zeroed memory that lasts like a handle made now. NULL if the trace has failed, or fails now. */
void *trace_scratch(gy_trace *t, int64_t count, size_t size);

/* Fails the trace with that status and message. Returns poison. */
gy_value trace_raise(gy_trace *t, const error *e);

/* Calls `release` when the trace and its programs are gone, or at once if that cannot be noted. */
void trace_keep(gy_trace *t, void *user, gy_release_fn release);

/* The same for the data of a source that has been traced. An eager trace has called it already and
   copied what it gave, so there `release` runs at once. */
void trace_keep_for_runs(gy_trace *t, void *user, gy_release_fn release);

#endif
