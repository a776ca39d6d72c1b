/* Starts the library's own threads. */
#ifndef GYRE_BASE_THREAD_H
#define GYRE_BASE_THREAD_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* Starts a thread with all signals blocked, so that they go to the program's own threads. A new
   thread inherits its creator's mask, which is why that is changed for a moment. */
static inline bool thread_start(pthread_t *thread, const pthread_attr_t *attributes,
                                void *(*run)(void *), void *argument) {
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    bool started = pthread_create(thread, attributes, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return started;
}

#endif
