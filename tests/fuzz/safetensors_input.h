/* Mutation cannot keep the length of a header right, so an input of the form HEADER NUL DATA is
   given its length here. Any other input stands for itself. */
#ifndef GYRE_SAFETENSORS_INPUT_H
#define GYRE_SAFETENSORS_INPUT_H

#include <stdlib.h>
#include <string.h>

#include "io/output.h"

/* The file, which the caller frees. `size` becomes its size. */
static inline uint8_t *safetensors_input(const uint8_t *bytes, size_t *size) {
    const uint8_t *end = *size && bytes[0] == '{' ? memchr(bytes, 0, *size) : NULL;
    uint8_t *file = malloc(end ? *size + 7 : *size + !*size);
    if (!file) abort();
    if (!end) return memcpy(file, bytes, *size);
    size_t length = (size_t)(end - bytes);
    write_little_endian(file, 8, length);
    memcpy(file + 8, bytes, length);
    memcpy(file + 8 + length, end + 1, *size - length - 1);
    *size += 7;
    return file;
}

#endif
