/* Feeds any bytes to the npy, npz, IDX and gzip readers, and reads all that they claim to find.
   Mutation cannot keep gzip's checksum right, so each input is also gzipped here, and must then
   give the same arrays. */
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "base/map.h"
#include "io/arrays.h"
#include "io/output.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* Of all the arrays; 0 if the file is refused. */
static uint64_t digest(const uint8_t *bytes, size_t size, const gy_file_options *options) {
    error e = {GY_OK};
    arena a = {&default_allocator, &e};
    array_set set;
    bool read = arrays_parse(bytes, (int64_t)size, options, &a, &set);
    if (read != (e.status == GY_OK)) abort();
    uint64_t hash = read;
    for (int i = 0; read && i < set.fields.count; i++) {
        const gy_tensor *x = &set.fields.at[i].tensor;
        int64_t count = gy_shape_count(x->shape), width = gy_dtype_size(x->dtype);
        if (count < 0 || width == 0 || (uintptr_t)x->data % (uintptr_t)width != 0) abort();
        hash = hash_bytes(hash, x->shape.dims, (size_t)x->shape.rank * sizeof(int64_t));
        hash = hash_bytes(hash, x->data, (size_t)(count * width));
    }
    arrays_free(&set);
    arena_free(&a);
    return hash;
}

/* As one block that is not compressed, which is far quicker than starting a deflater. */
static uint8_t *gzip(const uint8_t *bytes, size_t *size) {
    static const uint8_t header[] = {0x1F, 0x8B, 8, 0, 0, 0, 0, 0, 0, 3, 1};
    uint8_t *packed = malloc(sizeof header + *size + 12);
    if (!packed) abort();
    uint8_t *block = (uint8_t *)memcpy(packed, header, sizeof header) + sizeof header;
    write_little_endian(block, 4, *size | ~*size << 16);
    memcpy(block + 4, bytes, *size);
    write_little_endian(block + 4 + *size, 8, crc32_z(0, bytes, *size) | (uint64_t)*size << 32);
    *size += sizeof header + 12;
    return packed;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    /* Gzipped, an archive counts against the limit too, so that gets more room. */
    uint64_t plain = digest(bytes, size, GY_OPTIONS(gy_file_options, .memory_limit = 1 << 20));
    if (!plain || size > UINT16_MAX || bytes[0] == 0x1F) return 0;
    (void)digest(bytes, size,
                 GY_OPTIONS(gy_file_options, .names = (const char *[]){"y", "x"}, .name_count = 2,
                            .memory_limit = 64));
    uint8_t *packed = gzip(bytes, &size);
    if (digest(packed, size, GY_OPTIONS(gy_file_options, .memory_limit = 2 << 20)) != plain)
        abort();
    free(packed);
    return 0;
}
