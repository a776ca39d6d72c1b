/* A pool of threads that splits one job at a time into parts. The caller always works too, so a job
   never waits for a thread to become free. */
#ifndef GYRE_BASE_POOL_H
#define GYRE_BASE_POOL_H

#include "base/memory.h"

typedef struct pool pool;

/* Does one part of a job. `worker` is below the pool's thread count, and no two parts of one job
   run at once with the same one, so it can pick scratch memory. */
typedef void (*pool_task)(void *job, int part, int worker);

/* `threads` counts the caller, so a pool of 1 starts none. On failure, returns NULL and sets `e`.
   The allocator must outlive the pool. */
pool *pool_new(const gy_allocator *allocator, int threads, error *e);
void pool_free(pool *p);

/* 1 for NULL. */
int pool_threads(const pool *p);

/* Runs parts 0 to `parts - 1`, under the caller's floating-point mode, and returns when all are
   done. The caller works too, and does it all if `p` is NULL or busy with another thread's job. */
void pool_run(pool *p, int parts, pool_task task, void *job);

#endif
