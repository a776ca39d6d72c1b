#include "train/status.h"

#include "base/context.h"

bool call_succeeded(gy_context *context, gy_status status, error *e) {
    return status == GY_OK || error_set(e, status, "%s", gy_context_message(context));
}

bool callback_succeeded(gy_context *context, gy_status status, const char *callback, error *e) {
    if (status == GY_OK || e->status != GY_OK) return status == GY_OK;
    error_set(e, status, "%s %s", callback, status == GY_CANCELLED ? "cancelled" : "failed");
    /* Most callbacks just pass on the status of a call to the library. */
    if (status != GY_CANCELLED && context->last.status == status)
        error_append(e, ": %s", gy_context_message(context));
    return false;
}

bool call_goes_on(const atomic_bool *cancel, error *e) {
    return !atomic_load(cancel) || error_set(e, GY_CANCELLED, "cancelled");
}

gy_status call_end(gy_context *context, atomic_bool *cancel, const error *e) {
    if (e->status == GY_CANCELLED) atomic_store(cancel, false);
    return context_report(context, e);
}
