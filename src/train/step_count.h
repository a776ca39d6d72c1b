/* The variable that counts the training steps of a model, or else of a context. */
#ifndef GYRE_TRAIN_STEP_COUNT_H
#define GYRE_TRAIN_STEP_COUNT_H

#include "variables/variable.h"

#define GLOBAL_STEP "global_step"

static inline gy_var *global_step_declare(gy_context *context, error *e) {
    const gy_var_options frozen = {sizeof(gy_var_options), .frozen = true};
    declaration step = {GLOBAL_STEP, {GY_I64}, &frozen, .reuse = true, ROLE_STATE};
    return variable_declare(context, step, e);
}

static inline int64_t step_of(const gy_var *global_step) {
    return *(const int64_t *)global_step->tensor.data;
}

#endif
