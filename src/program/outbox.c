/* The host calls of a step wait in a queue, each followed by its data. The queue may move as it
   grows, so the fields learn their addresses only when the call is made. */
#include <string.h>

#include "program/run.h"

typedef struct queued_call {
    const host_callback *callback;
    int64_t bytes;
    gy_field fields[];
} queued_call;

static bool post(outbox *box, const host_callback *callback, const gy_tensor *tensors, error *e) {
    gy_run *run = (gy_run *)box;
    int64_t bytes = queued_call_bytes(callback->count);
    for (int i = 0; i < callback->count; i++) bytes += size_aligned(tensor_bytes(&tensors[i]));
    if (!growable_reserve(&run->queue, &run->context->allocator, box->bytes + bytes, box->bytes, e))
        return false;

    queued_call *call = (queued_call *)(void *)(run->queue.data + box->bytes);
    char *data = (char *)call + queued_call_bytes(callback->count);
    call->callback = callback;
    call->bytes = bytes;
    for (int i = 0; i < callback->count; i++) {
        const gy_tensor *x = &tensors[i];
        gy_field *field = &call->fields[i];
        *field = (gy_field){callback->paths[i], {x->dtype, {x->shape.rank}}};
        int64_t size = gy_dtype_size(x->dtype);
        for (int axis = 0; axis < x->shape.rank; axis++)
            size *= field->tensor.shape.dims[axis] = x->shape.dims[axis];
        memcpy(data, x->data, (size_t)size);
        data += size_aligned(size);
    }
    box->bytes += bytes;
    return true;
}

static void make_call(queued_call *call, error *e) {
    const host_callback *callback = call->callback;
    char *data = (char *)call + queued_call_bytes(callback->count);
    for (int i = 0; i < callback->count; i++) {
        call->fields[i].tensor.data = data;
        data += size_aligned(tensor_bytes(&call->fields[i].tensor));
    }
    gy_status status = callback->fn(callback->user, call->fields, callback->count);
    if (status != GY_OK)
        error_set(e, status, "a host call stopped the program with status %d", (int)status);
}

/* A host call may draw too, so the run lets go of the random counter meanwhile. */
static bool deliver(outbox *box, error *e) {
    gy_run *run = (gy_run *)box;
    settle_all(&run->program->settlers, true);
    if (!box->bytes) return true;
    streams_pause(run);
    for (int64_t at = 0; at < box->bytes;) {
        queued_call *call = (queued_call *)(void *)(run->queue.data + at);
        make_call(call, e);
        at += call->bytes;
    }
    box->bytes = 0;
    streams_resume(run);
    return e->status == GY_OK;
}

void outbox_open(gy_run *run) { run->outbox = (outbox){post, deliver}; }
