#include "train/series.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/sort.h"
#include "io/file.h"

#define EXTENSION ".safetensors"

bool series_path(const char *base, int64_t id, path_buffer *path, error *e) {
    return path_format(path, e, "%s-%" PRId64 EXTENSION, base, id);
}

/* Calls `visit` with the rest of each path that begins with `prefix`, within one folder. */
static bool for_each_file(const char *prefix, bool (*visit)(void *user, const char *rest),
                          void *user, error *e) {
    path_buffer folder;
    const char *stem = path_split(prefix, &folder, e);
    if (!stem) return false;
    DIR *listing = opendir(folder.text);
    if (!listing) return errno == ENOENT || file_fail(e, folder.text, "list");
    bool going = true;
    while (going) {
        errno = 0;
        /* cppcheck-suppress readdirCalled ; no other thread has this listing */
        const struct dirent *entry = readdir(listing);
        if (!entry) break;
        if (strncmp(entry->d_name, stem, strlen(stem)) == 0)
            going = visit(user, entry->d_name + strlen(stem));
    }
    if (going && errno) going = file_fail(e, folder.text, "list");
    (void)closedir(listing);
    return going;
}

/* Reads "-ID" as `series_path` writes it, and returns what follows; NULL if it is not there. */
static const char *read_id(const char *text, int64_t *id) {
    if (*text++ != '-') return NULL;
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 18 || (digits > 1 && *text == '0')) return NULL;
    *id = strtoll(text, NULL, 10);
    return text + digits;
}

typedef struct listing {
    arena *arena;
    id_list *ids;
} listing;

static bool add_id(void *user, const char *rest) {
    listing *l = user;
    int64_t id;
    rest = read_id(rest, &id);
    return !rest || strcmp(rest, EXTENSION) != 0 || VEC_PUSH(l->arena, *l->ids, id);
}

static int compare_ids(const void *a, const void *b) {
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

bool series_list(const char *base, arena *a, id_list *ids) {
    *ids = (id_list){0};
    if (!for_each_file(base, add_id, &(listing){a, ids}, a->error)) return false;
    sort_items(ids->at, ids->count, sizeof(int64_t), compare_ids);
    return true;
}

static bool remove_file(const char *path, error *e) {
    return unlink(path) == 0 || errno == ENOENT || file_fail(e, path, "remove");
}

bool series_remove(const char *base, int64_t id, error *e) {
    path_buffer path;
    return series_path(base, id, &path, e) && remove_file(path.text, e);
}

bool series_prune(const char *base, int64_t newest, int64_t keep, const gy_allocator *allocator,
                  error *e) {
    arena a = {allocator, e};
    id_list ids;
    bool going = series_list(base, &a, &ids);
    for (int64_t i = 0, left = ids.count; going && left > keep && i < ids.count; i++) {
        if (ids.at[i] == newest) continue;
        going = series_remove(base, ids.at[i], e);
        left--;
    }
    arena_free(&a);
    return going;
}

typedef struct sweep {
    const char *prefix;
    error *error;
} sweep;

static bool remove_if_temporary(void *user, const char *rest) {
    const sweep *s = user;
    const char *suffix = strrchr(rest, '.');
    path_buffer path;
    return !strstr(rest, EXTENSION ".") || strcmp(suffix, TEMPORARY_SUFFIX) != 0 ||
           (path_format(&path, s->error, "%s%s", s->prefix, rest) &&
            remove_file(path.text, s->error));
}

bool series_sweep(const char *prefix, error *e) {
    return for_each_file(prefix, remove_if_temporary, &(sweep){prefix, e}, e);
}
