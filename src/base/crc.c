/* Computes the CRC-32 with zlib, which is several times as fast as a plain loop. */
#include "base/crc.h"

#include <zlib.h>

uint32_t crc_add(uint32_t crc, const void *bytes, size_t size) {
    return size ? (uint32_t)crc32_z(crc, bytes, size) : crc; /* NULL would start it anew */
}
