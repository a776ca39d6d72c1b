/* A barrier for threads that meet several times in each step. */
#ifndef GYRE_REPLICAS_BARRIER_H
#define GYRE_REPLICAS_BARRIER_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"

typedef struct barrier {
    int threads; /* 0 unless it is open */
    atomic_int arrived, sleepers;
    atomic_uint round;
    pthread_mutex_t lock;
    pthread_cond_t alarm;
} barrier;

/* The barrier starts zeroed, and may be closed either way. */
bool barrier_open(barrier *b, int threads, error *e);
void barrier_close(barrier *b);

void barrier_wait(barrier *b);

#endif
