/* Makes folders and writes files. To replace a file, this writes and syncs a temporary one beside
   it and then renames that, so the path always holds either the old contents or the new.

   The temporary file is called PATH.PID-N.tmp, and the folder is synced after the renaming. Another
   hard link to the old file keeps the old contents. */
#define _GNU_SOURCE /* for sync_file_range */

#include "io/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/file.h"

bool path_format(path_buffer *path, error *e, const char *format, ...) {
    va_list args;
    va_start(args, format);
    int length = vsnprintf(path->text, sizeof path->text, format, args);
    va_end(args);
    return (size_t)length < sizeof path->text ||
           error_set(e, GY_INVALID, "%.64s...: a path can have at most %zu bytes", path->text,
                     sizeof path->text - 1);
}

const char *path_split(const char *path, path_buffer *folder, error *e) {
    if (!path_format(folder, e, "%s", path)) return NULL;
    char *slash = strrchr(folder->text, '/');
    if (!slash) return path_format(folder, e, ".") ? path : NULL;
    slash[slash == folder->text] = '\0';
    return path + (slash - folder->text) + 1;
}

static bool make_folder(const char *path, error *e) {
    struct stat about;
    if (stat(path, &about) == 0)
        return S_ISDIR(about.st_mode) || error_set(e, GY_IO_ERROR, "%s: is not a folder", path);
    return mkdir(path, 0777) == 0 || errno == EEXIST || file_fail(e, path, "make this folder");
}

bool output_folder(const char *path, error *e) {
    path_buffer above;
    if (!*path) return error_set(e, GY_INVALID, "the path of a folder cannot be empty");
    if (!path_format(&above, e, "%s", path)) return false;
    for (char *slash = above.text; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (!make_folder(above.text, e)) return false;
    }
    return make_folder(path, e);
}

int output_create(const char *prefix, const char *suffix, path_buffer *path, error *e) {
    for (int n = 0; path_format(path, e, "%s.%ld-%04d%s", prefix, (long)getpid(), n, suffix); n++) {
        int descriptor = open(path->text, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666);
        if (descriptor >= 0) return descriptor;
        if (errno == EEXIST || errno == EINTR) continue;
        file_fail(e, prefix, "create");
        break;
    }
    return -1;
}

bool output_append(int descriptor, const char *path, const void *bytes, size_t size, error *e) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(descriptor, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR) return file_fail(e, path, "write");
        if (written > 0) done += (size_t)written;
    }
    return true;
}

/* Some file systems cannot sync, and say so with EINVAL. */
static bool sync_descriptor(int descriptor, const char *path, error *e) {
    while (fsync(descriptor) != 0 && errno != EINVAL)
        if (errno != EINTR) return file_fail(e, path, "sync");
    return true;
}

/* A rename lasts through a power cut only once its folder is synced. */
static bool sync_folder_of(const char *path, error *e) {
    path_buffer folder;
    if (!path_split(path, &folder, e)) return false;
    int descriptor = open(folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) return errno == EACCES || file_fail(e, folder.text, "sync");
    bool synced = sync_descriptor(descriptor, folder.text, e);
    (void)close(descriptor);
    return synced;
}

/* Where the symbolic links at `path` lead, even if there is no file yet. */
static bool follow_links(const char *path, path_buffer *file, error *e) {
    enum { MOST_LINKS = 40 };
    if (!path_format(file, e, "%s", path)) return false;
    for (int i = 0; i < MOST_LINKS; i++) {
        path_buffer target, folder;
        ssize_t length = readlink(file->text, target.text, sizeof target.text - 1);
        if (length < 0) return true;
        target.text[length] = '\0';
        if (!path_split(file->text, &folder, e) ||
            !(target.text[0] == '/' ? path_format(file, e, "%s", target.text)
                                    : path_format(file, e, "%s/%s", folder.text, target.text)))
            return false;
    }
    errno = ELOOP;
    return file_fail(e, path, "write");
}

/* Only root can give a file away, and some file systems have no modes, so these may well fail. */
static void copy_access(int descriptor, const struct stat *old) {
    (void)(fchown(descriptor, old->st_uid, old->st_gid) &&
           fchown(descriptor, (uid_t)-1, old->st_gid));
    (void)fchmod(descriptor, old->st_mode & 07777);
}

/* The disk can write each piece while the next is being copied, which shortens the final sync. */
static bool write_synced(int descriptor, const char *path, const char *bytes, size_t size,
                         error *e) {
    const size_t piece = (size_t)4 << 20;
    for (; size > piece; bytes += piece, size -= piece) {
        if (!output_append(descriptor, path, bytes, piece, e)) return false;
#ifdef SYNC_FILE_RANGE_WRITE
        (void)sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE); /* fsync reports faults */
#endif
    }
    return output_append(descriptor, path, bytes, size, e) && sync_descriptor(descriptor, path, e);
}

bool output_replace(const char *path, const void *bytes, size_t size, error *e) {
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return error_set(e, GY_IO_ERROR, "%s: exists, and is not a regular file", path);
    path_buffer file, temporary;
    if (!follow_links(path, &file, e)) return false;
    int descriptor = output_create(file.text, TEMPORARY_SUFFIX, &temporary, e);
    if (descriptor < 0) return false;
    if (exists) copy_access(descriptor, &old);
    bool written = write_synced(descriptor, path, bytes, size, e);
    if (close(descriptor) != 0 && errno != EINTR) written = file_fail(e, path, "write");
    if (written && rename(temporary.text, file.text) != 0) written = file_fail(e, path, "replace");
    if (!written) (void)unlink(temporary.text);
    return written && sync_folder_of(file.text, e);
}
