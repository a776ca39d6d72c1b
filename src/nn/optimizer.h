/* Defines an optimizer, which is only settings that have been checked. Nothing in it ever changes
   but the rate; its state is in variables. */
#ifndef GYRE_NN_OPTIMIZER_H
#define GYRE_NN_OPTIMIZER_H

#include "gyre/optimizer.h"
#include "variables/dial.h"

struct gy_optimizer {
    gy_context *context;
    gy_method method;
    dial *rate;
    double beta1, beta2, epsilon; /* with their defaults filled in */
    gy_optimizer_options options; /* without its pointers to the betas */
    gy_var *step;                 /* the count that it was made with; a model may have another */
    char name[];
};

/* The count of its updates for the weights that this thread is in; NULL after failing the trace. */
gy_var *optimizer_step(gy_trace *t, const gy_optimizer *optimizer);

/* A hash of its name and of all its settings except the rate. */
uint64_t optimizer_hash(const gy_optimizer *optimizer);

/* False if the trace has failed, as it does if the optimizer is NULL or of another context. */
bool optimizer_check(gy_trace *t, const char *op, const gy_optimizer *optimizer);

#endif
