/* Parses and encodes safetensors files. A file is not trusted: its header must account for every
   byte of its data, exactly once, before any tensor is read.

   So a file is refused if it is cut short, has bytes that belong to no tensor, repeats a name, or
   has tensors that overlap or do not match their type and shape. Its header must be UTF-8 JSON that
   nests at most 64 deep and has no NUL in a string. Sizes and offsets must be below 2^53, and a
   bool must be 0 or 1. Sizes are checked against the file before anything is allocated.

   In a file that is encoded here, the data starts at a multiple of 64 bytes, and each tensor is
   aligned for its type. */
#include "io/safetensors.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/sort.h"
#include "io/file.h"
#include "io/json.h"
#include "io/output.h"
#include "io/utf8.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Tensors are written as they lie in memory, and the format is little-endian."
#endif

enum { LENGTH_SIZE = 8 };
#define NOTES_KEY "__metadata__"

/* A type that is not here, such as F8_E4M3, is passed over. The first ones follow gy_dtype. */
static const struct type {
    const char *name;
    char kind;
    int width;
} types[] = {
    [GY_F32] = {"F32", 'f', 4},
    [GY_F64] = {"F64", 'f', 8},
    [GY_I32] = {"I32", 'i', 4},
    [GY_I64] = {"I64", 'i', 8},
    [GY_U8] = {"U8", 'u', 1},
    [GY_BOOL] = {"BOOL", 'b', 1},
    {"F16", 'f', 2},
    {"BF16", 'u', 2}, /* the upper half of an f32 */
    {"I8", 'i', 1},
    {"I16", 'i', 2},
    {"U16", 'u', 2},
    {"U32", 'u', 4},
};

static const struct type *find_type(const char *name) {
    for (size_t i = 0; i < sizeof types / sizeof types[0]; i++)
        if (strcmp(types[i].name, name) == 0) return &types[i];
    return NULL;
}

/* ---- Order. Entries and notes both begin with their name. */

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Returns a name that occurs twice, if one does. */
static const char *sort_by_name(void *items, int count, size_t size) {
    sort_items(items, count, size, compare_names);
    for (int i = 1; i < count; i++) {
        const void *item = (const char *)items + (size_t)i * size;
        if (compare_names((const char *)item - size, item) == 0) return *(const char *const *)item;
    }
    return NULL;
}

static const void *find_by_name(const void *items, int count, size_t size, const char *name) {
    return count ? bsearch((const void *)&name, items, (size_t)count, size, compare_names) : NULL;
}

bool safetensors_sort(safetensors *file, gy_status if_repeated, error *e) {
    const char *name =
        sort_by_name(file->entries.at, file->entries.count, sizeof(safetensors_entry));
    if (name) return error_set(e, if_repeated, "two tensors are called \"%s\"", name);
    name = sort_by_name(file->notes.at, file->notes.count, sizeof(gy_note));
    return !name || error_set(e, if_repeated, "the metadata has the key \"%s\" twice", name);
}

const safetensors_entry *safetensors_find(const safetensors *file, const char *name) {
    return find_by_name(file->entries.at, file->entries.count, sizeof(safetensors_entry), name);
}

const char *safetensors_note(const safetensors *file, const char *key) {
    const gy_note *note = find_by_name(file->notes.at, file->notes.count, sizeof *note, key);
    return note ? note->text : NULL;
}

/* ---- Reading */

/* JSON numbers are read as doubles, which are exact below 2^53. */
static bool read_size(const json *item, int64_t *out) {
    if (item->kind != JSON_NUMBER) return false;
    double x = item->number;
    if (!(x >= 0 && x < 0x1p53 && x == floor(x))) return false;
    *out = (int64_t)x;
    return true;
}

/* A rank above GY_MAX_RANK is counted, but its sizes are not kept. */
static bool read_sizes(const json *array, gy_shape *out) {
    *out = (gy_shape){0};
    if (!array || array->kind != JSON_ARRAY) return false;
    for (const json *item = array->first; item; item = item->next, out->rank++)
        if (!read_size(item, &out->dims[size_min(out->rank, GY_MAX_RANK - 1)])) return false;
    return true;
}

static bool read_entry(const json *item, arena *a, safetensors *out) {
    const char *name = item->key;
    const json *dtype = json_member(item, "dtype");
    const char *type = dtype ? dtype->string : NULL;
    gy_shape shape, offsets;
    if (!type) return error_set(a->error, GY_BAD_FILE, "\"%s\" has no dtype", name);
    if (!read_sizes(json_member(item, "shape"), &shape))
        return error_set(a->error, GY_BAD_FILE, "the shape of \"%s\" is not a list of sizes", name);
    if (!read_sizes(json_member(item, "data_offsets"), &offsets) || offsets.rank != 2 ||
        offsets.dims[0] > offsets.dims[1])
        return error_set(a->error, GY_BAD_FILE, "the data_offsets of \"%s\" are not a range", name);

    safetensors_entry entry = {{arena_string(a, name)}, arena_string(a, type)};
    entry.readable = find_type(type) && shape.rank <= GY_MAX_RANK;
    if (entry.readable) entry.field.tensor.shape = shape;
    entry.begin = offsets.dims[0];
    entry.end = offsets.dims[1];
    return entry.field.path && entry.type && VEC_PUSH(a, out->entries, entry);
}

static bool read_notes(const json *notes, arena *a, safetensors *out) {
    if (notes->kind != JSON_OBJECT && notes->kind != JSON_NULL)
        return error_set(a->error, GY_BAD_FILE, "its metadata is not an object");
    for (const json *item = notes->first; item; item = item->next) {
        if (!item->string)
            return error_set(a->error, GY_BAD_FILE, "the metadata \"%s\" is not text", item->key);
        gy_note note = {arena_string(a, item->key), arena_string(a, item->string)};
        if (!note.key || !note.text || !VEC_PUSH(a, out->notes, note)) return false;
    }
    return true;
}

static bool read_header(const char *header, size_t size, arena *a, safetensors *out) {
    if (!utf8_is_valid(header, size))
        return error_set(a->error, GY_BAD_FILE, "its header is not UTF-8 text");
    arena scratch = {a->allocator, a->error};
    size_t stop;
    const json *root = json_parse(header, size, &scratch, &stop);
    bool read = root || error_set(a->error, GY_BAD_FILE,
                                  "its header is not valid JSON, at byte %zu", stop + LENGTH_SIZE);
    for (const json *item = root ? root->first : NULL; read && item; item = item->next)
        read =
            strcmp(item->key, NOTES_KEY) == 0 ? read_notes(item, a, out) : read_entry(item, a, out);
    arena_free(&scratch);
    return read;
}

static int compare_ranges(const void *a, const void *b) {
    const safetensors_entry *x = a, *y = b;
    if (x->begin != y->begin) return x->begin < y->begin ? -1 : 1;
    return (x->end > y->end) - (x->end < y->end);
}

/* The tensors must cover the data exactly, so that no byte is hidden or read twice. */
static bool check_ranges(safetensors *file, int64_t size, error *e) {
    sort_items(file->entries.at, file->entries.count, sizeof(safetensors_entry), compare_ranges);
    int64_t covered = 0;
    FOR_EACH (const safetensors_entry, entry, file->entries) {
        if (entry->begin != covered)
            return error_set(e, GY_BAD_FILE, "the bytes of \"%s\" %s", entry->field.path,
                             entry->begin < covered ? "overlap another tensor's" : "follow a gap");
        covered = entry->end;
    }
    return covered == size || error_set(e, GY_BAD_FILE,
                                        "%s: its header describes %" PRId64
                                        " bytes of tensors, and %" PRId64 " follow",
                                        covered > size ? "truncated" : "too long", covered, size);
}

static bool read_tensor(safetensors_entry *entry, const uint8_t *data, array_store *store) {
    const struct type *type = find_type(entry->type);
    gy_tensor *tensor = &entry->field.tensor;
    int64_t count = gy_shape_count(tensor->shape), size = entry->end - entry->begin;
    stream s = {store->arena->allocator, store->arena->error, PACKING_NONE, data + entry->begin,
                size};
    if (count < 0 || size_mul(count, type->width) != size)
        return error_set(s.error, GY_BAD_FILE,
                         "the type and shape of \"%s\" do not match its %" PRId64 " bytes",
                         entry->field.path, size);
    stored_array array = {type->kind, type->width, .shape = tensor->shape};
    if (!stored_read(&array, &s, store, tensor)) {
        error_prepend(s.error, entry->field.path);
        return false;
    }
    if (strcmp(type->name, "BF16") == 0) {
        for (int64_t i = 0; i < count; i++) ((uint32_t *)tensor->data)[i] <<= 16;
        tensor->dtype = GY_F32;
    }
    return true;
}

bool safetensors_parse(const uint8_t *bytes, int64_t size, arena *a, safetensors *out) {
    /* No byte is read twice, and none grows more than fourfold, so the file bounds the memory. */
    *out = (safetensors){.store = {a, INT64_MAX}};
    if (size <= LENGTH_SIZE)
        return error_set(a->error, GY_BAD_FILE, "truncated: it has only %" PRId64 " bytes", size);
    if (bytes[LENGTH_SIZE] != '{')
        return error_set(a->error, GY_BAD_FILE, "is not a safetensors file");
    uint64_t length = read_little_endian(bytes, LENGTH_SIZE);
    if (length > SAFETENSORS_LARGEST_HEADER)
        return error_set(a->error, GY_BAD_FILE,
                         "its header claims %" PRIu64 " bytes, and the limit is %d", length,
                         SAFETENSORS_LARGEST_HEADER);
    int64_t start = LENGTH_SIZE + (int64_t)length;
    if (start > size) return error_set(a->error, GY_BAD_FILE, "truncated: it ends in its header");

    if (!read_header((const char *)bytes + LENGTH_SIZE, (size_t)length, a, out) ||
        !check_ranges(out, size - start, a->error) || !safetensors_sort(out, GY_BAD_FILE, a->error))
        return false;
    FOR_EACH (safetensors_entry, entry, out->entries)
        if (entry->readable && !read_tensor(entry, bytes + start, &out->store)) return false;
    return true;
}

void safetensors_free(safetensors *file) { store_free(&file->store); }

/* ---- Writing */

bool safetensors_add(safetensors *file, arena *a, const char *name, gy_tensor tensor) {
    if (strcmp(name, NOTES_KEY) == 0)
        return error_set(a->error, GY_INVALID, "safetensors reserves the name \"%s\"", name);
    safetensors_entry entry = {{name, tensor}, types[tensor.dtype].name, true};
    return VEC_PUSH(a, file->entries, entry);
}

/* Wider elements go first, so that every tensor is aligned, and can be used where it lies. */
static int64_t place_tensors(safetensors *file) {
    int64_t end = 0;
    for (int64_t width = sizeof(double); width > 0; width /= 2)
        FOR_EACH (safetensors_entry, entry, file->entries) {
            const gy_tensor *tensor = &entry->field.tensor;
            if (gy_dtype_size(tensor->dtype) != width) continue;
            entry->begin = end;
            entry->end = end += gy_shape_count(tensor->shape) * width;
        }
    return end;
}

static void write_header(const safetensors *file, text *t) {
    text_add(t, "{\"" NOTES_KEY "\":{");
    FOR_EACH (const gy_note, note, file->notes) {
        if (note != file->notes.at) text_add(t, ",");
        json_add_string(t, note->key);
        text_add(t, ":");
        json_add_string(t, note->text);
    }
    text_add(t, "}");
    FOR_EACH (const safetensors_entry, entry, file->entries) {
        const gy_shape *shape = &entry->field.tensor.shape;
        text_add(t, ",");
        json_add_string(t, entry->field.path);
        text_add(t, ":{\"dtype\":\"%s\",\"shape\":[", entry->type);
        for (int64_t i = 0; i < shape->rank; i++)
            text_add(t, "%s%" PRId64, i ? "," : "", shape->dims[i]);
        text_add(t, "],\"data_offsets\":[%" PRId64 ",%" PRId64 "]}", entry->begin, entry->end);
    }
    text_add(t, "}");
}

uint8_t *safetensors_encode(safetensors *file, const gy_allocator *allocator, int64_t *size,
                            error *e) {
    int64_t data_size = place_tensors(file);
    text header = text_into(NULL, 0);
    write_header(file, &header);
    int64_t start = size_aligned(LENGTH_SIZE + header.length), room = start - LENGTH_SIZE;
    if (room > SAFETENSORS_LARGEST_HEADER)
        error_set(e, GY_INVALID, "the names and notes need a header of more than %d bytes",
                  SAFETENSORS_LARGEST_HEADER);
    *size = start + data_size;
    /* One byte more, for the NUL that ends the header until something overwrites it. */
    uint8_t *bytes = e->status == GY_OK ? memory_new(allocator, (size_t)*size + 1, e) : NULL;
    if (!bytes) return NULL;

    write_little_endian(bytes, LENGTH_SIZE, (uint64_t)room);
    header = text_into((char *)bytes + LENGTH_SIZE, room + 1);
    write_header(file, &header);
    memset(header.buffer + header.length, ' ', (size_t)(room - header.length));
    if (!utf8_is_valid(header.buffer, (size_t)room)) {
        error_set(e, GY_INVALID, "the names of variables, and notes, must be UTF-8 to be saved");
        memory_free(allocator, bytes);
        return NULL;
    }
    FOR_EACH (const safetensors_entry, entry, file->entries)
        if (entry->end > entry->begin)
            memcpy(bytes + start + entry->begin, entry->field.tensor.data,
                   (size_t)(entry->end - entry->begin));
    return bytes;
}
