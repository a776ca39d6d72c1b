/* Temporary folders and the files in them. Texts last until the process ends. */
#ifndef GYRE_TESTS_FOLDER_H
#define GYRE_TESTS_FOLDER_H

#include "support/testing.h"

/* A new, empty folder, which goes with all that is in it when this process ends. */
const char *temporary_folder(void);

void empty_folder(const char *path);

const char *path_in(const char *folder, const char *name);

/* The names that begin with `prefix`, between spaces: the shortest first, then in order. */
const char *folder_listing(const char *folder, const char *prefix);

typedef struct contents {
    uint8_t *bytes; /* with a NUL after them */
    size_t size;
} contents;

contents read_file(const char *path);
void write_file(const char *path, const void *bytes, size_t size);

/* Has writes past this size of any file fail, as on a full disk. A negative size lifts that. */
void limit_file_size(int64_t size);

#endif
