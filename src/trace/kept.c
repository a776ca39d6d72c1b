/* Lets tensors enter and leave an eager trace without being copied, by sharing their buffers.
   Bindings use this: see gyre/binding.h. */
#include "ir/eager.h"
#include "trace/call.h"
#include "trace/handle.h"
#include "trace/marks.h"
#include "trace/sizes.h"
#include "trace/tracer.h"

struct gy_kept {
    gy_allocator allocator;
    gy_dtype dtype;
    gy_shape shape;
    bool is_literal, is_dense;
    shared_buffer *buffer;
    void *first;
    op_layout layout;
};

static bool call_eager(call *c, const char *name, gy_trace *t) {
    if (call_on(c, name, t) && !c->g->eager) ir_fail(c->g, "only an eager trace has data");
    if (trace_failed(t)) c->failure = handle_new(t, NULL);
    return !trace_failed(t);
}

gy_value gy_borrow(gy_trace *t, gy_tensor tensor, void *user, gy_release_fn release) {
    call c;
    ir_type type = call_eager(&c, "borrow", t) ? as_host_type(t, &tensor) : (ir_type){0};
    if (type_bytes(&type) > MEMORY_MOST_BYTES) ir_fail(c.g, "no memory holds that many elements");
    if (!trace_failed(t) && (uintptr_t)tensor.data % (size_t)gy_dtype_size(type.dtype))
        ir_fail(c.g, "the data is not aligned for its type");
    if (trace_failed(t)) {
        if (release) release(user);
        return handle_new(t, NULL);
    }
    shared_buffer *b = buffer_borrow(&t->context->allocator, tensor.data, type_bytes(&type), user,
                                     release, &c.g->error);
    /* Empty data may be NULL, which a value's never is. */
    void *first = tensor.data ? tensor.data : b;
    ir_value *y = eager_constant(c.g, &type, b, first, dense_layout(&tensor.shape));
    buffer_release(b);
    return call_result(&c, y);
}

gy_status gy_keep(gy_value x, gy_kept **out) {
    call c;
    if (out) *out = NULL;
    if (!call_objects(&c, "keep", &x, 1)) return gy_trace_status(c.t);
    if (!out) ir_fail(c.g, "there is no place for the tensor");
    if (!out || !call_eager(&c, "keep", c.t)) return gy_trace_status(c.t);
    ir_value *y = as_tensor(c.t, handle_object(c.t, x));
    if (!ir_failed(c.g)) y = eager_lasting(c.g, y);
    const gy_allocator *allocator = &c.t->context->allocator;
    gy_kept *k = ir_failed(c.g) ? NULL : memory_new_small(allocator, sizeof *k, &c.g->error);
    if (!k) return gy_trace_status(c.t);
    *k = (gy_kept){.allocator = *allocator,
                   .dtype = y->type.dtype,
                   .shape = type_shape(&y->type),
                   .is_literal = gy_is_literal(x),
                   .is_dense = !y->is_strided,
                   .buffer = buffer_retain(y->buffer),
                   .first = y->data,
                   .layout = eager_layout(y)};
    *out = k;
    return GY_OK;
}

gy_value gy_kept_value(gy_trace *t, const gy_kept *kept) {
    call c;
    if (!call_eager(&c, "kept_value", t)) return c.failure;
    if (!kept) return call_result(&c, ir_fail(c.g, "the tensor is NULL"));
    c.weak = kept->is_literal;
    ir_type type = type_from_shape(kept->dtype, kept->shape);
    ir_value *x = eager_constant(c.g, &type, kept->buffer, kept->first, kept->layout);
    return call_result(&c, mark_constant(t, x));
}

gy_tensor gy_kept_tensor(const gy_kept *kept) {
    return kept ? (gy_tensor){kept->dtype, kept->shape, kept->is_dense ? kept->first : NULL}
                : (gy_tensor){GY_F32, GY_SHAPE(0), NULL};
}

void gy_kept_free(gy_kept *kept) {
    if (!kept) return;
    buffer_release(kept->buffer);
    gy_allocator allocator = kept->allocator;
    memory_free(&allocator, kept);
}
