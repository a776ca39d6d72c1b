/* Reads MNIST's IDX header: two zero bytes, a type, a rank, and a 32-bit size for each axis. The
   sizes and the elements are big-endian. */
#include "io/file.h"
#include "io/headers.h"

static const stored_array types[16] = {
    [0x8] = {'u', 1}, [0x9] = {'i', 1}, [0xB] = {'i', 2},
    [0xC] = {'i', 4}, [0xD] = {'f', 4}, [0xE] = {'f', 8},
};

bool idx_has_magic(const uint8_t magic[MAGIC_SIZE]) {
    return magic[0] == 0 && magic[1] == 0 && magic[2] < 16 && types[magic[2]].width > 0;
}

bool idx_read_header(const uint8_t magic[MAGIC_SIZE], stream *s, stored_array *out) {
    if (magic[3] > GY_MAX_RANK)
        return error_set(s->error, GY_BAD_FILE, "the array has more than %d axes", GY_MAX_RANK);
    *out = types[magic[2]];
    out->big_endian = true;
    out->shape.rank = magic[3];
    for (int64_t axis = 0; axis < out->shape.rank; axis++) {
        uint8_t size[4];
        if (!stream_read(s, size, sizeof size, "header")) return false;
        out->shape.dims[axis] = (int64_t)read_big_endian(size, sizeof size);
    }
    return true;
}
