/* An entry is a file with the setting and the text, each with its NUL, then the cubin, and then a
   checksum of the cubin. Its name is a hash of the first two, but a hit compares them in full. */
#include "device/cubin_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/crc.h"
#include "base/map.h"

typedef struct path {
    char text[PATH_MAX];
} path;

/* Makes the folder, and is false unless it is the user's alone: its files are code that will run.
 */
static bool open_folder(path *out) {
    const char *caches = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    bool is_given = caches && *caches == '/';
    if (!is_given && (!home || *home != '/')) return false;
    const char *const parts[] = {"", "/gyre", "/gyre/cuda"};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        int length = snprintf(out->text, sizeof out->text, "%s%s%s", is_given ? caches : home,
                              is_given ? "" : "/.cache", parts[i]);
        if (length > PATH_MAX - NAME_MAX - 2) return false;
        (void)mkdir(out->text, 0700);
    }
    struct stat about;
    return lstat(out->text, &about) == 0 && S_ISDIR(about.st_mode) && about.st_uid == geteuid() &&
           !(about.st_mode & 077);
}

static path path_in(path folder, const char *name) {
    size_t length = strlen(folder.text);
    (void)snprintf(folder.text + length, sizeof folder.text - length, "/%s", name);
    return folder;
}

static path entry_in(const path *folder, const char *setting, const char *text) {
    char name[32];
    (void)snprintf(name, sizeof name, "%016" PRIx64 ".kernel",
                   hash_bytes(hash_bytes(0, setting, strlen(setting)), text, strlen(text)));
    return path_in(*folder, name);
}

cubin cubin_cache_find(const char *setting, const char *text, arena *a) {
    path folder;
    FILE *file = open_folder(&folder) ? fopen(entry_in(&folder, setting, text).text, "rbe") : NULL;
    if (!file) return (cubin){0};
    size_t first = strlen(setting) + 1, key = first + strlen(text) + 1;
    uint32_t checksum;
    struct stat about;
    cubin found = {0};
    if (fstat(fileno(file), &about) == 0 && about.st_size > (off_t)(key + sizeof checksum) &&
        about.st_size <= CUBIN_CACHE_BYTES) {
        size_t size = (size_t)about.st_size - key - sizeof checksum;
        char *head = arena_new(a, key, 1), *bytes = arena_new(a, size, 1);
        if (head && bytes && fread(head, key, 1, file) && fread(bytes, size, 1, file) &&
            fread(&checksum, sizeof checksum, 1, file) && memcmp(head, setting, first) == 0 &&
            memcmp(head + first, text, key - first) == 0 && checksum == crc_add(0, bytes, size))
            found = (cubin){bytes, size};
    }
    if (found.bytes) (void)futimens(fileno(file), NULL);
    (void)fclose(file);
    return found;
}

/* Deletes the oldest file if all are too large together, and says whether it did. */
static bool evict_one(const path *folder) {
    DIR *listing = opendir(folder->text);
    if (!listing) return false;
    path oldest = {""};
    time_t oldest_time = 0;
    int64_t bytes = 0;
    /* cppcheck-suppress readdirCalled ; no other thread has this listing */
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct stat about;
        if (fstatat(dirfd(listing), entry->d_name, &about, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(about.st_mode))
            continue;
        bytes += about.st_size;
        if (*oldest.text && about.st_mtime >= oldest_time) continue;
        oldest = path_in(*folder, entry->d_name);
        oldest_time = about.st_mtime;
    }
    (void)closedir(listing);
    return bytes > CUBIN_CACHE_BYTES && unlink(oldest.text) == 0;
}

void cubin_cache_keep(const char *setting, const char *text, cubin made) {
    path folder;
    if (!open_folder(&folder)) return;
    path draft = path_in(folder, "draft-XXXXXX");
    int descriptor = mkstemp(draft.text);
    if (descriptor < 0) return;
    uint32_t checksum = crc_add(0, made.bytes, made.size);
    const cubin parts[] = {{setting, strlen(setting) + 1},
                           {text, strlen(text) + 1},
                           made,
                           {(const char *)&checksum, sizeof checksum}};
    bool is_whole = true;
    for (size_t i = 0; is_whole && i < sizeof parts / sizeof *parts; i++)
        is_whole = write(descriptor, parts[i].bytes, parts[i].size) == (ssize_t)parts[i].size;
    if (close(descriptor) != 0 || !is_whole ||
        rename(draft.text, entry_in(&folder, setting, text).text) != 0)
        (void)unlink(draft.text);
    while (evict_one(&folder)) continue;
}
