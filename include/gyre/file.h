/* Reading arrays from npy, npz and IDX files, plain or gzipped. The content tells the format. */
#ifndef GYRE_FILE_H
#define GYRE_FILE_H

#include "gyre/context.h"

typedef struct gy_file gy_file;

typedef struct gy_file_options {
    size_t size;
    const char *const *names; /* read only these arrays of an npz file, in this order */
    int64_t name_count;
    int64_t memory_limit; /* the most bytes to unpack or convert; default 16 GiB */
} gy_file_options;

/* A type that Gyre lacks is widened if no value changes, and is otherwise an error. The file is
   read into memory, and may change afterwards. A message names the file and the cause. */
GY_API gy_status gy_file_read(gy_context *context, const char *path, const gy_file_options *options,
                              gy_file **out);
GY_API void gy_file_free(gy_file *file);

/* The arrays of an npz file have their names as paths; a lone array has the path "". They are
   read-only, and last as long as `file`. */
GY_API const gy_field *gy_file_tensors(const gy_file *file, int64_t *count);

#endif
