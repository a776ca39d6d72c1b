/* A mutex that a forked child can take, although a thread of its parent held it at the fork. It
   suits only data that such a thread cannot have left half changed. */
#ifndef GYRE_BASE_LOCK_H
#define GYRE_BASE_LOCK_H

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

typedef struct lock {
    pthread_mutex_t mutex;
    _Atomic pid_t process; /* the one whose threads may hold it */
} lock;

/* It needs no freeing. */
static inline void lock_init(lock *l) {
    l->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    atomic_init(&l->process, getpid());
}

/* Resets the mutex if the process has forked since it was last used. Call this before a second
   thread of the new process can hold the lock. */
static inline void lock_adopt(lock *l) {
    pid_t here = getpid();
    if (atomic_exchange(&l->process, here) != here)
        l->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

/* Asking which process this is takes a system call, so that is left until the lock is found held.
 */
static inline void lock_take(lock *l) {
    if (pthread_mutex_trylock(&l->mutex) == 0) return;
    lock_adopt(l);
    pthread_mutex_lock(&l->mutex);
}

static inline void lock_give_back(lock *l) { pthread_mutex_unlock(&l->mutex); }

#endif
