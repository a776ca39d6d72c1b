/* Starting the library's own threads. */
#ifndef GYRE_BASE_THREAD_H
#define GYRE_BASE_THREAD_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* A thread inherits its creator's mask, and signals are for the program's own threads. */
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
