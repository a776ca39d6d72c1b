/* What the parts of the target for exported code share. */
#ifndef GYRE_C_EXPORT_H
#define GYRE_C_EXPORT_H

#include "backend/c/writer.h"

/* A member of one of the header's structs. */
typedef struct member {
    const char *name, *path;
    gy_dtype dtype;
    gy_shape shape;                 /* GY_ANY where a size is found at run time */
    const struct host_tensor *spec; /* of an input */
    const struct gy_var *var;
} member;

typedef VEC(member) member_vec;

typedef struct exporter {
    c_writer e;
    const char *name, *capitals;
    member_vec state, inputs, outputs;
    bool assigns;
    uint64_t seed;

    /* The caller's memory holds the arena, then each buffer, then the lists. */
    int64_t *buffer_offsets, list_offset, memory_bytes;
    int64_t stack_bytes;

    bool calls_kernels, uses_linalg;
    source constants, causes;
} exporter;

static inline bool member_is_open(const member *m) { return gy_shape_count(m->shape) < 0; }

/* ---- export_header.c */

void find_members(exporter *x);
void write_header(const exporter *x, source *out);
void write_initial_state(const exporter *x, source *out);

/* ---- export_layout.c */

/* The table of the state's members and the function that takes another state's weights: for the
   header, and for the code. */
void declare_layout(const exporter *x, source *out);
void define_layout(const exporter *x, source *out);

/* ---- export_body.c */

/* The writer's `write_own`. */
bool write_exported(c_writer *e, const step *s);

#endif
