/* Reads whole files, and words the failures of system calls on files. */
#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *file_path_from_root(arena *a, const char *path) {
    if (*path == '/') return arena_string(a, path);
    char here[PATH_MAX];
    if (!getcwd(here, sizeof here)) {
        file_fail(a->error, path, "find the working directory");
        return NULL;
    }
    size_t size = strlen(here) + strlen(path) + 2;
    char *whole = ARENA_NEW(a, char, size);
    if (whole) (void)snprintf(whole, size, "%s/%s", here[1] ? here : "", path);
    return whole;
}

bool file_fail(error *e, const char *path, const char *action) {
    int code = errno;
    char cause[128];
    if (strerror_r(code, cause, sizeof cause) != 0)
        return error_set(e, GY_IO_ERROR, "%s: cannot %s: error %d", path, action, code);
    return error_set(e, GY_IO_ERROR, "%s: cannot %s: %s", path, action, cause);
}

static bool read_all(int descriptor, const char *path, uint8_t *bytes, size_t size, error *e) {
    for (size_t done = 0; done < size;) {
        ssize_t got = read(descriptor, bytes + done, size - done);
        if (got == 0) return error_set(e, GY_IO_ERROR, "%s: shrank while it was being read", path);
        if (got < 0 && errno != EINTR) return file_fail(e, path, "read");
        if (got > 0) done += (size_t)got;
    }
    return true;
}

static bool load(const gy_allocator *allocator, int descriptor, const char *path, file_view *out,
                 error *e) {
    struct stat about;
    if (fstat(descriptor, &about) != 0) return file_fail(e, path, "read");
    if (!S_ISREG(about.st_mode))
        return error_set(e, GY_IO_ERROR, "%s: is %s", path,
                         S_ISDIR(about.st_mode) ? "a folder, not a file" : "not a regular file");
    if ((uint64_t)about.st_size > SIZE_MAX / 2)
        return error_set(e, GY_OUT_OF_MEMORY, "%s: is too large to be addressed", path);

    size_t size = (size_t)about.st_size;
    uint8_t *bytes = memory_new(allocator, size, e);
    if (!bytes) error_prepend(e, path);
    *out = (file_view){bytes, about.st_size};
    return bytes && read_all(descriptor, path, bytes, size, e);
}

bool file_open(const gy_allocator *allocator, const char *path, file_view *out, error *e) {
    *out = (file_view){0};
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return file_fail(e, path, "open");
    bool loaded = load(allocator, descriptor, path, out, e);
    (void)close(descriptor);
    if (!loaded) file_close(allocator, out);
    return loaded;
}

void file_close(const gy_allocator *allocator, file_view *view) {
    memory_free(allocator, (void *)view->bytes);
    *view = (file_view){0};
}
