/* Reads the headers of the two formats that hold one array, npy and IDX. The caller has already
   read the first MAGIC_SIZE bytes, to tell the format. */
#ifndef GYRE_IO_HEADERS_H
#define GYRE_IO_HEADERS_H

#include "io/stored.h"

enum { MAGIC_SIZE = 4 };

bool npy_has_magic(const uint8_t magic[MAGIC_SIZE]);
bool npy_read_header(stream *s, stored_array *out);

/* An IDX file's magic also gives its type and rank. */
bool idx_has_magic(const uint8_t magic[MAGIC_SIZE]);
bool idx_read_header(const uint8_t magic[MAGIC_SIZE], stream *s, stored_array *out);

#endif
