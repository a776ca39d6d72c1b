/* Between the statuses of public calls and callbacks, and the errors of the code in this folder. */
#ifndef GYRE_TRAIN_STATUS_H
#define GYRE_TRAIN_STATUS_H

#include <stdatomic.h>

#include "base/error.h"
#include "gyre/context.h"

/* Each returns whether `status` is GY_OK, and otherwise records it with a message. */
bool call_succeeded(gy_context *context, gy_status status, error *e);
bool callback_succeeded(gy_context *context, gy_status status, const char *callback, error *e);

/* Fails with GY_CANCELLED if the flag is set. */
bool call_goes_on(const atomic_bool *cancel, error *e);

/* Ends a public call: reports `e`, and uses up a cancel that it answers. */
gy_status call_end(gy_context *context, atomic_bool *cancel, const error *e);

#endif
