/* Reads a whole file into memory. It is copied rather than mapped, since a mapping would end the
   process with SIGBUS if another program cut the file short. Messages begin with the path. */
#ifndef GYRE_IO_FILE_H
#define GYRE_IO_FILE_H

#include "base/memory.h"

/* Empty when zeroed. */
typedef struct file_view {
    const uint8_t *bytes; /* read-only, and aligned to MEMORY_ALIGNMENT */
    int64_t size;
} file_view;

/* Only for regular files. On failure, sets `e` and leaves `*out` empty. */
bool file_open(const gy_allocator *allocator, const char *path, file_view *out, error *e);
void file_close(const gy_allocator *allocator, file_view *view);

/* A copy of the path that means the same after the working directory has changed. NULL on failure,
   which goes to the arena's error. */
const char *file_path_from_root(arena *a, const char *path);

/* Fails with GY_IO_ERROR and "PATH: cannot ACTION: " followed by what errno says. Returns false. */
bool file_fail(error *e, const char *path, const char *action);

/* Unsigned integers of 1 to 8 bytes, at any alignment. */
static inline uint64_t read_little_endian(const uint8_t *bytes, int size) {
    uint64_t value = 0;
    for (int i = size - 1; i >= 0; i--) value = value << 8 | bytes[i];
    return value;
}

static inline uint64_t read_big_endian(const uint8_t *bytes, int size) {
    uint64_t value = 0;
    for (int i = 0; i < size; i++) value = value << 8 | bytes[i];
    return value;
}

#endif
