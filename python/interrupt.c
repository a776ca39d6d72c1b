#include "interrupt.h"

#include <signal.h>
#include <stdatomic.h>

static _Atomic(gyre_watch *) innermost;
static atomic_int handling; /* a signal may be delivered to any thread */

/* A signal whose handler is ours for as long as one watch lasts. */
typedef struct diversion {
    int number;
    const gyre_watch *owner;
    struct sigaction previous;
} diversion;

static diversion interrupt = {.number = SIGINT}, termination = {.number = SIGTERM};

static void on_signal(int number) {
    atomic_fetch_add(&handling, 1);
    (number == SIGINT ? &interrupt : &termination)->previous.sa_handler(number);
    for (gyre_watch *watch = atomic_load(&innermost); watch; watch = watch->outer) {
        watch->fired = true;
        watch->cancel(watch->target);
    }
    atomic_fetch_sub(&handling, 1);
}

/* A signal that is ignored or fatal stays so, and Python's handler never asks for SA_SIGINFO. */
static void install(diversion *d, const gyre_watch *watch) {
    struct sigaction *previous = &d->previous;
    if (sigaction(d->number, NULL, previous) != 0 || previous->sa_flags & SA_SIGINFO) return;
    if (previous->sa_handler == SIG_IGN || previous->sa_handler == SIG_DFL) return;
    struct sigaction ours = *previous;
    ours.sa_handler = on_signal;
    if (sigaction(d->number, &ours, NULL) == 0) d->owner = watch;
}

/* A callback may have set a handler of its own meanwhile. */
static void uninstall(diversion *d, const gyre_watch *watch) {
    if (d->owner != watch) return;
    d->owner = NULL;
    struct sigaction found;
    if (sigaction(d->number, &d->previous, &found) == 0 && found.sa_handler != on_signal)
        sigaction(d->number, &found, NULL);
}

void gyre_watch_begin(gyre_watch *watch) {
    watch->fired = false;
    watch->outer = atomic_load(&innermost);
    atomic_store(&innermost, watch);
    if (!watch->outer) install(&interrupt, watch);
    if (watch->heeds_sigterm && !termination.owner) install(&termination, watch);
}

void gyre_watch_end(gyre_watch *watch) {
    if (atomic_load(&innermost) != watch) return;
    uninstall(&interrupt, watch);
    uninstall(&termination, watch);
    atomic_store(&innermost, watch->outer);
    while (atomic_load(&handling)) continue;
}
