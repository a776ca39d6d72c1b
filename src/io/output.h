/* Writes files so that a crash or a full disk loses nothing. Messages begin with the path. */
#ifndef GYRE_IO_OUTPUT_H
#define GYRE_IO_OUTPUT_H

#include "base/error.h"

typedef struct path_buffer {
    char text[4096];
} path_buffer;

/* Fails if the result is too long. */
bool path_format(path_buffer *path, error *e, const char *format, ...) PRINTF_LIKE(3, 4);

/* The folder that holds `path`, which is "." if it names none. Returns the rest of the path. */
const char *path_split(const char *path, path_buffer *folder, error *e);

/* Makes a folder and those above it, unless they exist. */
bool output_folder(const char *path, error *e);

/* Creates PREFIX.PID-N SUFFIX with the first N that is free. Returns its descriptor, or -1. */
int output_create(const char *prefix, const char *suffix, path_buffer *path, error *e);

bool output_append(int descriptor, const char *path, const void *bytes, size_t size, error *e);

/* Ends the names of the files that `output_replace` leaves behind if the process is killed. */
#define TEMPORARY_SUFFIX ".tmp"

/* Gives `path` these contents in one step, and durably. A file that is there keeps its mode, and
   its owner where that is allowed. A symbolic link stays, and leads to the new contents. */
bool output_replace(const char *path, const void *bytes, size_t size, error *e);

static inline void write_little_endian(uint8_t *bytes, int size, uint64_t value) {
    for (int i = 0; i < size; i++) bytes[i] = (uint8_t)(value >> 8 * i);
}

#endif
