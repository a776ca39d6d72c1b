/* A trace records a computation, to be compiled; an eager trace also performs it as it goes.

   The first error sticks to the trace. A failed op returns a poison handle and later ops do
   nothing, so model code is checked once, by `gy_compile` or `gy_trace_status`. Every function
   that takes a trace accepts NULL, and treats it as one that has failed. */
#ifndef GYRE_TRACE_H
#define GYRE_TRACE_H

#include "gyre/context.h"

typedef struct gy_trace gy_trace;

/* A handle to a value of a trace, which owns it. The zeroed handle is None. A handle made inside a
   callback of a loop or a branch ends with that callback; using it later is an error. A trace can
   have 16 million live handles. */
typedef struct gy_value {
    gy_context *context;
    uint32_t id, generation;
} gy_value;

/* The one callback type for steps, conditions, bodies, branches and cells. It runs while tracing,
   possibly more than once, and captures outer values just by using them. */
typedef gy_value (*gy_fn)(gy_trace *t, gy_value argument, void *user);

typedef enum gy_kind {
    GY_KIND_NONE = 0,
    GY_KIND_TENSOR = 1,
    GY_KIND_TUPLE = 2,
    GY_KIND_DICT = 3,
    GY_KIND_ARRAY = 4,
    GY_KIND_SLICES = 5,
    GY_KIND_VARIABLE = 6, /* from `gy_ref` */
    GY_KIND_POISON = 7,   /* also any handle that is stale, or whose trace has failed */
} gy_kind;

typedef struct gy_trace_options {
    size_t size;
    /* Evaluate each op at once, and call loop bodies once a trip. Ops use the fast kernels and the
       context's threads, but nothing is fused or hoisted. With the default allocator, the context
       keeps up to 128 MB of freed results for reuse, or less under a memory limit. */
    bool eager;
    bool training; /* `gy_trace_set_training` with GY_ON, from the start */
    /* Fail at the first op that computes a NaN, or an infinity from finite numbers. An infinity
       that an op only passes on, such as a mask, is no error, even in a softmax. Elementwise ops
       and reductions are judged element by element. Any other op, such as a product, may give
       infinities if any operand holds one. */
    bool check_numerics;
} gy_trace_options;

/* A context can have 255 traces at a time. */
GY_API gy_status gy_trace_new(gy_context *context, const gy_trace_options *options, gy_trace **out);
GY_API void gy_trace_free(gy_trace *t);

/* The status of the first error, or GY_OK. */
GY_API gy_status gy_trace_status(const gy_trace *t);

/* The first error, or "". The text lasts as long as the trace. */
GY_API const char *gy_trace_message(const gy_trace *t);

GY_API gy_context *gy_trace_context(const gy_trace *t);
GY_API bool gy_trace_is_eager(const gy_trace *t);

/* Turns training mode, which dropout and batch norm follow, on or off for what is traced from here
   on. Returns the setting before.

   Under GY_DEFAULT a step is in training mode if it updates weights: by an optimizer, or by
   assigning a variable that it took a gradient by. A step that asks for the mode before its update
   is told that it is off. If it then updates after all, that answer was wrong, and the trace fails.
   It also fails if it ends with a gradient by a trainable variable, since that may be meant for an
   update elsewhere. */
GY_API gy_switch gy_trace_set_training(gy_trace *t, gy_switch training);
GY_API bool gy_trace_is_training(const gy_trace *t);

/* Whether an update has failed the trace in that way. Tracing again with the mode on mends it. */
GY_API bool gy_trace_needs_training(const gy_trace *t);

/* Turns the option `check_numerics` on or off from here on. Returns the setting before. */
GY_API bool gy_trace_set_check_numerics(gy_trace *t, bool on);

/* Ends a step of an eager trace: stores the variables that it assigned, and then makes its host
   calls. If the trace has failed, does neither. */
GY_API gy_status gy_trace_commit(gy_trace *t);

/* Abandons a step of an eager trace: forgets its assignments, its host calls, the scopes that it
   entered and its error. Handles made before the error stay valid. In a trace that is not eager, or
   inside a loop or a branch, this is itself an error. */
GY_API gy_status gy_trace_rollback(gy_trace *t);

/* Fails the trace with GY_INVALID and a copy of `message`. Returns poison. */
GY_API gy_value gy_fail(gy_trace *t, const char *message);

/* Scopes name what is traced inside them: in messages, in the printed IR and in the paths of
   `gy_parameter`. A callback must leave each scope that it enters. */
GY_API void gy_scope_enter(gy_trace *t, const char *name);
GY_API void gy_scope_leave(gy_trace *t);

/* Literals. One keeps 64 bits, as does arithmetic on literals alone, until it meets a typed value,
   and then takes that type. A float literal never becomes an integer. ops.h says which other types
   may be mixed. */
GY_API gy_value gy_scalar(gy_trace *t, double value);
GY_API gy_value gy_int(gy_trace *t, int64_t value);
GY_API gy_value gy_bool(gy_trace *t, bool value);

/* Copies the data. */
GY_API gy_value gy_constant(gy_trace *t, gy_tensor tensor);

typedef struct gy_input_options {
    size_t size;
    gy_shape bounds; /* for `gy_run_reserve`: the most that each GY_ANY of the shape can be */
} gy_input_options;

/* A tensor that `gy_run_bind` supplies. A size may be GY_ANY, or a run-time size from `gy_dim`
   that it must equal. Only outside loops and branches, and not in an eager trace. */
GY_API gy_value gy_input(gy_trace *t, const char *name, gy_dtype dtype, gy_shape shape,
                         const gy_input_options *options);

/* Describes a tensor of an eager trace. The data is read-only, and lasts as long as the handle. */
GY_API gy_status gy_fetch(gy_value x, gy_tensor *out);

GY_API gy_kind gy_kind_of(gy_value x);

/* NULL for None, and for a handle whose trace is gone. */
GY_API gy_trace *gy_trace_of(gy_value x);

/* The element type of a tensor, an array, slices or a variable. Anything else fails the trace. */
GY_API gy_dtype gy_dtype_of(gy_value x);

/* Sizes. A size that is known while tracing is a plain number. One known only at run time is a
   negative token, which lasts like a handle. A token can stand wherever an op takes a size, an
   offset or a shape; to compute with it, go through `gy_dim_value` and `gy_dim_from`.
   Here and everywhere, a negative axis counts from the end. */
GY_API gy_shape gy_shape_of(gy_value x);
GY_API int64_t gy_dim(gy_value x, int64_t axis);

/* The size as an integer literal. */
GY_API gy_value gy_dim_value(gy_trace *t, int64_t dim);

/* An integer scalar as a size. It is an error if it is negative or, unless `bound` is GY_ANY,
   above `bound`, which `gy_run_reserve` then relies on. */
GY_API int64_t gy_dim_from(gy_value n, int64_t bound);

/* Fails the step with GY_CHECK_FAILED and `message` if any element of `condition` is false. */
GY_API void gy_check(gy_value condition, const char *message);

/* Runs at run time, and gets tensors that last until it returns. Any status but GY_OK stops the
   program, with the step already committed. */
typedef gy_status (*gy_host_fn)(void *user, const gy_field *fields, int64_t count);

/* Hands a nest of tensors to `fn` after the step's commit, each time that execution passes here,
   and in that order. `release` runs once `fn` can no longer be called, even if this call fails.

   A step makes all of its calls or, if it fails, none. Its message then shows what the last of them
   were given, in an eager trace from `gy_trace_commit` on. Each tensor is named by its path, and a
   large one shows only its first elements, its range and its count of NaN. */
GY_API void gy_host_call(gy_trace *t, gy_host_fn fn, gy_value nest, void *user,
                         gy_release_fn release);

#ifndef __cplusplus
#define GY_NONE ((gy_value){NULL, 0, 0})
#endif

#endif
