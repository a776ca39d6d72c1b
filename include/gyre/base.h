/* Defines statuses, element types, shapes and host tensors, which every other header uses. */
#ifndef GYRE_BASE_H
#define GYRE_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define GY_VISIBLE __attribute__((visibility("default")))
#else
#define GY_VISIBLE
#endif

#ifdef __cplusplus
#define GY_API extern "C" GY_VISIBLE
#else
#define GY_API GY_VISIBLE
#endif

/* The version of these headers. A later version with the same major number only adds to them. */
#define GY_VERSION_MAJOR 0
#define GY_VERSION_MINOR 1
#define GY_VERSION_PATCH 0

/* The version of the library in use, such as "0.1.0". The text is static. */
GY_API const char *gy_version(void);

/* What a call that runs or does I/O returns. `gy_context_message` has the details. */
typedef enum gy_status {
    GY_OK = 0,
    GY_INVALID = 1,       /* an argument, type or shape is wrong */
    GY_OUT_OF_RANGE = 2,  /* an index or a size lies outside what it refers to */
    GY_OUT_OF_MEMORY = 3, /* the allocator refused, or a size overflowed */
    GY_CHECK_FAILED = 4,  /* `gy_check`, or a NaN or an infinity where none may be */
    GY_CANCELLED = 5,
    GY_END_OF_DATA = 6,
    GY_IO_ERROR = 7,
    GY_BAD_FILE = 8,    /* a file is damaged, or not of the expected format */
    GY_OUT_OF_DATE = 9, /* see `gy_program_is_current` */
} gy_status;

/* GY_BOOL takes one byte, which holds 0 or 1. */
typedef enum gy_dtype {
    GY_F32 = 0,
    GY_F64 = 1,
    GY_I32 = 2,
    GY_I64 = 3,
    GY_U8 = 4,
    GY_BOOL = 5,
} gy_dtype;

/* An option whose default may be "on". */
typedef enum gy_switch { GY_DEFAULT = 0, GY_ON = 1, GY_OFF = 2 } gy_switch;

enum { GY_MAX_RANK = 8 };

/* In a shape: a size that is left open. */
#define GY_ANY INT64_C(-1)

/* The zeroed shape is that of a scalar. */
typedef struct gy_shape {
    int64_t rank;
    int64_t dims[GY_MAX_RANK];
} gy_shape;

/* Describes memory that someone else owns: dense, row-major and aligned for its type. */
typedef struct gy_tensor {
    gy_dtype dtype;
    gy_shape shape;
    void *data;
} gy_tensor;

/* One leaf of a nest on the host. Its path joins keys and positions with '/', as in "x" or
   "state/0"; a lone tensor has the path "". */
typedef struct gy_field {
    const char *path;
    gy_tensor tensor;
} gy_field;

/* Called once, when the library no longer needs a callback's `user` or some borrowed memory.
   NULL is always accepted. */
typedef void (*gy_release_fn)(void *user);

/* "f32", "bool" and so on; "?" for anything else. The text is static. */
GY_API const char *gy_dtype_name(gy_dtype dtype);

/* Bytes per element; 0 for an unknown type. */
GY_API int64_t gy_dtype_size(gy_dtype dtype);

/* The number of elements; -1 if a size is negative or the count overflows. */
GY_API int64_t gy_shape_count(gy_shape shape);

/* The tensor of the field at `path`, within `fields`; NULL if there is none. */
GY_API const gy_tensor *gy_field_tensor(const gy_field *fields, int64_t count, const char *path);

/* The field at `path` as a number; NaN if there is none, or if it is not a single element. */
GY_API double gy_field_number(const gy_field *fields, int64_t count, const char *path);

/* Shorthands for C, as in GY_SHAPE(2, 3) and GY_OPTIONS(gy_context_options, .threads = 1), which
   lasts until the end of its block. They only fill in structs, as other languages do themselves;
   cxx.h has those for C++. */
#ifndef __cplusplus
#define GY_COUNT(type, ...) ((int64_t)(sizeof((type[]){__VA_ARGS__}) / sizeof(type)))
#define GY_SHAPE(...) ((gy_shape){GY_COUNT(int64_t, __VA_ARGS__), {__VA_ARGS__}})
#define GY_SCALAR ((gy_shape){0, {0}})
#define GY_OPTIONS(type, ...) (&(type){.size = sizeof(type), __VA_ARGS__})
#endif

#endif
