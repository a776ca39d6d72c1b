/* A variable's insides. */
#ifndef GYRE_BASE_VARIABLE_H
#define GYRE_BASE_VARIABLE_H

#include "base/error.h"
#include "gyre/variable.h"

struct gy_var {
    gy_context *context;
    gy_tensor tensor;
    size_t bytes;
    uint64_t version; /* rises with each write, so that what is derived from it can be kept */
    bool frozen;
    bool unclaimed; /* a checkpoint made it, so the next declaration says whether it is frozen */
    bool declared_frozen; /* by some declaration, so that later ones need not freeze it again */
    double low, high;
    unsigned long last_change; /* the context's `setting_changes` after the latest of this one */
    char name[];
};

/* `gy_var_create`, but one that exists with that type and shape is accepted if `reuse` is set. */
gy_var *variable_declare(gy_context *context, const char *name, gy_dtype dtype, gy_shape shape,
                         const gy_var_options *options, bool reuse, error *e);

/* A variable that is not in the context's list, and is its maker's to free. */
gy_var *variable_new(gy_context *context, const char *name, gy_tensor type,
                     const gy_var_options *options, error *e);
void variable_free(gy_var *var);

bool variable_check_type(const gy_var *var, gy_tensor given, error *e);

static inline bool variable_is_trainable(const gy_var *var) {
    return !var->frozen && (var->tensor.dtype == GY_F32 || var->tensor.dtype == GY_F64);
}

void variables_free(gy_context *context);

/* Fills a new variable as its options say. */
bool variable_initialize(gy_var *var, const gy_var_options *options, error *e);

#endif
