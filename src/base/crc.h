/* The CRC-32 checksum that zip archives, gzip files and checkpoints use. */
#ifndef GYRE_BASE_CRC_H
#define GYRE_BASE_CRC_H

#include <stddef.h>
#include <stdint.h>

/* Extends the checksum `crc`, which is 0 for no bytes. */
uint32_t crc_add(uint32_t crc, const void *bytes, size_t size);

#endif
