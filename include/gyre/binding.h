/* What a binding for another language needs, and a C program does not. */
#ifndef GYRE_BINDING_H
#define GYRE_BINDING_H

#include "gyre/variable.h"

/* Has messages about the calls that follow begin with a copy of `place`, such as "model.py:12",
   even those given at run time. NULL ends that. */
GY_API void gy_trace_locate(gy_trace *t, const char *place);

/* Ends a handle early, so that an eager trace can free what only it kept alive. This is for
   languages that collect garbage. It ignores a handle that has ended already. */
GY_API void gy_discard(gy_value x);

/* `gy_constant` without the copy, for an eager trace. The data must stay as it is until `release`
   runs, on any thread, and even if this call fails; or, if that is NULL, until the trace is freed.
 */
GY_API gy_value gy_borrow(gy_trace *t, gy_tensor tensor, void *user, gy_release_fn release);

/* A tensor of an eager trace that outlasts the trace, and even the context, though not the
   context's allocator. It shares the elements, never changes, and serves any context and thread. */
typedef struct gy_kept gy_kept;

GY_API gy_status gy_keep(gy_value x, gy_kept **out);
GY_API void gy_kept_free(gy_kept *kept);

/* The tensor as a constant of an eager trace, which does not need `kept` to last. */
GY_API gy_value gy_kept_value(gy_trace *t, const gy_kept *kept);

/* The data is read-only, and lasts as long as `kept`. It is NULL if the elements lie out of order,
   as those of a transpose do; `gy_fetch` before `gy_keep` puts them in order. */
GY_API gy_tensor gy_kept_tensor(const gy_kept *kept);

/* An f64 or i64 tensor as a literal, such as a number that is an input; any other as it is. */
GY_API gy_value gy_literal(gy_value x);
GY_API bool gy_is_literal(gy_value x);

/* Whether the step has come to an update of weights, without being told that training mode is off.
   If that failed the trace, a binding can run the step again with the mode on. */
GY_API bool gy_trace_updates(const gy_trace *t);

/* Whether a replica's step is traced only to see which of its numbers depend on the rows. Such a
   trace may fail without harm, so a binding forgets the exception that failed it. */
GY_API bool gy_trace_is_trial(const gy_trace *t);

/* The variables that the trace has used so far, in that order; NULL past the end. */
GY_API gy_var *gy_trace_var_at(const gy_trace *t, int64_t position);

/* `gy_var_find`, but a name that is unsure, as weights.h describes, is an error. */
GY_API gy_status gy_var_resolve(gy_context *context, const char *name, gy_var **var);

/* What `gy_var_at` lists, all at once and each retained, since a collector may free some at any
   time. Gives only the count if there is no room for all. Fails if names are unsure. */
GY_API gy_status gy_var_list(gy_context *context, gy_var **vars, int64_t capacity, int64_t *count);

/* Whether a gradient of the tensor y could reach any leaf of `wrt`, which is as for `gy_grad`. A
   binding asks before it hands out y's numbers, since what is computed from those has no gradient.
   None stands for `gy_trainable`. */
GY_API bool gy_depends_on(gy_value y, gy_value wrt);

/* The reverse of `gy_ref`; NULL after failing the trace. */
GY_API gy_var *gy_var_of(gy_value ref);

#endif
