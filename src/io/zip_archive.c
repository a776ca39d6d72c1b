/* Reads zip archives, as PKWARE's APPNOTE describes them. Sizes are taken from the central
   directory, because writers that cannot seek leave those in the members' own headers empty. */
#include "io/zip_archive.h"

#include <inttypes.h>
#include <string.h>

#include "io/file.h"

/* The signature and the fixed size of each kind of record. */
typedef struct record_type {
    const char *signature;
    int64_t size;
} record_type;

static const record_type member_header = {"PK\3\4", 30}, directory_entry = {"PK\1\2", 46},
                         end_record = {"PK\5\6", 22}, end_locator64 = {"PK\6\7", 20},
                         end_record64 = {"PK\6\6", 56};

enum { METHOD_STORED = 0, METHOD_DEFLATE = 8, FLAG_ENCRYPTED = 1, EXTRA_ZIP64 = 1 };

typedef struct archive {
    const uint8_t *bytes;
    int64_t size;
    arena *arena;
} archive;

/* Saturates, so that no offset is negative. */
static int64_t number(const uint8_t *record, int64_t offset, int size) {
    uint64_t value = read_little_endian(record + offset, size);
    return value > INT64_MAX ? INT64_MAX : (int64_t)value;
}

static bool holds(const archive *z, int64_t offset, int64_t size) {
    return offset >= 0 && size <= z->size - offset;
}

static const uint8_t *find_record(const archive *z, int64_t offset, record_type type) {
    bool found = holds(z, offset, type.size) && memcmp(z->bytes + offset, type.signature, 4) == 0;
    return found ? z->bytes + offset : NULL;
}

static bool damaged(const archive *z, const char *cause) {
    return error_set(z->arena->error, GY_BAD_FILE, "damaged zip archive: %s", cause);
}

/* The end record comes last, but for a comment of up to 64 KiB. */
static bool find_directory(const archive *z, int64_t *offset, int64_t *size, int64_t *count) {
    int64_t at = z->size - end_record.size, earliest = at - UINT16_MAX;
    const uint8_t *end = NULL;
    while (at >= earliest && !(end = find_record(z, at, end_record))) at--;
    if (!end)
        return error_set(z->arena->error, GY_BAD_FILE,
                         "truncated: the directory at the end of the zip archive is missing");

    int64_t disk = number(end, 4, 2);
    *count = number(end, 10, 2);
    *size = number(end, 12, 4);
    *offset = number(end, 16, 4);
    const uint8_t *locator = find_record(z, at - end_locator64.size, end_locator64);
    if (locator) {
        end = find_record(z, number(locator, 8, 8), end_record64);
        if (!end) return damaged(z, "the zip64 end record is missing");
        disk = number(end, 16, 4);
        *count = number(end, 32, 8);
        *size = number(end, 40, 8);
        *offset = number(end, 48, 8);
    }
    if (disk != 0)
        return error_set(z->arena->error, GY_BAD_FILE, "is one part of a split zip archive");
    return holds(z, *offset, *size) || damaged(z, "the directory lies outside the file");
}

/* Each of three numbers that did not fit in 32 bits is in the zip64 extra field, in this order. */
static void read_zip64(const uint8_t *extra, int64_t size, int64_t *const numbers[3]) {
    for (int64_t at = 0, end; at + 4 <= size; at = end) {
        end = size_min(at + 4 + number(extra, at + 2, 2), size);
        if (number(extra, at, 2) != EXTRA_ZIP64) continue;
        at += 4;
        for (int i = 0; i < 3; i++) {
            if (*numbers[i] != UINT32_MAX || at + 8 > end) continue;
            *numbers[i] = number(extra, at, 8);
            at += 8;
        }
        return;
    }
}

static char *read_name(const archive *z, const uint8_t *bytes, int64_t size) {
    char *name = ARENA_NEW(z->arena, char, size + 1);
    if (!name) return NULL;
    memcpy(name, bytes, (size_t)size);
    for (int64_t i = 0; i < size; i++)
        if (bytes[i] < ' ' || bytes[i] == 0x7F) name[i] = '?';
    return name;
}

/* Reads the entry at `*at`, and moves past it. */
static bool read_entry(const archive *z, int64_t *at, zip_member *out) {
    const uint8_t *entry = find_record(z, *at, directory_entry);
    if (!entry) return damaged(z, "an entry of the directory is missing");
    int64_t name_size = number(entry, 28, 2), extra_size = number(entry, 30, 2);
    int64_t entry_size = directory_entry.size + name_size + extra_size + number(entry, 32, 2);
    if (!holds(z, *at, entry_size)) return damaged(z, "an entry runs past the end of the file");
    *at += entry_size;

    const uint8_t *name = entry + directory_entry.size;
    *out = (zip_member){.name = read_name(z, name, name_size),
                        .flags = (int)number(entry, 8, 2),
                        .method = (int)number(entry, 10, 2),
                        .crc = (uint32_t)number(entry, 16, 4),
                        .stored_size = number(entry, 20, 4),
                        .size = number(entry, 24, 4)};
    if (!out->name) return false;
    int64_t offset = number(entry, 42, 4);
    read_zip64(name + name_size, extra_size, (int64_t *[]){&out->size, &out->stored_size, &offset});

    const uint8_t *header = find_record(z, offset, member_header);
    if (!header) return damaged(z, "a member is not where the directory says");
    offset += member_header.size + number(header, 26, 2) + number(header, 28, 2);
    if (!holds(z, offset, out->stored_size))
        return damaged(z, "a member runs past the end of the file");
    out->stored = z->bytes + offset;
    return (number(header, 26, 2) == name_size &&
            memcmp(header + member_header.size, name, (size_t)name_size) == 0) ||
           damaged(z, "a member's name is not the one in the directory");
}

bool zip_has_magic(const uint8_t *magic) {
    return memcmp(magic, member_header.signature, 4) == 0 ||
           memcmp(magic, end_record.signature, 4) == 0;
}

bool zip_list(const uint8_t *bytes, int64_t size, arena *a, zip_directory *out) {
    archive z = {bytes, size, a};
    int64_t start = 0, directory_size = 0, count = 0, stored = 0;
    if (!find_directory(&z, &start, &directory_size, &count)) return false;
    int64_t at = start;
    for (int64_t i = 0; i < count; i++) {
        zip_member member = {0};
        if (!read_entry(&z, &at, &member) || !VEC_PUSH(a, *out, member)) return false;
        /* Members that share their bytes could make a small file take any time to read. */
        stored += member.stored_size;
        if (stored > size) return damaged(&z, "its members overlap");
    }
    return at == start + directory_size || damaged(&z, "the directory's size and count disagree");
}

bool zip_open(const zip_member *member, const arena *a, stream *out) {
    packing how = member->method == METHOD_DEFLATE ? PACKING_DEFLATE : PACKING_NONE;
    *out =
        (stream){a->allocator, a->error, how, member->stored, member->stored_size, .summing = true};
    if (member->flags & FLAG_ENCRYPTED) return error_set(a->error, GY_BAD_FILE, "is encrypted");
    if (member->method != METHOD_STORED && member->method != METHOD_DEFLATE)
        return error_set(a->error, GY_BAD_FILE,
                         "is compressed by zip method %d, and only deflate can be read",
                         member->method);
    return stream_open(out);
}

bool zip_finish(const zip_member *member, stream *s) {
    if (!stream_finish(s)) return false;
    if (s->given != member->size)
        return error_set(s->error, GY_BAD_FILE,
                         "has %" PRId64 " bytes, and the zip directory says %" PRId64, s->given,
                         member->size);
    return s->crc == member->crc ||
           error_set(s->error, GY_BAD_FILE, "damaged: its checksum is wrong");
}
