/* The host calls of a step wait in a queue, each followed by its data. */
#include "program/run.h"
#include "trace/unmade_calls.h"

typedef struct queued_call {
    const host_callback *callback;
    int64_t bytes;
    gy_field fields[];
} queued_call;

static char *data_of(queued_call *call) {
    return (char *)call + queued_call_bytes(call->callback->count);
}

static queued_call *call_at(const gy_run *run, int64_t offset) {
    return (queued_call *)(void *)(run->queue.data + offset);
}

/* The queue moves as it grows, and the fields in it must then be pointed at their data again. */
static bool grow(gy_run *run, int64_t bytes, error *e) {
    int64_t used = run->outbox.bytes;
    if (!growable_grow(&run->queue, &run->context->allocator, bytes, used, e)) return false;
    for (int64_t at = 0; at < used; at += call_at(run, at)->bytes) {
        queued_call *call = call_at(run, at);
        char *data = data_of(call);
        for (int i = 0; i < call->callback->count; i++) {
            call->fields[i].tensor.data = data;
            data += copies_size(&call->fields[i].tensor, 1);
        }
    }
    return true;
}

static bool post(outbox *box, const host_callback *callback, const gy_tensor *tensors, error *e) {
    gy_run *run = (gy_run *)box;
    int64_t bytes = queued_call_bytes(callback->count) + copies_size(tensors, callback->count);
    if (box->bytes + bytes > run->queue.capacity && !grow(run, box->bytes + bytes, e)) return false;
    queued_call *call = call_at(run, box->bytes);
    call->callback = callback;
    call->bytes = bytes;
    for (int i = 0; i < callback->count; i++) call->fields[i].path = callback->paths[i];
    copies_make(call->fields, data_of(call), tensors, callback->count);
    box->bytes += bytes;
    return true;
}

/* A user's host call may draw too, so the run lets go of the random counter meanwhile. */
static bool deliver(outbox *box, error *e) {
    gy_run *run = (gy_run *)box;
    for (int64_t at = 0; at < box->bytes; at += call_at(run, at)->bytes) {
        const queued_call *call = call_at(run, at);
        const host_callback *callback = call->callback;
        if (callback->shown_as) streams_pause(run);
        host_call_succeeded(callback->fn(callback->user, call->fields, callback->count), e);
        if (callback->shown_as) streams_resume(run);
    }
    box->bytes = 0;
    return e->status == GY_OK;
}

void outbox_drop(gy_run *run) {
    unmade_calls u = {0};
    int64_t bytes = run->outbox.bytes;
    for (int64_t at = 0; at < bytes; at += call_at(run, at)->bytes)
        u.left += call_at(run, at)->callback->shown_as != NULL;
    for (int64_t at = 0; at < bytes; at += call_at(run, at)->bytes) {
        const host_callback *callback = call_at(run, at)->callback;
        if (callback->shown_as)
            unmade_calls_add(&u, callback->shown_as, call_at(run, at)->fields, callback->count);
    }
    unmade_calls_show(&u, &run->error);
    run->outbox.bytes = 0;
}

void outbox_open(gy_run *run) { run->outbox = (outbox){post, deliver}; }
