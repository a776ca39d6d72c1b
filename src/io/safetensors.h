/* Reads and writes the safetensors format, in which a file holds the length of a JSON header, the
   header, and then the tensors' bytes. */
#ifndef GYRE_IO_SAFETENSORS_H
#define GYRE_IO_SAFETENSORS_H

#include "gyre/checkpoint.h"
#include "io/stored.h"

/* The format allows 100 MB, but parsed JSON takes up to 40 times the memory of its text. This much
   holds 100,000 tensors with names of 80 bytes. */
enum { SAFETENSORS_LARGEST_HEADER = 16 << 20 };

typedef struct safetensors_entry {
    gy_field field;
    const char *type;   /* as the header spells it */
    bool readable;      /* false for a type or a rank that Gyre lacks; then there is no tensor */
    int64_t begin, end; /* among the bytes after the header */
} safetensors_entry;

/* Both lists are in order of name. */
typedef struct safetensors {
    VEC(safetensors_entry) entries;
    VEC(gy_note) notes;
    array_store store;
} safetensors;

/* The tensors may point into `bytes`. The lists live in the arena, and errors go where its own do.
   Free `*out` even if this fails. */
bool safetensors_parse(const uint8_t *bytes, int64_t size, arena *a, safetensors *out);
void safetensors_free(safetensors *file);

/* Both give NULL if there is none. */
const safetensors_entry *safetensors_find(const safetensors *file, const char *name);
const char *safetensors_note(const safetensors *file, const char *key);

/* These build a file, starting from a zeroed struct. They only borrow the names, the texts and the
   data. */
bool safetensors_add(safetensors *file, arena *a, const char *name, gy_tensor tensor);
bool safetensors_sort(safetensors *file, gy_status if_repeated, error *e);

/* The bytes of the file, to be freed with the allocator; NULL on failure. */
uint8_t *safetensors_encode(safetensors *file, const gy_allocator *allocator, int64_t *size,
                            error *e);

#endif
