/* Defines the context, which holds what all of a user's programs share. Every object that is made
   from a context holds a reference to it. */
#ifndef GYRE_BASE_CONTEXT_H
#define GYRE_BASE_CONTEXT_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/cpu.h"
#include "base/memory.h"
#include "base/pool.h"
#include "base/profile.h"
#include "gyre/replicas.h"
#include "gyre/variable.h"

enum { MAX_TRACES = 255 };

struct gy_context {
    atomic_int references;
    gy_allocator allocator;
    bool usable;   /* false if its options were refused */
    uint64_t seed; /* unless it is fixed it can change, so programs read it as they run */
    bool seed_is_fixed;
    cpu_isa isa;
    struct device *device; /* on which its programs run, or NULL for the CPU */
    bool keep_denormals, native;
    bool reference_kernels;
    pool *pool;
    struct spare_buffers *spares; /* NULL under a user's allocator, which has its own policy */
    profile *profile;             /* NULL unless asked for */

    const gy_replica *replica; /* NULL except while `gy_replicate` runs a function with it */
    uint16_t replica_index;    /* picks the stream of random draws */

    /* `gy_data_iterator`, when it shuffles, and `gy_iterator_distribute`, for training, build a new
       pipeline for each iterator. No dataset can count their passes, so the context does. */
    _Atomic int64_t array_passes, distributed_passes;

    /* Handles find their trace here, and so can tell when it is gone. */
    _Atomic(gy_trace *) traces[MAX_TRACES];
    atomic_uint generation;

    atomic_flag reporting; /* held while `last` is written */
    error last;

    /* The rest belongs to src/variables/. */
    pthread_mutex_t lock; /* guards the roster and the sets */
    struct roster *roster;
    struct weight_sets *sets;
    gy_var *random_counter;
    atomic_bool counter_is_held; /* these two are explained in variables/draws.h */
    atomic_uint spare_counters;
    struct dial *dials;

    /* This rises whenever a variable is frozen, thawed or bounded. If it has not moved, a run knows
       that its program is current without looking at each variable. */
    atomic_ulong setting_changes;
};

gy_context *context_retain(gy_context *context);

/* The seed that the user gave, or 0. Files that record no seed were made with this one. */
static inline uint64_t context_given_seed(const gy_context *context) {
    return context->seed_is_fixed ? context->seed : 0;
}

/* False, with an error, for NULL or a context whose options were refused. */
bool context_check(const gy_context *context, error *e);

/* If `e` holds a failure, makes it the context's latest. Returns the status of `e` either way. */
gy_status context_report(gy_context *context, const error *e);
gy_status context_fail(gy_context *context, gy_status status, const char *format, ...)
    PRINTF_LIKE(3, 4);

#endif
