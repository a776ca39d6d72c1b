/* These functions serve a binding for another language, or a library that is built on this one. A C
   program does not need them.

   No function of Gyre is variadic, and its macros only fill in structs or call `gy_tuple` and
   `gy_dict`. In place of GY_OPTIONS, zero the struct and set its `size`. gyre.h opens with the
   rules of ownership and failure. */
#ifndef GYRE_BINDING_H
#define GYRE_BINDING_H

#include "gyre/variable.h"
#include "gyre/weights.h"

/* The source of the context's memory, which lasts as long as the context. It is NULL if the context
   is NULL, or its options were refused. */
GY_API const gy_allocator *gy_context_allocator(const gy_context *context);

/* The most bytes that the default allocator would grant now, under the memory limits of the
   process's cgroups; INT64_MAX if they have none. It reads several files, so ask seldom. */
GY_API int64_t gy_memory_room(void);

/* Makes a copy of `message` the context's latest failure. Returns `status`, or GY_INVALID if that
   is no failure. */
GY_API gy_status gy_context_fail(gy_context *context, gy_status status, const char *message);

/* Like `gy_fail`, with that status. */
GY_API gy_value gy_fail_with(gy_trace *t, gy_status status, const char *message);

/* Gives the file these contents in one step, so that a crash or a full disk loses nothing. */
GY_API gy_status gy_file_write(gy_context *context, const char *path, const void *bytes,
                               int64_t size);

/* Messages about the calls that follow will begin with `place`, such as "model.py:12", even those
   given at run time. The text is copied. Pass NULL to stop this. */
GY_API void gy_trace_locate(gy_trace *t, const char *place);

/* Ends a handle early, so that an eager trace can free what only it kept alive. This is for
   languages that collect garbage. It ignores a handle that has ended already. */
GY_API void gy_discard(gy_value x);

/* Like `gy_constant`, but an eager trace uses the data without copying it. The data must stay
   unchanged until `release` runs, which may be on any thread, and which happens even if this call
   fails. If `release` is NULL, it must stay unchanged until the trace is freed. */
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

/* Turns an f64 or i64 tensor into a literal, so that a number which is passed as an input adapts
   its type as `gy_scalar` does. Any other value comes back as it is. */
GY_API gy_value gy_literal(gy_value x);
GY_API bool gy_is_literal(gy_value x);

/* Whether the step has come to an update of weights, without being told that training mode is off.
   If that failed the trace, a binding can run the step again with the mode on. */
GY_API bool gy_trace_updates(const gy_trace *t);

/* Whether this trace is a trial: a replica's step that is traced only to see which of its numbers
   depend on the rows. A trial may fail without harm, so a binding should forget the exception that
   failed it. */
GY_API bool gy_trace_is_trial(const gy_trace *t);

/* The variables that the trace has used so far, in that order; NULL past the end. */
GY_API gy_var *gy_trace_var_at(const gy_trace *t, int64_t position);

/* Like `gy_var_find`, but it is an error if the name could mean the variables of several models, as
   weights.h describes. */
GY_API gy_status gy_var_resolve(gy_context *context, const char *name, gy_var **var);

/* Lists what `gy_var_at` would, in one call, and retains each variable, since a garbage collector
   may free some at any time. If there is no room for all, it gives only the count. It fails if a
   name could mean the variables of several models. */
GY_API gy_status gy_var_list(gy_context *context, gy_var **vars, int64_t capacity, int64_t *count);

/* The weights of the model that the variable belongs to, which are borrowed; NULL if it is loose.
 */
GY_API gy_weights *gy_var_weights(const gy_var *var);

/* Two forms of `gy_var_get` that do not make later calls on a GPU copy the variable back. The first
   has no data, and that of the second is right only until a compiled program runs. */
GY_API gy_tensor gy_var_type(const gy_var *var);
GY_API gy_tensor gy_var_peek(const gy_var *var);

/* The variable's upper or lower bounds: an f64 scalar, or the tensor that `gy_var_bound_each` got.
   The data is read-only, and lasts until the variable is bounded again. */
GY_API gy_tensor gy_var_bounds(const gy_var *var, bool upper);

/* Whether a gradient of the tensor y could reach any leaf of `wrt`. That is as for `gy_grad`, or
   None for `gy_trainable`. A binding asks this before it hands out y's numbers, since whatever is
   computed from those has no gradient. */
GY_API bool gy_depends_on(gy_value y, gy_value wrt);

/* Copies a tensor to the context's GPU, as a DLManagedTensor of DLPack. Whoever ends up with it
   calls its deleter, which is `gy_dlpack_free`, on any thread. */
GY_API gy_status gy_dlpack_copy(gy_context *context, gy_tensor x, void **managed);
GY_API void gy_dlpack_free(void *managed);

/* The reverse of `gy_ref`; NULL after failing the trace. */
GY_API gy_var *gy_var_of(gy_value ref);

#endif
