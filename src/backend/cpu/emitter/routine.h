/* How emitted code is called, and how it calls back. */
#ifndef GYRE_CPU_EMITTER_ROUTINE_H
#define GYRE_CPU_EMITTER_ROUTINE_H

#include "base/memory.h"

/* A routine's second argument, which is aligned like any allocation. */
typedef struct frame {
    _Alignas(MEMORY_ALIGNMENT) char a[MEMORY_ALIGNMENT], b[MEMORY_ALIGNMENT], y[MEMORY_ALIGNMENT];
    int64_t lanes; /* with those three, what passes to and from a kernel */
    void *machine; /* the one whose frame this is */
    const void *cancel, *buffers;
    _Alignas(MEMORY_ALIGNMENT) char spilled[];
} frame;

/* Does a step that a routine hands over. Returns NULL, or the one that failed. */
typedef const void *(*performer)(frame *f, const void *handed);

/* Returns NULL, or what its `performer` returned for a step that failed. */
typedef const void *(*routine)(const void *data, frame *f, char *arena);

#endif
