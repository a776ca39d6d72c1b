/* A stand-in for NVIDIA's driver and NVRTC, so that the back end runs without a GPU. It builds a
   kernel's text as C, and runs each thread as a fibre. It is stricter than a GPU: device memory
   starts as NaNs, ends at a page that faults, and faults if the host touches it.

   Any test or program can run on it:
     export GYRE_DEVICE=cuda LD_LIBRARY_PATH=build/tests/double
     build/tests/random_programs 1 10 0
     build/gyre-bench tiny --untimed

   It cannot check speed, NVIDIA's code for a kernel, or the few lines of assembly in
   src/backend/cuda/runtime/machine.h. scripts/gpu does that on a real GPU.

   The environment sets it up:
     GYRE_DOUBLE_SHAPE    "blocks threads shared-bytes", by default "6 64 24576"
     GYRE_DOUBLE_REVERSE  if set, blocks and threads take their turns in reverse
     GYRE_DOUBLE_CC       the command that compiles a kernel, by default "cc -O1"
     GYRE_DOUBLE_TEXTS    a folder that gets a copy of each kernel's text
     GYRE_DOUBLE_CACHES   if set, the library may keep the kernels in its cache

   Tests reach `cuda_double` by dlsym. */
#ifndef GYRE_TESTS_CUDA_DOUBLE_H
#define GYRE_TESTS_CUDA_DOUBLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct double_controls {
    int64_t calls, failing_call; /* that one, counted like `calls`, fails; 0 for none */
    int64_t launches, waits, compilations;
    int64_t live;       /* allocations, streams, modules, programs and references to the context */
    int64_t most_bytes; /* the GPU's size; 0 for 2 GB */
    int version;        /* of the driver; 0 for 13000 */
    int dropped_barrier,
        barriers; /* that one of the next program's own is left out, counted from 1 */
} double_controls;

/* ---- Between the double's own files */

typedef struct grid_shape {
    int blocks, threads;
    size_t shared_bytes;
} grid_shape;

/* Only one kernel is under way at a time. */
void fibres_start(void (*kernel)(const void *), const void *argument, grid_shape shape);

/* Runs the kernel for so many turns, and says whether it has ended. */
bool fibres_advance(int64_t turns);

#endif
