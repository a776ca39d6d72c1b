/* The variable that counts a context's training steps. */
#ifndef GYRE_TRAIN_STEP_COUNT_H
#define GYRE_TRAIN_STEP_COUNT_H

#include "base/variable.h"

#define GLOBAL_STEP "global_step"

static inline gy_var *global_step_declare(gy_context *context, error *e) {
    return variable_declare(context, GLOBAL_STEP, GY_I64, GY_SCALAR,
                            GY_OPTIONS(gy_var_options, .frozen = true), true, e);
}

static inline int64_t step_of(const gy_var *global_step) {
    return *(const int64_t *)global_step->tensor.data;
}

#endif
