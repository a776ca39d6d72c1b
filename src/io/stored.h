/* Describes arrays as files store them, and converts them to tensors. */
#ifndef GYRE_IO_STORED_H
#define GYRE_IO_STORED_H

#include "io/stream.h"

/* What a header says. */
typedef struct stored_array {
    char kind; /* as in NumPy: 'b' for bool, 'i', 'u' or 'f' */
    int width; /* bytes per element */
    bool big_endian, column_major;
    gy_shape shape;
} stored_array;

/* Owns the memory of arrays that could not stay in their file, and keeps it within a limit. */
typedef struct array_store {
    arena *arena;
    int64_t limit, used;
    VEC(void *) blocks;
    bool borrows; /* some array points into the bytes that it was read from */
} array_store;

/* Counts bytes against the limit. */
bool store_charge(array_store *store, int64_t size);

/* Frees the arrays, and leaves the arena to its owner. */
void store_free(array_store *store);

/* Whether `stored_read` takes elements of this kind and width. */
bool stored_is_readable(char kind, int width);

/* Reads the elements that come next in the stream. */
bool stored_read(const stored_array *array, stream *s, array_store *store, gy_tensor *out);

#endif
