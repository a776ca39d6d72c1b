/* What the trainer and the datasets need of a trace, beyond the public API. */
#ifndef GYRE_TRACE_STEPS_H
#define GYRE_TRACE_STEPS_H

#include <stdatomic.h>

#include "gyre/control.h"
#include "gyre/variable.h"
#include "ops/ports.h"
#include "variables/dial.h"

/* ---- Ordered effects that use the ports of ops/ports.h. Tensors come and go as tuples. */

/* Makes the feed one of the trace and its programs, which it must outlast. This is true if it was
   not one already. */
bool trace_add_feed(gy_trace *t, feed *from);

/* Any source but an input or an exchange. `from` has been added, or is NULL for the result.

   Host calls that are traced after a SOURCE_STEP_BATCH are about that batch, and so are not made if
   it has no weight. That lasts until `trace_leave_batch`. */
gy_value trace_receive(gy_trace *t, source_kind kind, feed *from, const host_tensor *tensors,
                       int count);
void trace_leave_batch(gy_trace *t);

/* No gradient passes through an exchange. */
gy_value trace_exchange(gy_trace *t, source_kind kind, exchange_fn fn, void *site,
                        gy_value operands, const host_tensor *results, int count);

/* Ends the step that is being traced with an exchange, which decides whether it commits. */
void trace_vote(gy_trace *t, exchange_fn fn);

/* Has the step's commit make these tensors its result. */
void trace_result(gy_trace *t, gy_value tensors);

/* A bool scalar: whether the tensors have all the fixed sizes of `specs`, whose ranks they have. */
gy_value trace_have_sizes(gy_trace *t, gy_value tensors, const host_tensor *specs);

/* Gives an eager trace a place for that result, as `run_lend_result` gives one to a run. */
void trace_lend_result(gy_trace *t, step_result *result);

/* Whether an eager trace has committed any step, even if a host call has then failed it. */
bool trace_has_committed(const gy_trace *t);

/* ---- The rest */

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

/* x, with a hint that the work on it be shared along an axis i where parts.dims[i] is above 1: see
   passes/split/sizing.c. */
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

/* The same for the site of an exchange that has been traced. An eager trace has called it already
   and copied what it gave, so there `release` runs at once. */
void trace_keep_for_runs(gy_trace *t, void *user, gy_release_fn release);

#endif
