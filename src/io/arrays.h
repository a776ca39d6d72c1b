/* Finds the arrays in the bytes of an npy, npz or IDX file. */
#ifndef GYRE_IO_ARRAYS_H
#define GYRE_IO_ARRAYS_H

#include "gyre/file.h"
#include "io/stored.h"

typedef struct array_set {
    array_store store;
    VEC(gy_field) fields;
    uint8_t *archive; /* an npz file that was gzipped, unpacked */
} array_set;

/* The fields live in the arena, and errors go where its own do. Free the set even if this fails. */
bool arrays_parse(const uint8_t *bytes, int64_t size, const gy_file_options *options, arena *a,
                  array_set *out);
void arrays_free(array_set *set);

#endif
