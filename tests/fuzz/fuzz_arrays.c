/* Feeds any bytes to the npy, npz, IDX and gzip readers, and reads all that they claim to find. */
#include <stdlib.h>

#include "base/map.h"
#include "io/arrays.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    error e = {GY_OK};
    arena a = {&default_allocator, &e};
    array_set set;
    bool read = arrays_parse(bytes, (int64_t)size,
                             GY_OPTIONS(gy_file_options, .memory_limit = 1 << 20), &a, &set);
    if (read != (e.status == GY_OK)) abort();
    for (int i = 0; read && i < set.fields.count; i++) {
        const gy_tensor *x = &set.fields.at[i].tensor;
        int64_t count = gy_shape_count(x->shape), width = gy_dtype_size(x->dtype);
        if (count < 0 || width == 0 || (uintptr_t)x->data % (uintptr_t)width != 0) abort();
        (void)hash_bytes(0, x->data, (size_t)(count * width));
    }
    arrays_free(&set);
    arena_free(&a);
    return 0;
}
