/* Copies of tensors on a GPU, in the form that DLPack 0.8 lays down. */
#include "base/context.h"
#include "device/device.h"
#include "gyre/binding.h"

/* A DLManagedTensor, followed by the sizes that it points to. */
typedef struct managed_tensor {
    char *data;
    int32_t device_type, ordinal, rank;
    uint8_t kind, bits;
    uint16_t lanes;
    int64_t *sizes, *strides;
    uint64_t offset;
    gy_context *owner;
    void (*deleter)(void *self);

    gy_shape shape;
} managed_tensor;

void gy_dlpack_free(void *managed) {
    managed_tensor *m = managed;
    if (!m) return;
    gy_context *context = m->owner;
    device_memory_free(context->device, ON_DEVICE, m->data);
    memory_free(&context->allocator, m);
    gy_context_free(context);
}

gy_status gy_dlpack_copy(gy_context *context, gy_tensor x, void **managed) {
    enum { DLPACK_CUDA = 2, SIGNED = 0, UNSIGNED = 1, FLOATING = 2, TRUTH = 6 };
    static const uint8_t kinds[] = {FLOATING, FLOATING, SIGNED, SIGNED, UNSIGNED, TRUTH};
    if (managed) *managed = NULL;
    int64_t size = gy_dtype_size(x.dtype), count = gy_shape_count(x.shape);
    if (!managed || !context || !context->device || !size || count < 0 || (count && !x.data))
        return context_fail(context, GY_INVALID,
                            "dlpack_copy: it needs a context on a GPU, a tensor with data, and a "
                            "place for the result");
    error e = {0};
    device *d = context->device;
    managed_tensor *m = memory_new(&context->allocator, sizeof *m, &e);
    if (!m) return context_report(context, &e);
    int64_t bytes = size_mul(count, size);
    *m = (managed_tensor){device_memory_new(d, ON_DEVICE, bytes, &e),
                          DLPACK_CUDA,
                          d->ordinal,
                          (int32_t)x.shape.rank,
                          kinds[x.dtype],
                          (uint8_t)(8 * size),
                          .lanes = 1,
                          .sizes = m->shape.dims,
                          .owner = context_retain(context),
                          .deleter = gy_dlpack_free,
                          .shape = x.shape};
    if (m->data && (!bytes || device_copy_in(d, m->data, x.data, bytes, &e)))
        *managed = m;
    else
        gy_dlpack_free(m);
    return context_report(context, &e);
}
