/* Tells the formats apart by their first bytes, and puts their readers together.

   An npy file may have either byte order, and C or Fortran order. The members of an npz file may be
   stored or deflated, and those not named *.npy are passed over. All six types of IDX are read.

   Sizes are checked against the file before anything is allocated, and the checksums of gzip and
   zip are verified. A file that is cut short or inconsistent, or has bytes after an array, gives
   GY_BAD_FILE. */
#include "io/arrays.h"

#include <stdlib.h>
#include <string.h>

#include "base/sort.h"
#include "io/headers.h"
#include "io/zip_archive.h"

#define DEFAULT_MEMORY_LIMIT (INT64_C(16) << 30)

static bool add_array(array_set *set, const char *path, const stored_array *array, stream *s) {
    gy_field field = {path};
    return stored_read(array, s, &set->store, &field.tensor) &&
           VEC_PUSH(set->store.arena, set->fields, field);
}

static bool read_member(array_set *set, const zip_member *member) {
    stream s;
    uint8_t magic[MAGIC_SIZE];
    stored_array array;
    bool read = zip_open(member, set->store.arena, &s) &&
                stream_read(&s, magic, sizeof magic, "header") &&
                (npy_has_magic(magic) || error_set(s.error, GY_BAD_FILE, "is not in npy format")) &&
                npy_read_header(&s, &array) && add_array(set, member->name, &array, &s) &&
                zip_finish(member, &s);
    stream_close(&s);
    if (!read) error_prepend(s.error, member->name);
    return read;
}

/* Leaves the members that are arrays, without their suffix. An archive that was packed by hand may
   also hold folders, notes, and what macOS adds. */
static void keep_arrays(zip_directory *directory) {
    int kept = 0;
    FOR_EACH (zip_member, member, *directory) {
        char *suffix = strrchr(member->name, '.');
        if (!suffix || strcmp(suffix, ".npy") != 0) continue;
        if (strncmp(member->name, "__MACOSX/", strlen("__MACOSX/")) == 0) continue;
        *suffix = '\0';
        directory->at[kept++] = *member;
    }
    directory->count = kept;
}

static int compare_members(const void *a, const void *b) {
    return strcmp(((const zip_member *)a)->name, ((const zip_member *)b)->name);
}

static bool read_named(array_set *set, const zip_member *sorted, int count, const char *name) {
    const zip_member key = {.name = (char *)name};
    const zip_member *member = bsearch(&key, sorted, (size_t)count, sizeof key, compare_members);
    if (member) return read_member(set, member);
    error *e = set->store.arena->error;
    error_set(e, GY_INVALID, "no array is called \"%s\"; there are:", name);
    for (int i = 0; i < count; i++) error_append(e, " \"%s\"", sorted[i].name);
    return false;
}

static bool read_npz(array_set *set, const uint8_t *bytes, int64_t size,
                     const gy_file_options *options) {
    arena *a = set->store.arena;
    zip_directory directory = {0};
    if (!zip_list(bytes, size, a, &directory)) return false;
    keep_arrays(&directory);
    int count = directory.count;
    if (count == 0) return error_set(a->error, GY_BAD_FILE, "the zip archive holds no npy file");

    zip_member *sorted = arena_copy(a, directory.at, (size_t)count * sizeof *sorted);
    if (!sorted) return false;
    sort_items(sorted, count, sizeof *sorted, compare_members);
    for (int i = 1; i < count; i++)
        if (compare_members(&sorted[i - 1], &sorted[i]) == 0)
            return error_set(a->error, GY_BAD_FILE, "two arrays are called \"%s\"", sorted[i].name);

    for (int64_t i = 0; i < options->name_count; i++)
        if (!read_named(set, sorted, count, options->names[i])) return false;
    for (int i = 0; i < count && options->name_count == 0; i++)
        if (!read_member(set, &directory.at[i])) return false;
    return true;
}

/* A zip archive is read from its end, so a gzipped one must be unpacked whole. Its size is not
   known beforehand: gzip records only that of its last member, modulo 4 GiB. */
static bool read_gzipped_npz(array_set *set, const uint8_t *magic, stream *s,
                             const gy_file_options *options) {
    int64_t size = MAGIC_SIZE, capacity = size;
    for (const uint8_t *held = magic; size == capacity; held = set->archive) {
        int64_t room = set->store.limit - set->store.used;
        int64_t more = size_min(size_max(capacity, s->left), size_max(room, 1));
        if (!store_charge(&set->store, more)) return false;
        capacity += more;
        uint8_t *larger = memory_new(s->allocator, (size_t)capacity, s->error);
        if (!larger) return false;
        memcpy(larger, held, (size_t)size);
        memory_free(s->allocator, set->archive);
        set->archive = larger;
        int64_t got = stream_read_some(s, larger + size, more);
        if (got < 0) return false;
        size += got;
    }
    set->store.used -= capacity - size;
    bool read = read_npz(set, set->archive, size, options);
    set->store.borrows = false;
    return read;
}

static bool read_any(array_set *set, stream *s, const gy_file_options *options) {
    const uint8_t *bytes = s->next;
    int64_t size = s->left;
    uint8_t magic[MAGIC_SIZE];
    if (size == 0) return error_set(s->error, GY_BAD_FILE, "is empty");
    if (!stream_read(s, magic, sizeof magic, "header")) return false;
    if (zip_has_magic(magic))
        return s->packing == PACKING_NONE ? read_npz(set, bytes, size, options)
                                          : read_gzipped_npz(set, magic, s, options);

    bool is_npy = npy_has_magic(magic);
    if (!is_npy && !idx_has_magic(magic))
        return error_set(s->error, GY_BAD_FILE, "is not an npy, npz or IDX file, plain or gzipped");
    if (options->name_count > 0)
        return error_set(s->error, GY_INVALID,
                         "names are given, but it holds one array without a name");
    stored_array array;
    return (is_npy ? npy_read_header(s, &array) : idx_read_header(magic, s, &array)) &&
           add_array(set, "", &array, s) && stream_finish(s);
}

bool arrays_parse(const uint8_t *bytes, int64_t size, const gy_file_options *options, arena *a,
                  array_set *out) {
    *out = (array_set){{a, options->memory_limit ? options->memory_limit : DEFAULT_MEMORY_LIMIT}};
    bool gzipped = size >= 2 && bytes[0] == 0x1F && bytes[1] == 0x8B;
    stream s = {a->allocator, a->error, gzipped ? PACKING_GZIP : PACKING_NONE, bytes, size};
    bool read = stream_open(&s) && read_any(out, &s, options);
    stream_close(&s);
    return read;
}

void arrays_free(array_set *set) {
    if (!set->store.arena) return;
    store_free(&set->store);
    memory_free(set->store.arena->allocator, set->archive);
}
