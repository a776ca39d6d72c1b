/* ---- What the library and native code know of each other */
#ifndef GYRE_EMIT_RUNTIME_NATIVE_H
#define GYRE_EMIT_RUNTIME_NATIVE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Memory that grows to the most that was asked of it. */
typedef struct growable {
    char *data;
    int64_t capacity;
} growable;

/* Instructions go by their numbers. Both functions see only the registers in the file. */
typedef struct native_call {
    void *file;
    const growable *buffers;
    const atomic_bool *cancel;
    void *machine;
    bool (*perform)(void *machine, int at);  /* false if it failed */
    int (*interpret)(void *machine, int at); /* up to I_END; returns as `run` does */
} native_call;

/* The steps of the map_work of an instruction. */
typedef struct native_kernel {
    int at;
    void (*run)(int64_t n, void *const *slots);
} native_kernel;

/* The one symbol of a built program is this, as `gyre_module`. */
typedef struct native_module {
    int (*run)(const native_call *call); /* returns the instruction that failed, or -1 */
    const native_kernel *kernels;        /* the last has no function */
} native_module;

#endif
