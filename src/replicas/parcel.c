#include "replicas/parcel.h"

#include <string.h>

#include "data/tensor.h"

struct parcel {
    int64_t count;
    struct parcel_entry {
        int64_t dtype, offset;
        gy_shape shape;
    } entries[];
};

bool scratch_reserve(scratch *s, const gy_allocator *allocator, int64_t bytes, error *e) {
    if (s->data && bytes <= s->capacity) return true;
    int64_t capacity = size_max(bytes, size_add(s->capacity, s->capacity / 2));
    /* Zeroed, so that the gaps between tensors send nothing of this process to another. */
    char *larger = memory_zeroed(allocator, (size_t)capacity, e);
    if (!larger) return false;
    memory_free(allocator, s->data);
    *s = (scratch){larger, capacity};
    return true;
}

int64_t parcel_pack(scratch *into, const gy_allocator *allocator, const gy_tensor *tensors,
                    int64_t count, error *e) {
    int64_t offset = size_aligned((int64_t)(sizeof(parcel) + count * sizeof(struct parcel_entry)));
    int64_t size = offset;
    for (int64_t i = 0; i < count; i++)
        size = size_add(size, size_aligned(tensor_bytes(&tensors[i])));
    if (count == 0 || !scratch_reserve(into, allocator, size, e)) return 0;

    parcel *p = (parcel *)(void *)into->data;
    p->count = count;
    for (int64_t i = 0; i < count; i++) {
        const gy_tensor *x = &tensors[i];
        p->entries[i] = (struct parcel_entry){x->dtype, offset, x->shape};
        int64_t bytes = tensor_bytes(x);
        if (bytes) memmove(into->data + offset, x->data, (size_t)bytes);
        offset += size_aligned(bytes);
    }
    return size;
}

int64_t parcel_count(const parcel *p) { return p ? p->count : 0; }

gy_tensor parcel_tensor(const parcel *p, int64_t i) {
    const struct parcel_entry *entry = &p->entries[i];
    return (gy_tensor){(gy_dtype)entry->dtype, entry->shape, (char *)p + entry->offset};
}

gy_tensor bytes_as_tensor(const void *bytes, size_t size) {
    return (gy_tensor){GY_U8, GY_SHAPE((int64_t)size), (void *)bytes};
}

gy_tensor text_as_tensor(const char *text) { return bytes_as_tensor(text, strlen(text) + 1); }
