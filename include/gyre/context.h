/* A context holds what its programs share: threads, allocator, variables and the random stream. */
#ifndef GYRE_CONTEXT_H
#define GYRE_CONTEXT_H

#include "gyre/base.h"

typedef struct gy_context gy_context;

/* The source of the library's memory. `allocate` returns NULL to refuse. Both functions may be
   called from any thread that uses the context, and from the context's own threads.

   Some memory does not come from here: the pages of machine code, what MPI takes, and what the C
   library takes to start a thread, list a folder, read the cgroup's limits or load a library. If
   the allocator fails at the start of `gy_replicate`, the process uses `malloc` to report that to
   the others. */
typedef struct gy_allocator {
    void *(*allocate)(void *user, size_t size, size_t alignment);
    void (*deallocate)(void *user, void *memory);
    void *user;
} gy_allocator;

typedef struct gy_context_options {
    size_t size;
    /* The most threads to use; small pieces of work stay on one core. Where the gain is in doubt, a
       run times both ways, after about twenty steps and now and then later, and uses the faster.
       That choice does not affect results. Default: the cores that affinity and cgroup limits
       allow, but at most OMP_NUM_THREADS. */
    int64_t threads;
    uint64_t seed; /* of random draws, initial weights and shuffles */
    /* Copied. Default: the C library's, refusing a block that would leave less than 16 MiB free
       under a cgroup's memory limit (see `gy_memory_room`). Memory held by other processes in the
       group counts, as do blocks that are never filled; cached files and swap do not. The check
       runs about once for each 2 MiB allocated, so very many small tensors, or memory that others
       take later, can still exceed the limit. */
    const gy_allocator *allocator;
    /* Where compiled programs run: "cpu", or an NVIDIA GPU as "cuda" or "cuda:1". Default: the
       environment variable GYRE_DEVICE if it is set, else "cpu". */
    const char *device;
    /* "avx512", "avx2", "neon" or "portable". Default: the environment variable GYRE_ISA if it is
       set, else the best that the CPU has. One that the CPU lacks is an error. */
    const char *instruction_set;
    /* By default ops flush denormal numbers to zero, in eager and compiled code, which is much
       faster. Your callbacks keep their own mode. */
    bool keep_denormals;
    bool profile; /* time the compiled programs, which slows small steps down */
    bool native;  /* fail to compile where there can be no machine code */
    /* Whether the seed is fixed. If it is not, it can be replaced: by the seed of a restored
       checkpoint, by that of host 0 under `gy_replicate`, and by `gy_context_reseed`. The default
       is on, unless the seed is 0. Python's unseeded contexts take a seed from the system, and turn
       this off. */
    int64_t fixed_seed; /* a gy_switch */
    /* Eager traces run each op on its plain reference kernel, on one thread. That is slow, and
       serves as a truth to compare with. */
    bool reference_kernels;
} gy_context_options;

/* On failure, `*out` is NULL if memory ran out, and otherwise a context that is good only for
   reading its message and for being freed. */
GY_API gy_status gy_context_new(const gy_context_options *options, gy_context **out);

/* Objects made from a context keep it alive, so they may be freed before or after it. */
GY_API void gy_context_free(gy_context *context);

/* Returns another reference, to be freed with `gy_context_free`. Use it to keep a replica's context
   after the replica's function has returned. */
GY_API gy_context *gy_context_retain(gy_context *context);

/* Why the latest failing call on the context, or on an object made from it, failed. The text
   belongs to the context and lasts until the next failure. Traces and runs, which may fail on
   several threads at once, also keep their own: `gy_trace_message` and `gy_run_message`. Given
   NULL, it says that memory ran out. */
GY_API const char *gy_context_message(const gy_context *context);

/* The seed in use. To repeat a run that was given no seed, give it this one. */
GY_API uint64_t gy_context_seed(const gy_context *context);

/* Replaces the seed, unless it is fixed. The new seed applies to later draws, even in programs that
   are compiled already, to new variables, and to iterators from their next start. Nothing may be
   running in the context. */
GY_API void gy_context_reseed(gy_context *context, uint64_t seed);

/* How many threads the context uses, the caller's included. */
GY_API int64_t gy_context_threads(const gy_context *context);

/* Writes, as snprintf would, where the context's programs have spent their time so far, and what
   the compiler did with each loop. Returns the length of the whole text, which is 0 without the
   option `profile`. The text is for people, and its form may change. */
GY_API int64_t gy_context_print_profile(gy_context *context, char *buffer, int64_t capacity);

/* "cpu", or such as "cuda:0". The text lasts as long as the context. */
GY_API const char *gy_context_device(const gy_context *context);

/* The name of the kernels in use. The text is static. */
GY_API const char *gy_context_instruction_set(const gy_context *context);

#endif
