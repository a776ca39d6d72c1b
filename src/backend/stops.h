/* What any back end makes of the slots where a call has stopped: tensors, and a message. */
#ifndef GYRE_BACKEND_STOPS_H
#define GYRE_BACKEND_STOPS_H

#include "plan/plan.h"

static inline void describe_tensor(gy_tensor *out, const slot *slots, const call_tensor *t) {
    out->dtype = t->dtype;
    out->shape.rank = t->rank;
    for (int i = 0; i < t->rank; i++) out->shape.dims[i] = slots[t->dims[i]].i;
    out->data = slots[t->base].p + t->offset;
}

static inline const gy_tensor *describe_tensors(gy_tensor *out, const slot *slots,
                                                const call_work *w) {
    for (int i = 0; i < w->count; i++) describe_tensor(&out[i], slots, &w->in[i]);
    return out;
}

/* Adds to `e` the op, the scope and the trips of the step that failed. Only a cancel stops a step
   without setting an error; this then sets one, and clears the flag. */
void explain_stop(const step *failed, const slot *slots, atomic_bool *cancel, error *e);

#endif
