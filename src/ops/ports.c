#include "ops/ports.h"

#include <string.h>

#include "ir/type.h"

/* ---- Copies of tensors */

int64_t copies_size(const gy_tensor *tensors, int count) {
    int64_t size = 0;
    for (int i = 0; i < count; i++) size += size_aligned((int64_t)bytes_in_memory(&tensors[i]));
    return size;
}

void copies_make(gy_field *fields, char *data, const gy_tensor *tensors, int count) {
    for (int i = 0; i < count; i++) {
        const gy_tensor *x = &tensors[i];
        gy_tensor *copy = &fields[i].tensor;
        copy->dtype = x->dtype;
        copy->shape = (gy_shape){x->shape.rank};
        for (int64_t axis = 0; axis < x->shape.rank; axis++)
            copy->shape.dims[axis] = x->shape.dims[axis];
        copy->data = data;
        size_t bytes = bytes_in_memory(x);
        if (bytes) memcpy(data, x->data, bytes);
        data += size_aligned((int64_t)bytes);
    }
}

/* ---- The result */

bool result_offer(step_result *r, const gy_tensor *tensors, int count, error *e) {
    growable *block = &r->blocks[!r->last];
    int64_t head = size_aligned(count * (int64_t)sizeof(gy_field));
    if (!growable_reserve(block, r->allocator, head + copies_size(tensors, count), 0, e))
        return false;
    copies_make((gy_field *)(void *)block->data, block->data + head, tensors, count);
    r->has_next = true;
    return true;
}

void result_free(step_result *r) {
    memory_free(r->allocator, r->blocks[0].data);
    memory_free(r->allocator, r->blocks[1].data);
}

/* ---- The ports */

bool source_refuse(const host_tensor *t, const gy_tensor *x, error *e) {
    return error_set(e, GY_INVALID, "a source gave %s, which does not fit %s or its bounds",
                     shape_name(x->shape).text, shape_name(t->shape).text);
}

static bool take_batch(const host_ports *ports, const host_source *s, gy_tensor *tensors,
                       error *e) {
    feed *f = ports->feeds.at[s->feed];
    if (f->take(f, s->place, ports->cancel, tensors, e)) return true;
    return s->kind == SOURCE_BATCH &&
           error_set(e, GY_END_OF_DATA, "the iterator has no element left");
}

static bool has_batch(const host_ports *ports, const host_source *s, gy_tensor *answer, error *e) {
    static const bool truth[] = {false, true};
    feed *f = ports->feeds.at[s->feed];
    bool found;
    if (!f->peek(f, ports->cancel, &found, e)) return false;
    *answer = (gy_tensor){GY_BOOL, .data = (void *)&truth[found]};
    return true;
}

bool ports_receive(const host_ports *ports, const host_source *s, gy_tensor *tensors, error *e) {
    if (s->kind == SOURCE_STEP_BATCH || s->kind == SOURCE_BATCH)
        return take_batch(ports, s, tensors, e);
    if (s->kind == SOURCE_HAS_BATCH) return has_batch(ports, s, tensors, e);
    for (int i = 0; i < s->count; i++)
        tensors[i] = s->exchange ? (gy_tensor){s->tensors[i].dtype, s->tensors[i].shape}
                                 : result_fields(ports->result)[i].tensor;
    return !s->exchange || s->exchange(s->site, ports->exchange, tensors + s->count, tensors, e);
}

bool host_call_succeeded(gy_status status, error *e) {
    return status == GY_OK ||
           error_set(e, status, "a host call stopped the program with status %d", (int)status);
}
