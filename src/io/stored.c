/* Turns stored elements into tensors. A tensor points into the file's bytes where it can. Otherwise
   the elements are copied, and reordered, byte-swapped and widened on the way. */
#include "io/stored.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "io/file.h"

/* The narrowest type that holds every value; for u64, every value that can be held at all. */
static const struct widening {
    char kind;
    int width;
    gy_dtype dtype;
} widenings[] = {
    {'b', 1, GY_BOOL}, {'u', 1, GY_U8},  {'i', 1, GY_I32}, {'u', 2, GY_I32},
    {'i', 2, GY_I32},  {'i', 4, GY_I32}, {'u', 4, GY_I64}, {'i', 8, GY_I64},
    {'u', 8, GY_I64},  {'f', 2, GY_F32}, {'f', 4, GY_F32}, {'f', 8, GY_F64},
};

static const struct widening *find_widening(char kind, int width) {
    for (size_t i = 0; i < sizeof widenings / sizeof widenings[0]; i++)
        if (widenings[i].kind == kind && widenings[i].width == width) return &widenings[i];
    return NULL;
}

bool stored_is_readable(char kind, int width) { return find_widening(kind, width) != NULL; }

bool store_charge(array_store *store, int64_t size) {
    store->used = size_add(store->used, size);
    return store->used <= store->limit ||
           error_set(store->arena->error, GY_OUT_OF_MEMORY,
                     "too large: it takes at least %" PRId64
                     " bytes of memory, and memory_limit is %" PRId64,
                     store->used, store->limit);
}

static void *store_new(array_store *store, int64_t size) {
    if (!store_charge(store, size) || !VEC_PUSH(store->arena, store->blocks, NULL)) return NULL;
    void **block = &store->blocks.at[store->blocks.count - 1];
    return *block = memory_new(store->arena->allocator, (size_t)size, store->arena->error);
}

void store_free(array_store *store) {
    for (int i = 0; i < store->blocks.count; i++)
        memory_free(store->arena->allocator, store->blocks.at[i]);
}

static bool is_host_order(const stored_array *array) {
    return array->width == 1 || array->big_endian == (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
}

/* The value of an IEEE 754 half. */
static float half_to_float(uint16_t half) {
    int exponent = half >> 10 & 31, fraction = half & 1023;
    float size;
    if (exponent == 31)
        size = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        size = (float)fraction * 0x1p-24F;
    else
        size = (float)(1024 + fraction) * 0x1p-25F * (float)(1 << exponent);
    return half >> 15 ? -size : size;
}

/* The bits of a stored element as those of its wider type. */
static uint64_t widen(const stored_array *array, const uint8_t *element) {
    uint64_t bits = array->big_endian ? read_big_endian(element, array->width)
                                      : read_little_endian(element, array->width);
    if (array->kind == 'i') {
        uint64_t sign = UINT64_C(1) << (8 * array->width - 1);
        return (bits ^ sign) - sign;
    }
    if (array->kind == 'f' && array->width == 2) {
        float value = half_to_float((uint16_t)bits);
        uint32_t wide;
        memcpy(&wide, &value, sizeof wide);
        return wide;
    }
    return bits;
}

static void put_bits(uint8_t *data, int64_t size, int64_t index, uint64_t bits) {
    uint32_t word = (uint32_t)bits;
    if (size == 1) data[index] = (uint8_t)bits;
    if (size == 4) memcpy(data + index * 4, &word, 4);
    if (size == 8) memcpy(data + index * 8, &bits, 8);
}

/* Steps through a row-major tensor in the order in which its elements are stored. */
typedef struct walk {
    int64_t rank, index;
    int64_t at[GY_MAX_RANK], dims[GY_MAX_RANK], strides[GY_MAX_RANK];
} walk;

static walk walk_start(const stored_array *array, int64_t count) {
    if (!array->column_major) return (walk){.rank = 1, .dims = {count}, .strides = {1}};
    walk w = {.rank = array->shape.rank};
    for (int64_t axis = w.rank - 1, stride = 1; axis >= 0; axis--) {
        w.dims[axis] = array->shape.dims[axis];
        w.strides[axis] = stride;
        stride = size_mul(stride, w.dims[axis]);
    }
    return w;
}

static void walk_on(walk *w) {
    for (int64_t axis = 0; axis < w->rank; axis++) {
        w->index += w->strides[axis];
        if (++w->at[axis] < w->dims[axis]) return;
        w->index -= w->dims[axis] * w->strides[axis];
        w->at[axis] = 0;
    }
}

static bool convert(const stored_array *array, stream *s, int64_t count, const gy_tensor *out) {
    uint8_t piece[8192];
    int64_t size = gy_dtype_size(out->dtype);
    walk w = walk_start(array, count);
    for (int64_t left = count * array->width; left > 0; left -= (int64_t)sizeof piece) {
        int64_t got = size_min(left, (int64_t)sizeof piece);
        if (!stream_read(s, piece, got, "array")) return false;
        for (int64_t i = 0; i < got; i += array->width, walk_on(&w))
            put_bits(out->data, size, w.index, widen(array, piece + i));
    }
    return true;
}

/* A stored bool may be neither 0 nor 1, and a u64 may be too large for i64. This refuses both. */
static bool check_values(const stored_array *array, const gy_tensor *x, int64_t count, error *e) {
    if (array->kind == 'b')
        for (int64_t i = 0; i < count; i++)
            if (((const uint8_t *)x->data)[i] > 1)
                return error_set(e, GY_BAD_FILE, "bool element %" PRId64 " is neither 0 nor 1", i);
    if (array->kind == 'u' && array->width == 8)
        for (int64_t i = 0; i < count; i++)
            if (((const int64_t *)x->data)[i] < 0)
                return error_set(e, GY_BAD_FILE, "uint64 element %" PRId64 " is too large for i64",
                                 i);
    return true;
}

/* Empty axes count as 1 here, so that the size of any part of the array can be computed too. */
static bool is_addressable(gy_shape shape) {
    int64_t bytes = sizeof(double);
    for (int64_t axis = 0; axis < shape.rank; axis++)
        bytes = size_mul(bytes, size_max(shape.dims[axis], 1));
    return bytes < INT64_MAX;
}

bool stored_read(const stored_array *array, stream *s, array_store *store, gy_tensor *out) {
    if (!is_addressable(array->shape))
        return error_set(s->error, GY_BAD_FILE, "the shape in its header is impossibly large");
    int64_t count = gy_shape_count(array->shape), bytes = count * array->width;
    if (bytes > stream_most(s))
        return error_set(s->error, GY_BAD_FILE,
                         "truncated: its header describes %" PRId64
                         " bytes of elements, and %" PRId64 " %sbytes follow",
                         bytes, s->left, s->packing == PACKING_NONE ? "" : "compressed ");

    *out = (gy_tensor){find_widening(array->kind, array->width)->dtype, array->shape, NULL};
    int64_t size = gy_dtype_size(out->dtype);
    bool is_ready = size == array->width && is_host_order(array) &&
                    (!array->column_major || array->shape.rank < 2);
    if (is_ready && s->packing == PACKING_NONE && (uintptr_t)s->next % (uintptr_t)size == 0) {
        out->data = (void *)stream_borrow(s, bytes);
        store->borrows = true;
    } else {
        out->data = store_new(store, count * size);
        if (!out->data) return false;
        if (!(is_ready ? stream_read(s, out->data, bytes, "array") : convert(array, s, count, out)))
            return false;
    }
    return check_values(array, out, count, s->error);
}
