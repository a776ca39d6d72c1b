/* The minimal build compiles this in place of the files that need zlib or a dynamic loader. */
#include "base/crc.h"
#include "device/libraries.h"
#include "io/inflate.h"
#include "replicas/mpi.h"

/* Half a byte at a time, since a table of 16 is cheap enough to make on each call. */
uint32_t crc_add(uint32_t crc, const void *bytes, size_t size) {
    uint32_t table[16];
    for (uint32_t i = 0; i < 16; i++) {
        table[i] = i;
        for (int bit = 0; bit < 4; bit++)
            table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xedb88320 : 0);
    }
    crc = ~crc;
    for (size_t i = 0; i < size; i++) {
        crc ^= ((const uint8_t *)bytes)[i];
        crc = crc >> 4 ^ table[crc & 15];
        crc = crc >> 4 ^ table[crc & 15];
    }
    return ~crc;
}

static bool lacks(error *e, const char *what) {
    return error_set(e, GY_IO_ERROR, "this minimal build of Gyre cannot %s", what);
}

bool inflate_start(stream *s) { return lacks(s->error, "read compressed data"); }
void inflate_end(stream *s) { (void)s; }

int64_t inflate_some(stream *s, uint8_t *out, int64_t size) {
    (void)s, (void)out, (void)size;
    return -1;
}

bool cuda_calls_load(cuda_calls *out, error *e) {
    (void)out;
    return lacks(e, "use a GPU");
}

bool mpi_connect(gy_collectives *link, error *e) {
    (void)link;
    return lacks(e, "join the MPI job that this process is one of");
}
