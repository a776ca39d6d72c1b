/* Lists and opens the members of a zip archive that lies in memory, zip64 included. */
#ifndef GYRE_IO_ZIP_ARCHIVE_H
#define GYRE_IO_ZIP_ARCHIVE_H

#include "io/stream.h"

typedef struct zip_member {
    char *name; /* without control characters */
    uint32_t crc;
    int flags, method;
    int64_t size;
    const uint8_t *stored; /* lies within the archive */
    int64_t stored_size;
} zip_member;

typedef VEC(zip_member) zip_directory;

/* Whether the first bytes are those of an archive. */
bool zip_has_magic(const uint8_t *magic);

/* The list and its names go in the arena, and errors where the arena's do. */
bool zip_list(const uint8_t *bytes, int64_t size, arena *a, zip_directory *out);

/* As `stream_open`. */
bool zip_open(const zip_member *member, const arena *a, stream *out);

/* As `stream_finish`, and checks the member's size and checksum. */
bool zip_finish(const zip_member *member, stream *s);

#endif
