/* Turns the text of a kernel into a GPU's machine code, which NVIDIA calls a cubin. */
#ifndef GYRE_DEVICE_CUBINS_H
#define GYRE_DEVICE_CUBINS_H

#include "device/device.h"

typedef struct cubin {
    const char *bytes;
    size_t size;
} cubin;

/* The cubin lasts as long as the arena, which also takes any failure. It comes from the user's
   cache if it can. */
cubin cubin_compile(const device *d, const char *text, bool keeps_denormals, arena *a);

#endif
