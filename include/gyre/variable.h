/* Variables: named tensors that last between runs. Those of a model's layers go with the model
   (see weights.h), and the others with their context.

   A step sees its own assignments at once, and stores them all together when it ends. Runs may
   read the same variables at once, but nothing else may use one while a run or a call writes it.
   The random counter and the states that RNNs keep are exceptions: see `gy_run_new`. */
#ifndef GYRE_VARIABLE_H
#define GYRE_VARIABLE_H

#include "gyre/trace.h"

typedef struct gy_var gy_var;

/* Random values depend only on the context's seed and the variable's name. The last axis counts
   as the outputs, the one before it as the inputs, and any others multiply both. */
typedef enum gy_initializer {
    GY_INIT_DEFAULT = 0,        /* `scale` if that is set, else a layer's usual values or zeros */
    GY_INIT_UNIFORM = 1,        /* within `scale` of 0 */
    GY_INIT_NORMAL = 2,         /* with deviation `scale` */
    GY_INIT_GLOROT_UNIFORM = 3, /* variance 2 / (inputs + outputs) */
    GY_INIT_HE_NORMAL = 4,      /* variance 2 / inputs */
    GY_INIT_ORTHOGONAL = 5,     /* orthonormal rows or columns, whichever are fewer */
    GY_INIT_CONSTANT = 6,       /* `scale` everywhere, even if that is 0 */
} gy_initializer;

typedef struct gy_var_options {
    size_t size;
    gy_initializer initializer;
    double scale;     /* the constant; or a factor on random values, and then 0 means 1 */
    const void *data; /* the initial elements, copied; overrides the initializer */
    /* The first declaration that sets this also freezes a variable that exists already, while the
       other options only say how a new one starts. Later ones leave a thawed variable thawed. */
    bool frozen;
} gy_var_options;

/* The name is a path such as "encoder/bw/kernel", and must be new to the context. The context owns
   the variable, until a model takes it. `out` may be NULL. */
GY_API gy_status gy_var_create(gy_context *context, const char *name, gy_dtype dtype,
                               gy_shape shape, const gy_var_options *options, gy_var **out);

/* Returns another reference, which keeps the variable and its context alive, even after its model
   has gone. Only such references may be given to `gy_var_free`. */
GY_API gy_var *gy_var_retain(gy_var *var);
GY_API void gy_var_free(gy_var *var);

/* From now on the variable lasts only while it is retained or a program uses it. After that it
   leaves the context, and so do the optimizers' slots for it. */
GY_API void gy_var_make_temporary(gy_var *var);

/* The variable of that name, or NULL if there is none. */
GY_API gy_var *gy_var_find(gy_context *context, const char *name);

/* Lists the variables in order of name; NULL past the end. Among them is "random/counter", the
   position in the random stream. */
GY_API gy_var *gy_var_at(gy_context *context, int64_t position);

/* The text lasts as long as the variable. */
GY_API const char *gy_var_name(const gy_var *var);

/* The variable's own memory, to be read only. It stays at one address. With a GPU, it is from now
   on copied back after each call that writes it. If the GPU has failed, the data is NULL. */
GY_API gy_tensor gy_var_get(const gy_var *var);

/* Copies a tensor of the variable's type and shape. Any other is an error, and changes nothing. */
GY_API gy_status gy_var_set(gy_var *var, gy_tensor value);

/* No optimizer moves a frozen variable, and it is not among `gy_trainable`. Like a change of
   bounds, freezing and thawing count from the next step on: trainers, controllers and models trace
   again, and a program that was traced otherwise is out of date (see `gy_program_is_current`). */
GY_API void gy_var_freeze(gy_var *var, bool frozen);
GY_API bool gy_var_is_frozen(const gy_var *var);

/* Like `gy_var_is_frozen`, for a step whose work depends on the answer. Its program is out of date
   once the answer changes. */
GY_API bool gy_is_frozen(gy_trace *t, gy_var *var);

/* Sets the bounds to which `gy_update` clamps a float variable. Either end may be infinite. */
GY_API gy_status gy_var_bound(gy_var *var, double low, double high);

/* The same with bounds for each element: tensors of the variable's type, which are copied, and
   whose shapes broadcast to its own. */
GY_API gy_status gy_var_bound_each(gy_var *var, gy_tensor low, gy_tensor high);

/* The variable called `name` under the trace's scopes, made on first use. Returns NULL after
   failing the trace, as it does if the variable exists with another type or shape. */
GY_API gy_var *gy_parameter(gy_trace *t, const char *name, gy_dtype dtype, gy_shape shape,
                            const gy_var_options *options);

/* The variable's value at this point of the step. */
GY_API gy_value gy_read(gy_trace *t, gy_var *var);

/* Returns a read of the variable. No gradient passes through an assignment or an update. */
GY_API gy_value gy_assign(gy_trace *t, gy_var *var, gy_value value);

/* Adds a tensor or slices as an optimizer does: the sum is clamped to the variable's bounds. With
   slices and no bounds, the cost is that of their rows. */
GY_API void gy_update(gy_trace *t, gy_var *var, gy_value change);

/* The variable itself as a value, to take gradients with respect to. */
GY_API gy_value gy_ref(gy_trace *t, gy_var *var);

/* A dict from name to `gy_ref` of each float variable that the trace has used so far, frozen ones
   aside. */
GY_API gy_value gy_trainable(gy_trace *t);

#endif
