/* The instructions that deal with the host: inputs and sources, outputs, and host calls. */
#include <string.h>

#include "backend/cpu/vm.h"
#include "variables/variable.h"

static void describe(gy_tensor *out, const reg *regs, const call_tensor *t) {
    out->dtype = t->dtype;
    out->shape.rank = t->rank;
    for (int i = 0; i < t->rank; i++) out->shape.dims[i] = regs[t->dims[i]].i;
    out->data = regs[t->base].p + t->offset;
}

gy_tensor call_tensor_of(const reg *regs, const call_tensor *t) {
    gy_tensor tensor = {0};
    describe(&tensor, regs, t);
    return tensor;
}

const gy_tensor *call_tensors_of(const machine *m, const call_work *w) {
    for (int i = 0; i < w->count; i++) describe(&m->run->tensors[i], m->regs, &w->in[i]);
    return m->run->tensors;
}

/* ---- Sources. `gy_run_bind` has checked an input already. */

static bool accept(const machine *m, const call_tensor *to, const struct host_tensor *spec,
                   const gy_tensor *x) {
    for (int i = 0; i < to->rank; i++) {
        int64_t size = x->shape.dims[i];
        bool open = spec->shape.dims[i] == GY_ANY;
        if (open ? size < 0 || size > source_bound(spec, i) : size != spec->shape.dims[i])
            return error_set(&m->run->error, GY_INVALID,
                             "a source gave %s, which does not fit %s or its bounds",
                             shape_name(x->shape).text, shape_name(spec->shape).text);
        if (open) m->regs[to->dims[i]].i = size;
    }
    m->regs[to->base].p =
        x->data ? x->data : (char *)m->regs; /* an empty tensor may have no data */
    return true;
}

bool run_source(const machine *m, const call_work *w, int input) {
    gy_run *run = m->run;
    const host_source *source = w->node->attrs.payload;
    if (source->name && !run->inputs[input].bound)
        return error_set(&run->error, GY_INVALID, "input \"%s\" is not bound", source->name);
    if (source->name) return accept(m, w->in, source->tensors, &run->inputs[input].tensor);
    for (int i = 0; i < source->count; i++)
        run->tensors[i] = (gy_tensor){w->in[i].dtype, source->tensors[i].shape, NULL};
    if (source->cancel) *source->cancel = run->cancel;
    for (int i = source->count; i < w->count; i++) describe(&run->tensors[i], m->regs, &w->in[i]);
    use_host_mode(run);
    bool given = source_call(source, run->tensors + source->count, run->tensors, &run->error);
    use_own_mode(run);
    if (!given) return error_set(&run->error, GY_INVALID, "a source failed");
    for (int i = 0; i < source->count; i++)
        if (!accept(m, &w->in[i], &source->tensors[i], &run->tensors[i])) return false;
    return true;
}

void note_outputs(const machine *m, const call_work *w) {
    for (int i = 0; i < w->count; i++) describe(&m->run->outputs[i].tensor, m->regs, &w->in[i]);
}

/* ---- Host calls wait in a queue, each followed by its data. The queue may move as it grows, so
   the fields learn their addresses only when the call is made. */

typedef struct queued_call {
    const host_callback *callback;
    int64_t bytes;
    gy_field fields[];
} queued_call;

static int64_t bytes_of(const reg *regs, const call_tensor *t) {
    int64_t bytes = gy_dtype_size(t->dtype);
    for (int i = 0; i < t->rank; i++) bytes = size_mul(bytes, regs[t->dims[i]].i);
    return bytes;
}

bool queue_host_call(const machine *m, const call_work *w) {
    gy_run *run = m->run;
    const host_callback *callback = w->node->attrs.payload;
    if (callback->muted && *callback->muted) return true;
    int64_t bytes = queued_call_bytes(w->count);
    for (int i = 0; i < w->count; i++) bytes += size_aligned(bytes_of(m->regs, &w->in[i]));
    if (run->queued + bytes > run->queue.capacity &&
        !buffer_grow(&run->queue, &run->context->allocator, run->queued + bytes, run->queued,
                     &run->error))
        return false;

    queued_call *call = (queued_call *)(void *)(run->queue.data + run->queued);
    char *data = (char *)call + queued_call_bytes(w->count);
    call->callback = callback;
    call->bytes = bytes;
    for (int i = 0; i < w->count; i++) {
        gy_field *field = &call->fields[i];
        field->path = callback->paths[i];
        field->tensor.shape = (gy_shape){0};
        describe(&field->tensor, m->regs, &w->in[i]);
        int64_t size = bytes_of(m->regs, &w->in[i]);
        memcpy(data, field->tensor.data, (size_t)size);
        data += size_aligned(size);
    }
    run->queued += bytes;
    return true;
}

static void make_calls(gy_run *run) {
    use_host_mode(run);
    streams_pause(run);
    for (int64_t at = 0; at < run->queued;) {
        queued_call *call = (queued_call *)(void *)(run->queue.data + at);
        const host_callback *callback = call->callback;
        char *data = (char *)call + queued_call_bytes(callback->count);
        for (int i = 0; i < callback->count; i++) {
            call->fields[i].tensor.data = data;
            data += size_aligned(tensor_bytes(&call->fields[i].tensor));
        }
        gy_status status = callback->fn(callback->user, call->fields, callback->count);
        if (status != GY_OK)
            error_set(&run->error, status, "a host call stopped the program with status %d",
                      (int)status);
        at += call->bytes;
    }
    run->queued = 0;
    streams_resume(run);
    use_own_mode(run);
}

bool finish_step(gy_run *run, const commit_targets *targets) {
    bool has_copies = run->states || run->counter_register;
    for (int i = 0; i < targets->count; i++)
        if (!has_copies || streams_share(run, targets->vars[i])) targets->vars[i]->version++;
    settle_all(&run->program->settlers, true);
    if (run->queued) make_calls(run);
    return run->error.status == GY_OK;
}
